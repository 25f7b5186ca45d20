// A mart of five tables in plain SQL, kept by Daybook, against the same SQL rebuilt with `create table as`.
import { deepStrictEqual } from "node:assert";
import { copyFileSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram, newDatabase, sql } from "../test/support/processes.mjs";
import {
  BIN,
  BY_HAND,
  checkCount,
  duck,
  medians,
  memory,
  node,
  ratio,
  restore,
  timed,
  withPostgres,
  writePipeline,
} from "./measure.mjs";

const DAY = { orders: 3000, customers: 200, lateLines: 20 };
const TABLES = {
  order_lines: `select l.order_id, l.line, l.amount, o.placed_at, o.customer_id, c.tier
    from @lines l join @orders o on o.id = l.order_id join @customers c on c.id = o.customer_id`,
  order_totals:
    "select order_id, customer_id, placed_at, sum(amount) as total, count(*) as lines from @order_lines group by 1, 2, 3",
  customer_orders: `select order_id, customer_id, row_number() over w as nth, sum(total) over w as spent
    from @order_totals window w as (partition by customer_id order by placed_at, order_id)`,
  customer_value: `select c.id, c.tier, count(t.order_id) as orders, coalesce(sum(t.total), 0) as value
    from @customers c left join @order_totals t on t.customer_id = c.id group by 1, 2`,
  revenue:
    "select cast(placed_at as date) as day, sum(total) as revenue, count(*) as orders from @order_totals group by 1",
};
const STEPS = [
  ...["lines", "orders", "landed"].map((name) => `${name}: files({ path: "${name}/{{ ds }}.parquet" })`),
  `customers: model({ sql: "select * from {{ interval_rows('landed') }}", key: "id" })`,
  ...Object.entries(TABLES).map(
    ([name, text]) => `${name}: table({ sql: ${JSON.stringify(text.replace(/@(\w+)/g, "{{ ref('$1') }}"))} })`,
  ),
];
const REBUILD = Object.entries(TABLES)
  .map(([name, text]) => `drop table if exists ${name}; create table ${name} as ${text.replaceAll("@", "")}`)
  .join("; ");
const SOURCES = ["lines", "orders", "landed", "customers"].flatMap((name) => ["--step", name]);

/** The history comes on day 1, a usual day on day 2, and on day 3 every customer changes tier. */
async function writeProject(dir, orders) {
  const customers = orders / 6;
  const ordersOf = (from, to) =>
    `select range as id, (hash(range) % ${customers})::bigint as customer_id,
       timestamptz '2022-04-01' + to_seconds((range * 86400 / ${DAY.orders})::bigint) as placed_at from range(${from}, ${to})`;
  const linesOf = (ids, lines) =>
    `select o.id as order_id, line::integer as line, (hash(o.id, line) % 10000 / 100)::decimal(10, 2) as amount from (${ids}) o (id), ${lines} l (line) order by 1, 2`;
  const customersOf = (ids, tier) => `select id::bigint as id, '${tier}' as tier from (${ids}) c (id)`;
  const days = {
    orders: [ordersOf(0, orders), ordersOf(orders, orders + DAY.orders), ordersOf(0, 0)],
    lines: [
      linesOf(`from range(${orders})`, "range(3)"),
      `(${linesOf(`from range(${orders}, ${orders + DAY.orders})`, "range(3)")})
       union all (${linesOf(`select (hash(range) % ${orders})::bigint from range(${DAY.lateLines})`, "range(3, 4)")})`,
      linesOf("from range(0)", "range(1)"),
    ],
    landed: [
      customersOf(`from range(${customers})`, "basic"),
      customersOf(`select distinct hash(range, 1) % ${customers} from range(${DAY.customers})`, "gold"),
      customersOf(`from range(${customers})`, "new"),
    ],
  };
  for (const [name, selects] of Object.entries(days)) {
    mkdirSync(join(dir, name), { recursive: true });
    for (const [at, select] of selects.entries())
      await duck(":memory:", `copy (${select}) to '${join(dir, name)}/2025-01-0${at + 1}.parquet'`);
  }
  writePipeline(dir, 'timetable: daily(), start: "2025-01-01"', STEPS.join(", "));
  writeFileSync(join(dir, "rebuild.sql"), REBUILD);
  return (day, ...flags) => node(dir, [BIN, "run", "--now", `2025-01-0${day + 1}`, ...flags]);
}

/** Rows that only a table has, or only its SQL. */
const differences = (name) => {
  const [kept, whole] = [`select * from ${name}`, `(${TABLES[name].replaceAll("@", "")})`];
  return `select count(*)::integer as n from ((${kept} except all ${whole}) union all (${whole} except all ${kept})) d`;
};

