import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { failure } from "../../errors.ts";
import { nameList } from "../../sql/clauses.ts";
import { DELETED } from "../../sql/column.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { COPY_COLUMNS, isCopyColumn } from "../mirror-copy.ts";
import type { IntervalFiles, StagedFiles } from "../staged-files.ts";

/** Turns a mirror's copies into deliveries: one for each key and interval, from the last copy that has the key. Other files pass as they are. */
export async function asDeliveries(
  duck: Duck,
  inputs: readonly IntervalFiles[],
  staged: StagedFiles,
): Promise<StagedFiles> {
  const key = inputs[0]?.files[0]?.link?.key;
  if (key === undefined) return staged;
  for (const { interval, files } of inputs)
    for (const [at, { name, link }] of files.entries())
      if (link?.hash !== staged.loaded.get(interval.startMs)?.files[at]?.hash)
        throw failure("broken_record", `${name} is not the copy that was saved.`, "Restore it from a backup.");

  const columns = staged.columns.filter((column) => !isCopyColumn(column));
  const hasRepeats = inputs.some(({ files }) => files.length > 1);
  const isLast = `${COPY_COLUMNS.number} = max(${COPY_COLUMNS.number}) over (partition by ${nameList([...key, INTERVAL_COLUMN])})`;
  const rows = `select ${nameList([...columns, INTERVAL_COLUMN])}, ${COPY_COLUMNS.deleted} as ${DELETED.name} from (${staged.rows})${hasRepeats ? ` qualify ${isLast}` : ""}`;
  const counts = hasRepeats
    ? await duck.rows<{ at: number; n: number }>(
        `select ${DUCKDB.epochMs(INTERVAL_COLUMN)} as "at", count(*) as n from (${rows}) group by 1`,
      )
    : [];
  const loaded = [...staged.loaded].map(
    ([startMs, each]) => [startMs, { ...each, rows: counts.find(({ at }) => at === startMs)?.n ?? each.rows }] as const,
  );
  return { ...staged, key, columns, rows, rowsWithFile: rows, loaded: new Map(loaded) };
}
