import { sum } from "../collections.ts";
import { FatalError } from "../errors.ts";
import { stepNamed } from "../pipeline/graph.ts";
import { isWhole, type Step } from "../pipeline/model.ts";
import { uncountedNote } from "../plan/ledger.ts";
import { type Stored, storedOf } from "../steps/relations.ts";
import { ALL_TIME, type Interval, startsInside } from "../time/interval.ts";
import { asOneInterval, rowsByInterval } from "../warehouse/checksums.ts";
import { describeFault } from "../warehouse/faults.ts";
import { inIntervals } from "../warehouse/sql.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import { countKeys, explainUncountable, intervalsWithAbsentKeys } from "./accounts.ts";
import { lossesIn, trackLosses } from "./losses.ts";
import type { Outlook } from "./outlook.ts";
import { type Count, isTrouble, lossesOf, type RunReport } from "./reports.ts";
import { notesOnRowsAhead } from "./rows-ahead.ts";
import type { Run } from "./run.ts";

const UNCOUNTABLE = "accountsFor";

/** The rows that the reader counted in the files, against those that are in the table. */
async function countRows(
  connection: Connection,
  outlook: Outlook,
  step: Step,
  stored: Stored,
  intervals: readonly Interval[],
): Promise<Count> {
  const { main } = stored.tables;
  const inTable = isWhole(step)
    ? await rowsByInterval(connection, asOneInterval(connection, main), "true")
    : await rowsByInterval(connection, main, inIntervals(connection.dialect, intervals));
  const entries = [...new Set(intervals.map(({ startMs }) => startMs))].flatMap(
    (startMs) => outlook.ledger.entry(step.name, startMs) ?? [],
  );
  const losses = lossesOf(
    step,
    entries.map(({ startMs, built }) => ({ at: startMs, lost: (built?.rows ?? 0) - (inTable.get(startMs) ?? 0) })),
  );
  const rejected = sum(entries, (entry) => entry.built?.rejected ?? 0);
  const arrived = sum(entries, (entry) => entry.built?.rows ?? 0) + rejected;
  const lost = sum(losses, (loss) => loss.lost);
  return {
    pipeline: outlook.pipeline.name,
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
function standingLosses({ outlook, scope, settings }: Run, step: Step): Interval[] {
  if (step.accountsFor === undefined || !scope.isAskedFor(step) || settings.isPoll) return [];
  return lossesIn(outlook.ledger)
    .filter((loss) => loss.step === step.name)
    .map(({ startMs }) => ({ startMs, endMs: startMs }))
    .filter((interval) => startsInside(interval, settings.range));
}

async function countModel(connection: Connection, run: Run, step: Step, source: string): Promise<Count | undefined> {
  const { outlook } = run;
  const isUnsure = run.uncounted.includes(step) || outlook.ledger.notes.get(uncountedNote(step.name)) === "all";
  const intervals = [
    ...[step, stepNamed(outlook.pipeline, source)].flatMap((each) => run.journal.written.get(each) ?? []),
    ...standingLosses(run, step),
    ...(isUnsure ? await intervalsWithAbsentKeys(connection, outlook, step) : []),
  ];
  return intervals.length === 0 ? undefined : countKeys(connection, outlook, step, intervals);
}

async function countTouched(connection: Connection, run: Run): Promise<Count[]> {
  const { outlook } = run;
  const { written } = run.journal;
  await outlook.engine.store.refresh(connection);
  const counts: Count[] = [];
  for (const step of run.steps) {
    const own = written.get(step) ?? [];
    const stored = storedOf(connection, outlook.pipeline, outlook.ledger, step.name);
    if (step.reading !== undefined && stored !== undefined && own.length > 0)
      counts.push(await countRows(connection, outlook, step, stored, own));
    if (step.accountsFor === undefined) continue;
    const count = await countModel(connection, run, step, step.accountsFor.step).catch((error: unknown) => {
      if (error instanceof FatalError || run.settings.signal?.aborted) throw error;
      const why = explainUncountable(describeFault(error));
      run.journal.report([run.journal.item({ step, interval: ALL_TIME, reason: UNCOUNTABLE }, "failed", why)]);
    });
    if (count !== undefined) counts.push(count);
  }
  const isWritten = (name: string): boolean => written.has(stepNamed(outlook.pipeline, name));
  for (const note of await notesOnRowsAhead(connection, outlook, isWritten).catch(() => [])) run.journal.note(note);
  return counts;
}

async function count(run: Run): Promise<Count[]> {
  const { outlook, settings, journal } = run;
  const isDue =
    journal.written.size > 0 ||
    run.uncounted.length > 0 ||
    run.steps.some((step) => standingLosses(run, step).length > 0);
  if (!isDue || (settings.detach && run.workflow !== undefined)) return [];
  const counts = await outlook.engine.warehouse.use({ write: false, signal: settings.signal }, (connection) =>
    countTouched(connection, run),
  );
  const uncountable = journal.work.filter(({ reason }) => reason === UNCOUNTABLE).map(({ step }) => step);
  await trackLosses(outlook, counts, settings.isPoll ? [] : uncountable);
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
