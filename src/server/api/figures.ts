// The figures of a step's rows. They come from its tables, so that they agree with `query` and `audit`.

import { lossesOf } from "../../accounts/losses.ts";
import { rowsInTable } from "../../accounts/rows.ts";
import { sum } from "../../collections.ts";
import { refusal } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { isWhole, type Step } from "../../project/step.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { changesByInterval } from "../../tables/history.ts";
import { countOf } from "../../tables/queries.ts";
import { keyedRowsOf, storedOf } from "../../tables/stored.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { byDay } from "./calendar.ts";
import type { KeyChanges, RowsByDay } from "./shapes.ts";

type ChangesByStart = ReadonlyMap<number, KeyChanges>;

/** It takes a sort of all the table's deliveries, so it is kept until the step is next written. */
const knownChanges = new WeakMap<Step, { readonly of: string; readonly changes: ChangesByStart }>();

/** Absent unless the step has a keyed table. */
async function changesOf(connection: Connection, ledger: Ledger, step: Step): Promise<ChangesByStart | undefined> {
  const stored = step.output === "table" && !isWhole(step) ? storedOf(connection, ledger, step.id) : undefined;
  const table = stored && keyedRowsOf(connection.dialect, step, stored);
  if (table === undefined) return undefined;
  const entries = ledger
    .entriesOf(step.id)
    .values()
    .map(({ startMs, attempts, atMs, built }) => [startMs, attempts, atMs, built?.digest, built?.rows]);
  const of = shortHash(JSON.stringify([entries, ledger.record(step.id)]));
  const known = knownChanges.get(step);
  if (known?.of === of) return known.changes;
  const rows = await connection.rows<KeyChanges & { at: number }>(changesByInterval(table));
  const changes = new Map(rows.map(({ at, ...counts }) => [at, counts]));
  knownChanges.set(step, { of, changes });
  return changes;
}

/** For a keyed table: how one interval changed its keys. */
export async function keyChangesAt(
  connection: Connection,
  ledger: Ledger,
  step: Step,
  startMs: number,
): Promise<KeyChanges | null> {
  const changes = ledger.entry(step.id, startMs)?.built && (await changesOf(connection, ledger, step));
  return changes === undefined ? null : (changes.get(startMs) ?? { added: 0, changed: 0, deleted: 0 });
}

/** By day: what arrived, against what is in the table now. For a keyed table, how its keys changed too. */
export function rowsByDay(loop: PipelineLoop, step: Step, range: Interval): Promise<RowsByDay> {
  const { warehouse, store } = loop.deployment;
  return warehouse.use({ write: false }, async (connection) => {
    const ledger = await store.refresh(connection);
    const damage = loop.snapshot.damageTo(step);
    if (damage !== undefined) throw refusal("not_found", `There are no figures, since ${damage}.`);
    const stored = step.output === "table" ? storedOf(connection, ledger, step.id) : undefined;
    const changes = await changesOf(connection, ledger, step);
    const inTable = stored && !changes ? await rowsInTable(connection, ledger, step, range) : undefined;
    const losses = lossesOf(ledger, [step]);
    const days = byDay(step, loop.view().indexesOf(step, range)).map(([day, indexes]) => {
      const starts = indexes.map((index) => step.grid.at(index).startMs);
      const total = (figure: "rows" | "rejected" | "erased"): number =>
        sum(starts, (at) => ledger.entry(step.id, at)?.built?.[figure] ?? 0);
      const keys = (figure: keyof KeyChanges): number => sum(starts, (at) => changes?.get(at)?.[figure] ?? 0);
      const loaded = changes
        ? keys("added") + keys("changed")
        : inTable
          ? sum(starts, (at) => inTable.get(at) ?? 0)
          : total("rows");
      const unaccounted = sum(losses, ({ startMs, lost }) =>
        starts.includes(step.grid.holding(startMs).startMs) ? lost : 0,
      );
      return {
        day,
        arrived: total("rows") + total("rejected") + total("erased") + unaccounted,
        lost: unaccounted + (changes ? 0 : Math.max(0, total("rows") - loaded)),
        loaded,
        rejected: total("rejected"),
        erased: total("erased"),
        ...(changes && { added: keys("added"), changed: keys("changed"), deleted: keys("deleted") }),
      };
    });
    return { tableRows: stored ? await countOf(connection, `select 1 from ${stored.tables.main}`) : null, days };
  });
}
