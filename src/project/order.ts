// The order in which steps run.

import { present, refusal } from "../errors.ts";
import type { StepId } from "../ledger/step-id.ts";
import { nameIn } from "./graph.ts";
import { type Step, waitsOnOutside } from "./step.ts";

type Steps = ReadonlyMap<StepId, Step>;

/** All that a step reads, however indirectly, but for what is `placed`. */
function inputsBeyond(steps: Steps, placed: Steps, reader: Step): Set<Step> {
  const found = new Set<Step>();
  const visit = (step: Step, trail: StepId[]): void => {
    if (placed.has(step.id) || found.has(step)) return;
    if (trail.includes(step.id)) {
      const cycle = [...trail.slice(trail.indexOf(step.id)), step.id];
      throw refusal(
        "cycle",
        `Pipeline "${step.id.pipeline}": The steps form a cycle: ${cycle.map((id) => nameIn(step.id.pipeline, id)).join(" -> ")}.`,
        "Remove one of these dependencies. A model reads its own past through {{ this }}, with dependsOnPast: true.",
      );
    }
    for (const read of step.reads)
      if (!read.isOwnPast) visit(present(steps.get(read.from), "a step"), [...trail, step.id]);
    if (step !== reader) found.add(step);
  };
  visit(reader, []);
  return found;
}

/** Whether to move its inputs up would take them past a fetch, a command or an export, whose place may matter. */
function mustWait(reader: Step, inputs: ReadonlySet<Step>, left: readonly Step[]): boolean {
  // The place of a fetch or a command matters as much, and an export's more than that of steps which stay in the warehouse.
  if (reader.origin !== undefined || reader.output === "none") return false;
  if (waitsOnOutside(reader) && ![...inputs].some(waitsOnOutside)) return false;
  const passed = left.slice(
    0,
    left.findLastIndex((each) => inputs.has(each)),
  );
  return passed.some((each) => each !== reader && !inputs.has(each) && waitsOnOutside(each));
}

/** Puts each step after those that it reads, and otherwise keeps the author's order. */
export function inDependencyOrder(steps: Steps): Map<StepId, Step> {
  const ordered = new Map<StepId, Step>();
  const place = (listed: readonly Step[]): void => {
    for (let left = listed; left.length > 0; left = left.filter(({ id }) => !ordered.has(id)))
      for (const step of left) {
        const inputs = inputsBeyond(steps, ordered, step);
        if (inputs.size > 0 && mustWait(step, inputs, left)) continue;
        if (inputs.size > 0) place(left.filter((each) => inputs.has(each)));
        ordered.set(step.id, step);
        break;
      }
  };
  place([...steps.values()]);
  return ordered;
}
