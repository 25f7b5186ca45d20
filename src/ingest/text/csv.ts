import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { CsvError, parse } from "csv-parse";
import { failure } from "../../errors.ts";
import { raiseDoubt } from "../../project/doubts.ts";
import { formatBytes, LIMITS } from "../limits.ts";
import type { Preparation, Prepared } from "../prepare.ts";
import { sheetRows } from "../workbook/rows.ts";
import { checkComment } from "./comments.ts";
import { CsvDialect } from "./dialect.ts";
import { isComment, type Layout } from "./layout.ts";
import { isBlank, type TextRow } from "./row.ts";

const QUOTE_HINT =
  'Inside quotes, write " as "". If the file writes \\" instead, set `escape`; if its quotes are plain text, `quote: false`.';

function parserFault(error: unknown, line: number): unknown {
  if (!(error instanceof CsvError)) return error;
  if (error.code === "CSV_MAX_RECORD_SIZE") {
    return failure(
      "limit",
      `line ${line}: The row is longer than ${formatBytes(LIMITS.rowBytes)}.`,
      "Look for a quote that is never closed.",
    );
  }
  const reason = error.code === "CSV_QUOTE_NOT_CLOSED" ? "A quote is never closed" : "A quote stands where none can";
  return failure(
    "bad_file",
    `line ${line}: ${reason}, so the file is cut or corrupt, or is quoted another way.`,
    QUOTE_HINT,
  );
}

export function lineBreaksIn(fields: readonly string[]): number {
  let count = 0;
  for (const field of fields)
    if (field.includes("\n") || field.includes("\r")) count += field.match(/\r\n|\n|\r/g)?.length ?? 0;
  return count;
}

/** Whether the lines of a record that spans several would be rows by themselves, as when two stray quotes pair up. */
function hidesRows(fields: readonly string[], { header, separator }: Layout): boolean {
  const lines = fields
    .join(separator)
    .split(/[\r\n]+/)
    .map((line) => line.split(separator));
  const whole = lines.filter((line) => header.hasWidthOf(line)).map((line) => header.fitsOf(line));
  // Lines of one column are told from prose by being single words, as addresses and codes are.
  if (header.width < 2) return lines.every(([word = ""]) => /^\S+$/.test(word));
  // One line is enough if it has a number or a date where a row has, inside the field.
  const place = fields.findIndex((field) => /[\r\n]/.test(field));
  const beginsAsRow = (line: string[]): boolean => header.fitsOf(line.slice(0, place)).includes(true);
  if (
    lines.slice(1).some((line) => header.hasWidthOf(line) && !header.fitsOf(line).includes(false) && beginsAsRow(line))
  )
    return true;
  // Prose may have that many commas by chance, and has a space after each.
  const tight = fields.flatMap((field) => field.split(separator).slice(1)).filter((part) => !/^\s/.test(part));
  const isTight = tight.length >= header.names.length - 1;
  if (isTight && whole.filter((fits) => fits.includes(true) || fits.length === 0).length * 2 > lines.length)
    return true;
  const isEachRow = whole.length === lines.length && !whole.flat().includes(false);
  return isEachRow && (lines.length > 2 || whole.every(({ length }) => length > 0));
}

/** A stray quote can swallow the rows after it, and leave the right number of fields. */
function checkMultiline(
  { fields, line }: TextRow,
  { count }: Prepared,
  layout: Layout,
  { quote }: CsvDialect,
  { silence }: RowReading,
): void {
  if (!quote) return;
  // The parser leaves the quote on a field that goes on after its closing one.
  const isWellQuoted = quote === '"' && count?.isRegular && count.separator === layout.separator;
  if (!isWellQuoted && fields.some((field) => field.startsWith(quote) && /[\r\n]/.test(field.split(quote)[1] ?? "")))
    throw failure("bad_file", `line ${line}: A quote is not closed where its field ends.`, QUOTE_HINT);
  if (hidesRows(fields, layout))
    raiseDoubt(
      silence,
      "multiline-fields",
      `line ${line}: A quoted field spans lines that would each be a row, so its quotes may be strays.`,
      "If the file's quotes are plain text, set `quote: false`. If it is one field",
    );
}

