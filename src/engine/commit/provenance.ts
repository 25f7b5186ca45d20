// What each write did to an interval's rows, and where that began. It is logged with the attempt, for `daybook why`.

import { sum } from "../../collections.ts";
import { MAX_ROOTS } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Built, Cause, Entry, RootCause, RootKind, WriteRecord } from "../../ledger/records.ts";
import { mergeRoots } from "../../ledger/roots.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { dueCount } from "../../plan/due.ts";
import type { Cell } from "../../plan/planner.ts";
import { fileRoots, hasOtherZone, rootAt } from "../../plan/roots.ts";
import { stepWithId } from "../../project/graph.ts";
import { intervalAt, isWhole, makesRows, type Step } from "../../project/step.ts";
import { throughRead } from "../../reads/through.ts";
import { catalogName } from "../../tables/names.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { OPENING } from "../../time/grid.ts";
import { type Interval, OPENING_MS } from "../../time/interval.ts";

/** How many intervals are looked at, to find the files behind a first build. */
const MOST_VISITED = 200;

/** No mark tells a first build of its inputs, so they are followed back to the files, newest first. */
function filesBeneath({ pipeline, nowMs }: TaskContext, ledger: Ledger, reader: Step, interval: Interval): RootCause[] {
  const roots: RootCause[] = [];
  const seen = new Set<string>();
  const visit = (step: Step, at: Interval): void => {
    for (const read of step.reads) {
      const upstream = stepWithId(pipeline, read.from);
      const needs = read.isOwnPast ? "nothing" : isWhole(step) ? "table" : read.needs(at, upstream.grid);
      // The reader has a read of its own for what lies beneath such a view.
      if (needs === "nothing" || read.how === throughRead.how) continue;
      const all = { first: OPENING, last: isWhole(upstream) ? OPENING : dueCount(upstream, nowMs) - 1 };
      const { first, last } = needs === "table" || isWhole(upstream) ? all : needs;
      for (
        let index = Math.min(last, all.last);
        index >= first && roots.length < MAX_ROOTS && seen.size < MOST_VISITED;
        index--
      ) {
        const own = intervalAt(upstream, index);
        if (seen.size === seen.add(`${upstream.id.pipeline} ${upstream.name} ${index}`).size) continue;
        if (upstream.source === undefined) visit(upstream, own);
        else roots.push(...fileRoots(upstream, own.startMs, undefined, ledger.entry(upstream.id, own.startMs)?.built));
      }
    }
  };
  visit(reader, interval);
  return roots;
}

/** For marks that came with no roots: from an environment's base, or from a change to a step's columns or checks. */
function rootsOfCauses({ pipeline }: StepId, causes: readonly Cause[]): RootCause[] {
  return causes.map((cause) => ({
    pipeline: cause.pipeline ?? pipeline,
    step: cause.step,
    startMs: cause.startMs,
    kind: ["columns", "checks", "personal"].includes(cause.kind)
      ? "edit"
      : cause.kind === "reopened"
        ? "rerun"
        : "rows",
  }));
}

/** `entry` is the one that the write replaces, which in a rebuild is the old table's. */
export function rootsOfWrite(
  task: TaskContext,
  ledger: Ledger,
  { interval }: Cell,
  entry: Entry | undefined,
  after: Built | undefined,
): RootCause[] {
  const { step } = task;
  const before = entry?.built?.isVacant ? undefined : entry?.built;
  const own = (kind: RootKind, file?: string): RootCause => rootAt(step.id, interval.startMs, kind, file);
  // Under another zone no interval is as before, and no file is new for that.
  if (task.id.isRebuild && hasOtherZone(ledger, step)) return [own("edit")];
  const watched = Object.entries(before?.watched ?? {}).filter(
    ([name, print]) => (after?.watched?.[name] ?? print) !== print,
  );
  // An environment first builds a step for its edits, and not for the files, which its base has had too.
  if (
    before === undefined &&
    step.editsBeneath?.length &&
    ledger
      .entriesOf(step.id)
      .values()
      .every(({ atMs }) => atMs >= task.nowMs)
  )
    return step.editsBeneath.slice(0, MAX_ROOTS).map((id) => rootAt(id, OPENING_MS, "edit"));
  const roots = mergeRoots([
    ...(before !== undefined && before.definition !== step.definition ? [own("edit")] : []),
    ...(step.source === undefined ? [] : fileRoots(step, interval.startMs, before, after)),
    ...(entry?.roots ?? rootsOfCauses(step.id, entry?.causes ?? [])),
    ...watched.map(([name]) => own("table", catalogName(name))),
  ]);
  if (roots.length > 0) return roots;
  if (before === undefined)
    return step.source === undefined ? mergeRoots(filesBeneath(task, ledger, step, interval)) : [];
  return [own(!task.isForced && (step.sql?.facts.readsClock || before.readsClock) ? "clock" : "rerun")];
}

/** `counted` has what the write's own comparison found, if it made one. */
export function countsOfWrite(
  step: Step,
  before: Built | undefined,
  after: Built | undefined,
  counted: readonly Cause[],
): Omit<WriteRecord, "roots"> {
  if (!makesRows(step)) return {};
  if (counted.length > 0) {
    const counts = { added: sum(counted, ({ added }) => added), removed: sum(counted, ({ removed }) => removed) };
    const isOutranked = step.keying !== undefined && before === undefined && counts.added + counts.removed === 0;
    return { ...counts, delivered: (isOutranked && after?.rows) || undefined };
  }
  const [added = 0, removed = 0] = [after?.rows, before?.rows];
  if (added === removed && before?.digest === after?.digest && (added === 0 || after?.digest !== undefined))
    return { added: 0, removed: 0 };
  return { added, removed, isRough: (added > 0 && removed > 0) || undefined };
}
