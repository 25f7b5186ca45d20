export const EXPONENT = String.raw`([eE][+-]?\d+)?`;

export const PLAIN_NUMBER: string = String.raw`[+-]?(\d+\.?\d*|\.\d+)${EXPONENT}`;

export const DATE = String.raw`\d{4}-\d\d-\d\d`;

export const CLOCK = String.raw`[T ]\d\d:\d\d:\d\d(\.\d+)?`;

const OFFSET = String.raw`(Z|[+-](0\d|1[0-5])(:?[0-5]\d)?)`;

export const PLAIN_TIME: string = `${DATE}(${CLOCK}${OFFSET}?)?`;

export const SEPARATORS: readonly string[] = [",", ";", "\t", "|"];

/** All that JavaScript's `trim` takes for a space, as csv-parse does. Every reader trims just these. */
export const SPACES: string =
  " \t\r\n\v\f\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000\ufeff";

/** The format of a date that is written as a spreadsheet's count of days. */
export const EXCEL_SERIAL = "excel_serial";

export const SPREADSHEET_ERROR: RegExp = /^#(N\/A|DIV\/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)$/;
