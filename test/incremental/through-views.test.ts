// What a reader gets from a view whose SQL runs as part of its own.
import { files, model, pipeline, table, view } from "daybook";
import { expect, test } from "vitest";
import { check } from "../../src/api/open.ts";
import { daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const raw = daySource({ id: "integer", tier: "text" }, { optionalOn: "any" });
const customers = model({ sql: "select * from {{ interval_rows('raw') }} r", key: "id" });
const DAY = "extract(day from _interval_start)::integer";

onEachWarehouse("a reader of a view", (engine) => {
  test("is redone whole where several values of its key share one pick", async () => {
    const box = await sandbox(engine);
    const ids = Array.from({ length: 300 }, (_, at) => at);
    const lines = (price) => ids.flatMap((id) => [0, 1].map((n) => `${2 * id + n},${id},${id % 7 === 0 ? price : 1}`));
    const picked = `select cid, id from (select cid, id, row_number() over (partition by cid order by cid) as rn
      from {{ ref('orders') }} o) r where rn = 1`;
    const joined = (first) =>
      table({
        sql: `select l.id, l.price from {{ ref('raw') }} l join {{ ref('${first}') }} f on f.cid = l.cid and f.id = l.id`,
      });
    const daybook = await box.open({
      raw: daySource({ id: "integer", cid: "integer", price: "integer" }),
      orders: table({ sql: "select id, cid from {{ ref('raw') }} r" }),
      first: view({ sql: picked }),
      stored: table({ sql: picked }),
      through: joined("first"),
      beside: joined("stored"),
    });
    box.write(days("id,cid,price", { 1: lines(1), 2: [], 3: [] }));
    await daybook.run({ to: "2024-01-01" });
    box.write(days("id,cid,price", { 1: lines(2) }));
    const { work } = await daybook.run({ to: "2024-01-01" });
    const redone = (name) => work.find(({ step }) => step === name).redone;
    expect([redone("through"), redone("beside")]).toEqual([300, 43]);
    expect(await values(daybook, "select count(distinct id - id % 2)::integer from through")).toEqual([[300]]);
  });

  test("does not lend it a CTE of a table's name", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    await (await box.open({ raw })).run();
    await box.byHand("create table tiers as select 'gold' as tier, 10 as pct");
    const daybook = await box.open({
      raw,
      customers,
      rated: view({ sql: "select id, pct from {{ ref('customers') }} c join tiers using (tier)" }),
      daily: model({
        sql: "with tiers as (select 'gold' as tier, 99 as pct) select pct from {{ rows_as_of('rated') }} r",
      }),
    });
    await daybook.run();
    expect(await values(daybook, "select distinct pct from daily")).toEqual([[10]]);
  });

  test("waits for its checks to pass, even in a run that leaves it out", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    const checks = { known: "select * from {{ this }} t where tier = 'green'" };
    const daybook = await box.open({
      raw,
      checked: view({ sql: "select id, tier from {{ ref('raw') }} r", checks }),
      staged: view({ sql: "select id, tier from {{ ref('checked') }} c" }),
      copy: table({ sql: "select id, tier from {{ ref('staged') }} s" }),
    });
    await daybook.run();
    box.write(days("id,tier", { 2: ["2,green"] }));
    for (const flags of [{ step: ["raw", "copy"], follow: false }, {}, { exclude: "checked" }]) {
      await daybook.run(flags);
      expect(await values(daybook, "select tier from copy")).toEqual([["gold"]]);
    }
  });

  test("has its versions where it multiplies by `1.`, and none where it names the interval", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    const past = (name) => table({ sql: `select * from {{ versions('${name}') }} v` });
    const daybook = await box.open({
      raw,
      customers,
      halved: view({ sql: "select (1.*id/2)::text as half from {{ ref('customers') }} c" }),
      dated: view({ sql: `select id, ${DAY} as seen from {{ ref('customers') }} c` }),
      halves: past("halved"),
      dates: past("dated"),
    });
    const { work } = await daybook.run();
    expect(work.filter(({ error }) => error)).toMatchObject([{ step: "dates", error: /names _interval_start/ }]);
    expect(await values(daybook, "select left(half, 3) from halves")).toEqual([["0.5"]]);
  });

  test("has no versions of a view that splits rows", async () => {
    const parts = view({ sql: "select regexp_split_to_table(tier, ' ') as part from {{ ref('customers') }} c" });
    const past = table({ sql: "select * from {{ versions('parts') }} v" });
    await expect(
      (await sandbox(engine)).open({ raw, customers, parts, past }).then((each) => each.run()),
    ).rejects.toThrow(/view/);
  });

  test("has the versions of a view that ends in TABLE", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    const staged = view({ sql: "with x as (select tier from {{ ref('customers') }} c) table x" });
    const daybook = await box.open({
      raw,
      customers,
      staged,
      past: table({ sql: "select tier from {{ versions('staged') }} v" }),
    });
    await daybook.run();
    expect(await values(daybook, "select tier from past")).toEqual([["gold"]]);
  });
});

