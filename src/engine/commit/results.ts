import { groupBy } from "../../collections.ts";
import { present } from "../../errors.ts";
import { describeFault } from "../../faults.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Cause, RootCause } from "../../ledger/records.ts";
import { type Attempt, type Entry, GIVEN_UP } from "../../ledger/records.ts";
import { mergeRoots, passOnRoots } from "../../ledger/roots.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Cell } from "../../plan/planner.ts";
import { hasTable, isDerived, isWhole } from "../../project/step.ts";
import { askedBy } from "../../sources/asking.ts";
import { transact } from "../../tables/deployment.ts";
import { catalogName } from "../../tables/names.ts";
import { shutOut } from "../../tables/shut-out.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Outcome, Write } from "../../writers/writer.ts";
import { countsOfWrite, rootsOfWrite } from "./provenance.ts";

const SLOW_MS = 1000;

/** A task's context, with what the log of attempts needs. */
export interface TaskAttempt extends TaskContext {
  /** By `performance.now()`. */
  readonly startedMs: number;
  /** What the fetch before this load printed. */
  readonly fetchOutput?: (cell: Cell) => string | undefined;
}

/** Another command got to an interval first, so the plan for it must be made again. */
export class Superseded extends Error {}

/** The fence: nothing may be committed for an interval that has moved on since it was planned. */
export function currentEntry(task: TaskAttempt, transaction: Transaction, cell: Cell): Entry | undefined {
  const entry = transaction.entry(task.id, cell.interval.startMs);
  const isRedefined = transaction.record(task.id)?.subscriptions[task.step.definition] === undefined;
  const claimant = entry?.state === "running" && entry.owner !== task.warehouse.owner ? entry.owner : undefined;
  const isTaken = claimant !== undefined && claimant !== cell.entry?.owner;
  if (isRedefined || isTaken || (entry !== undefined && entry.attempts !== (cell.entry?.attempts ?? 0)))
    throw new Superseded();
  return entry;
}

function attemptOf(task: TaskAttempt, cell: Cell, entry: Entry, log: string = ""): Attempt {
  const { startMs, endMs, attempts, atMs, note } = entry;
  const isFailed = entry.state === "failed";
  return {
    step: task.step.name,
    startMs,
    endMs,
    attempt: attempts,
    state: isFailed ? "failed" : "done",
    atMs,
    tookMs: Math.round(performance.now() - task.startedMs),
    output: task.output.text ?? ((task.fetchOutput?.(cell) ?? "") + log || undefined),
    error: isFailed ? note : undefined,
  };
}

/** An earlier release did not note what an interval read by name, so the first to find such a table reopens the others. */
function beginWatching({ id, step }: TaskAttempt, transaction: Transaction, [cell]: readonly Cell[]): void {
  const record = present(transaction.record(id), "the step's record");
  const [table] = Object.keys((cell && transaction.entry(id, cell.interval.startMs)?.built?.watched) ?? {});
  if (table === undefined || record.isWatching || !isDerived(step) || step.isHighWaterMark) return;
  transaction.setRecord(id, { ...record, isWatching: true });
  const unwatched = transaction
    .entriesOf(id)
    .values()
    .filter(({ state, built }) => state === "done" && built?.definition === step.definition && !built.watched);
  const causes: Cause[] = [{ ...rebuiltCause(catalogName(table)), kind: "unfollowed" }];
  transaction.mark(unwatched.map(({ startMs }) => ({ id, startMs, causes })));
}

