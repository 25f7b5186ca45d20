import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { selectLines } from "../../drivers/embedded.ts";
import type { FileReading } from "../../project/step.ts";
import { quoteName } from "../../sql/text.ts";
import { absentColumnsSql, blankedAmong, type Erasure, hasValuesSql, isErasedSql } from "../erasure.ts";
import type { Typed } from "./convert.ts";
import { FILE, PROBLEM } from "./sql.ts";
import { TABLE } from "./typed-table.ts";

/** While files are staged: the rows that were removed or blanked, by their `place` among all that were read. */
export const ERASED = "_daybook_erased";

export interface ErasedCount {
  readonly file: number;
  readonly removed: number;
  readonly blanked: number;
}

/** The condition that a row of a relation in this DuckDB is an erased person's. */
export async function isErasedIn(duck: Duck, erasure: Erasure, from: string): Promise<string> {
  return isErasedSql(erasure, {
    dialect: DUCKDB,
    describe: (select) => duck.describe(select),
    from,
    hashes: await selectLines(erasure.path),
  });
}

/** Takes erased people out of the typed rows. One that does not fit goes even with `blank`, since its reject would quote it. */
export async function siftErased(
  duck: Duck,
  erasure: Erasure,
  { columns }: Typed,
  { columns: declared }: FileReading,
): Promise<ErasedCount[]> {
  const from = `(select rowid as _daybook_place, *${declared ? "" : absentColumnsSql(erasure, columns)} from ${TABLE})`;
  const isRemoved = erasure.blank.length === 0 ? "true" : `${PROBLEM} is not null`;
  await duck.run(
    `create or replace temp table ${ERASED} as select _daybook_place as place, ${FILE} as file, ${isRemoved} as "isRemoved" from ${from}
      where ${await isErasedIn(duck, erasure, from)} and (${isRemoved} or ${erasure.isThorough ?? hasValuesSql(erasure, columns)})`,
  );
  const counts = await duck.rows<ErasedCount>(
    `select file, count(*) filter ("isRemoved") as removed, count(*) filter (not "isRemoved") as blanked from ${ERASED} group by 1`,
  );
  const among = (where: string): string => `rowid in (select place from ${ERASED} where ${where})`;
  if (counts.some(({ blanked }) => blanked > 0) && blankedAmong(erasure, columns).length > 0) {
    const nulls = blankedAmong(erasure, columns).map(({ name }) => `${quoteName(name)} = null`);
    await duck.run(`update ${TABLE} set ${nulls.join(", ")} where ${among('not "isRemoved"')}`);
  }
  if (counts.some(({ removed }) => removed > 0)) await duck.run(`delete from ${TABLE} where ${among('"isRemoved"')}`);
  return counts;
}
