import { cached, chunks } from "../collections.ts";
import { present } from "../errors.ts";
import { redact } from "../secrets.ts";
import { quoteText } from "../sql/text.ts";
import type { Interval } from "../time/interval.ts";
import type { LedgerConnection } from "./connection.ts";
import { LedgerEdit } from "./edit.ts";
import { isOlderFormat, migrate } from "./format.ts";
import { Ledger } from "./ledger.ts";
import type { Attempt, Entry, StepRecord } from "./records.ts";
import { parseStoredName, type StepId, storedName } from "./step-id.ts";
import { type DefinitionHashes, renameFormat1Definitions } from "./upgrade.ts";

interface Stamp {
  /** Counts commits. */
  readonly version: number;
  /** Counts the commits that removed entries, which a reader cannot learn of by version. */
  readonly generation: number;
}

const UNWRITTEN: Stamp = { version: 0, generation: 0 };

export interface CommitObserver {
  /** The rows are in, and the ledger is about to be written. If it throws, nothing commits. */
  beforeWrite?(edit: LedgerEdit): void;
  afterCommit?(edit: LedgerEdit): void;
}

/** Keeps one pipeline's ledger in memory, in step with the warehouse. */
export class LedgerStore {
  ledger: Ledger = new Ledger();

  /** The distributed run that its commits belong to. */
  runId: string | undefined;
  private readonly observers = new Set<CommitObserver>();
  private stamp = UNWRITTEN;
  private readonly pipeline: string;
  private readonly mine: string;
  private readonly steps: readonly DefinitionHashes[];
  /** Steps whose entries differ in memory from what is stored, until the next write. */
  private renamed: readonly StepId[] = [];
  private isMigrated = false;

  constructor(pipeline: string, steps: readonly DefinitionHashes[]) {
    this.steps = steps;
    this.pipeline = pipeline;
    this.mine = `pipeline = ${quoteText(pipeline)}`;
  }

  get version(): number {
    return this.stamp.version;
  }

  /** Takes in what other processes have written. */
  async refresh(connection: LedgerConnection): Promise<Ledger> {
    const [stamp = UNWRITTEN] = connection.hasLedger
      ? await connection.rows<Stamp>(
          `select version, generation from ${connection.ledgerSchema}.pipelines where ${this.mine}`,
        )
      : [];
    await this.catchUp(connection, stamp);
    return this.ledger;
  }

  /**
   * Runs `action` and writes its edits, in one transaction. Updating the pipeline's row first makes commits take
   * turns, so `action` sees the ledger as it really is, and a stalled writer finds that it has been overtaken.
   */
  async transact<T>(connection: LedgerConnection, action: (edit: LedgerEdit) => Promise<T>): Promise<T> {
    const mustMigrate = !this.isMigrated && (await isOlderFormat(connection));
    const [result, edit, stamp] = await connection.transaction(async () => {
      if (mustMigrate) await migrate(connection);
      const taken = await this.takeTurn(connection);
      await this.catchUp(connection, { ...taken, version: taken.version - 1 });
      const changes = new LedgerEdit(this.ledger, this.runId);
      for (const id of this.renamed) {
        changes.records.set(id, present(this.ledger.records.get(id), "the step's record"));
        for (const entry of this.ledger.entriesOf(id).values()) changes.put(id, entry);
      }
      const value = await action(changes);
      for (const observer of this.observers) observer.beforeWrite?.(changes);
      return [value, changes, await this.write(connection, changes, taken)] as const;
    });
    this.isMigrated = true;
    this.renamed = [];
    this.apply(edit);
    this.stamp = stamp;
    for (const observer of this.observers) observer.afterCommit?.(edit);
    return result;
  }

  /** Has `observer` hear of this store's commits while `action` runs. */
  async observing<T>(observer: CommitObserver, action: () => Promise<T>): Promise<T> {
    this.observers.add(observer);
    return action().finally(() => this.observers.delete(observer));
  }

  /** Newest first. */
  async attempts(
    connection: LedgerConnection,
    filter: { steps: readonly string[]; range: Interval; onlyFailed: boolean; most: number },
  ): Promise<Attempt[]> {
    if (!connection.hasLedger || filter.steps.length === 0) return [];
    const rows = await connection.rows<{ attempt: string }>(
      `select attempt from ${connection.ledgerSchema}.attempts where ${this.mine} and step in (${filter.steps.map(quoteText).join(", ")})
       and start_ms >= ${filter.range.startMs} and start_ms < ${filter.range.endMs} ${filter.onlyFailed ? "and state = 'failed'" : ""}
       order by version desc, start_ms desc limit ${filter.most}`,
    );
    return rows.map((row) => JSON.parse(row.attempt) as Attempt);
  }

  async pruneAttempts(connection: LedgerConnection, beforeMs: number): Promise<void> {
    await connection.run(`delete from ${connection.ledgerSchema}.attempts where ${this.mine} and at_ms < ${beforeMs}`);
  }

