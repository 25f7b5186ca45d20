import { exportFile, external, files, model, pipeline, table, view } from "daybook";
import { runStep } from "daybook/testing";
import { expect, inject, test } from "vitest";
import { brief, daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const EVENTS = { u: "text", v: "integer" };
const SUMS = "select count(*) as n, sum(v) as total from {{ rows_per('raw') }}";
const sums = (options = {}) => ({ raw: daySource(EVENTS), sums: table({ per: "u", sql: SUMS, ...options }) });
const all = (daybook, name = "sums") => values(daybook, `select * from ${name} order by 1 nulls first, 2 nulls first`);
const errorsOf = ({ work }) => work.flatMap(({ error }) => error ?? []);
const FILES = days("u,v", { 1: ["a,1", "b,2", ",4"], 2: ["a,8", "c,16"], 3: [] });

onEachWarehouse("a table with per", (engine) => {
  longTest("is its SQL's result for each value, and follows rows that move, go or have no value", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const daybook = await box.open(sums());
    await daybook.run();
    expect(await all(daybook)).toEqual([
      [null, 1, 4],
      ["a", 2, 9],
      ["b", 1, 2],
      ["c", 1, 16],
    ]);

    box.write(days("u,v", { 1: ["a,1", ",2", ",4"] }));
    expect((await daybook.plan()).work.at(-1).reason).toBe(
      '2 values are due, as rows that it reads changed in "raw" for 1 Jan (1 added, 1 removed)',
    );
    await daybook.run();
    expect(await all(daybook)).toEqual([
      [null, 2, 6],
      ["a", 2, 9],
      ["c", 1, 16],
    ]);
    expect([(await daybook.audit()).ok, (await daybook.status()).intervals.at(-1).rows]).toEqual([true, 3]);
    expect((await daybook.verify({ from: "2024-01-01", to: "2024-01-03" })).ok).toBe(true);
  });

  test("may have a subquery beside an aggregate", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const sql =
      "select count(*) as n, (select max(v) from {{ rows_per('raw') }}) as most from {{ rows_per('raw') }} where v > 2";
    const daybook = await box.open(sums({ sql }));
    expect(errorsOf(await daybook.run())).toEqual([]);
    expect(await all(daybook)).toEqual([
      [null, 1, 4],
      ["a", 1, 8],
      ["b", 0, 2],
      ["c", 1, 16],
    ]);
  });

  test("redoes only the values that changed, in a later command too, and all of them when a ref changes", async () => {
    const box = await sandbox(engine);
    box.write({ ...FILES, "rate.csv": "r\n1\n" });
    const steps = {
      ...sums({
        sql: "select sum(v) * (select r from {{ ref('rate') }}) as total, random() as run from {{ rows_per('raw') }}",
      }),
      rate: table({ path: "rate.csv", columns: { r: "integer" } }),
    };
    const daybook = await box.open(steps);
    await daybook.run();
    const before = await all(daybook);
    box.write(days("u,v", { 3: ["b,32"] }));
    await daybook.run({ step: "raw", follow: false });
    const later = await box.open(steps);
    await later.run();
    expect(await all(later)).toEqual([before[0], before[1], ["b", 34, expect.any(Number)], before[3]]);

    box.write({ "rate.csv": "r\n10\n" });
    expect((await later.plan()).work.at(-1).reason).toMatch(/^every value is due, as .*"rate"/);
    await later.run();
    expect((await all(later)).map((row) => row[1])).toEqual([40, 90, 340, 160]);
  });

  test("takes its values from any input, under any name, in the type that holds them all", async () => {
    const box = await sandbox(engine);
    box.write({ "o.csv": "shop,id,x\n1,1,5\n1,1,6\n2,,7\n", "p.csv": "shop,who,y\n1,1,1\n1,3000000000,2\n,,3\n" });
    const daybook = await box.open({
      o: table({ path: "o.csv", columns: { shop: "integer", id: "integer", x: "integer" } }),
      p: table({ path: "p.csv", columns: { shop: "integer", who: "bigint", y: "integer" } }),
      both: table({
        per: ["shop", "id"],
        sql: `select * from (select count(*) as orders from {{ rows_per('o') }}) a,
              (select count(*) as payments from {{ rows_per('p', by=['shop', 'who']) }}) b`,
      }),
      shops: table({ per: "shop", sql: "select sum(orders + payments) as n from {{ rows_per('both') }}" }),
    });
    await daybook.run();
    expect(await all(daybook, '"both"')).toEqual([
      [null, null, 0, 1],
      [1, 1, 2, 1],
      [1, 3e9, 0, 1],
      [2, null, 1, 0],
    ]);
    box.write({ "o.csv": "shop,id,x\n1,1,5\n1,1,6\n,4,7\n" });
    await daybook.run();
    expect(await all(daybook, "shops")).toEqual([
      [null, 2],
      [1, 4],
    ]);
  });

  test("a value that fails its check keeps its rows and blocks readers, while the others go on", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const daybook = await box.open({
      ...sums({
        checks: {
          small: "select total from {{ this }} where total > 50",
          few: { sql: "select n from {{ this }} where n > 2", severity: "warn" },
        },
      }),
      grand: table({ sql: "select sum(total) as total from {{ ref('sums') }}" }),
    });
    await daybook.run();
    box.write(days("u,v", { 3: ["b,100", "a,1"] }));
    const report = await daybook.run();
    expect([brief(report.work), report.ok]).toEqual([["raw 01-03 done", "sums - failed", "grand - blocked"], false]);
    expect(errorsOf(report)[0]).toContain('The check "small" returned rows for 1 value, such as (total=102) for (u=b)');
    expect(await all(daybook)).toEqual([
      [null, 1, 4],
      ["a", 3, 10],
      ["b", 1, 2],
      ["c", 1, 16],
    ]);
    expect((await daybook.logs({ failed: true })).attempts.length).toBe(1);

    box.write(days("u,v", { 2: ["a,8", "c,17"] }));
    expect((await daybook.run()).ok).toBe(false);
    expect((await all(daybook)).at(-1)).toEqual(["c", 1, 17]);
    box.write(days("u,v", { 3: ["b,10", "a,1"] }));
    expect(await daybook.run()).toMatchObject({ ok: true, notes: [expect.stringContaining("(n=3) for (u=a)")] });
    expect([await values(daybook, "select * from grand"), (await daybook.audit()).ok]).toEqual([[[43]], true]);
    box.write(days("u,v", { 3: ["b,10"] }));
    expect((await daybook.run()).notes).toEqual([]);
  });

  test("its first build is unseen until every value passes", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const daybook = await box.open(sums({ checks: { small: "select * from {{ this }} where total > 10" } }));
    expect(errorsOf(await daybook.run())).toEqual([expect.stringContaining("Nothing was written")]);
    await expect(all(daybook)).rejects.toThrow(/sums/);
  });

  test.each([
    ["select upper(max(u)) as u from {{ rows_per('raw') }}", "not the value that it ran for"],
    ["select max(v) as u from {{ rows_per('raw') }}", 'selects "u" as INTEGER, and its values are VARCHAR'],
    ["select 1 as one from {{ rows_per('raw', by='w') }}", `goes by "w", which "raw" does not have`],
    ["select 1 as one from {{ rows_per('raw') }} a, {{ rows_per('raw', by='v') }} b", "have no type in common"],
  ])("%s fails", async (sql, message) => {
    const box = await sandbox(engine);
    box.write(FILES);
    expect(errorsOf(await (await box.open(sums({ sql }))).run())).toEqual([expect.stringContaining(message)]);
  });

  test("an edit waits for --apply-changes, and so does the value that a late row redoes", async () => {
    const box = await sandbox(engine);
    box.write(days("u,v", { 1: ["a,1"], 2: ["b,2"], 3: [] }));
    await (await box.open(sums())).run();
    const edited = await box.open(sums({ sql: SUMS.replace("sum(v)", "-sum(v)") }));
    box.write(days("u,v", { 3: ["b,4"] }));
    await edited.run();
    expect(await all(edited)).toEqual([
      ["a", 1, 1],
      ["b", 2, 6],
    ]);
    await edited.run({ applyChanges: true });
    expect(await all(edited)).toEqual([
      ["a", 1, -1],
      ["b", 2, -6],
    ]);

    const retyped = await box.open({
      raw: daySource({ u: "text", v: "text" }),
      sums: table({ per: "v", sql: "select max(u) as u from {{ rows_per('raw') }}" }),
    });
    expect((await retyped.run({ applyChanges: true })).ok).toBe(true);
    box.write(days("u,v", { 3: ["z,2"] }));
    await retyped.run();
    expect(await all(retyped)).toEqual([
      ["1", "a"],
      ["2", "z"],
    ]);
  });

  test("0.0 and -0.0 are one value, spelt one way, and a long text is a value like any other", async () => {
    const box = await sandbox(engine);
    const long = Array.from({ length: 3000 }, (_, at) => at.toString(36)).join("");
    box.write(days("u,v", { 1: [`${long}a,-0.0`], 2: [`${long}b,0.0`], 3: [] }));
    const count = (per) => table({ per, sql: "select count(*) as n from {{ rows_per('raw') }}" });
    const daybook = await box.open({ raw: daySource({ u: "text", v: "double" }), a: count("v"), b: count("u") });
    await daybook.run();
    expect(await values(daybook, "select cast(v as text) like '-%', n from a")).toEqual([[false, 2]]);
    expect(await values(daybook, "select right(u, 1), n from b order by 1")).toEqual([
      ["a", 1],
      ["b", 1],
    ]);
  });
});

