import { present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { CheckResult } from "../../ledger/records.ts";
import type { StepCheck } from "../../project/step.ts";
import { nameList } from "../../sql/clauses.ts";
import { chosenForCheck } from "../../tables/incremental/checks.ts";
import { flatten, type Reader } from "../../tables/incremental/flatten.ts";
import { Narrowing } from "../../tables/incremental/narrowing.ts";
import { LARGE } from "../../tables/incremental/tracking.ts";
import { hasRows } from "../../tables/queries.ts";
import { checkId, runChecks } from "../../tables/select/checks.ts";
import { Relations } from "../../tables/select/relations.ts";
import { storedOf } from "../../tables/stored.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { ALL_TIME, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { type Patch, tentatively } from "./patch.ts";

/**
 * Makes a table's checks of rows on the whole table, as a patch has left it. One that found nothing before, and that reads only
 * the table, can find something only among the values that the patch reaches.
 */
export function checkPatched(
  connection: Connection,
  ledger: Ledger,
  reader: Reader & Pick<TaskContext, "signal">,
  patch: Patch | undefined,
): Promise<CheckResult[] | undefined> {
  const { step, id } = reader;
  const { tables, columns } = present(storedOf(connection, ledger, id), "the step's table");
  const built = ledger.entry(id, OPENING_MS)?.built;
  const wasClean = (check: StepCheck): boolean =>
    ledger.record(id)?.checked?.includes(check.version) === true &&
    !built?.warnings?.some((warning) => warning.check === checkId(check));
  const isUnaffected = async (check: StepCheck): Promise<boolean> => {
    if ((built?.rows ?? 0) < LARGE.rows || check.reads.length > 0 || built?.watched !== undefined || !wasClean(check))
      return false;
    return tentatively(reader.signal, async () => {
      const chosen = await chosenForCheck(connection, flatten(connection, ledger, reader, check));
      const changed = patch && `select * from ${patch.old} union all select * from ${patch.next}`;
      const due = chosen && (await Narrowing.of(connection, chosen.flat, chosen.keys, () => changed));
      return due !== undefined && (due.isEmpty || !(await hasRows(connection, await due.select([]))));
    });
  };
  const own = `select ${nameList(columns)} from ${tables.main}`;
  return runChecks(connection, new Relations(connection, ledger, reader), step, ALL_TIME, own, isUnaffected);
}
