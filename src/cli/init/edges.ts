import { chunksOf } from "../../files/bytes.ts";
import { guessType } from "../../files/guess.ts";
import { inFile, type Prepared } from "../../files/prepare.ts";
import { LayoutFinder } from "../../files/text/layout.ts";
import type { ReadOptions } from "../../project/options.ts";
import type { FileReading } from "../../project/step.ts";

const TOTALS = /^[\s,;|"]*((?:grand )?totals?|summe|gesamt(?:summe)?)\b/i;
const MOST_BYTES = 8 * 1024 * 1024;

/** A year can head a column. Another number, or a date, is a value. */
function isValue(field: string): boolean {
  return field !== "" && !/^(19|20)\d\d$/.test(field) && !["text", "boolean"].includes(guessType("", [field]).type);
}

/** Whether the row that looks most like a header holds values, and is not the same in every file. */
async function lackHeaders(files: readonly Prepared[], reading: FileReading): Promise<boolean> {
  const headers = new Set<string>();
  for (const file of files) {
    const layout = await inFile(file, () => new LayoutFinder(reading).guess(file));
    if (layout !== undefined && !layout.names.some(isValue)) return false;
    headers.add(layout?.names.join() ?? file.name);
  }
  return files.length === 1 || headers.size > 1;
}

async function totalsWordOf(file: Prepared): Promise<string | undefined> {
  let tail = "";
  for await (const chunk of chunksOf(file.path)) tail = (tail + chunk.subarray(-4096).toString("utf8")).slice(-4096);
  const lines = tail.split(/[\r\n]+/).slice(1);
  return lines
    .slice(-5)
    .map((line) => TOTALS.exec(line)?.[1])
    .findLast((word) => word !== undefined);
}

/** Guesses what stands above and below the data of CSV files. */
export async function edgesOf(
  all: readonly Prepared[],
  reading: FileReading,
): Promise<Pick<ReadOptions, "header" | "footer">> {
  const files = all.filter(({ kind, head }) => kind === "csv" && head.trim() !== "");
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
