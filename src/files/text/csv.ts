import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { CsvError, parse } from "csv-parse";
import { failure } from "../../errors.ts";
import type { FileReading } from "../../project/step.ts";
import { formatBytes, LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { sheetRows } from "../workbook/rows.ts";
import { Dialect } from "./dialect.ts";
import type { Layout } from "./layout.ts";
import { isComment } from "./layout.ts";
import type { TextRow } from "./row.ts";
import type { LeftOut, RowSink } from "./sorter.ts";
import { RowSorter } from "./sorter.ts";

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

function lineBreaksIn(fields: readonly string[]): number {
  let count = 0;
  for (const field of fields)
    if (field.includes("\n") || field.includes("\r")) count += field.match(/\r\n|\n|\r/g)?.length ?? 0;
  return count;
}

/** A stray quote can swallow the rows after it, and leave the right number of fields. */
function checkLongFields({ fields, line }: TextRow, { separator, quote }: Dialect, sink: RowSink): void {
  const long = fields.filter((field) => /[\r\n]/.test(field));
  if (quote && long.some((field) => field.startsWith(quote) && /[\r\n]/.test(field.split(quote)[1] ?? "")))
    throw failure("bad_file", `line ${line}: A quote is not closed where its field ends.`, QUOTE_HINT);
  if (quote && separator === "\t" && long.some((field) => field.includes("\t"))) {
    const text = `line ${line}: A quoted field holds both tabs and line ends, so it may be several rows. If the file's quotes are plain text, set \`quote: false\`.`;
    sink.remark({ topic: "quotes", text });
  }
}

/** Masks whole lines at a time, so that no escape is cut off from its character. */
async function* masked(chunks: AsyncIterable<string>, dialect: Dialect): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of chunks) {
    const text = rest + chunk;
    const cut = text.length > LIMITS.rowBytes ? text.length : text.lastIndexOf("\n") + 1;
    rest = text.slice(cut);
    yield dialect.mask(text.slice(0, cut));
  }
  yield dialect.mask(rest);
}

async function readCsv(
  file: Prepared,
  layout: Layout,
  { reading, signal, most }: RowReading,
  sorter: RowSorter,
  sink: RowSink,
): Promise<void> {
  const dialect = new Dialect(reading, layout.separator);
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
      if (breaks > 0) checkLongFields(row, dialect, sink);
      sorter.add(row);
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
    sorter.leftOut.comment += parser.info.comment_lines;
  } catch (error) {
    throw parserFault(error, nextLine());
  } finally {
    input.destroy();
  }
}

async function readSheet(
  file: Prepared,
  layout: Layout,
  { reading, signal, most }: RowReading,
  sorter: RowSorter,
): Promise<void> {
  let count = 0;
  for await (const row of sheetRows(file.path, layout.header.names.length, signal)) {
    if (row.line <= layout.line) continue;
    if (isComment(row.fields[0], reading)) sorter.leftOut.comment++;
    else sorter.add(row);
    if (++count === most) return;
  }
}

export interface RowReading {
  readonly reading: FileReading;
  readonly signal?: AbortSignal | undefined;
  /** For a sample: stops after about this many rows. */
  readonly most?: number;
}

/** Reads a CSV file or a sheet, row by row with line numbers. It is slower than DuckDB, and takes what DuckDB refuses. */
export async function readRows(file: Prepared, layout: Layout, options: RowReading, sink: RowSink): Promise<LeftOut> {
  const sorter = new RowSorter(layout, options.reading.footer, sink);
  await (file.kind === "sheet"
    ? readSheet(file, layout, options, sorter)
    : readCsv(file, layout, options, sorter, sink));
  if (options.most === undefined) sorter.finish();
  return sorter.leftOut;
}
