// Steps that reach outside keep the file's order, and each sees what those before it wrote there.

import { setTimeout as sleep } from "node:timers/promises";
import { daily, exportFile, files, mirror, model, pipeline, source, table, task } from "daybook";
import { expect, test } from "vitest";
import { sql } from "../support/processes.mjs";
import { daySource, days, longTest, sandbox, values } from "../support/sandbox.ts";
import { scheduled } from "../support/serving.ts";

const ONE_DAY = { now: "2024-01-02" };
const columns = { v: "integer" };
const named = (name, steps) => pipeline({ name, timetable: daily(), start: "2024-01-01", steps });

test.each([
  ["joined orders customers", "orders customers"],
  ["copied orders customers", "orders customers"],
  ["notify orders customers", "customers notify orders"],
  ["pull orders rates", "pull orders"],
])("the steps %s reach outside as %s", async (listed, expected) => {
  const [box, seen] = [await sandbox(), []];
  const from = (name) => source({ columns, read: () => [{ v: seen.push(name) }] });
  const doing = (name, dependsOn) => task({ dependsOn, whole: false, run: () => void seen.push(name) });
  const steps = {
    joined: table({ sql: "select c.v from {{ ref('customers') }} c, {{ ref('orders') }} o" }),
    copied: table({ sql: "select v from {{ ref('customers') }} c" }),
    notify: doing("notify", ["customers"]),
    pull: doing("pull", ["rates"]),
    rates: table({ sql: "select 1 as v" }),
    orders: from("orders"),
    customers: from("customers"),
  };
  await (await box.open(Object.fromEntries(listed.split(" ").map((name) => [name, steps[name]])), ONE_DAY)).run();
  expect(seen.join(" ")).toBe(expected);
});

test.each([
  ["a task", (write) => task({ run: write })],
  ["a source's function", (write) => source({ columns, read: () => [{ v: write() ?? 0 }] })],
  ["an export", () => exportFile({ sql: "select v from {{ ref('t') }} t", path: "v.csv" })],
])("a file that %s of an earlier pipeline rewrites is loaded in the same run", async (_, writer) => {
  const box = await sandbox();
  box.write({ "v.csv": "v\n1\n" });
  const reader = named("b", { loaded: table({ path: "v.csv", columns }) });
  const open = (specs) => box.openSource(specs, { dir: box.dir, ...ONE_DAY });
  const first = await open([reader]);
  await first.run();
  await first.close();
  const daybook = await open([
    named("a", { t: table({ sql: "select 22 as v" }), writer: writer(() => box.write({ "v.csv": "v\n22\n" })) }),
    reader,
  ]);
  expect([(await daybook.run()).ok, await values(daybook, "select v from loaded")]).toEqual([true, [[22]]]);
});

longTest("a mirror is read after a task before it that waits for another mirror", async () => {
  const [box, { warehouse: url }] = [await sandbox(), await sandbox("postgres")];
  await sql(url, "create table a as select 1 as id; create table b as select 1 as id");
  const steps = {
    a: mirror({ url, table: "a", key: "id" }),
    refresh: task({ dependsOn: ["a"], run: async () => void (await sql(url, "update b set id = 2")) }),
    b: mirror({ url, table: "b", key: "id" }),
  };
  const daybook = await box.open(steps, ONE_DAY);
  await daybook.run();
  expect(await values(daybook, "select id from b")).toEqual([[2]]);
});

test("under serve, a backlog of dumps whose newest is cut leaves the last whole one", async () => {
  const box = await sandbox();
  const keys = (length) => Array.from({ length }, (_, at) => at);
  box.write(days("v", { 1: keys(100), 2: keys(100), 3: keys(30) }));
  const spec = named("p", {
    raw: daySource(columns),
    kept: model({ sql: "select v from {{ interval_rows('raw') }}", key: "v", snapshot: true }),
  });
  await (await scheduled(box, spec, { ms: Date.parse("2024-01-04T12:00Z") })).settle();
  expect(await values(await box.openSource(spec, { dir: box.dir }), "select count(*) from kept")).toEqual([[100]]);
});

test.each(["fails once", "is overtaken"])("a fetch that follows a redone task, and %s, asks again", async (trouble) => {
  const box = await sandbox();
  const origin = { truth: 1, ready: 0, during: [] };
  const steps = {
    prep: task({ run: () => void Object.assign(origin, { ready: origin.truth }) }),
    raw: source({
      columns,
      dependsOn: ["prep"],
      async read() {
        const v = origin.ready;
        await origin.during.shift()?.();
        return [{ v }];
      },
    }),
  };
  const [daybook, other] = [await box.open(steps, ONE_DAY), await box.open(steps, ONE_DAY)];
  const redo = (by, follow) => {
    origin.truth = 22;
    return by.backfill({ from: "2024-01-01", to: "2024-01-01", step: "prep", force: true, follow });
  };
  if (trouble === "is overtaken") origin.during.push(() => redo(other, false));
  await daybook.run();
  if (trouble === "fails once") {
    origin.during.push(() => Promise.reject(new Error("503")));
    expect((await redo(daybook, true)).ok).toBe(false);
  }
  expect([(await daybook.run()).ok, await values(daybook, "select v from raw")]).toEqual([true, [[22]]]);
});

