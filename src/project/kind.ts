import type { StepOptions } from "./options.ts";
import type { Schema } from "./schema.ts";
import type { StepTraits } from "./step.ts";
import type { Template } from "./template/template.ts";

export interface CompileContext {
  /** The template that an option holds. A fault in it names the option. */
  template(option: string, source: string): Template;
  /** Reads a file beside the pipeline. */
  readText(path: string): string;
}

/** The part of a kind of step that needs no warehouse. `kinds/kind.ts` has the rest. */
export interface KindCompiler<Options = StepOptions> {
  readonly options: Schema;
  /** Refuses options that do not go together. */
  compile(options: Options, context: CompileContext): StepTraits;
}

export type Kinds = ReadonlyMap<string, KindCompiler>;
