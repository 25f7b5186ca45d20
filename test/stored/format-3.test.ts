// `format-3/` is what that format's release wrote, by `make.mjs`. The figures here are worked out from its history.mjs.
import { expect, test } from "vitest";
import { onEachWarehouse, values } from "../support/sandbox.ts";
import { stored } from "./restore.ts";

const { unzip, restore } = stored("format-3");
const rowsOf = async (daybook, select) => (await values(daybook, `select ${select} order by 1`)).join(" ");

async function expectCaughtUp(daybook) {
  expect(await rowsOf(daybook, "who, amount from spent")).toBe("ann,53 bob,35 cy,32");
  expect(await rowsOf(daybook, "who from dump")).toBe("ann bob");
  expect(await rowsOf(daybook, "twice from details")).toBe("2 4 6 10 12 14 16 18");
  expect(await rowsOf(daybook, "n from closed")).toBe("11 22 33");
  expect(await rowsOf(daybook, "n from clicks")).toBe("2 3 20 30");
  expect(await rowsOf(daybook, "id, plan from plans")).toBe("1,paid");
  expect([(await daybook.plan()).work, (await daybook.audit()).ok]).toEqual([[], true]);
}

onEachWarehouse("a warehouse of format 3", (engine) => {
  test("has the same status and log of writes, and goes on from where it was", async () => {
    const { box, open } = await restore(engine);
    // It has been restored to another place.
    const daybook = await open({ adopt: true });
    expect((await daybook.status()).intervals).toMatchObject(JSON.parse(unzip("status.json"))[engine].intervals);
    const [last] = (await daybook.why({ step: "orders", at: "2024-01-03" })).writes;
    expect(last).toMatchObject({ added: 1, removed: 1, causes: [{ kind: "correction" }] });

    box.write({ "sent.jsonl": "" });
    const { ok, work } = await daybook.run();
    expect([ok, work.find(({ step }) => step === "spent").redone]).toEqual([true, 1]);
    expect(JSON.parse(box.read("sent.jsonl"))).toEqual({ upserts: [{ who: "bob", amount: 35 }], deletes: [] });
    await expectCaughtUp(daybook);
  });

  test("gives a new warehouse the same tables from its records: what is sealed, expired and erased too", async () => {
    const { box, open } = await restore(engine);
    box.write({ "plans.json": "never read" });
    box.remove("clicks/2024-01-01.csv");
    const daybook = await open({ warehouse: box.path("new.duckdb"), adopt: true });
    expect((await daybook.run()).ok).toBe(true);
    await expectCaughtUp(daybook);
  });
});
