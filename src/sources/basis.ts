// What an origin's answer rests on. It is recorded with the extract, so that a change shows even to a new warehouse.

import { listOf } from "../collections.ts";
import { shortHash } from "../hash.ts";
import { ranCause } from "../ledger/causes.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Cause } from "../ledger/records.ts";
import { ERASING } from "../lifecycle/erased-list.ts";
import type { Cell } from "../plan/planner.ts";
import { stepWithId } from "../project/graph.ts";
import type { Basis } from "../project/source.ts";
import { actsOutside, hasTable, intervalAt, isWhole, type Pipeline, type Step } from "../project/step.ts";
import { writtenName } from "../reads/registry.ts";
import { inWindow, nameList } from "../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { digestOfTable, inFingerprintOrder } from "../tables/checksums.ts";
import { countOf } from "../tables/queries.ts";
import { storedOf } from "../tables/stored.ts";
import type { TaskContext } from "../tables/task-context.ts";
import { OPENING } from "../time/grid.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { codeOfStep } from "./owners/access.ts";

const readsRows = (step: Step): boolean => /\bquery\b/.test(codeOfStep(step));

/** A task or an export stands for the tables that it reads. */
function tablesBehind(pipeline: Pipeline, step: Step): Step[] {
  if (hasTable(step)) return [step];
  return step.reads.flatMap(({ from }) => (from === step.id ? [] : tablesBehind(pipeline, stepWithId(pipeline, from))));
}

function dependenciesOf(pipeline: Pipeline, step: Step): Step[] {
  return (step.options.dependsOn ?? []).map((name) => stepWithId(pipeline, pipeline.lookUp(name, "dependsOn").id));
}

/** Of the rows that the steps in `dependsOn` have for an interval. Absent if they lead to no table. */
export async function basisOfDependencies(
  { pipeline, step }: TaskContext,
  connection: Connection,
  ledger: Ledger,
  interval: Interval,
): Promise<Basis | undefined> {
  const upstreams = [...new Set(dependenciesOf(pipeline, step).flatMap((each) => tablesBehind(pipeline, each)))];
  if (upstreams.length === 0) return undefined;
  await connection.setZone(step.grid.zone.name);
  let rows = 0;
  const digests: string[] = [];
  for (const upstream of upstreams) {
    const stored = storedOf(connection, ledger, upstream.id);
    if (stored === undefined || stored.columns.length === 0) continue;
    const where = (): string => {
      const [first, last] = upstream.grid.overlapping(interval).map((at) => upstream.grid.at(at)) as [
        Interval,
        Interval,
      ];
      return ` where ${inWindow(connection.dialect, INTERVAL_COLUMN, { startMs: first.startMs, endMs: last.endMs })}`;
    };
    const { main, superseded } = stored.tables;
    const isAll = isWhole(upstream) || interval === ALL_TIME;
    // A key that is delivered again leaves its interval. That is a change there only to a function that reads those rows.
    const tables = isAll || readsRows(step) ? [main] : [main, ...listOf(superseded)];
    const select = tables
      .map((table) => `select ${nameList(stored.columns)} from ${table} t${isAll ? "" : where()}`)
      .join(" union all ");
    const count = await countOf(connection, select);
    rows += count;
    digests.push(count === 0 ? "" : await digestOfTable(connection, `(${select})`, inFingerprintOrder(stored.columns)));
  }
  return { rows, hash: shortHash(digests.join()), form: `${connection.dialect.digestKind} ${upstreams.length}` };
}

/** Whether a task, a command or an export in `dependsOn` has been redone since, which no table need show. */
export function followsRedone({ entry, step }: Cell): boolean {
  const named = step.options.dependsOn ?? [];
  return (
    entry?.built !== undefined &&
    (entry.causes ?? []).some((cause) => cause.kind === "ran" && named.includes(writtenName(cause)))
  );
}

/**
 * Call it before a fetch. What it gives finds the tasks and commands in `dependsOn` that another process has redone since. Their own
 * marks do not outlast the load, and a first fetch has no entry to take them.
 */
export function watchingRedone(pipeline: Pipeline, ledger: Ledger, { step, interval }: Cell): () => Cause[] {
  const awaited = dependenciesOf(pipeline, step)
    .filter(actsOutside)
    .flatMap((each) => {
      const [first, last] = isWhole(each) ? [OPENING, OPENING] : each.grid.overlapping(interval);
      return Array.from({ length: last - first + 1 }, (_, at) => {
        const own = intervalAt(each, first + at);
        return { id: each.id, own, attempts: ledger.entry(each.id, own.startMs)?.attempts };
      });
    });
  return () =>
    awaited
      .filter(({ id, own, attempts }) => ledger.entry(id, own.startMs)?.attempts !== attempts)
      .map(({ id, own }) => ({
        ...ranCause(id.name, own),
        pipeline: id.pipeline === pipeline.name ? undefined : id.pipeline,
      }));
}

/** Where the two cannot be compared, as for an earlier release's extract or another engine's, the marks on the interval say. */
export function hasChanged({ input, entry }: Cell, now: Basis | undefined): boolean {
  const recorded = input?.basis;
  if (now === undefined) return false;
  if (recorded?.form === now.form) return recorded.hash !== now.hash;
  const isAlike = recorded?.form.split(" ")[1] === now.form.split(" ")[1];
  // A failure clears an interval's causes, and keeps where they began.
  const isMarked = entry?.causes?.some(({ kind }) => kind !== "checks" && kind !== "ran") ?? entry?.roots !== undefined;
  return isMarked || (isAlike && recorded?.rows !== now.rows);
}

/** An erasure changes nothing at the origin, which may have forgotten the answer. Only a function that reads the rows has to give a new one. */
export function followsErasure({ step, store }: TaskContext, { input }: Cell, now: Basis | undefined): boolean {
  return (
    store.ledger.note(ERASING)?.isOwed === true && !readsRows(step) && (now?.rows ?? 0) <= (input?.basis?.rows ?? 0)
  );
}

/** How many rows an answer now rests on, as a share of those that the last one did. */
export function shareLeft(before: Basis | undefined, now: Basis | undefined): number {
  if (now === undefined || now.rows >= (before?.rows ?? 1)) return 1;
  return now.rows / (before?.rows ?? 1);
}
