import * as z from "zod/mini";
import { refusal } from "../errors.ts";
import { clip } from "../text.ts";
import type { Kinds } from "./kind.ts";
import { ALLOWANCES, type PipelineSpec } from "./options.ts";
import { is, type Schema } from "./schema.ts";

type Issue = z.core.$ZodIssue;

const scalar = z.union([z.string(), z.number(), z.boolean()]);

const PIPELINE = is.options(
  {
    name: z
      .string("must be a string.")
      .check(z.regex(/^\w[\w.-]{0,63}$/, "must be up to 64 letters, digits, or _ . -")),
    timetable: is.timetable,
    start: is.moment,
    steps: is.named(z.unknown()),
  },
  {
    end: is.moment,
    delay: is.duration,
    schema: is.identifier,
    grants: is.grants,
    macros: is.texts,
    records: is.text,
    vars: is.named(
      z.union([scalar, z.array(scalar)], "must be a string, a number, true or false, or a list of those."),
    ),
    allow: is.listOf(is.oneOf(...ALLOWANCES)),
    notify: z.union(
      [z.string().check(z.regex(/^(https?:\/\/|\{\{)/, "must be an http or https URL.")), is.action],
      "must be a URL or a function.",
    ),
    dir: is.text,
  },
);

/** Of a union's branches, the one that the value has the form of gives the useful message. */
function innermost(issue: Issue): Issue {
  if (issue.code !== "invalid_union") return issue;
  const inner = issue.errors
    .flat()
    .find((each) => each.path.length > 0 || !["invalid_type", "invalid_union"].includes(each.code));
  return inner === undefined ? issue : innermost({ ...inner, path: [...issue.path, ...inner.path] });
}

function demand(schema: Schema, value: unknown, subject: string): void {
  const issues = schema.safeParse(value, { reportInput: true }).error?.issues.map(innermost) ?? [];
  // A misspelt option also leaves the right one absent, and the misspelling is the better clue.
  const issue = issues.find((each) => each.code === "unrecognized_keys") ?? issues[0];
  if (issue === undefined) return;
  const place = issue.path.length === 0 ? subject : `${subject}: \`${issue.path.join(".")}\``;
  const absent = issue.input === undefined && issue.path.length > 0 && issue.code !== "custom";
  throw refusal("bad_option", `${place} ${absent ? `is needed, and ${issue.message}` : issue.message}`);
}

function subjectOf(spec: PipelineSpec): string {
  return typeof spec?.name === "string" ? `Pipeline "${clip(spec.name, 64)}"` : "The pipeline";
}

export function validatePipeline(spec: PipelineSpec): void {
  demand(PIPELINE, spec, subjectOf(spec));
  if (Object.keys(spec.steps).length === 0)
    throw refusal("bad_option", `${subjectOf(spec)} has no steps.`, "Add one, such as files() or model().");
}

/** Checks the form of each option. What they mean together is checked when the step is compiled. */
export function validateStep(spec: PipelineSpec, name: string, kinds: Kinds): void {
  const step = spec.steps[name];
  const place = `${subjectOf(spec)}, step "${clip(name, 64)}"`;
  demand(is.identifier, name, `${place}: the name`);
  const kind = kinds.get(step?.kind ?? "");
  if (kind === undefined)
    throw refusal("bad_option", `${place} is not a step.`, `Make it with one of ${[...kinds.keys()].join("(), ")}().`);
  demand(kind.options, step?.options, place);
}
