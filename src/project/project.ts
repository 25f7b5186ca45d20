import { dirname, resolve } from "node:path";
import { cached } from "../collections.ts";
import { refusal, within } from "../errors.ts";
import { suggest } from "../text.ts";
import { beginningMs, parseMoment } from "../time/range.ts";
import { type ZoneRules, zoneNamed } from "../time/zone.ts";
import { draftPipeline, type PipelineDraft } from "./compile.ts";
import type { Toolkit } from "./compile-step.ts";
import { keepSecretsNamedIn } from "./environment.ts";
import { checkNesting } from "./graph.ts";
import { Linker } from "./link.ts";
import { loadPipelineFile, readTextFile } from "./loader.ts";
import { modulesOf } from "./modules.ts";
import type { PipelineSpec, VarValue } from "./options.ts";
import { ownsTable, type Pipeline } from "./step.ts";

/** A pipeline, some pipelines, or the path of a file whose default export is either. */
export type PipelineSource = PipelineSpec | readonly PipelineSpec[] | string;

export interface ProjectOptions {
  /** The one pipeline to take, by name. @default all */
  readonly pipeline?: string | undefined;
  /** Overrides the pipelines' `vars`. */
  readonly vars?: Readonly<Record<string, VarValue>> | undefined;
  /** Pins the clock, or supplies it. @default the real time */
  readonly now?: string | Date | (() => Date) | undefined;
  /** The folder that paths are relative to. @default that of the pipeline's file */
  readonly dir?: string | undefined;
}

/** Pipelines that are loaded and validated. */
export interface Project {
  readonly pipelines: readonly [Pipeline, ...Pipeline[]];
  readonly clock: () => number;
  /** About how it was called. */
  readonly warnings: readonly string[];
}

function choose(specs: readonly PipelineSpec[], name: string | undefined): readonly PipelineSpec[] {
  const names = specs.map((spec) => spec?.name);
  const repeated = names.find((each, at) => each !== undefined && names.indexOf(each) < at);
  if (repeated !== undefined)
    throw refusal(
      "name_clash",
      `Two pipelines are named "${repeated}".`,
      "The ledger knows a pipeline by its name, so rename one.",
    );
  if (specs.length === 0) throw refusal("bad_pipeline", "There is no pipeline to open.");
  if (name === undefined) return specs;
  if (!names.includes(name))
    throw refusal("unknown_pipeline", `There is no pipeline "${name}".`, suggest(name, names.map(String)));
  return specs.filter((spec) => spec.name === name);
}

/** A misspelt --var would otherwise leave the default in force without a word. Where a function may read it, it is only a warning. */
function checkVars(pipelines: readonly Pipeline[], given: readonly string[]): string[] {
  const steps = pipelines.flatMap((pipeline) => [...pipeline.graph.values()]);
  const known = new Set([
    ...pipelines.flatMap(({ spec }) => Object.keys(spec.vars ?? {})),
    ...steps.flatMap((step) => step.varsUsed),
  ]);
  return given
    .filter((name) => !known.has(name))
    .map((name) => {
      const hint = suggest(name, [...known]);
      if (!steps.some((step) => step.runsFunction))
        throw refusal("bad_var", `Nothing uses a var named "${name}".`, hint);
      return `No template uses a var named "${name}". If a function does, declare it in \`vars\`. ${hint}`;
    });
}

function clockOf(now: ProjectOptions["now"], pipeline: Pipeline): () => number {
  if (now === undefined) return Date.now;
  if (typeof now === "function") return (): number => now().getTime();
  const ms = within("--now", () => beginningMs(parseMoment(now), pipeline.grid.zone));
  return (): number => ms;
}

/** What loading needs from the layers above. */
export interface Host extends Omit<Toolkit, "readText"> {
  /** What a pipeline's file gets when it imports Daybook. */
  readonly modules: Record<string, unknown>;
  /** Those of the engine that reads the files. */
  readonly zoneRules: (zone: string) => Promise<ZoneRules>;
}

/** Intervals are cut here and rows in SQL, so both must go by the same rules. */
async function adoptZoneRules(specs: readonly PipelineSpec[], host: Host): Promise<void> {
  const timetables = specs.flatMap((spec) => [
    spec?.timetable,
    ...Object.values(spec?.steps ?? {}).map((step) => step?.options?.timetable),
  ]);
  for (const timetable of timetables) {
    try {
      const zone = zoneNamed(typeof timetable === "object" ? timetable.timezone : "UTC");
      if (zone.needsRules) zone.adopt(await host.zoneRules(zone.name));
    } catch {
      // The pipelines are not validated yet. A zone that is wrong, or that the engine lacks, is refused later by name.
    }
  }
}

/** With `only`, it compiles just those steps and what they read, in the pipeline that has the first. */
export async function loadProject(
  source: PipelineSource,
  options: ProjectOptions,
  host: Host,
  only?: readonly string[],
): Promise<Project> {
  const file = typeof source === "string" ? resolve(source) : undefined;
  const specs = file === undefined ? ([source].flat() as PipelineSpec[]) : await loadPipelineFile(file, host.modules);
  const code = file && [...modulesOf(file).values()].join("\n");
  keepSecretsNamedIn(code ?? "");
  await adoptZoneRules(specs, host);
  const named = choose(specs, options.pipeline);
  const having = named.filter((spec) => only !== undefined && Object.hasOwn(spec?.steps ?? {}, only[0] ?? ""));
  const chosen = having.length > 0 ? having : named;
  const made = new Map<PipelineSpec, PipelineDraft>();
  const draftOf = (spec: PipelineSpec): PipelineDraft => {
    const dir = resolve(options.dir ?? (file === undefined ? (spec?.dir ?? ".") : dirname(file)));
    return cached(made, spec, () =>
      draftPipeline(spec, {
        ...host,
        dir,
        code,
        isLazy: only !== undefined,
        vars: options.vars,
        readText: (path) => readTextFile(dir, path),
      }),
    );
  };
  const names = chosen.map((spec) => draftOf(spec).name);
  const linker = new Linker(new Map(specs.map((spec) => [spec?.name, (): PipelineDraft => draftOf(spec)])));
  const pipelines = (await linker.link(names, only)) as [Pipeline, ...Pipeline[]];
  const warnings = only ? [] : checkVars(pipelines, Object.keys(options.vars ?? {}));
  const clock = clockOf(options.now, pipelines[0]);
  for (const pipeline of pipelines) within(`Pipeline "${pipeline.name}"`, () => checkNesting(pipeline, clock()));
  return { pipelines, clock, warnings };
}

export function refuseSharedTables(pipelines: readonly Pipeline[]): void {
  const owners = new Map<string, string>();
  for (const pipeline of pipelines) {
    for (const step of [...pipeline.steps.values()].filter(ownsTable)) {
      const table = `${step.schema ?? ""}.${step.name}`.toLowerCase();
      const owner = owners.get(table);
      owners.set(table, pipeline.name);
      if (owner === undefined) continue;
      throw refusal(
        "name_clash",
        `The pipelines "${owner}" and "${pipeline.name}" would both write the table "${step.name}".`,
        "Give each a `schema`, or choose one with --pipeline and give each a --warehouse of its own.",
      );
    }
  }
}
