import type { IsoDuration, SourceStepOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { StepTraits } from "../project/step.ts";
import { loadFiles } from "./execution/load-files.ts";
import { defineKind } from "./kind.ts";
import { ANY_SOURCE, KEPT_FOR_FILES, sourceTraits, templateOf } from "./shared-options.ts";

export interface FilesOptions<Name extends string = string> extends SourceStepOptions<Name> {
  /** The interval's files: a template that may hold a glob, relative to the pipeline's file. */
  readonly path: string;
  /** A glob of the files that hold everything before `start`. */
  readonly history?: string;
  /** A file that must exist before the interval loads. A bare name, such as "_SUCCESS", is looked for beside the files. */
  readonly marker?: string;
  /** For this long after it falls due, an interval with no file is `waiting`, not `missing`. */
  readonly grace?: IsoDuration;
  /** How far back `daybook serve` looks for changed files. Default: all the way. */
  readonly recheck?: IsoDuration;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    files: FilesOptions<Name>;
  }
}

/** Loads the interval's files (CSV, TSV, JSON, JSON Lines or Parquet) into a table. */
export function files<const Name extends string = never>(options: FilesOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "files", options };
}

defineKind("files", {
  options: is.options({ path: is.text }, { ...ANY_SOURCE, history: is.text, marker: is.text, grace: is.duration }),
  kept: KEPT_FOR_FILES,
  compile(options, context): StepTraits {
    const { path, history, marker, grace, recheck } = options;
    const templates = {
      path: templateOf(context, "path", path),
      history: templateOf(context, "history", history),
      marker: templateOf(context, "marker", marker),
    };
    return { ...sourceTraits(options, templates, context), hasHistory: history !== undefined, grace, recheck };
  },
  perform: loadFiles,
});
