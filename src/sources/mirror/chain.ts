// A mirror's record: one link for each read of its origin, which names the copy of what differed.

import { posix } from "node:path";
import { cached, groupBy } from "../../collections.ts";
import { codeOf, failure, messageOf, present, refusal } from "../../errors.ts";
import { createDocument } from "../../ingest/stores/documents.ts";
import type { Stat } from "../../ingest/stores/store.ts";
import type { Entry } from "../../ledger/records.ts";
import { dueCount } from "../../plan/due.ts";
import type { FoundFile, Input } from "../../project/source.ts";
import type { Step } from "../../project/step.ts";
import type { Column } from "../../sql/column.ts";
import { type Interval, OPENING_MS, startsInside } from "../../time/interval.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import { Chain } from "../chain.ts";
import { withHash } from "../listing.ts";
import { hasOwnersAccess } from "../owners/access.ts";
import type { Question, RequestRecord } from "../owners/requests.ts";
import { requestMatcher } from "../owners/requests.ts";
import type { Actor } from "../source.ts";
import { faultyInputs, type Look } from "../source.ts";

export const CHAIN_FOLDER = "chain";
export const SKIPPED = ".skipped.json";

/** A file beside the links. Its name has a random part, so that two writers never write the same one. */
export interface ChainFile {
  readonly name: string;
  readonly size: number;
  readonly hash: string;
}

export interface Mark {
  /** When the read began. */
  readonly atMs: number;
  /** A hash of all that decided its rows. A read of only what changed builds on none that differs in this. */
  readonly basis: string;
  readonly isPartial: boolean;
}

export interface MirrorLink {
  /** The start of the newest interval that was due, or null if none was. */
  readonly interval: string | null;
  /** Its copy fills the opening interval instead. */
  readonly isOpening: boolean;
  /** The name of the copy before. */
  readonly previous: string | null;
  readonly copy: ChainFile;
  /** Each key's fingerprint after this read. It only saves time, and may be removed. */
  readonly summary?: ChainFile | undefined;
  /** Absent in a link of an earlier release. */
  readonly request?: RequestRecord | undefined;
  /** Present if its origin can be asked for only what changed. */
  readonly mark?: Mark | undefined;
  /** It was read in another mirror's snapshot, ahead of its own turn. */
  readonly isAhead?: true | undefined;
  readonly key: readonly string[];
  readonly columns: readonly Column[];
  /** How many the origin had, and how many keys the copy has. */
  readonly rows: number;
  readonly differing: number;
}

function isLink(value: unknown): boolean {
  const { interval, copy, key, columns, rows } = value as MirrorLink;
  const isDated = interval === null || !Number.isNaN(Date.parse(interval));
  return isDated && /^[\w-]+\.parquet$/.test(copy.name) && key.length > 0 && columns.length > 0 && rows >= 0;
}

/** One look at a mirror's chain. */
export class MirrorChain {
  readonly record: Chain<MirrorLink>;
  links: readonly MirrorLink[] = [];
  /** The names of the documents that say that a read was skipped. */
  private skips = new Set<string>();
  private readonly step: Step;
  private stats = new Map<string, Stat>();

  private constructor(step: Step, record: Chain<MirrorLink>) {
    this.step = step;
    this.record = record;
  }

  static async of(step: Step, warehouse: Warehouse): Promise<MirrorChain> {
    return new MirrorChain(step, await Chain.of(step, CHAIN_FOLDER, warehouse, isLink));
  }

  private async answersOther(links: readonly MirrorLink[], question: Question): Promise<boolean> {
    const request = links.at(-1)?.request;
    return (
      request !== undefined && !(requestMatcher(this.step, question)(request) && (await hasOwnersAccess(this.step)))
    );
  }

  /** A chain is the mirror's past, so one that another request made is taken only by a warehouse that has loaded from it. */
  async refuseOthers(entries: readonly Entry[], question: Question): Promise<void> {
    this.record.leaveFork();
    const links = await this.record.read();
    const loaded = new Set(entries.flatMap(({ built }) => built?.files ?? []).map(({ hash }) => hash));
    if (!(await this.answersOther(links, question)) || links.some(({ copy }) => loaded.has(copy.hash))) return;
    throw refusal(
      "not_owner",
      `The chain of "${this.step.name}" was read with another request, or with other environment values, than this warehouse has.`,
      `If it is not this origin's past, move ${this.record.place} away. If it is, replay it first, with the vars that made it and those variables unset.`,
    );
  }

