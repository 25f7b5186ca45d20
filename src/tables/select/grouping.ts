import { failure } from "../../errors.ts";
import { TRIAL_RELATION } from "../../project/analysis.ts";
import { stepWithId } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { inIntervals } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed, mixedColumns, sameColumns } from "../../sql/columns.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { sqlOf } from "./relations.ts";

/** With fewer intervals, planning each one's SELECT costs less than the join. */
const LEAST_INTERVALS = 4;

/** Stands for the interval in SQL that is the same for each. */
const EACH_START = "_daybook_each._daybook_start";

/** Whether a model's SQL is the same plain SELECT for every interval, of an upstream with the same intervals. */
export function runsAsOne(pipeline: Pipeline, step: Step): boolean {
  const [read, ...others] = step.reads.filter(({ isIndirect }) => isIndirect !== true);
  const { sql } = step;
  if (sql === undefined || !sql.facts.isPlainSelect || sql.template.usesTime) return false;
  if (read?.sortsBy !== INTERVAL_COLUMN || read.lookback !== undefined || others.length > 0) return false;
  return sql.facts.tables[0]?.name === TRIAL_RELATION && stepWithId(pipeline, read.from).grid === step.grid;
}

/** One SELECT for all the intervals, if there are enough. `render` takes the filter on the upstream's rows. */
export function selectForEach(
  dialect: Dialect,
  intervals: readonly Interval[],
  render: (filter: string) => string,
): string | undefined {
  if (intervals.length < LEAST_INTERVALS) return undefined;
  const sql = render(`${inIntervals(dialect, intervals)} and ${INTERVAL_COLUMN} = ${EACH_START}`);
  const starts = intervals.map(({ startMs }) => `(${dialect.instant(startMs)})`).join(", ");
  return `select ${EACH_START} as ${INTERVAL_COLUMN}, q.* from (values ${starts}) _daybook_each (_daybook_start), lateral (${sql}) q order by 1`;
}

/** A UNION would blend columns that differ between intervals, and so pass what each interval alone would not. */
export async function refuseMixedColumns(
  connection: Connection,
  step: Step,
  intervals: readonly Interval[],
  render: (interval: Interval) => string,
): Promise<void> {
  // Otherwise the SELECTs differ only in the bounds of their filters.
  if (intervals.length < 2 || !sqlOf(step).template.usesTime) return;
  let first: readonly Column[] | undefined;
  for (const interval of intervals) {
    const columns = await connection.describe(render(interval));
    first ??= columns;
    if (!sameColumns(first, columns)) throw mixedColumns();
  }
}

/** DuckDB names a column with no alias by its expression, so `select '{{ ds }}'` would make a column for each day. */
export async function refuseNamesByInterval(
  connection: Connection,
  step: Step,
  [interval]: readonly Interval[],
  columns: readonly Column[],
  render: (interval: Interval) => string,
): Promise<void> {
  const { template, facts } = sqlOf(step);
  const suspects = columns.filter(({ name }) => /['(]|^\d/.test(name) && /\d/.test(name));
  if (
    interval === undefined ||
    suspects.length === 0 ||
    !template.usesTime ||
    !template.scan.isUniform ||
    facts.hasDynamicColumns
  )
    return;
  const next = await connection.describe(render(step.grid.at(step.grid.indexOf(interval.startMs) + 1)));
  const unnamed = suspects.find(({ name }) => columnNamed(next, name) === undefined);
  if (unnamed === undefined) return;
  throw failure(
    "unnamed_column",
    `The column ${unnamed.name} would have another name in each interval.`,
    "Give it an alias, with `as <name>`.",
  );
}
