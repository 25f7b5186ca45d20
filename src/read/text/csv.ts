import { createReadStream } from "node:fs";
import { CsvError, type Options, parse } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { cached } from "../../collections.ts";
import { failure } from "../../errors.ts";
import type { DeclaredColumn, Reading } from "../../pipeline/model.ts";
import { clip, plural } from "../../text.ts";
import { chunksOf } from "../bytes.ts";
import { formatBytes, LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { answersTo } from "./header.ts";

const SEPARATORS = [",", ";", "\t", "|"];

export interface Layout {
  readonly separator: string;
  /** The header's line, from 1. */
  readonly line: number;
  readonly names: readonly string[];
  /** The header is the first line, and is one line, so that DuckDB can read the file as it is. */
  readonly isPlain: boolean;
}

function dialect(separator: string, trim: boolean): Options {
  return {
    delimiter: separator,
    record_delimiter: ["\r\n", "\n", "\r"],
    bom: true,
    relax_column_count: true,
    relax_quotes: true,
    trim,
  };
}

function fieldsOf(text: string, separator: string, line: number = 1): string[] {
  try {
    const [fields = []] = parseAll(text, { ...dialect(separator, true), from_line: line, to: 1 }) as string[][];
    return fields.map((field) => field.trim());
  } catch {
    return [];
  }
}

type Scorer = (names: readonly string[]) => number;

function best(layouts: Layout[], score: Scorer): Layout | undefined {
  return layouts
    .map((layout) => ({ layout, score: score(layout.names) }))
    .filter((each) => each.score > 0)
    .sort(
      (a, b) => b.score - a.score || a.layout.line - b.layout.line || b.layout.names.length - a.layout.names.length,
    )[0]?.layout;
}

/** Each of the first lines, as each separator would cut it. */
async function candidates(file: Prepared, separators: readonly string[]): Promise<Layout[]> {
  let text = "";
  for await (const chunk of chunksOf(file.path)) {
    text = chunk.toString("utf8").replace(/^\uFEFF/, "");
    break;
  }
  if (text.trim() === "")
    throw failure(
      "bad_file",
      "It is empty, with no header, so it may not be whole.",
      "A file with no rows still needs its header.",
    );
  const lines = text.split(/\r\n|\n|\r/, LIMITS.headerRows);
  return lines.flatMap((_, at) => {
    // A quoted name may go on over a few lines.
    const rest = lines.slice(at, at + 5).join("\n");
    return separators.map((separator) => ({
      separator,
      line: at + 1,
      names: fieldsOf(rest, separator),
      isPlain: false,
    }));
  });
}

/** Finds the separator and the header of each file: the row that names the most declared columns. */
export class LayoutFinder {
  private readonly byFirstLine = new Map<string, Layout | undefined>();
  private readonly columns: readonly DeclaredColumn[];
  private readonly separators: readonly string[];

  constructor(reading: Reading) {
    this.columns = reading.columns ?? [];
    this.separators = reading.separator === undefined ? SEPARATORS : [reading.separator];
  }

  async find(file: Prepared): Promise<Layout> {
    const firstLine = /^[^\r\n]*(?=[\r\n])/.exec(file.head)?.[0] ?? "";
    const usual = cached(this.byFirstLine, firstLine, () => this.asHeader(firstLine));
    if (usual !== undefined) return usual;
    const all = await candidates(file, this.separators);
    const found = best(all, this.score);
    if (found !== undefined)
      return { ...found, isPlain: found.line === 1 && !found.names.some((name) => name.includes("\n")) };
    throw failure(
      "bad_file",
      `None of its first ${LIMITS.headerRows} lines is a header that names a declared column. It begins: ${clip(firstLine || file.head, 120)}`,
      "Give it a header, add its own names to the columns' `from`, or name its `separator`.",
    );
  }

  /** With no columns declared, the header is the first row to be as full as the fullest. */
  async guess(file: Prepared): Promise<Layout | undefined> {
    const all = await candidates(file, this.separators);
    return best(all, (names) => names.filter((name) => /\p{L}/u.test(name) && !/^\d{4}-\d\d/.test(name)).length);
  }

  private readonly score: Scorer = (names) =>
    this.columns.filter((column) => names.some((name) => answersTo(column, name))).length;

  private asHeader(line: string): Layout | undefined {
    const layouts = this.separators.map((separator) => ({
      separator,
      line: 1,
      names: fieldsOf(line, separator),
      isPlain: true,
    }));
    const layout = best(layouts, this.score);
    if (layout === undefined || this.score(layout.names) < Math.min(2, this.columns.length)) return undefined;
    return this.columns.every((column) => column.optional || layout.names.some((name) => answersTo(column, name)))
      ? layout
      : undefined;
  }
}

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
    `line ${line}: ${reason}, so the file is cut or corrupt.`,
    'Replace it with a whole copy. Inside quotes, write " as "".',
  );
}

function lineBreaksIn(fields: readonly string[]): number {
  let count = 0;
  for (const field of fields)
    if (field.includes("\n") || field.includes("\r")) count += field.match(/\r\n|\n|\r/g)?.length ?? 0;
  return count;
}

/** Reads any CSV file, row by row with line numbers. It is slower than DuckDB, and takes what DuckDB refuses. */
export async function readCsvRows(
  file: Prepared,
  layout: Layout,
  options: { trim: boolean; signal?: AbortSignal | undefined; most?: number },
  take: (fields: readonly string[], line: number) => void,
): Promise<void> {
  const width = layout.names.length;
  const named = layout.names.findLastIndex((name) => name !== "") + 1;
  let line = layout.line;
  const visit = (fields: string[]): null => {
    const first = line;
    line += 1 + lineBreaksIn(fields);
    if (first === layout.line || fields.every((field) => field.trim() === "")) return null;
    // A stray quote can swallow the rows after it, and leave the right number of fields.
    const swallowed = line > first + 1 && fields.some((field) => /^"[^"]*[\r\n]/.test(field));
    if (swallowed)
      throw failure(
        "bad_file",
        `line ${first}: A quote is not closed where its field ends.`,
        'Inside quotes, write " as "".',
      );
    if (fields.length < named || fields.slice(width).some((field) => field.trim() !== "")) {
      throw failure(
        "bad_file",
        `line ${first}: The row has ${plural(fields.length, "field")}, and the header has ${width}: ${clip(fields.join(layout.separator), 120)}`,
        "The file may be cut, or a value may hold a separator without quotes.",
      );
    }
    take(fields, first);
    return null;
  };
  const end = options.most === undefined ? {} : { to_line: layout.line + options.most };
  const parser = parse({
    ...dialect(layout.separator, options.trim),
    ...end,
    from_line: layout.line,
    max_record_size: LIMITS.rowBytes,
    on_record: visit,
  });
  const input = createReadStream(file.path, { signal: options.signal });
  try {
    await input
      .on("error", (error) => parser.destroy(error))
      .pipe(parser)
      .toArray();
  } catch (error) {
    throw parserFault(error, line);
  } finally {
    input.destroy();
  }
}
