// Puts a draft in the lake. All that takes time is done by `prepare`, before the lock, and again under it only if a table has moved.

import { inParallel } from "../../collections.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import { codeOf } from "../../errors.ts";
import type { CatalogTables, Pointers } from "./catalog-tables.ts";
import { namesToCheck, rebase } from "./checks.ts";
import type { Draft } from "./draft.ts";
import { claimFiles, recordFiles } from "./file-records.ts";
import { AT_ONCE, upload, writeLakeFile } from "./storage.ts";
import type { StoredTable } from "./stored.ts";
import { isOwnFile, type TableName } from "./table.ts";
import { locationsOf, nextVersion } from "./versions.ts";

/** Who writes, and through what. */
export interface Writer {
  readonly id: string;
  /** The lake's own folder. */
  readonly root: string;
  /** As `homeOf` gives it. */
  readonly home: string;
  readonly catalog: CatalogTables;
  session(): Session;
  /** A session that is in no transaction, since a file's record must outlast a rollback. */
  outside(): Promise<Session>;
}

interface Prepared {
  readonly basis: Pointers;
  readonly versions: ReadonlyMap<TableName, StoredTable | undefined>;
  /** The files that its tables have. */
  readonly live: ReadonlySet<string>;
  readonly ended: readonly string[];
}

export class Commit {
  readonly draft: Draft;
  private readonly writer: Writer;
  private readonly wasLocked: boolean;
  /** The files that are on record as this writer's. */
  private readonly recorded = new Set<string>();
  private prepared: Prepared | undefined;

  constructor(writer: Writer, draft: Draft, wasLocked: boolean) {
    this.writer = writer;
    this.draft = draft;
    this.wasLocked = wasLocked;
  }

  /** Checks the draft against the lake as it is now, and writes all its files. */
  async prepare(): Promise<Prepared> {
    const { draft, writer } = this;
    const names = namesToCheck(draft, this.wasLocked);
    const basis = names.length === 0 ? draft.pointers : await writer.catalog.pointers();
    const isAsPrepared = (name: TableName): boolean =>
      (["tables", "views"] as const).every((kind) => basis[kind].get(name) === this.prepared?.basis[kind].get(name));
    if (this.prepared !== undefined && names.every(isAsPrepared)) return this.prepared;

    const versions = new Map<TableName, StoredTable | undefined>();
    const [before, live, metadata] = [[] as string[][], new Set<string>(), new Map<string, Buffer>()];
    for (const [name, table] of await rebase(writer.catalog, draft, names, basis)) {
      const [pointer, next] = [basis.tables.get(name), table && (await nextVersion(table))];
      if (pointer === undefined && next === undefined) continue;
      versions.set(name, next?.table);
      // A table that has lost its metadata can still be dropped.
      const unlessLost = (error: unknown): string[] | Promise<never> =>
        codeOf(error) === "lost_file" ? [] : Promise.reject(error);
      if (pointer !== undefined)
        before.push(await writer.catalog.load(name, pointer).then(locationsOf).catch(unlessLost));
      for (const location of next ? await locationsOf(next.table) : []) live.add(location);
      for (const [location, bytes] of next?.files ?? []) metadata.set(location, bytes);
    }
    const rows = [...draft.written].filter(([location]) => live.has(location) && !this.recorded.has(location));
    const fresh = [...rows, ...metadata];
    for (const [location] of fresh) this.recorded.add(location);
    if (fresh.length > 0)
      await recordFiles(
        await writer.outside(),
        fresh.map(([location]) => location),
        writer.id,
      );
    await inParallel(fresh, AT_ONCE, ([location, content]) =>
      typeof content === "string" ? upload(location, content) : writeLakeFile(location, content),
    );
    // A file elsewhere was put in the table by someone else, and is theirs to remove.
    const ended = before.flat().filter((location) => !live.has(location) && isOwnFile(writer.root, location));
    this.prepared = { basis, versions, live, ended };
    return this.prepared;
  }

  /** Inside the ledger's transaction. */
  async apply(): Promise<void> {
    const { catalog, id, session } = this.writer;
    const { basis, versions, live, ended } = await this.prepare();
    for (const name of [...versions.keys()].sort())
      await catalog.swap(name, basis.tables.get(name), versions.get(name)?.location);
    for (const [name, view] of this.draft.views) await catalog.putView(name, view);
    await claimFiles(
      session(),
      [...this.recorded].filter((location) => live.has(location)),
      id,
    );
    await recordFiles(session(), [...ended, ...[...this.recorded].filter((location) => !live.has(location))]);
  }

  /** Once the transaction has committed. */
  succeed(): void {
    for (const [name, table] of this.prepared?.versions ?? []) if (table) this.writer.catalog.remember(name, table);
    this.recorded.clear();
  }

  /** Leaves what was not committed to the sweeper, which also finds it if this fails, and spares any file that a table has after all. */
  async close(): Promise<void> {
    this.draft.close();
    if (this.recorded.size === 0) return;
    await this.writer
      .outside()
      .then((session) => recordFiles(session, [...this.recorded]))
      .catch(() => undefined);
  }
}
