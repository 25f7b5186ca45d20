import { groupBy } from "../collections.ts";
import type { Ledger } from "../plan/ledger.ts";
import type { Outlook } from "../run/outlook.ts";
import { editLedger } from "../run/register.ts";
import type { Count } from "../run/reports.ts";
import { countKeys } from "../run/tally.ts";
import { intervalOf } from "../time/interval.ts";

/** The ledger's note of rows that a run counted as lost, which later runs would otherwise not count again. */
const LOSSES = "losses";

export interface KnownLoss {
  readonly step: string;
  readonly startMs: number;
  readonly lost: number;
}

export function lossesIn(ledger: Ledger): KnownLoss[] {
  return JSON.parse(ledger.notes.get(LOSSES) ?? "[]") as KnownLoss[];
}

function lossesOf(counts: readonly Count[]): KnownLoss[] {
  return counts.flatMap(({ step, losses }) =>
    losses.map((loss) => ({ step, startMs: intervalOf(loss).startMs, lost: loss.lost })),
  );
}

/** Adds a run's losses to those known, and counts the known ones again, since any write may have mended them. */
export async function trackLosses(outlook: Outlook, counts: readonly Count[]): Promise<void> {
  const { engine, pipeline } = outlook;
  const current = lossesOf(counts);
  for (const [name, known] of groupBy(lossesIn(outlook.ledger), (loss) => loss.step)) {
    const step = pipeline.steps.get(name);
    if (step?.accountsFor === undefined) continue;
    const intervals = known.map(({ startMs }) => ({ startMs, endMs: startMs }));
    const count = await engine.warehouse.use({ write: false }, (connection) =>
      countKeys(connection, outlook, step, intervals),
    );
    current.push(...(count === undefined ? known : lossesOf([count])));
  }
  const text = JSON.stringify([...new Map(current.map((loss) => [`${loss.step} ${loss.startMs}`, loss])).values()]);
  if (text !== (outlook.ledger.notes.get(LOSSES) ?? "[]"))
    await editLedger(engine, async (edit) => void edit.notes.set(LOSSES, text));
}
