import { daily, model, table, view } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, onEachWarehouse, sandbox } from "../support/sandbox.ts";

const steps = (amount = "amount") => ({
  raw: daySource({ id: "integer", amount: "integer", placed: "date" }),
  orders: model({ sql: `select id, ${amount} as amount, placed from {{ interval_rows('raw') }}`, key: "id" }),
  placed: model({ sql: "select id, amount from {{ interval_rows('orders', by='placed') }}" }),
  staged: view({ sql: "select amount from {{ ref('placed') }}" }),
  total: table({ sql: "select sum(amount)::integer as amount from {{ ref('staged') }}" }),
});

onEachWarehouse("why", (engine) => {
  test("traces each write back to the file or the edit behind it, after a restart", async () => {
    const box = await sandbox(engine);
    const run = async (day, files, all = steps()) => {
      box.write(days("id,amount,placed", files));
      const daybook = await box.open(all, { now: `2024-01-0${day}T06:00:00Z` });
      expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
      await daybook.close();
    };
    await run(2, { 1: ["1,10,2024-01-01", "2,20,2024-01-01"] });
    await run(4, { 2: ["3,30,2024-01-02"], 3: ["4,5,2024-01-01"] });
    await run(5, { 4: ["1,11,2024-01-01"] });
    await run(5, { 1: ["1,10,2024-01-01", "2,21,2024-01-01"] });
    await run(5, {}, steps("2 * amount"));

    const daybook = await box.open(steps("2 * amount"), { now: "2024-01-05T07:00:00Z" });
    const texts = async (step, at) => (await daybook.why({ step, at })).writes.map(({ text }) => text).reverse();
    expect(await texts("placed", "2024-01-01T13:00:00Z")).toEqual([
      "2 rows added, as in/2024-01-01.csv arrived",
      "1 row added, as in/2024-01-03.csv brought a late row",
      "1 row added and 1 removed, as in/2024-01-04.csv brought a late row",
      "1 row added and 1 removed, as in/2024-01-01.csv changed",
      '3 rows added and 3 removed, as "orders" was edited',
    ]);
    expect(await texts("orders", "2024-01-01")).toEqual([
      "2 rows added, as in/2024-01-01.csv arrived",
      "1 row removed, as in/2024-01-04.csv arrived",
      "1 row added and 1 removed, as in/2024-01-01.csv changed",
      "1 row added and 1 removed, as it was edited",
    ]);
    const { writes } = await daybook.why({ step: "total" });
    expect(writes[1]).toEqual({
      at: "2024-01-05T06:00:00Z",
      added: 1,
      removed: 1,
      causes: [
        { pipeline: "p", step: "raw", start: "2024-01-01T00:00:00Z", kind: "correction", file: "in/2024-01-01.csv" },
      ],
      text: "1 row added and 1 removed, as in/2024-01-01.csv changed",
    });
    await daybook.backfill({ step: "placed", from: "2024-01-02", to: "2024-01-02", force: true });
    expect((await texts("placed", "2024-01-02")).at(-1)).toBe("no row changed, though it was run again");
    expect((await daybook.logs({ step: "orders", from: "2024-01-01", to: "2024-01-01" })).attempts).toHaveLength(3);
    box.write(days("id,amount,placed", { 2: ["3,31,2024-01-02"] }));
    await daybook.run({ rebuild: "raw" });
    expect((await texts("total")).at(-1)).toBe("1 row added and 1 removed, as in/2024-01-02.csv changed");
    await expect(daybook.why({ step: "placed" })).rejects.toThrow("--at is needed");
  });

  test("names only an interval's own files for a first build through a view", async () => {
    const box = await sandbox(engine);
    box.write(days("id,amount,placed", { 1: ["1,10,2024-01-01"], 2: ["2,30,2024-01-02"], 3: [] }));
    const daybook = await box.open({
      raw: steps().raw,
      staged: view({ sql: "select id from {{ ref('raw') }} r" }),
      daily: model({ sql: "select id from {{ interval_rows('staged') }} s" }),
    });
    await daybook.run();
    const { writes } = await daybook.why({ step: "daily", at: "2024-01-01" });
    expect(writes.map(({ text }) => text)).toEqual(["1 row added, as in/2024-01-01.csv arrived"]);
  });

  test("leaves out the writes of a rebuild that never took the table's place", async () => {
    const box = await sandbox(engine);
    box.write(days("id,amount,placed", { 1: ["1,10,2024-01-01"], 2: ["2,30,2024-01-02"], 3: [] }));
    const checks = { small: "select * from {{ this }} t where amount::integer > 50" };
    for (const [hour, amount] of ["amount", "(2 * amount)::text", "amount"].entries()) {
      const scaled = model({ sql: `select ${amount} as amount from {{ interval_rows('raw') }} r`, checks });
      const daybook = await box.open({ raw: steps().raw, scaled }, { now: `2024-01-04T0${hour}:00:00Z` });
      expect((await daybook.run({ applyChanges: true })).ok).toBe(hour !== 1);
      expect((await daybook.why({ step: "scaled", at: "2024-01-01" })).writes).toHaveLength(1);
    }
  });
});

test("names what arrived while a step had failed", async () => {
  const box = await sandbox();
  const checks = { small: "select * from {{ this }} where amount > 500" };
  const all = {
    raw: steps().raw,
    each: model({ sql: "select sum(amount) as amount from {{ interval_rows('raw', by='placed') }}", checks }),
  };
  const run = async (day, files) => {
    box.write(days("id,amount,placed", files));
    const daybook = await box.open(all, { now: `2024-01-0${day}` });
    await daybook.run();
    return daybook;
  };
  await run(2, { 1: ["1,10,2024-01-01"] });
  await run(2, { 1: ["1,1000,2024-01-01"] });
  const daybook = await run(3, { 1: ["1,10,2024-01-01"], 2: ["2,7,2024-01-01"] });
  const [{ text }] = (await daybook.why({ step: "each", at: "2024-01-01" })).writes;
  expect(text).toContain("in/2024-01-02.csv brought a late row");
});

test("says that there are more causes than it names", async () => {
  const box = await sandbox();
  const all = { raw: steps().raw, total: table({ sql: "select sum(amount) as amount from {{ ref('raw') }}" }) };
  for (let day = 1; day <= 8; day++) box.write(days("id,amount,placed", { [day]: [`${day},1,2024-01-01`] }));
  await (await box.open(all, { now: "2024-01-02" })).run();
  const daybook = await box.open(all, { now: "2024-01-09" });
  await daybook.run();
  expect((await daybook.why({ step: "total" })).writes[0].text).toMatch(/2024-01-06.csv arrived; and more$/);
});

test("a rebuild under another key claims no counts, and one under another zone no new files", async () => {
  const box = await sandbox();
  box.write(days("id", { 1: [1], 2: [1], 3: [1] }));
  const sql = "select id from {{ interval_rows('raw') }}";
  const latest = async (step, timezone, options) => {
    const all = { raw: daySource({ id: "integer" }), m: model({ sql, ...options }) };
    const daybook = await box.open(all, { timetable: daily({ timezone }) });
    await daybook.run({ applyChanges: true });
    return (await daybook.why({ step, at: "2024-01-01" })).writes[0].text;
  };
  await latest("m", "UTC");
  expect(await latest("m", "UTC", { key: "id" })).toBe("it ran, as it was edited");
  expect(await latest("raw", "Asia/Tokyo", { key: "id" })).toBe("1 row added, as it was edited");
});