async function onDuckDb(dir, orders) {
  const run = await writeProject(dir, orders);
  const [warehouse, loaded, built] = ["warehouse", "loaded", "built"].map((name) => join(dir, `${name}.duckdb`));
  await run(1, ...SOURCES);
  copyFileSync(warehouse, loaded);
  const first = await run(1);
  copyFileSync(warehouse, built);
  const from = (saved, measure) => () => {
    restore(saved, warehouse);
    return measure();
  };
  const check = async () => {
    for (const name of Object.keys(TABLES)) deepStrictEqual(await duck(warehouse, differences(name)), [[0]], name);
  };
  const byHand = from(loaded, () => node(dir, [BY_HAND, "script", warehouse, "rebuild.sql"]));
  return { run, first, check, byHand, day: from(built, () => run(2)) };
}

export const MART = {
  async mart(dir) {
    const [large, small] = [await onDuckDb(join(dir, "large"), 3_000_000), await onDuckDb(join(dir, "small"), 300_000)];
    const [byHand, smallDay, day] = await medians(3, large.byHand, small.day, large.day);
    await large.check();
    const sweeping = await large.run(3);
    return {
      "A day of a mart of five tables, against their rebuild by hand": ratio(day, byHand, 0.33),
      "Its memory": memory(day.megabytes, 1000),
      "That day, against the same on a tenth of the history": ratio(day, smallDay, 2),
      "The tables' first build, against the rebuild": ratio(large.first, byHand, 2.5),
      "A change to every customer, against the rebuild": ratio(sweeping, byHand, 2.5),
    };
  },

  async environment(dir) {
    const run = await writeProject(dir, 3_000_000);
    await run(1);
    const [warehouse, built] = ["warehouse", "built"].map((name) => join(dir, `${name}.duckdb`));
    const overlay = `${warehouse}.envs/dev.duckdb`;
    copyFileSync(warehouse, built);
    const file = readFileSync(join(dir, "pipeline.ts"), "utf8");
    const lines = {};
    for (const [name, from, to] of [
      ["revenue", "sum(total) as revenue", "2 * sum(total) as revenue"],
      ["customer_orders", "sum(total) over w", "2 * sum(total) over w"],
    ]) {
      writeFileSync(join(dir, "pipeline.ts"), file.replace(from, to));
      const afresh =
        (...flags) =>
        () => {
          restore(built, warehouse);
          rmSync(overlay, { force: true });
          return run(1, ...flags);
        };
      const [own, inEnvironment] = await medians(5, afresh("--rebuild", name), afresh("--env", "dev"));
      const edited = TABLES[name].replace(from, to).replaceAll("@", "");
      const attach = `attach '${overlay}' as dev (read_only)`;
      await checkCount(warehouse, `${attach}; select count(*) from (from dev.${name} except all (${edited}))`, 0);
      // The table by itself, in a file of its own.
      const alone = join(dir, `${name}.duckdb`);
      await duck(alone, `${attach}; create table ${name} as from dev.${name}; checkpoint`);
      const [size, least] = [overlay, alone].map((path) => statSync(path).size / 1e6);
      lines[`An environment for ${name}, against its rebuild`] = ratio(inEnvironment, own, 1.3);
      lines[`Its file, against one with ${name} alone`] = {
        daybook: `${size.toFixed(1)} MB`,
        baseline: `${least.toFixed(1)} MB`,
        target: "no more",
        met: size <= least,
      };
    }
    return lines;
  },

  "mart-postgres": (dir) =>
    withPostgres("mart-postgres", ["initdb", "psql"], async (server) => {
      const [run, url] = [await writeProject(dir, 3_000_000), await newDatabase(server)];
      await run(1, ...SOURCES, "--warehouse", url);
      await sql(url, "vacuum analyze");
      const script = `create schema by_hand; set search_path = by_hand, public; ${REBUILD.replace(/drop table[^;]*;/g, "")}`;
      const byHand = await timed(findProgram("psql"), [url, "-v", "ON_ERROR_STOP=1", "-c", script], dir);
      deepStrictEqual(byHand.code, 0, byHand.output);
      await sql(url, "drop schema by_hand cascade");
      const first = await run(1, "--warehouse", url);
      await sql(url, "vacuum analyze");
      const day = await run(2, "--warehouse", url);
      for (const name of ["customer_value", "revenue"])
        deepStrictEqual(await sql(url, `set timezone = UTC; ${differences(name)}`), [{ n: 0 }], name);
      const [{ n }] = await sql(url, "select sum(lines)::integer as n from order_totals");
      deepStrictEqual(n, 3 * (3_000_000 + DAY.orders) + DAY.lateLines);
      return {
        "A day of the mart on PostgreSQL, against its rebuild by hand": ratio(day, byHand, 0.1),
        "Its first build there": ratio(first, byHand, 2.5),
      };
    }),
};
