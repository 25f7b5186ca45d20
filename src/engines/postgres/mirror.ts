import { failure } from "../../errors.ts";
import { Scratch } from "../../files/scratch.ts";
import { refuseReservedName } from "../../project/columns.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { quoteText } from "../../sql/text.ts";
import { suggest } from "../../text.ts";
import { withDifferences } from "../duckdb/differences.ts";
import { Duck } from "../duckdb/duck.ts";
import { isCopyColumn, type Mirrored, type MirrorRead } from "../mirror-copy.ts";
import { inSnapshot, OPEN_SCALE, type OriginQuery } from "./origin.ts";
import type { Session } from "./session.ts";
import { unload } from "./unload.ts";

async function primaryKeyOf(session: Session, table: string | undefined): Promise<string[]> {
  const columns = await session.rows<{ name: string }>(
    `select attname as name from pg_index i, unnest(i.indkey) with ordinality k (number, place), pg_attribute
     where i.indrelid = to_regclass(${quoteText(table ?? "")}) and i.indisprimary and k.place <= i.indnkeyatts
       and attrelid = i.indrelid and attnum = k.number order by k.place`,
  );
  if (columns.length > 0) return columns.map(({ name }) => name);
  throw failure(
    "no_key",
    `The table ${table} has no primary key, so nothing was saved.`,
    "Name the columns that identify a row in `key`.",
  );
}

/** The key as the origin spells it. */
function keyAmong(columns: readonly Column[], key: readonly string[]): string[] {
  for (const column of columns) {
    refuseReservedName(column.name);
    if (isCopyColumn(column) || columnNamed(columns, column.name) !== column)
      throw failure(
        "bad_column",
        `The column name "${column.name}" is ${isCopyColumn(column) ? "one that a mirror uses itself" : "there twice"}.`,
        "Give it another in `sql`.",
      );
  }
  return key.map((name) => {
    const column = columnNamed(columns, name);
    if (column !== undefined) return column.name;
    throw failure(
      "no_column",
      `The key names "${name}", which the origin does not have.`,
      suggest(
        name,
        columns.map((each) => each.name),
      ),
    );
  });
}

/** Reads a whole table in one snapshot, and gives `use` how it differs from a chain of copies. */
export function mirrorTable<T>(
  query: OriginQuery,
  read: MirrorRead,
  signal: AbortSignal,
  use: (found: Mirrored) => Promise<T>,
): Promise<T> {
  return Scratch.during(async (scratch) => {
    const { key, rows } = await inSnapshot(query, read.table, signal, async (session, columns) => ({
      key: keyAmong(columns, read.key ?? (await primaryKeyOf(session, read.table))),
      rows: await unload(session, query.select, columns, scratch.path(".csv"), () => OPEN_SCALE),
    }));
    return Duck.borrow((duck) => {
      duck.obey(signal);
      return withDifferences(duck, rows, { ...read, key }, use).finally(() => duck.obey(undefined));
    });
  });
}