const ORDERS = "{{ ref('orders') }} o";
const PAID = "{{ ref('paid') }} p";
const joinedTo = (list) => `${ORDERS} join (select cid, ${list} as x from ${PAID} group by 1) s on s.cid = o.cid`;

test.each([
  ["a list", joinedTo("string_agg(way, ',' order by n)"), []],
  ["a floating-point sum", joinedTo("sum(share)"), []],
  ["a sum of quotients", joinedTo("sum(n / 3)"), []],
  [
    "a sum of a cast, renamed",
    `${ORDERS} join (select cid, sum(f) as x from (select cid, n::double as f from ${PAID}) group by 1) s on s.cid = o.cid`,
    [],
  ],
  ["a lateral pick", `${ORDERS}, lateral (select way as x from ${PAID} where p.cid = o.cid order by n limit 1) s`, []],
  ["an ASOF join", `${ORDERS} asof join (select cid, n, way as x from ${PAID}) s on s.cid = o.cid and o.id >= s.n`, []],
  ["an exact sum", joinedTo("sum(n)"), ["id"]],
])(
  "%s that orders share decides whether each is redone by itself, and never whether each customer is",
  async (_, from, keys) => {
    const box = await sandbox();
    const steps = {
      orders: files({ path: "o/{{ ds }}.csv", columns: { id: "integer", cid: "integer" } }),
      paid: files({ path: "p/{{ ds }}.csv", columns: { cid: "integer", n: "integer", way: "text", share: "double" } }),
      by_order: table({ sql: `select o.id, s.x from ${from}` }),
      by_customer: table({ sql: `select o.cid, s.x from ${from}` }),
    };
    const { inputs } = await check(pipeline({ name: "p", timetable: "@daily", start: "2024-01-01", steps }), {
      dir: box.dir,
    });
    expect(inputs.filter(({ input }) => input === "orders").map((each) => each.keys)).toEqual([keys, ["cid"]]);
  },
);

test("a model that joins a table over intervals has no versions", async () => {
  const steps = {
    raw,
    counts: table({ sql: "select id, count(*) as n from {{ ref('raw') }} group by 1" }),
    joined: model({ key: "id", sql: "select * from {{ interval_rows('raw') }} join {{ ref('counts') }} using (id)" }),
    past: table({ sql: "select * from {{ versions('joined') }}" }),
  };
  await expect((await sandbox()).open(steps).then((daybook) => daybook.run())).rejects.toThrow("no past of its own");
});

test.each([
  ["another pipeline's table", "customers", {}],
  ["a view made by hand", "by_hand", { dependsOn: ["p.customers"] }],
])("a view that reaches a step through %s has no past", async (_, name, options) => {
  const named = (own, steps) => pipeline({ name: own, timetable: "@daily", start: "2024-01-01", steps });
  const joined = view({ sql: `select c.tier from {{ ref('p.raw') }} r join ${name} c using (id)`, ...options });
  const all = [
    named("p", { raw, customers }),
    named("q", { joined, past: model({ sql: "select * from {{ rows_as_of('joined') }}" }) }),
  ];
  const { findings } = await check(all, { dir: (await sandbox()).dir });
  expect(findings.filter(({ rule }) => rule === "no-past")).toMatchObject([{ step: "past" }]);
});
