// `format-1/` is what commit 016ae12 wrote, by `make.mjs`. The figures here are worked out from its input files.
import { expect, test, vi } from "vitest";
import { PipelineRows } from "../../src/ledger/pipeline-rows.ts";
import { brief, longTest, onEachWarehouse } from "../support/sandbox.ts";
import { column, stored } from "./restore.ts";

const { unzip, restore } = stored("format-1");

onEachWarehouse("a warehouse of format 1", (engine) => {
  longTest("becomes format 3 only with a write, and the new fingerprint then changes nothing", async () => {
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
});
