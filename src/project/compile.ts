import { cached, listOf } from "../collections.ts";
import { refusal, within } from "../errors.ts";
import { NO_TIME, parseDuration } from "../time/duration.ts";
import { Grid } from "../time/grid.ts";
import { FOREVER_MS, formatInstant } from "../time/interval.ts";
import { endingMs, parseMoment } from "../time/range.ts";
import { cronInterval, type Timetable } from "../time/timetable.ts";
import { zoneNamed } from "../time/zone.ts";
import { draftStep, type StepDraft, type Toolkit } from "./compile-step.ts";
import { recordsTemplateOf } from "./lifecycle.ts";
import { filesMatching } from "./loader.ts";
import type { PipelineSpec, VarValue } from "./options.ts";
import { checkRenames } from "./renames.ts";
import type { PipelineSettings } from "./step.ts";
import { MacroLibrary } from "./template/library.ts";
import { validatePipeline, validateStep } from "./validate.ts";
import { typedLike } from "./vars.ts";

export interface CompileOptions extends Toolkit {
  readonly dir: string;
  readonly code?: string | undefined;
  /** Each step is drafted only once it is asked for, so that a fault in another stops nothing. */
  readonly isLazy?: boolean;
  /** Overrides the pipeline's own. */
  readonly vars?: Readonly<Record<string, VarValue>> | undefined;
}

function timetableOf(given: Timetable | string): Timetable {
  return typeof given === "string" ? cronInterval(given) : given;
}

function varsOf({ vars = {} }: PipelineSpec, overrides: CompileOptions["vars"] = {}): Record<string, VarValue> {
  const typed = Object.entries(overrides).map(([name, value]) => [name, typedLike(vars[name], name, value)]);
  return { ...vars, ...Object.fromEntries(typed) };
}

function macroFilesOf({ macros }: PipelineSpec, dir: string): string[] {
  const files = listOf(macros).flatMap((glob) => {
    const found = filesMatching(dir, glob);
    if (found.length > 0) return found;
    throw refusal(
      "bad_option",
      `\`macros\` names "${glob}", which matches no file.`,
      "The path is relative to the pipeline's file.",
    );
  });
  return [...new Set(files)];
}

function checkTableNames(steps: Iterable<StepDraft>): void {
  const seen = new Set<string>();
  for (const step of steps) {
    for (const name of step.reading?.rejects ? [step.name, `${step.name}_rejects`] : [step.name]) {
      if (seen.has(name.toLowerCase()))
        throw refusal("name_clash", `Two steps would both have a table named "${name}".`, "Rename one of them.");
      seen.add(name.toLowerCase());
    }
  }
}

/** A pipeline as its own options describe it, before its steps are linked. */
export interface PipelineDraft extends PipelineSettings {
  readonly spec: PipelineSpec;
  readonly grid: Grid;
  readonly steps: ReadonlyMap<string, StepDraft>;
  /** Drafts it, if that is still to do. */
  readonly stepNamed: (name: string) => StepDraft | undefined;
  readonly toolkit: Toolkit;
}

/** Validates a pipeline. It reads no data and writes nothing. */
export function draftPipeline(spec: PipelineSpec, options: CompileOptions): PipelineDraft {
  const { dir, vars: overrides } = options;
  validatePipeline(spec);
  const names = options.isLazy ? [] : Object.keys(spec.steps);
  for (const name of names) validateStep(spec, name, options.kinds);
  const subject = `Pipeline "${spec.name}"`;
  const limitMs =
    spec.end === undefined
      ? FOREVER_MS
      : endingMs(parseMoment(spec.end), zoneNamed(timetableOf(spec.timetable).timezone));
  const grids = new Map<string, Grid>();
  const gridOf = (timetable: Timetable | string = spec.timetable, start: string | Date = spec.start): Grid =>
    cached(
      grids,
      JSON.stringify([timetableOf(timetable), start]),
      () => new Grid(timetableOf(timetable), parseMoment(start), limitMs),
    );

  const grid = within(subject, gridOf);
  if (grid.at(0).startMs >= limitMs) {
    throw refusal(
      "empty_range",
      `${subject} ends before its first interval, which starts at ${formatInstant(grid.at(0).startMs)}.`,
      "Give a later `end`.",
    );
  }
  const vars = within(subject, () => varsOf(spec, overrides));
  const library = within(subject, () => new MacroLibrary(macroFilesOf(spec, dir), options.readText));
  const settings: PipelineSettings = {
    name: spec.name,
    dir,
    code: options.code ?? "",
    delay: spec.delay === undefined ? NO_TIME : parseDuration(spec.delay),
    schema: spec.schema,
    vars,
    allow: spec.allow ?? [],
    library,
    records: within(`${subject}: \`records\``, () => recordsTemplateOf(spec, library)),
  };
  const placeOf = (name: string): string => `${subject}, step "${name}"`;
  const drafts = new Map<string, StepDraft>();
  const stepNamed = (name: string): StepDraft | undefined => {
    const step = Object.hasOwn(spec.steps, name) ? spec.steps[name] : undefined;
    if (step === undefined || drafts.has(name)) return drafts.get(name);
    if (options.isLazy) validateStep(spec, name, options.kinds);
    const draft = (): StepDraft =>
      draftStep(settings, name, step, gridOf(step.options.timetable, step.options.start), options);
    return cached(drafts, name, () => within(placeOf(name), draft));
  };
  for (const name of names) stepNamed(name);
  within(subject, () => checkTableNames(drafts.values()));
  within(subject, () => checkRenames(drafts));
  return { ...settings, spec, grid, steps: drafts, stepNamed, toolkit: options };
}
