// A view's SQL over other rows than its inputs' own: those of an interval, of the past, or of the values that are due.

import { failure, present } from "../../errors.ts";
import type { ViewBody } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { inputName } from "../../project/view-body.ts";
import type { Read, ReadTable } from "../../reads/read.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { wordsIn } from "../../sql/facts.ts";
import { carrying } from "../../sql/projection.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import { hasExactEquality } from "../../sql/types.ts";
import { fingerprintOfRow } from "../checksums.ts";
import { refuseValidityColumns } from "../history.ts";

export interface OpenView extends Pick<ViewBody, "sql" | "isRowWise"> {
  readonly id: StepId;
  readonly inputs: readonly Read[];
  readonly columns: readonly Column[];
}

/** Begins one step's SQL inside a larger statement, so that a place in that can be told by its line. */
export function labelOf({ name }: StepId): string {
  return `/* _daybook ${name} */`;
}

/** `selectOf` gives the rows of each input, with its interval's column if the view names that. They must have the `carried` columns too. */
export function viewOver(
  view: OpenView,
  selectOf: (read: Read, showsInterval: boolean) => string,
  carried: readonly string[] = [],
): string {
  const showsInterval = wordsIn(view.sql).has(INTERVAL_COLUMN);
  const inputs = view.inputs.map(
    (read, at) => `${inputName(at)} as not materialized (${selectOf(read, showsInterval)})`,
  );
  const sql = carried.length === 0 ? view.sql : carrying(view.sql, carried);
  const select = `select ${[nameList(view.columns), ...carried].join(", ")} from (${labelOf(view.id)}${sql}\n) q`;
  return inputs.length === 0 ? select : `with ${inputs.join(", ")} ${select}`;
}

export function editedView({ name }: StepId): Error {
  return failure(
    "view-shape",
    `The view "${name}" has an edit that is not applied, and cannot be read so as it stands.`,
    "Run with --apply-changes.",
  );
}

const [CARRIED, FROM, TO] = ["_daybook_carried", "_daybook_from", "_daybook_to"];

/** Joins versions in a row that have become the same, as the view leaves out what they differed in. */
function merged({ dialect }: ReadTable, columns: readonly Column[], key: readonly string[], versions: string): string {
  const exact = columns.filter(({ type }) => hasExactEquality(type)).map(({ name }) => quoteName(name));
  const alike = [...key, ...exact, "_daybook_print"].join(", ");
  // A function that returns a set may give one version the same row several times.
  const copies = `select *, row_number() over (partition by ${alike}, ${FROM}) as _daybook_copy
    from (select *, ${fingerprintOfRow(dialect, columns)} as _daybook_print from (${versions}) v) p`;
  const over = `over (partition by ${alike}, _daybook_copy order by ${FROM})`;
  const edges = `select *, lag(${TO}) ${over} is distinct from ${FROM} as _daybook_begins, (lead(${FROM}) ${over} = ${TO}) is not true as _daybook_ends
    from (${copies}) c`;
  return `select ${nameList(columns)}, ${FROM} as _valid_from, _daybook_until as _valid_to from (
      select *, case when _daybook_ends then ${TO} else lead(${TO}) ${over} end as _daybook_until
      from (${edges}) e where _daybook_begins or _daybook_ends) m
    where _daybook_begins`;
}

/**
 * A view that only projects and filters a table, as if it were a table with the same intervals and key. `chain` goes from it
 * down through any other views, and `table` shows its interval's column.
 */
export function projected(
  chain: readonly OpenView[],
  table: ReadTable,
  hasIntervals: boolean,
  showsInterval: boolean,
): ReadTable {
  const { columns } = present(chain[0], "the view");
  const over = (rows: string, carried: Readonly<Record<string, string>>, at: number = 0, names?: boolean): string => {
    const view = chain[at];
    if (view !== undefined)
      return viewOver(view, (_, shows) => over(rows, carried, at + 1, shows), Object.keys(carried));
    const own = [nameList(table.columns), ...(names && hasIntervals ? [INTERVAL_COLUMN] : [])];
    return `select ${[...own, ...Object.entries(carried).map(([name, value]) => `${value} as ${name}`)].join(", ")} from (${rows}) t`;
  };
  return {
    ...table,
    columns,
    rows(where = "true"): string {
      const rows = over(table.rows(), { [CARRIED]: hasIntervals ? INTERVAL_COLUMN : "0" });
      const list = nameList(showsInterval && hasIntervals ? [...columns, INTERVAL_COLUMN] : columns);
      return `select ${list} from (select ${nameList(columns)}, ${CARRIED} as ${INTERVAL_COLUMN} from (${rows}) v) r where ${where}`;
    },
    versions(): string {
      refuseValidityColumns(columns);
      const dated = chain.find(({ sql }) => wordsIn(sql).has(INTERVAL_COLUMN));
      if (dated !== undefined)
        throw failure(
          "view-shape",
          `The view "${dated.id.name}" names ${INTERVAL_COLUMN}, and one version may span the deliveries of many intervals.`,
          "Leave it out of the view, and go by _valid_from.",
        );
      const key = Object.fromEntries((table.key ?? []).map((name, at) => [`${CARRIED}_${at}`, quoteName(name)]));
      const rows = over(table.versions(), { ...key, [FROM]: "_valid_from", [TO]: "_valid_to" });
      return merged(table, columns, Object.keys(key), rows);
    },
  };
}
