import type { StepEntries } from "../../ledger/step-entries.ts";
import type { StepTraits } from "../../project/step.ts";
import { DELETED } from "../../sql/column.ts";
import { FOREVER_MS, OPENING_MS } from "../../time/interval.ts";
import { takeInFork } from "../chain.ts";
import { isOwnAnswer } from "../owners/requests.ts";
import type { Source } from "../source.ts";
import { CHAIN_FOLDER, listMirrorCopies, MirrorChain, type MirrorLink, skipReads } from "./chain.ts";
import type { Mirroring } from "./read.ts";
import { reviseChain } from "./revise.ts";
import { asDeliveries } from "./rows.ts";
import { fetchMirror, sharesSnapshot } from "./together.ts";

function firstReadMs({ compactedRanges, loose }: StepEntries): number {
  const packed = compactedRanges.find(({ record }) => record.files !== undefined)?.entries() ?? [];
  const read = [...packed, ...loose.values()].filter(({ built }) => built?.files?.length);
  return read.reduce((first, { startMs }) => Math.min(first, startMs), FOREVER_MS);
}

/** The traits of a step whose files are the copies of its chain. */
export function mirrorTraits(
  mirroring: Mirroring,
  hasHistory: boolean,
): Pick<StepTraits, "sharesSnapshot" | "origin" | "keying"> & { source: Source & { mirroring: Mirroring } } {
  const { question } = mirroring;
  return {
    origin: {
      isOwed: (input) => input?.reading === "owed",
      mayAskAgain: (input) => input?.reading === "again",
      isSequential: true,
    },
    sharesSnapshot,
    keying: { columns: [], keep: [], anyTie: false, deletedWhen: DELETED.name, isFromSource: true },
    source: {
      mirroring,
      question,
      keepsRecord: true,
      firstReadMs,
      conflictWith(entries): string | undefined {
        const firstMs = firstReadMs(entries);
        return firstMs !== FOREVER_MS && (firstMs === OPENING_MS) !== hasHistory
          ? "`history` changed, which moves its first read"
          : undefined;
      },
      advice: {
        retype: (step) => `--rebuild ${step}`,
        failedCheck: `A mirror's copy is never rewritten, so to load it, give the check severity: "warn" or scope: "table".`,
      },
      list: (step, intervals, look) => listMirrorCopies(step, intervals, look, question),
      beforeAdoption: async (step, warehouse, entries) =>
        (await MirrorChain.of(step, warehouse)).refuseOthers(entries.values(), question),
      takeIn: (step, sandbox) =>
        takeInFork<MirrorLink>(step, CHAIN_FOLDER, sandbox, ({ request }) => isOwnAnswer(step, question, request)),
      skipReads: (step, range, reason, actor) => skipReads(step, range, reason, actor, question),
      revise: (step, revising, look) => reviseChain(step, revising, look, question),
      rowsOf: asDeliveries,
      fetch: (task, cell) => fetchMirror(task, mirroring, cell),
    },
  };
}
