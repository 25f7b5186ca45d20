// A row's first value may begin as a comment does, as the order number #1001 does.

import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { raiseDoubt } from "../../project/doubts.ts";
import type { Preparation, Prepared } from "../prepare.ts";
import { SPREADSHEET_ERROR } from "../spellings.ts";
import { CsvDialect } from "./dialect.ts";
import type { Layout } from "./layout.ts";
import { showRow, type TextRow } from "./row.ts";

type Options = Pick<Preparation, "reading" | "silence" | "signal">;

export function checkComment(row: TextRow, { header }: Layout, { reading: { comment = "" }, silence }: Options): void {
  const [first = ""] = row.fields;
  // A comment that is a word says which rows to leave out.
  if (/[\p{L}\p{N}]/u.test(comment) || !/^[\p{L}\p{N}]/u.test(first.slice(comment.length))) return;
  if (header.width < 2 || !header.hasWidthOf(row.fields)) return;
  const fits = header.fitsOf(row.fields);
  const isFit = fits.length > 0 ? !fits.includes(false) : !first.includes(" ") && Boolean(row.fields[1]);
  if (isFit || SPREADSHEET_ERROR.test(first))
    raiseDoubt(
      silence,
      "comments",
      `line ${row.line}: It begins like a comment, and could be a row: ${showRow(row)}.`,
      `Give \`comment\` more of how comments begin, as in "${comment} ". If it is a comment`,
    );
}

/** The parser does not give the comments that it passes over. */
export async function checkComments(file: Prepared, layout: Layout, options: Options): Promise<void> {
  const { reading, signal } = options;
  const dialect = new CsvDialect({ ...reading, comment: undefined }, layout.separator);
  const input = createReadStream(file.path, { start: layout.offset, signal });
  let line = Math.max(1, layout.line);
  try {
    for await (const text of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
      if (text.startsWith(reading.comment ?? ""))
        checkComment({ line, fields: dialect.firstRowOf(text) }, layout, options);
      line++;
    }
  } finally {
    input.destroy();
  }
}
