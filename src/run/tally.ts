import { sum } from "../collections.ts";
import { FatalError } from "../errors.ts";
import { stepNamed } from "../pipeline/graph.ts";
import { isWhole, type Step } from "../pipeline/model.ts";
import { type Stored, storedOf } from "../steps/relations.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import { asOneInterval, rowsByInterval } from "../warehouse/checksums.ts";
import { describeFault } from "../warehouse/faults.ts";
import { inIntervals } from "../warehouse/sql.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import { countKeys, explainUncountable } from "./accounts.ts";
import type { KnownLoss } from "./losses.ts";
import { describeLosses, placed, trackLosses } from "./losses.ts";
import type { Outlook } from "./outlook.ts";
import { type Count, isTrouble, lossesOf, type RunReport } from "./reports.ts";
import { notesOnRowsAhead } from "./rows-ahead.ts";
import type { Run } from "./run.ts";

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
    const touched =
      step.accountsFor === undefined
        ? []
        : [...own, ...(written.get(stepNamed(outlook.pipeline, step.accountsFor.step)) ?? [])];
    if (touched.length === 0) continue;
    const count = await countKeys(connection, outlook, step, touched).catch((error: unknown) => {
      if (error instanceof FatalError || run.settings.signal?.aborted) throw error;
      const why = explainUncountable(describeFault(error));
      run.journal.report([run.journal.item({ step, interval: ALL_TIME, reason: "accountsFor" }, "failed", why)]);
    });
    if (count !== undefined) counts.push(count);
  }
  const isWritten = (name: string): boolean => written.has(stepNamed(outlook.pipeline, name));
  for (const note of await notesOnRowsAhead(connection, outlook, isWritten).catch(() => [])) run.journal.note(note);
  return counts;
}

/** Ends a run with its count of arrived against loaded. Lost rows fail it, however green its work was. */
export async function reportOn(run: Run): Promise<RunReport> {
  const { outlook, settings } = run;
  const steps =
    run.journal.written.size === 0
      ? []
      : await outlook.engine.warehouse.use({ write: false, signal: settings.signal }, (connection) =>
          countTouched(connection, run),
        );
  if (run.journal.written.size > 0) await trackLosses(outlook, steps);
  const counted = placed(steps);
  const isCounted = (loss: KnownLoss): boolean =>
    counted.some(({ step, startMs }) => step === loss.step && startMs === loss.startMs);
  for (const note of settings.isPoll ? [] : describeLosses(outlook, isCounted)) run.journal.note(note);
  const audit = { ok: steps.every((count) => count.lost === 0), steps };
  return {
    ok: audit.ok && !run.journal.work.some((item) => isTrouble(item.state)),
    work: run.journal.work,
    audit,
    notes: run.journal.notes,
  };
}
