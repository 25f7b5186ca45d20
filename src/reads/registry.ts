import { present } from "../errors.ts";
import type { ReadRecord } from "../ledger/records.ts";
import { StepId } from "../ledger/step-id.ts";
import { addDuration, parseDuration } from "../time/duration.ts";
import type { Zone } from "../time/zone.ts";
import * as all from "./all.ts";
import type { Mention, Read, ReadBase, ReadCall, ReadKind } from "./read.ts";

const KINDS: readonly ReadKind[] = Object.values(all);

/** The functions that templates read tables with, by name. */
export const READ_CALLS: ReadonlyMap<string, ReadCall> = new Map(
  KINDS.flatMap(({ call }) => (call ? [[call.name, call]] : [])),
);

/** The name of the way to read that a template's call asks for. */
export function howOf(mention: Mention, involvesWholeTable: boolean): string {
  const kind = KINDS.find(
    ({ call }) => call?.name === mention.call && (call.means?.(mention, involvesWholeTable) ?? true),
  );
  return present(kind, `the read for ${mention.call}()`).how;
}

/** The step that a record names. A table that is being rebuilt reads its own past, not the old table's. */
export function upstreamOf(record: ReadRecord, reader: StepId): StepId {
  const id = StepId.of(record.pipeline ?? reader.pipeline, record.step);
  return id === reader.live ? reader : id;
}

export function readFrom(record: ReadRecord, reader: StepId, zone: Zone): Read {
  const kind = present(
    KINDS.find(({ how }) => how === record.how),
    `the read "${record.how}"`,
  );
  const lookback = record.lookback === undefined ? undefined : parseDuration(record.lookback);
  const base: ReadBase = {
    ...record,
    record,
    from: upstreamOf(record, reader),
    zone,
    window: (at) =>
      lookback === undefined ? at : { startMs: addDuration(at.startMs, lookback, zone, -1), endMs: at.endMs },
  };
  return { ...base, ...kind.behaviour(base) };
}

export function sameRead(a: ReadRecord, b: ReadRecord): boolean {
  return (
    a.step === b.step &&
    a.pipeline === b.pipeline &&
    a.how === b.how &&
    a.by === b.by &&
    a.lookback === b.lookback &&
    String(a.per) === String(b.per)
  );
}

/** A step's name as a reader writes it: with its pipeline, if that is another. */
export function writtenName({ step, pipeline }: Pick<ReadRecord, "step" | "pipeline">): string {
  return pipeline === undefined ? step : `${pipeline}.${step}`;
}
