import { cached, sum } from "../collections.ts";
import type { LedgerConnection } from "./connection.ts";
import { LedgerEdit } from "./edit.ts";
import { isOlderFormat, migrate } from "./format.ts";
import { Ledger } from "./ledger.ts";
import { NOTES } from "./notes.ts";
import { PipelineRows, type Stamp } from "./pipeline-rows.ts";
import type { DefinitionHashes } from "./upgrade.ts";

export interface CommitObserver {
  /** The rows are in, and the ledger is about to be written. If it throws, nothing commits. */
  beforeWrite?(edit: LedgerEdit): void;
  afterCommit?(edit: LedgerEdit): void;
}

/** Another pipeline has begun to read this one, so its turn must be taken too. */
class MoreReaders extends Error {}

/** Keeps a pipeline's ledger in memory, in step with the warehouse, along with those of the pipelines that it reads or is read by. */
export class LedgerStore {
  readonly ledger: Ledger = new Ledger();
  /** The distributed run that its commits belong to. */
  runId: string | undefined;
  readonly own: PipelineRows;
  private readonly others = new Map<string, PipelineRows>();
  private readonly observers = new Set<CommitObserver>();
  private readonly steps: readonly DefinitionHashes[];
  private isMigrated = false;

  /** `steps` are the pipeline's own, and all that they read. */
  constructor(pipeline: string, steps: readonly DefinitionHashes[]) {
    this.steps = steps;
    this.own = new PipelineRows(pipeline, steps);
    for (const { id } of steps) this.rowsOf(id.pipeline);
  }

  /** Grows with every commit that it has taken in. */
  get version(): number {
    return this.own.stamp.version + sum(this.others.values(), ({ stamp }) => stamp.version);
  }

  /** Takes in what other processes have written. */
  async refresh(connection: LedgerConnection): Promise<Ledger> {
    await this.catchUp(connection, this.own, await this.own.readStamp(connection));
    for (const reader of this.readers) this.rowsOf(reader);
    for (const rows of this.others.values()) await this.catchUp(connection, rows, await rows.readStamp(connection));
    return this.ledger;
  }

  /**
   * Runs `action` and writes its edits, in one transaction. Updating the pipeline's row first makes commits take
   * turns, so `action` sees the ledger as it really is, and a stalled writer finds that it has been overtaken.
   * It may mark the pipelines that read this one, so it takes their turns too, in the order of their names.
   */
  async transact<T>(connection: LedgerConnection, action: (edit: LedgerEdit) => Promise<T>): Promise<T> {
    const mustMigrate = !this.isMigrated && (await isOlderFormat(connection));
    const turns = new Map<PipelineRows, Stamp>();
    const edit = new LedgerEdit(this.ledger, this.runId);
    let result: T;
    try {
      result = await connection.transaction(async () => {
        if (mustMigrate) await migrate(connection);
        await this.takeTurns(connection, turns);
        for (const id of [...turns.keys()].flatMap(({ renamed }) => renamed)) edit.rewrite(id);
        const value = await action(edit);
        for (const observer of this.observers) observer.beforeWrite?.(edit);
        for (const [rows, stamp] of turns)
          turns.set(rows, await rows.write(connection, edit, stamp, rows === this.own));
        return value;
      });
    } catch (error) {
      if (error instanceof MoreReaders) return this.transact(connection, action);
      throw error;
    }
    this.isMigrated = true;
    edit.apply();
    for (const [rows, stamp] of turns) Object.assign(rows, { stamp, renamed: [] });
    for (const observer of this.observers) observer.afterCommit?.(edit);
    return result;
  }

  /** Has the next look read its own pipeline's rows afresh, as after a rename, which gives its entries other hashes. */
  reload(): void {
    this.own.stamp = { version: -1, generation: -1 };
  }

  /** Has another pipeline's commits take this one's turn from now on, so that their marks reach it. */
  async subscribeTo(connection: LedgerConnection, upstream: string): Promise<void> {
    await new LedgerStore(upstream, []).transact(connection, async (edit) => {
      edit.setNote(NOTES.readers, [...new Set([...(edit.ledger.note(NOTES.readers) ?? []), this.own.pipeline])]);
    });
  }

  /** Has `observer` hear of this store's commits while `action` runs. */
  async observing<T>(observer: CommitObserver, action: () => Promise<T>): Promise<T> {
    this.observers.add(observer);
    return action().finally(() => this.observers.delete(observer));
  }

  private get readers(): readonly string[] {
    return this.ledger.note(NOTES.readers) ?? [];
  }

  private rowsOf(pipeline: string): PipelineRows {
    return pipeline === this.own.pipeline
      ? this.own
      : cached(this.others, pipeline, () => new PipelineRows(pipeline, this.steps));
  }

  private catchUp(connection: LedgerConnection, rows: PipelineRows, stamp: Stamp): Promise<void> {
    return rows.catchUp(connection, stamp, this.ledger, rows === this.own ? this.ledger.noteTexts : undefined);
  }

  private async takeTurns(connection: LedgerConnection, turns: Map<PipelineRows, Stamp>): Promise<void> {
    const names = [this.own.pipeline, ...this.readers].sort();
    for (const rows of names.map((name) => this.rowsOf(name))) turns.set(rows, await rows.takeTurn(connection));
    for (const rows of [this.own, ...this.others.values()]) {
      const taken = turns.get(rows);
      await this.catchUp(
        connection,
        rows,
        taken ? { ...taken, version: taken.version - 1 } : await rows.readStamp(connection),
      );
    }
    if (this.readers.some((name) => !names.includes(name))) throw new MoreReaders();
  }
}
