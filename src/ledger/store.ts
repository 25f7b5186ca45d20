import { sum } from "../collections.ts";
import type { LedgerCache, Stamp } from "./cache.ts";
import type { LedgerConnection } from "./connection.ts";
import type { Ledger } from "./ledger.ts";
import { type DefinitionHashes, isOlderFormat, migrate } from "./migrations.ts";
import { READERS } from "./notes.ts";
import { PipelineRows } from "./pipeline-rows.ts";
import { ENTRY_TEXTS } from "./samples.ts";
import { Transaction } from "./transaction.ts";

export interface CommitObserver {
  /** The rows are in, and the ledger is about to be written. If it throws, nothing commits. */
  beforeWrite?(transaction: Transaction): void;
  afterCommit?(transaction: Transaction): void;
}

/** Another pipeline has begun to read this one, so it must be locked too. */
class MoreReaders extends Error {}

/** One pipeline's way to read and write the ledger. */
export class LedgerStore {
  readonly cache: LedgerCache;
  /** What has been committed. */
  readonly ledger: Ledger;
  /** The distributed run that its commits belong to. */
  runId: string | undefined;
  readonly own: PipelineRows;
  private readonly upstreams: ReadonlySet<string>;
  private readonly observers = new Set<CommitObserver>();

  /** `steps` are the pipeline's own, and all that they read. */
  constructor(pipeline: string, steps: readonly DefinitionHashes[], cache: LedgerCache) {
    this.cache = cache;
    this.own = new PipelineRows(pipeline);
    this.ledger = cache.pipeline(pipeline).ledger;
    this.upstreams = new Set(steps.map(({ id }) => id.pipeline));
    for (const step of steps) cache.pipeline(step.id.pipeline).steps.add(step);
  }

  /** Grows with every commit that it has taken in, of its own pipeline or of one that it reads or is read by. */
  get version(): number {
    return sum(new Set([...this.locked, ...this.upstreams]), (name) => this.cache.pipeline(name).stamp.version);
  }

  /** Takes in what other processes have written. */
  async refresh(connection: LedgerConnection): Promise<Ledger> {
    await this.cache.refresh(connection);
    return this.ledger;
  }

  /**
   * Runs `action` and writes its changes, in one transaction. Commits are serialized by a lock on the pipeline's row,
   * so `action` sees the ledger as it really is, and a stalled writer finds that it has been overtaken.
   */
  async transact<T>(connection: LedgerConnection, action: (transaction: Transaction) => Promise<T>): Promise<T> {
    const { cache } = this;
    const mustMigrate = !cache.isMigrated && (await isOlderFormat(connection));
    const stamps = new Map<string, Stamp>();
    const write = async (): Promise<[Transaction, T]> => {
      if (mustMigrate) await migrate(connection);
      await this.lock(connection, stamps);
      const transaction = new Transaction(this.ledger, this.runId);
      for (const name of stamps.keys()) for (const id of cache.pipeline(name).rehashed) transaction.rewrite(id);
      const result = await action(transaction);
      for (const observer of this.observers) observer.beforeWrite?.(transaction);
      for (const [name, stamp] of stamps)
        stamps.set(
          name,
          await new PipelineRows(name).write(connection, transaction, stamp, name === this.own.pipeline),
        );
      return [transaction, result];
    };
    const written = await connection.transaction(write).catch((error: unknown) => {
      if (!(error instanceof MoreReaders)) throw error;
    });
    if (written === undefined) return this.transact(connection, action);
    const [transaction, result] = written;
    cache.isMigrated = true;
    cache.revision++;
    for (const [name, stamp] of stamps) Object.assign(cache.pipeline(name), { stamp, rehashed: [] });
    transaction.apply();
    for (const observer of this.observers) observer.afterCommit?.(transaction);
    return result;
  }

  /**
   * The same for an `action` that changes nothing but its transaction and the tables, and so may be run more than once. A lake then
   * does its work before the lock.
   */
  transactUnlocked<T>(connection: LedgerConnection, action: (transaction: Transaction) => Promise<T>): Promise<T> {
    const commit = (): Promise<T> => this.transact(connection, action);
    const compute = (): Promise<T> => action(new Transaction(this.ledger, this.runId));
    return connection.unlocked?.({ look: () => this.refresh(connection), compute, commit }) ?? commit();
  }

  /** Has another pipeline's commits lock this one from now on, so that their marks reach it. */
  async subscribeTo(connection: LedgerConnection, upstream: string): Promise<void> {
    await new LedgerStore(upstream, [], this.cache).transact(connection, async (transaction) => {
      transaction.setNote(READERS, [...new Set([...(transaction.note(READERS) ?? []), this.own.pipeline])]);
    });
  }

  /** Empties its pipeline's `samples`. Its entries are written again, since other processes have their texts in memory. */
  async purgeSamples(connection: LedgerConnection, transaction: Transaction): Promise<void> {
    await this.own.removeSamples(connection);
    for (const [id, { loose }] of [...transaction.entries].filter(([each]) => each.pipeline === this.own.pipeline))
      for (const entry of [...loose.values()])
        if (ENTRY_TEXTS.areIn(entry)) transaction.put(id, ENTRY_TEXTS.purged(entry));
    transaction.afterCommit(() => this.cache.invalidate());
  }

  /** Has `observer` hear of this store's commits while `action` runs. */
  async observing<T>(observer: CommitObserver, action: () => Promise<T>): Promise<T> {
    this.observers.add(observer);
    return action().finally(() => this.observers.delete(observer));
  }

  /** A commit may mark the pipelines that read this one, so it locks them too, in the order of their names. */
  private get locked(): string[] {
    return [this.own.pipeline, ...(this.ledger.note(READERS) ?? [])].sort();
  }

  private async lock(connection: LedgerConnection, stamps: Map<string, Stamp>): Promise<void> {
    for (const name of this.locked)
      stamps.set(this.cache.pipeline(name).name, await new PipelineRows(name).lock(connection));
    const before = [...stamps].map(([name, stamp]) => [name, { ...stamp, version: stamp.version - 1 }] as const);
    await this.cache.refresh(connection, new Map(before));
    if (this.locked.some((name) => !stamps.has(name))) throw new MoreReaders();
  }
}
