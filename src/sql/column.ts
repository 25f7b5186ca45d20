export interface Column {
  readonly name: string;
  readonly type: string;
}

/** Beside a delivery of a key: whether it deletes that key. A table itself never holds such a row, and so has no such column. */
export const DELETED: Column = { name: "_daybook_deleted", type: "BOOLEAN" };
