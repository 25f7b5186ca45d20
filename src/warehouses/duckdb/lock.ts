import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { FatalError, messageOf } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import { unusable } from "../../ledger/format.ts";
import { quoteText } from "../../sql/text.ts";
import { formatLength } from "../../time/duration.ts";
import type { Access, WarehouseOptions } from "../warehouse.ts";

const POLL_MS = 20;
/** The least that a turn lasts, so that two busy commands do not spend their time handing over. */
const TURN_MS = 300;

function describeHolder(lockError: string): string {
  const [, program, pid] = /held in (.+?) \(PID (\d+)\)/.exec(lockError) ?? [];
  if (pid === undefined) return "another process";
  try {
    return `process ${pid} (${readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").slice(0, 3).join(" ").replace(/\s+/g, " ").trim().slice(0, 120)})`;
  } catch {
    return `process ${pid} (${program})`;
  }
}

/** DuckDB's lock on a file, which one process has at a time. Another asks for it by touching `<file>.wait`. */
export class FileLock {
  readonly path: string;
  private readonly waitPath: string;
  private takenMs = 0;

  constructor(path: string) {
    this.path = path;
    this.waitPath = `${path}.wait`;
  }

  /** For its holder: has `release` let the file go if another command has asked, and waits until that one has it. */
  async giveWay(release: () => Promise<void>): Promise<void> {
    if (performance.now() - this.takenMs < TURN_MS || !this.isAskedFor()) return;
    await release();
    for (let polls = 0; polls < 15 && this.isAskedFor(); polls++) await sleep(POLL_MS);
  }

  async attach(duck: Duck, database: string, { write, signal }: Access, options: WarehouseOptions): Promise<void> {
    const startedMs = performance.now();
    let isTold = false;
    for (let polls = 0; ; polls++) {
      try {
        await duck.run(`attach ${quoteText(this.path)} as ${database} (type duckdb${write ? "" : ", read_only"})`);
        this.takenMs = performance.now();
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

  private isAskedFor(): boolean {
    return Math.abs(Date.now() - (statSync(this.waitPath, { throwIfNoEntry: false })?.mtimeMs ?? 0)) < 1000;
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
