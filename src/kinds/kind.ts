import { present } from "../errors.ts";
import type { Cell } from "../plan/planner.ts";
import type { KindCompiler } from "../project/kind.ts";
import type { KindOptions, StepOptions } from "../project/options.ts";
import type { Step } from "../project/step.ts";
import type { Execution } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";

/** A kind of step: its options, the traits that they compile to, and its work. */
export interface StepKind<Options = StepOptions> extends KindCompiler<Options> {
  /** For a step with an origin: writes one interval's answer to `path`. */
  fetch?(execution: Execution, interval: Interval, path: string, options: Options): Promise<void>;
  /** In place of `fetch`, for a step that keeps its copies in a way of its own. */
  saveCopy?(execution: Execution, cell: Cell, nowMs: number, options: Options): Promise<void>;
  /** Does the work and commits it, or throws and leaves tables and ledger as they were. */
  perform(execution: Execution, cells: readonly Cell[], options: Options): Promise<void>;
}

const kinds = new Map<string, StepKind>();

/** Every kind whose module `all.ts` names. */
export const KINDS: ReadonlyMap<string, StepKind> = kinds;

export function defineKind<Name extends keyof KindOptions<string>>(
  name: Name,
  kind: StepKind<KindOptions<string>[Name]>,
): void {
  kinds.set(name, kind as StepKind);
}

export function kindOf(step: Step): StepKind {
  return present(kinds.get(step.kind), `the kind "${step.kind}"`);
}
