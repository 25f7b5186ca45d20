// A pipeline's record of what is sealed and what has expired. It lies beside the extracts, and is an input as they are. Only its owner
// changes it, inside a transaction of the ledger, so writers take turns.

import { randomUUID } from "node:crypto";
import { failure, present } from "../errors.ts";
import { shortHash } from "../hash.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import { readDocument, writeDocument } from "../ingest/stores/documents.ts";
import type { Stat } from "../ingest/stores/store.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { jsonNote, type Note, textNote } from "../ledger/notes.ts";
import type { Transaction } from "../ledger/transaction.ts";
import type { Fate } from "../plan/fates.ts";
import type { PipelineSettings, Step } from "../project/step.ts";
import { escapeGlob } from "../project/template/escape.ts";
import { lostRecord, recordsFolderOf, shownFrom } from "./place.ts";

interface Stored {
  /** Counts its changes. */
  readonly number: number;
  /** Tells it from another that was begun elsewhere. */
  readonly id?: string;
  /** A hash of each var, as its owner last had them. */
  readonly vars?: Readonly<Record<string, string>>;
  readonly steps: Readonly<Record<string, Fate>>;
}

/** The number of the record that the ledger has followed. */
export const FOLLOWED: Note<number> = jsonNote("lifecycle");

/** The id of the record that the warehouse has written, or has been let follow. */
export const TRUSTED: Note<string> = textNote("lifecycle record");

function hashesOfVars({ vars }: PipelineSettings): Record<string, string> {
  return Object.fromEntries(Object.entries(vars).map(([name, value]) => [name, shortHash(JSON.stringify([value]))]));
}

const NOTHING: Stored = { number: 0, steps: {} };
const parsed = new Map<string, { readonly stamp: string; readonly stored: Stored }>();

export class LifecycleRecord {
  readonly pipeline: PipelineSettings;
  private readonly folder: string;
  private stored: Stored = NOTHING;

  private constructor(pipeline: PipelineSettings) {
    this.pipeline = pipeline;
    this.folder = recordsFolderOf(pipeline);
  }

  static async of(pipeline: PipelineSettings): Promise<LifecycleRecord> {
    const record = new LifecycleRecord(pipeline);
    const { location } = record;
    const stat = await (await storeOf(location)).stat(location);
    if (stat === undefined) return record;
    if (parsed.get(location)?.stamp !== stat.stamp) {
      const stored = await readDocument<Stored>(location).catch(() => undefined);
      if (!stored?.steps || !(stored.number > 0)) throw record.lost();
      parsed.set(location, { stamp: stat.stamp, stored });
    }
    record.stored = present(parsed.get(location), "the record").stored;
    return record;
  }

  get number(): number {
    return this.stored.number;
  }

  get id(): string | undefined {
    return this.stored.id;
  }

  /** A var that has another value now than its rows were sealed or given up with. */
  get otherVar(): string | undefined {
    const [now, then = now] = [hashesOfVars(this.pipeline), this.stored.vars];
    return Object.keys({ ...then, ...now }).find((name) => now[name] !== then[name]);
  }

  /** A renamed step has the fate of its earlier name. */
  fateOf({ name, options: { was = name } }: Pick<Step, "name" | "options">): Fate | undefined {
    const { steps } = this.stored;
    return Object.hasOwn(steps, was) ? steps[was] : Object.hasOwn(steps, name) ? steps[name] : undefined;
  }

  /** The fates that are none of these steps', by name. */
  fatesBeyond(steps: readonly Step[]): [string, Fate][] {
    const names = new Set(steps.flatMap(({ name, options }) => [name, options.was]));
    return Object.entries(this.stored.steps).filter(([name]) => !names.has(name));
  }

  isUnderOldName({ options: { was } }: Step): boolean {
    return was !== undefined && Object.hasOwn(this.stored.steps, was);
  }

  /** Throws if the ledger, or the sealed rows, show that there was a later one. */
  async demandWhole(ledger: Ledger): Promise<this> {
    // One that only passed by another warehouse's record has nothing of it.
    const least = ledger.note(TRUSTED) === undefined ? 0 : (ledger.note(FOLLOWED) ?? 0);
    if (this.number < least || (this.number === 0 && (await this.savedRows()).length > 0)) throw this.lost();
    const shown = shownFrom(this.pipeline, this.location);
    if (this.id !== undefined && (ledger.note(TRUSTED) ?? this.id) !== this.id)
      throw failure(
        "broken_record",
        `${shown} is not the record of what is sealed and what has expired that this warehouse has followed.`,
        "Run where that record is. For several machines, keep it where all can reach it, with the pipeline's `records`.",
      );
    const usual =
      this.number === 0 &&
      this.pipeline.records &&
      (await LifecycleRecord.of({ ...this.pipeline, records: undefined }));
    if (usual && usual.number > 0)
      throw failure(
        "broken_record",
        `\`records\` has no ${shown}, and ${shownFrom(this.pipeline, usual.location)} has what was sealed or has expired.`,
        "Move that there, with sealed.rows beside it.",
      );
    return this;
  }

  /** With no `fate`, the step is struck from it. */
  async put({ name, options: { was } }: Pick<Step, "name" | "options">, fate: Fate | undefined): Promise<void> {
    const others = Object.entries(this.stored.steps).filter(([each]) => each !== name && each !== was);
    const stored = {
      number: this.number + 1,
      id: this.id ?? randomUUID(),
      vars: hashesOfVars(this.pipeline),
      steps: { ...Object.fromEntries(others), ...(fate && { [name]: fate }) },
    };
    await writeDocument(this.location, stored);
    this.stored = stored;
  }

  /** The same for a change that the transaction makes in the ledger too. */
  async putFollowed(
    transaction: Transaction,
    step: Pick<Step, "name" | "options">,
    fate: Fate | undefined,
  ): Promise<void> {
    const isFollowed = (transaction.note(FOLLOWED) ?? 0) === this.number;
    await this.put(step, fate);
    if (isFollowed) transaction.setNote(FOLLOWED, this.number);
    transaction.setNote(TRUSTED, this.id);
  }

  /** Where the rows of a seal are. Seals with the same rows share a file. */
  locate(id: string): string {
    return `${this.folder}/sealed.rows/${id}.parquet`;
  }

  async removeUnusedRows(): Promise<void> {
    const seals = Object.values(this.stored.steps).flatMap((fate) => Object.values(fate.seals ?? {}));
    const used = new Set(seals.map(({ id }) => this.locate(id)));
    for (const { location } of await this.savedRows())
      if (!used.has(location)) await (await storeOf(location)).remove(location);
  }

  async savedRows(): Promise<Stat[]> {
    return (await storeOf(this.folder)).match(`${escapeGlob(this.folder)}/sealed.rows/*.parquet`, new Map());
  }

  private get location(): string {
    return `${this.folder}/lifecycle.json`;
  }

  private lost(): Error {
    return lostRecord(this.pipeline, this.location, "the record of what is sealed and what has expired");
  }
}