onEachWarehouse("a whole table that is read by a column", (engine) => {
  const steps = {
    raw: daySource({ id: "integer", t: "date" }),
    firsts: table({ sql: "select id, min(t) as t from {{ ref('raw') }} group by 1" }),
    daily: model({ sql: "select count(*) as n from {{ interval_rows('firsts', by='t') }}" }),
    total: table({ sql: "select count(*) as n from {{ ref('firsts') }}" }),
  };

  test("waits for the steps beneath it, reopens only the days that changed, and counts only the rows that did", async () => {
    const box = await sandbox(engine);
    box.write(days("id,t", { 1: ["1,2024-01-01"], 3: ["3,2024-01-03"] }));
    const daybook = await box.open(steps);
    expect(brief((await daybook.run()).work.filter(({ step }) => step === "daily"))).toEqual([
      "daily 01-01 done",
      "daily 01-03 done",
      "daily 01-02 blocked",
    ]);
    box.write(days("id,t", { 2: ["2,2024-01-02"] }));
    await daybook.run();
    box.write(days("id,t", { 3: ["3,2024-01-03", "2,2023-12-25"] }));
    const { work } = await daybook.run();
    expect(brief(work)).toEqual([
      "raw 01-03 done",
      "firsts - done",
      "daily - done",
      "daily 01-02 done",
      "total - done",
    ]);
    expect(work.at(-1).reason).toContain('rows that it reads changed in "firsts" (1 added, 1 removed)');
    expect((await values(daybook, "select n from daily order by _interval_start")).flat()).toEqual([1, 1, 0, 1]);
  });
});

