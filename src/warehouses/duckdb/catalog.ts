import type { Duck } from "../../drivers/duckdb/duck.ts";
import { wordsIn } from "../../sql/facts.ts";
import { quoteName, quoteText, VIEW_ALIAS } from "../../sql/text.ts";
import { type Attachment, type Catalog, type Comment, emptyTablesAmong, tableListOf } from "../warehouse.ts";
import { type Attached, reachInDuckDb } from "./reach.ts";

const TRIAL_VIEW = "_daybook_trial_view";

/** DuckDB records no dependencies of a view or an index, so their SQL is searched for names. Daybook's own views are made again anyway. */
async function attachmentsInDuckDb(duck: Duck, catalog: string, table: string): Promise<Attachment[]> {
  const isOwn = `database_name = ${quoteText(catalog)} and lower('"' || schema_name || '"."' || table_name || '"') = lower(${quoteText(table)})`;
  const columns = await duck.rows<{ name: string; table: string; comment: string | null }>(
    `select column_name as name, table_name as "table", comment from duckdb_columns() where ${isOwn}`,
  );
  const others = await duck.rows<{ kind: string; name: string; path: string; sql: string; text: string }>(
    `select 'index' as kind, index_name as name, '"' || schema_name || '"."' || replace(index_name, '"', '""') || '"' as path, sql, expressions as text from duckdb_indexes() where ${isOwn}
     union all select 'view', view_name, '', sql, sql from duckdb_views() where database_name = ${quoteText(catalog)} and not internal and not contains(sql, '${VIEW_ALIAS}')
     union all select 'comment', '', '', '', '' from duckdb_tables() where ${isOwn} and comment is not null`,
  );
  const isNamedIn = (text: string, name: string): boolean => {
    const words = wordsIn(text);
    return [...wordsIn(quoteName(name))].every((word) => words.has(word));
  };
  return [
    ...columns.flatMap(({ name, comment }) =>
      comment === null
        ? []
        : { what: `the comment on "${name}"`, columns: [name], survivesRetyping: true, isComment: true },
    ),
    ...others
      .filter(({ kind, text }) => kind !== "view" || (columns[0] !== undefined && isNamedIn(text, columns[0].table)))
      .map(({ kind, name, path, sql, text }) => ({
        what: `the ${kind} ${name || "on it"}`,
        columns: columns.map((column) => column.name).filter((column) => isNamedIn(text, column)),
        survivesRetyping: true,
        isComment: kind === "comment",
        lift: kind === "index" ? { off: `drop index ${path}`, on: sql } : undefined,
      })),
  ];
}

