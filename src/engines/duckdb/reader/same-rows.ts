// A report that is downloaded twice may differ in its title, its line ends or its format, and in none of its rows.

import { groupBy } from "../../../collections.ts";
import { failure } from "../../../errors.ts";
import { twinsAmong } from "../../../files/twins.ts";
import { quoteName } from "../../../sql/text.ts";
import { listSome } from "../../../text.ts";
import type { Duck } from "../duck.ts";
import type { Reads } from "./read.ts";
import { FILE, inFiles } from "./sql.ts";
import { type Placed, TABLE } from "./typed-table.ts";

/** Fails if two files of one interval have the same rows. One row may be the same by chance. */
export async function refuseSameRows(duck: Duck, files: readonly Placed[], { counts, typed }: Reads): Promise<void> {
  const fileAt = (number: number): Placed => files[number] as Placed;
  const bySize = groupBy(
    counts.filter(({ rows, bad }) => rows > 1 && bad === 0),
    ({ file, rows }) => `${fileAt(file).interval.startMs} ${rows}`,
  );
  const suspects = [...bySize.values()].filter(({ length }) => length > 1).flat();
  if (suspects.length === 0) return;
  const row = typed.columns.map(({ name }) => quoteName(name)).join(", ");
  const sums = await duck.rows<{ file: number; sum: string }>(
    `select ${FILE} as file, sum(hash(${row}))::varchar as sum from ${TABLE}
     where ${inFiles(suspects.map(({ file }) => file))} group by 1 order by 1`,
  );
  const [same] = twinsAmong(
    sums.map(({ file, sum }) => ({ name: fileAt(file).name, hash: `${fileAt(file).interval.startMs} ${sum}` })),
  );
  if (same !== undefined)
    throw failure(
      "copies",
      `${listSome(
        same.map(({ name }) => name),
        3,
      )} hold the same rows in other bytes, so those would load twice.`,
      'Move all but one out of `path`, or set `copies: "all"` if each counts.',
    );
}
