// One history of every kind of step, as 016ae12 and face4ad each stored it, by `make.mjs`. The figures are worked out from its input files.
import { describe, expect, test } from "vitest";
import { brief, longTest, onEachWarehouse, values } from "../support/sandbox.ts";
import { column, stored } from "./restore.ts";

describe.each(["format-1", "format-2-steps"])("%s", (folder) => {
  const { unzip, restore } = stored(folder);

  onEachWarehouse("a stored warehouse", (engine) => {
    test("has the same status and plan, and passes the audit", async () => {
      const { open } = await restore(engine);
      const daybook = await open();
      expect(await daybook.status()).toMatchObject(JSON.parse(unzip("status.json"))[engine]);
      expect(await daybook.plan()).toMatchObject(JSON.parse(unzip("plan.json"))[engine]);
      await daybook.close();
      const { problems, steps } = await (await open({ pipeline: "shop" })).audit();
      expect([problems, steps.filter((step) => step.lost + step.duplicated + step.unexpected > 0)]).toEqual([[], []]);
    });

    longTest("goes on from where it was, and asks no origin", async () => {
      const { box, open } = await restore(engine);
      const shop = await open({ pipeline: "shop", vars: { most: 99 } });
      // Days begin at 23:00 UTC, so "01-01T23:00" is 2 January.
      expect(brief((await shop.run()).work)).toEqual(
        [
          "picked 01-02T23:00",
          "by_day 01-01T23:00",
          "two_days 01-02T23:00",
          "as_of 01-02T23:00",
          "running 01-02T23:00",
          "total -",
          "report 01-01T23:00",
          "told 01-01T23:00",
        ].map((line) => `${line} done`),
      );
      expect(await column(shop, "amount", "picked")).toEqual([5, 10, 25, 30, 7, 40]);
      expect(await column(shop, "amount", "by_day")).toEqual([5, 35, 37, 40]);
      expect(await column(shop, "amount", "as_of")).toEqual([35, 70, 117]);
      expect(await column(shop, "n", "running")).toEqual([1, 3, 5, 7]);
      expect(await column(shop, "n", "scaled")).toEqual([3, 3, 3]);
      expect(await column(shop, "line", "landed_rejects")).toEqual([4]);
      expect(box.read("out/2024-01-02.csv")).toBe("n,amount\n2,37.00\n");

      // Order 2's later delivery is withdrawn, so the one that was set aside comes back.
      box.write({ "in/2024-01-02.csv": "id,amount,at\n3,30.00,2024-01-02 10:00\n" });
      expect((await shop.run({ applyChanges: true })).ok).toBe(true);
      expect(await values(shop, "select amount from orders where id = 2")).toEqual([[20]]);
      expect(await column(shop, "amount", "by_day")).toEqual([5, 30, 37, 40]);
      expect(await column(shop, "n", "scaled")).toEqual([6, 6, 6]);
      expect([(await shop.plan()).work, (await shop.audit()).ok]).toEqual([[], true]);
    });
  });
});

onEachWarehouse("the notes of format 2", (engine) => {
  test("still fail a run for a lost row and a check of the table, until the model is fixed", async () => {
    const { box, open } = await stored("format-2-steps").restore(engine);
    const { ok, work, audit } = await (await open({ pipeline: "lossy" })).run();
    expect([ok, brief(work), audit.steps.map(({ lost }) => lost)]).toEqual([false, ["filtered - failed"], [1]]);

    box.write({ "pipeline.ts": box.read("pipeline.ts").replace(" where id > 1", "").replace("id % 2 = 0", "id > 2") });
    expect((await (await open({ pipeline: "lossy" })).run({ applyChanges: true })).ok).toBe(true);
    expect(box.read("out/latest.csv").split("\n").sort()).toEqual(["", "1", "2", "id"]);
  });
});
