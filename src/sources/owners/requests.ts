// What an origin was asked. It is kept as a hash, since a URL or a body may hold a credential that nothing marks as one.

import { cached, listOf } from "../../collections.ts";
import { shortHash } from "../../hash.ts";
import { uniqueSorted } from "../../project/definition.ts";
import { environmentOf, hashOf, UNSET, unsetVariablesOf } from "../../project/environment.ts";
import type { Basis } from "../../project/source.ts";
import type { Step } from "../../project/step.ts";
import { essenceOf } from "../../project/template/scan.ts";
import type { Template } from "../../project/template/template.ts";
import { redact } from "../../secrets.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { type Access, agrees, hasAccess } from "./access.ts";

/** All that a step asks its origin, but for the interval. */
export interface Question {
  readonly sql?: Template | undefined;
  readonly templates?: readonly (Template | undefined)[];
  readonly options?: unknown;
  /** Vars that stand in its credentials, and say whose rows it asks for. */
  readonly vars?: readonly string[];
  /** Environment variables that pick its rows, as an account's number in a URL does. */
  readonly variables?: readonly string[];
}

export interface RequestRecord {
  readonly hash: string;
  /** For a function: the vars that it read. */
  readonly vars?: readonly string[] | undefined;
  /** As in `Step`. */
  readonly environment?: string | undefined;
  /** Those of `Question.variables`. */
  readonly values?: Access | undefined;
  /** For an extract in a `saveAs`, whose name need not hold both its bounds. */
  readonly timetable?: string | undefined;
  /** As in `Input`. */
  readonly basis?: Basis | undefined;
  readonly mayShrink?: true | undefined;
  /** For an extract or a link in a warehouse's own folder. */
  readonly access?: Access | undefined;
}

export function timetableOf({ grid: { timetable }, templates }: Step): string | undefined {
  return templates.path && `${timetable.expression} ${timetable.timezone}`;
}

/** While an extract is being replaced, it is not known to answer any. */
export const NO_REQUEST: RequestRecord = { hash: "" };

/** An extract that its former owner fetched otherwise. It is no input, and stays only until a fetch replaces it. */
export const DISOWNED: RequestRecord = { hash: "disowned" };

/** A new credential makes no new request. A name such as `token` may as well be a filter's. */
export const NAMES_A_SECRET: RegExp =
  /^(?!(is|has|include|exclude|with|show|only|hide)[_-]?(secret|password)$).*((api|access|secret|private)[_-]?key|(api|access|auth|bearer|refresh)[_-]?token|secret|password)$/i;

function lessSecretParameters(text: string): string {
  return text.replace(/([\w-]+)=[^&{\s]*/g, (pair, name: string) => (NAMES_A_SECRET.test(name) ? name : pair));
}

/** A server may move, and give the same rows. So a value that is a URL counts from its path on. */
function pickingValuesOf(
  { pipeline }: Step,
  variables: readonly string[],
  templates: readonly Template[],
): Access | undefined {
  const unset = variables.length === 0 ? [] : unsetVariablesOf(pipeline, templates);
  const hashes = variables
    .filter((name) => !unset.includes(name))
    .map((name) => {
      const value = process.env[name]?.replace(/^\w+:\/\/[^/?]*\/?/, "");
      return [name, value ? hashOf(pipeline, [name], [lessSecretParameters(value)]) : ""];
    });
  return hashes.length === 0 ? undefined : Object.fromEntries(hashes);
}

/** Among the vars that a function read: it went through them all, so a new one counts too. */
const ALL_VARS = "*";

export function requestOf(step: Step, question: Question, varsRead: readonly string[] = []): RequestRecord {
  const { sql, options } = question;
  const templates = (question.templates ?? []).flatMap((template) => template ?? []);
  const names = [...listOf(sql), ...templates].flatMap(({ scan }) =>
    scan.computesVars ? Object.keys(step.pipeline.vars) : scan.vars,
  );
  const read = varsRead.includes(ALL_VARS) ? Object.keys(step.pipeline.vars) : varsRead;
  const vars = uniqueSorted([...names, ...read, ...(question.vars ?? [])]);
  const parts = [
    sql && essenceOf(sql.source, true),
    templates.map(({ source }) => essenceOf(lessSecretParameters(redact(source, [])), false)),
    options,
    vars.map((name) => [name, step.pipeline.vars[name]]),
    step.options.version?.toString(),
    // The same interval is written otherwise in another zone.
    [...listOf(sql), ...templates].some(({ usesTime }) => usesTime) && step.grid.zone.name,
  ];
  return {
    hash: shortHash(JSON.stringify(parts)),
    vars: varsRead.length === 0 ? undefined : uniqueSorted(varsRead),
    environment: environmentOf(step.pipeline, listOf(sql)),
    values: pickingValuesOf(step, question.variables ?? [], templates),
    timetable: timetableOf(step),
  };
}

/** As `StepRecord.request`. A function may read any var. */
export function requestHashOf(step: Step, question: Question | undefined): string | undefined {
  return question && requestOf(step, question, step.runsFunction ? Object.keys(step.pipeline.vars) : []).hash;
}

/** Gives a test of whether the step would make a recorded request now. */
export function requestMatcher(step: Step, question: Question): (recorded: RequestRecord) => boolean {
  const byVars = new Map<string, RequestRecord>();
  return ({ hash, vars, environment, values }) => {
    const now = cached(byVars, String(vars), () => requestOf(step, question, vars));
    // To replay needs no secret, so a value that is not set here is no other value.
    return (
      now.hash === hash &&
      (now.environment === environment || now.environment === UNSET) &&
      agrees(now.values ?? {}, values)
    );
  };
}

/** The task with vars that note which of them a function reads. */
export function watchingVars(task: TaskContext, read: Set<string>): TaskContext {
  const note = (name: string | symbol): boolean => typeof name === "string" && Boolean(read.add(name));
  const vars = new Proxy(
    { ...task.pipeline.vars },
    {
      get: (all, name): unknown => (note(name) ? all[name as string] : undefined),
      has: (all, name): boolean => note(name) && name in all,
      ownKeys: (all): string[] => (note(ALL_VARS) ? Object.keys(all) : []),
    },
  );
  return { ...task, pipeline: { ...task.pipeline, vars } };
}

/** Whether what a warehouse saved in its own folder is what it would be given now. */
export function isOwnAnswer(
  step: Step,
  question: Question,
  recorded: RequestRecord | undefined,
): recorded is RequestRecord {
  return recorded !== undefined && requestMatcher(step, question)(recorded) && hasAccess(step, recorded.access);
}
