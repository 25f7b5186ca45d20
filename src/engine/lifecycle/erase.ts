// Brings a warehouse in line with the list of erased people: first what its sources have saved, and then its tables. Readers follow as
// for any correction.

import { chunks, groupBy } from "../../collections.ts";
import { codeOf, explain, FatalError, present, refusal } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import { blankedAmong, type Erasure, hasValuesSql } from "../../ingest/erasure.ts";
import { stageFiles } from "../../ingest/stage.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { demandList, ERASING, type ErasedList, erasureOf } from "../../lifecycle/erased-list.ts";
import { deliveredRows, demandBlankable, ErasedRows } from "../../lifecycle/erased-rows.ts";
import { scrubSaved } from "../../lifecycle/scrub.ts";
import { shapeOf } from "../../plan/edits.ts";
import type { Fate } from "../../plan/fates.ts";
import { type Cell, filesOf } from "../../plan/planner.ts";
import { silenceOption } from "../../project/doubts.ts";
import { expiresVersions } from "../../project/lifecycle.ts";
import type { FoundFile } from "../../project/source.ts";
import { hasInput, isDerived, isWhole, type Step } from "../../project/step.ts";
import { sandboxOf } from "../../sources/owners/folders.ts";
import { claimRecords } from "../../sources/owners/records.ts";
import { sourceOf } from "../../sources/source.ts";
import { inIntervals, nameList } from "../../sql/clauses.ts";
import { columnNamed } from "../../sql/columns.ts";
import { wordsIn } from "../../sql/facts.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { rowsByInterval } from "../../tables/checksums.ts";
import { transact } from "../../tables/deployment.ts";
import { countOf } from "../../tables/queries.ts";
import { REJECT_COLUMNS } from "../../tables/rejects.ts";
import { storedOf } from "../../tables/stored.ts";
import { plural, shortHash } from "../../text.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { layoutOf } from "../../writers/layouts.ts";
import { writeRows } from "../../writers/rows.ts";
import { batchesOf } from "../execute/batches.ts";
import { discardRebuild } from "../prepare/register.ts";
import type { Run } from "../run.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { asBuilt, reopenRewritten } from "./follow.ts";
import { changeFate, sealEntries } from "./seal.ts";

/** The reason given with a saved file that could not be written again. */
export const ERASURE = "erasure";
const KEPT_REJECTS = "_daybook_kept_rejects";
const INTERVALS_AT_ONCE = 200;

interface Holding {
  readonly by: Step;
  readonly interval: Interval;
  readonly file: FoundFile;
  readonly isUnread: boolean;
}

/** Those of some intervals' files that have rows of the people, or cannot be read. */
export async function filesHolding(
  snapshot: LiveSnapshot,
  step: Step,
  erasure: Erasure,
  cells: readonly Cell[],
  signal: AbortSignal | undefined,
): Promise<Holding[]> {
  const found: Holding[] = [];
  const read = async (by: Step, batch: readonly Cell[]): Promise<void> => {
    const lenient = {
      ...by,
      erasure: { ...erasure, isThorough: true as const },
      copies: "all" as const,
      reading: { ...present(by.reading, "the step's reading"), rejects: true as const },
    };
    const inputs = batch.map((cell) => ({
      interval: cell.interval,
      files: filesOf(cell).map((file) => ({ ...file, isCopy: undefined })),
    }));
    const loaded = await snapshot.deployment.warehouse
      .use({ write: false, signal }, (connection) =>
        stageFiles(connection.files, lenient, inputs, signal, async (staged) => staged.loaded),
      )
      .catch((error: unknown) =>
        asFatal(error) instanceof FatalError || signal?.aborted || codeOf(error) === "bad_sql"
          ? Promise.reject(error)
          : undefined,
      );
    if (loaded === undefined && batch.length > 1)
      for (const part of chunks(batch, Math.ceil(batch.length / 4))) await read(by, part);
    for (const { interval, files } of inputs)
      for (const file of files)
        if (loaded?.get(interval.startMs)?.erased?.files.includes(file.name) ?? (!loaded && batch.length === 1))
          found.push({ by, interval, file, isUnread: !loaded });
  };
  const { definitionAt } = snapshot.finder.lookAt(step);
  for (const [by, own] of groupBy(
    cells.filter((cell) => filesOf(cell).length > 0),
    ({ interval }) => definitionAt(interval),
  ))
    for (const batch of batchesOf(snapshot, step, own, INTERVALS_AT_ONCE)) await read(by, batch);
  return found;
}

