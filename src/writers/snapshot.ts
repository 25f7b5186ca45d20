import { rowList } from "../sql/clauses.ts";
import { DELETED } from "../sql/column.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { bestOfEachInterval, mergeOf } from "./merge.ts";
import type { Placement, RowsMoved } from "./placement.ts";

const LEFT = "_daybook_left";
const RETURNED = "_daybook_returned";

/** For `snapshot: true`. Leaves the latest dump in the table, and every other beside it. */
export async function mergeDumps(connection: Connection, placement: Placement): Promise<RowsMoved> {
  const merge = await mergeOf(connection, placement);
  const {
    tables: { main, superseded },
    columns,
    withdrawn,
  } = merge;
  const list = rowList(columns);
  const aside = `${list}, ${DELETED.name}`;
  const batch = await bestOfEachInterval(connection, merge);
  if (withdrawn !== undefined)
    await connection.run(`delete from ${main} where ${withdrawn}; delete from ${superseded} where ${withdrawn}`);
  const latestIn = [main, superseded, `(${batch})`].map(
    (rows) => `select max(${INTERVAL_COLUMN}) as latest from ${rows} t`,
  );
  const [{ at = null } = {}] = await connection.rows<{ at?: number | null }>(
    `select ${connection.dialect.epochMs("max(latest)")} as at from (${latestIn.join(" union all ")}) l`,
  );
  const isLatest = at === null ? "false" : `${INTERVAL_COLUMN} = ${connection.dialect.instant(at)}`;
  const isCurrent = `${isLatest} and not ${DELETED.name}`;
  await connection.createTemp(LEFT, `select ${list} from ${main} where not (${isLatest})`);
  await connection.createTemp(RETURNED, `select ${list} from ${superseded} where ${isCurrent}`);
  const added = `select ${list} from (${batch}) b where ${isCurrent} union all select * from ${RETURNED}`;
  await connection.run(
    `delete from ${main} where not (${isLatest}); delete from ${superseded} where ${isCurrent};
     insert into ${superseded} (${aside}) select *, false from ${LEFT};
     insert into ${superseded} (${aside}) select * from (${batch}) b where not (${isCurrent}) order by ${INTERVAL_COLUMN};
     insert into ${main} (${list}) ${added}`,
  );
  return { added, displaced: `select * from ${LEFT}`, dropsKeys: withdrawn !== undefined };
}
