import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { external, mirror, table } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { errorsOf, mirroring, ORDERS } from "../../support/mirroring.ts";
import { sql } from "../../support/processes.mjs";
import { pipelineFile } from "../../support/projects.ts";
import { longTest, sandbox, values } from "../../support/sandbox.ts";

describe.skipIf(!inject("postgres"))("a mirror's chain", () => {
  test("begins where an external table was, with no flag but that for an edit", async () => {
    const box = await sandbox("postgres");
    await sql(
      box.warehouse,
      "create schema raw; create table raw.ids (id int primary key); insert into raw.ids values (1), (2)",
    );
    const total = table({ sql: "select sum(id)::integer as n from {{ ref('ids') }} i" });
    await (await box.open({ ids: external({ table: "raw.ids" }), total })).run();
    const daybook = await box.open({ ids: mirror({ url: box.warehouse, table: "raw.ids" }), total });
    await expect(daybook.audit()).resolves.toMatchObject({ problems: [] });
    await sql(box.warehouse, "insert into raw.ids values (4)");
    expect(errorsOf(await daybook.run({ applyChanges: true }))).toEqual([]);
    expect(await values(daybook, "select n, (select count(*)::integer from raw.ids) from total")).toEqual([[7, 3]]);
  });

  longTest.each([
    ["000002.json", "is gone"],
    ["000003.json", "has no link for"],
    ["000002-copy", "is gone"],
  ])("with %s away, it fails until that is back, or a new chain is asked for", async (name, message) => {
    const origin = await mirroring("duckdb", ORDERS);
    for (const day of [2, 3, 4]) await origin.run(day, `insert into orders values (${day}, 'new')`);
    const [path] = origin.saved(name);
    renameSync(path, origin.box.path("away"));
    for (const flags of [{}, { rebuild: "orders" }]) {
      const report = await origin.run(5, undefined, flags);
      expect([report.ok, errorsOf(report).join(), await origin.rows("id")]).toEqual([
        false,
        expect.stringContaining(message),
        "2 3 4",
      ]);
    }
    renameSync(origin.box.path("away"), path);
    expect((await origin.run(5)).ok).toBe(true);
    origin.box.remove("saved");
    expect((await origin.run(6, undefined, { rebuild: "orders", allowLoss: true })).ok).toBe(true);
    expect((await origin.versions())[0]).toBe("2 new 2024-01-05 now");
  });

  test("a copy whose bytes have changed is neither loaded nor compared with", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders values (1, 'abcdef')`);
    await origin.run(2);
    const [path] = origin.saved("copy");
    writeFileSync(path, readFileSync(path, "latin1").replaceAll("abcdef", "abcdeg"), "latin1");
    expect(
      errorsOf(
        await origin.run(3, undefined, { step: "orders", sideEffects: false }, { into: await sandbox() }),
      ).sort(),
    ).toEqual([expect.stringContaining("is not the copy that was saved"), expect.stringContaining("is damaged")]);
  });

  test("a second warehouse replays the chain, and reads the origin only into a fork of its own", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders values (1, 'a')`);
    const development = { into: await sandbox() };
    await origin.run(4);
    expect(await origin.run(3, "update orders set status = 'b'", { refetch: true }, development)).toMatchObject({
      ok: true,
      notes: [expect.stringContaining("does not read its origin")],
    });
    await expect(origin.run(5, undefined, {}, development)).rejects.toMatchObject({ code: "not_owner" });
    await origin.run(5, undefined, { sideEffects: false }, development);
    expect([await origin.versions(), origin.saved("json").length]).toEqual([
      ["1 a 2024-01-03 2024-01-04", "1 b 2024-01-04 now"],
      1,
    ]);
    await origin.run(5, "update orders set status = 'c'");
    expect([await origin.rows(), origin.saved("json").length]).toEqual(["1,c", 2]);
  });

  longTest("writers that read at once leave one chain", async () => {
    const { warehouse: url } = await sandbox("postgres");
    await sql(url, `${ORDERS}; insert into orders values (1, 'a')`);
    const box = await sandbox("postgres");
    const options = {
      url,
      key: "id",
      sql: "select id, clock_timestamp() as read_at from orders, pg_sleep(1)",
      saveAs: "saved",
    };
    box.write({ "pipeline.ts": pipelineFile(`orders: mirror(${JSON.stringify(options)})`) });
    const ended = await Promise.all([1, 2, 3].map(() => box.cli("run")));
    const links = readdirSync(box.path("saved/chain")).filter((name) => name.endsWith("json"));
    expect([ended.map(({ code }) => code), await box.byHand("select id from orders"), links]).toEqual([
      [0, 0, 0],
      [{ id: 1 }],
      ["000001.json"],
    ]);
  });

  longTest("a summary stands for the copies before it, and may be removed", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders select generate_series(1, 110000)`);
    await origin.run(2);
    await origin.run(3, "update orders set status = 'a' where id > 5");
    expect(
      (await origin.run(4, "delete from orders where id = 7", { step: "orders", follow: false })).work[0].rows,
    ).toBe(1);
    renameSync(origin.saved("summary")[0], origin.box.path("away"));
    expect(
      (await origin.run(5, "update orders set status = 'a'", { step: "orders", follow: false })).work[0].rows,
    ).toBe(5);
  });
});
