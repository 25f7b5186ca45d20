import { groupBy, sum } from "../collections.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { jsonNote, type Note, uncountedNote } from "../ledger/notes.ts";
import type { Snapshot } from "../plan/planner.ts";
import type { Step } from "../project/step.ts";
import { type Deployment, transact } from "../tables/deployment.ts";
import { plural } from "../text.ts";
import { intervalOf } from "../time/interval.ts";
import type { Count } from "./counts.ts";
import { countKeys } from "./keys.ts";

export interface KnownLoss {
  readonly step: string;
  readonly startMs: number;
  readonly lost: number;
}

/** Rows that a run counted as lost, which later runs would otherwise not count again. */
export const LOSSES: Note<readonly KnownLoss[]> = jsonNote("losses");

export function lossesIn(ledger: Ledger): readonly KnownLoss[] {
  return ledger.note(LOSSES) ?? [];
}

function placed(counts: readonly Count[]): KnownLoss[] {
  return counts.flatMap(({ step, losses }) =>
    losses.map((loss) => ({ step, startMs: intervalOf(loss).startMs, lost: loss.lost })),
  );
}

/**
 * Adds a run's losses to those known, and counts the known ones again, since any write may have mended them.
 * The models in `uncountable` are left for the next command to count.
 */
export async function trackLosses(
  deployment: Deployment,
  snapshot: Snapshot,
  counts: readonly Count[],
  uncountable: readonly string[],
): Promise<void> {
  const { pipeline } = snapshot;
  let current = placed(counts);
  for (const [name, known] of groupBy(lossesIn(snapshot.ledger), (loss) => loss.step)) {
    const step = pipeline.steps.get(name);
    if (step?.accountsFor === undefined) continue;
    // Together, since a key that came in several of them is lost only once.
    const intervals = [...known, ...current.filter((loss) => loss.step === name)].map(({ startMs }) => ({
      startMs,
      endMs: startMs,
    }));
    const count = await deployment.warehouse.use({ write: false }, (connection) =>
      // A count that fails has been reported by the run, and leaves what is known as it was.
      countKeys(connection, snapshot, step, intervals).catch(() => undefined),
    );
    current =
      count === undefined
        ? [...current, ...known]
        : [...current.filter((loss) => loss.step !== name), ...placed([count])];
  }
  const losses = [...new Map(current.map((loss) => [`${loss.step} ${loss.startMs}`, loss])).values()];
  const settled = [...pipeline.steps.values()]
    .filter(({ name }) => !uncountable.includes(name))
    .map(({ id }) => uncountedNote(id))
    .filter((note) => snapshot.ledger.note(note) !== undefined);
  if (JSON.stringify(losses) === JSON.stringify(lossesIn(snapshot.ledger)) && settled.length === 0) return;
  await transact(deployment, async (transaction) => {
    transaction.setNote(LOSSES, losses);
    for (const note of settled) transaction.setNote(note, undefined);
  });
}

/** Those of some steps. One that has given up `accountsFor` has none. */
export function lossesOf(ledger: Ledger, steps: readonly Step[]): KnownLoss[] {
  return lossesIn(ledger).filter((loss) => steps.some(({ name, accountsFor }) => name === loss.step && accountsFor));
}

/** A sentence for each step that still lacks rows which a run counted as lost. */
export function describeLosses({ ledger }: Snapshot, steps: readonly Step[]): string[] {
  return [...groupBy(lossesOf(ledger, steps), (loss) => loss.step)].map(
    ([step, own]) =>
      `"${step}" still lacks ${plural(
        sum(own, ({ lost }) => lost),
        "row",
      )} that an earlier run counted as lost. \`daybook audit\` shows which.`,
  );
}
