import {
  constants,
  existsSync,
  linkSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "../../collections.ts";
import { Duck } from "../../drivers/duckdb/duck.ts";
import { codeOf, FatalError, messageOf } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import { aside } from "../../ingest/stores/local.ts";
import { checkFormat, createLedger, LEDGER_SCHEMA, unusable } from "../../ledger/format.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { formatLength } from "../../time/duration.ts";
import type { Access, WarehouseOptions } from "../warehouse.ts";
import { CATALOG, DuckConnection } from "./connection.ts";
import { answerToFileName } from "./own-name.ts";

/** So that users' own tools, which are older than this DuckDB, can open the file. */
export const STORAGE_VERSION = "v1.4.0";
const IDLE_MS = 150;
const QUIET_MS = 3000;
const POLL_MS = 20;
/** The least that a turn lasts, so that two busy commands do not spend their time handing over. */
const TURN_MS = 300;

/** Where DuckDB keeps a database's log. It puts `.wal` before a `?`, even one in a folder's name. */
export function logPathOf(path: string): string {
  return path.replace(/\?|$/, ".wal$&");
}

function describeHolder(lockError: string): string {
  const [, program, pid] = /held in (.+?) \(PID (\d+)\)/.exec(lockError) ?? [];
  if (pid === undefined) return "another process";
  try {
    return `process ${pid} (${readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").slice(0, 3).join(" ").replace(/\s+/g, " ").trim().slice(0, 120)})`;
  } catch {
    return `process ${pid} (${program})`;
  }
}

/**
 * This process's one hold on a DuckDB file. Only one process can have the file, so it is let go when idle, and
 * between commits when another command asks by touching `<file>.wait`. Nothing else in the process may open the
 * file while it is held: closing any handle on it would silently drop the lock.
 */
export class DuckFile {
  private readonly path: string;
  private readonly waitPath: string;
  private readonly mutex = new Mutex();
  private connection: DuckConnection | undefined;
  private held: { readonly write: boolean; readonly sinceMs: number } | undefined;
  private idle: NodeJS.Timeout | undefined;

  constructor(path: string) {
    this.path = path;
    this.waitPath = `${path}.wait`;
  }

  use<T>(access: Access, options: WarehouseOptions, action: (connection: DuckConnection) => Promise<T>): Promise<T> {
    return this.mutex.run(async () => {
      clearTimeout(this.idle);
      this.connection ??= new DuckConnection(await Duck.create());
      const { connection } = this;
      try {
        await this.giveWay();
        if (this.held === undefined || (access.write && !(this.held.write && connection.hasLedger)))
          await this.take(connection, access, options);
        connection.duck.obey(access.signal);
        return await action(connection).finally(() => connection.duck.obey(undefined));
      } catch (error) {
        const fault = asFatal(error);
        if (fault instanceof FatalError) this.discard();
        throw fault;
      } finally {
        await this.connection?.dropLargeTemps();
        this.idle = setTimeout(() => void this.mutex.run(() => this.rest()), IDLE_MS).unref();
      }
    }, access.signal);
  }

  /** Lets the file go first, which leaves it whole, with no log beside it. */
  copyTo(path: string): Promise<void> {
    return this.mutex.run(async () => {
      await this.release();
      if (existsSync(this.path)) await copyFile(this.path, path, constants.COPYFILE_FICLONE);
    });
  }

  close(): Promise<void> {
    return this.mutex.run(async () => {
      clearTimeout(this.idle);
      await this.release();
      this.discard();
    });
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
  }

  private async release(): Promise<void> {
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

  private isAskedFor(): boolean {
    return Math.abs(Date.now() - (statSync(this.waitPath, { throwIfNoEntry: false })?.mtimeMs ?? 0)) < 1000;
  }

  private async giveWay(): Promise<void> {
    if (this.held === undefined || performance.now() - this.held.sinceMs < TURN_MS || !this.isAskedFor()) return;
    await this.release();
    for (let polls = 0; polls < 15 && this.isAskedFor(); polls++) await sleep(POLL_MS);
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
    connection.hasLedger = false;
    connection.database = CATALOG;
    if (access.write && this.path.includes("?")) mkdirSync(dirname(logPathOf(this.path)), { recursive: true });
    if (!existsSync(this.path)) {
      if (!access.write) return;
      await this.create(connection);
    }
    await this.attach(connection, access, options);
    this.held = { write: access.write, sinceMs: performance.now() };
    const schemas = await connection.rows<{ name: string }>(
      `select distinct schema_name as name from duckdb_tables() where database_name = '${CATALOG}'`,
    );
    try {
      await answerToFileName(connection, this.path, schemas);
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

  private async attach(
    connection: DuckConnection,
    { write, signal }: Access,
    options: WarehouseOptions,
  ): Promise<void> {
    const startedMs = performance.now();
    let isTold = false;
    for (let polls = 0; ; polls++) {
      try {
        await connection.run(
          `attach ${quoteText(this.path)} as ${CATALOG} (type duckdb${write ? "" : ", read_only"}); use ${CATALOG}`,
        );
        if (polls > 0) this.ask(false);
        return;
      } catch (error) {
        const text = messageOf(error);
        if (asFatal(error) !== error && !/Corrupt/.test(text)) throw error;
        if (!/Could not set lock|used by another process/.test(text)) {
          throw unusable(
            this.path,
            `cannot be opened as a DuckDB database (${text.split("\n")[0]})`,
            "Restore it from a backup, or name another --warehouse.",
          );
        }
        const waitedMs = performance.now() - startedMs;
        const limit = formatLength(options.lockTimeoutMs);
        if (waitedMs >= options.lockTimeoutMs || signal?.aborted) this.ask(false);
        signal?.throwIfAborted();
        if (waitedMs >= options.lockTimeoutMs) {
          const message = `${this.path} is held by ${describeHolder(text)}, and was not let go within ${limit}.`;
          throw new FatalError({
            code: "warehouse_busy",
            message,
            hint: "Close that program, or wait longer with --lock-timeout.",
          });
        }
        if (!isTold && waitedMs > 2 * TURN_MS)
          options.onWait(`Waiting up to ${limit} for ${this.path}, which is held by ${describeHolder(text)}.`);
        isTold ||= waitedMs > 2 * TURN_MS;
        this.ask(true);
        await sleep(POLL_MS);
      }
    }
  }

  private ask(wanted: boolean): void {
    try {
      if (wanted) writeFileSync(this.waitPath, String(process.pid));
      else rmSync(this.waitPath, { force: true });
    } catch {
      // A reader may have no right to write here. It then waits until the holder is idle.
    }
  }
}
