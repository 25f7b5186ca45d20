export const EXPONENT = String.raw`([eE][+-]?\d+)?`;

export const PLAIN_NUMBER: string = String.raw`[+-]?(\d+\.?\d*|\.\d+)${EXPONENT}`;

export const DATE = String.raw`\d{4}-\d\d-\d\d`;

export const CLOCK = String.raw`[T ]\d\d:\d\d:\d\d(\.\d+)?`;

const OFFSET = String.raw`(Z|[+-](0\d|1[0-5])(:?[0-5]\d)?)`;

export const PLAIN_TIME: string = `${DATE}(${CLOCK}${OFFSET}?)?`;
