import { model, table } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const steps = {
  raw: daySource({ id: "integer", gone: "boolean" }),
  kept: model({ sql: "select id, gone from {{ interval_rows('raw') }} r", key: "id", deletedWhen: "gone" }),
  total: table({ sql: "select count(*)::integer as n from {{ ref('kept') }} k" }),
};

async function loaded(engine, byDay) {
  const box = await sandbox(engine);
  box.write(days("id,gone", byDay));
  expect((await (await box.open(steps)).run()).ok).toBe(true);
  return box;
}

onEachWarehouse("a table that was emptied by hand", (engine) => {
  const byDay = { 1: ["1,false"], 2: ["2,false"], 3: ["1,true", "3,false"] };

  test.each([
    ["raw", 4],
    ["kept", 2],
  ])("stops the run until %s is rebuilt", async (name, rows) => {
    const box = await loaded(engine, byDay);
    await box.byHand(`truncate ${name}`);
    const daybook = await box.open(steps);
    await expect(daybook.run()).rejects.toThrow("its table was emptied by hand");
    expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
    expect(await values(daybook, `select count(*)::integer, (select n from total) from ${name}`)).toEqual([[rows, 2]]);
  });

  test("is built again by the next run, if it is a whole table", async () => {
    const box = await loaded(engine, byDay);
    await box.byHand("delete from total");
    const daybook = await box.open(steps);
    expect((await daybook.run()).ok).toBe(true);
    expect(await values(daybook, "select n from total")).toEqual([[2]]);
  });

  test("is not one whose inputs deleted every key", async () => {
    const box = await loaded(engine, { 1: ["1,false"], 2: ["1,true"], 3: [] });
    expect(await (await box.open(steps)).run()).toMatchObject({ ok: true, work: [] });
  });
});
