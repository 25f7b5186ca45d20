import { exportFile, model, pipeline, table } from "daybook";
import { describe, expect, test } from "vitest";
import { daySource, days, NOW, sandbox, values } from "../support/sandbox.ts";

const from = (step, options) => model({ sql: `select * from {{ interval_rows('${step}') }}`, ...options });
const STEPS = {
  raw: daySource({ id: "integer" }),
  stg_a: from("raw", { tags: ["core"] }),
  stg_b: from("raw"),
  fact: from("stg_a", { tags: ["core", "finance"] }),
  total: table({ sql: "select count(*) as n from {{ ref('fact') }}" }),
  out: exportFile({ sql: "select * from {{ interval_rows('fact') }}", path: "out/{{ ds }}.csv" }),
};
const FILES = days("id", { 1: ["1"], 2: ["2"], 3: ["3"] });
const namesOf = (items) => [...new Set(items.map(({ step }) => step))].sort().join(" ");

test.each([
  [{ step: "+fact" }, "fact raw stg_a"],
  [{ step: "stg_a+" }, "fact out stg_a total"],
  [{ step: "+fact+" }, "fact out raw stg_a total"],
  [{ step: "stg_*" }, "stg_a stg_b"],
  [{ step: ["tag:core", "p.raw"] }, "fact raw stg_a"],
  [{ step: "tag:finance+", exclude: "out" }, "fact total"],
  [{ exclude: "stg_?+" }, "raw"],
])("%j selects the same steps in every command", async (filter, expected) => {
  const box = await sandbox();
  box.write(FILES);
  const daybook = await box.open(STEPS);
  const planned = await daybook.plan(filter);
  await daybook.run();
  const rerun = await daybook.run({ ...filter, rebuild: "*", follow: false });
  expect([
    namesOf((await daybook.status(filter)).intervals),
    namesOf((await daybook.logs({ ...filter, limit: 1000 })).attempts),
    namesOf(rerun.work),
    namesOf(planned.work),
  ]).toEqual([expected, expected, expected, expected]);
});

test.each([
  [{ step: "+fatc" }, 'Did you mean "fact"?'],
  [{ step: "stage_*" }, 'Did you mean "stg_a"?'],
  [{ step: "tag:financ" }, 'Did you mean "finance"?'],
  [{ exclude: "totl" }, 'Did you mean "total"?'],
  [{ step: "raw", exclude: "*" }, "Exclude fewer."],
  [{ step: "raw", rebuild: "fact" }, "Add it to --step"],
  [{ step: "a b" }, "Give a name"],
])("%j is refused", async (filter, hint) => {
  const daybook = await (await sandbox()).open(STEPS);
  await expect(daybook.run(filter)).rejects.toMatchObject({ exitCode: 2, hint: expect.stringContaining(hint) });
});

test("a step that is excluded stays stale, where one that is only not asked for follows", async () => {
  const box = await sandbox();
  box.write(FILES);
  const daybook = await box.open(STEPS);
  await daybook.run();
  box.write(days("id", { 1: ["1", "4"] }));
  expect(namesOf((await daybook.run({ step: "raw", exclude: "out" })).work)).toBe("fact raw stg_a stg_b total");
  expect([box.read("out/2024-01-01.csv"), namesOf((await daybook.plan()).work)]).toEqual(["id\n1\n", "out"]);
});

test("a + goes across pipelines, and passes over a step of the same name", async () => {
  const box = await sandbox();
  const named = (name, steps) => pipeline({ name, schema: name, timetable: "@daily", start: "2024-01-01", steps });
  const { raw } = STEPS;
  const daybook = await box.openSource([named("p", { raw }), named("q", { raw, copy: from("p.raw") })], {
    dir: box.dir,
    now: NOW,
  });
  const { intervals } = await daybook.status({ step: "+copy" });
  expect([...new Set(intervals.map((each) => `${each.pipeline}.${each.step}`))]).toEqual(["p.raw", "q.copy"]);
});

test("--allow-loss reaches no step that a pattern selects, while two are at stake", async () => {
  const box = await sandbox();
  box.write(FILES);
  const daybook = await box.open({ raw: STEPS.raw, raw_too: STEPS.raw });
  await daybook.run();
  box.write(days("id", { 1: [] }));
  await expect(daybook.run({ step: "raw*", allowLoss: true })).rejects.toMatchObject({ code: "loss_unnamed" });
  expect(await daybook.query("select count(*)::integer as n from raw")).toEqual([{ n: 3 }]);
});

test("skip takes the sources among a selection", async () => {
  const daybook = await (await sandbox()).open(STEPS);
  const { skipped } = await daybook.skip({ step: "+out", from: "2024-01-01", to: "2024-01-01", reason: "none came" });
  expect(skipped.map(({ step }) => step)).toEqual(["raw"]);
});

describe("a step with the name of another pipeline's", () => {
  async function opened(reader) {
    const box = await sandbox();
    const ids = Array.from({ length: 100 }, (_, id) => `${id}`);
    box.write({ ...days("id", { 1: ids, 2: ids }), "in/2024-01-02.b.csv": "id\n100\n" });
    const named = (name, orders) => pipeline({ name, timetable: "@daily", start: "2024-01-01", steps: { orders } });
    const source = daySource({ id: "integer" }, { schema: "landed", path: "in/{{ ds }}*.csv" });
    const daybook = await box.openSource([named("a", source), named("b", reader)], { dir: box.dir, now: "2024-01-03" });
    expect((await daybook.run()).ok).toBe(true);
    return { box, daybook };
  }
  const sql = "select id from {{ interval_rows('a.orders') }}";

  test("is not let lose rows with it", async () => {
    const { box, daybook } = await opened(model({ sql, key: "id", snapshot: true }));
    box.remove("in/2024-01-02.csv");
    await daybook.backfill({ from: "2024-01-02", to: "2024-01-02", force: true, allowLoss: true });
    expect(await values(daybook, "select count(*)::integer from orders")).toEqual([[101]]);
  });

  test("is not followed with --no-follow", async () => {
    const { box, daybook } = await opened(model({ sql }));
    box.write({ "in/2024-01-02.b.csv": "id\n7\n" });
    const { work } = await daybook.run({ step: "a.orders", follow: false });
    expect(work.map((item) => item.pipeline)).toEqual(["a"]);
  });
});
