// Changes to tables, as changes to a draft's files and layouts.

import { randomUUID } from "node:crypto";
import { sum } from "../../collections.ts";
import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import { failure, present } from "../../errors.ts";
import { LEDGER_SCHEMA } from "../../ledger/format.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { quoteName } from "../../sql/text.ts";
import type { ColumnChange, Deletion, RelationKind, TableEditor } from "../editor.ts";
import type { Draft } from "./draft.ts";
import type { Engine } from "./engine.ts";
import type { LakeFile } from "./iceberg/manifests.ts";
import { type LakeColumn, type Layout, widenedInPlace, withColumn, withNewColumn } from "./layout.ts";
import { adoptRows, copyTo, deletedIn, FILE, POSITION, rowsIn, writeDeletes } from "./parquet.ts";
import {
  dataFilesOf,
  filesOf,
  folderFor,
  isAtHome,
  type LakeTable,
  partsOf,
  type TableName,
  tableName,
  withFiles,
  withOwnDeletes,
} from "./table.ts";

const DELETED = "_daybook_deleted_positions";

export class LakeEditor implements TableEditor {
  private readonly engine: Engine;
  private readonly draft: Draft;
  private readonly home: string;

  constructor(engine: Engine, draft: Draft, home: string) {
    this.engine = engine;
    this.draft = draft;
    this.home = home;
  }

  async create(table: string, columns: readonly Column[]): Promise<void> {
    const name = this.vacant(table);
    const uuid = randomUUID();
    const folder = folderFor(this.home, name, uuid);
    const empty: Layout = {
      columns: [],
      lastId: partsOf(name)[0].endsWith(LEDGER_SCHEMA) ? await this.highestId() : 0,
    };
    const layout = columns.reduce((all, column) => withNewColumn(all, column), empty);
    this.define(name, { stored: undefined, uuid, folder, layout, added: [], removed: new Set() });
  }

  async drop(table: string, kind: RelationKind): Promise<void> {
    const name = tableName(table);
    if (!this.draft.names().includes(name)) return;
    if (kind === "view") this.draft.views.set(name, undefined);
    else this.define(name, undefined);
  }

  async rename(table: string, kind: RelationKind, to: string): Promise<void> {
    const name = tableName(table);
    if (name === tableName(to)) return;
    if (kind === "view") this.draft.views.set(this.vacant(to), this.draft.view(name));
    else this.define(this.vacant(to), await this.draft.neededTable(name));
    await this.drop(table, kind);
  }

  move(table: string, kind: RelationKind, to: string): Promise<void> {
    return this.rename(table, kind, to);
  }

  async alter(table: string, changes: readonly ColumnChange[]): Promise<void> {
    const name = tableName(table);
    const before = await this.draft.neededTable(name);
    let { layout } = before;
    /** SQL for the values of the columns whose files must be written again, by their new ids. */
    const converted = new Map<number, string>();
    const formerName = ({ id }: LakeColumn): string | undefined =>
      before.layout.columns.find((each) => each.id === id)?.name;
    for (const change of changes) {
      if (change.is === "add") {
        layout = withNewColumn(layout, change.column);
        continue;
      }
      const old = present(
        columnNamed(layout.columns, change.is === "retype" ? change.column.name : change.name),
        "the column",
      );
      if (change.is === "drop") layout = { ...layout, columns: layout.columns.filter((each) => each !== old) };
      else if (change.is === "rename") layout = withColumn(layout, old, { name: change.to });
      else {
        const wider = change.keepsValues ? widenedInPlace(layout, old, change.column) : undefined;
        if (wider === undefined && change.keepsValues)
          converted.set(layout.lastId + 1, DUCKDB.retyped(quoteName(formerName(old) ?? ""), change.column.type));
        layout = wider ?? withNewColumn(layout, change.column, old);
      }
    }
    const altered = { ...before, layout };
    if (converted.size === 0) return this.define(name, altered);
    const values = layout.columns.map((column) => {
      const former = formerName(column);
      return converted.get(column.id) ?? (former === undefined ? "null" : quoteName(former));
    });
    const rewritten = await this.engine.running(this.draft, `from ${name}`, () => this.write(altered, values, name));
    this.define(name, withFiles(altered, rewritten, await filesOf(before)));
  }

  async comment(table: string, kind: RelationKind, column: string, text: string | undefined): Promise<void> {
    const name = tableName(table);
    if (kind === "view") {
      const view = present(this.draft.view(name), "the view");
      return void this.draft.views.set(name, { ...view, comments: { ...view.comments, [column]: text } });
    }
    const old = await this.draft.neededTable(name);
    const own = columnNamed(old.layout.columns, column);
    this.define(name, {
      ...old,
      layout: own === undefined ? { ...old.layout, comment: text } : withColumn(old.layout, own, { comment: text }),
    });
  }

  insert(table: string, columns: readonly (Column | string)[], select: string): Promise<number> {
    return this.engine.running(this.draft, select, () => this.load(table, columns, select));
  }

  /** The same for a SELECT that reads none of the lake's tables, or has been given their files. */
  async load(table: string, columns: readonly (Column | string)[], select: string): Promise<number> {
    const name = tableName(table);
    const old = await this.draft.neededTable(name);
    const given = columns.map((column) => {
      const wanted = typeof column === "string" ? column : column.name;
      const own = columnNamed(old.layout.columns, wanted);
      if (own !== undefined) return own;
      throw failure("no_column", `The table ${partsOf(name).join(".")} has no column "${wanted}".`, "Run again.");
    });
    const values = old.layout.columns.map((column) => (given.includes(column) ? `v${column.id}` : "null"));
    const files = await this.write(old, values, `(${select}) s (${given.map(({ id }) => `v${id}`)})`);
    this.change(name, old, files, []);
    return sum(files, ({ rows }) => rows);
  }

