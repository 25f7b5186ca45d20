import { chunks, runsOf } from "../collections.ts";
import { spansOf } from "../sql/clauses.ts";
import { quoteText } from "../sql/text.ts";
import type { Interval } from "../time/interval.ts";
import type { Stamp } from "./cache.ts";
import type { LedgerConnection, PlainValue } from "./connection.ts";
import type { Attempt } from "./records.ts";
import { ATTEMPT_TEXTS, ENTRY_TEXTS, hasTextsApart, NOTE_APART } from "./samples.ts";
import { type StepId, storedName } from "./step-id.ts";
import type { Transaction } from "./transaction.ts";

const ATTEMPT_ROWS = { attempts: "true", samples: "kind = 'attempt'" };

/** One pipeline's rows in the ledger's tables. */
export class PipelineRows {
  readonly pipeline: string;
  private readonly mine: string;

  constructor(pipeline: string) {
    this.pipeline = pipeline;
    this.mine = `pipeline = ${quoteText(pipeline)}`;
  }

  /** Locks the pipeline's row until the transaction ends, and gives the stamp that the commit will have. */
  async lock(connection: LedgerConnection): Promise<Stamp> {
    const bump = `update ${connection.ledgerSchema}.pipelines set version = version + 1 where ${this.mine} returning version, generation`;
    const [stamp] = await connection.ledger.rows<Stamp>(bump);
    if (stamp !== undefined) return stamp;
    // There is no row of its own to wait on yet, so first writers wait on the format's.
    await connection.ledger.run(`update ${connection.ledgerSchema}.format set version = version`);
    await connection.ledger.run(
      `insert into ${connection.ledgerSchema}.pipelines select ${quoteText(this.pipeline)}, 0, 0 where not exists (select 1 from ${connection.ledgerSchema}.pipelines where ${this.mine})`,
    );
    return this.lock(connection);
  }

  /** Writes its share of a transaction. Notes and attempts belong to the pipeline that made it, which `isAuthor` says this is. */
  async write(connection: LedgerConnection, transaction: Transaction, stamp: Stamp, isAuthor: boolean): Promise<Stamp> {
    const { pipeline } = this;
    const { changed, committed } = transaction;
    const isOwn = (id: StepId): boolean => id.pipeline === pipeline;
    const rowOf = (step: string, startMs: number, state: string, text: string): PlainValue[] => [
      pipeline,
      step,
      startMs,
      state,
      stamp.version,
      text,
    ];
    const rows: PlainValue[][] = [];
    const outdated: string[] = [];
    const samples: PlainValue[][] = [];
    const outdatedSamples: string[] = [];
    let removes = false;
    for (const [id, starts] of [...changed.entries].filter(([each]) => isOwn(each))) {
      const stored = [...starts].filter((startMs) => committed.entry(id, startMs) !== undefined);
      for (const some of chunks(stored, 2000))
        outdated.push(`step = ${quoteText(storedName(id))} and start_ms in (${some.join(", ")})`);
      for (const startMs of starts) {
        const entry = transaction.entriesOf(id).loose.get(startMs);
        if (entry === undefined) {
          removes ||= transaction.entry(id, startMs) === undefined;
          continue;
        }
        const [text, texts] = ENTRY_TEXTS.split(entry);
        rows.push(rowOf(storedName(id), startMs, entry.state, text));
        if (texts !== undefined)
          samples.push([pipeline, storedName(id), startMs, "entry", stamp.version, entry.atMs, texts]);
      }
      for (const some of chunks(
        stored.filter((startMs) => ENTRY_TEXTS.areIn(committed.entriesOf(id).loose.get(startMs))),
        2000,
      ))
        outdatedSamples.push(
          `kind = 'entry' and step = ${quoteText(storedName(id))} and start_ms in (${some.join(", ")})`,
        );
    }
    for (const [id, compactedRanges] of [...transaction.packed].filter(([each]) => isOwn(each))) {
      for (const { startMs, endMs } of spansOf(compactedRanges))
        outdated.push(`step = ${quoteText(storedName(id))} and start_ms >= ${startMs} and start_ms < ${endMs}`);
      for (const { startMs, record } of compactedRanges)
        rows.push(rowOf(storedName(id), startMs, "packed", JSON.stringify(record)));
    }
    for (const some of chunks(outdated, 50)) await this.delete(connection, "intervals", some.join(" or "));
    await connection.ledger.append("intervals", rows);
    const records = [...changed.records]
      .filter(isOwn)
      .map((id) => [storedName(id), JSON.stringify(transaction.record(id))] as const);
    await this.writeNamed(connection, "steps", "step", records);
    if (isAuthor) {
      const notes = [...changed.notes].map(([name, { holdsSamples }]) => {
        const text = transaction.noteTexts.get(name);
        if (holdsSamples) outdatedSamples.push(`kind = 'note' and step = ${quoteText(name)}`);
        if (!holdsSamples || text === undefined) return [name, text] as const;
        samples.push([pipeline, name, 0, "note", stamp.version, 0, text]);
        return [name, NOTE_APART] as const;
      });
      await this.writeNamed(connection, "notes", "name", notes);
      // The column orders the attempts, so those of the steps that share a commit each get a number of their own.
      const attempts = runsOf(transaction.attempts, (a, b) => a.step === b.step).flatMap((own, at) =>
        own.map((each) => {
          const [[text, texts], version] = [ATTEMPT_TEXTS.split(each), stamp.version * 1000 + at];
          if (texts !== undefined)
            samples.push([pipeline, each.step, each.startMs, "attempt", version, each.atMs, texts]);
          return [pipeline, each.step, each.startMs, each.state, version, each.atMs, text];
        }),
      );
      await connection.ledger.append("attempts", attempts);
    }
    for (const some of chunks(outdatedSamples, 50)) await this.delete(connection, "samples", some.join(" or "));
    await connection.ledger.append("samples", samples);
    if (!removes) return stamp;
    await connection.ledger.run(
      `update ${connection.ledgerSchema}.pipelines set generation = generation + 1 where ${this.mine}`,
    );
    return { ...stamp, generation: stamp.generation + 1 };
  }

