import { chunksOf } from "../../files/bytes.ts";
import { guessType } from "../../files/guess.ts";
import type { Prepared } from "../../files/prepare.ts";
import { Dialect } from "../../files/text/dialect.ts";
import { LayoutFinder } from "../../files/text/layout.ts";
import { sheetRows } from "../../files/workbook/rows.ts";
import { readingOf } from "../../project/columns.ts";
import type { ReadOptions } from "../../project/options.ts";
import type { FileReading } from "../../project/step.ts";

const TOTALS = /^[\s,;|"]*((?:grand )?totals?|summe|gesamt(?:summe)?)\b/i;
const MOST_BYTES = 8 * 1024 * 1024;

/** A year can head a column. Another number, or a date, is a value. */
function isValue(field: string): boolean {
  return field !== "" && !/^(19|20)\d\d$/.test(field) && !["text", "boolean"].includes(guessType("", [field]).type);
}

/** Whether a file's first line holds values, and is the one that looks most like a header only for being cut wrongly. */
async function beginsWithValues(file: Prepared, line: number): Promise<boolean> {
  const cut = line === 1 ? await new LayoutFinder(readingOf({ header: false })).guess(file) : undefined;
  const fields = cut && new Dialect(readingOf({}), cut.separator).firstRowOf(file.head);
  return (
    fields !== undefined && fields.filter(isValue).length * 2 >= fields.filter(Boolean).length && fields.some(isValue)
  );
}

/** Whether the row that looks most like a header holds values, and is not the same in every file. */
async function lackHeaders(files: readonly Prepared[], reading: FileReading): Promise<boolean> {
  const headers = new Set<string>();
  for (const file of files) {
    // A file that cannot be read is told of when its columns are sought.
    const layout = await new LayoutFinder(reading).guess(file).catch(() => undefined);
    if (layout !== undefined && !layout.header.names.some(isValue) && !(await beginsWithValues(file, layout.line)))
      return false;
    headers.add(layout?.header.names.join() ?? file.name);
  }
  return files.length === 1 || headers.size > 1;
}

async function totalsWordOf(file: Prepared): Promise<string | undefined> {
  if (file.kind === "sheet") {
    const last: string[] = [];
    for await (const { fields } of sheetRows(file.path, 0)) if (last.push(fields.join(",")) > 5) last.shift();
    return last.map((line) => TOTALS.exec(line)?.[1]).findLast((word) => word !== undefined);
  }
  let tail = "";
  for await (const chunk of chunksOf(file.path)) tail = (tail + chunk.subarray(-4096).toString("utf8")).slice(-4096);
  const lines = tail.split(/[\r\n]+/).slice(1);
  return lines
    .slice(-5)
    .map((line) => TOTALS.exec(line)?.[1])
    .findLast((word) => word !== undefined);
}

/** Guesses what stands above and below the data of CSV files and sheets. */
export async function edgesOf(
  all: readonly Prepared[],
  reading: FileReading,
): Promise<Pick<ReadOptions, "header" | "footer">> {
  const files = all.filter(({ kind, head }) => kind === "sheet" || (kind === "csv" && head.trim() !== ""));
  if (files.length === 0) return {};
  const words = new Set<string | undefined>();
  for (const file of files.filter(({ size }, at) => at === 0 || size <= MOST_BYTES))
    words.add(await totalsWordOf(file));
  const [footer] = words.size === 1 ? words : [];
  return {
    ...((await lackHeaders(files, reading)) ? { header: false } : {}),
    ...(footer === undefined ? {} : { footer }),
  };
}
