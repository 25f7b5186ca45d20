import { FatalError } from "../errors.ts";
import { describeFault } from "../faults.ts";
import { uncountedNote } from "../ledger/notes.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Snapshot } from "../plan/planner.ts";
import { stepNamed } from "../project/graph.ts";
import type { Step } from "../project/step.ts";
import type { Deployment } from "../tables/deployment.ts";
import { storedOf } from "../tables/stored.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import type { Count } from "./counts.ts";
import { countKeys, explainUncountable, intervalsWithAbsentKeys, stepsBetween } from "./keys.ts";
import { lossesIn, trackLosses } from "./losses.ts";
import { countRows } from "./rows.ts";
import { notesOnRowsAhead } from "./rows-ahead.ts";

/** What a run has done, as far as counting goes. */
export interface RunExtent {
  readonly written: ReadonlyMap<Step, readonly Interval[]>;
  /** Models that an earlier command wrote to, and did not live to count. */
  readonly uncounted: readonly Step[];
  /** Whether a loss that an earlier run counted is to be counted again, so that no retry turns green. */
  readonly recounts: (step: Step, interval: Interval) => boolean;
  /** Whether a model whose keys cannot be counted is left for the next command to try. */
  readonly retriesCounts: boolean;
  readonly signal: AbortSignal | undefined;
}

export interface Accounts {
  readonly counts: Count[];
  /** Models whose keys could not be counted, and why. */
  readonly uncountable: Map<Step, string>;
  readonly notes: string[];
}

function standingLosses({ ledger }: Snapshot, run: RunExtent, step: Step): Interval[] {
  if (step.accountsFor === undefined) return [];
  return lossesIn(ledger)
    .filter((loss) => loss.step === step.name)
    .map(({ startMs }) => ({ startMs, endMs: startMs }))
    .filter((interval) => run.recounts(step, interval));
}

async function countModel(
  connection: Connection,
  snapshot: Snapshot,
  run: RunExtent,
  step: Step,
): Promise<Count | undefined> {
  const source = stepNamed(snapshot.pipeline, step.accountsFor?.step ?? "");
  const isUnsure = run.uncounted.includes(step) || snapshot.ledger.note(uncountedNote(step.id)) === "all";
  const intervals = [
    ...[step, source, ...stepsBetween(snapshot.pipeline, source, step)].flatMap((each) => run.written.get(each) ?? []),
    ...standingLosses(snapshot, run, step),
    ...(isUnsure ? await intervalsWithAbsentKeys(connection, snapshot, step) : []),
  ];
  return intervals.length === 0 ? undefined : countKeys(connection, snapshot, step, intervals);
}

async function countTouched(connection: Connection, snapshot: Snapshot, run: RunExtent): Promise<Accounts> {
  const counts: Count[] = [];
  const uncountable = new Map<Step, string>();
  for (const step of snapshot.pipeline.steps.values()) {
    const own = run.written.get(step) ?? [];
    const stored = storedOf(connection, snapshot.ledger, step.id);
    if (step.reading !== undefined && stored !== undefined && own.length > 0)
      counts.push(await countRows(connection, snapshot, step, stored, own));
    if (step.accountsFor === undefined) continue;
    const count = await countModel(connection, snapshot, run, step).catch((error: unknown) => {
      if (error instanceof FatalError || run.signal?.aborted) throw error;
      uncountable.set(step, explainUncountable(describeFault(error)));
    });
    if (count !== undefined) counts.push(count);
  }
  const isWritten = (id: StepId): boolean => [...run.written.keys()].some((step) => step.id === id);
  // A `by` column that is not there has already failed its reader.
  return { counts, uncountable, notes: await notesOnRowsAhead(connection, snapshot, isWritten).catch(() => []) };
}

/** Counts what arrived against what loaded, wherever a run has written, and keeps the losses in the ledger. */
export async function settleAccounts(deployment: Deployment, snapshot: Snapshot, run: RunExtent): Promise<Accounts> {
  const hasLosses = (step: Step): boolean => standingLosses(snapshot, run, step).length > 0;
  if (run.written.size + run.uncounted.length === 0 && ![...snapshot.pipeline.steps.values()].some(hasLosses))
    return { counts: [], uncountable: new Map(), notes: [] };
  const accounts = await deployment.warehouse.use({ write: false, signal: run.signal }, async (connection) => {
    await deployment.store.refresh(connection);
    return countTouched(connection, snapshot, run);
  });
  const left = run.retriesCounts ? [...accounts.uncountable.keys()].map(({ name }) => name) : [];
  await trackLosses(deployment, snapshot, accounts.counts, left);
  return accounts;
}
