import { cached } from "../collections.ts";
import { present, refusal } from "../errors.ts";
import { StepId } from "../ledger/step-id.ts";
import type { Read } from "../reads/read.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { suggest } from "../text.ts";
import { nameOf } from "../time/format.ts";
import { OPENING } from "../time/grid.ts";
import { DAY_MS, describeInterval } from "../time/interval.ts";
import { isDerived, isView, isWhole, type Pipeline, rowReads, type Step, type StepLookUp } from "./step.ts";

/** How far ahead of the clock two timetables are compared: past a year's clock changes, or this many intervals. */
const AHEAD = { ms: 400 * DAY_MS, intervals: 10_000 };

/** A step's name as a pipeline writes it: with its own pipeline, if that is another. */
export function nameIn(pipeline: string, id: StepId): string {
  return id.pipeline === pipeline ? id.name : `${id.pipeline}.${id.name}`;
}

export function stepWithId({ graph }: Pick<Pipeline, "graph">, id: StepId): Step {
  return present(graph.get(id), `step "${id.name}"`);
}

export function stepNamed(pipeline: Pipeline, name: string): Step {
  return stepWithId(pipeline, StepId.of(pipeline.name, name));
}

/** The given steps and all that they read, however indirectly. */
export function withAncestors(pipeline: Pick<Pipeline, "graph">, steps: Iterable<Step>): Set<Step> {
  const found = new Set(steps);
  for (const step of found) for (const read of step.reads) found.add(stepWithId(pipeline, read.from));
  return found;
}

/** A step and the views whose SQL runs as part of its own. */
export function withViews(pipeline: Pick<Pipeline, "graph">, step: Step): Step[] {
  const found = new Set([step]);
  for (const { reads } of found)
    for (const input of reads.map(({ from }) => stepWithId(pipeline, from)).filter(isView)) found.add(input);
  return [...found];
}

/** The nearest steps with intervals that a whole table takes its rows from, through any other whole tables. */
export function intervalStepsBeneath(pipeline: Pick<Pipeline, "graph">, table: Step): Step[] {
  const found = new Set([table]);
  for (const step of found)
    for (const read of isWhole(step) ? step.reads : [])
      if (!read.isIndirect) found.add(stepWithId(pipeline, read.from));
  return [...found].filter((step) => !isWhole(step));
}

/**
 * Whether rows can reach a step's opening interval, given which steps have rows there for other reasons. `known` keeps the
 * answers for the same `hasRows`, so that a long chain is walked once.
 */
export function canOpen(
  pipeline: Pipeline,
  step: Step,
  hasRows: (step: Step) => boolean = () => false,
  known: Map<Step, boolean> = new Map(),
): boolean {
  const bringsRows = (read: Read): boolean => {
    const upstream = stepWithId(pipeline, read.from);
    return (
      read.by !== undefined ||
      upstream.grid.at(0).startMs < step.grid.at(0).startMs ||
      canOpen(pipeline, upstream, hasRows, known)
    );
  };
  return cached(
    known,
    step,
    () =>
      step.hasHistory || hasRows(step) || (isDerived(step) && !step.lacksOpening && rowReads(step).some(bringsRows)),
  );
}

function startsInMidInterval(reader: Step, upstream: Step): Error {
  const first = upstream.grid.at(0);
  const { zone } = reader.grid;
  const next = reader.grid.holding(first.startMs - 1).endMs;
  return refusal(
    "misaligned",
    `Step "${reader.name}" reads "${upstream.name}", which starts later than it, on ${nameOf(first, upstream.grid.zone)}. The older rows of "${upstream.name}" are all in its opening interval, and cannot be shared out among the intervals of "${reader.name}".`,
    `Read it by a time column, with interval_rows('${upstream.name}', by='<column>'). Or start "${reader.name}" on ${nameOf(reader.grid.holding(next), zone)}, or "${upstream.name}" on ${nameOf(reader.grid.at(0), zone)}.`,
  );
}

/** Without `by`, an upstream interval that straddled two of the reader's would belong to neither. */
export function checkNesting(pipeline: Pipeline, nowMs: number): void {
  for (const reader of pipeline.steps.values()) {
    for (const read of reader.reads) {
      const upstream = stepWithId(pipeline, read.from);
      if (read.sortsBy !== INTERVAL_COLUMN || upstream.grid === reader.grid) continue;
      const aheadMs = upstream.grid.at(0).startMs + AHEAD.ms;
      for (let index = canOpen(pipeline, upstream) ? OPENING : 0; ; index++) {
        const interval = upstream.grid.at(index);
        const farEnough = interval.startMs > nowMs && (index > AHEAD.intervals || interval.startMs > aheadMs);
        if (farEnough || interval.startMs >= upstream.grid.limitMs) break;
        const holder = reader.grid.holding(interval.startMs);
        if (interval.endMs <= holder.endMs) continue;
        if (index === OPENING) throw startsInMidInterval(reader, upstream);
        throw refusal(
          "misaligned",
          `Step "${reader.name}" reads "${upstream.name}", whose interval ${describeInterval(interval)} does not lie inside one of its own.`,
          `Read it by a time column, with interval_rows('${upstream.name}', by='<column>'), or align their timetables, zones and starts.`,
        );
      }
    }
  }
}

export function demandSteps(pipelines: readonly Pipeline[], names: readonly string[] = []): void {
  const known = pipelines.flatMap((pipeline) => [...pipeline.steps.keys()]);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) throw refusal("unknown_step", `There is no step "${unknown}".`, suggest(unknown, known));
}

/** Finds steps as those of `owner`, another pipeline in the graph, name them. */
export function lookUpFor(lookUp: StepLookUp, owner: string): StepLookUp {
  return (name, where) => lookUp(name.includes(".") ? name : `${owner}.${name}`, where);
}

export function withDescendants({ graph }: Pipeline, steps: readonly Step[]): Step[] {
  const found = new Set(steps.map(({ id }) => id));
  // Each step comes after those that it reads.
  for (const { id, reads } of graph.values()) if (reads.some(({ from }) => found.has(from))) found.add(id);
  return [...graph.values()].filter(({ id }) => found.has(id));
}
