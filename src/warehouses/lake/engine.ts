// DuckDB over a draft. Each table is a view whose SQL comes from a variable: an empty table while a statement is planned, and
// then the files that the plan showed it to need.

import { groupBy } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { planOf } from "../../drivers/duckdb/plan.ts";
import { messageOf } from "../../errors.ts";
import type { Column } from "../../sql/column.ts";
import { plainName, quoteName, quoteText, tokenize, VIEW_ALIAS } from "../../sql/text.ts";
import type { Draft } from "./draft.ts";
import type { Layout } from "./layout.ts";
import { type PathOf, rowsIn } from "./parquet.ts";
import { filesFor, fileTestOf, PLANNING_OPTIMIZERS, type Scan, scansIn } from "./pruning.ts";
import { type DataFile, dataFilesOf, partsOf, type TableName } from "./table.ts";

/** The catalog that has an empty table for each of the lake's. */
export const SHAPES = "_daybook_shapes";
const NO_SCANS = "set variable _daybook_scans = map {'': ''}";

/** The files that a statement is given, by table. */
export type Selection = ReadonlyMap<TableName, readonly DataFile[]>;

export function selectOfNulls(columns: readonly Column[], where: string): string {
  return `select ${columns.map(({ name, type }) => `cast(null as ${type}) as ${quoteName(name)}`).join(", ")} where ${where}`;
}

function createTable(name: TableName, { columns }: Layout): string {
  const shape = `${SHAPES}.${name}`;
  // A table that was given no files must never pass for an empty one.
  const unplanned = `select s.* from range(1) left join ${shape} s on true where error(${quoteText(`Daybook could not tell that the statement reads ${name}. Name the table in the SQL itself.`)})`;
  return `create schema if not exists ${SHAPES}.${quoteName(partsOf(name)[0])};
    create or replace table ${shape} (${columns.map((column) => `${quoteName(column.name)} ${column.type}`).join(", ")});
    create or replace view ${name} as select * from query(if(getvariable('_daybook_is_planning'), ${quoteText(`from ${shape}`)},
      coalesce(getvariable('_daybook_scans')[${quoteText(name)}], ${quoteText(unplanned)})))`;
}

/** Its names, and those in its strings if one may stand for a table, as in `query_table()`. */
function wordsOf(sql: string): Set<string> {
  const readsStrings = /\bquery(_table)?\b|\b(from|join)\s+'|\bpragma_/i.test(sql);
  return new Set(
    tokenize(sql).flatMap((token) =>
      token.kind === "string" && readsStrings
        ? [...wordsOf(token.text.slice(1, -1).replaceAll("''", "'"))]
        : plainName(token).toLowerCase(),
    ),
  );
}

export class Engine {
  readonly duck: Duck;
  /** The statement that made each view that is there. */
  private readonly installed = new Map<TableName, string>();
  private readonly planningOnly: string;
  private readonly schemas: readonly string[];
  private known: { names: string; byWord: Map<string, TableName[]> } | undefined;

  private constructor(duck: Duck, schemas: readonly string[], planningOnly: string) {
    this.schemas = schemas;
    this.duck = duck;
    this.planningOnly = planningOnly;
  }

  /** A name with no schema is sought in `schemas`, in order. */
  static async start(duck: Duck, schemas: readonly string[]): Promise<Engine> {
    const optimizers = await duck.rows<{ name: string }>(
      `attach ':memory:' as ${SHAPES}; ${NO_SCANS}; set variable _daybook_is_planning = false;
       ${schemas.map((schema) => `create schema if not exists ${quoteName(schema)};`).join("")}
       set search_path = ${quoteText(schemas.map(quoteName).join())}; select name from duckdb_optimizers()`,
    );
    const others = optimizers.map(({ name }) => name).filter((name) => !PLANNING_OPTIMIZERS.includes(name));
    return new Engine(duck, schemas, `set disabled_optimizers = ${quoteText(others.join())}`);
  }

