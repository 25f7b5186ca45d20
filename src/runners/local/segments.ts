import { runsOf } from "../../collections.ts";
import type { Run } from "../../engine/run.ts";
import { present } from "../../errors.ts";
import type { Step } from "../../project/step.ts";

/** Steps of one pipeline that come one after another in the order of the whole graph. */
export interface Segment {
  readonly run: Run;
  readonly steps: readonly Step[];
}

/** Cuts some runs' work so that every step comes after those that it reads. Pipelines that read none of each other's go whole. */
export function segmentsOf(runs: readonly Run[]): Segment[] {
  const runOf = new Map(runs.flatMap((run) => run.steps.map((step) => [step, run])));
  const steps = [...(runs[0]?.snapshot.pipeline.graph.values() ?? [])].filter((step) => runOf.has(step));
  return runsOf(steps, (a, b) => runOf.get(a) === runOf.get(b)).map((own) => ({
    run: present(runOf.get(own[0]), "the step's run"),
    steps: own,
  }));
}
