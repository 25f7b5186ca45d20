import { mirror, model, pipeline, table } from "daybook";
import { runStep } from "daybook/testing";
import { expect, test } from "vitest";
import { pipelineFile } from "../support/projects.ts";
import { daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const stepsWith = (options) => ({
  raw: daySource({ id: "text", op: "text", ver: "integer" }),
  kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", accountsFor: "raw", ...options }),
  active: model({ sql: "select count(*) as n from {{ rows_as_of('kept') }}" }),
  past: table({ sql: "select * from {{ versions('kept') }}" }),
  each: table({ per: "id", sql: "select max(ver) as ver from {{ rows_per('kept') }}" }),
});
const files = (byDay) => days("id,op,ver", byDay);
const day = (instant) => instant?.slice(0, 10) ?? null;

async function tablesOf(daybook) {
  const past = await values(daybook, "select id, ver, _valid_from, _valid_to from past order by 1, 3");
  return {
    kept: (await values(daybook, "select id, ver from kept order by 1")).join(" "),
    each: (await values(daybook, 'select id, ver from "each" order by 1')).join(" "),
    active: (await values(daybook, "select n from active order by _interval_start")).flat(),
    past: past.map(([id, ver, from, to]) => `${id}${ver} ${day(from)} ${day(to)}`),
  };
}

onEachWarehouse("keys that go", (engine) => {
  longTest("a delete holds against an older row in any order, counts as deleted, and can be withdrawn", async () => {
    const box = await sandbox(engine);
    box.write(files({ 1: ["a,I,1", "b,I,1"], 2: ["a,D,3", "b,I,1"], 3: ["a,U,2"] }));
    const daybook = await box.open(stepsWith({ keep: { highest: "ver" }, deletedWhen: "op = 'D' -- from the log" }));
    const report = await daybook.run({ order: "newest", batch: 1 });
    const count = { counts: "keys", arrived: 2, loaded: 1, deleted: 1, lost: 0 };
    expect([report.ok, report.audit.steps[1], (await daybook.audit()).steps[1]]).toMatchObject([true, count, count]);
    expect(await tablesOf(daybook)).toEqual({
      kept: "b,1",
      each: "b,1",
      active: [2, 1, 1],
      past: ["a1 2024-01-01 2024-01-02", "b1 2024-01-01 null"],
    });

    box.write(files({ 2: ["b,I,1"] }));
    await daybook.run();
    expect(await tablesOf(daybook)).toEqual({
      kept: "a,2 b,1",
      each: "a,2 b,1",
      active: [2, 2, 2],
      past: ["a1 2024-01-01 2024-01-03", "a2 2024-01-03 null", "b1 2024-01-01 null"],
    });
    expect([(await daybook.audit()).ok, (await daybook.verify({ from: "2024-01-01", to: "2024-01-03" })).ok]).toEqual([
      true,
      true,
    ]);
  });

  test("a key that leaves a dump is deleted, an empty day deletes nothing, and a dump can be withdrawn", async () => {
    const box = await sandbox(engine);
    box.write(files({ 1: ["a,,5", "b,,1"], 2: ["a,,1", "a,,2"], 3: [] }));
    const daybook = await box.open(stepsWith({ snapshot: true, keep: { highest: "ver" } }));
    expect((await daybook.run({ order: "newest", batch: 1 })).ok).toBe(true);
    expect([await tablesOf(daybook), (await daybook.audit()).steps[1]]).toMatchObject([
      {
        kept: "a,2",
        each: "a,2",
        active: [2, 1, 1],
        past: ["a5 2024-01-01 2024-01-02", "a2 2024-01-02 null", "b1 2024-01-01 2024-01-02"],
      },
      { arrived: 2, loaded: 1, deleted: 1, lost: 0 },
    ]);
    box.write(files({ 2: [] }));
    await daybook.run({ allowLoss: true });
    expect(await tablesOf(daybook)).toMatchObject({ kept: "a,5 b,1", each: "a,5 b,1", active: [2, 2, 2] });
  });

  test("a key that the SQL drops is still lost", async () => {
    const box = await sandbox(engine);
    box.write(files({ 1: ["a,D,1", "b,I,1"], 2: [], 3: [] }));
    const daybook = await box.open(
      stepsWith({ deletedWhen: "op = 'D'", sql: "select * from {{ interval_rows('raw') }} t where id <> 'b'" }),
    );
    const count = { loaded: 0, deleted: 1, lost: 1 };
    expect([(await daybook.run()).audit.steps[1], (await daybook.audit()).steps[1]]).toMatchObject([count, count]);
  });

  test("a key of the latest dump that the SQL drops is lost, though an earlier dump had it", async () => {
    const box = await sandbox(engine);
    box.write(files({ 1: ["a,I,1", "b,I,1", "c,I,1", "d,I,1"], 2: ["a,I,1", "b,X,1", "d,D,1"], 3: [] }));
    const sql = "select * from {{ interval_rows('raw') }} t where op <> 'X'";
    const daybook = await box.open(stepsWith({ snapshot: true, deletedWhen: "op = 'D'", sql }));
    const count = { loaded: 1, deleted: 2, lost: 1 };
    expect([(await daybook.run()).audit.steps[1], (await daybook.audit()).steps[1]]).toMatchObject([count, count]);
    expect((await daybook.run()).ok).toBe(false);
  });

  test("versions() refuses a table that has a column of its own names", async () => {
    const box = await sandbox(engine);
    box.write(files({ 1: ["a,I,1"], 2: [], 3: [] }));
    const { work } = await (
      await box.open(stepsWith({ sql: "select *, 1 as _valid_to from {{ interval_rows('raw') }} t" }))
    ).run();
    expect(work.find(({ error }) => error).error).toContain('adds a column "_valid_to"');
  });

  test.each([
    [{ deletedWhen: "nope = 1" }, /`deletedWhen` cannot be worked out: .*nope/],
    [{ deletedWhen: "op" }, /must give true or false/],
    [{ snapshot: true }, /nothing says which to keep/],
  ])("%o fails its interval", async (options, message) => {
    const box = await sandbox(engine);
    box.write(files({ 1: ["a,I,1", "a,I,2"], 2: [], 3: [] }));
    const { work } = await (await box.open(stepsWith(options))).run();
    expect(work.find(({ state }) => state === "failed").error).toMatch(message);
  });

  test("another rule needs a rebuild", async () => {
    const box = await sandbox(engine);
    box.write(files({ 1: ["a,d,1"], 2: ["b,D,1"], 3: [] }));
    await (await box.open(stepsWith({}))).run();
    for (const [op, kept] of [
      ["D", "a,1"],
      ["d", "b,1"],
    ]) {
      const daybook = await box.open(stepsWith({ deletedWhen: `op = '${op}'` }));
      await expect(daybook.run()).rejects.toThrow("the rule by which its keys are deleted changed");
      await daybook.run({ applyChanges: true });
      expect(await tablesOf(daybook)).toMatchObject({ kept, each: kept });
    }
  });
});

test.each([
  [{ past: table({ sql: "from {{ versions('raw') }}" }) }, "which has no key"],
  [
    { past: model({ sql: "from {{ versions('kept') }}" }) },
    "versions('kept') reads a table that is loaded by interval",
  ],
  [{ past: model({ sql: "from {{ interval_rows('raw') }}", snapshot: true }) }, "need a `key`"],
  [stepsWith({ deletedWhen: "true; drop table raw" }), "one condition"],
])("a wrong use is refused: %#", async (steps, message) => {
  await expect((await sandbox()).open({ ...stepsWith({}), ...steps })).rejects.toThrow(message);
});

const WINDOW = "select * from t where seen >= '{{ data_interval_start }}' and seen < '{{ data_interval_end }}'";
const KEYED = `kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id"`;
const origin = (options) =>
  `raw: database(${JSON.stringify({ url: "postgres://127.0.0.1/none", sql: WINDOW, ...options })})`;
test.each([
  [origin({}), []],
  [origin({ refresh: "P1D" }), ["window-on-updates"]],
  [`${origin({})}, ${KEYED} })`, ["window-on-updates"]],
  [`raw: files({ path: "{{ ds }}.csv" }), ${KEYED}, snapshot: true })`, []],
  [`raw: files({ path: "{{ ds }}.csv" }), ${KEYED}, deletedWhen: "expires < now()" })`, ["clock"]],
  [
    ["a", "b"]
      .map((name) => `${name}: mirror({ url: "postgres://127.0.0.1/none", table: "${name}", saveAs: "saved" })`)
      .join(),
    ["same-path", "same-path"],
  ],
])("check on %s", async (steps, rules) => {
  const box = await sandbox();
  box.write({ "pipeline.ts": pipelineFile(steps) });
  expect((await box.cli("check", "--json")).json.findings.map(({ rule }) => rule)).toEqual(rules);
});

test("runStep takes rows for a mirror", async () => {
  const steps = {
    orders: mirror({ url: "postgres://127.0.0.1/none", table: "orders" }),
    open: model({ sql: "select * from {{ rows_as_of('orders') }}" }),
  };
  const rows = { orders: { "2024-01-01": [{ id: 1, status: "a" }], "2024-01-02": [{ id: 1, status: "b" }] } };
  const spec = pipeline({ name: "p", timetable: "@daily", start: "2024-01-01", steps });
  expect(await runStep(spec, "open", { interval: "2024-01-02", rows })).toEqual([{ id: 1, status: "b" }]);
});
