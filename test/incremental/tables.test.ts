// Tables in plain SQL, as a user runs them. Each result is worked out by hand, and `audit --recompute` must agree.
import { external, files, model, notNull, pipeline, references, table, unique, view } from "daybook";
import { expect, test } from "vitest";
import { check } from "../../src/api/open.ts";
import { onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const source = (name, columns) => files({ path: `${name}/{{ ds }}.csv`, columns, optionalOn: "any" });
const SOURCES = {
  orders: source("orders", { id: "integer", customer: "integer", placed: "date" }),
  lines: source("lines", { order_id: "integer", amount: "integer" }),
  landed: source("landed", { id: "integer", tier: "text" }),
  customers: model({ sql: "select * from {{ interval_rows('landed') }} l", key: "id" }),
};
const HEADERS = { orders: "id,customer,placed", lines: "order_id,amount", landed: "id,tier" };
const JOINED = `select o.id, o.placed, c.tier, sum(l.amount) as total
  from {{ ref('orders') }} o join {{ ref('lines') }} l on l.order_id = o.id
  left join {{ ref('customers') }} c on c.id = o.customer group by 1, 2, 3`;

async function shop(engine, steps) {
  const box = await sandbox(engine);
  const land = (name, day, ...rows) =>
    box.write({ [`${name}/2024-01-0${day}.csv`]: `${[HEADERS[name], ...rows].join("\n")}\n` });
  land("orders", 1, "1,1,2024-01-01", "2,2,2024-01-01", "3,1,2024-01-02", "4,3,2024-01-03");
  land("lines", 1, "1,10", "1,5", "2,20", "3,30", "4,40");
  land("landed", 1, "1,basic", "2,basic", "3,basic");
  const shop = {
    box,
    land,
    async edit(next) {
      await shop.daybook?.close();
      shop.daybook = await box.open({ ...SOURCES, ...next });
    },
    /** What it redid in each of the test's own steps. */
    async run(options) {
      const { work } = await shop.daybook.run(options);
      const own = work.filter(({ step, rows, error }) => !(step in SOURCES) && (rows !== null || error));
      return Object.fromEntries(own.map(({ step, redone, error }) => [step, error ?? redone]));
    },
    rows: (select) => values(shop.daybook, select),
    reasonOf: async (name) => (await shop.daybook.plan()).work.find(({ step }) => step === name)?.reason,
    problems: async () => (await shop.daybook.audit({ recompute: true })).problems.map(({ message }) => message),
  };
  await shop.edit(steps);
  await shop.daybook.run();
  return shop;
}

onEachWarehouse("a table in plain SQL", (engine) => {
  test("redoes what a late line, a changed tier and a deleted order reach, and passes on only what differs", async () => {
    const s = await shop(engine, {
      totals: table({ sql: JOINED }),
      seen: view({ sql: "select placed as day, total from {{ ref('totals') }} t" }),
      daily: table({ sql: "select day, sum(total) as total from {{ ref('seen') }} s group by 1" }),
    });
    s.land("lines", 2, "2,1");
    expect(await s.reasonOf("totals")).toMatch(/^1 value of id is due, as rows that it reads changed in "lines"/);
    expect(await s.reasonOf("daily")).toMatch(/^1 value of day is due/);
    expect(await s.run()).toEqual({ totals: 1, daily: 1 });
    s.land("landed", 2, "1,gold");
    expect(await s.run()).toEqual({ totals: 2, daily: 2 });
    s.land("landed", 3, "1,gold", "9,basic");
    expect(await s.run()).toEqual({ totals: 0 });
    s.land("orders", 1, "1,1,2024-01-01", "2,2,2024-01-01", "4,3,2024-01-03");
    expect(await s.run()).toEqual({ totals: 0, daily: 0 });
    expect(await s.rows("select id, tier, total from totals order by 1")).toEqual([
      [1, "gold", 15],
      [2, "basic", 21],
      [4, "basic", 40],
    ]);
    expect(await s.rows("select total from daily order by day")).toEqual([[36], [40]]);
    expect(await s.problems()).toEqual([]);
  });

  test("is rebuilt whole where nothing can be proved, and says why", async () => {
    const s = await shop(engine, {
      top: table({ sql: "select order_id, amount\nfrom {{ ref('lines') }} l\norder by amount desc\nlimit 2" }),
      off: table({ sql: "select * from {{ ref('lines') }} l", incremental: false }),
      share: table({
        sql: "select order_id, amount, (select count(*) from {{ ref('orders') }} o) as n from {{ ref('lines') }} l",
      }),
    });
    s.land("lines", 2, "2,99");
    await s.daybook.run({ step: ["lines"], follow: false });
    expect(await s.reasonOf("top")).toMatch(/^the whole is due, because of the LIMIT on line 4: /);
    expect(await s.run()).toEqual({ top: 2, off: 6, share: 1 });
    s.land("orders", 2, "5,1,2024-01-02");
    expect(await s.reasonOf("share")).toMatch(/because of the subquery on line 1/);
    expect(await s.run()).toEqual({ share: 6 });
    expect(await s.rows("select max(amount), min(n) from share")).toEqual([[99, 5]]);
  });

  test.each(
    engine === "duckdb"
      ? [
          "customer as own, id, unnest([id % 2]) as customer",
          "id, customer as own, * exclude (id) rename (customer as c, placed as customer)",
        ]
      : ["customer as own, id, customer::boolean"],
  )("is right where DISTINCT ON names the column that is made by %s", async (list) => {
    const s = await shop(engine, {
      t: table({ sql: `select distinct on (customer) ${list} from {{ ref('orders') }} o order by customer, id` }),
    });
    const before = await s.rows("select id from t order by 1");
    s.land("orders", 2, "5,7,2024-01-01");
    await s.run();
    expect(await s.rows("select id from t order by 1")).toEqual(before);
  });

  test("passes on a change of letter case in a column that another tool collates", async () => {
    const s = await shop(engine, {});
    await s.daybook.close();
    await s.box.byHand(
      `${engine === "duckdb" ? "" : "create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"}
       create table spelt (tier text, name text collate nocase); insert into spelt values ('basic', 'bob'), ('gold', 'BOB')`,
    );
    await s.edit({
      names: external({ table: "spelt" }),
      named: table({ sql: "select c.id, n.name from {{ ref('customers') }} c join {{ ref('names') }} n using (tier)" }),
      counts: table({ sql: "select name, count(*) as n from {{ ref('named') }} x group by 1" }),
    });
    await s.run();
    s.land("landed", 2, "1,gold");
    expect((await s.run()).named).toBe(1);
    expect(await s.rows("select name, n from counts order by n")).toEqual([
      ["BOB", 1],
      ["bob", 2],
    ]);
  });

  test("passes audit over a view with casts, until that is replaced by hand", async () => {
    const steps = { v: view({ sql: "select id::text as id, cast(placed as date) as day from {{ ref('orders') }} o" }) };
    const s = await shop(engine, steps);
    await s.edit(steps);
    expect(await s.problems()).toEqual([]);
    await s.daybook.close();
    await s.box.byHand("create or replace view v as select id::text as id, placed + 1 as day from orders");
    await s.edit(steps);
    expect(await s.problems()).not.toEqual([]);
  });

  test("goes by two columns where one is not enough", async () => {
    const s = await shop(engine, {
      t: table({ sql: "select placed, customer, count(*) as n from {{ ref('orders') }} o group by 1, 2" }),
    });
    s.land(
      "orders",
      2,
      ...[1, 2, 3, 4, 5].flatMap((day) => [1, 2, 3, 4, 5].map((customer) => `9,${customer},2024-01-0${day}`)),
    );
    await s.run();
    s.land("orders", 3, "10,2,2024-01-02");
    expect(await s.run()).toEqual({ t: 1 });
    expect(await s.problems()).toEqual([]);
  });

  test("falls back to the whole when its SQL fails on a part", async () => {
    // One use of `w` needs every order, for which `lines` is then narrowed away.
    const parts =
      "select o.id, cast(100.0 / (select count(*) from {{ ref('lines') }} l where l.order_id = o.id) as integer) as part from w o";
    const sql = `with w as (select * from {{ ref('orders') }} o), p as materialized (${parts}) select * from p where exists (select 1 from w)`;
    const s = await shop(engine, { t: table({ sql }) });
    s.land("lines", 2, "2,1");
    const { reason, redone } = (await s.daybook.run()).work.at(-1);
    expect([reason, redone]).toEqual([expect.stringMatching(/a failure of its SQL/), 4]);
    expect(await s.rows("select id, part from t order by 1")).toEqual([
      [1, 50],
      [2, 50],
      [3, 100],
      [4, 100],
    ]);
  });

  test("follows a view as it was made, its edit once that is applied, and a rename beneath it", async () => {
    const over = (factor, name = "lines") => ({
      v: view({ sql: `select order_id, amount * ${factor} as amount from {{ ref('${name}') }} l` }),
      t: table({ sql: "select order_id, sum(amount) as total from {{ ref('v') }} v group by 1" }),
    });
    const s = await shop(engine, { copy: table({ sql: "select * from {{ ref('lines') }} l" }), ...over(1, "copy") });
    const total = async () => (await s.rows("select sum(total) from t"))[0][0];
    const renamed = { same: table({ sql: "select * from {{ ref('lines') }} l", was: "copy" }) };
    await s.edit({ ...renamed, ...over(2, "same") });
    s.land("lines", 2, "2,1");
    await s.run();
    expect(await total()).toBe(106);
    s.land("lines", 3, "3,1");
    expect([(await s.run()).t, await total()]).toEqual([1, 107]);
    expect([(await s.run({ applyChanges: true })).t, await total()]).toEqual([4, 214]);
  });

  test.each(["customers", "staged"])("redoes only the changed keys of versions('%s')", async (name) => {
    const s = await shop(engine, {
      staged: view({ sql: "select id, tier from {{ ref('customers') }} c" }),
      dim: table({ sql: `select * from {{ versions('${name}') }} v` }),
    });
    s.land("landed", 3, "1,gold");
    expect(await s.run()).toEqual({ dim: 2 });
    // This changes no current row, only when the last one began.
    s.land("landed", 2, "1,gold");
    expect(await s.run()).toEqual({ dim: 2 });
    expect(await s.rows("select tier, _valid_from from dim where id = 1 order by 2")).toEqual([
      ["basic", "2024-01-01T00:00:00Z"],
      ["gold", "2024-01-02T00:00:00Z"],
    ]);
  });

  test("has a check see the whole table, and writes nothing if that fails", async () => {
    const checks = { small: "select 1 from {{ this }} t having sum(total) > 200" };
    const s = await shop(engine, { totals: table({ sql: JOINED, checks }) });
    s.land("lines", 2, "2,100");
    expect((await s.run()).totals).toMatch(/"small" returned 1 row/);
    expect(await s.rows("select sum(total) from totals")).toEqual([[105]]);
    s.land("lines", 2, "3,1");
    await s.run();
    expect(await s.rows("select total from totals order by id")).toEqual([[15], [20], [31], [40]]);
  });

  test("is found out by audit --recompute when an input was edited by hand, and mended by --force", async () => {
    const s = await shop(engine, { totals: table({ sql: JOINED }) });
    await s.box.byHand("update lines set amount = 21 where order_id = 2");
    s.daybook = undefined;
    await s.edit({ totals: table({ sql: JOINED }) });
    expect(await s.problems()).toContainEqual(expect.stringMatching(/lacks 1 row of that, and has 1 other row/));
    s.land("lines", 2, "4,1");
    await s.daybook.backfill({ from: "2024-01-02", to: "2024-01-02", force: true });
    expect(await s.rows("select total from totals order by id")).toEqual([[15], [21], [30], [41]]);
  });

  test("has the checks of a large table narrowed, and they still find what is wrong", async () => {
    const checks = {
      once: unique("order_id"),
      known: references("order_id", "orders", "id"),
      filled: notNull("amount"),
    };
    const s = await shop(engine, {});
    const ids = Array.from({ length: 21_000 }, (_, at) => at + 10);
    const orders = ids.map((id) => `${id},1,2024-01-02`);
    s.land("orders", 2, ...orders);
    s.land("lines", 1, ...ids.map((id) => `${id},1`));
    await s.edit({ t: table({ sql: "select order_id, amount from {{ ref('lines') }} l", checks }) });
    const trouble = async () => {
      const { ok, work, notes } = await s.daybook.run();
      return ok ? "" : JSON.stringify([work, notes]);
    };
    expect(await trouble()).toBe("");
    for (const [line, check] of [
      ["10,2", "once"],
      ["7,1", "known"],
      ["1,", "filled"],
    ]) {
      s.land("lines", 3, line);
      expect(await trouble()).toContain(check);
      s.land("lines", 3, "1,1");
      expect(await trouble()).toBe("");
    }
    s.land("orders", 2, ...orders.slice(1));
    expect(await trouble()).toMatch(/known.*order_id=10\)/);
  });
});

