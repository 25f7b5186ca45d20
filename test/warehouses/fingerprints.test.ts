// A large load into PostgreSQL has its fingerprints worked out in DuckDB. `audit` works them out again in PostgreSQL.
import { files, model } from "daybook";
import pg from "pg";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import * as fingerprints from "../../src/warehouses/postgres/fingerprints.ts";
import { sandbox, values } from "../support/sandbox.ts";

const among = (...values) => `[${values}, null][i % ${values.length + 1} + 1]`;
const TEXTS = [
  "",
  " ",
  "plain",
  "a b",
  'say "x"',
  "back\\slash",
  "(",
  ")",
  "a,b",
  "tab\t",
  "\n",
  "\r",
  "\v",
  "\f",
  "à\u00a0\u0085😀",
  "{}",
  "NULL",
  "\\.",
  "s",
];
const SPELT = `i as big, (-i % 30000)::smallint as small, ${among(true, false)} as yes, ${among(...TEXTS.map((text) => `'${text}'`))} as "Text",
  ${among(0, "-0.5", "12.34")}::decimal(9,3) as amount, ${among(0, "-0.05", "0.99")}::decimal(2,2) as share, i::decimal(30,0) as whole,
  ${among("'0001-01-01'", "'0987-06-05'", "'9999-12-31'")}::date as day, md5(i::varchar)::uuid as id,
  ${among("'0001-01-01 00:00:00Z'", "'1969-12-31 23:59:59.5Z'", "'2024-02-29 01:02:03.000120+05:45'", "'2024-01-01 00:00:00Z'")}::timestamptz as seen`;

describe.skipIf(!inject("postgres"))("a large load into PostgreSQL", () => {
  test.each([
    ["every type that DuckDB can spell", SPELT, true],
    ["a double", "i / 3 as ratio", false],
    ["a date that has no end", "if(i = 7, date 'infinity', date '2024-01-01') as day", false],
    [
      "a time before year 1",
      "if(i = 7, timestamptz '0044-03-15 (BC) 00:00:00Z', timestamptz '2024-01-01') as seen",
      false,
    ],
  ])("of %s passes the audit, which still notices an edit", async (_, columns, isSummedOnTheWay) => {
    const box = await sandbox("postgres");
    const spy = vi.spyOn(fingerprints, "sumFingerprints");
    onTestFinished(() => spy.mockRestore());
    await box.writeParquet("2024-01-01.parquet", `select i as n, ${columns} from range(50000) r (i)`);
    const open = () => box.open({ raw: files({ path: "{{ ds }}.parquet" }) }, { now: "2024-01-02" });
    const daybook = await open();
    expect([(await daybook.run()).ok, (await spy.mock.results[0].value) !== undefined]).toEqual([
      true,
      isSummedOnTheWay,
    ]);
    expect((await daybook.audit()).problems).toEqual([]);

    await box.byHand("update raw set n = -1 where n = 5");
    expect(JSON.stringify((await (await open()).audit()).problems)).toContain("by hand");
  });

  test("does not wait for another session's ANALYZE", async () => {
    const box = await sandbox("postgres");
    for (const day of [1, 2])
      await box.writeParquet(`2024-01-0${day}.parquet`, "select i / 3 as ratio from range(50000) r (i)");
    const open = (now) => box.open({ raw: files({ path: "{{ ds }}.parquet", timeout: "PT60S" }) }, { now });
    await (await open("2024-01-02")).run();
    const other = new pg.Client(box.warehouse);
    await other.connect();
    await other.query("begin; analyze raw");
    expect((await (await open("2024-01-03")).run().finally(() => other.end())).ok).toBe(true);
  });
});

test.skipIf(!inject("postgres")).each([5, 50_000])(
  "%i rows that a trigger changes are fingerprinted as they stay",
  async (rows) => {
    const box = await sandbox("postgres");
    for (const day of [1, 2])
      await box.writeParquet(`2024-01-0${day}.parquet`, `select 'X' as note from range(${rows})`);
    const steps = {
      raw: files({ path: "{{ ds }}.parquet" }),
      m: model({ sql: "select * from {{ interval_rows('raw') }}" }),
    };
    await (await box.open(steps, { now: "2024-01-02" })).run();
    for (const table of ["raw", "m"])
      await box.byHand(`create function mark_${table}() returns trigger language plpgsql as
      $$ begin update ${table} set note = note || '!' where _interval_start > '2024-01-01 12:00Z'; return null; end $$;
      create trigger mark after insert on ${table} execute function mark_${table}()`);
    const daybook = await box.open(steps, { now: "2024-01-03" });
    await daybook.run();
    expect(await values(daybook, "select distinct note from m order by 1")).toEqual([["X"], ["X!!"]]);
    expect(JSON.stringify((await daybook.audit()).problems)).not.toContain("by hand");
  },
);

test.skipIf(!inject("postgres"))("a float that goes into a column of doubles keeps its value", async () => {
  const box = await sandbox("postgres");
  await box.writeParquet("2024-01-01.parquet", "select 0.5::double as v");
  await box.writeParquet("2024-01-02.parquet", "select 0.1::float as v");
  const daybook = await box.open({ raw: files({ path: "{{ ds }}.parquet" }) }, { now: "2024-01-03" });
  await daybook.run({ batch: 1 });
  expect((await daybook.query("select min(v) as v from raw"))[0].v).toBe(Math.fround(0.1));
});
