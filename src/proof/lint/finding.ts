export interface Finding {
  readonly pipeline: string | null;
  readonly step: string | null;
  readonly rule: string;
  /** An error stops a run. A warning cannot make a table wrong by itself. */
  readonly severity: "error" | "warning";
  /** The option or file, and the line in it. */
  readonly place: string;
  /** The reason, then the rewrite. */
  readonly message: string;
}

export interface LintOptions {
  /** Whether DuckDB's parser is the one that will run the SQL. */
  readonly isDuckDb: boolean;
  /** Whether to try paths over a whole year, which finds those that repeat when the clocks go back. */
  readonly isThorough: boolean;
}

export type Draft = Pick<Finding, "rule" | "severity" | "place" | "message">;
