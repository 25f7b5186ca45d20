import { present } from "../errors.ts";
import type { Address, ReadRecord } from "../ledger/records.ts";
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
export function upstreamOf(record: Address, reader: StepId): StepId {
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
    reader,
    zone,
    window: (at) =>
      lookback === undefined ? at : { startMs: addDuration(at.startMs, lookback, zone, -1), endMs: at.endMs },
  };
  return { ...base, ...kind.behaviour(base) };
}

export function addressOf({ pipeline, name }: StepId, reader: Pick<StepId, "pipeline">): Address {
  return { step: name, pipeline: pipeline === reader.pipeline ? undefined : pipeline };
}

export function sameAddress(a: Address | undefined, b: Address | undefined): boolean {
  return a?.step === b?.step && a?.pipeline === b?.pipeline;
}

export function sameRead(a: ReadRecord, b: ReadRecord): boolean {
  return (
    sameAddress(a, b) &&
    sameAddress(a.via, b.via) &&
    a.how === b.how &&
    a.by === b.by &&
    a.lookback === b.lookback &&
    String(a.per) === String(b.per)
  );
}

/** A step's name as a reader writes it: with its pipeline, if that is another. */
export function writtenName({ step, pipeline }: Address): string {
  return pipeline === undefined ? step : `${pipeline}.${step}`;
}
