// The draft that a connection's statements go to, and how it comes to be committed with the ledger.

import type { LedgerConnection, UnlockedWork } from "../../ledger/connection.ts";
import { LOCKS } from "../postgres/names.ts";
import { STALL_SECONDS } from "../postgres/stalls.ts";
import { Commit, type Writer } from "./commit.ts";
import { Conflict } from "./conflict.ts";
import { Draft } from "./draft.ts";
import type { Engine } from "./engine.ts";
import { report } from "./measures.ts";
import { Replay } from "./replay.ts";

/** After so many conflicts, work is done under the lock. */
const UNLOCKED_TRIES = 3;
/** Work under the ledger's lock shares this one, and upkeep takes it alone, so that upkeep never makes such work fail. */
const UPKEEP_LOCK = `${LOCKS}, 1`;

export class Transactions {
  isOpen = false;
  private readonly writer: Writer;
  private readonly postgres: LedgerConnection;
  private readonly engine: Engine;
  private commit: Commit | undefined;
  private replay: Replay | undefined;

  constructor(writer: Writer, postgres: LedgerConnection, engine: Engine) {
    this.writer = writer;
    this.postgres = postgres;
    this.engine = engine;
  }

  /** The tables are pinned when they are first needed, and so are never older than the ledger that was read before. */
  async draft(): Promise<Draft> {
    if (this.commit === undefined && this.isOpen)
      await this.writer.session().run(`select pg_advisory_xact_lock_shared(${UPKEEP_LOCK})`);
    this.commit ??= await this.begin(true);
    return this.commit.draft;
  }

  /** Outside any work, has the next statement see the tables as they then are. */
  async unpin(): Promise<void> {
    if (!this.isOpen && this.replay === undefined) await this.end();
  }

  /** Every call on the tables goes through here. */
  call<T>(call: readonly unknown[], isWrite: boolean, make: (draft: Draft) => Promise<T>): Promise<T> {
    const made = async (): Promise<T> => make(await this.draft());
    return this.replay === undefined ? made() : this.replay.answer(call, isWrite, made);
  }

  /** The same for one that changes tables, which outside a transaction gets its own. */
  edit<T>(call: readonly unknown[], make: (draft: Draft) => Promise<T>): Promise<T> {
    const made = (): Promise<T> => this.call(call, true, make);
    return this.replay === undefined ? this.transaction(made) : made();
  }

  async transaction<T>(action: () => Promise<T>): Promise<T> {
    if (this.isOpen) return action();
    await this.unpin();
    const { replay } = this;
    // The server cuts off a writer that falls silent under the lock, and this one is only busy.
    const pulse = setInterval(
      () =>
        this.writer
          .session()
          .run("select 1")
          .catch(() => undefined),
      STALL_SECONDS * 250,
    );
    const begunMs = performance.now();
    this.isOpen = true;
    try {
      const result = await this.postgres.transaction(async () => {
        replay?.rewind();
        const found = await action();
        replay?.finish();
        await this.commit?.apply();
        return found;
      });
      this.commit?.succeed();
      return result;
    } finally {
      clearInterval(pulse);
      if (this.commit?.draft.hasChanges) report({ lockedMs: performance.now() - begunMs });
      this.isOpen = false;
      await this.unpin();
    }
  }

  async unlocked<T>(work: UnlockedWork<T>): Promise<T> {
    for (let tries = 0; tries < UNLOCKED_TRIES && !this.isOpen; tries++) {
      await this.end();
      const replay = new Replay();
      this.replay = replay;
      try {
        this.commit = await this.postgres.transaction(async () => {
          await this.writer.session().run("set transaction isolation level repeatable read");
          await work.look();
          return this.begin(false);
        });
        await work.compute();
        await this.commit.prepare();
        return await work.commit();
      } catch (error) {
        const conflict = replay.conflict ?? error;
        if (!(conflict instanceof Conflict)) throw error;
        report({ conflict: conflict.reason });
      } finally {
        this.replay = undefined;
        await this.end();
      }
    }
    return work.commit();
  }

  /** For upkeep, which changes no row and can wait for another day. Says whether it was committed. */
  async tryOnce(work: (draft: Draft) => Promise<void>): Promise<boolean> {
    await this.end();
    const commit = await this.begin(false);
    this.commit = commit;
    try {
      await work(commit.draft);
      if (!commit.draft.hasChanges) return true;
      await commit.prepare();
      await this.postgres.transaction(async () => {
        const [lock] = await this.writer.session().rows(`select pg_try_advisory_xact_lock(${UPKEEP_LOCK}) as "isHeld"`);
        if (!lock?.isHeld) throw new Conflict("another is at work under the lock");
        await commit.apply();
      });
      commit.succeed();
      return true;
    } catch (error) {
      if (error instanceof Conflict) return false;
      throw error;
    } finally {
      await this.end();
    }
  }

  private async begin(isLocked: boolean): Promise<Commit> {
    const { catalog } = this.writer;
    return new Commit(this.writer, new Draft(catalog, await catalog.pointers()), isLocked);
  }

  private async end(): Promise<void> {
    const { commit } = this;
    this.commit = undefined;
    for (const name of commit?.draft.temps ?? []) await this.engine.duck.runRegardless(`drop table if exists ${name}`);
    await commit?.close();
  }
}