/** Says whether any of them may have changed. */
async function scrubFiles(
  { snapshot, journal, signal }: Run,
  step: Step,
  erasure: Erasure,
  isOwner: boolean,
): Promise<boolean> {
  const source = sourceOf(step);
  if (source.revise !== undefined) {
    if (isOwner) await source.revise(step, { erasure }, snapshot.finder.lookAt(step));
    return true;
  }
  if (source.hasSaved === undefined) return false;
  await snapshot.finder.listAll(undefined, [step]);
  const sandbox = `${await sandboxOf(step, snapshot.deployment.warehouse)}/`;
  const isOwn = (file: FoundFile): boolean =>
    source.hasSaved?.(file) === true && (isOwner || file.location.startsWith(sandbox));
  const cells = snapshot
    .planner()
    .cellsOf(step)
    .filter((cell) => filesOf(cell).some(isOwn));
  const holding = (await filesHolding(snapshot, step, erasure, cells, signal)).filter(
    ({ file, isUnread }) => isOwn(file) && !isUnread,
  );
  for (const { by, interval, file } of holding)
    await scrubSaved(by, interval, file, signal).catch((error: unknown) => {
      if (codeOf(error) !== "cannot_erase") throw error;
      journal.stepFailed(step, ERASURE, explain(error));
    });
  return holding.length > 0;
}

/** Takes the people out of a step's table and its rejects, whether its input is still there or not. Says whether it had any. */
async function purgeRows(
  connection: Connection,
  transaction: Transaction,
  given: Step,
  erasure: Erasure,
): Promise<boolean> {
  const [record, stored] = [transaction.record(given.id), storedOf(connection, transaction, given.id)];
  if (record === undefined || stored === undefined || !transaction.hasWork(given.id)) return false;
  const step = asBuilt(given, record);
  const { id } = step;
  await connection.setZone(step.grid.zone.name);
  const theirs = await ErasedRows.of(connection, erasure);
  const counts = await theirs.count(deliveredRows(connection, step, stored));
  const rejects = record.hasRejects && (await theirs.rejectsOf(stored));
  const rejected = rejects ? await rowsByInterval(connection, rejects, "_daybook_theirs") : new Map<number, number>();
  const entries = [...new Set([...counts.keys(), ...rejected.keys()])]
    .sort((a, b) => a - b)
    .flatMap((startMs) => transaction.entry(id, startMs) ?? []);
  for (const some of chunks(entries, INTERVALS_AT_ONCE)) {
    const intervals = some.map(({ startMs, endMs }) => ({ startMs, endMs }));
    const where = isWhole(step) ? "true" : inIntervals(connection.dialect, intervals);
    const rows = await theirs.sift(deliveredRows(connection, step, stored, where));
    const names = [...REJECT_COLUMNS, INTERVAL_COLUMN];
    if (rejects)
      await connection.createTemp(
        KEPT_REJECTS,
        `select ${nameList(names)} from ${rejects} r where ${where} and not _daybook_theirs`,
      );
    const dumps = step.keying?.isSnapshot && new Set(intervals.map(({ startMs }) => startMs));
    const { checksums } = await writeRows(connection, transaction, {
      step,
      id,
      intervals,
      rows,
      dumps,
      allowLoss: true,
    });
    if (rejects) await connection.edit.insert(stored.tables.rejects, names, `select * from ${KEPT_REJECTS}`);
    for (const { startMs } of some) {
      const entry = present(transaction.entry(id, startMs), "the entry");
      const built = present(entry.built, "what was built");
      const [{ erased = 0, blanked = 0 } = {}, gone = 0] = [counts.get(startMs), rejected.get(startMs)];
      const next = {
        ...built,
        ...(checksums.get(startMs) ?? { rows: 0, digest: undefined }),
        layout: built.layout && layoutOf(stored.columns),
        isEmptyDump: (dumps && !checksums.has(startMs)) || undefined,
        rejected: (built.rejected ?? 0) - gone || undefined,
        erased: (built.erased ?? 0) + erased + gone || undefined,
        blanked: (built.blanked ?? 0) + blanked || undefined,
      };
      transaction.put(id, { ...entry, attempts: entry.attempts + 1, built: next });
    }
  }
  return entries.length > 0;
}

