// With `keep`, a later interval's delivery may have lost to one that is about to expire. It must go too, or it would take the winner's place.

import { present } from "../../errors.ts";
import type { Entry } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { LifecycleRecord } from "../../lifecycle/record.ts";
import type { Fate } from "../../plan/fates.ts";
import type { Cell } from "../../plan/planner.ts";
import type { Step } from "../../project/step.ts";
import { inIntervals, nameList, rowList, sameKey } from "../../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { rowsByInterval } from "../../tables/checksums.ts";
import { withKeysOf } from "../../tables/history.ts";
import { keyingIn, preference } from "../../tables/keys.ts";
import { deliveriesOf } from "../../tables/names.ts";
import { hasNullKeys } from "../../tables/queries.ts";
import { storedOf } from "../../tables/stored.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { writeRows } from "../../writers/rows.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { Readiness } from "./readiness.ts";
import { madeFinal, sealEntries } from "./seal.ts";

const [STAYING, RANKED] = ["_daybook_staying", "_daybook_winners"];

/** Takes such deliveries out of their intervals, and seals those so that a rebuild agrees. Gives the step's fate, or what holds it back. */
export async function sealOutranked(
  connection: Connection,
  transaction: Transaction,
  record: LifecycleRecord,
  snapshot: LiveSnapshot,
  step: Step,
  expiring: readonly Cell[],
): Promise<Fate | string | undefined> {
  const stored = storedOf(connection, transaction, step.id);
  const keying = stored && keyingIn(step, stored.shape, stored.columns);
  if (stored === undefined || !keying?.keep.length || keying.isSnapshot || expiring.length === 0)
    return record.fateOf(step);
  const { tables, columns } = stored;
  const isOld = `(${inIntervals(
    connection.dialect,
    expiring.map(({ interval }) => interval),
  )})`;
  await connection.setZone(step.grid.zone.name);
  const contested = withKeysOf(
    keying.columns,
    deliveriesOf(tables, columns, "true"),
    `select * from ${tables.superseded} where not ${isOld}`,
  );
  await connection.createTemp(
    RANKED,
    `select ${nameList(keying.columns)}, ${INTERVAL_COLUMN} from (select *, first_value(${isOld}) over (partition by ${nameList(keying.columns)} order by ${preference(keying)}) as _daybook_goes
      from (${contested}) d) r where _daybook_goes and not ${isOld}`,
  );
  const planner = snapshot.plannerIn(transaction);
  const cells = [...(await rowsByInterval(connection, RANKED, "true")).keys()].map((startMs) =>
    present(planner.cellAt(step, startMs), "the interval"),
  );
  if (cells.length === 0) return record.fateOf(step);
  const readiness = new Readiness(planner);
  const [hold] = cells.flatMap((cell) => readiness.holdOn(cell) ?? []);
  if (hold !== undefined) return hold;
  const intervals = cells.map(({ interval }) => interval);
  const isLoser = `exists (select 1 from ${RANKED} r where ${sameKey([...keying.columns, INTERVAL_COLUMN], "r", "d", await hasNullKeys(connection, RANKED, keying.columns))})`;
  await connection.createTemp(
    STAYING,
    `select ${rowList(columns)} from (${deliveriesOf(tables, columns, inIntervals(connection.dialect, intervals))}) d where not ${isLoser}`,
  );
  const { checksums } = await writeRows(connection, transaction, {
    step,
    id: step.id,
    intervals,
    rows: { relation: STAYING, columns },
  });
  const entries = intervals.map(({ startMs }): Entry => {
    const entry = present(transaction.entry(step.id, startMs), "the entry");
    return {
      ...entry,
      built: { ...present(entry.built, "what was built"), rows: 0, digest: undefined, ...checksums.get(startMs) },
    };
  });
  return madeFinal(await sealEntries(connection, transaction, record, step, entries), intervals);
}
