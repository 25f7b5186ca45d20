import type { StepEntries } from "../../ledger/step-entries.ts";
import { shapeOf } from "../../plan/edits.ts";
import type { StepTraits } from "../../project/step.ts";
import { DELETED } from "../../sql/column.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import type { Interval } from "../../time/interval.ts";
import { FOREVER_MS, OPENING_MS } from "../../time/interval.ts";
import { takeInFork } from "../chain.ts";
import { isOwnAnswer, type Question } from "../owners/requests.ts";
import type { Source } from "../source.ts";
import { CHAIN_FOLDER, listMirrorCopies, MirrorChain, type MirrorLink, skipReads } from "./chain.ts";
import { extendChain, type MirrorFetch } from "./read.ts";
import { asDeliveries } from "./rows.ts";

/** Reads an origin whole for an interval, and gives `use` how it differs from the chain. */
export type Comparer = (task: TaskContext, interval: Interval) => MirrorFetch["compare"];

function firstReadMs({ compactedRanges, loose }: StepEntries): number {
  const packed = compactedRanges.find(({ record }) => record.files !== undefined)?.entries() ?? [];
  const read = [...packed, ...loose.values()].filter(({ built }) => built?.files?.length);
  return read.reduce((first, { startMs }) => Math.min(first, startMs), FOREVER_MS);
}

/** The traits of a step whose files are the copies of its chain. */
export function mirrorTraits(
  comparer: Comparer,
  question: Question,
  hasHistory: boolean,
): Pick<StepTraits, "origin" | "keying"> & { source: Source } {
  return {
    origin: {
      isOwed: (input) => input?.reading === "owed",
      mayAskAgain: (input) => input?.reading === "again",
      isSequential: true,
    },
    keying: { columns: [], keep: [], anyTie: false, deletedWhen: DELETED.name, isFromSource: true },
    source: {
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
      rowsOf: asDeliveries,
      fetch(task, { interval, input }): Promise<void> {
        const { id, step, store, allowLoss, output } = task;
        const wasMirror = store.ledger.record(id.live)?.shape.deletes === shapeOf(step).deletes;
        return extendChain({
          ...task,
          question,
          interval,
          // A rebuild must not add a link in the place of one that is lost.
          entries: (allowLoss || !wasMirror ? [id] : [id, id.live]).flatMap((each) =>
            store.ledger.entriesOf(each).values(),
          ),
          isAgain: input?.reading === "again",
          log: output.log,
          compare: comparer(task, interval),
        });
      },
    },
  };
}