  /** Fails with the code `broken_record` unless it is whole, and has every copy that `entries` have loaded. */
  async look(entries: readonly Entry[], question: Question): Promise<this> {
    const loaded = entries.flatMap(({ built }) => built?.files ?? []);
    this.links = await this.record.read();
    // Another warehouse's reads answer another request, so this one takes no more of them than it has.
    if (this.record.isBorrowed && (await this.answersOther(this.links, question))) {
      const names = new Set(loaded.map(({ name }) => posix.basename(name)));
      this.links = this.links.slice(0, this.links.findLastIndex(({ copy }) => names.has(copy.name)) + 1);
    }
    this.stats = await this.record.files("*.parquet");
    this.skips = new Set((await this.record.files(`*${SKIPPED}`)).keys());
    const broken = (what: string): Error => failure("broken_record", what);
    for (const [at, { copy, previous }] of this.links.entries()) {
      // The link after a revision may have been on its way before that.
      if (
        previous !== (this.links[at - 1]?.copy.name ?? null) &&
        (at === 0 || at !== this.record.revision.links.length)
      )
        throw broken(`${this.show(copy)} does not follow the copy before it`);
      if (this.statOf(copy) === undefined)
        throw broken(`${this.show(copy)} is ${this.stats.has(copy.name) ? "damaged" : "gone"}`);
    }
    // Only a skip puts a copy in a later interval than it was read for.
    const unskipped = new Map(this.links.filter((link) => !this.isSkipped(link)).map((link) => [link.copy.name, link]));
    for (const { startMs, built } of entries)
      for (const { name } of built?.files ?? []) {
        const link = unskipped.get(posix.basename(name));
        if (link?.interval && Date.parse(link.interval) < startMs)
          throw broken(`${this.show(link.copy)}${SKIPPED}, the record that this read was skipped, is gone`);
      }
    // By content, so that the chain may be moved.
    const known = new Set(this.links.map(({ copy }) => copy.hash));
    const stray = loaded.find(({ name, hash }) => !known.has(hash) && !this.wasRevised(name));
    if (stray !== undefined)
      throw broken(
        `${this.record.place} ${this.links.length === 0 ? "is gone" : `has no link for ${stray.name}, which is loaded`}`,
      );
    return this;
  }

  /** Whether a copy's name is among those of the links that a revision has replaced. */
  wasRevised(name: string): boolean {
    return Number.parseInt(posix.basename(name), 10) <= this.record.revision.replaces;
  }

  locate({ name }: Pick<ChainFile, "name">): string {
    return this.stats.get(name)?.location ?? this.record.locate(name);
  }

  show(file: ChainFile): string {
    return this.record.show(this.locate(file));
  }

  /** Absent unless the file is there, with the size that it was saved with. */
  statOf(file: ChainFile): Stat | undefined {
    const stat = this.stats.get(file.name);
    return stat?.size === file.size ? stat : undefined;
  }

  /** The start of the interval that a link was read for. */
  readFor({ interval }: MirrorLink): number {
    return interval === null ? OPENING_MS : this.step.grid.holding(Date.parse(interval)).startMs;
  }

  /** The start of the interval that a link's rows belong to, unless it was skipped. */
  homeOf(link: MirrorLink): number {
    return link.isOpening || (this.step.hasHistory && link.previous === null) ? OPENING_MS : this.readFor(link);
  }

  isSkipped({ copy }: MirrorLink): boolean {
    return this.skips.has(copy.name + SKIPPED);
  }

  /** A copy has only what differs from the read before, so that of a skipped read goes with the next, and until then nowhere. */
  linksByInterval(): Map<number, MirrorLink[]> {
    const found = new Map<number, MirrorLink[]>();
    const waiting: MirrorLink[] = [];
    for (const link of this.links) {
      waiting.push(link);
      if (!this.isSkipped(link)) cached(found, this.homeOf(link), () => []).push(...waiting.splice(0));
    }
    return found;
  }

  /** The start of the newest interval that is due. */
  newestMs(nowMs: number): number {
    const due = dueCount(this.step, nowMs);
    return due === 0 ? OPENING_MS : this.step.grid.at(due - 1).startMs;
  }

