import type { Connection } from "../../engines/warehouse.ts";
import { failure } from "../../errors.ts";
import { stepWithId } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { byColumnOf } from "../../reads/by-column.ts";
import { nameList, startingAt, valueInWindow } from "../../sql/clauses.ts";
import { demandTimeColumn } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import { plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { describeInterval, type Interval } from "../../time/interval.ts";
import { countOf, hasRows, sampleOf } from "../queries.ts";
import type { StagedRows } from "../staged.ts";
import type { Relations } from "./relations.ts";

const FOUND = "_daybook_found";

function rowsOf(connection: Connection, rows: StagedRows, interval: Interval): string {
  return `select ${nameList(rows.columns)} from ${rows.relation} n where ${startingAt(connection.dialect, [interval.startMs])}`;
}

/** `own` gives the SELECT that `this` stands for. */
export async function runChecks(
  connection: Connection,
  relations: Relations,
  step: Step,
  interval: Interval,
  own: string,
): Promise<void> {
  for (const [name, template] of step.checks) {
    await connection.setZone(step.grid.zone.name);
    const count = await connection.createTemp(
      FOUND,
      `select * from (${relations.render(template, interval, { own })}) q`,
    );
    if (count === 0) continue;
    const sample = await sampleOf(connection, `select * from ${FOUND}`, await connection.columnsOf(FOUND));
    throw failure(
      "check_failed",
      `The check "${name}" returned ${plural(count, "row")}: ${sample.join(", ")}.`,
      "Nothing was written for this interval.",
    );
  }
}

export async function checkNewRows(
  connection: Connection,
  relations: Relations,
  step: Step,
  intervals: readonly Interval[],
  rows: StagedRows,
): Promise<void> {
  if (step.checks.size === 0) return;
  for (const interval of intervals)
    await runChecks(connection, relations, step, interval, rowsOf(connection, rows, interval));
}

/** A model's `time` must lie inside the interval, or its SQL has picked rows that are another interval's. */
export async function checkTime(
  connection: Connection,
  step: Step,
  intervals: readonly Interval[],
  rows: StagedRows,
): Promise<void> {
  if (step.time === undefined) return;
  const complaint = `\`time\` names "${step.time}", which is not a date or timestamp that the SQL selects.`;
  const column = demandTimeColumn(rows.columns, step.time, "no_column", complaint);
  const outside = intervals
    .map(
      (interval) =>
        `${rowsOf(connection, rows, interval)} and (${valueInWindow(connection.dialect, column, step.grid.zone.name, interval)}) is not true`,
    )
    .join(" union all ");
  const count = await countOf(connection, outside);
  if (count === 0) return;
  throw failure(
    "outside_interval",
    `${plural(count, "row has", "rows have")} a "${column.name}" outside ${describeInterval(intervals[0] as Interval)}: ${(await sampleOf(connection, outside, rows.columns)).join(", ")}.`,
    "Select from interval_rows(), with by= if the rows are dated otherwise than they arrive.",
  );
}

/** A row with no value in a `by` column would be read by no interval, and so be lost without a word. */
export async function refuseUndatedRows(
  connection: Connection,
  relations: Relations,
  step: Step,
  pipeline: Pipeline,
): Promise<void> {
  for (const read of step.reads) {
    const stored = read.by !== undefined ? relations.stored(read.from) : undefined;
    if (stored === undefined) continue;
    const undated = `select * from ${stored.tables.main} where ${quoteName(byColumnOf(stored, read).name)} is null`;
    if (!(await hasRows(connection, undated))) continue;
    const [{ at = 0 } = {}] = await connection.rows<{ at?: number }>(
      `select ${connection.dialect.epochMs(`min(${INTERVAL_COLUMN})`)} as at from (${undated}) u`,
    );
    const { grid } = stepWithId(pipeline, read.from);
    throw failure(
      "null_by",
      `${plural(await countOf(connection, undated), "row")} of "${read.step}" cannot be given an interval, as "${read.by}" is NULL; the first came with ` +
        `${nameOf(grid.holding(at), grid.zone)}: ${(await sampleOf(connection, undated, stored.columns)).join(", ")}.`,
      "Mend the input, or give them a value in a model before this one.",
    );
  }
}
