import { listSome } from "../../text.ts";
import { takeInFork } from "../chain.ts";
import type { Source } from "../source.ts";
import type { Link } from "./links.ts";
import { answersOther } from "./others.ts";
import { type ArrivalOptions, listArrivals, RECORD_FOLDER, recordArrivals, refuseOthersRecord } from "./record.ts";
import { refuseResent, refuseReusedNames } from "./repeats.ts";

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
    vetTogether: (step, entries, loaded) => refuseResent(step, entries.values(), loaded),
    remedyFor: ({ extract }) => extract && `It is kept as ${extract}: mend or remove it there.`,
  };
}
