import { daily, every, files, model, source, table, task } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const raw = daySource({ a: "integer", b: "text" });
const selecting = (list, options) => ({
  raw,
  m: model({ sql: `select ${list} from {{ interval_rows('raw') }}`, ...options }),
});

onEachWarehouse("edited definitions", (engine) => {
  async function loaded(steps, options) {
    const box = await sandbox(engine);
    box.write(days("a,b", { 1: ["1,x"], 2: ["2,x"], 3: ["3,y"], 4: ["4,z"] }));
    expect((await (await box.open(steps, options)).run()).ok).toBe(true);
    return box;
  }

  test("a column added in the middle keeps values under their names, and history is outdated until asked", async () => {
    const box = await loaded(selecting("a, b"));
    const daybook = await box.open(selecting("a, a * 10 as tens, b"), { now: "2024-01-05" });
    const report = await daybook.run();
    expect([report.ok, ...brief(report.work)]).toEqual([true, "raw 01-04 done", "m 01-04 done"]);
    expect(await values(daybook, "select a, tens, b from m where a > 2 order by a")).toEqual([
      [3, null, "y"],
      [4, 40, "z"],
    ]);
    expect(brief((await daybook.plan()).work)).toEqual(["m 01-01 outdated", "m 01-02 outdated", "m 01-03 outdated"]);
    expect((await daybook.audit()).ok).toBe(true);
    await daybook.run({ applyChanges: true });
    expect(await values(daybook, "select sum(tens) from m")).toEqual([[100]]);
  });

  test.each([
    ["comments and spacing", selecting("a  /* why */"), {}, 0],
    ["retries", selecting("a", { retries: 2 }), {}, 0],
    ["a var that it does not use", selecting("a"), { vars: { x: 1 } }, 0],
    ["forward-only", selecting("a + 1 as a", { onChange: "forward-only" }), {}, 0],
    ["version", selecting("a", { version: 2 }), {}, 3],
    ["its SQL", selecting("a + 1 as a"), {}, 3],
  ])("changing %s outdates the right intervals", async (_, steps, options, count) => {
    const box = await loaded(selecting("a"));
    expect((await (await box.open(steps, options)).plan()).work).toHaveLength(count);
  });

  test.each([
    ["a dropped column", selecting("a"), /"b" was dropped/, [[1], [2], [3]]],
    [
      "a retyped column",
      selecting("cast(a as text) as a, b"),
      /"a" changed from INTEGER to VARCHAR/,
      [["1"], ["2"], ["3"]],
    ],
    ["another key", selecting("a, b", { key: "b" }), /its key/, [[2], [3]]],
  ])("%s exits 2 until --apply-changes", async (_, steps, message, rows) => {
    const daybook = await (await loaded(selecting("a, b"))).open(steps);
    await expect(daybook.run()).rejects.toMatchObject({ exitCode: 2, message: expect.stringMatching(message) });
    expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
    expect(await values(daybook, "select a from m order by 1")).toEqual(rows);
    expect((await daybook.plan()).work).toEqual([]);
  });

  test("reading by another column needs a rebuild, or a row would be in two intervals", async () => {
    const box = await sandbox(engine);
    box.write(days("t", { 1: ["2023-12-25"], 2: ["2024-01-01"], 3: [] }));
    const open = (read) =>
      box.open({ raw: daySource({ t: "date" }), m: model({ sql: `select * from {{ interval_rows(${read}) }}` }) });
    await (await open("'raw'")).run();
    const daybook = await open("'raw', by='t'");
    await expect(daybook.run()).rejects.toMatchObject({ code: "needs_rebuild" });
    await daybook.run({ applyChanges: true });
    expect(await values(daybook, "select count(*) from m")).toEqual([[2]]);
  });

  test("a boundary moved from UTC to Berlin leaves no row twice and none missing", async () => {
    const daybook = await (await loaded(selecting("a"))).open(selecting("a"), {
      timetable: daily({ timezone: "Europe/Berlin" }),
    });
    await expect(daybook.run()).rejects.toMatchObject({ code: "needs_rebuild" });
    expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
    expect(await values(daybook, "select a, _interval_start from m order by 1")).toEqual([
      [1, "2023-12-31T23:00:00Z"],
      [2, "2024-01-01T23:00:00Z"],
      [3, "2024-01-02T23:00:00Z"],
    ]);
    expect((await daybook.audit()).ok).toBe(true);
  });

  test("readers see the old table until the new one is whole, and a rebuild goes on where it stopped", async () => {
    const box = await loaded(selecting("a, b"));
    const daybook = await box.open({ ...selecting("a, b"), raw: daySource({ a: "integer", b: "boolean" }) });
    expect((await daybook.run({ applyChanges: true })).ok).toBe(false);
    expect(await values(daybook, "select b from raw order by a")).toEqual([["x"], ["x"], ["y"]]);
    box.write(days("a,b", { 1: ["1,no"], 2: ["2,no"] }));
    expect(brief((await daybook.run({ applyChanges: true })).work).slice(0, 3)).toEqual([
      "raw 01-01 done",
      "raw 01-02 done",
      "m 01-01 done",
    ]);
    expect(await values(daybook, "select b from m order by a")).toEqual([[false], [false], [true]]);
  });

  test("a rebuild does not give up rows whose input is gone without --allow-loss", async () => {
    const box = await loaded(selecting("a"));
    box.remove("in/2024-01-01.csv");
    const daybook = await box.open({ ...selecting("a"), raw: daySource({ a: "integer" }) });
    expect((await daybook.run({ applyChanges: true })).work.map(({ error }) => error).join()).toMatch(
      /input of 2024-01-01 \(1 row\) is gone/,
    );
    expect(await values(daybook, "select count(b) from raw")).toEqual([[3]]);
    await daybook.run({ applyChanges: true, allowLoss: true });
    expect(await values(daybook, "select a from m order by 1")).toEqual([[2], [3]]);
    expect((await daybook.run()).ok).toBe(true);
  });

  test("a task's history is not run again for an edit, or for a moved boundary", async () => {
    const ran = [];
    const steps = (version) => ({ t: task({ version, run: ({ ds }) => ran.push(ds) }) });
    const box = await loaded(steps(1));
    await (await box.open(steps(2), { timetable: daily({ timezone: "Europe/Berlin" }) })).run({ applyChanges: true });
    expect(ran).toEqual(["2024-01-01", "2024-01-02", "2024-01-03"]);
  });

  test("readers see an added column in its place, so that a UNION lines up", async () => {
    const union = (list) => ({
      ...selecting("a, 0 as tax, a * 10 as v"),
      n: model({ sql: `select ${list} from {{ interval_rows('raw') }}` }),
    });
    const box = await loaded(union("a, a * 10 as v"));
    const u = model({ sql: "select * from {{ interval_rows('m') }} union all select * from {{ interval_rows('n') }}" });
    const daybook = await box.open({ ...union("a, 0 as tax, a * 10 as v"), u });
    await daybook.run({ applyChanges: true });
    expect(await values(daybook, "select sum(tax), sum(v) from u")).toEqual([[0, 120]]);
  });

  test("a rebuild reopens only what it changed, and a task still follows corrections after a moved start", async () => {
    const ran = [];
    const steps = { raw, t: task({ dependsOn: ["raw"], run: ({ ds }) => ran.push(ds.slice(8)) }) };
    const box = await loaded(steps);
    await (await box.open(steps)).run({ rebuild: "raw" });
    expect(ran).toEqual(["01", "02", "03"]);
    const daybook = await box.open(steps, { start: "2024-01-02" });
    await daybook.run({ applyChanges: true, allowLoss: true });
    ran.length = 0;
    box.write(days("a,b", { 3: ["33,y"] }));
    await daybook.run();
    expect(ran).toEqual(["03"]);
  });

  test("an edited path or history is outdated, not stale", async () => {
    const box = await sandbox(engine);
    box.write({
      "old/a.csv": "a\n1\n",
      "old/b.csv": "a\n2\n",
      "v1/2024-01-01.csv": "a\n3\n",
      "v2/2024-01-01.csv": "a\n4\n",
    });
    const open = (path, history) =>
      box.open({ t: files({ path, history, columns: { a: "integer" } }) }, { end: "2024-01-01" });
    await (await open("v1/{{ ds }}.csv", "old/*.csv")).run();
    expect(brief((await (await open("v1/{{ ds }}.csv", "old/a*.csv")).plan()).work)).toEqual(["t - outdated"]);
    const daybook = await open("v2/{{ ds }}.csv", "old/a*.csv");
    expect((await daybook.run()).work).toEqual([]);
    await daybook.run({ applyChanges: true, allowLoss: true });
    expect(await values(daybook, "select a from t order by 1")).toEqual([[1], [4]]);
  });

  test("a rebuild neither takes a copy of other bounds, nor asks again for one that is gone", async () => {
    const box = await sandbox(engine);
    const read = ({ start, end }) => [{ days: (end - start) / 86_400_000, more: 1 }];
    const open = (columns, options) =>
      box.open({ t: source({ read, saveAs: "saved/{{ ds }}.jsonl", columns }) }, { now: "2024-01-03", ...options });
    await (await open({ days: "integer", more: "integer" })).run();
    const moved = await open({ days: "integer", more: "integer" }, { timetable: every("P2D") });
    expect((await moved.run({ applyChanges: true })).work[0].error).toMatch(
      /was saved for \[2024-01-01T00:00:00Z, 2024-01-02/,
    );
    await moved.run({ applyChanges: true, refetch: true });
    expect(await values(moved, "select days from t")).toEqual([[2]]);

    box.remove("saved");
    const narrowed = await open({ days: "integer" }, { timetable: every("P2D") });
    expect((await narrowed.run({ applyChanges: true })).work.at(-1).error).toMatch(/is gone.*--allow-loss/);
    expect(await values(narrowed, "select more from t")).toEqual([[1]]);
  });
});

test("an earlier `end` is warned of, with the command that removes the later rows", async () => {
  const box = await sandbox();
  box.write(days("v", { 1: ["1"], 2: ["2"], 3: ["4"] }));
  const steps = {
    a: daySource({ v: "integer" }),
    m: model({ sql: "select * from {{ interval_rows('a') }}" }),
    total: table({ sql: "select sum(v) as v from {{ ref('m') }}" }),
  };
  expect((await (await box.open(steps, { end: "2024-01-03" })).run()).notes).toEqual([]);
  const daybook = await box.open(steps, { end: "2024-01-02" });
  const warning = [expect.stringContaining("`daybook run --rebuild a,m --allow-loss`")];
  expect([(await daybook.run()).notes, (await daybook.status()).warnings]).toEqual([warning, warning]);
  expect(JSON.stringify(await daybook.run({ rebuild: "a" }))).toContain("is now outside its `start` and `end`");
  expect((await daybook.run({ rebuild: ["a", "m"], allowLoss: true })).ok).toBe(true);
  expect([(await daybook.run()).notes, await values(daybook, "select v from total")]).toEqual([[], [[3]]]);
});
