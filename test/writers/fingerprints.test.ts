// Nothing may pass for unchanged, or give another result in a group, that a query could tell apart.
import { files, model, table } from "daybook";
import { expect, test } from "vitest";
import { holdsType, widen } from "../../src/sql/types.ts";
import { brief, daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const NEXT_DAY = { now: "2024-01-02" };
const errorsOf = ({ work }) => work.flatMap(({ error }) => error ?? []);

onEachWarehouse("exact changes", (engine) => {
  test.each([
    ["text", "SKU-0000-BIN-004", "SKU-0009-BIN-009", /0009/],
    ["interval", "30 days", "1 month", /mon/],
    ["double precision", "0.0", "-0.0", /-0/],
    ["double precision[]", ...["0.0", "-0.0"].map((zero) => (engine === "duckdb" ? `[${zero}]` : `{${zero}}`)), /-0/],
    [
      "interval[]",
      engine === "duckdb" ? "[24 hours]" : "{24 hours}",
      engine === "duckdb" ? "[1 day]" : "{1 day}",
      /day/,
    ],
  ])("a %s that goes from %s to %s reaches every kind of reader", async (type, before, after, shown) => {
    const box = await sandbox(engine);
    const text = (rows) => `select cast(x as text) as x from {{ ${rows} }}`;
    const steps = {
      raw: daySource({ k: "integer", t: "date", x: "text" }),
      m: model({ key: "k", sql: `select k, t, cast(x as ${type}) as x from {{ interval_rows('raw') }}` }),
      own: model({ sql: text("interval_rows('m')") }),
      by_day: model({ sql: text("interval_rows('m', by='t')") }),
      as_of: model({ sql: text("rows_as_of('m')") }),
      whole: table({ sql: "select x from {{ ref('m') }}" }),
      looked_up: model({ sql: `${text("ref('whole')")} w`, silence: ["no-interval"] }),
    };
    const daybook = await box.open(steps, NEXT_DAY);
    for (const x of [before, after]) {
      box.write(days("k,t,x", { 1: [`1,2024-01-01,${x}`] }));
      expect((await daybook.run()).ok).toBe(true);
    }
    for (const name of ["own", "by_day", "as_of", "looked_up"])
      expect([name, ...(await values(daybook, `select x from ${name}`))]).toEqual([
        name,
        [expect.stringMatching(shown)],
      ]);
  });

  test("rows that are equal and not the same are a tie, and `ties` picks the same one in any order", async () => {
    const picks = [];
    for (const rows of [
      ["1,30 days", "1,1 month"],
      ["1,1 month", "1,30 days"],
    ]) {
      const box = await sandbox(engine);
      box.write(days("k,x", { 1: rows }));
      const sql = "select k, cast(x as interval) as x from {{ interval_rows('raw') }}";
      const steps = {
        raw: daySource({ k: "integer", x: "text" }),
        strict: model({ sql, key: "k" }),
        lax: model({ sql, key: "k", ties: "any" }),
      };
      const daybook = await box.open(steps, NEXT_DAY);
      expect(errorsOf(await daybook.run())).toEqual([expect.stringContaining("nothing says which to keep")]);
      picks.push(await values(daybook, "select cast(x as text) from lax"));
    }
    expect(picks[0]).toEqual(picks[1]);
  });

  test("audit notices an edit by hand to a near twin, even after the table gains a column", async () => {
    const box = await sandbox(engine);
    box.write(days("x", { 1: ["SKU-0000-BIN-004"] }));
    const steps = (more) => ({
      raw: daySource({ x: "text" }),
      m: model({ sql: `select x${more} from {{ interval_rows('raw') }}` }),
    });
    await (await box.open(steps(""), NEXT_DAY)).run();
    await box.byHand("update m set x = 'SKU-0009-BIN-009'");
    const daybook = await box.open(steps(", 1 as more"), NEXT_DAY);
    await daybook.run();
    expect((await daybook.audit()).problems).toMatchObject([
      { step: "m", message: expect.stringContaining("by hand") },
    ]);
  });

  test("a comment that names _interval_start does not show that column", async () => {
    const box = await sandbox(engine);
    box.write(days("id", { 1: [1] }));
    const t = table({
      sql: "select cast(to_json(x) as text) as doc from {{ ref('a') }} x /* leaves out _interval_start */",
    });
    const daybook = await box.open({ a: daySource({ id: "integer" }), t }, NEXT_DAY);
    await daybook.run();
    expect(await values(daybook, "select doc from t")).toEqual([['{"id":1}']]);
  });

  test("a Parquet column that comes, and goes again, reopens only what it could change", async () => {
    const box = await sandbox(engine);
    const steps = {
      raw: files({ path: "{{ ds }}.parquet" }),
      docs: model({ sql: "select id, cast(to_json(t) as text) as doc from {{ interval_rows('raw') }} t" }),
      ids: model({ sql: "select id from {{ interval_rows('raw') }}" }),
    };
    await box.writeParquet("2024-01-01.parquet", "select 1 as id");
    await (await box.open(steps, NEXT_DAY)).run();
    await box.writeParquet("2024-01-02.parquet", "select 2 as id, 5 as w");
    const daybook = await box.open(steps, { now: "2024-01-03" });
    const docs = async () => (await values(daybook, "select doc from docs order by id")).flat();
    expect(brief((await daybook.run()).work)).toEqual(
      ["raw 01-02", "docs 01-01", "docs 01-02", "ids 01-02"].map((line) => `${line} done`),
    );
    expect(await docs()).toEqual(['{"id":1,"w":null}', '{"id":2,"w":5}']);
    await box.writeParquet("2024-01-02.parquet", "select 2 as id");
    await daybook.run();
    expect([await docs(), (await daybook.audit()).ok]).toEqual([['{"id":1}', '{"id":2}'], true]);
  });

  test.each(["oldest", "newest"])("Parquet types widen a keyed table to the same columns, %s first", async (order) => {
    const box = await sandbox(engine);
    await box.writeParquet("2024-01-01.parquet", "select 1 as id, 1.25::decimal(4,2) as n, {'a': 1} as s");
    await box.writeParquet(
      "2024-01-02.parquet",
      "select 3000000000 as id, 10.125::decimal(5,3) as n, {'a': 2, 'b': 3} as s",
    );
    const m = model({ key: "id", sql: "select * from {{ interval_rows('raw') }}", accountsFor: "raw" });
    const daybook = await box.open({ raw: files({ path: "{{ ds }}.parquet" }), m }, { now: "2024-01-03" });
    const dates = ["2024-01-01", "2024-01-02"];
    for (const day of order === "oldest" ? dates : dates.toReversed())
      expect((await daybook.backfill({ from: day, to: day })).ok).toBe(true);
    expect(await values(daybook, "select id, cast(n as text), s from m order by id")).toEqual([
      [1, "1.250", engine === "duckdb" ? { a: 1, b: null } : { a: 1 }],
      [3_000_000_000, "10.125", { a: 2, b: 3 }],
    ]);
    expect((await daybook.audit()).ok).toBe(true);
  });

  test.each([undefined, 1])("columns that differ between intervals fail alike with --batch %s", async (batch) => {
    const box = await sandbox(engine);
    const mixed = model({ sql: "select {{ \"1\" if ds < '2024-01-03' else true }} as v" });
    const report = await (await box.open({ mixed })).run({ batch });
    expect(brief(report.work)).toEqual(["mixed 01-01 done", "mixed 01-02 done", "mixed 01-03 failed"]);
    expect(errorsOf(report)[0]).toMatch(/"v" changed from INTEGER to BOOLEAN/);
  });
});

test.each([undefined, 1])(
  "a column that is named by its interval asks for an alias, with --batch %s",
  async (batch) => {
    const daybook = await (await sandbox()).open({ m: model({ sql: "select '{{ ds }}', 1 as n" }) });
    expect(errorsOf(await daybook.run({ batch }))).toEqual(Array(3).fill(expect.stringContaining("Give it an alias")));
  },
);

test.each([
  ["select coalesce(columns(*), 0) from ROWS", true],
  ["select count(*) as n from ROWS a natural join (select 1 as id, 7 as w) b", true],
  ["select 7 as w, id from ROWS where w = 7", true],
  ["select * from ROWS", false],
  ["select sum(id) as n from ROWS", false],
])("a new column reopens `%s`: %s", async (sql, reopens) => {
  const box = await sandbox();
  const steps = {
    raw: files({ path: "{{ ds }}.parquet" }),
    m: model({ sql: sql.replace("ROWS", "{{ interval_rows('raw') }}") }),
  };
  await box.writeParquet("2024-01-01.parquet", "select 1 as id");
  await (await box.open(steps, NEXT_DAY)).run();
  await box.writeParquet("2024-01-02.parquet", "select 2 as id, 5 as w");
  const { ok, work } = await (await box.open(steps, { now: "2024-01-03" })).run();
  expect([ok, brief(work).includes("m 01-01 done")]).toEqual([true, reopens]);
});

test.each([
  [["INTEGER", "BIGINT", "SMALLINT"], "BIGINT"],
  [["UINTEGER", "INTEGER"], "BIGINT"],
  [["UBIGINT", "TINYINT"], "HUGEINT"],
  [["DECIMAL(10,2)", "DECIMAL(6,4)"], "DECIMAL(12,4)"],
  [["INTEGER", "DECIMAL(4,2)"], "DECIMAL(12,2)"],
  [["FLOAT", "DOUBLE"], "DOUBLE"],
  [["INTEGER[]", "BIGINT[]"], "BIGINT[]"],
  [
    ['STRUCT("a, b" INTEGER)', 'STRUCT("a, b" BIGINT, c MAP(VARCHAR, DATE))'],
    'STRUCT("a, b" BIGINT, c MAP(VARCHAR, DATE))',
  ],
  [["BIGINT", "DOUBLE"], undefined],
  [["DECIMAL(38,0)", "DECIMAL(3,2)"], undefined],
  [["UHUGEINT", "INTEGER"], undefined],
  [["DATE", "VARCHAR"], undefined],
])("%j widen to %s, in either order", (types, wide) => {
  expect([widen(types), widen(types.toReversed())]).toEqual([wide, wide]);
  expect(types.every((type) => holdsType(wide ?? types[0], type))).toBe(wide !== undefined);
});
