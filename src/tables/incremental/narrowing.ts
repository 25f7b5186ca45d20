// Works out a SELECT for the values that some changes have made due.

import { present } from "../../errors.ts";
import type { Column } from "../../sql/column.ts";
import { isTied, type Origin, type Tie, type TiedKey } from "../../sql/ties/ties.ts";
import { plural } from "../../text.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { hasNullKeys } from "../queries.ts";
import { among, casesOf, isNull, sqlOfTerm, type Test, VALUE } from "./filters.ts";
import type { FlatSql, Site } from "./flatten.ts";
import { followTies } from "./follow.ts";

/** Each costs a pass over the input, so past this many it is quicker to read it whole. */
const MOST_CASES = 4;

const LARGE_ROWS = 1000;

/** One key, with its due values in a temporary table. */
class DueKey {
  readonly key: TiedKey;
  readonly count: number;
  private readonly connection: Connection;
  private readonly sites: readonly Site[];
  private readonly values: string;
  private readonly hasNull: boolean;
  private readonly needed = new Map<string, string>();

  constructor(
    connection: Connection,
    sites: readonly Site[],
    key: TiedKey,
    due: { values: string; count: number; hasNull: boolean },
  ) {
    this.connection = connection;
    this.sites = sites;
    this.key = key;
    this.values = due.values;
    this.count = due.count;
    this.hasNull = due.hasNull;
  }

  /** For rows of the result. */
  testsOfResult(columns: readonly Column[]): Test[] {
    const term = { column: this.key.column, calls: [] };
    return [among(this.connection.dialect, term, columns, this.values), ...(this.hasNull ? [isNull(term)] : [])];
  }

  /** For the rows of a site that some use of it needs. Absent if one needs them all. */
  async testsOf(site: number): Promise<Test[] | undefined> {
    const uses = this.key.uses.filter(({ input }) => input === site);
    if (uses.length === 0 || !isTied(this.key, site)) return undefined;
    const tests: Test[] = [];
    for (const { tie } of uses) tests.push(...(await this.testsOfTie(site, present(tie, "a tie"))));
    return tests;
  }

  private async testsOfTie(site: number, tie: Tie): Promise<Test[]> {
    const { columns } = present(this.sites[site], "a site");
    const test = among(this.connection.dialect, tie, columns, await this.valuesOf(tie.from));
    return this.hasNull && !tie.isStrict ? [test, isNull(tie)] : [test];
  }

  /** Follows ties downwards. */
  private async valuesOf(origins: readonly Origin[]): Promise<string> {
    const id = JSON.stringify(origins);
    const known = id === '["due"]' ? this.values : this.needed.get(id);
    if (known !== undefined) return known;
    const selects: string[] = [];
    for (const origin of origins) {
      if (origin === "due") selects.push(`select * from ${this.values}`);
      else {
        const { input, tie } = present(this.key.uses[origin.use], "a use");
        for (const where of casesOf([await this.testsOfTie(input, present(tie, "a tie"))]))
          selects.push(`select ${sqlOfTerm(origin)} as ${VALUE} from (${this.sites[input]?.rows(where)}) r`);
      }
    }
    const temp = `${this.values}_${this.needed.size}`;
    await this.connection.createTemp(temp, `select distinct ${VALUE} from (${selects.join(" union all ")}) a`);
    this.needed.set(id, temp);
    return temp;
  }
}

/** A row is due if its value of every key is. */
export class Narrowing {
  private readonly connection: Connection;
  private readonly flat: FlatSql;
  private readonly keys: readonly DueKey[];

  private constructor(connection: Connection, flat: FlatSql, keys: readonly DueKey[]) {
    this.connection = connection;
    this.flat = flat;
    this.keys = keys;
  }

  /** Goes by those of the keys to which every changed site is tied. Absent if there are none. `changedAt` is as in `followTies`. */
  static async of(
    connection: Connection,
    flat: FlatSql,
    keys: readonly TiedKey[],
    changedAt: (site: number) => string | undefined,
  ): Promise<Narrowing | undefined> {
    const usable = keys.filter((key) => flat.sites.every((_, at) => changedAt(at) === undefined || isTied(key, at)));
    const due: DueKey[] = [];
    for (const key of usable) {
      const values = `_daybook_due_${due.length}`;
      const selects = (await followTies(connection, flat.sites, key.uses, changedAt)).values;
      const count =
        selects.length === 0
          ? 0
          : await connection.createTemp(values, `select distinct ${VALUE} from (${selects.join(" union all ")}) a`);
      const hasNull = count > 0 && (await hasNullKeys(connection, values, [VALUE]));
      due.push(new DueKey(connection, flat.sites, key, { values, count, hasNull }));
    }
    return due.length === 0 ? undefined : new Narrowing(connection, flat, due);
  }

  get isEmpty(): boolean {
    return this.keys.some(({ count }) => count === 0);
  }

  /** As in "412 values of order_id are due". */
  get text(): string {
    const keys = this.isEmpty ? this.keys.filter(({ count }) => count === 0) : this.keys;
    const parts = keys.map(({ key, count }) => `${plural(count, "value")} of ${key.column}`);
    return `${parts.join(" and ")} ${keys.length === 1 && keys[0]?.count === 1 ? "is" : "are"} due`;
  }

  /** Conditions on the result's columns, one of which each due row meets. */
  casesOfResult(columns: readonly Column[]): string[] {
    return casesOf(this.keys.map((key) => key.testsOfResult(columns)));
  }

  /** A SELECT of the due rows. The others would be made of a part of their input, and so are wrong, and may even raise an error. */
  async select(columns: readonly Column[]): Promise<string> {
    const { connection, flat } = this;
    const tables: string[] = [];
    for (const [at, site] of flat.sites.entries())
      tables.push(`${site.name} as not materialized (${await this.rowsOf(site, at)})`);
    const cases = this.casesOfResult(columns);
    const once = cases.length > 1 || connection.dialect.looksUpByIndex ? "materialized" : "not materialized";
    const selects = cases.map((where) => `select * from _daybook_result where ${where}`);
    return `with ${[...tables, `_daybook_result as ${once} (${flat.sql})`].join(", ")} ${selects.join(" union all ")}`;
  }

  private async rowsOf(site: Site, at: number): Promise<string> {
    const groups: Test[][] = [];
    for (const key of this.keys) {
      const tests = await key.testsOf(at);
      if (tests !== undefined && casesOf([...groups, tests]).length <= MOST_CASES) groups.push(tests);
    }
    if (groups.length === 0) return site.rows();
    const select = casesOf(groups)
      .map((where) => `select * from (${site.rows(where)}) r`)
      .join(" union all ");
    if (!this.connection.dialect.looksUpByIndex) return select;
    // PostgreSQL multiplies the selectivities of filters that say the same, expects one row, and loops. A copy has true statistics.
    const copy = `_daybook_narrowed_${at}`;
    const columns = site.columns.filter(({ name }) =>
      this.keys.some(({ key }) =>
        key.uses.some(({ input, tie }) => input === at && tie?.column === name && tie.calls.length === 0),
      ),
    );
    // A correlated subquery would read the whole copy for each row.
    if ((await this.connection.createTemp(copy, select)) >= LARGE_ROWS)
      for (const statement of columns.flatMap((column) => this.connection.dialect.index(copy, [column])))
        await this.connection.run(statement);
    return `select * from ${copy}`;
  }
}
