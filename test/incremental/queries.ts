// Draws SELECTs over four small tables, for both grammars. It knows nothing of the rules under test.

import { seededDraws } from "../support/random.ts";

export const TABLES = ["t0", "t1", "t2", "t3"];
export const COLUMNS = { id: "integer", a: "integer", b: "bigint", s: "text", t: "timestamp", f: "double precision" };
const KIND_OF = { id: "int", a: "int", b: "int", s: "text", t: "time", f: "float" };
const TYPE_OF = { int: "bigint", text: "text", time: "timestamp", float: "double precision" };
const NAMES_OF = { int: ["id", "a", "b"], text: ["s"], time: ["t"], float: ["f"] };

// The seeds in loosenings.mjs go by this offset.
export const generator = (seed) => seededDraws(seed + 6);

/** Few values, so that rows meet, with those that are easily taken for each other. */
export function drawRow({ int, chance, pick }, id) {
  const value = (text) => (chance(0.15) ? "null" : `'${text}'`);
  const time = `2024-0${1 + int(2)}-0${1 + int(2)} ${pick(["00", "23"])}:00`;
  const values = [int(4), int(4), pick(["1", "01", "2", "x", "X"]), time, pick(["0.0", "-0.0", "1", "NaN"])];
  return `(${id}, ${values.map(value).join(", ")})`;
}

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** Each piece is `{ sql, columns }`, and each column `{ sql, name, kind }`. A table is written as `@t0`. */
class Drawing {
  aliases = 0;
  ctes = [];

  constructor(random, isDuckDb) {
    Object.assign(this, random);
    this.isDuckDb = isDuckDb;
  }

  column(columns, kind = this.chance(0.6) ? "int" : undefined) {
    return this.pick(columns.filter((each) => each.kind === kind)) ?? this.pick(columns);
  }

  number(columns) {
    return this.pick(columns.filter(({ kind }) => kind === "int"))?.sql ?? "1";
  }

  expression(columns, kind = undefined) {
    const column = this.column(columns, kind);
    if (this.chance(0.7)) return column;
    const [x, y] = [column.sql, this.column(columns, column.kind).sql];
    const forms = {
      int: [
        [`${x} + 1`],
        [`coalesce(${x}, 0)`],
        [`coalesce(${x}, ${y})`],
        [`${x}::bigint`],
        [`cast(${x} as text)`, "text"],
      ],
      text: [
        [`lower(${x})`],
        [`upper(${x})`],
        [`trim(${x})`],
        [`coalesce(${x}, ${y})`],
        [`cast(${x} as varchar(1))`],
        [`${x}::char`],
        [`(${x} collate ${this.isDuckDb ? "nocase" : '"C"'})`],
      ],
      time: [
        [`date_trunc('${this.pick(["day", "month"])}', ${x})`],
        [`cast(${x} as date)`],
        [`(${x} at time zone 'Asia/Tokyo')`],
        [this.isDuckDb ? `strftime(${x}, '%Y-%m')` : `to_char(${x}, 'YYYY-MM')`, "text"],
      ],
      float: [[`${x} * 2`]],
    };
    const [sql, result = column.kind] = this.pick(forms[column.kind]);
    return { sql, kind: result };
  }

  /** An expression of exactly this kind. */
  typed(columns, kind) {
    const found = times(6, () => this.expression(columns, kind)).find((each) => each.kind === kind);
    return found ?? { sql: `cast(null as ${TYPE_OF[kind]})`, kind, isConstant: true };
  }

  pair(left, right) {
    const one = this.expression(left);
    return [one, this.typed(right, one.kind === "int" && this.chance(0.05) ? "float" : one.kind)];
  }

  comparison(left, right) {
    const [one, other] = this.pair(left, right);
    return `${one.sql} ${this.chance(0.85) ? "=" : this.pick(["is not distinct from", "is not distinct from", "<"])} ${other.sql}`;
  }

  table(depth) {
    const alias = `r${this.aliases++}`;
    const base = {
      sql: `@${this.pick(TABLES)}`,
      columns: Object.entries(KIND_OF).map(([name, kind]) => ({ name, kind })),
    };
    const inner = depth > 0 && this.chance(0.5) && this.query(depth - 1);
    const { sql, columns } = inner
      ? { ...inner, sql: `(${inner.sql})` }
      : (this.chance(0.5) && this.pick(this.ctes)) || base;
    const own = columns.map(({ name, kind }) => ({ sql: `${alias}.${name}`, name, kind }));
    return { sql: `${sql} ${alias}`, columns: own, starred: own };
  }

  joinUsing(left, right, type) {
    const isShared = ({ name, kind }) =>
      kind !== "float" &&
      right.starred.some((each) => each.name === name && each.kind === kind) &&
      left.starred.filter((each) => each.name === name).length === 1;
    const shared = this.pick(left.starred?.filter(isShared) ?? []);
    if (shared === undefined) return undefined;
    const merged = { ...shared, sql: shared.name };
    const rest = (side) => side.starred.filter(({ name }) => name !== shared.name);
    const ours = this.isDuckDb
      ? left.starred.map((each) => (each === shared ? merged : each))
      : [merged, ...rest(left)];
    return {
      sql: `${left.sql} ${type} join ${right.sql} using (${shared.name})`,
      columns: [...left.columns, ...right.columns, merged, merged, merged],
      starred: [...ours, ...rest(right)],
    };
  }

