import type { Column } from "../../sql/column.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { quoteName } from "../../sql/text.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { valueList, valueName } from "../changes.ts";

const VALUES = "_daybook_values";
/** The values being redone, under their working names, each with the number of input rows that it has. */
export const BATCH = "_daybook_batch";
/** About how many input rows a batch has. One value's rows are never split. */
const BATCH_ROWS = 2_000_000;

/** A table, and its columns that stand for those of `per`. */
export interface ValueSource {
  readonly table: string;
  readonly columns: readonly Column[];
}

/**
 * NULL is a value, but a comparison that allows for it can use neither an index nor a plain hash join. So values are
 * taken apart by which of their columns are NULL, and each pattern has a plain condition.
 */
export class NullPattern {
  private readonly dialect: Dialect;
  /** An "n" for each column that is NULL, and a "v" for each other. */
  private readonly letters: string;

  constructor(dialect: Dialect, letters: string) {
    this.dialect = dialect;
    this.letters = letters;
  }

  /** SQL for a row's pattern. */
  static of(count: number, prefix: string = ""): string {
    const letters = Array.from(
      { length: count },
      (_, at) => `case when ${prefix}${valueName(at)} is null then 'n' else 'v' end`,
    );
    return `cast(${letters.join(" || ")} as varchar)`;
  }

  /** The condition that the columns, after `prefix`, have the value of the row `alias`. */
  matches(columns: readonly Column[], prefix: string, alias: string): string {
    const conditions = columns.map(({ name, type }, at) =>
      this.letters[at] === "n"
        ? `${prefix}${quoteName(name)} is null`
        : this.dialect.equals(prefix + quoteName(name), `${alias}.${valueName(at)}`, type),
    );
    return conditions.join(" and ");
  }

  /** The condition, for use inside a lateral join, that the columns have the value of the row `alias` of `BATCH`. */
  filter(columns: readonly Column[], alias: string): string {
    const given = columns.flatMap(({ name }, at) =>
      this.letters[at] === "n" ? [] : [[quoteName(name), valueName(at)]],
    );
    const matches = this.matches(columns, "", alias);
    if (this.dialect.looksUpByIndex || given.length === 0) return matches;
    return `(${given.map(([own]) => own)}) in (select ${given.map(([, value]) => value)} from ${BATCH}) and ${matches}`;
  }
}

/** A table's values in the types of `per`. 0.0 and -0.0 are one value, which must not be spelt as whichever came first. */
function valuesIn(dialect: Dialect, per: readonly Column[], { table, columns }: ValueSource, rows: number): string {
  const list = per.map(({ type }, at) => {
    const value = quoteName(columns[at]?.name ?? "");
    const plain = type === "FLOAT" || type === "DOUBLE" ? `case when ${value} = 0 then 0 else ${value} end` : value;
    return `cast(${plain} as ${dialect.typeSql(type)}) as ${valueName(at)}`;
  });
  return `select ${list.join(", ")}, ${rows} as _daybook_rows from ${table}`;
}

/** SELECTs of each due value, once by itself and once for each row that an input has for it. */
async function dueWithRows(
  connection: Connection,
  per: readonly Column[],
  inputs: readonly ValueSource[],
  due: ValueSource,
): Promise<string[]> {
  await connection.createTemp(BATCH, valuesIn(connection.dialect, per, due, 0));
  const pattern = NullPattern.of(per.length, "d.");
  const patterns = await connection.rows<{ letters: string }>(`select distinct ${pattern} as letters from ${BATCH} d`);
  const found = patterns.flatMap(({ letters }) =>
    inputs.map(({ table, columns }) => {
      const matches = new NullPattern(connection.dialect, letters).matches(columns, "t.", "d");
      return `select ${valueList(per.length, "d.")}, 1 from ${BATCH} d join ${table} t on ${matches} where ${pattern} = '${letters}'`;
    }),
  );
  return [`select * from ${BATCH}`, ...found];
}

/**
 * Finds the values to redo: the `due` ones, or else all that the inputs or the table (`own`) have. Gives a function for
 * each batch, which puts its values in `BATCH`. What they were found in may change meanwhile.
 */
export async function batchesOfValues(
  connection: Connection,
  per: readonly Column[],
  inputs: readonly ValueSource[],
  among: { readonly due: ValueSource } | { readonly own: ValueSource },
): Promise<(() => Promise<NullPattern>)[]> {
  const { dialect } = connection;
  const list = valueList(per.length);
  const selects =
    "due" in among
      ? await dueWithRows(connection, per, inputs, among.due)
      : [valuesIn(dialect, per, among.own, 0), ...inputs.map((input) => valuesIn(dialect, per, input, 1))];
  const soFar = "sum(greatest(_daybook_rows, 1)) over (rows unbounded preceding)";
  await connection.createTemp(
    VALUES,
    `select *, cast(floor(${soFar} / ${BATCH_ROWS}) as integer) as _daybook_part from (
       select ${list}, cast(sum(_daybook_rows) as bigint) as _daybook_rows from (${selects.join(" union all ")}) a group by ${list}) v`,
  );
  const pattern = NullPattern.of(per.length);
  const batches = await connection.rows<{ part: number; letters: string }>(
    `select distinct _daybook_part as part, ${pattern} as letters from ${VALUES} order by 1, 2`,
  );
  return batches.map(({ part, letters }) => async () => {
    await connection.createTemp(
      BATCH,
      `select ${list}, _daybook_rows from ${VALUES} where _daybook_part = ${part} and ${pattern} = '${letters}'`,
    );
    return new NullPattern(dialect, letters);
  });
}