export function catalogOf(attached: Attached): Catalog {
  const selectOf = async (database: string, view: string): Promise<string | undefined> => {
    const [found] = await attached.duck.rows<{ sql: string }>(
      `select sql from duckdb_views() where database_name = ${quoteText(database)} and lower('"' || schema_name || '"."' || view_name || '"') = lower(${quoteText(view)})`,
    );
    return found?.sql.replace(/^.*? AS (?=SELECT)/s, "");
  };
  return {
    async ensureSchema(schema): Promise<void> {
      await attached.duck.run(`create schema if not exists ${quoteName(schema)}`);
    },
    isOwnView: async (view) => (await selectOf(attached.database, view))?.includes(VIEW_ALIAS) === true,
    async viewIs(view, select): Promise<boolean> {
      const create = `create or replace temp view ${TRIAL_VIEW} as select * from (${select}) ${VIEW_ALIAS}`;
      const binds = await attached.duck.run(create).then(
        () => true,
        () => false,
      );
      const wanted = binds ? await selectOf("temp", `"main"."${TRIAL_VIEW}"`) : undefined;
      if (wanted === undefined || wanted === (await selectOf(attached.database, view))) return true;
      // The file's format spells types and exponents in its own way, so such a view is known by its rows.
      if (!/CAST\(|\de[+-]?\d/i.test(wanted)) return false;
      const signed = (name: string, sign: number): string =>
        `select cast(_daybook_row as varchar) as line, ${sign} as n from ${name} _daybook_row`;
      const differing = `select 1 from (${signed(view, 1)} union all ${signed(TRIAL_VIEW, -1)}) group by line having sum(n) <> 0 limit 1`;
      return attached.duck.rows(differing).then(
        ({ length }) => length === 0,
        () => false,
      );
    },
    async routines(): ReturnType<Catalog["routines"]> {
      const found = await attached.duck.rows<{ name: string }>(
        `select function_name as name from duckdb_functions() where not internal
         union all select view_name from duckdb_views() where not internal and not contains(sql, '${VIEW_ALIAS}')
         union all select type_name from duckdb_types() where not internal`,
      );
      return { names: found.map(({ name }) => name), hasTriggers: false };
    },
    async routineText(name): Promise<string> {
      const found = await attached.duck.rows<{ sql: string }>(
        `select parameters || ' ' || macro_definition as sql from (select function_name, array_to_string(parameters, ',') as parameters, macro_definition from duckdb_functions() where not internal) where lower(function_name) = ${quoteText(name)}
         union all select sql from duckdb_views() where not internal and not contains(sql, '${VIEW_ALIAS}') and lower(view_name) = ${quoteText(name)}
         union all select md5(concat(logical_type, labels::varchar)) from duckdb_types() where not internal and lower(type_name) = ${quoteText(name)} order by 1`,
      );
      return found.map(({ sql }) => sql).join("\n");
    },
    async unsafeAmong(functions): Promise<Set<string>> {
      // A macro may hide a window or a subquery. error() is volatile only so that it is not run early.
      const found =
        functions.length === 0
          ? []
          : await attached.duck.rows<{ name: string }>(
              `select lower(function_name) as name from duckdb_functions() where lower(function_name) in (${functions.map(quoteText)}) and function_name <> 'error'
         and (not internal or stability <> 'CONSISTENT' or regexp_matches(macro_definition, '(?i)random|uuid|now\\(|current_|select '))`,
            );
      return new Set(found.map(({ name }) => name));
    },
    readableColumns: (table) =>
      attached.duck.rows(
        `select column_name as name, data_type as type from duckdb_columns() where database_name in (${[attached.database, attached.baseDatabase].map(quoteText)})
         and '"' || replace(schema_name, '"', '""') || '"."' || replace(table_name, '"', '""') || '"' = ${quoteText(table)}
         qualify rank() over (order by database_name <> ${quoteText(attached.database)}) = 1 order by column_index`,
      ),
    reachOf: (select, bodies) => reachInDuckDb(attached, select, bodies),
    tables: async () =>
      tableListOf(
        await attached.duck.rows(
          `select lower(schema_name || '.' || table_name) as owner, column_name as name, data_type as type
           from duckdb_columns() where database_name = ${quoteText(attached.database)} order by column_index`,
        ),
      ),
    emptyAmong: (tables) => emptyTablesAmong((sql) => attached.duck.rows(sql), tables),
    async comments(): Promise<Comment[]> {
      const select = (from: string, name: string, column: string): string =>
        `select '"' || schema_name || '"."' || ${name} || '"' as "table", ${column} as "column", comment as text
         from ${from} where database_name = ${quoteText(attached.database)} and comment is not null`;
      return attached.duck.rows(
        [
          select("duckdb_columns()", "table_name", "column_name"),
          select("duckdb_tables()", "table_name", "''"),
          select("duckdb_views()", "view_name", "''"),
        ].join(" union all "),
      );
    },
    accessChanges: async () => new Map(),
    attachmentsOf: (table) => attachmentsInDuckDb(attached.duck, attached.database, table),
    putView: async (view, select) =>
      void (await attached.duck.run(`create or replace view ${view} as select * from (${select}) ${VIEW_ALIAS}`)),
  };
}