/** Saves again the sealed rows from which people have been taken in the table. */
export async function scrubSeals({ snapshot, signal }: Run, step: Step): Promise<void> {
  const holding = (ledger: Ledger): Entry[] =>
    ledger
      .entriesOf(step.id)
      .values()
      .filter(({ built }) => built?.seal && (built.erased ?? built.blanked));
  if (holding(snapshot.ledger).length > 0)
    await changeFate(
      snapshot,
      step,
      (record, transaction, connection) => sealEntries(connection, transaction, record, step, holding(transaction)),
      signal,
    );
}

function ruleOf({ personal }: Step): string {
  return personal === undefined ? "" : shortHash(JSON.stringify(personal));
}

/** Without the identifier, the next load of a file or of an origin would bring the people back. */
function refuseForgetting(step: Step, fate: Fate | undefined): void {
  const kind = fate?.erasedKinds?.find((each) => !step.personal?.identifiers.some((own) => own.kind === each));
  if (kind !== undefined && !step.options.silence?.includes("erased-kinds") && (hasInput(step) || isDerived(step)))
    throw refusal(
      "erased",
      `People have been erased from "${step.name}" by "${kind}", which its \`personal\` no longer has, so their rows would load again.`,
      `Put it back. If its rows no longer name anyone, set ${silenceOption("erased-kinds")} on the step.`,
    );
}

/** Once its identifier is blanked, a row cannot be found again, and what Daybook has saved of it is all there is. */
async function refuseUnreachable(
  connection: Connection,
  ledger: Ledger,
  step: Step,
  before: readonly string[],
): Promise<void> {
  const [{ personal }, stored] = [step, storedOf(connection, ledger, step.id)];
  if (personal === undefined || stored === undefined || step.options.silence?.includes("erased-kinds")) return;
  const blanked = blankedAmong({ ...personal, blank: before }, stored.columns);
  const added = { ...personal, blank: personal.blank.filter((name) => !columnNamed(blanked, name)) };
  const isHidden = personal.identifiers.some(({ sql }) => [...wordsIn(sql)].some((word) => columnNamed(blanked, word)));
  const isSaved =
    step.origin !== undefined ||
    ledger
      .entriesOf(step.id)
      .values()
      .some(({ built }) => built?.seal);
  if (!isHidden || !isSaved || (personal.blank.length > 0 && added.blank.length === 0)) return;
  const where = `not ${hasValuesSql({ ...personal, blank: before }, stored.columns)} and ${hasValuesSql(added, stored.columns)}`;
  const count = await countOf(connection, `select 1 from ${stored.tables.main} t where ${where}`);
  if (count > 0)
    throw refusal(
      "erased",
      `"${step.name}" now erases more than it did, but ${plural(count, "row")} may be of people whose identifier is blanked already, and cannot be found.`,
      `Erase them by a kind of identifier that was kept. If those rows are to stay as they are, set ${silenceOption("erased-kinds")} on the step.`,
    );
}

