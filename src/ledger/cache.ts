import { cached, groupBy } from "../collections.ts";
import { shortHash } from "../hash.ts";
import { quoteText } from "../sql/text.ts";
import { CompactedRange, type CompactedRecord } from "./compacted.ts";
import type { LedgerConnection } from "./connection.ts";
import { Ledger } from "./ledger.ts";
import { type DefinitionHashes, rehashDefinitions } from "./migrations.ts";
import { READERS } from "./notes.ts";
import type { Entry, StepRecord } from "./records.ts";
import { ENTRY_TEXTS, hasTextsApart, NOTE_APART } from "./samples.ts";
import type { StepEntries } from "./step-entries.ts";
import { parseStoredName, type StepId } from "./step-id.ts";

export interface Stamp {
  /** Counts commits. */
  readonly version: number;
  /** Counts the commits that removed entries, which a reader cannot learn of by version. */
  readonly generation: number;
}

const UNWRITTEN: Stamp = { version: 0, generation: 0 };

/** How far memory has caught up with one pipeline's rows in the ledger's tables. */
export interface CachedPipeline {
  readonly name: string;
  readonly ledger: Ledger;
  readonly steps: Set<DefinitionHashes>;
  stamp: Stamp;
  /** Steps whose entries differ in memory from what is stored, until the next write. */
  rehashed: readonly StepId[];
}

/** One warehouse's ledger in memory, which all the pipelines of a command share. */
export class LedgerCache {
  /** Grows whenever anything in it changes. */
  revision = 0;
  /** When it last took in what others have written, by `performance.now()`. */
  readAtMs: number = Number.NEGATIVE_INFINITY;
  isMigrated = false;
  private readonly shared = new Ledger();
  private readonly pipelines = new Map<string, CachedPipeline>();

  /** From now on the pipeline's rows are kept up to date. */
  pipeline(name: string): CachedPipeline {
    return cached(this.pipelines, name, () => ({
      name,
      ledger: new Ledger(this.shared.records, this.shared.entries),
      steps: new Set(),
      stamp: UNWRITTEN,
      rehashed: [],
    }));
  }

  /** Has the next look read everything afresh, as after a rename, which gives entries other hashes. */
  invalidate(): void {
    for (const pipeline of this.pipelines.values()) pipeline.stamp = { version: -1, generation: -1 };
  }

  /** Takes in what other processes have written. `known` has the stamps that need not be read. */
  async refresh(connection: LedgerConnection, known: ReadonlyMap<string, Stamp> = new Map()): Promise<void> {
    const { size } = this.pipelines;
    this.readAtMs = performance.now();
    const rows =
      !connection.hasLedger || size === known.size
        ? []
        : await connection.ledger.rows<Stamp & { pipeline: string }>(
            `select * from ${connection.ledgerSchema}.pipelines`,
          );
    const stamps = new Map([...rows.map((row) => [row.pipeline, row] as const), ...known]);
    const behind = [...this.pipelines.values()].flatMap((pipeline): [CachedPipeline, Stamp][] => {
      const { version, generation } = stamps.get(pipeline.name) ?? UNWRITTEN;
      const isCurrent = version === pipeline.stamp.version && generation === pipeline.stamp.generation;
      return isCurrent ? [] : [[pipeline, { version, generation }]];
    });
    if (behind.length === 0) return;
    await this.catchUp(connection, behind);
    for (const [{ ledger }] of behind) for (const reader of ledger.note(READERS) ?? []) this.pipeline(reader);
    if (this.pipelines.size > size) await this.refresh(connection, known);
  }

