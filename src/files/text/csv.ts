import { createReadStream } from "node:fs";
import { CsvError, parse } from "csv-parse";
import { failure } from "../../errors.ts";
import { clip, plural } from "../../text.ts";
import { formatBytes, LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { dialect, type Layout } from "./layout.ts";

type Take = (fields: readonly string[], line: number) => void;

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

/** Passes on only the rows that fit the layout. */
function fitting({ names, separator, line: headerLine }: Layout, take: Take): Take {
  const named = names.findLastIndex((name) => name !== "") + 1;
  return (fields, line): void => {
    if (fields.length < named || fields.slice(names.length).some((field) => field.trim() !== ""))
      throw failure(
        "bad_file",
        `line ${line}: The row has ${plural(fields.length, "field")}, and the ${headerLine === 0 ? "first" : "header"} has ${names.length}: ${clip(fields.join(separator), 120)}`,
        "The file may be cut, or a value may hold a separator without quotes. For totals under the data, set `footer`.",
      );
    take(fields, line);
  };
}

/** Holds rows back from one that begins like the footer, until more rows show that it was data. */
function beforeFooter(footer: string, take: Take): { take: Take; finish: () => void } {
  const held: Parameters<Take>[] = [];
  return {
    take(fields, line): void {
      const begins =
        fields
          .find((field) => field.trim() !== "")
          ?.trim()
          .startsWith(footer) === true;
      if (begins || held.length >= LIMITS.footerRows) for (const row of held.splice(0)) take(...row);
      if (begins || held.length > 0) held.push([fields, line]);
      else take(fields, line);
    },
    finish(): void {
      if (held.length > 0) return;
      throw failure(
        "bad_file",
        `None of its last ${LIMITS.footerRows} rows begins with "${footer}", so it may be cut.`,
        "Replace it with a whole copy, or mend the step's `footer`.",
      );
    },
  };
}

/** Reads any CSV file, row by row with line numbers. It is slower than DuckDB, and takes what DuckDB refuses. */
export async function readCsvRows(
  file: Prepared,
  layout: Layout,
  options: { trim: boolean; footer?: string | undefined; signal?: AbortSignal | undefined; most?: number },
  take: Take,
): Promise<void> {
  const rows =
    options.footer === undefined
      ? { take: fitting(layout, take), finish: undefined }
      : beforeFooter(options.footer, fitting(layout, take));
  let line = Math.max(1, layout.line);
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
    rows.take(fields, first);
    return null;
  };
  const end = options.most === undefined ? {} : { to_line: layout.line + options.most };
  const parser = parse({
    ...dialect(layout.separator, options.trim),
    ...end,
    from_line: line,
    max_record_size: LIMITS.rowBytes,
    on_record: visit,
  });
  const input = createReadStream(file.path, { signal: options.signal });
  try {
    await input
      .on("error", (error) => parser.destroy(error))
      .pipe(parser)
      .toArray();
    if (options.most === undefined) rows.finish?.();
  } catch (error) {
    throw parserFault(error, line);
  } finally {
    input.destroy();
  }
}