  async delete(table: string, rows: Deletion = { where: "true" }): Promise<void> {
    const { draft, engine } = this;
    const name = tableName(table);
    const old = await draft.neededTable(name);
    if (rows.where === "true" && rows.using === undefined) {
      draft.noteRead(name, (changed) => changed.length > 0);
      return this.change(name, old, [], await filesOf(old));
    }
    const from = (relation: string): string =>
      `${relation} t${rows.using ? `, ${rows.using}` : ""} where ${rows.where}`;
    const selection = await engine.select(draft, `select 1 from ${from(name)}`);
    const files = selection.get(name) ?? [];
    if (files.length === 0) return;
    await engine.reading(draft, selection, async (pathOf) => {
      const matching = `select distinct t.${FILE}, t.${POSITION} from ${from(`(${rowsIn(old.layout, files, pathOf, true)})`)}`;
      await engine.duck.run(`create or replace temp table ${DELETED} as ${matching}`);
      // A file keeps one file of deletes, which has the earlier ones too.
      const earlier = deletedIn(files, pathOf);
      if (earlier !== undefined)
        await engine.duck.run(
          `insert into ${DELETED} select distinct * from (${earlier}) where ${FILE} in (select ${FILE} from ${DELETED})`,
        );
    });
    const counts = await engine.duck.rows<{ at: number; n: number }>(
      `select ${FILE} as at, count(*) as n from ${DELETED} group by 1 order by 1`,
    );
    const [added, removed]: [LakeFile[], LakeFile[]] = [[], []];
    for (const { at, n } of counts) {
      const [file, ...deletes] = withOwnDeletes(present(files[at], "the file")) as [LakeFile, ...LakeFile[]];
      removed.push(...deletes);
      if (n === file.rows) removed.push(file);
      else
        added.push(await writeDeletes(engine.duck, draft, old, file, `select * from ${DELETED} where ${FILE} = ${at}`));
    }
    this.change(name, old, added, removed);
  }

  /** Tables with the same columns can have the same files, so no row is read. */
  async copyRows(from: string, to: string, columns: readonly Column[]): Promise<void> {
    const [source, target] = [
      await this.draft.neededTable(tableName(from)),
      await this.draft.neededTable(tableName(to)),
    ];
    const isAlike =
      source.layout.columns.length === target.layout.columns.length &&
      target.layout.columns.every(({ name, type }) =>
        source.layout.columns.some((each) => each.name === name && each.type === type),
      );
    const usedId = target.stored?.layout.lastId ?? 0;
    const fits = (column: LakeColumn): boolean =>
      column.id > usedId ||
      target.layout.columns.some(
        ({ id, name, stored }) =>
          JSON.stringify([id, name, stored]) === JSON.stringify([column.id, column.name, column.stored]),
      );
    if (!isAlike || !source.layout.columns.every(fits))
      return void (await this.insert(to, columns, `select ${nameList(columns)} from ${from}`));
    const layout = {
      ...target.layout,
      lastId: Math.max(source.layout.lastId, target.layout.lastId),
      columns: target.layout.columns.map(({ name, comment }) => ({
        ...(columnNamed(source.layout.columns, name) as LakeColumn),
        comment,
      })),
    };
    const files = await filesOf(source);
    this.draft.exclusive.add(tableName(from));
    this.define(tableName(to), {
      ...withFiles(
        target,
        files.map((file) => ({ ...file, origin: undefined })),
        [],
      ),
      layout,
    });
  }

  /** Writes the live rows of some of a table's files again, as few. It asks only that those files stay as they are. */
  async rewrite(name: TableName, locations: ReadonlySet<string>): Promise<void> {
    const { draft, engine } = this;
    const table = await draft.neededTable(name);
    const files = (await dataFilesOf(table)).filter(({ file }) => locations.has(file.location));
    const path = draft.path();
    const values = table.layout.columns.map((column) => quoteName(column.name));
    await draft.withPaths(files, (pathOf) =>
      engine.duck.run(copyTo(path, table.layout, values, `(${rowsIn(table.layout, files, pathOf)})`)),
    );
    this.change(
      name,
      { ...table, isCompacted: true },
      await adoptRows(engine.duck, draft, table, path),
      files.flatMap(withOwnDeletes),
    );
  }

  /** A rebuild's table takes its field ids from past this, so that its files can join the snapshots of the one that it replaces. */
  private async highestId(): Promise<number> {
    let highest = 0;
    for (const [name, location] of this.draft.pointers.tables)
      if (isAtHome(this.home, location))
        highest = Math.max(highest, (await this.draft.tableAtStart(name).catch(() => undefined))?.layout.lastId ?? 0);
    return highest;
  }

  private async write(table: LakeTable, values: readonly string[], from: string): Promise<LakeFile[]> {
    const { draft, engine } = this;
    const path = draft.path();
    const count = await engine.duck.run(copyTo(path, table.layout, values, from));
    return count === 0 ? [] : adoptRows(engine.duck, draft, table, path);
  }

  private change(name: TableName, table: LakeTable, added: readonly LakeFile[], removed: readonly LakeFile[]): void {
    this.draft.noteRead(name);
    if (added.length + removed.length > 0) this.draft.tables.set(name, withFiles(table, added, removed));
  }

  private define(name: TableName, table: LakeTable | undefined): void {
    this.draft.exclusive.add(name);
    this.draft.tables.set(name, table);
  }

  private vacant(table: string): TableName {
    const name = tableName(table);
    if (!this.draft.names().includes(name)) return name;
    throw failure(
      "foreign_table",
      `The lake already has ${partsOf(name).join(".")}.`,
      "Rename the step, or drop that table.",
    );
  }
}
