import { failure } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { asTableAdvice, sumsUpByKey } from "../project/spans.ts";
import { rowReads } from "../project/step.ts";
import { inIntervals, nameList } from "../sql/clauses.ts";
import { columnNamed } from "../sql/columns.ts";
import { deliveriesOf, type Target } from "../tables/names.ts";
import { hasRows } from "../tables/queries.ts";
import { storedOf } from "../tables/stored.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** After a write. A time in the key passes `check`, and may yet be a month, or the date of a row that comes late. */
export async function refuseSpanningKeys(
  connection: Connection,
  ledger: Ledger,
  { step, id }: Target,
  intervals: readonly Interval[],
): Promise<void> {
  const { keying, options } = step;
  // With these, a later interval is meant to restate a key.
  const restates = keying?.keep.length !== 0 || rowReads(step).some(({ lookback }) => lookback !== undefined);
  if (restates || options.silence?.includes("spans-intervals") || !sumsUpByKey(step)) return;
  const stored = storedOf(connection, ledger, id);
  if (stored === undefined || !(await hasRows(connection, `select 1 from ${stored.tables.superseded}`))) return;
  const { tables, columns } = stored;
  const key = nameList(keying.columns.flatMap((name) => columnNamed(columns, name) ?? []));
  const own = deliveriesOf(tables, columns, inIntervals(connection.dialect, intervals));
  const spanning = `select 1 from (${deliveriesOf(tables, columns, "true")}) d where (${key}) in (select ${key} from (${own}) o)
    group by ${key} having count(*) > 1`;
  if (await hasRows(connection, spanning))
    throw failure(
      "spans-intervals",
      `It aggregates one interval at a time, and another interval has rows of the same key (${keying.columns.join(", ")}), so one part would replace the other.`,
      `${asTableAdvice(step)} If each interval restates the whole of a key, set silence: ["spans-intervals"].`,
    );
}
