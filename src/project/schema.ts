import * as z from "zod/mini";
import { explain, refusal } from "../errors.ts";
import { clip, suggest } from "../text.ts";
import { lengthMs, parseDuration } from "../time/duration.ts";
import { parseMoment } from "../time/range.ts";
import { zoneNamed } from "../time/zone.ts";
import { ALLOWANCES, FILE_FORMATS, type PipelineSpec, type StepSpec, WARNING_RULES } from "./options.ts";

type Schema = z.ZodMiniType;
type Issue = z.core.$ZodIssue;

function optional(shape: Record<string, Schema>): Record<string, Schema> {
  return Object.fromEntries(Object.entries(shape).map(([name, schema]) => [name, z.optional(schema)]));
}

function options(required: Record<string, Schema>, others: Record<string, Schema>): Schema {
  const known = [...Object.keys(required), ...Object.keys(others)].filter((name) => name !== "dir");
  return z.strictObject(
    { ...required, ...optional(others) },
    {
      error: (issue) =>
        issue.code === "unrecognized_keys"
          ? `has the unknown option "${issue.keys[0]}". ${suggest(issue.keys[0] ?? "", known)}`
          : `must be an object of options${known.length <= 4 ? `: ${known.join(", ")}` : ""}.`,
    },
  );
}

/** A string that `parse` takes without a fault; its fault is the message. */
function parsed(parse: (text: string) => unknown, example: string): Schema {
  return z.string(`must be a string, such as "${example}".`).check((context) => {
    try {
      parse(context.value);
    } catch (error) {
      context.issues.push({ code: "custom", input: context.value, message: `is wrong: ${explain(error)}` });
    }
  });
}

function oneOf(...values: [string, ...string[]]): Schema {
  return z.enum(values, `must be ${values.map((value) => `"${value}"`).join(" or ")}.`);
}

function whole(least: number, most: number): Schema {
  const message = `must be a whole number from ${least} to ${most}.`;
  return z.int(message).check(z.gte(least, message), z.lte(most, message));
}

function listOf(item: Schema): Schema {
  return z.array(item, "must be a list.");
}

function named(item: Schema): Schema {
  return z.record(z.string(), item, "must be an object of names and values.");
}

const text = z.string("must be a string.").check(z.minLength(1, "must not be empty."));
const flag = z.boolean("must be true or false.");
const action = z.custom((value) => typeof value === "function", "must be a function.");
const texts = z.union(
  [text, z.array(text).check(z.minLength(1, "must not be empty."))],
  "must be a string or a list of strings.",
);
const duration = parsed(parseDuration, "PT30M");
const timeout = parsed((given) => {
  const ms = lengthMs(given);
  if (ms === 0 || ms >= 2 ** 31) throw refusal("bad_duration", "it must be above zero and at most 24 days.");
}, "PT30M");
const zone = parsed(zoneNamed, "Europe/Berlin");
const moment = z.union([parsed(parseMoment, "2026-09-01"), z.date()], 'must be a date, such as "2026-09-01".');
const format = oneOf(...FILE_FORMATS);
const identifier = z
  .string("must be a string.")
  .check(z.regex(/^[A-Za-z][A-Za-z0-9_]{0,47}$/, "must be a letter, then up to 47 letters, digits or underscores."));
const timetable = z.union(
  [text, options({ kind: oneOf("cron", "trigger", "every"), expression: text, timezone: zone }, {})],
  "must be a timetable, such as daily(), or a cron expression.",
);

const TYPES = ["text", "boolean", "integer", "bigint", "double", "decimal(p,s)", "date", "timestamp", "json"];
const columnType = parsed((type) => {
  const [, precision, scale] = /^decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)$/.exec(type)?.map(Number) ?? [];
  if (precision === undefined || scale === undefined) {
    if (TYPES.includes(type) && !type.startsWith("decimal")) return;
    throw refusal("bad_type", `"${type}" is not a column type.`, `The types are ${TYPES.join(", ")}.`);
  }
  if (precision < 1 || precision > 38 || scale > precision) {
    throw refusal("bad_type", `"${type}" needs a precision from 1 to 38, and a scale no larger.`);
  }
}, "text");

