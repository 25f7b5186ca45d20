import { codeOf, present } from "../errors.ts";
import { rebuiltCause } from "../ledger/causes.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type Cause, holdsWork, type StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { offGrid } from "../plan/edits.ts";
import { hasTable, intervalHolding, isView, type Step } from "../project/step.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import type { ChangeSet } from "../reads/read.ts";
import { subscribersOf } from "../reads/subscribers.ts";
import { ALL_TIME } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { checksums, keptChecksums } from "./checksums.ts";
import { editedEntries } from "./damage.ts";
import { copyRows, createTable, designsOf, dropTable, ROLES, refit } from "./ddl.ts";
import { catalogName, setAsideOf, tablesOf } from "./names.ts";

/** The intervals whose rows the rebuild changed, so that one which gives the same rows reopens nothing. */
async function differences(connection: Connection, ledger: Ledger, step: Step, isIntact: boolean): Promise<Cause[]> {
  const ids = [step.id, step.id.rebuild];
  if (!hasTable(step))
    return ledger
      .entriesOf(step.id.rebuild)
      .values()
      .filter(({ attempts }) => attempts > 0)
      .map(({ startMs, endMs }) => rebuiltCause(step.name, { startMs, endMs }));
  if (isView(step)) return [rebuiltCause(step.name)];
  const [old, next] = ids.map((id) => ledger.records.get(id));
  const isAlike =
    JSON.stringify([old?.columns, old?.shape.holds]) === JSON.stringify([next?.columns, next?.shape.holds]);
  if (!isAlike || offGrid(step, ledger).some(holdsWork) || (!isIntact && old?.shape.key !== next?.shape.key))
    return [rebuiltCause(step.name)];
  // The old entries' digests may be of an older form, so intact tables are read. The kept rows can differ where the deliveries do not.
  const describe = async (id: StepId): Promise<Map<number, string>> => {
    const record = present(ledger.records.get(id), "the step's record");
    if (!isIntact || record.columns === undefined || record.shape.table !== undefined)
      return new Map(
        ledger
          .entriesOf(id)
          .values()
          .flatMap(({ startMs: at, built }) => (built?.rows ? [[at, `${built.rows} ${built.digest}`]] : [])),
      );
    const tables = tablesOf(connection, id, record.shape);
    const texts = await keptChecksums(connection, ledger, id);
    if (tables.superseded === undefined) return texts;
    for (const { startMs, built } of ledger.entriesOf(id).values())
      if (built?.isEmptyDump) texts.set(startMs, "an empty dump");
    for (const [at, { rows, digest }] of await checksums(
      connection,
      { ...tables, main: setAsideOf(tables, record.columns), superseded: undefined },
      record,
      "true",
    ))
      texts.set(at, `${texts.get(at)}, and set aside ${rows} ${digest}`);
    return texts;
  };
  await connection.setZone(step.grid.zone.name);
  const [before, after] = [await describe(step.id), await describe(step.id.rebuild)];
  // Readers may have seen an interval before it was edited by hand, whatever it has now.
  const mayBeEdited = isIntact && old?.columns !== undefined && old.shape.table === undefined && !step.isHighWaterMark;
  const hasReaders = subscribersOf(ledger, step.id).length > 0;
  const { edited = [] } = mayBeEdited && hasReaders ? await editedEntries(connection, ledger, step.id, ALL_TIME) : {};
  for (const { startMs } of edited) before.set(startMs, "edited by hand");
  const starts = new Set([...before.keys(), ...after.keys()]);
  const differs = (startMs: number): boolean => before.get(startMs) !== after.get(startMs);
  return [...starts].filter(differs).map((startMs) => rebuiltCause(step.name, intervalHolding(step, startMs)));
}

/** Refills the step's tables from those of its rebuild. */
async function swapTables(connection: Connection, id: StepId, old: StepRecord, next: StepRecord): Promise<void> {
  const catalog = await connection.catalog.tables();
  const [from, to, built] = [
    designsOf(connection, id, old),
    designsOf(connection, id, next),
    designsOf(connection, id.rebuild, next),
  ];
  for (const role of ROLES) {
    const [design, source] = [to[role], built[role]];
    const existing = from[role] && catalog.has(catalogName(from[role].table)) ? from[role] : undefined;
    if (design === undefined || source === undefined) {
      if (existing !== undefined) await dropTable(connection, existing);
      continue;
    }
    await (existing === undefined ? createTable(connection, design) : refit(connection, existing, design));
    await copyRows(connection, source, design);
    await dropTable(connection, source);
  }
}

/** `isIntact` says that the old tables are as Daybook left them. */
export async function swapIn(
  connection: Connection,
  ledger: Ledger,
  step: Step,
  isIntact: boolean,
): Promise<ChangeSet> {
  const old = present(ledger.records.get(step.id), "the step's record");
  const next = present(ledger.records.get(step.id.rebuild), "the rebuild's record");
  const changes = await differences(connection, ledger, step, isIntact).catch((error: unknown) =>
    // A rebuild is how a lake's table gets over a lost file. If that is the new table's, its readers will find out.
    codeOf(error) === "lost_file" ? [rebuiltCause(step.name)] : Promise.reject(error),
  );
  // A step that now reads another tool's table may name the very one that it used to write.
  if (next.shape.table === undefined) await swapTables(connection, step.id, old, next);
  return {
    ...changeOfIntervals(changes),
    values: async () => changes.slice(0, 1).map((cause) => ({ values: ALL_TIME, cause })),
    // Another `keep` may pick other rows for the past, even where it picks the same ones now.
    deliveries:
      old.shape.key === next.shape.key && old.shape.deletes === next.shape.deletes
        ? changes
        : [rebuiltCause(step.name)],
  };
}
