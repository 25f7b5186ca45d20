import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { quoteName } from "../../sql/text.ts";
import type { Term } from "../../sql/ties/ties.ts";

/** The one column of a table of values. */
export const VALUE = "_daybook_value";

export function sqlOfTerm({ column, calls }: Term): string {
  return calls.reduce((inner, call) => call.replace("?", () => inner), quoteName(column));
}

/** A condition, and its exact opposite. */
export interface Test {
  readonly holds: string;
  readonly fails: string;
}

/** That a term has one of the values in a table. `columns` are those of the rows that are tested. */
export function among(dialect: Dialect, term: Term, columns: readonly Column[], values: string): Test {
  const sql = sqlOfTerm(term);
  const type = term.calls.length === 0 ? (columnNamed(columns, term.column)?.type ?? "") : "";
  const exists = `exists (select 1 from ${values} _daybook_among where ${dialect.equals(sql, VALUE, type)})`;
  return {
    holds: dialect.looksUpByIndex ? exists : `${sql} in (select ${VALUE} from ${values})`,
    fails: `not ${exists}`,
  };
}

export function isNull(term: Term): Test {
  return { holds: `${sqlOfTerm(term)} is null`, fails: `${sqlOfTerm(term)} is not null` };
}

/**
 * The rows that pass a test of each group, as conditions that no row meets two of. With OR, an engine could use neither an index nor a
 * hash join.
 */
export function casesOf(groups: readonly (readonly Test[])[]): string[] {
  const alternatives = groups.map((given) => {
    const tests = [...new Map(given.map((test) => [test.holds, test])).values()];
    return tests.map((test, at) => [test.holds, ...tests.slice(0, at).map(({ fails }) => fails)].join(" and "));
  });
  return alternatives.reduce(
    (cases, own) => cases.flatMap((each) => own.map((other) => `${each} and ${other}`)),
    ["true"],
  );
}