  private async catchUp(connection: LedgerConnection, behind: readonly [CachedPipeline, Stamp][]): Promise<void> {
    const schema = connection.ledgerSchema;
    const sinceOf = ({ stamp }: CachedPipeline, next: Stamp): number =>
      next.generation === stamp.generation && next.version > stamp.version ? stamp.version : 0;
    const among = (some: readonly [CachedPipeline, Stamp][]): string =>
      `pipeline in (${some.map(([{ name }]) => quoteText(name)).join(", ")})`;
    const isNew = [...groupBy(behind, (each) => sinceOf(...each))].map(
      ([since, some]) => `${among(some)} and version > ${since}`,
    );
    // One statement, so that it is one moment's ledger. Entries come joined, which parses far quicker than rows.
    const parts = !connection.hasLedger
      ? []
      : await connection.ledger.rows<{ pipeline: string; kind: string; name: string; text: string }>(
          `select pipeline, 'entries' as kind, step as name, string_agg(entry, ',') as text from ${schema}.intervals
             where ${isNew.join(" or ")} group by pipeline, step
           union all select pipeline, 'record', step, record from ${schema}.steps where ${among(behind)}
           union all select pipeline, 'note', name, value from ${schema}.notes where ${among(behind)}`,
        );
    const samples = !parts.some(({ text }) => hasTextsApart(text))
      ? []
      : await connection.ledger.rows<{ id: string; texts: string }>(
          `select pipeline || ' ' || kind || ' ' || step || ' ' || start_ms as id, texts from ${schema}.samples
           where kind = 'note' and ${among(behind)} or kind = 'entry' and (${isNew.join(" or ")})`,
        );
    const texts = new Map(samples.map((each) => [each.id, each.texts]));
    const partsOf = groupBy(parts, ({ pipeline }) => pipeline);
    for (const [pipeline, stamp] of behind) {
      const { ledger } = pipeline;
      for (const steps of sinceOf(pipeline, stamp) > 0 ? [ledger.records] : [ledger.records, ledger.entries])
        for (const id of steps.keys()) if (id.pipeline === pipeline.name) steps.delete(id);
      ledger.noteTexts.clear();
      for (const { kind, name, text } of partsOf.get(pipeline.name) ?? []) {
        const apart = (what: string, startMs: number): string | undefined =>
          texts.get(`${pipeline.name} ${what} ${name} ${startMs}`);
        if (kind === "note") {
          const note = text === NOTE_APART ? apart("note", 0) : text;
          if (note !== undefined) ledger.noteTexts.set(name, note);
        } else if (kind === "record") ledger.records.set(parseStoredName(pipeline.name, name), JSON.parse(text));
        else
          putRows(ledger.writable(parseStoredName(pipeline.name, name)), JSON.parse(`[${text}]`), (startMs) =>
            apart("entry", startMs),
          );
      }
      pipeline.rehashed = rehashDefinitions(ledger, [...pipeline.steps]);
      pipeline.stamp = stamp;
    }
    this.revision++;
  }
}

function putRows(
  entries: StepEntries,
  rows: readonly (Entry | CompactedRecord)[],
  textsAt: (startMs: number) => string | undefined,
): void {
  for (const row of rows) if (!("packed" in row)) entries.put(ENTRY_TEXTS.join(row, textsAt(row.startMs)));
  entries.putCompacted(rows.flatMap((row) => ("packed" in row ? new CompactedRange(row) : [])));
}

/** It changes whenever any pipeline's entries or tables have, and not for a note alone. */
export async function stampOfWork(connection: LedgerConnection): Promise<string> {
  if (!connection.hasLedger) return "";
  const rows = await connection.ledger.rows<{ text: string }>(
    // A warehouse that was built again can have the same versions, so the entries themselves count.
    `select step || ' ' || md5(string_agg(entry, '' order by start_ms)) as text from ${connection.ledgerSchema}.intervals group by pipeline, step
     union all select record from ${connection.ledgerSchema}.steps order by 1`,
  );
  return shortHash(JSON.stringify(rows));
}

/** Every step's record, those of pipelines that this command knows nothing of too. */
export async function allRecords(
  connection: Pick<LedgerConnection, "ledger" | "ledgerSchema">,
): Promise<[StepId, StepRecord][]> {
  const rows = await connection.ledger.rows<{ pipeline: string; step: string; record: string }>(
    `select * from ${connection.ledgerSchema}.steps`,
  );
  return rows.map(({ pipeline, step, record }) => [parseStoredName(pipeline, step), JSON.parse(record)]);
}
