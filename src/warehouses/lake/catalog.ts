// What a draft's tables and views are like. DuckDB answers what only its binder can, over their empty shapes.

import { inParallel, sum } from "../../collections.ts";
import { Duck } from "../../drivers/duckdb/duck.ts";
import type { Column } from "../../sql/column.ts";
import type { Result } from "../../sql/results.ts";
import { quoteName } from "../../sql/text.ts";
import { catalogOf } from "../duckdb/catalog.ts";
import { DuckConnection } from "../duckdb/connection.ts";
import type { Catalog, Comment } from "../warehouse.ts";
import type { Draft } from "./draft.ts";
import { type Engine, SHAPES, selectOfNulls } from "./engine.ts";
import { AT_ONCE } from "./storage.ts";
import { filesOf, isAtHome, partsOf, type TableName, tableName } from "./table.ts";

interface Described {
  readonly columns: readonly Column[];
  readonly comments: readonly (readonly [column: string, text: string | undefined])[];
}

async function described(draft: Draft, name: TableName): Promise<Described | undefined> {
  const view = draft.view(name);
  if (view !== undefined) return { columns: view.columns, comments: Object.entries(view.comments) };
  const layout = (await draft.table(name))?.layout;
  return (
    layout && {
      columns: layout.columns.map((column) => ({ name: column.name, type: column.type })),
      comments: [["", layout.comment], ...layout.columns.map((column) => [column.name, column.comment] as const)],
    }
  );
}

async function allDescribed(draft: Draft, home: string): Promise<[TableName, Described][]> {
  const found = new Map<TableName, Described | undefined>(draft.names().map((name) => [name, undefined]));
  await inParallel(draft.names(), AT_ONCE, async (name) => {
    // A table of someone else's, or of an environment, that is out of reach fails only the steps that read it.
    const isOwn = isAtHome(home, draft.pointers.tables.get(name));
    found.set(
      name,
      await described(draft, name).catch((error: unknown) => (isOwn ? Promise.reject(error) : undefined)),
    );
  });
  return [...found].map(([name, each]) => [name, each ?? { columns: [], comments: [] }]);
}

/** Answers a query about what tables there are, from a DuckDB that has each just once, and empty. */
export async function readAboutTables(
  draft: Draft,
  home: string,
  read: (duck: DuckConnection) => Promise<Result>,
): Promise<Result> {
  const duck = new DuckConnection(await Duck.create(), false);
  try {
    for (const [name, { columns, comments }] of await allDescribed(draft, home)) {
      if (columns.length === 0) continue;
      const kind = draft.view(name) === undefined ? "table" : "view";
      await duck.run(
        `create schema if not exists ${quoteName(partsOf(name)[0])}; create ${kind} ${name} as ${selectOfNulls(columns, "false")}`,
      );
      for (const [column, text] of comments) if (text !== undefined) await duck.edit.comment(name, kind, column, text);
    }
    return await read(duck);
  } finally {
    duck.duck.close();
  }
}

/** `isInBase` tells the tables of an environment's base from its own. */
export function catalogOver(engine: Engine, draft: Draft, home: string, isInBase: (table: string) => boolean): Catalog {
  const shapes = catalogOf({ duck: engine.duck, database: SHAPES, baseDatabase: "" });
  return {
    tables: async () =>
      new Map((await allDescribed(draft, home)).map(([name, { columns }]) => [partsOf(name).join("."), columns])),
    async emptyAmong(tables): Promise<string[]> {
      const empty: string[] = [];
      await inParallel(tables, AT_ONCE, async (name) => {
        const table = await draft.table(tableName(name));
        const files = table && (await filesOf(table));
        if (files && sum(files, ({ rows, isDeletes }) => (isDeletes ? -rows : rows)) <= 0) empty.push(name);
      });
      return empty;
    },
    routines: async () => ({ names: [], hasTriggers: false }),
    routineText: async () => "",
    unsafeAmong: shapes.unsafeAmong,
    async reachOf(select, bodies): ReturnType<Catalog["reachOf"]> {
      await engine.install(draft, select);
      const reach = await engine.planning(() => shapes.reachOf(select, bodies));
      return { ...reach, inBase: reach.tables.filter(isInBase) };
    },
    readableColumns: async (table) => [...((await described(draft, tableName(table)))?.columns ?? [])],
    attachmentsOf: async () => [],
    comments: async () =>
      (await allDescribed(draft, home)).flatMap(([table, { comments }]) =>
        comments.flatMap(([column, text]): Comment[] => (text === undefined ? [] : [{ table, column, text }])),
      ),
    accessChanges: async () => new Map(),
    isOwnView: async (view) => draft.view(tableName(view)) !== undefined,
    viewIs: async (view, select) => draft.view(tableName(view))?.select === select,
    ensureSchema: async () => undefined,
    async putView(view, select): Promise<void> {
      const name = tableName(view);
      const columns = await engine.describe(draft, select);
      draft.views.set(name, { select, columns, home, comments: draft.view(name)?.comments ?? {} });
    },
  };
}
