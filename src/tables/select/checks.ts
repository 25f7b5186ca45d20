import { failure, messageOf } from "../../errors.ts";
import { inContext } from "../../faults.ts";
import { shortHash } from "../../hash.ts";
import type { CheckResult } from "../../ledger/records.ts";
import { stepWithId } from "../../project/graph.ts";
import { checksOfScope, isView, isWhole, type Pipeline, type Step, type StepCheck } from "../../project/step.ts";
import { byColumnOf } from "../../reads/by-column.ts";
import { redact } from "../../secrets.ts";
import { nameList, startingAt, valueInWindow } from "../../sql/clauses.ts";
import { DELETED } from "../../sql/column.ts";
import { columnNamed, demandTimeColumn } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import { plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { describeInterval, type Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { countOf, hasRows, sampleOf } from "../queries.ts";
import type { StagedRows } from "../staged.ts";
import type { Relations } from "./relations.ts";

const FOUND = "_daybook_found";
/** Begins what is said of a check whose SQL fails. */
export const NOT_MADE = "could not be made: ";

function rowsOf(connection: Connection, rows: StagedRows, interval: Interval): string {
  return `select ${nameList(rows.columns)} from ${rows.relation} n where ${startingAt(connection.dialect, [interval.startMs])}`;
}

export function checkId({ name, template }: StepCheck): string {
  return shortHash(JSON.stringify([name, template.source]));
}

/** How many rows a check's SELECT returns, with some of them, in words. Absent if it returns none. */
export async function rowsFoundBy(connection: Connection, select: string): Promise<string | undefined> {
  const count = await connection.createTemp(FOUND, `select * from (${select}) q`);
  if (count === 0) return undefined;
  const sample = await sampleOf(connection, `select * from ${FOUND}`, await connection.columnsOf(FOUND));
  return redact(`returned ${plural(count, "row")}: ${sample.join(", ")}`);
}

function namesPlainThis(error: unknown): boolean {
  return /(Table with name this|relation "this") does not exist/.test(messageOf(error));
}

function aftermathOf(step: Step): string {
  if (isView(step)) return "Its readers are blocked.";
  const nothing = `Nothing was written${isWhole(step) ? "" : " for this interval"}.`;
  return [nothing, step.source?.advice?.failedCheck ?? []].flat().join(" ");
}

/** Throws if a check fails, and gives the warnings, if there are any. `own` gives the SELECT that `this` stands for. `isMet` spares one that is known to find nothing. */
export async function runChecks(
  connection: Connection,
  relations: Relations,
  step: Step,
  interval: Interval,
  own: string,
  isMet?: (check: StepCheck) => Promise<boolean>,
): Promise<CheckResult[] | undefined> {
  const warnings: CheckResult[] = [];
  for (const check of checksOfScope(step, "rows")) {
    await connection.setZone(step.grid.zone.name);
    if (await isMet?.(check)) continue;
    const select = relations.render(check, interval, { own });
    const message = await rowsFoundBy(connection, select).catch((error: unknown) => {
      throw namesPlainThis(error)
        ? failure("bad_sql", `The check "${check.name}" ${NOT_MADE}it reads a table "this".`, "Write {{ this }}.")
        : inContext(error, `The check "${check.name}" ${NOT_MADE}`);
    });
    if (message === undefined) continue;
    if (!check.isWarning) throw failure("check_failed", `The check "${check.name}" ${message}.`, aftermathOf(step));
    warnings.push({ check: checkId(check), message });
  }
  return warnings.length === 0 ? undefined : warnings;
}

/** The same for each interval's rows. The warnings are by the interval's start. */
export async function checkNewRows(
  connection: Connection,
  relations: Relations,
  step: Step,
  intervals: readonly Interval[],
  given: StagedRows,
): Promise<Map<number, CheckResult[] | undefined>> {
  // The checks are today's, and may name a column that an earlier definition does not give.
  const later = (step.isEarlier ? (relations.stored(step.id)?.columns ?? []) : []).filter(
    ({ name }) => !columnNamed(given.columns, name),
  );
  const nulls = later.map(
    ({ name, type }) => `, cast(null as ${connection.dialect.typeSql(type)}) as ${quoteName(name)}`,
  );
  const rows =
    later.length === 0
      ? given
      : { relation: `(select *${nulls.join("")} from ${given.relation} g)`, columns: [...given.columns, ...later] };
  // A source's deletes have nothing but their key.
  const isLive = step.keying?.isFromSource ? ` and not ${DELETED.name}` : "";
  const warnings = new Map<number, CheckResult[] | undefined>();
  for (const interval of checksOfScope(step, "rows").length === 0 ? [] : intervals)
    warnings.set(
      interval.startMs,
      await runChecks(connection, relations, step, interval, rowsOf(connection, rows, interval) + isLive),
    );
  return warnings;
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
    if (read.by === undefined || relations.stored(read.from) === undefined) continue;
    const table = relations.tableOf(read, true);
    const undated = table.rows(`${quoteName(byColumnOf(table, read).name)} is null`);
    if (!(await hasRows(connection, undated))) continue;
    const upstream = stepWithId(pipeline, read.from);
    const [{ at = undefined } = {}] = isWhole(upstream)
      ? []
      : await connection.rows<{ at?: number }>(
          `select ${connection.dialect.epochMs(`min(${INTERVAL_COLUMN})`)} as at from (${undated}) u`,
        );
    const first =
      at === undefined ? "" : `; the first came with ${nameOf(upstream.grid.holding(at), upstream.grid.zone)}`;
    throw failure(
      "null_by",
      `${plural(await countOf(connection, undated), "row")} of "${(read.via ?? read).step}" cannot be given an interval, as "${read.by}" is NULL${first}: ` +
        `${(await sampleOf(connection, undated, table.columns)).join(", ")}.`,
      "Fix the input, or give them a value in a view before this step.",
    );
  }
}
