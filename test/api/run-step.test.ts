import { existsSync } from "node:fs";
import { files, http, model, pipeline, source, table, task, unique, view } from "daybook";
import { runStep } from "daybook/testing";
import { expect, test } from "vitest";
import { httpServer, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const orders = files({ path: "in/{{ ds }}.csv", columns: { n: "integer" } });
const withSteps = (steps) =>
  pipeline({ name: "p", timetable: "@daily", start: "2024-01-01", steps: { orders, ...steps } });
const interval = "2024-01-02";

onEachWarehouse("runStep", (engine) => {
  test("keeps the text that is given for a text column, and makes a table's checks", async () => {
    const box = await sandbox(engine);
    const texts = table({ sql: "select cast('x' as varchar) as a" });
    await (await box.open({ texts })).run();
    const spec = withSteps({
      texts,
      copy: table({ sql: "select a from {{ ref('texts') }} t", checks: { once: unique("a") } }),
    });
    const copied = (...given) =>
      runStep(spec, "copy", { warehouse: box.warehouse, rows: { texts: given.map((a) => ({ a })) } });
    for (const a of ["12:30", "2026-03-01T23:30:00-05:00", null]) expect(await copied(a)).toEqual([{ a }]);
    await expect(copied("x", "x")).rejects.toThrow('"once"');
  });

  test("gives the rows for a model that was never built the types that its SQL would", async () => {
    const spec = withSteps({
      a: table({ sql: "select n::numeric(10, 1) as amount from {{ ref('orders') }} o" }),
      b: table({ sql: "select cast(amount as varchar) as shown from {{ ref('a') }} a" }),
    });
    const { warehouse } = await sandbox(engine);
    expect(await runStep(spec, "b", { warehouse, rows: { a: [{ amount: 5 }] } })).toEqual([{ shown: "5.0" }]);
  });

  test("runs in the warehouse's own dialect, on the given rows and not the warehouse's", async () => {
    const box = await sandbox(engine);
    box.write({ "in/2024-01-01.csv": "n\n100\n" });
    const daybook = await box.open({ orders });
    await daybook.run();
    const options = { warehouse: box.warehouse, interval, rows: { orders: [{ n: 7 }] } };
    const steps = withSteps({
      half: model({ sql: "select n / 2 as half from {{ interval_rows('orders') }} o" }),
      told: task({ dependsOn: ["orders"], run: async ({ ds, query }) => [ds, await query("select n from orders")] }),
    });
    const more = withSteps({
      seen: table({ sql: "select 1 as n" }),
      later: table({ sql: "select n + 1 as n, d + 1 as d from {{ ref('seen') }} s" }),
      named: task({
        dependsOn: ["orders"],
        run: ({ query }) => query(`select n from ${engine === "postgres" ? "public" : "main"}.orders`),
      }),
    });
    expect(await runStep(more, "named", options)).toEqual([{ n: 7 }]);
    expect(
      await runStep(more, "later", { warehouse: box.warehouse, rows: { seen: [{ n: 1, d: "2024-02-28" }] } }),
    ).toEqual([{ n: 2, d: "2024-02-29" }]);
    expect(await runStep(steps, "half", options)).toEqual([{ half: engine === "postgres" ? 3 : 3.5 }]);
    expect(await runStep(steps, "told", options)).toEqual([interval, [{ n: 7 }]]);
    await expect(runStep(steps, "told", { ...options, rows: {} })).rejects.toMatchObject({ code: "no_rows" });
    expect(await values(daybook, "select n from orders")).toEqual([[100]]);
  });

  test("takes the types of the warehouse's tables, and none of their rows", async () => {
    const box = await sandbox(engine);
    const prices = table({ sql: "select 1.5::decimal(10, 2) as price" });
    await (await box.open({ prices })).run();
    const steps = withSteps({
      prices,
      shown: table({ sql: "select price::text as price from {{ ref('prices') }} p" }),
      told: task({ run: ({ query }) => query("select * from prices") }),
    });
    const options = { warehouse: box.warehouse, interval };
    expect(await runStep(steps, "shown", { ...options, rows: { prices: [{ price: 10 }] } })).toEqual([
      { price: "10.00" },
    ]);
    await expect(runStep(steps, "told", options)).rejects.toMatchObject({ code: "no_rows" });
    const shown = (...given) => runStep(steps, "shown", { ...options, rows: { prices: given } });
    expect([await shown({ price: 0.125 }), await shown()]).toEqual([[{ price: "0.125" }], []]);
    await expect(shown({ price: 1 }, { prize: 1 })).rejects.toThrow('no column "prize"');
  });
});

test("it compiles only what the step needs", async () => {
  const steps = withSteps({
    broken: table({ file: "absent.sql" }),
    misspelt: model({ sqll: "" }),
    one: model({ sql: "select n from {{ interval_rows('orders') }}" }),
    two: table({ sql: "select * from {{ ref('broken') }}" }),
  });
  expect(await runStep(steps, "one", { interval, rows: { orders: [{ n: 1 }] } })).toEqual([{ n: 1 }]);
  await expect(runStep(steps, "two")).rejects.toThrow("absent.sql");
  await expect(runStep(steps, "on")).rejects.toMatchObject({ hint: 'Did you mean "one"?' });
});

test("it gives a source's typed rows, from given files, its own or its origin, and saves nothing", async () => {
  const box = await sandbox();
  box.write({ "in/2024-01-02.csv": "n\n5\n" });
  const api = await httpServer(({ url }) => [{ day: url.searchParams.get("day") }]);
  const steps = withSteps({
    asked: http({ url: `${api.url}/?day={{ ds }}`, columns: { day: "date" } }),
    made: source({ read: ({ ds, log }) => log("for", ds) ?? [{ n: "8" }], columns: { n: "integer" } }),
  });
  const logged = [];
  const run = (name, more) =>
    runStep(steps, name, { dir: box.dir, interval, log: (text) => logged.push(text), ...more });
  expect(await run("orders")).toEqual([{ n: 5 }]);
  expect(await run("orders", { files: { "a.csv": "N;other\n 6 ;x\n" } })).toEqual([{ n: 6 }]);
  await expect(run("orders", { files: { "a.csv": "n\nsix\n" } })).rejects.toThrow("a.csv");
  await expect(run("orders", { interval: "2024-01-03" })).rejects.toThrow("no file matches in/2024-01-03.csv");
  expect([await run("made"), logged]).toEqual([[{ n: 8 }], ["for 2024-01-02\n"]]);
  expect([await run("asked"), existsSync(box.path(".daybook"))]).toEqual([[{ day: interval }], false]);
});

test("it refuses a misspelt field, and makes a source's checks", async () => {
  const steps = withSteps({
    one: model({ sql: "select n from {{ interval_rows('orders') }}" }),
    checked: files({ ...orders.options, checks: { once: unique("n") } }),
  });
  await expect(runStep(steps, "one", { interval, rows: { orders: [{ nn: 1 }] } })).rejects.toThrow('no column "nn"');
  await expect(runStep(steps, "checked", { interval, files: { "a.csv": "n\n1\n1\n" } })).rejects.toThrow('"once"');
});

test("a step's own past is given by interval", async () => {
  const sql =
    "select n + {% if is_incremental() %}(select max(n) from {{ this }}){% else %}0{% endif %} as n from {{ interval_rows('orders') }}";
  const steps = withSteps({ running: model({ dependsOnPast: true, sql }) });
  const given = (running) => runStep(steps, "running", { interval, rows: { orders: [{ n: 1 }], running } });
  expect(await given({ "2024-01-01": [{ n: 100 }] })).toEqual([{ n: 101 }]);
  await expect(given([{ n: 100 }])).rejects.toThrow("would go in the interval that is run");
});

onEachWarehouse("runStep beside a warehouse", (engine) => {
  const chain = (n, more) => ({
    a: table({ sql: `select ${n} as n from {{ ref('orders') }} o` }),
    b: table({ sql: "select n from {{ ref('a') }} a" }),
    ...more,
  });
  async function built(n) {
    const box = await sandbox(engine);
    box.write({ "in/2024-01-01.csv": "n\n100\n" });
    const daybook = await box.open({ orders, ...chain(n) });
    await daybook.run();
    await daybook.close();
    return box;
  }

  test.each([
    table({ dependsOn: ["a"], sql: "select n from by_hand" }),
    source({ dependsOn: ["a"], columns: { n: "integer" }, read: ({ query }) => query("select n from by_hand") }),
  ])("does not let a $kind read its tables through a view", async (t) => {
    const box = await built("n");
    await box.byHand("create view by_hand as select n from a");
    const options = { warehouse: box.warehouse, interval, rows: { a: [{ n: 6 }] } };
    await expect(runStep(withSteps(chain("n", { t })), "t", options)).rejects.toThrow(
      /(reads|queries) \w+\.(a|by_hand)\b/,
    );
  });

  test("does not take a type that an edit beneath has changed", async () => {
    const { warehouse } = await built("date '2024-01-01'");
    const t = table({ sql: "select extract(hour from n)::integer as hour from {{ ref('b') }} b" });
    const rows = { b: [{ n: new Date("2024-01-01T15:30:00Z") }] };
    expect(await runStep(withSteps(chain("now()", { t })), "t", { warehouse, rows })).toEqual([{ hour: 15 }]);
  });
});

test("the versions of a view are tested with rows for its input", async () => {
  const steps = withSteps({
    kept: model({ sql: "select n as id, n from {{ interval_rows('orders') }}", key: "id" }),
    doubled: view({ sql: "select 2 * n as n from {{ ref('kept') }}" }),
    past: table({ sql: "select n::integer as n, _valid_to is null as now from {{ versions('doubled') }}" }),
  });
  const kept = { "2024-01-01": [{ id: 1, n: 1 }], "2024-01-02": [{ id: 1, n: 2 }] };
  const found = await runStep(steps, "past", { rows: { kept } });
  expect(found.sort((a, b) => a.n - b.n)).toEqual([
    { n: 2, now: false },
    { n: 4, now: true },
  ]);
});

test("rows that a step would not see are refused, and given values keep their types across intervals", async () => {
  const spec = withSteps({
    orders: files({ path: "in/{{ ds }}.parquet" }),
    staged: view({ sql: "select n from {{ ref('orders') }} o" }),
    passed: model({ sql: "select n from {{ interval_rows('staged') }} s" }),
    summed: table({ sql: "select sum(n)::varchar as n, count(n) as given from {{ ref('passed') }} p" }),
  });
  await expect(runStep(spec, "passed", { interval, rows: { staged: [{ n: 1 }], orders: [] } })).rejects.toThrow(
    'the view "staged"',
  );
  const summed = (passed) => runStep(spec, "summed", { rows: { passed } });
  expect(await summed([{ n: Number.POSITIVE_INFINITY }, { n: 1.5 }])).toEqual([{ n: "inf", given: 2 }]);
  expect(await summed({ "2024-01-01": [{ n: 5 }], "2024-01-02": [{ n: 2.5 }], "2024-01-03": [] })).toEqual([
    { n: "7.5", given: 2 },
  ]);
});

test("counts the keys that a model accounts for", async () => {
  const keeping = (where) => {
    const sql = `select n from {{ interval_rows('orders') }} o where ${where}`;
    const spec = withSteps({ kept: model({ sql, key: "n", accountsFor: "orders" }) });
    return runStep(spec, "kept", { interval, rows: { orders: { "2024-01-01": [{ n: 9 }], [interval]: [{ n: 1 }] } } });
  };
  expect(await keeping("true")).toEqual([{ n: 1 }]);
  await expect(keeping("n > 1")).rejects.toThrow("loses keys");
});

test("takes given fields that differ only in case for one column", async () => {
  const spec = withSteps({
    t: table({ sql: "select 1 as amount" }),
    total: table({ sql: "select sum(amount)::integer as total from {{ ref('t') }} t" }),
  });
  expect(await runStep(spec, "total", { rows: { t: [{ amount: 1 }, { Amount: 2 }] } })).toEqual([{ total: 3 }]);
});

test("a column that a model's fixture leaves out is NULL", async () => {
  const spec = withSteps({
    m: model({ sql: "select n, 'x' as op from {{ interval_rows('orders') }} o" }),
    t: table({ sql: "select count(n) as n, count(op) as ops from {{ ref('m') }} m" }),
  });
  expect(await runStep(spec, "t", { rows: { m: [{ n: 1 }] } })).toEqual([{ n: 1, ops: 0 }]);
});
