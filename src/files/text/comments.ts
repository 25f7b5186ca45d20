// A row's first value may begin as a comment does, as the order number #1001 does.

import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { raiseDoubt } from "../../project/doubts.ts";
import type { Prepared } from "../prepare.ts";
import type { RowReading } from "./csv.ts";
import { Dialect } from "./dialect.ts";
import type { Layout } from "./layout.ts";
import { showRow } from "./row.ts";

export async function refuseRowsInComments(
  file: Prepared,
  { header, separator, offset, line: headerLine }: Layout,
  { reading, silence, signal }: RowReading,
): Promise<void> {
  const { comment = "" } = reading;
  // A comment that is a word says which rows to leave out.
  if (/[\p{L}\p{N}]/u.test(comment) || header.typed.has(0)) return;
  const dialect = new Dialect({ ...reading, comment: undefined }, separator);
  const input = createReadStream(file.path, { start: offset, signal });
  let line = Math.max(1, headerLine) - 1;
  try {
    for await (const text of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
      line++;
      if (!text.startsWith(comment) || !/^[\p{L}\p{N}]/u.test(text.slice(comment.length))) continue;
      const fields = dialect.firstRowOf(text);
      const fits = header.fitsOf(fields);
      if (
        header.hasWidthOf(fields) &&
        !fits.includes(false) &&
        (fits.length > 0 || /^\S+$/.test(fields[0] ?? "")) &&
        header.width > 1
      )
        raiseDoubt(
          silence,
          "comments",
          `line ${line}: It begins like a comment, and could be a row: ${showRow({ line, fields })}.`,
          `Give \`comment\` more of how comments begin, as in "${comment} ". If it is a comment`,
        );
    }
  } finally {
    input.destroy();
  }
}