const everyStep = {
  dependsOn: listOf(text),
  retries: whole(0, 100),
  retryDelay: duration,
  timeout,
  timetable,
  start: moment,
  version: z.union([z.string(), z.number()], "must be a string or a number."),
  onChange: oneOf("rebuild", "forward-only"),
  silence: listOf(oneOf(...WARNING_RULES)),
};
const checked = { ...everyStep, checks: named(text) };
const reading = {
  columns: named(
    z.union(
      [columnType, options({ type: columnType }, { from: texts, formats: texts, optional: flag })],
      "must be a type, or { type, … }.",
    ),
  ),
  format,
  timezone: zone,
  rowsPath: text,
  separator: z.string("must be a string.").check(z.regex(/^[^"\r\n]$/, "must be one character, and not a quote.")),
  header: flag,
  footer: text,
  encoding: parsed((label) => new TextDecoder(label), "windows-1250"),
  decimal: oneOf(".", ","),
  nulls: listOf(text),
  trim: flag,
  badRows: oneOf("fail", "reject"),
};
const anySource = { ...checked, ...reading, time: text, recheck: duration };
const extract = { ...anySource, saveAs: text, refresh: duration, retention: duration, concurrency: whole(1, 256) };
const selecting = { ...checked, sql: text, file: text };
const paging = options(
  {},
  {
    link: z.literal(true, "must be true."),
    next: text,
    cursor: text,
    param: text,
    page: text,
    firstPage: whole(0, 1_000_000),
    offset: text,
    in: oneOf("query", "body"),
    total: text,
    totalHeader: text,
    maxPages: whole(1, 10_000_000),
  },
);

const STEPS: Record<StepSpec["kind"], Schema> = {
  files: options({ path: text }, { ...anySource, history: text, marker: text, grace: duration }),
  http: options(
    { url: text },
    {
      ...extract,
      method: oneOf("GET", "POST"),
      headers: named(text),
      body: z.union([text, named(z.unknown())], "must be a string or an object."),
      paging,
      rate: z.number("must be a number of requests a second.").check(z.positive("must be above zero.")),
      maxBytes: whole(1, Number.MAX_SAFE_INTEGER),
    },
  ),
  database: options({ url: text }, { ...extract, sql: text, file: text, history: flag }),
  source: options({ read: action }, { ...extract, history: flag }),
  model: options(
    {},
    {
      ...selecting,
      key: texts,
      keep: options({}, { lowest: text, highest: text }),
      ties: oneOf("fail", "any"),
      time: text,
      accountsFor: z.union([text, options({ step: text }, { key: texts })], "must be a step's name, or { step, key }."),
      dependsOnPast: flag,
    },
  ),
  table: options({}, { ...selecting, ...reading, path: text }),
  exportFile: options({ path: text }, { ...selecting, format, escapeFormulas: flag }),
  task: options({ run: action }, everyStep),
  shell: options({ command: text }, { ...everyStep, env: named(z.string("must be a string.")) }),
};

const scalar = z.union([z.string(), z.number(), z.boolean()]);
const PIPELINE = options(
  {
    name: z
      .string("must be a string.")
      .check(z.regex(/^\w[\w.-]{0,63}$/, "must be up to 64 letters, digits, or _ . -")),
    timetable,
    start: moment,
    steps: named(z.unknown()),
  },
  {
    end: moment,
    delay: duration,
    schema: identifier,
    vars: named(z.union([scalar, z.array(scalar)], "must be a string, a number, true or false, or a list of those.")),
    allow: listOf(oneOf(...ALLOWANCES)),
    notify: z.union(
      [z.string().check(z.regex(/^(https?:\/\/|\{\{)/, "must be an http or https URL.")), action],
      "must be a URL or a function.",
    ),
    dir: text,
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

/** Checks the form of every option. What they mean together is checked when the steps are compiled. */
export function validateOptions(spec: PipelineSpec): void {
  const subject = typeof spec?.name === "string" ? `Pipeline "${clip(spec.name, 64)}"` : "The pipeline";
  demand(PIPELINE, spec, subject);
  if (Object.keys(spec.steps).length === 0)
    throw refusal("bad_option", `${subject} has no steps.`, "Add one, such as files() or model().");
  for (const [name, step] of Object.entries(spec.steps)) {
    const place = `${subject}, step "${clip(name, 64)}"`;
    demand(identifier, name, `${place}: the name`);
    if (!Object.hasOwn(STEPS, step?.kind)) {
      throw refusal(
        "bad_option",
        `${place} is not a step.`,
        `Make it with one of ${Object.keys(STEPS).join("(), ")}().`,
      );
    }
    demand(STEPS[step.kind], step.options, place);
  }
}