test("files that a task brings are recorded as arrivals, and loaded, before a later one archives them", async () => {
  const box = await sandbox();
  const steps = {
    pull: task({ run: ({ ds }) => box.write({ [`in/${ds}.csv`]: `v\n${ds.at(-1)}\n` }) }),
    raw: files({ path: "in/*.csv", byArrival: true, columns }),
    tidy: task({ dependsOn: ["raw"], run: ({ ds }) => box.remove(`in/${ds}.csv`) }),
  };
  await (await box.open(steps, ONE_DAY)).run();
  const daybook = await box.open(steps);
  expect([(await daybook.run()).ok, await values(daybook, "select v from raw order by 1")]).toEqual([
    true,
    [[1], [2], [3]],
  ]);
});

test("under serve, a mirror is read after the whole backlog of a fetch before it", async () => {
  const [box, seen] = [await sandbox(), []];
  const spec = named("p", {
    orders: source({ columns, read: () => sleep(50).then(() => [{ v: seen.push("orders") }]) }),
    customers: mirror({ key: "v", columns, read: () => [{ v: seen.push("customers") }] }),
  });
  await (await scheduled(box, spec, { ms: Date.parse("2024-01-05T12:00Z") })).settle();
  expect(seen).toEqual([...Array(4).fill("orders"), "customers"]);
});

test("under serve, a task that tidies up waits for the backlog of the fetch before it", async () => {
  const [box, seen] = [await sandbox(), []];
  const spec = named("p", {
    orders: source({ columns, independent: true, read: () => sleep(200).then(() => [{ v: seen.push("orders") }]) }),
    tidy: task({ run: () => void seen.push("tidy") }),
  });
  await (await scheduled(box, spec, { ms: Date.parse("2024-01-03T12:00Z") })).settle();
  expect(seen).toEqual(["orders", "orders", "tidy", "tidy"]);
});

longTest(
  "mirrors of one database hold one snapshot after a crash between their links, and when independent",
  async () => {
    const [box, { warehouse: url }] = [await sandbox(), await sandbox("postgres")];
    await sql(url, "create table a as select 1 as id; create table b as select 1 as id");
    const sell = (id) => sql(url, `insert into a values (${id}); insert into b values (${id})`);
    const of = (name, options) => mirror({ url, table: name, key: "id", ...options });
    const counts = (daybook) => values(daybook, "select (select count(*) from a), (select count(*) from b)");
    // What a crash leaves: the later mirror has its link, and nothing is loaded.
    const first = await box.open({ a: of("a"), b: of("b") }, ONE_DAY);
    await first.run();
    await first.close();
    box.remove(".daybook/extracts/p/a");
    box.remove("warehouse.duckdb");
    await sell(2);
    const second = await box.open({ a: of("a"), b: of("b") }, ONE_DAY);
    await second.run();
    expect(await counts(second)).toEqual([[2, 2]]);
    const slow = source({
      columns,
      independent: true,
      read: () =>
        sleep(500)
          .then(() => sell(3))
          .then(() => [{ v: 1 }]),
    });
    const steps = { slow, a: of("a", { independent: true, dependsOn: ["slow"] }), b: of("b", { independent: true }) };
    const third = await (await sandbox()).open(steps, ONE_DAY);
    await third.run();
    expect(await counts(third)).toEqual([[3, 3]]);
    // The first mirror reads for the second too, and so must wait for what that one does.
    let next = 4;
    const selling = source({
      columns,
      independent: true,
      read: () =>
        sleep(300)
          .then(() => sell(next++))
          .then(() => [{ v: 1 }]),
    });
    const fourth = await (await sandbox()).open(
      { selling, a: of("a", { independent: true }), b: of("b", { dependsOn: ["selling"] }) },
      ONE_DAY,
    );
    await fourth.run();
    await fourth.run({ refetch: true });
    expect(await counts(fourth)).toEqual([[5, 5]]);
  },
);

test("under serve, a model that has never loaded is tried again at the poll after its input is corrected", async () => {
  const box = await sandbox();
  box.write(days("v", { 1: [-1] }));
  const checks = { positive: "select * from {{ this }} where v < 0" };
  const spec = named("p", {
    raw: daySource(columns),
    m: model({ sql: "select v from {{ interval_rows('raw') }}", checks }),
  });
  const { settle } = await scheduled(box, spec, { ms: Date.parse("2024-01-02T12:00Z") });
  await settle();
  box.write(days("v", { 1: [100] }));
  await settle();
  await settle();
  expect(await values(await box.openSource(spec, { dir: box.dir }), "select v from m")).toEqual([[100]]);
});

test("a table that is rebuilt before its input's earlier definition has had its turn follows that, and is rebuilt once", async () => {
  const box = await sandbox();
  box.write(days("v", { 1: [1] }));
  const copyOf = (name, options) => model({ sql: `select v from {{ interval_rows('${name}') }} r`, ...options });
  const [src, b, w] = [
    daySource(columns),
    copyOf("src"),
    table({ sql: "select sum(v)::integer as v from {{ ref('a') }} a" }),
  ];
  const a = (input) => copyOf(input, { onChange: "forward-only" });
  await (await box.open({ src, b, a: a("b"), w }, ONE_DAY)).run();
  const daybook = await box.open({ src, a: a("src"), w, b }, ONE_DAY);
  await daybook.run();
  box.write(days("v", { 1: [20] }));
  expect([(await daybook.run({ rebuild: "w" })).ok, await values(daybook, "select v from w")]).toEqual([true, [[20]]]);
});
