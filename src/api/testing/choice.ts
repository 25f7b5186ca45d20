import { refusal } from "../../errors.ts";
import { demandSteps, stepWithId } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import type { OpenOptions } from "../options.ts";

export type Choice = Pick<OpenOptions, "pipeline" | "vars" | "dir">;

export function sole(pipelines: readonly [Pipeline, ...Pipeline[]]): Pipeline {
  if (pipelines.length > 1)
    throw refusal("bad_option", "There is more than one pipeline.", "Choose one with the option `pipeline`.");
  return pipelines[0];
}

export function stepIn(pipeline: Pipeline, name: string): Step {
  if (name.includes(".")) return stepWithId(pipeline, pipeline.lookUp(name, "`rows`").id);
  demandSteps([pipeline], [name]);
  return pipeline.steps.get(name) as Step;
}