onEachWarehouse("a model", (engine) => {
  const redone = async ({ daybook }) =>
    (await daybook.run()).work
      .filter(({ step, rows }) => step === "m" && rows > 0)
      .map(({ start }) => start.slice(8, 10));
  const STAGED = {
    stg_orders: view({
      sql: "with o as (select * from {{ ref('orders') }} o) select id, customer, cast(placed as timestamp) as day from o where id <> 2",
    }),
    stg_customers: view({ sql: "select id, upper(tier) as tier from {{ ref('customers') }} c" }),
  };

  test("reopens only the intervals that join to a keyed step's changed rows, through views", async () => {
    const sql =
      "select o.id, c.tier from {{ interval_rows('stg_orders', by='day') }} o left join {{ ref('stg_customers') }} c on c.id = o.customer";
    const s = await shop(engine, { ...STAGED, m: model({ sql }) });
    s.land("landed", 2, "3,gold");
    expect(await redone(s)).toEqual(["03"]);
    s.land("orders", 3, "5,3,2024-01-02");
    expect(await redone(s)).toEqual(["02"]);
    s.land("landed", 3, "1,gold", "8,basic");
    expect(await redone(s)).toEqual(["01", "02"]);
    expect(await s.rows("select id, tier from m order by 1")).toEqual([
      [1, "GOLD"],
      [3, "GOLD"],
      [4, "GOLD"],
      [5, "GOLD"],
    ]);
  });

  test("reads the past through a view", async () => {
    const s = await shop(engine, {
      ...STAGED,
      kinds: view({ sql: "select id, left(tier, 1) as kind from {{ ref('stg_customers') }} c where tier <> 'GONE'" }),
      m: model({ sql: "select max(tier) as tier from {{ rows_as_of('stg_customers') }} c where id = 1" }),
      dim: table({ sql: "select * from {{ versions('kinds') }} v" }),
    });
    s.land("landed", 2, "1,gold", "2,bronze", "3,gone");
    s.land("landed", 3, "3,basic");
    await s.run();
    expect(await s.rows("select tier from m order by _interval_start")).toEqual([["BASIC"], ["GOLD"], ["GOLD"]]);
    expect(
      await s.rows(
        "select id, kind, extract(day from _valid_from)::int, extract(day from _valid_to)::int from dim order by 1, 3",
      ),
    ).toEqual([
      [1, "B", 1, 2],
      [1, "G", 2, null],
      [2, "B", 1, null],
      [3, "B", 1, 2],
      [3, "B", 3, null],
    ]);
  });
});

