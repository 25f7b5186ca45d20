import type { Sample } from "../../drivers/row-difference.ts";

export interface StepDiff {
  readonly pipeline: string;
  readonly step: string;
  /** Rows are compared in the columns that both sides have. With no key they match as wholes, so none is `changed`. */
  readonly added: number;
  readonly removed: number;
  readonly changed: number;
  readonly columns: { readonly [How in "added" | "dropped" | "retyped" | "moved" | "changed"]: readonly string[] };
  /** The numeric columns whose sums moved. */
  readonly totals: readonly { readonly column: string; readonly before: number; readonly after: number }[];
  /** The intervals in which most rows differ, up to three. */
  readonly intervals: readonly { readonly start: string | null; readonly rows: number }[];
  readonly samples: readonly {
    readonly kind: "added" | "removed" | "changed";
    readonly row: Sample["row"];
    readonly before?: Sample["row"];
  }[];
  /** How many intervals the edit reaches that could not be built, as they need an origin or an input that is not there, or that an environment has yet to build. */
  readonly unbuilt: number;
  /** Why its new work fails, if it does. */
  readonly error: string | null;
}

export interface DiffReport {
  /** Whether the new work ran or, with `against`, whether nothing differs. */
  readonly ok: boolean;
  /** Each step that was built or compared. */
  readonly steps: readonly StepDiff[];
  readonly notes: readonly string[];
}

export function differs({ added, removed, changed, columns }: StepDiff): boolean {
  return added + removed + changed + Object.values(columns).flat().length > 0;
}
