import { FatalError, failure } from "../errors.ts";
import { asFatal, describeFault } from "../faults.ts";
import type { Keying } from "../project/step.ts";
import { rowList } from "../sql/clauses.ts";
import { type Column, DELETED } from "../sql/column.ts";
import { aligned, type StagedRows } from "../tables/staged.ts";
import type { Connection } from "../warehouses/warehouse.ts";
/** The new rows, each with whether it deletes its key. */
export async function withDeletes(
  connection: Connection,
  { deletedWhen = "false", isFromSource }: Keying,
  rows: StagedRows | undefined,
  columns: readonly Column[],
): Promise<string> {
  if (rows === undefined) return `select *, false as ${DELETED.name} from (${aligned(connection, rows, columns)}) n`;
  const own = isFromSource ? [DELETED] : [];
  const from = `(${aligned(connection, { ...rows, columns: [...rows.columns, ...own] }, [...columns, ...own])}) n`;
  const hint = "It goes by the columns that the model selects.";
  const [condition] = await connection.describe(`select (${deletedWhen}) as c from ${from}`).catch((error: unknown) => {
    if (asFatal(error) instanceof FatalError) throw error;
    throw failure("bad_sql", `\`deletedWhen\` cannot be worked out: ${describeFault(error).split("\n")[0]}`, hint);
  });
  if (condition?.type !== "BOOLEAN")
    throw failure(
      "bad_sql",
      `\`deletedWhen\` gives ${condition?.type}, and must give true or false.`,
      "Write a comparison, such as `deleted_at is not null`.",
    );
  return `select ${rowList(columns)}, coalesce((${deletedWhen}), false) as ${DELETED.name} from ${from}`;
}
