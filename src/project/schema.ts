import * as z from "zod/mini";
import { explain, refusal } from "../errors.ts";
import { suggest } from "../text.ts";
import { lengthMs, parseDuration } from "../time/duration.ts";
import { parseMoment } from "../time/range.ts";
import { zoneNamed } from "../time/zone.ts";

export type Schema = z.ZodMiniType;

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
const off = z.boolean().check(z.refine((value) => !value, "cannot be true."));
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
const identifier = z
  .string("must be a string.")
  .check(z.regex(/^[A-Za-z][A-Za-z0-9_]{0,47}$/, "must be a letter, then up to 47 letters, digits or underscores."));
const timetable = z.union(
  [text, options({ kind: oneOf("cron", "trigger", "every"), expression: text, timezone: zone }, {})],
  "must be a timetable, such as daily(), or a cron expression.",
);
const grants = options({ select: listOf(text.check(z.maxLength(63, "is longer than a role's name can be."))) }, {});

/** The forms that options take, each with its message. */
export const is = {
  options,
  parsed,
  oneOf,
  whole,
  listOf,
  named,
  text,
  flag,
  off,
  action,
  texts,
  duration,
  timeout,
  zone,
  moment,
  identifier,
  timetable,
  grants,
};
