import type { Erasure } from "../../ingest/erasure.ts";
import type { Step } from "../../project/step.ts";
import type { Scratch } from "../../scratch.ts";
import type { Column } from "../../sql/column.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import type { Interval } from "../../time/interval.ts";

/** A mirror's chain, to compare its origin with. */
export interface Baseline {
  /** Local files whose fingerprints add up to the chain's. */
  readonly earlier: readonly string[];
  readonly number: number;
  /** The origin is taken not to have these people. */
  readonly erasure: Erasure | undefined;
  /** Throws unless the origin's key and columns fit the chain. Gives the key in types that hold the chain's values too. */
  readonly fitKey: (key: readonly string[], columns: readonly Column[]) => Column[];
}

export interface Mirrored {
  readonly key: readonly string[];
  /** As the copy has them. */
  readonly columns: readonly Column[];
  readonly rows: number;
  /** Keys that are new, changed or deleted. */
  readonly differing: number;
  readonly deleted: number;
  /** Present if only what had changed was asked for, so that the keys which it lacks stay: how many are new. */
  readonly added?: number | undefined;
  /** For a whole read after partial ones: how many new or changed keys another partial one would not have given. */
  readonly missed?: number | undefined;
  writeCopy(path: string): Promise<void>;
  /** Writes each key's fingerprint, which later reads can take in place of all the copies so far. */
  writeSummary(path: string): Promise<void>;
}

/** Gives `use` how the origin differs from a chain. */
export type Compare = (baseline: Baseline, use: (found: Mirrored) => Promise<boolean>) => Promise<boolean>;

export interface MirrorRequest {
  readonly task: TaskContext;
  readonly interval: Interval;
  /** The chain has what changed before this, as far as is known. Absent if it cannot be built on. */
  readonly sinceMs: number | undefined;
  /** Everything must be read all the same. */
  readonly isWhole: boolean;
}

/** A system outside that has only its present state. */
export interface MirrorOrigin {
  /** Mirrors with the same place can be read in one snapshot. */
  placeOf?(step: Step, interval: Interval): string;
  /** Any requests after the first are for mirrors of the same place. The fault of such a one stands in place of its result. */
  read(requests: readonly [MirrorRequest, ...MirrorRequest[]], scratch: Scratch): Promise<(Compare | Error)[]>;
}