  /** Newest first. */
  async attempts(
    connection: LedgerConnection,
    filter: {
      steps: readonly string[];
      range: Interval;
      states: readonly Attempt["state"][];
      most: number;
      ended?: Interval;
    },
  ): Promise<Attempt[]> {
    if (!connection.hasLedger || filter.steps.length === 0) return [];
    const rows = await connection.ledger.rows<{ step: string; version: number; attempt: string }>(
      `select step, version, attempt from ${connection.ledgerSchema}.attempts where ${this.mine} and step in (${filter.steps.map(quoteText).join(", ")})
       and start_ms >= ${filter.range.startMs} and start_ms < ${filter.range.endMs} and state in (${filter.states.map(quoteText)})
       ${filter.ended ? `and at_ms >= ${filter.ended.startMs} and at_ms < ${filter.ended.endMs}` : ""}
       order by version desc, start_ms desc limit ${filter.most}`,
    );
    const versions = new Set(rows.flatMap(({ version, attempt }) => (hasTextsApart(attempt) ? version : [])));
    const samples =
      versions.size === 0
        ? []
        : await connection.ledger.rows<{ version: number; start_ms: number; texts: string }>(
            `select version, start_ms, texts from ${connection.ledgerSchema}.samples where ${this.mine} and kind = 'attempt' and version in (${[...versions].join(", ")})`,
          );
    const texts = new Map(samples.map((each) => [`${each.version} ${each.start_ms}`, each.texts]));
    return rows.map(({ step, version, attempt }) => {
      const stored = JSON.parse(attempt) as Attempt;
      return { ...ATTEMPT_TEXTS.join(stored, texts.get(`${version} ${stored.startMs}`)), step };
    });
  }

  /** Files a step's attempts under another name, or with none removes them. */
  async moveAttempts(connection: LedgerConnection, from: string, to: string | undefined): Promise<void> {
    for (const [table, where] of Object.entries(ATTEMPT_ROWS)) {
      const own = `${where} and step = ${quoteText(from)}`;
      if (to === undefined) await this.delete(connection, table, own);
      else
        await connection.ledger.run(
          `update ${connection.ledgerSchema}.${table} set step = ${quoteText(to)} where ${this.mine} and ${own}`,
        );
    }
  }

  /** Removes the writes of a rebuild that is given up. Its failures stay. */
  discardWrites(connection: LedgerConnection, step: string, sinceMs: number): Promise<unknown> {
    const where = `step = ${quoteText(step)} and state = 'done' and at_ms >= ${sinceMs} and attempt like '%"isInRebuild":true%'`;
    return this.delete(connection, "attempts", where);
  }

  async removeAttempts(connection: LedgerConnection, step: string, spans: readonly Interval[]): Promise<void> {
    const inside = spans.map(({ startMs, endMs }) => `start_ms >= ${startMs} and start_ms < ${endMs}`).join(" or ");
    for (const [table, where] of Object.entries(ATTEMPT_ROWS))
      await this.delete(connection, table, `${where} and step = ${quoteText(step)} and (${inside})`);
  }

  /** Removes all text that may quote rows. An older release's attempts have theirs in place, and so go whole. */
  async removeSamples(connection: LedgerConnection): Promise<void> {
    await this.delete(connection, "samples", "true");
    await this.delete(
      connection,
      "attempts",
      `(attempt like '%"error":"%' or attempt like '%"output":"%') and attempt not like '%${NOTE_APART}%'`,
    );
  }

  async pruneAttempts(connection: LedgerConnection, beforeMs: number): Promise<void> {
    for (const [table, where] of Object.entries(ATTEMPT_ROWS))
      await this.delete(connection, table, `${where} and at_ms < ${beforeMs}`);
  }

  private async delete(connection: LedgerConnection, table: string, where: string): Promise<void> {
    await connection.ledger.run(`delete from ${connection.ledgerSchema}.${table} where ${this.mine} and (${where})`);
  }

  private async writeNamed(
    connection: LedgerConnection,
    table: string,
    column: string,
    values: readonly (readonly [name: string, text: string | undefined])[],
  ): Promise<void> {
    if (values.length === 0) return;
    await this.delete(connection, table, `${column} in (${values.map(([name]) => quoteText(name)).join(", ")})`);
    await connection.ledger.append(
      table,
      values.flatMap(([name, text]) => (text === undefined ? [] : [[this.pipeline, name, text]])),
    );
  }
}