/** With its spaces kept, the parser takes a field that goes on after its closing quote for plain text, quotes and all. */
function checkPadding({ fields, line }: TextRow, { quote }: CsvDialect): void {
  if (
    quote &&
    fields.some((field) => field.startsWith(quote) && field.trimEnd().endsWith(quote) && !field.endsWith(quote))
  )
    throw failure(
      "bad_file",
      `line ${line}: A space stands after a closing quote, and may or may not be part of the value.`,
      "Leave out `trim: false`, or have the file written without it.",
    );
}

/** Masks whole lines at a time, so that no escape is cut off from its character. */
async function* masked(chunks: AsyncIterable<string>, dialect: CsvDialect): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of chunks) {
    const text = rest + chunk;
    const cut = text.length > LIMITS.rowBytes ? text.length : text.lastIndexOf("\n") + 1;
    rest = text.slice(cut);
    yield dialect.mask(text.slice(0, cut));
  }
  yield dialect.mask(rest);
}

/** Gives how many comments there were. */
async function readCsv(
  file: Prepared,
  layout: Layout,
  options: RowReading,
  take: (row: TextRow) => void,
): Promise<number> {
  const { reading, signal, most } = options;
  const dialect = new CsvDialect(reading, layout.separator);
  const firstLine = Math.max(1, layout.line);
  let recordLines = 0;
  const parser = parse({
    ...dialect.options(!reading.keepsSpaces),
    ...(most === undefined ? {} : { to: most }),
    max_record_size: LIMITS.rowBytes,
    on_record: (given: string[]): null => {
      const row = { line: nextLine(), fields: dialect.unmask(given) };
      const breaks = lineBreaksIn(row.fields);
      recordLines += 1 + breaks;
      if (row.line === layout.line) return null;
      if (reading.keepsSpaces && !file.count?.isRegular) checkPadding(row, dialect);
      if (breaks > 0) checkMultiline(row, file, layout, dialect, options);
      take(row);
      return null;
    },
  });
  const nextLine = (): number => firstLine + recordLines + parser.info.comment_lines;
  const input = createReadStream(file.path, { start: layout.offset, signal });
  try {
    const source: Readable =
      reading.escape === undefined ? input : Readable.from(masked(input.setEncoding("utf8"), dialect));
    await source
      .on("error", (error) => parser.destroy(error))
      .pipe(parser)
      .toArray();
    return parser.info.comment_lines;
  } catch (error) {
    throw parserFault(error, nextLine());
  } finally {
    input.destroy();
  }
}

async function readSheet(
  file: Prepared,
  layout: Layout,
  options: RowReading,
  take: (row: TextRow) => void,
): Promise<number> {
  let [count, comments, lastLine] = [0, 0, layout.line];
  for await (const row of sheetRows(file.path, layout.header.names.length, options.signal)) {
    if (row.line <= layout.line) continue;
    // A sheet has no row for a blank line.
    if (row.line > lastLine + 1) take({ line: row.line - 1, fields: [] });
    lastLine = row.line;
    if (isComment(row.fields.join(","), options.reading)) {
      checkComment(row, layout, options);
      comments++;
    } else take(row);
    if (++count === options.most) break;
  }
  return comments;
}

export interface RowReading extends Pick<Preparation, "reading" | "silence" | "signal"> {
  /** For a sample: stops after about this many rows. */
  readonly most?: number | undefined;
}

/** Gives `take` each line below the header that is neither blank nor a comment, and says how many comments there were. */
export function readLines(
  file: Prepared,
  layout: Layout,
  options: RowReading,
  take: (row: TextRow) => void,
): Promise<number> {
  let isAfterGap = false;
  return (file.kind === "sheet" ? readSheet : readCsv)(file, layout, options, (row) => {
    const isGap = isBlank(row.fields);
    if (!isGap) take(isAfterGap ? { ...row, isAfterGap } : row);
    isAfterGap = isGap;
  });
}
