import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import { INSTANT_TYPE } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import type { ColumnType, ReadOptions } from "./options.ts";
import { type ColumnTypes, type DeclaredColumn, FILE_NAME, type FileReading, holdsFileName } from "./step.ts";

/** Names match whatever their letter case, and whatever stands between their words. */
export function looseName(name: string): string {
  return name
    .normalize("NFC")
    .toLowerCase()
    .replace(/[\s_\-/]+/g, "");
}

/** The declared columns that come from a file's content. */
export function fieldColumnsOf({ columns = [] }: FileReading): DeclaredColumn[] {
  return columns.filter((column) => !holdsFileName(column));
}

export function nullsOf(column: DeclaredColumn, reading: FileReading): readonly string[] {
  return column.nulls ?? reading.nulls ?? [];
}

export function isNumeric(column: DeclaredColumn): boolean {
  return /^(integer|bigint|double|decimal)/.test(column.type);
}

export function isTime(column: DeclaredColumn): boolean {
  return column.type === "date" || column.type === "timestamp";
}

export function typeNamed(types: ColumnTypes | undefined, name: string): ColumnType | undefined {
  return Object.entries(types ?? {}).find(([each]) => each.toLowerCase() === name.toLowerCase())?.[1];
}

export function sqlTypeOf(type: ColumnType): string {
  if (type === "text") return "VARCHAR";
  return type === "timestamp" ? INSTANT_TYPE : type.toUpperCase();
}

/** Working columns have these names while rows are staged. */
export function refuseReservedName(name: string): void {
  if (name.toLowerCase() !== INTERVAL_COLUMN && !/^_daybook/i.test(name)) return;
  throw refusal(
    "reserved_column",
    `Only Daybook sets a column named "${name}".`,
    "Give it another name, or leave it out.",
  );
}

function declaredColumns(columns: NonNullable<ReadOptions["columns"]>): DeclaredColumn[] {
  const seen = new Set<string>();
  const declared = Object.entries(columns).map(([name, given]): DeclaredColumn => {
    const long = typeof given === "string" ? { type: given } : given;
    refuseReservedName(name);
    if (name.trim() === "" || seen.has(name.toLowerCase())) {
      throw refusal(
        "bad_option",
        `The column name "${name}" is empty, or differs from another only in letter case.`,
        "Rename it, and give the file's name in `from`.",
      );
    }
    seen.add(name.toLowerCase());
    if (long.formats !== undefined && long.type !== "date" && long.type !== "timestamp") {
      throw refusal("bad_option", `Column "${name}" has \`formats\`, which only a date or a timestamp takes.`);
    }
    refuseUnsureFormats(name, listOf(long.formats));
    const type = long.type.replaceAll(" ", "") as ColumnType;
    const from = listOf(long.from);
    if (from.includes(FILE_NAME) && from.length > 1)
      throw refusal("bad_option", `Column "${name}" is from "${FILE_NAME}", and so can be from nothing else.`);
    return { name, type, from, formats: listOf(long.formats), optional: long.optional ?? false, nulls: long.nulls };
  });
  if (declared.length === 0)
    throw refusal("bad_option", "`columns` is empty.", "Leave it out to be shown a declaration to paste.");
  if (declared.every(holdsFileName)) throw refusal("bad_option", "`columns` declares none of the files' own.");
  return declared;
}

export function readingOf(options: ReadOptions): FileReading {
  const { format, timezone, rowsPath, separator, footer, encoding, decimal, nulls, quote, comment, sheet, member } =
    options;
  const marks = [separator, quote ?? '"', options.escape === (quote ?? '"') ? undefined : options.escape].filter(
    Boolean,
  );
  if (new Set(marks).size < marks.length)
    throw refusal("bad_option", "`separator` must differ from `quote` and from `escape`.");
  return {
    columns: options.columns === undefined ? undefined : declaredColumns(options.columns),
    format,
    timezone,
    rowsPath,
    separator,
    lacksHeader: options.header === false || undefined,
    footer,
    encoding,
    decimal,
    nulls,
    keepsSpaces: options.trim === false || undefined,
    rejects: options.badRows === "reject" || undefined,
    quote,
    escape: options.escape === (quote ?? '"') ? undefined : options.escape,
    comment,
    sheet,
    member,
  };
}

function refuseUnsureFormats(name: string, formats: readonly string[]): void {
  const swapped = (format: string): string =>
    format.replace(/(%-?)([dm])/g, (_, sign, unit) => sign + (unit === "d" ? "m" : "d"));
  const yearless = formats.find((format) => format.includes("%") && !/%-?[YyGcxF]/.test(format));
  if (yearless !== undefined)
    throw refusal(
      "bad_option",
      `The format "${yearless}" of column "${name}" has no year, so its values would fall in 1900.`,
      "Load the column as text, and add the year in SQL.",
    );
  const mixedUp = formats.find(
    (format) => /%-?m.*%-?m/.test(format) || (/%-?d/.test(format) && !/%-?[mbBhcxF]/.test(format)),
  );
  if (mixedUp !== undefined)
    throw refusal(
      "bad_option",
      `The format "${mixedUp}" of column "${name}" must have the month once.`,
      "%m is the month, and %M the minute.",
    );
  if (formats.some((format) => swapped(format) !== format && formats.includes(swapped(format))))
    throw refusal(
      "bad_option",
      `The \`formats\` of column "${name}" are both day first and month first, so 03/04 could be either.`,
      "Keep the one that the files use. Files that differ need a step each.",
    );
}
