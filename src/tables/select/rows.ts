import { failure, present } from "../../errors.ts";
import type { CheckResult } from "../../ledger/records.ts";
import { type Pipeline, rowReads, type Step } from "../../project/step.ts";
import { namedTables } from "../../project/table-names.ts";
import { inWindow } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import { type Interval, isOpening } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Target } from "../names.ts";
import { hasRows } from "../queries.ts";
import { type StagedRows, stageSelect, stageSelects, uncollatedList } from "../staged.ts";
import { checkNewRows, checkTime, refuseUndatedRows } from "./checks.ts";
import { refuseMixedColumns, refuseNamesByInterval, runsAsOne, selectForEach } from "./grouping.ts";
import { type Relations, sqlOf } from "./relations.ts";
import { ownSelect } from "./remote.ts";

/** An opening interval runs only if there is something in it: `count(*)` of nothing would still make a row. */
async function isVacant(connection: Connection, relations: Relations, step: Step, opening: Interval): Promise<boolean> {
  for (const read of rowReads(step)) {
    const stored = relations.stored(read.from);
    if (stored === undefined) continue;
    const own = `select 1 from ${stored.tables.main} where ${inWindow(connection.dialect, INTERVAL_COLUMN, opening)}`;
    if (await hasRows(connection, read.by !== undefined ? relations.select(read, opening) : own)) return false;
  }
  return true;
}

/**
 * A running total's type would grow at each run: INTEGER plus its own past is BIGINT, and then HUGEINT. So the rows are
 * cast back to the table's types, and a value that this would change fails.
 */
async function inOwnTypes(connection: Connection, rows: StagedRows, table: readonly Column[]): Promise<StagedRows> {
  const { typeSql } = connection.dialect;
  const columns = rows.columns.map((column) => ({
    name: column.name,
    type: columnNamed(table, column.name)?.type ?? column.type,
  }));
  const list: string[] = [];
  for (const [at, { name, type }] of rows.columns.entries()) {
    const stored = (columns[at] as Column).type;
    const cast = `cast(${quoteName(name)} as ${typeSql(stored)})`;
    list.push(`${cast} as ${quoteName(name)}`);
    if (
      stored !== type &&
      (await hasRows(
        connection,
        `select 1 from ${rows.relation} where cast(${cast} as ${typeSql(type)}) <> ${quoteName(name)}`,
      ))
    ) {
      throw failure(
        "type_conflict",
        `The column "${name}" is ${stored} in the first run, which cannot hold this run's ${type} values.`,
        "Cast it to one type in the SQL.",
      );
    }
  }
  return { relation: `(select ${list.join(", ")}, ${INTERVAL_COLUMN} from ${rows.relation})`, columns };
}

function withoutCollation(connection: Connection, rows: StagedRows): StagedRows {
  const list = uncollatedList(connection, rows.columns);
  return { ...rows, relation: `(select ${list}, ${INTERVAL_COLUMN} from ${rows.relation} c)` };
}

async function stageIntervals(
  connection: Connection,
  relations: Relations,
  { step, pipeline }: Target & { readonly pipeline: Pipeline },
  intervals: readonly Interval[],
): Promise<StagedRows> {
  if (step.engine !== undefined) {
    const interval = present(intervals[0], "the batch's one interval");
    return stageSelects(connection, [[interval, await ownSelect(connection, relations, step, interval)]]);
  }
  const render = (interval: Interval, filter?: string): string => relations.render(sqlOf(step), interval, { filter });
  const asOne = runsAsOne(pipeline, step)
    ? selectForEach(connection.dialect, intervals, (filter) => render(step.grid.at(0), filter))
    : undefined;
  if (asOne === undefined) await refuseMixedColumns(connection, step, intervals, render);
  const staged =
    asOne === undefined
      ? await stageSelects(
          connection,
          intervals.map((interval) => [interval, render(interval)]),
        )
      : await stageSelect(connection, asOne);
  await refuseNamesByInterval(connection, step, intervals, staged.columns, render);
  return staged;
}

/** `sift` takes rows out before any is checked. */
export async function selectRows(
  connection: Connection,
  relations: Relations,
  target: Target & { readonly pipeline: Pipeline },
  intervals: readonly Interval[],
  sift?: (rows: StagedRows) => Promise<StagedRows>,
): Promise<(StagedRows & { warnings: Map<number, CheckResult[] | undefined> }) | undefined> {
  const { step, pipeline } = target;
  const opening = intervals.find(isOpening);
  if (opening !== undefined || step.lacksOpening) await refuseUndatedRows(connection, relations, step, pipeline);
  if (opening !== undefined && (await isVacant(connection, relations, step, opening))) return undefined;
  const staged = await stageIntervals(connection, relations, target, intervals);
  const readsItself = step.readsOwnPast || step.isHighWaterMark;
  const typed = readsItself ? await inOwnTypes(connection, staged, relations.stored(target.id)?.columns ?? []) : staged;
  // A view, or another tool's table, may bring one that the SQL does not name.
  const mayCollate =
    sqlOf(step).facts.hasCollation ||
    namedTables(step).length > 0 ||
    step.reads.some(({ extent }) => extent === "table");
  const plain = mayCollate ? withoutCollation(connection, typed) : typed;
  const rows = (await sift?.(plain)) ?? plain;
  await checkTime(connection, step, intervals, rows);
  return { ...rows, warnings: await checkNewRows(connection, relations, step, intervals, rows) };
}
