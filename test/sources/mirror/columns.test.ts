// A mirror's columns that are left out, given another type, or hold what cannot be loaded.
import { existsSync } from "node:fs";
import { describe, expect, inject, test } from "vitest";
import { errorsOf, mirroring } from "../../support/mirroring.ts";
import { sql } from "../../support/processes.mjs";

describe.skipIf(!inject("postgres"))("a mirror", () => {
  test.each([
    ["'NaN'", "NaN"],
    ["1 / 3.0", "0.3333333333333333"],
  ])("fails on the numeric %s, and loads it with `columns`", async (value, loaded) => {
    const origin = await mirroring(
      "duckdb",
      `create table orders (id int primary key, n numeric); insert into orders values (1, ${value})`,
    );
    expect(errorsOf(await origin.run(2))[0]).toMatch(/"n".*`columns`/);
    expect([(await origin.run(2, undefined, {}, { columns: { n: "double" } })).ok, await origin.rows("n")]).toEqual([
      true,
      loaded,
    ]);
  });

  test("reads a time in its `timezone`, and money as a number, when `columns` gives their types", async () => {
    const origin = await mirroring(
      "duckdb",
      `create table orders (id int primary key, a timestamp, b timestamp, c timestamptz, m money);
       insert into orders values (1, '2026-09-01 23:30', '2026-09-01 23:30', '2026-09-02 03:30Z', 1234.5)`,
      { timezone: "America/New_York", columns: { b: "timestamp", c: "timestamp", m: "decimal(12,2)" } },
    );
    await origin.run(2);
    expect(await origin.rows("a, b, c, m")).toBe(`${"2026-09-02T03:30:00Z,".repeat(3)}1234.5`);
  });

  test("takes a new type for a loaded column by the way that its error names", async () => {
    const origin = await mirroring(
      "duckdb",
      "create table orders (id int primary key, n numeric); insert into orders values (1, 2)",
    );
    await origin.run(2);
    const own = { columns: { n: "double" } };
    expect(errorsOf(await origin.run(3, "insert into orders values (2, 'NaN')", {}, own))[0]).toMatch(
      /--rebuild orders/,
    );
    await origin.run(3, undefined, { rebuild: ["orders"] }, own);
    expect(await origin.rows("n")).toBe("2 NaN");
  });

  test("never reads what `exclude` names", async () => {
    const origin = await mirroring(
      "duckdb",
      "create table orders (id int primary key, card text); insert into orders values (1, '4111')",
    );
    const role = `reader_${origin.url.split("_").at(-1)}`;
    await sql(origin.url, `create role ${role} login; grant select (id) on orders to ${role}`);
    await origin.run(2, undefined, {}, { url: origin.url.replace("admin", role), exclude: ["Card"] });
    expect(await origin.daybook.query("select * exclude (_interval_start) from orders")).toEqual([{ id: 1 }]);
  });

  test("saves no copy that the warehouse cannot hold, and goes on once the origin is mended", async () => {
    const origin = await mirroring(
      "postgres",
      String.raw`create table orders (id int primary key, j json); insert into orders values (1, '"a\u0000"')`,
    );
    const errors = errorsOf(await origin.run(2));
    expect([errors[0], existsSync(origin.box.path("saved/chain/000001.json"))]).toEqual([
      expect.stringMatching(/Nothing was saved/),
      false,
    ]);
    expect([(await origin.run(2, `update orders set j = '"a"'`)).ok, await origin.rows("id")]).toEqual([true, "1"]);
  });
});
