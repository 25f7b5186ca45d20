import type { Step } from "../project/step.ts";
import { nameList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { DELETED } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";
import { keyingIn } from "../tables/keys.ts";
import type { StoredTable } from "../tables/stored.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { keyFromSource, keyOf, readByValue } from "./source-keys.ts";

/**
 * For `deletedWhen`: a SELECT of the keys that a model has as deleted, though their best row in the source is a later one that
 * deletes nothing. Its SQL has dropped that row, so they are lost. `isOwed` picks the source's rows that the model should have seen.
 * Absent where the source's rows cannot be ranked.
 */
export async function revivedKeys(
  connection: Connection,
  model: Step,
  stored: StoredTable,
  landed: StoredTable,
  isOwed: string,
): Promise<string | undefined> {
  const keying = keyingIn(model, stored.shape, stored.columns);
  if (keying?.deletedWhen === undefined || keying.isSnapshot) return undefined;
  const [key, isByValue] = [keyOf(model, stored), readByValue(model) !== undefined];
  const hasKeep = keying.keep.every(
    ({ column }) => columnNamed(landed.columns, column)?.type === columnNamed(stored.columns, column)?.type,
  );
  const { keep } = keying;
  if (!hasKeep || (isByValue && keep.length === 0)) return undefined;
  const source = `${landed.tables.main} s`;
  const binds = await connection.describe(`select (${keying.deletedWhen}) as c from ${source}`).then(
    ([each]) => each?.type === "BOOLEAN",
    () => false,
  );
  const ranks = keep.map((_, at) => `_daybook_keep_${at}`);
  const list = (columns: readonly Column[]): string[] =>
    keep.map(({ column }, at) => `${quoteName(columnNamed(columns, column)?.name ?? column)} as ${ranks[at]}`);
  const deletes = `select ${[nameList(key), ...list(stored.columns), INTERVAL_COLUMN]}, false as _daybook_live from ${stored.tables.superseded} where ${DELETED.name}`;
  const live = `select ${[keyFromSource(connection, model, key), ...list(landed.columns), INTERVAL_COLUMN]}, true from ${source} where ${isOwed}${binds ? ` and (${keying.deletedWhen}) is not true` : ""}`;
  const order = [
    ...keep.map(({ highest }, at) => `${ranks[at]} ${highest ? "desc" : "asc"} nulls last`),
    ...(isByValue ? [] : [`${INTERVAL_COLUMN} desc`]),
    "_daybook_live",
  ];
  const byKey = `partition by ${nameList(key)}`;
  return `select ${nameList(key)} from (select *, row_number() over (${byKey} order by ${order}) as _daybook_rank, bool_and(_daybook_live) over (${byKey}) as _daybook_never
    from (${deletes} union all ${live}) b) r where _daybook_rank = 1 and _daybook_live and not _daybook_never`;
}
