import { storeOf } from "../../ingest/stores/choose.ts";
import { dueCount } from "../../plan/due.ts";
import type { Step } from "../../project/step.ts";
import { listSome } from "../../text.ts";
import type { Interval } from "../../time/interval.ts";
import { takeInFork } from "../chain.ts";
import type { Look, Source } from "../source.ts";
import type { Link } from "./links.ts";
import { answersOther } from "./others.ts";
import {
  type ArrivalOptions,
  listArrivals,
  RECORD_FOLDER,
  recordArrivals,
  refuseOthersRecord,
  strandedFiles,
} from "./record.ts";
import { refuseResent, refuseReusedNames } from "./repeats.ts";

/** A later delivery of the same bytes has the same copy. */
async function forgetDeliveries(step: Step, intervals: readonly Interval[], look: Look): Promise<void> {
  const savedFor = async (some: readonly Interval[]): Promise<string[]> =>
    [...(await listArrivals(step, some, look)).values()].flatMap(({ files }) =>
      files.flatMap(({ extract, location }) => (extract ? location : [])),
    );
  const gone = await savedFor(intervals);
  const expired = new Set(intervals.map(({ startMs }) => startMs));
  const all =
    gone.length === 0 ? [] : Array.from({ length: dueCount(step, Date.now()) }, (_, index) => step.grid.at(index));
  const kept = new Set(await savedFor(all.filter(({ startMs }) => !expired.has(startMs))));
  for (const location of gone) if (!kept.has(location)) await (await storeOf(location)).remove(location);
}

/** Files whose names hold no date. Each belongs for good to the interval in which it was first seen. */
export function arrivalSource({ reusedNames }: ArrivalOptions): Source {
  return {
    isUndated: true,
    keepsRecord: true,
    shapeOf: (usual) => ({ ...usual, byArrival: true }),
    list: listArrivals,
    beforeAdoption: refuseOthersRecord,
    takeIn: (step, sandbox) => takeInFork<Link>(step, RECORD_FOLDER, sandbox, (link) => !answersOther(step, link)),
    async record(step, look): Promise<string | undefined> {
      const left = await recordArrivals(step, look);
      const why = "no interval that could take them is due";
      return left.length === 0 ? undefined : `"${step.name}" leaves out ${listSome(left, 3)} for now, as ${why}.`;
    },
    vet({ id }, ledger, { interval }, loaded): void {
      if (reusedNames === undefined) refuseReusedNames(ledger.entry(id.live, interval.startMs), loaded);
    },
    forget: forgetDeliveries,
    hasSaved: ({ extract }) => extract !== undefined,
    strandedFiles,
    vetTogether: (step, entries, expired, loaded) =>
      refuseResent(step, [...expired.map((each) => ({ ...each, built: each })), ...entries.values()], loaded),
    remedyFor: ({ extract }) => extract && `It is kept as ${extract}: fix or remove it there.`,
  };
}