  joinOn(left, right, type, depth, where) {
    const columns = [...left.columns, ...right.columns];
    const [one, other] = this.pair(left.columns, right.columns);
    const [near, far] = this.chance(0.7) ? [one, other] : this.pair(left.columns, right.columns);
    const either =
      near.kind === far.kind && this.chance(0.4)
        ? times(4, () => ({ sql: `coalesce(${near.sql}, ${far.sql})`, kind: near.kind }))
        : [];
    const on =
      type === "full" || this.chance(0.7) ? `${one.sql} = ${other.sql}` : this.comparison(left.columns, right.columns);
    const extra = this.chance(0.5)
      ? this.comparison(left.columns, right.columns)
      : this.condition(type === "inner" ? depth - 1 : -1, columns);
    if (this.chance(0.12)) where.push(this.comparison(left.columns, right.columns));
    return {
      sql: `${left.sql} ${type} join ${right.sql} on ${on}${this.chance(0.25) ? ` ${type === "full" || this.chance(0.8) ? "and" : "or"} ${extra}` : ""}`,
      columns: [...columns, ...either],
      starred: left.starred && right.starred && [...left.starred, ...right.starred],
    };
  }

  join(left, depth, where, isLast) {
    if (this.chance(0.06)) {
      const alias = `r${this.aliases++}`;
      const sql = `${left.sql} ${this.pick(["left", "inner"])} join lateral (${this.correlated(depth - 1, left.columns, "rows")}) ${alias} on true`;
      return { sql, columns: [...left.columns, { sql: `${alias}.z`, name: "z", kind: "int" }] };
    }
    const type = this.pick(["inner", "inner", "left", "left", "right", "full"]);
    const right = this.table(depth);
    const columns = [...left.columns, ...right.columns];
    const on = this.comparison(left.columns, right.columns);
    if (this.chance(0.07)) {
      const nested = this.joinOn(right, this.table(0), this.pick(["left", "inner", "full"]), 0, []);
      return this.joinOn(left, { ...nested, sql: `(${nested.sql})` }, type, depth, where);
    }
    if (this.isDuckDb && this.chance(0.08))
      return { ...left, sql: `${left.sql} ${this.pick(["semi", "anti"])} join ${right.sql} on ${on}` };
    // A table's id is unique, so the nearest row is one row.
    if (this.isDuckDb && right.sql.startsWith("@") && this.chance(0.1)) {
      const how =
        left.starred && this.chance(0.3)
          ? "using (a, id)"
          : `on ${on} and ${this.number(left.columns)} >= ${right.columns[0].sql}`;
      return { sql: `${left.sql} asof ${this.pick(["", "left"])} join ${right.sql} ${how}`, columns };
    }
    if (isLast && this.chance(0.1)) return where.push(on) && { sql: `${left.sql}, ${right.sql}`, columns };
    return (this.chance(0.25) && this.joinUsing(left, right, type)) || this.joinOn(left, right, type, depth, where);
  }

  from(depth) {
    const where = [];
    let joined = this.table(depth);
    for (let left = this.pick([0, 0, 1, 1, 1, 2]); left > 0; left--)
      joined = this.join(joined, depth, where, left === 1);
    return { ...joined, where };
  }

  correlated(depth, outer, as) {
    const { sql, columns, where = [] } = this.chance(0.75) ? this.table(depth) : this.from(depth - 1);
    const value = this.number(columns);
    const link = this.chance(0.85)
      ? [`${this.comparison(columns, outer)}${this.chance(0.1) ? ` or ${value} = 1` : ""}`]
      : ["true"];
    const list = as === "value" || this.chance(0.3) ? this.pick(["count(*)", `max(${value})`]) : value;
    return `select ${list} as z from ${sql} where (${[...where, ...link].join(") and (")})${as === "rows" && this.chance(0.3) ? " order by 1 limit 2" : ""}`;
  }

  condition(depth, columns) {
    const [any, number] = [this.expression(columns).sql, this.number(columns)];
    if (depth < 0 || this.chance(0.4))
      return this.pick([`${any} is not null`, `${any} is null`, `${number} > 0`, `${number} <> 2`]);
    if (this.chance(0.3)) return `${this.pick(["", "not "])}exists (${this.correlated(depth, columns)})`;
    if (this.chance(0.3)) return `${number} <= (${this.correlated(depth, columns, "value")})`;
    const inner = this.table(depth);
    const list = `(select ${this.number(inner.columns)} from ${inner.sql} where ${this.number(inner.columns)} = ${this.int(3)})`;
    return this.pick([
      `${number} in ${list}`,
      `${number} in ${list}`,
      `${number} not in ${list}`,
      `(${number} in ${list}) is null`,
    ]);
  }

