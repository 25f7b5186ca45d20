import type { Column } from "../sql/columns.ts";

/** The columns of `<step>_rejects`. `row` has the declared columns as they were in the file. */
export const REJECT_COLUMNS: readonly Column[] = [
  { name: "file", type: "VARCHAR" },
  { name: "line", type: "BIGINT" },
  { name: "reason", type: "VARCHAR" },
  { name: "row", type: "JSON" },
];
