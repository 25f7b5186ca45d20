import * as z from "zod/mini";
import { refusal } from "../errors.ts";
import type { IsoDuration, SourceStepOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { SourceRules } from "../project/source.ts";
import type { StepTemplates } from "../project/step.ts";
import { TIME_NAMES } from "../project/template/scan.ts";
import { arrivalSource } from "../sources/arrivals/source.ts";
import { fileSource } from "../sources/files.ts";
import { strftime } from "../time/format.ts";
import { formatInstant } from "../time/interval.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import { ANY_SOURCE, KEPT_FOR_FILES, sourceTraits, templateOf } from "./shared-options.ts";

export interface FilesOptions<Name extends string = string> extends SourceStepOptions<Name> {
  /** The interval's files: a template that may hold a glob, relative to the pipeline's file. */
  readonly path: string;
  /** A glob of the files that hold everything before `start`. With `byArrival`, `true` says that those of the first run do. */
  readonly history?: string | boolean;
  /** A file that must exist before the interval loads. A bare name, such as "_SUCCESS", is looked for beside the files. */
  readonly marker?: string;
  /** For this long after it falls due, an interval with no file is `waiting`, not `missing`. */
  readonly grace?: IsoDuration;
  /** For names that hold no date: `path` is a plain glob, and a file belongs to the newest interval that is due when it is first seen. */
  readonly byArrival?: boolean;
  /** With `byArrival`, the folder for the record of arrivals. @default under `.daybook/extracts/` */
  readonly saveAs?: string;
  /** The days on which an interval may have no file, as weekdays and dates: ["sat", "sun", "2026-12-25"]. Or "any". */
  readonly optionalOn?: readonly string[] | "any";
  /** With `byArrival`, what new bytes under a known name are: they replace its rows, or are a new arrival. @default they fail */
  readonly reusedNames?: "correction" | "delivery";
  /** How far back `daybook serve` looks for changed files. @default all the way */
  readonly recheck?: IsoDuration;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    files: FilesOptions<Name>;
  }
}

/** Loads the interval's files (CSV, TSV, JSON, JSON Lines, Parquet, xlsx or zip) into a table. */
export function files<const Name extends string = never>(options: FilesOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "files", options };
}

const WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

const DAY = is.parsed((day) => {
  const isDate =
    /^\d{4}-\d\d-\d\d$/.test(day) && !Number.isNaN(Date.parse(day)) && formatInstant(Date.parse(day)).startsWith(day);
  if (!isDate && !WEEKDAYS.includes(day.toLowerCase()))
    throw refusal("bad_option", `"${day}" is neither a date nor one of ${WEEKDAYS.join(", ")}.`);
}, "sat");

function optionalTest(optionalOn: FilesOptions["optionalOn"]): SourceRules["isOptionalAt"] {
  if (optionalOn === undefined || optionalOn === "any") return optionalOn && ((): boolean => true);
  const days = new Set(optionalOn.map((day) => day.toLowerCase()));
  return (startMs, zone) =>
    days.has(strftime(startMs, "%F", zone)) || days.has(strftime(startMs, "%a", zone).toLowerCase());
}

function checkArrival(options: FilesOptions, templates: StepTemplates): void {
  if (!options.byArrival) {
    const idle = (["saveAs", "reusedNames"] as const).find((name) => options[name] !== undefined);
    if (idle !== undefined) throw refusal("bad_option", `\`${idle}\` is for \`byArrival\`, which is not set.`);
    if (options.history === true)
      throw refusal(
        "bad_option",
        "`history: true` is for `byArrival`, which is not set.",
        "Give a glob of the files from before `start`.",
      );
    return;
  }
  const idle = templates.history
    ? "history"
    : (["marker", "grace", "optionalOn"] as const).find((name) => options[name] !== undefined);
  if (idle !== undefined) {
    const hint = "With it no file is awaited, and `history: true` takes those of the first run for the history.";
    throw refusal("bad_option", `\`${idle}\` does not go with \`byArrival\`.`, hint);
  }
  if ([templates.path, templates.record].some((template) => TIME_NAMES.some((name) => template?.scan.names.has(name))))
    throw refusal(
      "bad_option",
      "With `byArrival`, `path` and `saveAs` name no interval.",
      'Write a plain glob, such as "drop/*.csv".',
    );
}

defineKind("files", {
  options: is.options(
    { path: is.text },
    {
      ...ANY_SOURCE,
      history: z.union([is.text, is.flag], "must be a glob, or with `byArrival` true."),
      marker: is.text,
      grace: is.duration,
      byArrival: is.flag,
      saveAs: is.text,
      optionalOn: z.union(
        [is.listOf(DAY), z.string().check(z.regex(/^any$/, 'must be a list of days, or "any".'))],
        'must be a list of days, or "any".',
      ),
      reusedNames: is.oneOf("correction", "delivery"),
    },
  ),
  kept: [...KEPT_FOR_FILES, "path"],
  compile(options, context): KindTraits {
    const { path, history, marker, saveAs, grace, recheck, byArrival, optionalOn } = options;
    const templates = {
      path: templateOf(context, "path", path),
      history: templateOf(context, "history", typeof history === "string" ? history : undefined),
      marker: templateOf(context, "marker", marker),
      record: templateOf(context, "saveAs", saveAs),
    };
    checkArrival(options, templates);
    return {
      ...sourceTraits(options, templates, context),
      // A record of arrivals may have files in the opening interval, whatever the option now says.
      hasHistory: templates.history !== undefined || byArrival,
      identity: { byArrival: byArrival || undefined, format: options.format },
      source: byArrival
        ? arrivalSource(options)
        : fileSource({ grace, recheck, isOptionalAt: optionalTest(optionalOn) }),
    };
  },
});
