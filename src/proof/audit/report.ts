import type { AuditedStep, Lateness } from "../../accounts/counts.ts";
import type { Place } from "../../engine/report/reports.ts";
import type { UnclaimedFile } from "./unclaimed.ts";

export interface Problem {
  readonly pipeline: string;
  readonly step: string;
  readonly message: string;
}

export interface AuditReport {
  readonly ok: boolean;
  readonly steps: readonly AuditedStep[];
  /** Intervals that are owed and have no input. */
  readonly missing: readonly Place[];
  /** Files that cannot be read, and tables that were changed by hand. */
  readonly problems: readonly Problem[];
  /** Files that lie among a source's own, and that no interval takes. They are a warning. */
  readonly unclaimed: readonly UnclaimedFile[];
  readonly lateness: readonly Lateness[];
  readonly notes: readonly string[];
}