  /** Has DuckDB know the tables and views that some SQL may name, and those that its views do. */
  async install(draft: Draft, sql: string): Promise<TableName[]> {
    const names = draft.names();
    const key = names.join();
    if (this.known?.names !== key) {
      for (const name of this.installed.keys()) if (!names.includes(name)) await this.uninstall(name);
      this.known = { names: key, byWord: groupBy(names, (name) => partsOf(name)[1]) };
    }
    const { byWord } = this.known;
    const named = new Set<TableName>();
    const namedIn = (text: string, schemas: readonly string[]): TableName[] => {
      const words = wordsOf(text);
      const isInReach = (name: TableName): boolean => schemas.includes(partsOf(name)[0]) || words.has(partsOf(name)[0]);
      return [...words].flatMap((word) => byWord.get(word) ?? []).filter(isInReach);
    };
    const visit = async (name: TableName): Promise<void> => {
      if (named.has(name)) return;
      named.add(name);
      draft.noteRead(name);
      const view = draft.view(name);
      if (view === undefined) return this.put(name, createTable(name, (await draft.neededTable(name)).layout));
      for (const each of namedIn(view.select, [...this.schemas, partsOf(name)[0]])) await visit(each);
      const create = (select: string): string =>
        `create or replace view ${name} as select * from (${select}) ${VIEW_ALIAS}`;
      // One that no longer binds fails only the statements that read it.
      await this.put(name, create(view.select)).catch((error: unknown) =>
        this.put(name, create(selectOfNulls(view.columns, `error(${quoteText(messageOf(error))})`))),
      );
    };
    for (const name of namedIn(sql, this.schemas)) await visit(name);
    return [...named].filter((name) => draft.view(name) === undefined);
  }

  /** Runs `action` where every table is its empty shape. */
  async planning<T>(action: () => Promise<T>): Promise<T> {
    await this.duck.run(`set variable _daybook_is_planning = true; ${this.planningOnly}`);
    return action().finally(() =>
      this.duck.runRegardless("set variable _daybook_is_planning = false; reset disabled_optimizers"),
    );
  }

  /** Gives the files that a statement needs, and notes its filters as read. */
  async select(draft: Draft, sql: string): Promise<Selection> {
    const named = await this.install(draft, sql);
    const selection = new Map<TableName, DataFile[]>();
    for (const [name, scans] of groupBy(await this.scansOf(sql, named), ({ table }) => table)) {
      const table = await draft.neededTable(name);
      const files = await dataFilesOf(table);
      const needed = new Set(scans.flatMap((scan) => filesFor(scan, table.layout, files)));
      selection.set(
        name,
        files.filter((file) => needed.has(file)),
      );
      const tests = scans.map((scan) => fileTestOf(scan, table.layout));
      draft.noteRead(name, (changed) => changed.some(({ file }) => tests.some((mayPass) => mayPass(file))));
    }
    return selection;
  }

  /** Runs `action` where each table has the rows of its selected files. */
  reading<T>(draft: Draft, selection: Selection, action: (pathOf: PathOf) => Promise<T>): Promise<T> {
    return draft.withPaths([...selection.values()].flat(), async (pathOf) => {
      const scans: string[] = [];
      for (const [name, files] of selection)
        scans.push(`${quoteText(name)}: ${quoteText(rowsIn((await draft.neededTable(name)).layout, files, pathOf))}`);
      if (scans.length === 0) return action(pathOf);
      await this.duck.run(`set variable _daybook_scans = map {${scans.join(", ")}}`);
      return action(pathOf).finally(() => this.duck.runRegardless(NO_SCANS));
    });
  }

  /** Runs `action`, which is to run `sql` or something that reads the same. */
  async running<T>(draft: Draft, sql: string, action: () => Promise<T>): Promise<T> {
    return this.reading(draft, await this.select(draft, sql), action);
  }

  /** Only a PIVOT needs rows to know its columns. */
  async describe(draft: Draft, select: string): Promise<Column[]> {
    const describe = (): Promise<Column[]> => this.duck.describe(`select * from (${select}) q`);
    if (/pivot/i.test(select)) return this.running(draft, select, describe);
    await this.install(draft, select);
    return describe();
  }

  private async scansOf(sql: string, named: readonly TableName[]): Promise<Scan[]> {
    if (named.length === 0) return [];
    const plan = await this.planning(() => planOf(this.duck, sql, true));
    if (plan.error !== true) return scansIn(plan, SHAPES);
    // SQL that is wrong needs no file to say so. A PIVOT binds only with its rows, and a parameter with its value.
    const isWrong = ["parser", "binder", "catalog"].includes(String(plan.error_type)) && !/pivot|\$\d/i.test(sql);
    return isWrong ? [] : named.map((table) => ({ table, filters: [] }));
  }

  private async put(name: TableName, create: string): Promise<void> {
    if (this.installed.get(name) === create) return;
    await this.uninstall(name);
    await this.duck.run(`create schema if not exists ${quoteName(partsOf(name)[0])}; ${create}`);
    this.installed.set(name, create);
  }

  private async uninstall(name: TableName): Promise<void> {
    if (this.installed.delete(name))
      await this.duck.runRegardless(`drop view if exists ${name}; drop table if exists ${SHAPES}.${name}`);
  }
}
