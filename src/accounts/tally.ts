import { sum } from "../collections.ts";
import type { Connection } from "../engines/warehouse.ts";
import { FatalError } from "../errors.ts";
import { describeFault } from "../faults.ts";
import { NOTES } from "../ledger/notes.ts";
import { stepNamed } from "../project/graph.ts";
import { isWhole, type Step } from "../project/step.ts";
import { type Count, isTrouble, lossesOf, type RunReport } from "../run/report/reports.ts";
import type { Run } from "../run/run.ts";
import type { LiveSnapshot } from "../run/snapshot/snapshot.ts";
import { inIntervals } from "../sql/clauses.ts";
import { asOneInterval, rowsByInterval } from "../tables/checksums.ts";
import { type StoredTable, storedOf } from "../tables/stored.ts";
import { ALL_TIME, type Interval, startsInside } from "../time/interval.ts";
import { countKeys, explainUncountable, intervalsWithAbsentKeys } from "./keys.ts";
import { lossesIn, trackLosses } from "./losses.ts";
import { notesOnRowsAhead } from "./rows-ahead.ts";

const UNCOUNTABLE = "accountsFor";

/** The rows that the reader counted in the files, against those that are in the table. */
async function countRows(
  connection: Connection,
  snapshot: LiveSnapshot,
  step: Step,
  stored: StoredTable,
  intervals: readonly Interval[],
): Promise<Count> {
  const { main } = stored.tables;
  const inTable = isWhole(step)
    ? await rowsByInterval(connection, asOneInterval(connection, main), "true")
    : await rowsByInterval(connection, main, inIntervals(connection.dialect, intervals));
  const entries = [...new Set(intervals.map(({ startMs }) => startMs))].flatMap(
    (startMs) => snapshot.ledger.entry(step.id, startMs) ?? [],
  );
  const losses = lossesOf(
    step,
    entries.map(({ startMs, built }) => ({ at: startMs, lost: (built?.rows ?? 0) - (inTable.get(startMs) ?? 0) })),
  );
  const rejected = sum(entries, (entry) => entry.built?.rejected ?? 0);
  const arrived = sum(entries, (entry) => entry.built?.rows ?? 0) + rejected;
  const lost = sum(losses, (loss) => loss.lost);
  return {
    pipeline: snapshot.pipeline.name,
    step: step.name,
    counts: "rows",
    arrived,
    loaded: arrived - rejected - lost,
    rejected,
    lost,
    losses,
  };
}

/** Losses that stand inside what the command was asked for. They are counted again, so that no retry turns green. */
function standingLosses({ snapshot, selection, settings }: Run, step: Step): Interval[] {
  if (step.accountsFor === undefined || !selection.isAskedFor(step) || settings.isPoll) return [];
  return lossesIn(snapshot.ledger)
    .filter((loss) => loss.step === step.name)
    .map(({ startMs }) => ({ startMs, endMs: startMs }))
    .filter((interval) => startsInside(interval, settings.range));
}

async function countModel(connection: Connection, run: Run, step: Step, source: string): Promise<Count | undefined> {
  const { snapshot } = run;
  const isUnsure = run.uncounted.includes(step) || snapshot.ledger.note(NOTES.uncounted(step.id)) === "all";
  const intervals = [
    ...[step, stepNamed(snapshot.pipeline, source)].flatMap((each) => run.journal.written.get(each) ?? []),
    ...standingLosses(run, step),
    ...(isUnsure ? await intervalsWithAbsentKeys(connection, snapshot, step) : []),
  ];
  return intervals.length === 0 ? undefined : countKeys(connection, snapshot, step, intervals);
}

async function countTouched(connection: Connection, run: Run): Promise<Count[]> {
  const { snapshot } = run;
  const { written } = run.journal;
  await snapshot.deployment.store.refresh(connection);
  const counts: Count[] = [];
  for (const step of run.steps) {
    const own = written.get(step) ?? [];
    const stored = storedOf(connection, snapshot.ledger, step.id);
    if (step.reading !== undefined && stored !== undefined && own.length > 0)
      counts.push(await countRows(connection, snapshot, step, stored, own));
    if (step.accountsFor === undefined) continue;
    const count = await countModel(connection, run, step, step.accountsFor.step).catch((error: unknown) => {
      if (error instanceof FatalError || run.settings.signal?.aborted) throw error;
      const why = explainUncountable(describeFault(error));
      run.journal.report([run.journal.item({ step, interval: ALL_TIME, reason: UNCOUNTABLE }, "failed", why)]);
    });
    if (count !== undefined) counts.push(count);
  }
  const isWritten = (name: string): boolean => written.has(stepNamed(snapshot.pipeline, name));
  for (const note of await notesOnRowsAhead(connection, snapshot, isWritten).catch(() => [])) run.journal.note(note);
  return counts;
}

async function count(run: Run): Promise<Count[]> {
  const { snapshot, settings, journal } = run;
  const isDue =
    journal.written.size > 0 ||
    run.uncounted.length > 0 ||
    run.steps.some((step) => standingLosses(run, step).length > 0);
  if (!isDue || (settings.detach && run.workflow !== undefined)) return [];
  const counts = await snapshot.deployment.warehouse.use({ write: false, signal: settings.signal }, (connection) =>
    countTouched(connection, run),
  );
  const uncountable = journal.work.filter(({ reason }) => reason === UNCOUNTABLE).map(({ step }) => step);
  await trackLosses(snapshot, counts, settings.isPoll ? [] : uncountable);
  return counts;
}

/** Ends a run with its count of arrived against loaded. Lost rows fail it, however green its work was. */
export async function reportOn(run: Run): Promise<RunReport> {
  const { journal } = run;
  const steps = await count(run);
  const audit = { ok: steps.every(({ lost }) => lost === 0), steps };
  return {
    ok: audit.ok && !journal.work.some((item) => isTrouble(item.state)),
    work: journal.work,
    audit,
    notes: journal.notes,
  };
}
