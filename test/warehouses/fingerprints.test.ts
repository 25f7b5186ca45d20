// A large load into PostgreSQL has its fingerprints worked out in DuckDB. `audit` works them out again in PostgreSQL.
import { files } from "daybook";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import * as fingerprints from "../../src/warehouses/postgres/fingerprints.ts";
import { sandbox } from "../support/sandbox.ts";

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
});
