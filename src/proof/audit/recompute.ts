// Runs each table's SQL whole, and holds the result against the rows that were kept incrementally.

import { TOLERANCE } from "../../drivers/row-difference.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { FatalError } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import { withAncestors, withViews } from "../../project/graph.ts";
import { isView, isWhole, type Step } from "../../project/step.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { sameColumns } from "../../sql/columns.ts";
import { quoteName } from "../../sql/text.ts";
import { fingerprintOfRow } from "../../tables/checksums.ts";
import { Relations } from "../../tables/select/relations.ts";
import { ownSelect } from "../../tables/select/remote.ts";
import { aligned, stageSelects } from "../../tables/staged.ts";
import { storedOf } from "../../tables/stored.ts";
import { plural } from "../../text.ts";
import { OPENING } from "../../time/grid.ts";
import { ALL_TIME, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { lintTree } from "../lint/sql-rules.ts";
import type { AuditReport, Problem } from "./report.ts";

/** How many rows only the first has, and only the second. Floating-point sums may differ in their last digits between any two runs. */
async function differences(
  connection: Connection,
  columns: readonly Column[],
  tables: readonly [string, string],
): Promise<[number, number]> {
  const floats = columns.filter(({ type }) => type === "DOUBLE" || type === "FLOAT");
  const exact = columns.filter((column) => !floats.includes(column));
  const print = exact.length === 0 ? "0" : fingerprintOfRow(connection.dialect, exact);
  const order = floats.length === 0 ? "" : ` order by ${nameList(floats)}`;
  const [ours, theirs] = tables.map(
    (table) => `select *, row_number() over (partition by _daybook_print${order}) as _daybook_nth
      from (select ${[`${print} as _daybook_print`, ...floats.map(({ name }) => quoteName(name))].join(", ")} from ${table} t) p`,
  );
  const near = floats.map(({ name }) => {
    const [a, b] = [`a.${quoteName(name)}`, `b.${quoteName(name)}`];
    return `(${a} is not distinct from ${b} or abs(${a} - ${b}) < ${TOLERANCE} * least(abs(${a}), abs(${b})))`;
  });
  const [row] = await connection.rows<{ ours: number; theirs: number }>(
    `select count(a._daybook_nth) as ours, count(b._daybook_nth) as theirs from (${ours}) a full join (${theirs}) b using (_daybook_print, _daybook_nth)
     where a._daybook_nth is null or b._daybook_nth is null or (${near.join(" and ") || "true"}) is not true`,
  );
  return [row?.ours ?? 0, row?.theirs ?? 0];
}

/** How a table differs from its SQL's result, if it does. */
async function recompute(
  connection: Connection,
  { pipeline, ledger }: LiveSnapshot,
  step: Step,
): Promise<string | undefined> {
  const stored = storedOf(connection, ledger, step.id);
  if (stored === undefined) return undefined;
  await connection.setZone(step.grid.zone.name);
  const select = await ownSelect(
    connection,
    new Relations(connection, ledger, { pipeline, step, id: step.id }),
    step,
    ALL_TIME,
  );
  const staged = await stageSelects(connection, [[ALL_TIME, select]]);
  if (!sameColumns(staged.columns, stored.columns)) return "Its SQL gives other columns than it has.";
  const [extra, lacking] = await differences(connection, stored.columns, [
    stored.tables.main,
    `(${aligned(connection, staged, stored.columns)})`,
  ]);
  if (extra + lacking === 0) return undefined;
  return `It differs from its SQL's result: it lacks ${plural(lacking, "row")} of that, and has ${plural(extra, "other row")}.`;
}

/** Why a table's SQL need not give its rows now. */
function excuseOf(snapshot: LiveSnapshot, step: Step): string | undefined {
  const { state } = snapshot.planner().cell(step, OPENING) ?? {};
  const ancestors = [...withAncestors(snapshot.pipeline, [step])];
  if (step.per !== undefined) return "it has `per`";
  if (state !== "done") return `it is ${state}`;
  if (ancestors.some((each) => isView(each) && snapshot.planner().cell(each, OPENING)?.state === "stale"))
    return "a view that it reads is stale";
  const own = withViews(snapshot.pipeline, step);
  if (own.some(({ id, sql }) => sql?.facts.readsClock || snapshot.ledger.entry(id, OPENING_MS)?.built?.readsClock))
    return "it reads the clock";
  const trees = own
    .flatMap(({ sql }) => sql?.variants ?? [])
    .flatMap(({ parsed }) => (parsed && "tree" in parsed ? [parsed.tree] : []));
  return trees.some((tree) => lintTree(tree, []).some(({ rule }) => rule === "random"))
    ? "its rows are random"
    : undefined;
}

export async function withRecomputed<T extends Omit<AuditReport, "unclaimed">>(
  report: T,
  snapshot: LiveSnapshot,
  signal: AbortSignal | undefined,
): Promise<T> {
  const { pipeline, deployment } = snapshot;
  const [problems, notes]: [Problem[], string[]] = [[], []];
  let count = 0;
  for (const step of pipeline.steps.values()) {
    if (!isWhole(step) || isView(step) || step.sql === undefined || step.output !== "table") continue;
    const finding = await deployment.warehouse.use({ write: false, signal }, async (connection) => {
      await deployment.store.refresh(connection);
      const excuse = excuseOf(snapshot, step);
      if (excuse !== undefined) return void notes.push(`"${step.name}" was not recomputed, as ${excuse}.`);
      const version = deployment.store.version;
      const found = await recompute(connection, snapshot, step).catch((error: unknown) => {
        if (asFatal(error) instanceof FatalError || signal?.aborted) throw error;
        return `Its SQL fails: ${describeFault(error)}`;
      });
      await deployment.store.refresh(connection);
      if (found !== undefined && deployment.store.version !== version)
        return void notes.push(`"${step.name}" was not recomputed, as another command wrote meanwhile.`);
      count++;
      return found;
    });
    if (finding !== undefined)
      problems.push({
        pipeline: pipeline.name,
        step: step.name,
        message: `${finding} Rebuild it with \`daybook run --rebuild ${step.name}\`.`,
      });
  }
  notes.push(
    `${plural(count, "table")} of "${pipeline.name}" recomputed, of which ${problems.length} ${problems.length === 1 ? "differs" : "differ"}.`,
  );
  return {
    ...report,
    ok: report.ok && problems.length === 0,
    problems: [...report.problems, ...problems],
    notes: [...report.notes, ...notes],
  };
}
