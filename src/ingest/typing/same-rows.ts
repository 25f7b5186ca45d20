// A report that is downloaded twice may differ in its title, its line ends or its format, and in none of its rows.

import { groupBy } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { holdsFileName } from "../../project/step.ts";
import { quoteName } from "../../sql/text.ts";
import { sameRows, twinsAmong } from "../twins.ts";
import type { Reads } from "./read.ts";
import { FILE, inFiles, PROBLEM } from "./sql.ts";
import { type Placed, type StagedStep, TABLE } from "./typed-table.ts";

/** By the file's number, a hash of the rows of each file that may have a twin. One row may be the same by chance. */
export async function hashesOfRows(
  duck: Duck,
  step: StagedStep,
  files: readonly Placed[],
  { counts, typed }: Reads,
): Promise<Map<number, string>> {
  const bySize = groupBy(
    counts.filter(({ rows, bad }) => rows - bad > 1),
    ({ file, rows }) => `${files[file]?.interval.startMs} ${rows}`,
  );
  const suspects = [...bySize.values()].filter(({ length }) => length > 1 || step.source?.isUndated).flat();
  const columns = typed.columns.filter((_, at) => !step.reading?.columns?.slice(at, at + 1).some(holdsFileName));
  if (step.copies === "all" || suspects.length === 0 || columns.length === 0) return new Map();
  const sums = await duck.rows<{ file: number; sum: string }>(
    `select ${FILE} as file, sum(hash(${columns.map(({ name }) => quoteName(name)).join(", ")}))::varchar as sum from ${TABLE}
     where ${inFiles(suspects.map(({ file }) => file))} and ${PROBLEM} is null group by 1 order by 1`,
  );
  return new Map(sums.map(({ file, sum }) => [file, sum]));
}

export function refuseSameRows(files: readonly Placed[], hashes: ReadonlyMap<number, string>): void {
  const hashed = files.filter(({ number }) => hashes.has(number));
  const [same] = twinsAmong(
    hashed.map(({ name, number, interval }) => ({ name, hash: `${interval.startMs} ${hashes.get(number)}` })),
  );
  if (same !== undefined) throw sameRows(same);
}
