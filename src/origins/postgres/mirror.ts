import { Duck } from "../../drivers/duckdb/duck.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import { failure } from "../../errors.ts";
import { defineNumberFunctions } from "../../ingest/typing/numbers.ts";
import { describeSelect, unload } from "../../ingest/typing/postgres-rows.ts";
import { refuseReservedName } from "../../project/columns.ts";
import { Scratch } from "../../scratch.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { quoteText } from "../../sql/text.ts";
import { suggest } from "../../text.ts";
import { isCopyColumn, type Mirrored, type MirrorRead } from "../mirror-copy.ts";
import { withDifferences } from "./differences.ts";
import { inSnapshot, OPEN_SCALE, type OriginQuery } from "./query.ts";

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

/** Fails unless `columns` has each of the `names` that an option gives. */
function withAll(columns: readonly Column[], names: readonly string[], option: string): readonly Column[] {
  const absent = names.find((name) => columnNamed(columns, name) === undefined);
  if (absent === undefined) return columns;
  const hint = suggest(
    absent,
    columns.map(({ name }) => name),
  );
  throw failure("no_column", `${option} names "${absent}", which is not among the columns that are read.`, hint);
}

/** A table's columns come from the catalog, so that the role needs no right to those that are left out. */
async function selectWithout(session: Session, select: string, { table, exclude }: MirrorRead): Promise<string> {
  if (exclude.length === 0) return select;
  const all = await (table === undefined
    ? describeSelect(session, select)
    : session.rows<Column>(
        `select attname as name from pg_attribute where attrelid = ${quoteText(table)}::regclass and attnum > 0 and not attisdropped order by attnum`,
      ));
  const isExcluded = ({ name }: Column): boolean =>
    exclude.some((each) =>
      all.some((column) => column.name === each) ? each === name : each.toLowerCase() === name.toLowerCase(),
    );
  return `select ${nameList(withAll(all, exclude, "`exclude`").filter((column) => !isExcluded(column)))} from ${table ?? `(${select}\n) q`}`;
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
  withAll(columns, key, "The key");
  return key.map((name) => columnNamed(columns, name)?.name ?? name);
}

/** Reads a whole table in one snapshot, and gives `use` how it differs from a chain of copies. */
export function mirrorTable<T>(
  query: OriginQuery,
  read: MirrorRead,
  signal: AbortSignal,
  use: (found: Mirrored) => Promise<T>,
): Promise<T> {
  return Scratch.during(async (scratch) => {
    const { key, rows } = await inSnapshot(
      query,
      signal,
      (session) => selectWithout(session, query.select, read),
      async (session, select, columns) => ({
        key: keyAmong(columns, read.key ?? (await primaryKeyOf(session, read.table))),
        rows: await unload(
          session,
          select,
          withAll(columns, Object.keys(read.types), "`columns`"),
          scratch.path(".csv"),
          { openScaleOf: () => OPEN_SCALE, types: read.types, zone: read.timezone },
        ),
      }),
    );
    return Duck.borrow((duck) => {
      duck.obey(signal);
      defineNumberFunctions(duck);
      return withDifferences(duck, rows, { ...read, key }, use).finally(() => duck.obey(undefined));
    });
  });
}
