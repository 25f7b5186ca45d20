import { chunks } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { Erasure } from "../../ingest/erasure.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { deliveredRows, ErasedRows } from "../../lifecycle/erased-rows.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { inIntervals, nameList } from "../../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { rowsByInterval } from "../../tables/checksums.ts";
import { REJECT_COLUMNS } from "../../tables/rejects.ts";
import { storedOf } from "../../tables/stored.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { layoutOf } from "../../writers/layouts.ts";
import { writeRows } from "../../writers/rows.ts";
import { asBuilt } from "./follow.ts";

const KEPT_REJECTS = "_daybook_kept_rejects";
const INTERVALS_AT_ONCE = 200;

/** Takes the people out of a step's table and its rejects, whether its input is still there or not. Says whether it had any. */
export async function purgeRows(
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
