import { exportFile, files, model, table } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, days, duck, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const RAW = "{{ interval_rows('raw') }}";
const ONE_DAY = { end: "2024-01-01" };

test.each([
  ["decimal(38,0)", "0", "-1"],
  ["integer[]", '"[0, 1]"', "[1]"],
  ["interval", "1 day", "1 month"],
])("a correction of a %s from %s to %s reaches its readers", async (type, before, after) => {
  const box = await sandbox();
  const steps = {
    raw: daySource({ v: "text" }, { separator: "," }),
    m: model({ sql: `select v::${type} as v from ${RAW}` }),
    reader: model({ sql: "select v::text as v from {{ interval_rows('m') }}" }),
  };
  const daybook = await box.open(steps, ONE_DAY);
  for (const value of [before, after]) {
    box.write(days("v", { 1: [value] }));
    await daybook.run();
  }
  expect(await values(daybook, "select v from reader")).toEqual([[after]]);
});

test("PIVOT gives each interval its own columns, however they are grouped", async () => {
  const box = await sandbox();
  box.write(days("k,n", { 1: ["a,1", "b,2"], 2: ["a,3", "b,4"], 3: ["a,5", "b,6", "c,7"] }));
  const sql = `select * from (pivot ${RAW} on k using sum(n))`;
  const daybook = await box.open({ raw: daySource({ k: "text", n: "integer" }), m: model({ sql }) });
  expect((await daybook.run()).ok).toBe(true);
  expect((await values(daybook, "select a, b, c from m order by a")).join(" ")).toBe("1,2, 3,4, 5,6,7");
});

onEachWarehouse("changes that are easy to miss", (engine) => {
  test("a row of NULLs is a row", async () => {
    const box = await sandbox(engine);
    const steps = {
      raw: daySource({ v: "text" }, { nulls: ["NA"] }),
      m: model({ sql: `select count(*) as n from ${RAW}` }),
    };
    const daybook = await box.open(steps, ONE_DAY);
    for (const rows of [["a"], ["a", "NA"]]) {
      box.write(days("v", { 1: rows }));
      await daybook.run();
    }
    expect(await values(daybook, "select n from m")).toEqual([[2]]);
  });

  test("another `keep` redoes the past, even where it keeps the same rows now", async () => {
    const box = await sandbox(engine);
    box.write(days("k,a,b", { 1: ["x,1,2"], 2: ["x,2,1"], 3: ["x,3,3"] }));
    for (const highest of ["a", "b"]) {
      const daybook = await box.open({
        raw: daySource({ k: "text", a: "integer", b: "integer" }),
        t: model({ sql: `select * from ${RAW}`, key: "k", keep: { highest } }),
        past: model({ sql: "select a from {{ rows_as_of('t') }}" }),
      });
      await daybook.run({ applyChanges: true });
      const expected = highest === "a" ? [1, 2, 3] : [1, 1, 3];
      expect((await values(daybook, "select a from past order by _interval_start")).flat()).toEqual(expected);
    }
  });

  test.each(["oldest", "newest"])("Parquet columns come in the earliest file's order, %s first", async (order) => {
    const box = await sandbox(engine);
    for (const [at, list] of ["1 as a, 2 as b", "4 as b, 3 as a", "6 as b, 5 as a"].entries())
      await duck(`copy (select ${list}) to '${box.path(`2024-01-0${at + 1}.parquet`)}'`);
    const daybook = await box.open({
      raw: files({ path: "{{ ds }}.parquet" }),
      out: exportFile({ sql: `select * from ${RAW}`, path: "out/{{ ds }}.csv" }),
    });
    for (const day of order === "oldest" ? [1, 2, 3] : [3, 2, 1])
      await daybook.backfill({ from: `2024-01-0${day}`, to: `2024-01-0${day}` });
    expect(box.read("out/2024-01-03.csv")).toBe("a,b\n5,6\n");
  });

  test("a table whose columns move reopens its readers", async () => {
    const box = await sandbox(engine);
    for (const list of ["1 as a, 2 as b", "2 as b, 1 as a"]) {
      const steps = {
        t: table({ sql: `select ${list}` }),
        out: exportFile({ sql: "select * from {{ ref('t') }}", path: "out/{{ ds }}.csv" }),
      };
      await (await box.open(steps, ONE_DAY)).run({ applyChanges: true });
    }
    expect(box.read("out/2024-01-01.csv")).toBe("b,a\n2,1\n");
  });

  test("an export tells of rows that it cannot place, whenever they come", async () => {
    const box = await sandbox(engine);
    box.write(days("id,t", { 1: ["1,2024-01-01", "2,2023-12-31"] }));
    const steps = {
      raw: daySource({ id: "integer", t: "date" }),
      out: exportFile({ sql: "select * from {{ interval_rows('raw', by='t') }}", path: "out/{{ ds }}.csv" }),
    };
    const daybook = await box.open(steps, ONE_DAY);
    expect(await daybook.run()).toMatchObject({ ok: true, notes: [expect.stringContaining("before `start`")] });
    box.write(days("id,t", { 1: ["1,2024-01-01", "2,2023-12-31", "3,"] }));
    expect(brief((await daybook.run()).work)).toEqual(["raw 01-01 done", "out 01-01 failed"]);
  });

  test("an earlier start makes the old first interval incremental, even with no rows before it", async () => {
    const box = await sandbox(engine);
    box.write(days("v", { 1: [], 2: ["1"], 3: [] }));
    const sql = `select v, '{% if is_incremental() %}later{% else %}first{% endif %}' as place from ${RAW}`;
    const steps = { raw: daySource({ v: "integer" }), m: model({ sql, dependsOnPast: true }) };
    await (await box.open(steps, { start: "2024-01-02" })).run();
    const daybook = await box.open(steps);
    await daybook.run();
    expect(await values(daybook, "select place from m")).toEqual([["later"]]);
  });

  test("a list in `vars` is not its text", async () => {
    const box = await sandbox(engine);
    const steps = { m: model({ sql: "select '{{ ds }}' as day, {{ var('names') | length }} as n" }) };
    await (await box.open(steps, { ...ONE_DAY, vars: { names: ["a,b"] } })).run();
    const daybook = await box.open(steps, { ...ONE_DAY, vars: { names: ["a", "b"] } });
    expect(brief((await daybook.plan()).work)).toEqual(["m 01-01 outdated"]);
  });
});
