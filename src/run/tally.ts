import { sum } from "../collections.ts";
import { FatalError } from "../errors.ts";
import { stepNamed } from "../pipeline/graph.ts";
import { isWhole, type Step } from "../pipeline/model.ts";
import { INTERVAL_COLUMN } from "../pipeline/sql-text.ts";
import { holdsWork } from "../plan/ledger.ts";
import { describeFault } from "../steps/commit.ts";
import { byColumnOf, type Stored, storedOf } from "../steps/relations.ts";
import { plural } from "../text.ts";
import { formatLocal } from "../time/format.ts";
import { ALL_TIME, boundsOf, type Interval } from "../time/interval.ts";
import {
  countOf,
  hasNullKeys,
  inIntervals,
  instantOf,
  nameList,
  sameKey,
  spansOf,
  valueInWindow,
} from "../warehouse/sql.ts";
import { deliveriesOf } from "../warehouse/tables.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import { keyFromSource, keyOf, readByValue } from "./accounts.ts";
import type { Outlook } from "./outlook.ts";
import { type Count, isTrouble, type Loss, type RunReport } from "./reports.ts";
import type { Run } from "./run.ts";

const KEYS = "_daybook_keys";
const ABSENT = "_daybook_absent";

export function lossesOf(step: Step, lostAt: readonly { at: number; lost: number }[]): Loss[] {
  const intervalAt = (at: number): Interval => (isWhole(step) ? ALL_TIME : step.grid.at(step.grid.indexOf(at)));
  return lostAt
    .filter(({ lost }) => lost > 0)
    .sort((a, b) => a.at - b.at)
    .map(({ at, lost }) => ({ ...boundsOf(intervalAt(at)), lost }));
}

function overlapping(step: Step, intervals: readonly Interval[]): Interval[] {
  const found = new Map<number, Interval>();
  for (const span of spansOf(intervals)) {
    const [first, last] = step.grid.overlapping(span);
    for (let index = first; index <= last; index++) found.set(index, step.grid.at(index));
  }
  return [...found.values()];
}

/** The rows that the reader counted in the files, against those that are in the table. */
async function countRows(
  connection: Connection,
  outlook: Outlook,
  step: Step,
  stored: Stored,
  intervals: readonly Interval[],
): Promise<Count> {
  const { dialect } = connection;
  const found = await connection.rows<{ at: number; n: number }>(
    isWhole(step)
      ? `select ${ALL_TIME.startMs} as at, count(*) as n from ${stored.tables.main}`
      : `select ${dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) as n from ${stored.tables.main} where ${inIntervals(dialect, intervals)} group by ${INTERVAL_COLUMN}`,
  );
  const inTable = new Map(found.map(({ at, n }) => [at, n]));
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

/** The keys that landed in the touched intervals, against those in the model. Only intervals that it has run are counted. */
export async function countKeys(
  connection: Connection,
  outlook: Outlook,
  model: Step,
  touched: readonly Interval[],
): Promise<Count | undefined> {
  const { pipeline, ledger } = outlook;
  const { dialect } = connection;
  const source = stepNamed(pipeline, model.accountsFor?.step ?? "");
  const [landed, stored] = [source, model].map(({ name }) => storedOf(connection, pipeline, ledger, name));
  if (landed === undefined || stored === undefined) return undefined;
  const isSettled = ({ startMs }: Interval): boolean =>
    ledger.entry(model.name, startMs)?.state === "done" && !ledger.entry(model.name, startMs)?.causes;
  const read = readByValue(model);
  const intervals = overlapping(source, touched).filter(
    (interval) =>
      holdsWork(ledger.entry(source.name, interval.startMs)) &&
      (read !== undefined || overlapping(model, [interval]).every(isSettled)),
  );
  if (intervals.length === 0) return undefined;
  const settled = read && spansOf([...ledger.entriesOf(model.name).values()].filter(isSettled));
  const isOwed =
    read &&
    settled
      ?.map((span) => `(${valueInWindow(dialect, byColumnOf(landed, read), model.grid.zone.name, span)})`)
      .join(" or ");

  const key = keyOf(model, stored);
  const names = key.map(({ name }) => name);
  await connection.setZone(model.grid.zone.name);
  const arrived = await connection.createTemp(
    KEYS,
    `select ${nameList(key)}, min(${INTERVAL_COLUMN}) as ${INTERVAL_COLUMN} from (
       select ${keyFromSource(connection, model, key)}, ${INTERVAL_COLUMN} from ${landed.tables.main}
       where ${inIntervals(dialect, intervals)} and (${isOwed === undefined ? "true" : isOwed || "false"})) s group by ${nameList(key)}`,
  );
  const isAbsentFrom = async (keys: string, select: string): Promise<string> =>
    `from ${keys} k where not exists (select 1 from (${select}) t where ${sameKey(names, "t", "k", await hasNullKeys(connection, keys, names))})`;
  // Nearly every key is among the model's own deliveries for those intervals, which spares a scan of the whole table.
  const nearby = deliveriesOf(stored.tables, key, inIntervals(dialect, overlapping(model, intervals)));
  const suspects = await connection.createTemp(ABSENT, `select * ${await isAbsentFrom(KEYS, nearby)}`);
  const lostAt =
    suspects === 0
      ? []
      : await connection.rows<{ at: number; lost: number }>(
          `select ${dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) as lost ${await isAbsentFrom(ABSENT, `select * from ${stored.tables.main}`)} group by ${INTERVAL_COLUMN}`,
        );
  const lost = sum(lostAt, (each) => each.lost);
  return {
    pipeline: pipeline.name,
    step: model.name,
    counts: "keys",
    arrived,
    loaded: arrived - lost,
    rejected: 0,
    lost,
    losses: lossesOf(source, lostAt),
  };
}

/** Rows dated later than any interval that is due are not lost, but are in no result yet either. */
export async function notesOnRowsAhead(
  connection: Connection,
  outlook: Outlook,
  isOfInterest: (upstream: string) => boolean,
): Promise<string[]> {
  const { pipeline, ledger } = outlook;
  const notes: string[] = [];
  for (const reader of pipeline.steps.values()) {
    for (const read of reader.reads.filter((each) => each.how === "by" && isOfInterest(each.step))) {
      const stored = storedOf(connection, pipeline, ledger, read.step);
      if (stored === undefined || ![...ledger.entriesOf(reader.name).values()].some(holdsWork)) continue;
      const { grid } = reader;
      const { startMs } = grid.at(outlook.survey().dueCount(reader));
      const instant = instantOf(byColumnOf(stored, read), grid.zone.name);
      const count = await countOf(
        connection,
        `select 1 from ${stored.tables.main} where ${instant} >= ${connection.dialect.instant(startMs)}`,
      );
      const fate =
        startMs < grid.limitMs
          ? "will read them when their intervals fall due"
          : "will never read them, as that is past the pipeline's `end`";
      if (count > 0)
        notes.push(
          `In "${read.step}", ${plural(count, "row has", "rows have")} "${read.by}" at or after ${formatLocal(startMs, grid.zone)}. "${reader.name}" ${fate}.`,
        );
    }
  }
  return [...new Set(notes)];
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
      const why = `Its keys cannot be counted: ${describeFault(error)} If the key is derived, give accountsFor: { step, key }.`;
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
  const audit = { ok: steps.every((count) => count.lost === 0), steps };
  return {
    ok: audit.ok && !run.journal.work.some((item) => isTrouble(item.state)),
    work: run.journal.work,
    audit,
    notes: run.journal.notes,
  };
}
