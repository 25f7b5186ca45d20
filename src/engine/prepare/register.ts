import { placeWrittenBy } from "../../ingest/locations.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { PLACES } from "../../ledger/notes.ts";
import { type Entry, holdsWork, type StepRecord } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { awaitedBy, declaredColumnsOf, definitionsInUse, historyOf, offGrid, shapeOf } from "../../plan/edits.ts";
import { isForwardOnly } from "../../plan/own-state.ts";
import { checksOfScope, isWhole, type Step } from "../../project/step.ts";
import { markEach } from "../../reads/marks.ts";
import { sameRead } from "../../reads/registry.ts";
import { askedBy } from "../../sources/asking.ts";
import { codeHashOf } from "../../sources/owners/access.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed, sameColumns } from "../../sql/columns.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { TableStore } from "../../tables/store.ts";
import { FOREVER_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { convertDumps } from "../../writers/snapshot/merge.ts";
import { checksMetBy, markUnchecked } from "../checks/new-checks.ts";
import { unsealOthers } from "../lifecycle/follow.ts";
import type { Inspection } from "../snapshot/inspect.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

export async function discardRebuild(
  { store }: Deployment,
  connection: Connection,
  transaction: Transaction,
  step: Step,
): Promise<void> {
  const [first] = transaction
    .entriesOf(step.id.rebuild)
    .values()
    .filter(holdsWork)
    .sort((a, b) => a.atMs - b.atMs);
  if (first !== undefined) await store.own.discardWrites(connection, step.name, first.atMs);
  await new TableStore(connection, transaction).drop(step.id.rebuild);
  transaction.forget(step.id.rebuild);
}

/** Extracts go on answering the earlier request until an edit of it is applied, and a mirror until its next read. */
function requestInForce({ finder }: LiveSnapshot, step: Step, record: StepRecord | undefined): string | undefined {
  const now = askedBy(step);
  const isPending = step.extracts === undefined || (!finder.selection?.request.applyChanges && !isForwardOnly(step));
  return now && ((isPending ? record?.request : undefined) ?? now);
}

/** The record with this definition's reads in it, less those of definitions that nothing was built by. */
function subscribed(snapshot: LiveSnapshot, step: Step, id: StepId, record: StepRecord | undefined): StepRecord {
  const { grid } = step;
  const facts = step.sql?.facts;
  // An environment value would be among the words, and is never stored.
  const hasSecret = step.sql?.template.scan.names.has("env_var");
  const own = {
    words: facts === undefined || facts.seesAllColumns || hasSecret ? undefined : [...facts.words],
    zone: grid.zone.name,
    reads: step.isHighWaterMark ? [] : step.reads.map((read) => read.record),
    lacksOpening: step.lacksOpening,
    body: step.body,
    source: step.definitionSource,
  };
  const { columns, basis: inspected } = snapshot.inspectionOf(step);
  const basis =
    (id === step.id && speltForNow(snapshot, step, columns) === columns ? inspected : undefined) ?? record?.basis;
  const tableChecks = checksOfScope(step, "table").map(({ version }) => version);
  const state = {
    basis,
    checked: checksMetBy(snapshot.ledger, id, step),
    tableChecks: tableChecks.length === 0 ? undefined : tableChecks,
    request: requestInForce(snapshot, step, record),
    code: codeHashOf(step),
    span: isWhole(step)
      ? undefined
      : {
          startMs: grid.at(0).startMs,
          limitMs: grid.limitMs === FOREVER_MS ? undefined : grid.limitMs,
          history: historyOf(step),
          awaited: awaitedBy(step),
        },
  };
  const textOf = (each: Partial<StepRecord>): string =>
    JSON.stringify([each.basis, each.checked?.toSorted(), each.tableChecks, each.request, each.code, each.span]);
  if (record !== undefined && JSON.stringify(record.subscriptions[step.definition]) === JSON.stringify(own))
    return textOf(state) === textOf(record) ? record : { ...record, ...state };
  const inUse = new Set(
    snapshot.ledger
      .entriesOf(id)
      .values()
      .map((entry) => entry.built?.definition),
  );
  const kept = Object.entries(record?.subscriptions ?? {}).filter(([definition]) => inUse.has(definition));
  return {
    shape: shapeOf(step),
    ...record,
    ...state,
    subscriptions: { ...Object.fromEntries(kept), [step.definition]: own },
  };
}

/** The same SQL gains a read when a table that it names turns out to be a step's. Changes there went unheard until now. */
function markUnfollowed(transaction: Transaction, id: StepId, step: Step): void {
  const known = transaction.record(id)?.subscriptions[step.definition]?.reads;
  const gained = step.reads.find((read) => !read.isIndirect && known?.every((other) => !sameRead(read, other)));
  if (gained === undefined || step.isHighWaterMark) return;
  const entries = transaction
    .entriesOf(id)
    .values()
    .filter(({ state, built }) => state === "done" && built?.definition === step.definition);
  transaction.mark(
    markEach({ id, intervals: () => entries, canOpen: true }, () => [
      { ...rebuiltCause(gained.step), pipeline: gained.pipeline, kind: "unfollowed" },
    ]),
  );
}

/** A table has one spelling for all its rows, so a new letter case waits until the edit that brought it is applied. */
function speltForNow(
  { ledger, finder }: LiveSnapshot,
  step: Step,
  columns: readonly Column[] | undefined,
): readonly Column[] | undefined {
  const table = ledger.record(step.id)?.columns ?? [];
  const old = columns?.map(({ name, type }) => ({ name: columnNamed(table, name)?.name ?? name, type }));
  if (columns === undefined || sameColumns(old ?? [], columns) || isForwardOnly(step)) return columns;
  const isApplied =
    finder.selection?.request.applyChanges ||
    definitionsInUse(ledger, step.id).every((each) => each === step.definition);
  return isApplied ? columns : old;
}

function newPlaceOf(ledger: Ledger, step: Step): string | undefined {
  try {
    const place = placeWrittenBy(step);
    return place === undefined || ledger.note(PLACES)?.[place] !== undefined ? undefined : place;
  } catch {
    // A path that cannot be worked out fails the step's work, with its interval.
    return undefined;
  }
}

/** What stands between a step's record and its definition. */
interface Differences {
  readonly id: StepId;
  readonly columns: readonly Column[] | undefined;
  readonly startsAfresh: boolean;
  readonly hasDeadRebuild: boolean;
  readonly isElsewhere: boolean;
  readonly hasWholeDumps: boolean;
  readonly leftovers: readonly Entry[];
}

function differencesOf(snapshot: LiveSnapshot, step: Step, id: StepId, { conflict, columns }: Inspection): Differences {
  const { ledger } = snapshot;
  const schema = ledger.record(id)?.shape.schema;
  return {
    id,
    columns: id.isRebuild
      ? isWhole(step)
        ? undefined
        : declaredColumnsOf(step)
      : speltForNow(snapshot, step, columns),
    startsAfresh: !id.isRebuild && conflict !== undefined && !ledger.hasWork(id),
    hasDeadRebuild: ledger.records.has(step.id.rebuild) && !snapshot.isRebuildUnderWay(step),
    isElsewhere: conflict === undefined && schema !== undefined && schema !== shapeOf(step).schema,
    hasWholeDumps:
      conflict === undefined &&
      step.keying?.isSnapshot === true &&
      ledger.record(id)?.shape.hasVersions === undefined &&
      schema !== undefined,
    leftovers: offGrid(step, ledger, id).filter((entry) => !holdsWork(entry)),
  };
}

/** Whether the step's record and tables are in line with its definition, as they usually are. */
export function isRegistered(snapshot: LiveSnapshot, step: Step): boolean {
  const found = differencesOf(snapshot, step, snapshot.planner().idOf(step), snapshot.inspectionOf(step));
  const { id, columns } = found;
  const known = snapshot.ledger.record(id);
  if (
    columns !== undefined &&
    (!sameColumns(known?.columns ?? [], columns) || (step.reading?.rejects && !known?.hasRejects))
  )
    return false;
  if (
    found.isElsewhere ||
    found.hasWholeDumps ||
    found.startsAfresh ||
    found.hasDeadRebuild ||
    found.leftovers.length > 0 ||
    newPlaceOf(snapshot.ledger, step) !== undefined
  )
    return false;
  return subscribed(snapshot, step, id, known) === known;
}

/** Brings them in line, before any of the step's work. */
export async function register(snapshot: LiveSnapshot, step: Step, signal: AbortSignal | undefined): Promise<void> {
  if (isRegistered(snapshot, step)) return;
  const { deployment } = snapshot;
  const [id, inspection] = [snapshot.planner().idOf(step), snapshot.inspectionOf(step)];
  for (const upstream of new Set(step.reads.flatMap((read) => read.pipeline ?? [])))
    await deployment.warehouse.use({ write: true, signal }, (connection) =>
      deployment.store.subscribeTo(connection, upstream),
    );
  await transact(
    deployment,
    async (transaction, connection) => {
      const found = differencesOf(snapshot, step, id, inspection);
      const tables = new TableStore(connection, transaction);
      if (found.hasDeadRebuild) await discardRebuild(deployment, connection, transaction, step);
      if (found.startsAfresh) await tables.drop(id);
      if (found.hasWholeDumps) await convertDumps(connection, transaction, { step, id });
      if (found.isElsewhere) await tables.move(step);
      for (const { startMs } of found.leftovers) transaction.remove(id, startMs);
      const place = newPlaceOf(transaction, step);
      if (place !== undefined) transaction.setNote(PLACES, { ...transaction.note(PLACES), [place]: step.name });
      markUnfollowed(transaction, id, step);
      markUnchecked(transaction, id, step);
      transaction.setRecord(id, subscribed(snapshot, step, id, transaction.record(id)));
      const before = transaction.record(id)?.columns;
      if (found.columns !== undefined) await tables.reshape({ step, id }, found.columns);
      // Sealed rows may have been saved with the column that is added, so they are loaded again.
      if (before && found.columns?.some(({ name }) => !columnNamed(before, name)))
        unsealOthers(transaction, step, undefined);
    },
    signal,
  );
}
