import type { Connection } from "../engines/warehouse.ts";
import { present } from "../errors.ts";
import { rebuiltCause } from "../ledger/causes.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type Cause, holdsWork, type StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { offGrid } from "../plan/edits.ts";
import { hasTable, intervalHolding, type Step } from "../project/step.ts";
import type { ChangeSet } from "../reads/read.ts";
import { nameList, rowList } from "../sql/clauses.ts";
import { ALL_TIME } from "../time/interval.ts";
import { checksums, keptChecksums } from "./checksums.ts";
import { dropTables, ensureTables } from "./ddl.ts";
import { type Tables, tablesOf } from "./names.ts";
import { REJECT_COLUMNS } from "./rejects.ts";

/** Puts a rebuilt step's rows in place of the old. A table whose columns are the same stays, with its grants and views. */
async function swapTables(
  connection: Connection,
  old: { tables: Tables; record: StepRecord; isIntact: boolean },
  next: { from: Tables; to: Tables; record: StepRecord; key: readonly string[] },
): Promise<void> {
  const { columns, hasRejects, shape } = next.record;
  const likeness = (record: StepRecord): string => JSON.stringify([record.columns, record.hasRejects, record.shape]);
  const stays = old.isIntact && likeness(old.record) === likeness(next.record);
  if (!stays) await dropTables(connection, old.tables, old.record);
  if (columns === undefined) return;
  if (!stays)
    await ensureTables(
      connection,
      next.to,
      { shape, subscriptions: {} },
      { columns, key: next.key, rejects: hasRejects === true },
    );
  for (const role of ["main", "others", "rejects"] as const) {
    if (next.to[role] === undefined || (role === "rejects" && hasRejects === undefined)) continue;
    const isWhole = role === "main" && shape.holds === "whole";
    const list = isWhole ? nameList(columns) : rowList(role === "rejects" ? REJECT_COLUMNS : columns);
    if (stays) await connection.run(`delete from ${next.to[role]}`);
    await connection.run(`insert into ${next.to[role]} (${list}) select ${list} from ${next.from[role]}`);
  }
  await dropTables(connection, next.from, next.record);
}

/** The intervals whose rows the rebuild changed, so that one which gives the same rows reopens nothing. */
async function differences(connection: Connection, ledger: Ledger, step: Step, isIntact: boolean): Promise<Cause[]> {
  const ids = [step.id, step.id.rebuild];
  if (!hasTable(step))
    return [...ledger.entriesOf(step.id.rebuild).values()]
      .filter(({ attempts }) => attempts > 0)
      .map(({ startMs, endMs }) => rebuiltCause(step.name, { startMs, endMs }));
  const [old, next] = ids.map((id) => ledger.records.get(id));
  const isAlike =
    JSON.stringify([old?.columns, old?.shape.holds]) === JSON.stringify([next?.columns, next?.shape.holds]);
  if (!isAlike || offGrid(step, ledger).some(holdsWork) || (!isIntact && old?.shape.key !== next?.shape.key))
    return [rebuiltCause(step.name)];
  // The old entries' digests may be of an older form, so intact tables are read. The kept rows can differ where the deliveries do not.
  const describe = async (id: StepId): Promise<Map<number, string>> => {
    const record = present(ledger.records.get(id), "the step's record");
    if (!isIntact || record.columns === undefined)
      return new Map(
        [...ledger.entriesOf(id)].flatMap(([at, { built }]) =>
          built?.rows ? [[at, `${built.rows} ${built.digest}`]] : [],
        ),
      );
    const tables = tablesOf(connection, id, record.shape);
    const texts = await keptChecksums(connection, ledger, id);
    if (tables.others === undefined) return texts;
    for (const [at, { rows, digest }] of await checksums(
      connection,
      { ...tables, main: tables.others, others: undefined },
      record,
      "true",
    ))
      texts.set(at, `${texts.get(at)}, and set aside ${rows} ${digest}`);
    return texts;
  };
  await connection.setZone(step.grid.zone.name);
  const [before, after] = [await describe(step.id), await describe(step.id.rebuild)];
  const starts = new Set([...before.keys(), ...after.keys()]);
  const differs = (startMs: number): boolean => before.get(startMs) !== after.get(startMs);
  return [...starts].filter(differs).map((startMs) => rebuiltCause(step.name, intervalHolding(step, startMs)));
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
  const changes = await differences(connection, ledger, step, isIntact);
  await swapTables(
    connection,
    { tables: tablesOf(connection, step.id, old.shape), record: old, isIntact },
    {
      from: tablesOf(connection, step.id.rebuild, next.shape),
      to: tablesOf(connection, step.id, next.shape),
      record: next,
      key: step.keying?.columns ?? [],
    },
  );
  return {
    // Another `keep` may pick other rows for the past, even where it picks the same ones now.
    deliveries: old.shape.key === next.shape.key ? changes : [rebuiltCause(step.name)],
    rows: async () => changes,
    values: async () => changes.slice(0, 1).map((cause) => ({ values: ALL_TIME, cause })),
  };
}