  /** A `--now` in the past would otherwise stop its reads without a word. */
  warningAt(newestMs: number): string | undefined {
    const last = this.links.at(-1);
    if (last === undefined || this.readFor(last) <= newestMs) return undefined;
    return `"${this.step.name}" does not read its origin, and so may be behind it: the last link of ${this.record.place} is for ${last.interval}, which is not due yet.`;
  }

  /** Whether the origin is owed a read for an interval, or may be read for it again. */
  readingOf(startMs: number, nowMs: number): "owed" | "again" | undefined {
    const last = this.links.at(-1);
    if (last === undefined && this.step.hasHistory) return startMs === OPENING_MS ? "owed" : undefined;
    const lastMs = last === undefined ? OPENING_MS : this.readFor(last);
    if (startMs === OPENING_MS || startMs !== this.newestMs(nowMs) || startMs < lastMs) return undefined;
    return startMs > lastMs ? "owed" : "again";
  }
}

export function explainBrokenChain({ name }: Step, error: unknown): string {
  return `its chain of copies is not whole: ${messageOf(error)}. If this is not production's checkout, pass --env, which needs no chain. Else restore it. To begin a new one, which loses the past, remove what is left of it, and run with --rebuild ${name} --allow-loss`;
}

/** The copies of each of a mirror's intervals. One with none was passed over, unless it is the newest. */
export async function listMirrorCopies(
  step: Step,
  intervals: readonly Interval[],
  { entries, nowMs, mayRecord, warehouse }: Look,
  question: Question,
): Promise<Map<number, Input>> {
  const chain = await MirrorChain.of(step, warehouse);
  const sought = chain.record.place;
  const faulty = (fault: string): Map<number, Input> => faultyInputs(intervals, sought, fault);
  try {
    const byInterval = (await chain.look(entries.values(), question)).linksByInterval();
    const skipped = new Set(chain.links.filter((link) => chain.isSkipped(link)).map((link) => chain.homeOf(link)));
    if (byInterval.has(OPENING_MS) && !step.hasHistory)
      return faulty(
        "its chain has a copy from before `start`, which only the opening interval can hold. Set history: true",
      );
    const inputs = new Map<number, Input>();
    for (const { startMs } of intervals) {
      const files: FoundFile[] = [];
      for (const { copy, key } of byInterval.get(startMs) ?? []) {
        const file = await withHash(present(chain.statOf(copy), "a copy"), chain.show(copy), entries.get(startMs));
        if ((file.hash ?? copy.hash) !== copy.hash) throw failure("broken_record", `${file.name} is damaged`);
        files.push({ ...file, recorded: { key, hash: copy.hash } });
      }
      const reading = chain.readingOf(startMs, nowMs);
      const held = new Set((byInterval.get(startMs) ?? []).map(({ copy }) => copy.hash));
      const isRevised =
        entries.get(startMs)?.built?.files?.some(({ name, hash }) => !held.has(hash) && chain.wasRevised(name)) ||
        undefined;
      inputs.set(startMs, {
        sought,
        files,
        warning: startMs === chain.newestMs(nowMs) ? chain.warningAt(startMs) : undefined,
        isOptional: reading !== "owed",
        isRevised,
        mayShrink: isRevised,
        isFolded: (files.length === 0 && skipped.has(startMs)) || undefined,
        reading: mayRecord ? reading : reading === "owed" ? "held" : undefined,
      });
    }
    return inputs;
  } catch (error) {
    if (codeOf(error) !== "broken_record") throw error;
    return faulty(explainBrokenChain(step, error));
  }
}

/** As `Source.skipReads`. The record lies beside the copy, so that a rebuild goes by it too. */
export async function skipReads(
  step: Step,
  range: Interval,
  reason: string,
  actor: Actor,
  question: Question,
): Promise<Interval[]> {
  const chain = await (await MirrorChain.of(step, actor.warehouse)).look([], question);
  const intervalOf = (link: MirrorLink): Interval => step.grid.holding(chain.homeOf(link));
  const bad = chain.links.filter((link) => !chain.isSkipped(link) && startsInside(intervalOf(link), range));
  if (bad.length > 0) await chain.record.readyToGrow(chain.links, actor);
  for (const { copy } of bad) await createDocument(chain.record.locate(copy.name + SKIPPED), { reason });
  return [...groupBy(bad, (link) => chain.homeOf(link)).keys()].map((startMs) => step.grid.holding(startMs));
}
