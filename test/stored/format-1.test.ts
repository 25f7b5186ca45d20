// `format-1/` is what commit 016ae12 wrote, by `make.mjs`. The figures here are worked out from its input files.
import { expect, test, vi } from "vitest";
import { PipelineRows } from "../../src/ledger/pipeline-rows.ts";
import { brief, onEachWarehouse, values } from "../support/sandbox.ts";
import { stored } from "./restore.ts";

const { unzip, restore } = stored("format-1");

const column = async (daybook, name, table) =>
  (await values(daybook, `select ${name} from ${table} order by _interval_start, 1`)).flat();

onEachWarehouse("a warehouse of format 1", (engine) => {
  test("has the same status and plan, and passes the audit", async () => {
    const daybook = await (await restore(engine)).open();
    expect(await daybook.status()).toMatchObject(JSON.parse(unzip("status.json"))[engine]);
    expect(await daybook.plan()).toMatchObject(JSON.parse(unzip("plan.json"))[engine]);
    const { problems, steps } = await daybook.audit();
    expect([problems, steps.filter((step) => step.lost + step.duplicated + step.unexpected > 0)]).toEqual([[], []]);
  });

  test("becomes format 3 only with a write, and the new fingerprint then changes nothing", async () => {
    const { box, open } = await restore(engine);
    const format = async () => Number((await box.byHand("select version from _daybook.format"))[0].version);
    const before = JSON.parse(unzip("status.json"))[engine];
    const looking = await open();
    for (const command of ["status", "plan", "audit", "logs"]) await looking[command]();
    expect(await format()).toBe(1);

    box.remove("in/2024-01-01.csv");
    const shop = await open({ pipeline: "shop" });
    const { work } = await shop.backfill({
      step: ["landed", "orders", "parts", "ops"],
      from: "2024-01-02",
      to: "2024-01-02",
      force: true,
    });
    expect(work.map(({ step, state }) => `${step} ${state}`)).toEqual([
      "landed done",
      "parts done",
      "ops done",
      "orders done",
    ]);
    expect([await column(shop, "id", "landed"), (await shop.audit()).problems]).toEqual([[0, 1, 2, 2, 3, 4, 5], []]);
    expect([brief((await (await open()).status()).intervals), await format()]).toEqual([brief(before.intervals), 3]);
  });

  test("stays at format 1 if its first write fails", async () => {
    const { box, open } = await restore(engine);
    const spy = vi.spyOn(PipelineRows.prototype, "write").mockRejectedValue(new Error("in mid-write"));
    await expect((await open({ pipeline: "shop" })).run()).rejects.toThrow("in mid-write");
    spy.mockRestore();
    expect(Number((await box.byHand("select version from _daybook.format"))[0].version)).toBe(1);
    expect(await (await open()).status()).toMatchObject(JSON.parse(unzip("status.json"))[engine]);
  });

  test("redoes an outdated interval by the current definition, and says so, since the old is not stored", async () => {
    const { box, open } = await restore(engine);
    box.write({ "rates.csv": "rate\n4\n" });
    const shop = await open({ pipeline: "shop" });
    expect((await shop.run({ step: "rates" })).notes).toContainEqual(
      expect.stringMatching(/"scaled" was redone for 2024-01-01, 2024-01-02, 2024-01-03 by its current/),
    );
    expect(await column(shop, "n", "scaled")).toEqual([8, 8, 8]);
  });

  test("goes on from where it was, and asks no origin", async () => {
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
