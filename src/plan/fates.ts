// What the records say has been sealed or has expired, and what that means for an interval.

import { listOf } from "../collections.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Cause, Drift, Entry, Expiry, FileRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { nameIn, stepWithId, withAncestors } from "../project/graph.ts";
import { isExposed, readsOfRows, takesAll } from "../project/lifecycle.ts";
import type { IsoDuration } from "../project/options.ts";
import type { Input } from "../project/source.ts";
import { hasTable, isDerived, isView, isWhole, type Pipeline, type Step } from "../project/step.ts";
import type { Read } from "../reads/read.ts";
import { upstreamOf } from "../reads/registry.ts";
import type { Column } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import { plural } from "../text.ts";
import { type Interval, OPENING_MS, overlaps } from "../time/interval.ts";
import type { Verdict } from "./own-state.ts";

/** An interval whose rows are saved. */
export interface Seal extends Interval {
  /** A hash of its file. */
  readonly id: string;
  readonly rows: number;
  /** The place of its columns among `Fate.layouts`. */
  readonly layout: number;
  /** As in `Built`. */
  readonly isEmptyDump?: true | undefined;
  readonly isVacant?: true | undefined;
  /** Rows that it was made of have expired, so it cannot be redone. */
  readonly isFinal?: true | undefined;
}

export interface ExpiredFiles extends Interval {
  readonly files: readonly FileRecord[];
}

export interface SealedColumns {
  /** Whose types and text they have. */
  readonly grammar: Dialect["grammar"];
  readonly columns: readonly Column[];
}

/** One step's part of its pipeline's record. */
export interface Fate {
  /** By the interval's start. */
  readonly seals?: Readonly<Record<number, Seal>> | undefined;
  readonly layouts?: readonly SealedColumns[] | undefined;
  /** The `expire` that the user has agreed to. */
  readonly expire?: IsoDuration | undefined;
  readonly expiry?: Expiry | undefined;
  /** For files whose names hold no date: those that its expired intervals had, so that one which comes again is known. */
  readonly expiredFiles?: readonly ExpiredFiles[] | undefined;
  /** The kinds of identifier by which people have been erased from it. */
  readonly erasedKinds?: readonly string[] | undefined;
}

export interface Fates {
  readonly pipeline: Pipeline;
  readonly ledger: Ledger;
  readonly fates?: ReadonlyMap<StepId, Fate>;
}

export function sealAt(fate: Fate | undefined, { startMs, endMs }: Interval): Seal | undefined {
  const seal = fate?.seals?.[startMs];
  return seal?.endMs === endMs ? seal : undefined;
}

export function hasSealedRows(ledger: Ledger, id: StepId): boolean {
  return ledger
    .entriesOf(id)
    .values()
    .some(({ built }) => built?.seal);
}

export function isExpiredIn(expiry: Expiry | undefined, { startMs, endMs }: Interval): boolean {
  return expiry?.spans.some((span) => span.startMs <= startMs && endMs <= span.endMs) === true;
}

/** The record may be ahead of the ledger, and a checkout may lack it. */
function expiriesOf({ ledger, fates }: Fates, id: StepId): Expiry[] {
  return [...listOf(fates?.get(id)?.expiry), ...listOf(ledger.record(id)?.expiry)];
}

export function isExpired(known: Fates, id: StepId, interval: Interval): boolean {
  return expiriesOf(known, id).some((expiry) => isExpiredIn(expiry, interval));
}

/** Whether a write upstream only removed what had expired. */
export function isOfExpiry(known: Fates, reader: StepId, cause: Cause): boolean {
  return expiriesOf(known, upstreamOf(cause, reader)).some(
    (expiry) => isExpiredIn(expiry, cause) || cause.endMs <= (expiry.versionsBeforeMs ?? OPENING_MS),
  );
}

/** Whether a read would miss rows for an interval. */
function misses(read: Read, at: Interval, { grid }: Step, { spans, versionsBeforeMs }: Expiry): boolean {
  if (versionsBeforeMs !== undefined) return read.extent === "table" || at.endMs < versionsBeforeMs;
  const needs = read.needs(at, grid);
  if (typeof needs === "string") return needs === "table" && spans.length > 0;
  const needed = { startMs: grid.at(needs.first).startMs, endMs: grid.at(Math.max(needs.first, needs.last)).endMs };
  return needs.first <= needs.last && spans.some((span) => overlaps(span, needed));
}

