// `format-2/` is what the first release of that format wrote, by `make.mjs`. The figures here are worked out from its history.mjs.
import { expect, test } from "vitest";
import { brief, onEachWarehouse, values } from "../support/sandbox.ts";
import { stored } from "./restore.ts";

const { unzip, restore } = stored("format-2");
const rowsOf = async (daybook, select) => (await values(daybook, `select ${select} order by 1`)).join(" ");

onEachWarehouse("a warehouse of format 2", (engine) => {
  test("has the same status and plan, and passes the audit", async () => {
    const daybook = await (await restore(engine)).open();
    const status = await daybook.status();
    expect(status).toMatchObject(JSON.parse(unzip("status.json"))[engine]);
    expect(await daybook.plan()).toMatchObject(JSON.parse(unzip("plan.json"))[engine]);
    expect([status.orphans.map(({ step }) => step), (await daybook.audit()).ok]).toEqual([["orphan"], true]);
  });

  test("goes on from where it was, by the definitions that it stored, and asks no origin", async () => {
    const { box, open } = await restore(engine);
    const daybook = await open();
    expect(brief((await daybook.run()).work).sort()).toEqual(
      ["close 01-01", "dump 01-01", "priced -", "scaled 01-01", "spent -"].map((line) => `${line} done`),
    );
    expect(await rowsOf(daybook, "who, amount from priced")).toBe("ann,60 bob,50 cy,80");
    expect(await rowsOf(daybook, "id, amount from dump")).toBe("1,0 4,40");
    expect(await rowsOf(daybook, "n from scaled")).toBe("0 40 65");

    // The delete is withdrawn, so the row that was set aside comes back.
    box.write({ "in/2024-01-03.csv": "id,who,op,amount\n4,cy,U,40\n" });
    expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
    expect(await rowsOf(daybook, "who, amount from priced")).toBe("ann,80 bob,50 cy,80");
    expect(await rowsOf(daybook, "n from scaled")).toBe("0 400 650");
    expect([(await daybook.plan()).work, (await daybook.audit()).ok]).toEqual([[], true]);
  });

  test("rebuilds from its chain of copies and its record of arrivals", async () => {
    const daybook = await (await restore(engine)).open({ pipeline: "shop" });
    expect((await daybook.run({ rebuild: ["users", "past", "dropped"] })).ok).toBe(true);
    expect(await rowsOf(daybook, "plan || id, _valid_to is null from past")).toBe("free1,false free2,false paid1,true");
    expect(await rowsOf(daybook, "amount, _interval_start from dropped")).toBe(
      "1,0001-01-01T00:00:00Z 2,2024-01-03T00:00:00Z",
    );
  });
});
