import type { CompileContext, KindCompiler, Kinds } from "../project/kind.ts";
import type { KindOptions } from "../project/options.ts";
import type { StepTraits } from "../project/step.ts";
import type { Source } from "../sources/source.ts";
import type { Effect, TableWriter } from "../writers/writer.ts";

/** A kind of step: its options, and the traits, source and writer that they compile to. */
export interface StepKind<Options> extends KindCompiler<Options> {
  compile(options: Options, context: CompileContext): KindTraits;
}

export interface KindTraits extends StepTraits {
  readonly source?: Source;
  readonly writer: TableWriter | Effect;
}

const kinds = new Map<string, KindCompiler>();

/** Every kind whose module `all.ts` names. */
export const KINDS: Kinds = kinds;

export function defineKind<Name extends keyof KindOptions<string>>(
  name: Name,
  kind: StepKind<KindOptions<string>[Name]>,
): void {
  kinds.set(name, kind as KindCompiler);
}
