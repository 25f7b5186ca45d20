import { chunks } from "../collections.ts";
import { redact } from "../secrets.ts";
import { spansOf } from "../sql/clauses.ts";
import { quoteText } from "../sql/text.ts";
import { shortHash } from "../text.ts";
import type { Interval } from "../time/interval.ts";
import type { LedgerConnection } from "./connection.ts";
import type { LedgerEdit } from "./edit.ts";
import type { Ledger } from "./ledger.ts";
import type { Attempt, Entry, StepRecord } from "./records.ts";
import { parseStoredName, type StepId, storedName } from "./step-id.ts";
import type { StretchRecord } from "./stretch.ts";
import { Stretch } from "./stretch.ts";
import { type DefinitionHashes, rehashDefinitions } from "./upgrade.ts";

export interface Stamp {
  /** Counts commits. */
  readonly version: number;
  /** Counts the commits that removed entries, which a reader cannot learn of by version. */
  readonly generation: number;
}

const UNWRITTEN: Stamp = { version: 0, generation: 0 };

/** One pipeline's rows in the ledger's tables, and how far a `Ledger` in memory has caught up with them. */
export class PipelineRows {
  stamp: Stamp = UNWRITTEN;
  /** Steps whose entries differ in memory from what is stored, until the next write. */
  renamed: readonly StepId[] = [];
  readonly pipeline: string;
  private readonly mine: string;
  private readonly steps: readonly DefinitionHashes[];

  constructor(pipeline: string, steps: readonly DefinitionHashes[]) {
    this.pipeline = pipeline;
    this.mine = `pipeline = ${quoteText(pipeline)}`;
    this.steps = steps.filter(({ id }) => id.pipeline === pipeline);
  }

  async readStamp(connection: LedgerConnection): Promise<Stamp> {
    if (!connection.hasLedger) return UNWRITTEN;
    const [stamp = UNWRITTEN] = await connection.rows<Stamp>(
      `select version, generation from ${connection.ledgerSchema}.pipelines where ${this.mine}`,
    );
    return stamp;
  }

  async takeTurn(connection: LedgerConnection): Promise<Stamp> {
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

  /** `notes` takes its notes, where they are wanted. */
  async catchUp(
    connection: LedgerConnection,
    stamp: Stamp,
    ledger: Ledger,
    notes?: Map<string, string>,
  ): Promise<void> {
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
    for (const steps of isAhead ? [ledger.records] : [ledger.records, ledger.entries]) {
      for (const id of steps.keys()) if (id.pipeline === this.pipeline) steps.delete(id);
    }
    notes?.clear();
    for (const { kind, name, text } of parts) {
      if (kind === "record") ledger.records.set(parseStoredName(this.pipeline, name), JSON.parse(text) as StepRecord);
      else if (kind === "note") notes?.set(name, text);
      else {
        const id = parseStoredName(this.pipeline, name);
        const rows = JSON.parse(`[${text}]`) as (Entry | StretchRecord)[];
        for (const row of rows) if (!("packed" in row)) ledger.put(id, row);
        ledger.writable(id).putStretches(rows.flatMap((row) => ("packed" in row ? new Stretch(row) : [])));
      }
    }
    this.renamed = rehashDefinitions(ledger, this.steps);

    this.stamp = stamp;
  }

  /** Writes its share of an edit. Notes and attempts belong to the pipeline that made it, which `isAuthor` says this is. */
  async write(connection: LedgerConnection, edit: LedgerEdit, stamp: Stamp, isAuthor: boolean): Promise<Stamp> {
    const { pipeline, mine } = this;
    const rows: (string | number)[][] = [];
    let removes = false;
    for (const [id, entries] of edit.entries) {
      if (id.pipeline !== pipeline) continue;
      const stored = [...entries.keys()].filter((startMs) => edit.ledger.entry(id, startMs) !== undefined);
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
    for (const [id, stretches] of edit.stretches)
      if (id.pipeline === pipeline) await this.writeStretches(connection, id, stretches, stamp);
    await this.writeNamed(
      connection,
      "steps",
      "step",
      [...edit.records]
        .filter(([id]) => id.pipeline === pipeline)
        .map(([id, record]) => [storedName(id), record && JSON.stringify(record)]),
    );
    await this.writeNamed(connection, "notes", "name", isAuthor ? [...edit.noteTexts] : []);
    const hide = (text: string | undefined): string | undefined => text && redact(text);
    const attempts = (isAuthor ? edit.attempts : []).map((each) => ({
      ...each,
      error: hide(each.error),
      output: hide(each.output),
    }));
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

  /** Newest first. */
  async attempts(
    connection: LedgerConnection,
    filter: { steps: readonly string[]; range: Interval; onlyFailed: boolean; most: number },
  ): Promise<Attempt[]> {
    if (!connection.hasLedger || filter.steps.length === 0) return [];
    const rows = await connection.rows<{ step: string; attempt: string }>(
      `select step, attempt from ${connection.ledgerSchema}.attempts where ${this.mine} and step in (${filter.steps.map(quoteText).join(", ")})
       and start_ms >= ${filter.range.startMs} and start_ms < ${filter.range.endMs} ${filter.onlyFailed ? "and state = 'failed'" : ""}
       order by version desc, start_ms desc limit ${filter.most}`,
    );
    return rows.map((row) => ({ ...(JSON.parse(row.attempt) as Attempt), step: row.step }));
  }

  /** Files a step's attempts under another name, or with none removes them. */
  async moveAttempts(connection: LedgerConnection, from: string, to: string | undefined): Promise<void> {
    const [table, own] = [`${connection.ledgerSchema}.attempts`, `${this.mine} and step = ${quoteText(from)}`];
    await connection.run(
      to === undefined
        ? `delete from ${table} where ${own}`
        : `update ${table} set step = ${quoteText(to)} where ${own}`,
    );
  }

  async pruneAttempts(connection: LedgerConnection, beforeMs: number): Promise<void> {
    await connection.run(`delete from ${connection.ledgerSchema}.attempts where ${this.mine} and at_ms < ${beforeMs}`);
  }

  private async writeStretches(
    connection: LedgerConnection,
    id: StepId,
    stretches: readonly Stretch[],
    { version }: Stamp,
  ): Promise<void> {
    for (const spans of chunks(spansOf(stretches), 100)) {
      const covered = spans.map(({ startMs, endMs }) => `start_ms >= ${startMs} and start_ms < ${endMs}`);
      await connection.run(
        `delete from ${connection.ledgerSchema}.intervals where ${this.mine} and step = ${quoteText(storedName(id))} and (${covered.join(" or ")})`,
      );
    }
    await connection.append(
      "intervals",
      stretches.map(({ startMs, record }) => [
        this.pipeline,
        storedName(id),
        startMs,
        "packed",
        version,
        JSON.stringify(record),
      ]),
    );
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
}

/** It changes whenever any pipeline's entries or tables have, and not for a note alone. */
export async function stampOfWork(connection: LedgerConnection): Promise<string> {
  if (!connection.hasLedger) return "";
  const rows = await connection.rows<{ text: string }>(
    // A warehouse that was built again can have the same versions, so the entries themselves count.
    `select step || ' ' || md5(string_agg(entry, '' order by start_ms)) as text from ${connection.ledgerSchema}.intervals group by pipeline, step
     union all select record from ${connection.ledgerSchema}.steps order by 1`,
  );
  return shortHash(JSON.stringify(rows));
}