test.each([
  [
    "no-past",
    /Write "stg", and any step between the two, as a view\(/,
    model({ sql: "select id from {{ interval_rows('customers') }}", key: "id" }),
    "rows_as_of('stg')",
  ],
  [
    "view-shape",
    /Make this a table\(\)/,
    view({ sql: "select distinct customer from {{ ref('orders') }}" }),
    "interval_rows('stg')",
  ],
  [
    "view-shape",
    /Make this a table\(\)/,
    view({ sql: "select * from {{ ref('orders') }}, {{ ref('lines') }}" }),
    "interval_rows('stg')",
  ],
  [
    "view-shape",
    /a whole row/,
    view({ sql: "select o.to_json() as j from {{ ref('orders') }} o" }),
    "interval_rows('stg')",
  ],
  [
    "view-shape",
    /a whole row/,
    view({ sql: "with o as (select * from {{ ref('orders') }}) select o.to_json() as j from o" }),
    "interval_rows('stg')",
  ],
  ["whole-table-read", /^(?!.*interval_rows).*Make this a table\(\)/s, view({ sql: "select 1" }), "ref('lines')"],
])("%s is refused, with a rewrite that is right", async (code, advice, stg, read) => {
  const opened = (await sandbox()).open({ ...SOURCES, stg, m: model({ sql: `select * from {{ ${read} }}` }) });
  const error = await opened.then((daybook) => daybook.run()).catch((fault) => fault);
  expect([error.code, `${error.message} ${error.hint}`]).toEqual([code, expect.stringMatching(advice)]);
});

test("check says what a change to each input redoes, before any data", async () => {
  const box = await sandbox();
  const steps = {
    ...SOURCES,
    v: view({ sql: "select order_id,\nsum(amount) over () as amount from {{ ref('lines') }}" }),
    t: table({ sql: "select o.id, v.amount from {{ ref('orders') }} o join {{ ref('v') }} v on v.order_id = o.id" }),
  };
  const { inputs } = await check(pipeline({ name: "p", timetable: "@daily", start: "2024-01-01", steps }), {
    dir: box.dir,
    warehouse: box.warehouse,
  });
  expect(inputs.map(({ input, keys, obstacle }) => [input, keys, obstacle])).toEqual([
    ["orders", ["id"], null],
    ["lines", [], 'the window on line 2 of "v"'],
  ]);
});