  private async takeTurn(connection: LedgerConnection): Promise<Stamp> {
    const bump = `update ${connection.ledgerSchema}.pipelines set version = version + 1 where ${this.mine} returning version, generation`;
    const [stamp] = await connection.rows<Stamp>(bump);
    if (stamp !== undefined) return stamp;
    // There is no row of its own to wait on yet, so first writers wait on the format's.
    await connection.run(`update ${connection.ledgerSchema}.format set version = version`);
    await connection.run(
      `insert into ${connection.ledgerSchema}.pipelines select ${quoteText(this.pipeline)}, 0, 0 where not exists (select 1 from ${connection.ledgerSchema}.pipelines where ${this.mine})`,
    );
    return this.takeTurn(connection);
  }

  private async catchUp(connection: LedgerConnection, stamp: Stamp): Promise<void> {
    if (stamp.version === this.stamp.version && stamp.generation === this.stamp.generation) return;
    const isAhead = stamp.generation === this.stamp.generation && stamp.version > this.stamp.version;
    // One statement, so that it is one moment's ledger. Entries come joined, which parses far quicker than rows.
    const parts = !connection.hasLedger
      ? []
      : await connection.rows<{ kind: string; name: string; text: string }>(
          `select 'entries' as kind, step as name, string_agg(entry, ',') as text from ${connection.ledgerSchema}.intervals
             where ${this.mine} and version > ${isAhead ? this.stamp.version : 0} group by step
           union all select 'record', step, record from ${connection.ledgerSchema}.steps where ${this.mine}
           union all select 'note', name, value from ${connection.ledgerSchema}.notes where ${this.mine}`,
        );
    const ledger = isAhead ? this.ledger : new Ledger();
    ledger.records.clear();
    ledger.noteTexts.clear();
    for (const { kind, name, text } of parts) {
      if (kind === "record") ledger.records.set(parseStoredName(this.pipeline, name), JSON.parse(text) as StepRecord);
      else if (kind === "note") ledger.noteTexts.set(name, text);
      else {
        const id = parseStoredName(this.pipeline, name);
        for (const entry of JSON.parse(`[${text}]`) as Entry[]) ledger.put(id, entry);
      }
    }
    this.renamed = renameFormat1Definitions(ledger, this.steps);
    this.ledger = ledger;
    this.stamp = stamp;
  }

  private async write(connection: LedgerConnection, edit: LedgerEdit, stamp: Stamp): Promise<Stamp> {
    const { pipeline, mine } = this;
    const rows: (string | number)[][] = [];
    let removes = false;
    for (const [id, entries] of edit.entries) {
      const stored = [...entries.keys()].filter((startMs) => this.ledger.entry(id, startMs) !== undefined);
      for (const some of chunks(stored, 2000)) {
        await connection.run(
          `delete from ${connection.ledgerSchema}.intervals where ${mine} and step = ${quoteText(storedName(id))} and start_ms in (${some.join(", ")})`,
        );
      }
      for (const entry of entries.values()) {
        if (entry === null) removes = true;
        else rows.push([pipeline, storedName(id), entry.startMs, entry.state, stamp.version, JSON.stringify(entry)]);
      }
    }
    await connection.append("intervals", rows);
    await this.writeNamed(
      connection,
      "steps",
      "step",
      [...edit.records].map(([id, record]) => [storedName(id), record && JSON.stringify(record)]),
    );
    await this.writeNamed(connection, "notes", "name", [...edit.noteTexts]);
    const hide = (text: string | undefined): string | undefined => text && redact(text);
    const attempts = edit.attempts.map((each) => ({ ...each, error: hide(each.error), output: hide(each.output) }));
    await connection.append(
      "attempts",
      attempts.map((each) => [
        pipeline,
        each.step,
        each.startMs,
        each.state,
        stamp.version,
        each.atMs,
        JSON.stringify(each),
      ]),
    );
    if (!removes) return stamp;
    await connection.run(`update ${connection.ledgerSchema}.pipelines set generation = generation + 1 where ${mine}`);
    return { ...stamp, generation: stamp.generation + 1 };
  }

  private async writeNamed(
    connection: LedgerConnection,
    table: string,
    column: string,
    values: [string, string | null][],
  ): Promise<void> {
    if (values.length === 0) return;
    await connection.run(
      `delete from ${connection.ledgerSchema}.${table} where ${this.mine} and ${column} in (${values.map(([name]) => quoteText(name)).join(", ")})`,
    );
    await connection.append(
      table,
      values.filter(([, value]) => value !== null).map((pair) => [this.pipeline, ...pair]),
    );
  }

  private apply(edit: LedgerEdit): void {
    const { ledger } = this;
    const assign = <K, V>(target: Map<K, V>, changes: Map<K, V | null>): void => {
      for (const [id, value] of changes) {
        if (value === null) target.delete(id);
        else target.set(id, value);
      }
    };
    for (const [id, entries] of edit.entries)
      assign(
        cached(ledger.entries, id, () => new Map<number, Entry>()),
        entries,
      );
    assign(ledger.records, edit.records);
    assign(ledger.noteTexts, edit.noteTexts);
  }
}