async function followFor(run: Run, step: Step, list: ErasedList, isOwner: boolean): Promise<void> {
  const { snapshot, signal } = run;
  const { deployment } = snapshot;
  const erasure = await erasureOf(step);
  const kinds = [...new Set(erasure?.identifiers.map(({ kind }) => kind))];
  if (isOwner && kinds.join() !== (snapshot.fates.get(step.id)?.erasedKinds ?? []).join())
    await changeFate(snapshot, step, async (record) => ({ ...record.fateOf(step), erasedKinds: kinds }), signal);
  const stored = snapshot.ledger.record(step.id)?.columns;
  if (erasure !== undefined && stored !== undefined && !snapshot.rebuilds.has(step.id))
    demandBlankable(erasure, stored, snapshot.ledger.record(step.id)?.shape.foundKey);
  const hasNewFiles = erasure !== undefined && hasInput(step) && (await scrubFiles(run, step, erasure, isOwner));
  const purge = async (transaction: Transaction, connection: Connection): Promise<void> => {
    const { erasedBy } = transaction.record(step.id) ?? {};
    if (transaction.records.has(step.id.rebuild)) await discardRebuild(deployment, connection, transaction, step);
    if (erasedBy !== undefined && erasedBy.rule !== ruleOf(step) && !expiresVersions(step)) {
      const touched = transaction
        .entriesOf(step.id)
        .values()
        .filter(({ built }) => built?.erased ?? built?.blanked);
      transaction.mark(
        touched.map(({ startMs }) => ({
          id: step.id,
          startMs,
          causes: [{ ...rebuiltCause(step.name), kind: "personal" }],
        })),
      );
    }
    const hadAny =
      erasure !== undefined &&
      (expiresVersions(step) ? transaction.hasWork(step.id) : await purgeRows(connection, transaction, step, erasure));
    if (erasedBy?.blank !== undefined && !expiresVersions(step))
      await refuseUnreachable(connection, transaction, step, erasedBy.blank);
    if (hadAny) transaction.setNote(ERASING, { number: list.number, isOwed: true });
    const record = transaction.record(step.id) ?? { shape: shapeOf(step), subscriptions: {} };
    transaction.setRecord(step.id, {
      ...record,
      erasedBy: step.personal && { number: list.number, rule: ruleOf(step), blank: step.personal.blank },
    });
  };
  await transact(deployment, purge, signal);
  if (hasNewFiles) await reopenRewritten(run, step);
}

export async function followList(run: Run): Promise<void> {
  const { snapshot, settings, policy, signal, steps } = run;
  const { deployment, pipeline, ledger } = snapshot;
  const [list, known] = [await demandList(pipeline, ledger, [...snapshot.fates.values()]), ledger.note(ERASING)];
  if (list === undefined) return;
  for (const step of steps) refuseForgetting(step, snapshot.fates.get(step.id));
  if (known?.number !== list.number)
    await transact(
      deployment,
      async (transaction, connection) => {
        await deployment.store.purgeSamples(connection, transaction);
        transaction.setNote(ERASING, {
          number: list.number,
          isOwed: [...transaction.entries.keys()].some((id) => transaction.hasWork(id)),
        });
      },
      signal,
    );
  const behind = steps.filter((step) => {
    const { number = list.number, rule = "" } = ledger.record(step.id)?.erasedBy ?? {};
    return number !== list.number || rule !== ruleOf(step);
  });
  const isOwed = behind.length > 0 || ledger.note(ERASING)?.isOwed === true;
  const isOwner =
    isOwed && !policy.isTrial && settings.sideEffects !== false && (await claimRecords(pipeline, deployment.warehouse));
  for (const step of behind) await followFor(run, step, list, isOwner);
  for (const step of isOwner ? steps.filter((each) => each.personal && isDerived(each)) : [])
    await scrubSeals(run, step);
  if (behind.length > 0) await snapshot.refresh(steps);
}