test("on PostgreSQL it indexes what it looks up, and that stands in no edit's way", async (context) => {
  if (!inject("postgres")) context.skip();
  const box = await sandbox("postgres");
  box.write(days("u,v", { 1: ["1,1"], 2: [], 3: [] }));
  await (await box.open(sums())).run();
  const indexed = "select tablename from pg_indexes where indexdef like '%substr(u%' order by 1";
  expect((await box.byHand(indexed)).map(Object.values)).toEqual([["raw"], ["sums"]]);
  await box.byHand("alter table sums rename to put_aside");
  expect((await (await box.open(sums())).run({ rebuild: "sums" })).ok).toBe(true);
  box.write(days("u,v", { 1: ["1,1"], 2: ["2,2"] }));
  expect((await (await box.open(sums())).run()).ok).toBe(true);
  const retyped = await box.open({ ...sums(), raw: daySource({ u: "integer", v: "integer" }) });
  expect([(await retyped.run({ applyChanges: true })).ok, await all(retyped)]).toEqual([
    true,
    [
      [1, 1, 1],
      [2, 1, 2],
    ],
  ]);
});

const per = (sql) => ({ bad: table({ per: "u", sql }) });
test.each([
  [per("select 1 from {{ ref('raw') }}"), "reads nothing with rows_per()"],
  [{ bad: table({ sql: SUMS }) }, "Use it in table({ per"],
  [per("select 1 from {{ rows_per('raw', by=['u', 'v']) }}"), "one column in `by` for each"],
  [{ w: view({ sql: "from {{ ref('raw') }}" }), ...per("from {{ rows_per('w') }}") }, "which is a view"],
  [{ w: external({ table: "w2" }), ...per("from {{ rows_per('w') }}") }, "which is external"],
  [per("select v from {{ rows_per('raw') }} order by v limit 10%"), "a LIMIT or OFFSET"],
  [per("select v from {{ rows_per('raw') }} order by v limit (select 1)"), "a LIMIT or OFFSET"],
  [per("select v from {{ rows_per('raw') }} using sample 5 rows"), "a sample"],
  [per("select a.v from {{ rows_per('raw') }} a positional join {{ rows_per('raw') }} b"), "a positional join"],
  [per("select grouping(v) as g from {{ rows_per('raw') }} group by rollup (v)"), "GROUPING()"],
  [per("select list(v) as l from (select v from {{ rows_per('raw') }} order by v)"), "a subquery's ORDER BY"],
  [per("pivot {{ rows_per('raw') }} on v using count(*)"), "a PIVOT with no IN list"],
])("a wrong use of per is refused before any write: %#", async (steps, message) => {
  const box = await sandbox();
  const refusal = await box.open({ raw: daySource(EVENTS), ...steps }).catch((error) => error);
  expect([refusal.exitCode, `${refusal.message} ${refusal.hint}`]).toEqual([2, expect.stringContaining(message)]);
});

