import { present, refusal } from "../errors.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { suggest } from "../text.ts";
import { OPENING } from "../time/grid.ts";
import { DAY_MS, describeInterval } from "../time/interval.ts";
import { isDerived, type Pipeline, rowReads, type Step } from "./step.ts";

/** How far ahead of the clock two timetables are compared: past a year's clock changes, or this many intervals. */
const AHEAD = { ms: 400 * DAY_MS, intervals: 10_000 };

/** Puts each step after those that it reads, and otherwise keeps the author's order. */
export function inDependencyOrder(steps: ReadonlyMap<string, Step>): Map<string, Step> {
  const ordered = new Map<string, Step>();
  const visit = (step: Step, trail: string[]): void => {
    if (ordered.has(step.name)) return;
    if (trail.includes(step.name)) {
      throw refusal(
        "cycle",
        `The steps form a cycle: ${[...trail.slice(trail.indexOf(step.name)), step.name].join(" -> ")}.`,
        "Remove one of these dependencies. A model reads its own past through {{ this }}, with dependsOnPast: true.",
      );
    }
    for (const read of step.reads) {
      if (!read.isOwnPast) visit(present(steps.get(read.step), "a step"), [...trail, step.name]);
    }
    ordered.set(step.name, step);
  };
  for (const step of steps.values()) visit(step, []);
  return ordered;
}

export function stepNamed(pipeline: Pipeline, name: string): Step {
  return present(pipeline.steps.get(name), `step "${name}"`);
}

/** The given steps and all that they read, however indirectly. */
export function withAncestors(pipeline: Pipeline, steps: Iterable<Step>): Set<Step> {
  const found = new Set(steps);
  for (const step of found) for (const read of step.reads) found.add(stepNamed(pipeline, read.step));
  return found;
}

/** Whether rows can reach a step's opening interval, given which steps have rows there for other reasons. */
export function canOpen(pipeline: Pipeline, step: Step, hasRows: (step: Step) => boolean = () => false): boolean {
  if (step.hasHistory || hasRows(step)) return true;
  if (!isDerived(step)) return false;
  return rowReads(step).some((read) => {
    const upstream = stepNamed(pipeline, read.step);
    return (
      read.by !== undefined ||
      upstream.grid.at(0).startMs < step.grid.at(0).startMs ||
      canOpen(pipeline, upstream, hasRows)
    );
  });
}

/** Without `by`, an upstream interval that straddled two of the reader's would belong to neither. */
export function checkNesting(pipeline: Pipeline, nowMs: number): void {
  for (const reader of pipeline.steps.values()) {
    for (const read of reader.reads) {
      const upstream = stepNamed(pipeline, read.step);
      if (read.sortsBy !== INTERVAL_COLUMN || upstream.grid === reader.grid) continue;
      const aheadMs = upstream.grid.at(0).startMs + AHEAD.ms;
      for (let index = canOpen(pipeline, upstream) ? OPENING : 0; ; index++) {
        const interval = upstream.grid.at(index);
        const farEnough = interval.startMs > nowMs && (index > AHEAD.intervals || interval.startMs > aheadMs);
        if (farEnough || interval.startMs >= upstream.grid.limitMs) break;
        const holder = reader.grid.holding(interval.startMs);
        if (interval.endMs <= holder.endMs) continue;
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
