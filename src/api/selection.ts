// What `--step` and `--exclude` select: `name`, a glob, `tag:name` or `pipeline.name`, with `+` before it for its inputs and after it for its readers.

import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import { matching } from "../ingest/stores/glob.ts";
import { withAncestors, withDescendants } from "../project/graph.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { clip, suggest } from "../text.ts";
import type { StepFilter } from "./options.ts";

type Pipelines = readonly [Pipeline, ...Pipeline[]];

const SELECTOR = /^(\+?)(tag:)?([\w.*?-]{1,130})(\+?)$/;
const MOST_STARS = 4;

function selectedBy(pipelines: Pipelines, selector: unknown): Step[] {
  const [, inputs, isTag, pattern = "", readers] = SELECTOR.exec(typeof selector === "string" ? selector : "") ?? [];
  if (pattern === "" || pattern.split("*").length > MOST_STARS + 1)
    throw refusal(
      "bad_option",
      `"${clip(String(selector), 60)}" cannot select steps.`,
      `Give a name, a glob with up to ${MOST_STARS} stars such as "stg_*", or "tag:name". A + before it adds the inputs, and after it the readers.`,
    );
  const [first] = pipelines;
  const isChosen = ({ id }: Step): boolean => pipelines.some(({ name }) => name === id.pipeline);
  const namesOf = (step: Step): readonly string[] =>
    isTag
      ? (step.options.tags ?? [])
      : pattern.includes(".")
        ? [`${step.id.pipeline}.${step.name}`]
        : isChosen(step)
          ? [step.name]
          : [];
  const known = [...new Set([...first.graph.values()].flatMap(namesOf))].sort();
  const names = matching(known, pattern);
  const matched = [...first.graph.values()].filter((step) => namesOf(step).some((name) => names.includes(name)));
  const what = isTag
    ? `No step has the tag "${pattern}".`
    : /[*?]/.test(pattern)
      ? `No step matches "${pattern}".`
      : `There is no step "${pattern}".`;
  if (matched.length === 0) throw refusal("unknown_step", what, suggest(pattern.replace(/[*?]/g, ""), known));
  const found = [
    ...(inputs ? withAncestors(first, matched) : matched),
    ...(readers ? withDescendants(first, matched) : []),
  ].filter(isChosen);
  if (found.length === 0)
    throw refusal(
      "unknown_step",
      `"${selector}" selects no step of the pipeline that is chosen.`,
      "Leave out --pipeline.",
    );
  return found;
}

function namesIn(pipelines: Pipelines, { name }: Pick<Pipeline, "name">, selectors: StepFilter["step"]): string[] {
  const steps = listOf(selectors).flatMap((selector) => selectedBy(pipelines, selector));
  return [...new Set(steps.flatMap(({ id }) => (id.pipeline === name ? id.name : [])))];
}

export interface Selected {
  /** Absent for all. */
  readonly steps: readonly string[] | undefined;
  readonly excluded: readonly string[] | undefined;
}

/** What a filter selects of one of the pipelines, by name. */
export function selectIn(
  pipelines: Pipelines,
  pipeline: Pick<Pipeline, "name">,
  { step, exclude }: StepFilter,
): Selected {
  if (listOf(step).length + listOf(exclude).length === 0) return { steps: undefined, excluded: undefined };
  const left = (each: Pick<Pipeline, "name">): string[] => {
    const excluded = namesIn(pipelines, each, exclude);
    return namesIn(pipelines, each, listOf(step).length === 0 ? "*" : step).filter((name) => !excluded.includes(name));
  };
  const steps = left(pipeline);
  if (steps.length === 0 && pipelines.every((each) => left(each).length === 0))
    throw refusal("unknown_step", "--exclude leaves no step.", "Exclude fewer.");
  return { steps, excluded: namesIn(pipelines, pipeline, exclude) };
}

/** The steps of a pipeline that are named outright. What gives up rows reaches no others. */
export function namedIn({ name, steps }: Pipeline, ...selectors: StepFilter["step"][]): string[] {
  const given = selectors.flatMap((each) => listOf(each));
  return [...steps.keys()].filter((step) => given.includes(step) || given.includes(`${name}.${step}`));
}

/** The same with the inputs of what is selected, less those that are excluded. */
export function selectWithInputs(pipelines: Pipelines, pipeline: Pick<Pipeline, "name">, filter: StepFilter): Selected {
  const selected = selectIn(pipelines, pipeline, filter);
  if (listOf(filter.step).length === 0) return selected;
  const chosen = listOf(filter.step).flatMap((selector) => selectedBy(pipelines, selector));
  const steps = [...withAncestors(pipelines[0], chosen)].filter(
    ({ id }) => id.pipeline === pipeline.name && !selected.excluded?.includes(id.name),
  );
  return { ...selected, steps: steps.map(({ name }) => name) };
}

/** A rebuild that reaches none of the selected steps would do nothing, and say that all is well. */
export function demandSelected(pipelines: Pipelines, filter: StepFilter, rebuild: StepFilter["step"]): void {
  const isSelected = ({ id, name }: Step): boolean =>
    selectIn(pipelines, { name: id.pipeline }, filter).steps?.includes(name) !== false;
  const stray = listOf(rebuild).find((selector) => !selectedBy(pipelines, selector).some(isSelected));
  if (stray !== undefined)
    throw refusal(
      "bad_option",
      `--rebuild ${stray} is outside the steps that are selected.`,
      "Add it to --step, or leave out --step and --exclude.",
    );
}
