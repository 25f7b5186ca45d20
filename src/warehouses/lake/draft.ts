// The lake at one moment, with what one transaction has read from it and changed in it. Nothing here is seen by others.

import { randomUUID } from "node:crypto";
import { rmSync, statSync } from "node:fs";
import { cached } from "../../collections.ts";
import { failure } from "../../errors.ts";
import { scratchPath } from "../../scratch.ts";
import type { CatalogTables, Pointers, View } from "./catalog-tables.ts";
import { lostFile, withLocalFiles } from "./storage.ts";
import { asStored, type DataFile, type LakeTable, partsOf, type TableName } from "./table.ts";

/** Says whether any of some files may have rows that a statement asked for. */
export type Reading = (files: readonly DataFile[]) => boolean | Promise<boolean>;

export class Draft {
  readonly pointers: Pointers;
  /** What it has changed. One that it has dropped is `undefined`. */
  readonly tables: Map<TableName, LakeTable | undefined> = new Map();
  readonly views: Map<TableName, View | undefined> = new Map();
  /** Every table and view that it has named, with the rows that it asked for. */
  readonly reads: Map<TableName, Reading[]> = new Map();
  /** Those that it has made, dropped, altered or copied. Any other change to one of them is a conflict. */
  readonly exclusive: Set<TableName> = new Set();
  /** Its new files of rows, with their paths on this machine. */
  readonly written: Map<string, string> = new Map();
  /** Temporary tables that its checks at the commit need. */
  readonly temps: string[] = [];
  private readonly catalog: CatalogTables;
  private readonly atStart = new Map<TableName, LakeTable>();
  private readonly scratch: string[] = [];

  constructor(catalog: CatalogTables, pointers: Pointers) {
    this.catalog = catalog;
    this.pointers = pointers;
  }

  get hasChanges(): boolean {
    return this.tables.size + this.views.size > 0;
  }

  /** Of its tables and its views. */
  names(): TableName[] {
    const there = <T>(stored: ReadonlyMap<TableName, string>, own: ReadonlyMap<TableName, T>): TableName[] =>
      [...new Set([...stored.keys(), ...own.keys()])].filter((name) => !own.has(name) || own.get(name) !== undefined);
    return [...there(this.pointers.tables, this.tables), ...there(this.pointers.views, this.views)];
  }

  view(name: TableName): View | undefined {
    const text = this.pointers.views.get(name);
    return this.views.has(name) ? this.views.get(name) : text === undefined ? undefined : JSON.parse(text);
  }

  async table(name: TableName): Promise<LakeTable | undefined> {
    return this.tables.has(name) ? this.tables.get(name) : this.tableAtStart(name);
  }

  async tableAtStart(name: TableName): Promise<LakeTable | undefined> {
    const location = this.pointers.tables.get(name);
    if (location !== undefined && !this.atStart.has(name))
      this.atStart.set(name, asStored(await this.catalog.load(name, location)));
    return this.atStart.get(name);
  }

  async neededTable(name: TableName): Promise<LakeTable> {
    const table = await this.table(name);
    if (table !== undefined) return table;
    throw failure("no_table", `The lake has no table ${partsOf(name).join(".")}.`, "Run again.");
  }

  /** With no `reading`, only its columns were used. */
  noteRead(name: TableName, reading?: Reading): void {
    if (this.pointers.ambiguous.has(name))
      throw failure(
        "bad_lake",
        `Several of the lake's tables are named ${partsOf(name).join(".")}, but for letter case.`,
        "Rename one.",
      );
    const own = cached(this.reads, name, () => []);
    if (reading !== undefined) own.push(reading);
  }

  /** A path that lasts as long as the draft. */
  path(): string {
    this.scratch.push(scratchPath(".parquet"));
    return this.scratch.at(-1) as string;
  }

  /** Gives the location that a file on this machine is to have in a table. */
  adopt({ folder }: LakeTable, path: string): string {
    const location = `${folder}/data/${randomUUID()}.parquet`;
    this.written.set(location, path);
    return location;
  }

  /** Gives `action` the path on this machine of each of the files and their deletes. */
  withPaths<T>(files: readonly DataFile[], action: (pathOf: (location: string) => string) => Promise<T>): Promise<T> {
    const stored = files
      .flatMap(({ file, deletes }) => [file, ...deletes])
      .filter(({ location }) => !this.written.has(location));
    return withLocalFiles(
      stored.map(({ location }) => location),
      (paths) => {
        const pathOf = (location: string): string => this.written.get(location) ?? (paths.get(location) as string);
        const cut = stored.find(({ location, bytes }) => statSync(pathOf(location)).size < bytes);
        if (cut !== undefined) throw lostFile(cut.location, "the end of ");
        return action(pathOf);
      },
    );
  }

  close(): void {
    for (const path of this.scratch.splice(0)) rmSync(path, { force: true, recursive: true });
  }
}
