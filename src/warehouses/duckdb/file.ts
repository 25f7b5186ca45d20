import { chmodSync, constants, existsSync, linkSync, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "../../collections.ts";
import { Duck } from "../../drivers/duckdb/duck.ts";
import { codeOf, FatalError } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import { aside } from "../../ingest/stores/local.ts";
import { checkFormat, createLedger, LEDGER_SCHEMA, unusable } from "../../ledger/format.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { Access, WarehouseOptions } from "../warehouse.ts";
import { BASE_CATALOG, CATALOG, DuckConnection } from "./connection.ts";
import { FileLock } from "./lock.ts";
import { searchBaseLast } from "./overlay.ts";
import { answerToFileName } from "./own-name.ts";

/** So that users' own tools, which are older than this DuckDB, can open the file. */
export const STORAGE_VERSION = "v1.4.0";
const IDLE_MS = 150;
const QUIET_MS = 3000;
const HANDOVER_MS = 100;
const COPY = "_daybook_rewritten";

/** Where DuckDB keeps a database's log. It puts `.wal` before a `?`, even one in a folder's name. */
export function logPathOf(path: string): string {
  return path.replace(/\?|$/, ".wal$&");
}

/**
 * This process's one hold on a DuckDB file. Only one process can have the file, so it is let go when idle, and
 * between commits when another command asks. Nothing else in the process may open the file while it is held: closing any
 * handle on it would silently drop the lock. So its environments, which attach it too, take turns with it and each other.
 */
export class DuckFile {
  private readonly path: string;
  private readonly lock: FileLock;
  private readonly mutex = new Mutex();
  /** For an environment: the file that it overlays. */
  private readonly base: DuckFile | undefined;
  /** The environment that has this file attached, if one has. */
  private guest: DuckFile | undefined;
  private connection: DuckConnection | undefined;
  private held: Pick<Access, "write"> | undefined;
  private idle: NodeJS.Timeout | undefined;

  constructor(path: string, base?: DuckFile) {
    this.path = path;
    this.lock = new FileLock(path);
    this.base = base;
  }

  use<T>(access: Access, options: WarehouseOptions, action: (connection: DuckConnection) => Promise<T>): Promise<T> {
    return this.inTurn(async (base) => {
      clearTimeout(this.idle);
      this.connection ??= new DuckConnection(await Duck.create(), this.base !== undefined);
      const { connection } = this;
      try {
        if (this.held !== undefined) await this.lock.giveWay(() => this.release());
        if (base?.guest === this) await base.lock.giveWay(() => this.leaveBase());
        if (this.held === undefined || (access.write && !(this.held.write && connection.hasLedger)))
          await this.take(connection, access, options);
        if (base !== undefined && base.guest !== this) await this.enter(base, connection, access, options);
        connection.duck.obey(access.signal);
        return await action(connection).finally(() => connection.duck.obey(undefined));
      } catch (error) {
        const fault = asFatal(error);
        if (fault instanceof FatalError) this.discard();
        throw fault;
      } finally {
        await this.connection?.dropLargeTemps();
        this.idle = setTimeout(() => void this.inTurn(() => this.rest()), IDLE_MS).unref();
      }
    }, access.signal);
  }

  /** Lets the file go first, which leaves it whole, with no log beside it. */
  copyTo(path: string): Promise<void> {
    return this.inTurn(async () => {
      await this.release();
      if (existsSync(this.path)) await copyFile(this.path, path, constants.COPYFILE_FICLONE);
    });
  }

  /** Puts a copy in the file's place. That has none of its free blocks, in which deleted rows linger. */
  rewrite(options: WarehouseOptions, signal: AbortSignal | undefined): Promise<void> {
    return this.use({ write: true, signal }, options, (connection) =>
      aside(this.path, async (path) => {
        const own = quoteName(connection.database);
        await connection.run(
          `checkpoint ${own}; attach ${quoteText(path)} as ${COPY} (type duckdb, storage_version '${STORAGE_VERSION}')`,
        );
        try {
          await connection.run(`copy from database ${own} to ${COPY}; checkpoint ${COPY}`);
          chmodSync(path, statSync(this.path).mode);
          renameSync(path, this.path);
          // Both stay locked for a moment, or a process that has just opened the old one would go on to write there.
          await sleep(HANDOVER_MS);
          await this.release();
        } finally {
          await this.connection?.duck.runRegardless(`detach ${COPY}`);
          rmSync(logPathOf(path), { force: true });
        }
      }),
    );
  }

  close(): Promise<void> {
    return this.inTurn(async () => {
      clearTimeout(this.idle);
      await this.release();
      this.discard();
    });
  }

  /** `action` is given the base, if there is such a file, and then has that to itself too. */
  private inTurn<T>(action: (base: DuckFile | undefined) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const { base } = this;
    return this.mutex.run(
      () =>
        base !== undefined && (base.guest === this || existsSync(base.path))
          ? base.mutex.run(() => action(base), signal)
          : action(undefined),
      signal,
    );
  }

  private async enter(
    base: DuckFile,
    connection: DuckConnection,
    { signal }: Access,
    options: WarehouseOptions,
  ): Promise<void> {
    await base.release();
    await base.guest?.leaveBase();
    await base.lock.attach(connection.duck, BASE_CATALOG, { write: false, signal }, options);
    base.guest = this;
    connection.baseDatabase = BASE_CATALOG;
    connection.baseDatabase = await answerToFileName(connection.duck, BASE_CATALOG, base.path);
    await searchBaseLast(connection, this.held);
  }

  private async leaveBase(): Promise<void> {
    if (this.base?.guest !== this) return;
    this.base.guest = undefined;
    const own = quoteName(this.held === undefined ? "memory" : (this.connection?.database ?? ""));
    await this.connection?.duck
      .runRegardless(`use ${own}; detach ${quoteName(this.connection.baseDatabase)}`)
      .catch(() => this.discard());
  }

  /** Lets the file go, and after a longer quiet the engine too, which gives its memory back. */
  private async rest(): Promise<void> {
    await this.release();
    clearTimeout(this.idle);
    this.idle = setTimeout(() => void this.close(), QUIET_MS).unref();
  }

  private discard(): void {
    this.connection?.duck.close();
    this.connection = undefined;
    this.held = undefined;
    if (this.base?.guest === this) this.base.guest = undefined;
  }

  private async release(): Promise<void> {
    await this.leaveBase();
    if (this.held === undefined) return;
    this.held = undefined;
    try {
      await this.connection?.keyHashes.forgetAll();
      await this.connection?.run(`use memory; detach ${quoteName(this.connection.database)}`);
    } catch {
      // What was committed is in the log, even if the checkpoint on the way out fails.
      this.discard();
    }
  }

  /** Made aside and then linked, so that a crash cannot leave half a file, nor a race two. */
  private async create(connection: DuckConnection): Promise<void> {
    await aside(this.path, async (path) => {
      await connection.run(
        `attach ${quoteText(path)} as ${CATALOG} (type duckdb, storage_version '${STORAGE_VERSION}'); use ${CATALOG}`,
      );
      await connection.transaction(() => createLedger(connection));
      await connection.run(`checkpoint; use memory; detach ${CATALOG}`);
      try {
        linkSync(path, this.path);
      } catch (error) {
        // Some file systems have no links.
        if (codeOf(error) !== "EEXIST" && !existsSync(this.path)) renameSync(path, this.path);
      }
    });
  }

  private async take(connection: DuckConnection, access: Access, options: WarehouseOptions): Promise<void> {
    await this.release();
    await this.guest?.leaveBase();
    connection.hasLedger = false;
    connection.database = CATALOG;
    if (access.write && this.path.includes("?")) mkdirSync(dirname(logPathOf(this.path)), { recursive: true });
    if (!existsSync(this.path)) {
      if (!access.write) return;
      await this.create(connection);
    }
    await this.lock.attach(connection.duck, CATALOG, access, options);
    this.held = { write: access.write };
    await connection.run(`use ${CATALOG}`);
    const schemas = await connection.rows<{ name: string }>(
      `select distinct schema_name as name from duckdb_tables() where database_name = '${CATALOG}'`,
    );
    try {
      if (this.base === undefined) connection.database = await answerToFileName(connection.duck, CATALOG, this.path);
      if (connection.database !== CATALOG) await connection.run(`use ${quoteName(connection.database)}`);
      if (schemas.some(({ name }) => name === LEDGER_SCHEMA)) await checkFormat(connection, this.path);
      else if (schemas.length > 0 && !options.adopt) {
        throw unusable(
          this.path,
          "has tables and no ledger, so it is not Daybook's",
          "Name another --warehouse, or pass --adopt once to share this one.",
        );
      } else if (access.write) await connection.transaction(() => createLedger(connection));
      else return;
    } catch (error) {
      await connection.run("pragma disable_checkpoint_on_shutdown");
      throw error;
    }
    connection.hasLedger = true;
  }
}
