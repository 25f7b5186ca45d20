// A value passes exactly, or fails with its column's name. Each is compared with what its origin prints for it.
import { readFileSync, writeFileSync } from "node:fs";
import { database, exportFile, files, table } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { sql } from "../support/processes.mjs";
import { duck, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const ONE_DAY = { end: "2024-01-01" };
const ORIGIN = `${inject("postgres")}/postgres`;
const errorOf = async (daybook) => (await daybook.run()).work[0].error;

/** By type: its edge values as PostgreSQL reads them, with DuckDB's text for each where that differs from it. */
const EDGES = {
  smallint: ["-32768", "32767"],
  integer: ["-2147483648", "2147483647"],
  bigint: ["-9223372036854775808", "9223372036854775807"],
  "numeric(38,10)": ["-9999999999999999999999999999.9999999999", "0.0000000001"],
  real: ["3.4028235e+38", "1e-45", ["-0", "-0.0"]],
  "double precision": ["0.30000000000000004", "5e-324", ["-0", "-0.0"], ["NaN", "nan"], ["-Infinity", "-inf"]],
  boolean: ["true", "false"],
  text: ["", " a ", '"', "\\N", "a,b\r\nc", "NULL", "🙂"],
  date: [["0044-03-15 BC", "0044-03-15 (BC)"], "0001-01-01", "12345-01-01", "infinity", "-infinity"],
  time: ["00:00:00.000001", "24:00:00"],
  timestamptz: [
    ["0044-03-15 12:00:00+00 BC", "0044-03-15 (BC) 12:00:00+00"],
    "2024-01-01 00:00:00.000001+00",
    "infinity",
    "-infinity",
  ],
  interval: [
    "00:00:01.000999",
    "00:00:00.0004",
    "-01:00:00",
    "2000:00:00",
    "30 days",
    ["1 year 2 mons -3 days +04:05:06", "1 year 2 months -3 days 04:05:06"],
  ],
  uuid: ["ffffffff-ffff-ffff-ffff-ffffffffffff"],
  bytea: [["\\000\\377", "\\x00\\xFF"], ""],
  jsonb: ['{"n": 12345678901234567890.10}'],
};

onEachWarehouse("values", (engine) => {
  test.skipIf(!inject("postgres"))(
    "every type's edge values pass from PostgreSQL, through an extract, into the warehouse",
    async () => {
      const types = Object.entries(EDGES);
      const count = Math.max(...types.map(([, edges]) => edges.length)) + 1;
      const textAt = (edges, row, side) => [edges[row] ?? null].flat().at(side);
      const literal = (text) => (text === null ? "null" : `'${text}'`);
      const rows = Array.from(
        { length: count },
        (_, row) =>
          `select ${row} as n, ${types.map(([type, edges], at) => `${literal(textAt(edges, row, 0))}::${type} as c${at}`)}`,
      );
      const daybook = await (await sandbox(engine)).open(
        { t: database({ url: ORIGIN, sql: rows.join(" union all ") }) },
        ONE_DAY,
      );
      expect([await errorOf(daybook), (await daybook.audit()).ok]).toEqual([null, true]);
      expect(await values(daybook, `select ${types.map((_, at) => `cast(c${at} as text)`)} from t order by n`)).toEqual(
        rows.map((_, row) => types.map(([, edges]) => textAt(edges, row, engine === "duckdb" ? -1 : 0))),
      );
    },
  );

  longTest.skipIf(!inject("postgres"))(
    "a zoneless infinity loads, and an origin's wider column widens the table",
    async () => {
      const [box, origin] = [await sandbox(engine), await sandbox("postgres")];
      await origin.byHand(
        "create table o (id int, n numeric(10,2), t timestamp, d date); insert into o values (1, 1.25, 'infinity', '2024-01-01')",
      );
      const steps = { t: database({ url: origin.warehouse, sql: "select * from o where d = '{{ ds }}'" }) };
      await (await box.open(steps, ONE_DAY)).run();
      await origin.byHand(
        "alter table o alter id type bigint, alter n type numeric(14,2); insert into o values (3000000000, 123456789012.5, null, '2024-01-02')",
      );
      const daybook = await box.open(steps, { now: "2024-01-03" });
      expect([await errorOf(daybook), await values(daybook, "select id, n, t from t order by 1")]).toEqual([
        null,
        [
          [1, 1.25, "infinity"],
          [3_000_000_000, 123_456_789_012.5, null],
        ],
      ]);
    },
  );

  test("query prints infinite dates by name", async () => {
    const daybook = await (await sandbox(engine)).open({ t: table({ sql: "select 1" }) });
    expect(await values(daybook, "select date 'infinity' as a, date '-infinity' as b")).toEqual([
      ["infinity", "-infinity"],
    ]);
  });

  test("an export holds each value exactly, or names its column", async () => {
    const box = await sandbox(engine);
    const to = (ending, select) => exportFile({ path: `{{ ds }}.${ending}`, sql: select });
    const steps = {
      sums: to(
        "parquet",
        "select sum(n) as total, interval '1 day 1.5 seconds' as iv from (values (9007199254740992), (1)) v (n)",
      ),
      rates: to(
        "json",
        "select cast('NaN' as double precision) as a, cast('-Infinity' as double precision) as b, cast(0.5 as double precision) as c",
      ),
      ...Object.fromEntries(
        ["1.000999 seconds", "-1 hour", "2000 hours"].map((length, at) => [
          `bad${at}`,
          to(`${at}.parquet`, `select interval '${length}' as iv`),
        ]),
      ),
    };
    const { work } = await (await box.open(steps, ONE_DAY)).run();
    expect(work.map(({ error }) => error)).toEqual([
      null,
      null,
      ...Array(3).fill(expect.stringMatching(/^The column "iv" holds .*Cast it to text/)),
    ]);
    expect(
      await duck(`select total::varchar as total, iv::varchar as iv from '${box.path("2024-01-01.parquet")}'`),
    ).toEqual([{ total: "9007199254740993", iv: "1 day 00:00:01.5" }]);
    expect(JSON.parse(box.read("2024-01-01.json"))).toEqual([{ a: "NaN", b: "-Infinity", c: 0.5 }]);
  });
});

test("NaN inside a list or a struct is exported as JSON that parses", async () => {
  const box = await sandbox();
  await (
    await box.open(
      {
        out: exportFile({ path: "{{ ds }}.jsonl", sql: "select [1 / 0, null] as l, {'a b': 0 / 0, 't': 'NaN'} as s" }),
      },
      ONE_DAY,
    )
  ).run();
  expect(JSON.parse(box.read("2024-01-01.jsonl"))).toEqual({ l: ["Infinity", null], s: { "a b": "NaN", t: "NaN" } });
});

test.skipIf(!inject("postgres")).each([
  ["'NaN'::numeric(10,2)", "NaN"],
  ["'294276-01-01'::timestamp", "294276"],
  ["1 / 3.0", "0.333"],
])("%s fails in a sentence that names its column", async (value, shown) => {
  await sql(ORIGIN, `select ${value}`);
  const daybook = await (await sandbox()).open({ t: database({ url: ORIGIN, sql: `select ${value} as v` }) }, ONE_DAY);
  expect(await errorOf(daybook)).toMatch(
    new RegExp(`^The column "v" holds ${shown}[^\\n]*Cast it in the SQL, to [^\\n]*$`),
  );
});

describe("Parquet that DuckDB would misread", () => {
  /** Rewrites some bytes of a file's footer. */
  const patch = (path, from, to) => writeFileSync(path, readFileSync(path, "latin1").replaceAll(from, to), "latin1");

  test("a decimal of more than 38 digits loads exactly once it is declared", async () => {
    const box = await sandbox();
    await box.writeParquet(
      "t.parquet",
      "select unnest([12345678901234567.89, 12345678901234567.88, -0.05, 100, 0, null])::decimal(38,4) as v",
    );
    // Scale 4 and precision 38 become scale 4 and precision 39.
    patch(box.path("t.parquet"), "\x15\x08\x15\x4c", "\x15\x08\x15\x4e");
    const daybook = await box.open({
      own: table({ path: "t.parquet" }),
      declared: table({ path: "t.parquet", columns: { v: "decimal(38,2)" } }),
    });
    expect((await daybook.run()).work.map(({ error }) => error)).toEqual([
      expect.stringMatching(/t\.parquet: The column "v" is decimal\(39,4\).*Declare it/),
      null,
    ]);
    expect((await values(daybook, "select v::varchar from declared order by v")).flat()).toEqual([
      "-0.05",
      "0.00",
      "100.00",
      "12345678901234567.88",
      "12345678901234567.89",
      null,
    ]);
  });

  test("an encoding that it cannot read names the file", async () => {
    const box = await sandbox();
    await box.writeParquet("t.parquet", "select 1.25::decimal(30,2) as v");
    // The page's encoding goes from PLAIN to BYTE_STREAM_SPLIT.
    patch(box.path("t.parquet"), "\x15\x02\x15\x00\x15\x06\x15\x06", "\x15\x02\x15\x12\x15\x06\x15\x06");
    expect(await errorOf(await box.open({ t: table({ path: "t.parquet" }) }))).toMatch(
      /^t\.parquet: .*cannot read.*BYTE_STREAM_SPLIT/,
    );
  });

  test("types that do not widen are a conflict, not a corrupt file", async () => {
    const box = await sandbox();
    await box.writeParquet("2024-01-01-a.parquet", "select 1::bigint as x");
    await box.writeParquet("2024-01-01-b.parquet", "select 1.5::double as x");
    expect(await errorOf(await box.open({ t: files({ path: "{{ ds }}-*.parquet" }) }, ONE_DAY))).toBe(
      'The column "x" is BIGINT in 2024-01-01-a.parquet, and DOUBLE in 2024-01-01-b.parquet. Declare its type in `columns`.',
    );
  });
});

test("a long number inside JSON is exported whole, or refused", async () => {
  const box = await sandbox();
  const to = (name, json) => exportFile({ path: `${name}-{{ ds }}.jsonl`, sql: `select '${json}'::json as j` });
  const steps = {
    whole: to("whole", '[0.30000000000000004,18446744073709551615,"1234567890123456789012.5"]'),
    long: to("long", "[1234567890123456789012.5]"),
  };
  expect((await (await box.open(steps, ONE_DAY)).run()).work.map(({ error }) => error)).toEqual([
    null,
    expect.stringMatching(/"j" holds .*rounded/),
  ]);
  expect(box.read("whole-2024-01-01.jsonl")).toBe(
    '{"j":[0.30000000000000004,18446744073709551615,"1234567890123456789012.5"]}\n',
  );
});

test("Parquet fails by the column that would lose nanoseconds, until that is declared", async () => {
  const box = await sandbox();
  await box.writeParquet(
    "t.parquet",
    "select '2024-01-01 00:00:00.123456789'::timestamp_ns as fine, '2024-01-01 00:00:00.123456'::timestamp_ns as coarse",
  );
  const run = async (columns) => (await (await box.open({ t: table({ path: "t.parquet", columns }) })).run()).work[0];
  expect((await run()).error).toMatch(/^t.parquet: The column "fine".*nanoseconds/);
  expect(await run({ fine: "text", coarse: "timestamp" })).toMatchObject({ state: "done" });
});