test("runStep runs a table with per", async () => {
  const spec = pipeline({ name: "p", timetable: "@daily", start: "2024-01-01", steps: sums() });
  const rows = {
    raw: [
      { u: "a", v: 1 },
      { u: "a", v: 2 },
    ],
  };
  expect(await runStep(spec, "sums", { rows })).toEqual([{ u: "a", n: 2, total: 3 }]);
});

longTest("values in several batches are each there once", async () => {
  const box = await sandbox();
  const write = (day, select) => box.writeParquet(`2024-01-0${day}.parquet`, select);
  await write(1, "select range // 3 as u, 1 as v from range(4500000)");
  await write(2, "select 0::bigint as u, 1 as v");
  await write(3, "select 0::bigint as u, 1 as v");
  const daybook = await box.open({
    ...sums(),
    raw: files({ path: "{{ ds }}.parquet" }),
    out: exportFile({ sql: "select count(*) as n, sum(total) as total from {{ ref('sums') }}", path: "out.csv" }),
  });
  await daybook.run();
  expect(box.read("out.csv")).toBe("n,total\n1500000,4500002\n");
  await write(2, "select range + 1000 as u, 1 as v from range(1500000)");
  await daybook.run();
  expect([box.read("out.csv"), (await daybook.audit()).ok]).toEqual(["n,total\n1501000,6000001\n", true]);
});
