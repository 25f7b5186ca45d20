// How a sealed interval would differ if it were redone.

import { sum } from "../../collections.ts";
import { FatalError, failure, present } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Built, Drift, Entry } from "../../ledger/records.ts";
import { withoutErased } from "../../lifecycle/erased-rows.ts";
import { describeDrift, isOfExpiry } from "../../plan/fates.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { hasTable, type Pipeline, type Step } from "../../project/step.ts";
import { inIntervals } from "../../sql/clauses.ts";
import { uniteColumns } from "../../sql/columns.ts";
import { fingerprintOfRow } from "../../tables/checksums.ts";
import { transact } from "../../tables/deployment.ts";
import { deliveriesOf, type Target } from "../../tables/names.ts";
import { countOf } from "../../tables/queries.ts";
import { Relations } from "../../tables/select/relations.ts";
import { selectRows } from "../../tables/select/rows.ts";
import { aligned, type StagedRows } from "../../tables/staged.ts";
import { storedOf } from "../../tables/stored.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Run } from "../run.ts";
import { nameSome } from "./seal.ts";

/** Runs the step's SQL for a sealed interval, and compares the result with its rows. Absent if they are the same. */
export async function driftOf(
  connection: Connection,
  ledger: Ledger,
  target: Target & { readonly pipeline: Pipeline },
  entry: Entry,
): Promise<Drift | undefined> {
  const { step } = target;
  const interval = { startMs: entry.startMs, endMs: entry.endMs };
  const stored = storedOf(connection, ledger, step.id);
  try {
    await connection.setZone(step.grid.zone.name);
    const sift = (staged: StagedRows): Promise<StagedRows> => withoutErased(connection, step, staged);
    const rows = await selectRows(
      connection,
      new Relations(connection, ledger, target),
      { ...target, step: { ...step, checks: [] } },
      [interval],
      sift,
    );
    const own = stored && {
      columns: stored.columns,
      relation: `(${deliveriesOf(stored.tables, stored.columns, inIntervals(connection.dialect, [interval]))})`,
    };
    const columns = uniteColumns([own?.columns ?? [], rows?.columns ?? []], () =>
      failure("type_conflict", "A column has another type."),
    );
    if (columns.length === 0) return undefined;
    const prints = (each: StagedRows | undefined): string =>
      `select ${fingerprintOfRow(connection.dialect, columns)} from (${aligned(connection, each, columns)}) r`;
    const added = await countOf(connection, `${prints(rows)} except all ${prints(own)}`);
    const removed = await countOf(connection, `${prints(own)} except all ${prints(rows)}`);
    return added + removed === 0 ? undefined : { rows: Math.max(added, removed) };
  } catch (error) {
    if (asFatal(error) instanceof FatalError) throw error;
    return { rows: 0, hasFailed: true };
  }
}

/** Whether its SQL would find all that it was made of. */
export function canBeRedone(planner: Planner, { step, interval, lacksInput }: Cell): boolean {
  return !lacksInput && planner.sealAt(step, interval)?.isFinal !== true;
}

/** With its input gone, only the changes that reached it can be counted. */
function roughDrift({ snapshot }: Planner, step: Step, { causes = [], built }: Entry): Drift | undefined {
  const before = typeof built?.drift === "object" ? built.drift.rows : 0;
  const rows =
    before + sum(causes, (cause) => (isOfExpiry(snapshot, step.id, cause) ? 0 : Math.max(cause.added, cause.removed)));
  return rows === 0 ? undefined : { rows, isRough: true };
}

/** Counts what has reached a step's sealed intervals, and takes the marks off all that nothing will redo. */
export async function countDrift({ snapshot, journal, signal }: Run, step: Step): Promise<void> {
  const { deployment, pipeline } = snapshot;
  const planner = snapshot.planner();
  const isReached = ({ entry, isClosed }: Cell): boolean =>
    isClosed === true &&
    entry?.built !== undefined &&
    (entry.causes !== undefined ||
      (entry.built.seal !== undefined &&
        (entry.built.drift === "uncounted" || entry.built.definition !== step.definition)));
  if (snapshot.rebuilds.has(step.id) || snapshot.ledger.record(step.id)?.subscriptions[step.definition] === undefined)
    return;
  const counted = new Map<Entry, Built>();
  const unedited: Interval[] = [];
  for (const cell of planner.openCellsOf(step).filter(isReached)) {
    const entry = present(cell.entry, "the entry");
    const built = present(entry.built, "what was built");
    const isExact = built.seal !== undefined && canBeRedone(planner, cell);
    if (isExact && planner.obstacleOfReads(step, cell.index) !== undefined) continue;
    if (!isExact && built.seal !== undefined && built.definition !== step.definition && !cell.isHidden)
      unedited.push(cell.interval);
    const found = isExact
      ? await deployment.warehouse.use({ write: false, signal }, (connection) =>
          driftOf(connection, snapshot.ledger, { pipeline, step, id: step.id }, entry),
        )
      : roughDrift(planner, step, entry);
    signal.throwIfAborted();
    const isOfEdit =
      built.definition !== step.definition ||
      entry.roots?.some(({ kind }) => kind === "edit") ||
      (typeof built.drift === "object" && built.drift.isOfEdit);
    const drift = found && { ...found, ...(isOfEdit && { isOfEdit }) };
    // Its rows are the same under any definition, and it must hear from what the present one reads.
    counted.set(entry, { ...built, drift, ...(built.seal && { definition: step.definition }) });
  }
  if (counted.size === 0) return;
  await transact(
    deployment,
    async (transaction) => {
      for (const [entry, built] of counted)
        if (JSON.stringify(transaction.entry(step.id, entry.startMs)) === JSON.stringify(entry))
          transaction.put(step.id, { ...entry, causes: undefined, roots: undefined, built });
    },
    signal,
  );
  if (unedited.length > 0)
    journal.note(
      `The edit of "${step.name}" does not reach ${nameSome(step, unedited)}, which is sealed and whose input has expired.`,
    );
  const news = [...counted].filter(
    ([entry, { drift }]) => JSON.stringify(drift) !== JSON.stringify(entry.built?.drift),
  );
  for (const warning of describeDrifts(
    step,
    news.map(([entry, built]) => ({ ...entry, built })),
  ))
    journal.note(warning);
}

/** A sentence on those of a step's entries that have drifted, if any have. */
export function describeDrifts(step: Step, entries: Iterable<Entry>): string[] {
  const drifted = [...entries]
    .flatMap((entry) => (typeof entry.built?.drift === "object" ? { entry, drift: entry.built.drift } : []))
    .sort((a, b) => a.entry.startMs - b.entry.startMs);
  if (drifted.length === 0) return [];
  const each = drifted.map(({ entry, drift }) => `for ${nameOf(entry, step.grid.zone)} ${describeDrift(drift)}`);
  const fix = drifted.some(({ drift }) => !drift.isRough)
    ? ` To redo a range: \`daybook reopen --step ${step.name} --from <date> --to <date>\`.`
    : "";
  return [`"${step.name}" ${hasTable(step) ? "is sealed" : "is not redone"}, and ${listSome(each)}.${fix}`];
}