/** Gives a way to find the step, if any, whose expired rows one of a reader's intervals would need. */
export function expiredInputsOf(known: Fates, reader: Step): (interval: Interval) => Step | undefined {
  const hasAny = [...known.pipeline.graph.keys()].some((id) => expiriesOf(known, id).length > 0);
  const reads = !hasAny || isView(reader) ? [] : readsOfRows(known.pipeline, reader);
  const exposed = reads.flatMap((read) => {
    const upstream = stepWithId(known.pipeline, read.from);
    return isExposed(read, upstream)
      ? expiriesOf(known, upstream.id).map((expiry) => ({ read, upstream, expiry }))
      : [];
  });
  const missed = (interval: Interval, among = exposed): Step | undefined =>
    among.find(({ read, upstream, expiry }) => misses(read, interval, upstream, expiry))?.upstream;
  if (!hasAny || !reader.overRetained) return missed;
  // It does without what had gone before it ran. What it has sealed or written of an interval's own rows stays.
  const windowed = exposed.filter(({ read, upstream }) => !takesAll(read, upstream));
  const readsAll = reads.some((read) => read.extent === "table" || stepWithId(known.pipeline, read.from).overRetained);
  const beneath = [...withAncestors(known.pipeline, [reader])].find(
    (each) => each !== reader && expiriesOf(known, each.id).length > 0,
  );
  return (interval) => {
    if (sealAt(known.fates?.get(reader.id), interval)) return readsAll ? beneath : missed(interval);
    const isWritten =
      !hasTable(reader) && !isWhole(reader) && known.ledger.entry(reader.id, interval.startMs)?.built !== undefined;
    return isWritten ? missed(interval, windowed) : undefined;
  };
}

export interface Fated extends Verdict {
  /** Nothing has it run again. */
  readonly isClosed?: boolean;
}

export const EXPIRED: Fated = { state: "expired", reason: "it has expired", isClosed: true };

export function describeDrift({ rows, isRough, hasFailed }: Drift): string {
  if (hasFailed) return "its SQL now fails for it";
  return isRough
    ? `${plural(rows, "changed row has", "changed rows have")} reached it since, and its input has expired`
    : `it would now differ by ${plural(rows, "row")}`;
}

/** Absent unless the interval is sealed. It then needs neither its inputs nor its definition. */
export function sealedState(seal: Seal | undefined, entry: Entry | undefined): Fated | undefined {
  const { seal: loaded, drift } = entry?.built ?? {};
  if (loaded !== undefined && loaded === (seal?.id ?? loaded))
    return {
      state: "done",
      reason: `sealed${typeof drift === "object" ? `, and ${describeDrift(drift)}` : ""}`,
      isClosed: true,
    };
  if (seal === undefined) return undefined;
  if (entry?.state === "failed") return { state: "failed", reason: entry.note ?? "" };
  return {
    state: entry?.built === undefined ? "pending" : "stale",
    reason: "it is sealed, and its saved rows are not loaded",
  };
}

/** For an interval that is not sealed, and needs rows of `upstream` that have expired. `own` is its state otherwise. */
export function stateWithout(
  upstream: Step,
  { step, entry, input }: { step: Step; entry: Entry | undefined; input: Input | undefined },
  own: Verdict,
): Fated {
  const name = `"${nameIn(step.pipeline.name, upstream.id)}"`;
  if (own.state === "skipped" || own.state === "running") return own;
  // Its extract stands for what it was asked about.
  if (step.origin !== undefined && (input?.files.length || entry?.built)) return own;
  const isEffect = !isWhole(step) && !hasTable(step);
  if (own.state === "done" || (isEffect && entry?.built !== undefined))
    return { state: "done", reason: `it is not redone, as its rows of ${name} have expired`, isClosed: true };
  if (isEffect) return { ...EXPIRED, reason: `its rows of ${name} have expired` };
  const start = isWhole(step) ? "" : `Give it a later \`start\`${isDerived(step) ? " and `opening: false`" : ""}. `;
  return {
    state: "blocked",
    reason: `it needs rows of ${name} that have expired. ${start}If it is to do without them, set \`overRetained: true\``,
  };
}