/** Makes a write and records its intervals. Gives the fault of any that failed in part, to be thrown after the commit. */
export async function applyWrite(
  task: TaskAttempt,
  transaction: Transaction,
  cells: readonly Cell[],
  write: Write,
): Promise<Error | undefined> {
  const before = cells.map((cell) => currentEntry(task, transaction, cell));
  const [marksBefore, countsBefore] = [transaction.reopened.length, transaction.counted.length];
  const outcomeOf = await write(transaction);
  const counted = groupBy(task.id.isRebuild ? [] : transaction.counted.slice(countsBefore), ({ startMs }) => startMs);
  const roots = new Map<number, RootCause[]>();
  let partialFault: Error | undefined;
  for (const [at, cell] of cells.entries()) {
    const outcome = outcomeOf(cell);
    const { fault, log, ...built } = outcome === "given up" ? ({} as Outcome) : outcome;
    const base = { ...cell.interval, attempts: (cell.entry?.attempts ?? 0) + 1, atMs: task.clock() };
    // A claim clears an entry's marks. Any that it has now came while the work ran, so the interval stays stale.
    const causes = before[at]?.owner === task.warehouse.owner ? before[at]?.causes : undefined;
    const entry: Entry =
      outcome === "given up"
        ? { ...base, state: "skipped", note: GIVEN_UP }
        : {
            ...base,
            state: fault ? "failed" : "done",
            built: { definition: task.step.definition, ...built },
            causes,
            roots: causes && before[at]?.roots,
            note: fault && describeFault(fault),
          };
    partialFault ??= fault;
    transaction.settle(task.id, entry);
    const { startMs } = cell.interval;
    // A claim has cleared the entry's marks, and a rebuild's table has had none.
    const live = task.id.isRebuild ? transaction.entry(task.id.live, startMs) : undefined;
    const old = (before[at]?.state === "running" ? cell.entry : before[at]) ?? live;
    roots.set(startMs, rootsOfWrite(task, transaction, cell, old, entry.built));
    // Which of its rows another key lets stay is known only once the whole table is built.
    const isRekeyed =
      task.id.isRebuild && transaction.record(task.id)?.shape.key !== transaction.record(task.id.live)?.shape.key;
    const record = {
      ...(isRekeyed ? {} : countsOfWrite(task.step, old?.built, entry.built, counted.get(startMs) ?? [])),
      isInRebuild: task.id.isRebuild || undefined,
      ...(isWhole(task.step) && { rows: entry.built?.rows, redone: entry.built?.redone }),
      roots: roots.get(startMs) ?? [],
    };
    if (!built.isVacant) transaction.attempts.push({ ...attemptOf(task, cell, entry, log), write: record });
  }
  const all = mergeRoots([...roots.values()].flat());
  passOnRoots(transaction, transaction.reopened.slice(marksBefore), all, (startMs) => roots.get(startMs));
  for (const [startMs, [first, ...others]] of counted) {
    if (first === undefined || roots.has(startMs)) continue;
    const write = { ...countsOfWrite(task.step, undefined, undefined, [first, ...others]), roots: all };
    const place = { step: task.step.name, startMs, endMs: first.endMs };
    transaction.attempts.push({ ...place, attempt: 0, state: "displaced", atMs: task.clock(), tookMs: 0, write });
  }
  beginWatching(task, transaction, cells);
  const record = present(transaction.record(task.id), "the step's record");
  const isSlow = (hasTable(task.step) && performance.now() - task.startedMs > SLOW_MS) || undefined;
  const hasRead =
    task.step.origin?.isSequential &&
    cells.some(
      ({ entry, interval }) =>
        !entry?.built?.files?.length && transaction.entry(task.id, interval.startMs)?.built?.files?.length,
    );
  const request = hasRead ? askedBy(task.step) : record.request;
  if (record.isSlow !== isSlow || record.request !== request)
    transaction.setRecord(task.id, { ...record, isSlow, request });
  return partialFault;
}

/** The same, in a transaction of its own. */
export async function commitAlone(
  task: TaskAttempt,
  connection: Connection,
  cells: readonly Cell[],
  write: Write,
): Promise<void> {
  const fault = await task.store.transactUnlocked(connection, async (transaction) => {
    const found = await applyWrite(task, transaction, cells, write);
    await shutOut(connection, transaction, task.pipeline);
    return found;
  });
  // The attempt is on record, so the fence keeps `recordFailure` from counting it again.
  if (fault !== undefined) throw fault;
}

/** Logs a failed attempt. With `keepsState`, the interval's rows are still good, and it stays as it was. */
export async function recordFailure(
  task: TaskAttempt,
  cell: Cell,
  error: unknown,
  keepsState: boolean,
): Promise<Entry> {
  return transact(task, async (transaction) => {
    const before = currentEntry(task, transaction, cell);
    const attempts = (cell.entry?.attempts ?? 0) + 1;
    const failed: Entry = {
      ...cell.interval,
      state: "failed",
      attempts,
      atMs: task.clock(),
      built: before?.built,
      // They may be the only sign that its origin must be asked again.
      causes: task.step.origin && before?.causes,
      roots: before?.roots ?? cell.entry?.roots,
      note: describeFault(error),
    };
    const entry = keepsState && before !== undefined ? { ...before, attempts, refusal: failed.note } : failed;
    transaction.settle(task.id, entry);
    transaction.attempts.push(attemptOf(task, cell, failed));
    return entry;
  });
}