  window(keys) {
    const parts = times(this.pick([0, 1, 1, 1, 1, 2]), () => this.pick(keys).sql);
    return `${this.pick(["rank()", "count(*)"])} over (${parts.length > 0 ? `partition by ${parts} ` : ""}order by ${this.pick(keys).sql})`;
  }

  /** With `kinds`, its columns are of those. */
  select(depth, kinds = undefined) {
    const from = this.from(depth);
    const where = [...from.where, ...(this.chance(0.3) ? [this.condition(depth - 1, from.columns)] : [])];
    let tail = `from ${from.sql}${where.length > 0 ? ` where (${where.join(") and (")})` : ""}`;
    if (!kinds && from.starred && this.chance(0.12)) {
      const columns = from.starred.map(({ kind }, at) => ({ name: `c${at}`, kind }));
      return {
        sql: `select * from (select * ${tail}) r${this.aliases++} (${columns.map(({ name }) => name)})`,
        columns,
      };
    }
    let list =
      kinds?.map((kind) => this.typed(from.columns, kind)) ??
      times(2 + this.int(2), () => this.expression(from.columns));
    let keys = [...list, ...list, this.pick(from.columns)].filter(({ isConstant }) => !isConstant);
    if (this.chance(0.3)) {
      // Which of 0.0 and -0.0 stands for a group is not defined.
      list = list.map((each) => (each.kind === "float" ? this.typed(from.columns, "int") : each));
      keys = [...list, this.typed(from.columns, "int")].filter(({ isConstant }) => !isConstant);
      const by = [...new Set(keys.map(({ sql }) => sql))];
      tail += ` group by ${this.chance(0.15) ? `rollup (${by})` : by}${this.chance(0.15) ? " having count(*) < 3" : ""}`;
      if (!kinds)
        list.push({
          sql: this.pick([
            "count(*)",
            `sum(${this.number(from.columns)})::bigint`,
            `min(${this.number(from.columns)})`,
          ]),
          kind: "int",
        });
    } else if (!kinds && this.chance(0.1))
      list.push({ sql: `(${this.correlated(depth - 1, from.columns, "value")})`, kind: "int" });
    const names = [];
    // Often those of other columns, which they then hide.
    const name = ({ kind }, at) => [this.pick(NAMES_OF[kind]), `c${at}`].find((each) => !names.includes(each));
    if (!kinds && keys.length > 0 && this.chance(0.25)) list.push({ sql: this.window(keys), kind: "int" });
    for (const [at, each] of list.entries()) names.push(name(each, at));
    const named = names.map((sql) => ({ sql }));
    if (this.isDuckDb && keys.length > 0 && this.chance(0.08))
      tail += ` qualify ${this.window(this.chance(0.5) ? keys : named.slice(0, 2))} <= 1`;
    const [places, isExact] = [list.map((_, at) => at + 1), list.every(({ kind }) => kind !== "float")];
    const on = this.pick(this.chance(0.6) ? named : list).sql;
    const [head, end] = (isExact &&
      this.chance(0.25) &&
      this.pick([
        ["distinct ", ""],
        [`distinct on (${on}) `, ` order by ${on}, ${places}`],
        [`distinct on (${on}) `, ` order by ${on}, ${places}`],
        ["", ` order by ${places} limit 3`],
      ])) || ["", ""];
    return {
      sql: `select ${head}${list.map(({ sql }, at) => `${sql} as ${names[at]}`).join(", ")} ${tail}${end}`,
      columns: list.map(({ kind }, at) => ({ name: names[at], kind })),
    };
  }

  query(depth) {
    const left = this.select(depth);
    if (this.chance(0.82)) return left;
    const kinds = left.columns.map(({ kind }) => kind);
    if (this.isDuckDb && this.chance(0.15))
      return { ...left, sql: `(${left.sql}) union all by name (${this.select(depth).sql})` };
    const operator = kinds.includes("float")
      ? "union all"
      : this.pick(["union all", "union", "except", "intersect", "except all"]);
    const other =
      operator === "union all" && this.isDuckDb && this.chance(0.2)
        ? kinds.map((kind) => (kind === "int" ? "text" : kind))
        : kinds;
    return { ...left, sql: `(${left.sql}) ${operator} (${this.select(depth, other).sql})` };
  }
}

/** Some of them are not valid SQL. Each table in it is written as `@t0`. */
export function drawQuery(random, isDuckDb) {
  const drawing = new Drawing(random, isDuckDb);
  const ctes = times(random.pick([0, 0, 0, 1, 2]), (at) => {
    const { sql, columns } = drawing.query(random.int(2) * random.int(2));
    drawing.ctes.push({ sql: `w${at}`, columns });
    return `w${at} as (${sql})`;
  });
  const { sql } = drawing.query(random.pick([0, 0, 1, 1]));
  return drawing.aliases > 9
    ? drawQuery(random, isDuckDb)
    : `${ctes.length > 0 ? `with ${ctes.join(", ")} ` : ""}${sql}`;
}
