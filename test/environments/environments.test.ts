import { readdirSync } from "node:fs";
import { exportFile, model, pipeline, source, table, task, view } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, days, NOW, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const FILES = days("id,v,seen", {
  1: ["1,10,2024-01-01", "2,20,2024-01-01"],
  2: ["3,30,2024-01-02"],
  3: ["4,40,2024-01-03"],
});
const DAY_FIVE = { now: "2024-01-05T00:05:00Z" };
const steps = (factor = 1, more = {}) => ({
  raw: daySource({ id: "integer", v: "integer", seen: "date" }),
  kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id" }),
  staged: view({ sql: `select id, ${factor} * v as v, seen from {{ ref('kept') }}` }),
  total: table({ sql: "select sum(v)::integer as v from {{ ref('staged') }}" }),
  daily: model({
    sql: `select ${factor} * sum(v)::integer as v from {{ interval_rows('raw', by='seen') }} having count(*) > 0`,
  }),
  out: exportFile({ sql: "select * from {{ interval_rows('daily') }}", path: "out/{{ ds }}.csv" }),
  ...more,
});
const ran = ({ work }) => [...new Set(work.map(({ step }) => step))].sort();
const total = async (daybook) => (await values(daybook, "select v from total"))[0][0];
const daily = async (daybook) => (await values(daybook, "select v from daily order by _interval_start")).flat();

onEachWarehouse("an environment", (engine) => {
  async function production(all = steps(), options = {}) {
    const box = await sandbox(engine);
    box.write(FILES);
    expect((await (await box.open(all, options)).run()).ok).toBe(true);
    return box;
  }

  test("names a table built over a range, shows a shifted epoch, and serves no table of an edit that is applied", async () => {
    const more = (factor) => ({
      sum: table({ sql: "select sum(v)::integer as v from {{ ref('daily') }} d" }),
      epoch: table({ sql: `select (1772359200 + ${factor})::double precision as t` }),
    });
    const box = await production(steps(1, more(1)));
    const dev = await box.open(steps(2, more(2)), { env: "dev" });
    const { notes } = await dev.backfill({ from: "2024-01-02", to: "2024-01-02" });
    expect(notes).toContainEqual(expect.stringMatching(/"sum" was built without "daily" for 2024-01-01/));
    expect((await dev.diff({ step: "epoch" })).steps).toMatchObject([{ step: "epoch", added: 1, removed: 1 }]);
    const again = await box.open(
      steps(2, { ...more(2), epoch: table({ sql: 'select (1772359201)::double precision as "T"' }) }),
      { env: "dev" },
    );
    await expect(again.query("select * from epoch")).rejects.toThrow("has yet to build it");
    await again.run({ step: "epoch" });
    expect((await again.diff({ step: "epoch" })).steps).toMatchObject([{ columns: { added: ["T"], dropped: ["t"] } }]);
    await (await box.open(steps(2, more(2)))).run({ applyChanges: true });
    await expect(dev.query("select v from sum")).rejects.toThrow("now applied or undone");
    await dev.run();
    expect(await values(dev, "select v from sum")).toEqual([[200]]);
  });

  test("builds only what is edited, with none of the inputs' files, and leaves the warehouse as it was", async () => {
    const box = await production();
    box.remove("in");
    const dev = await box.open(steps(2), { env: "dev" });
    expect(ran(await dev.plan())).toEqual(["daily", "staged", "total"]);
    expect((await dev.env()).environments).toEqual([]);
    const report = await dev.run();
    expect([report.ok, ran(report)]).toEqual([true, ["daily", "staged", "total"]]);
    expect([await total(dev), await daily(dev), await values(dev, "select count(*)::integer from raw")]).toEqual([
      200,
      [60, 60, 80],
      [[4]],
    ]);
    expect([(await dev.run()).work, (await dev.audit({ recompute: true })).ok]).toEqual([[], true]);
    const diff = await dev.diff();
    expect([diff.ok, diff.steps.map(({ step, added, removed }) => `${step} ${added} ${removed}`).sort()]).toEqual([
      true,
      ["daily 3 3", "staged 4 4", "total 1 1"],
    ]);
    const real = await box.open(steps());
    expect([await total(real), await daily(real), box.read("out/2024-01-01.csv")]).toEqual([
      100,
      [30, 30, 40],
      "v\n30\n",
    ]);
    expect((await real.env()).environments).toEqual([
      { name: "dev", steps: ["daily", "staged", "total"].map((step) => ({ pipeline: "p", step })) },
    ]);
  });

  test("follows the warehouse, gives up what has been applied there, and is dropped", async () => {
    const box = await production();
    await (await box.open(steps(2), { env: "dev" })).run();
    const dev = await box.open(steps(2), { env: "dev", ...DAY_FIVE });
    expect(brief((await dev.run()).work)).toEqual(["daily 01-04 waiting"]);

    box.write(days("id,v,seen", { 4: ["1,11,2024-01-02", "5,50,2024-01-04"] }));
    await (await box.open(steps(), DAY_FIVE)).run();
    expect((await dev.diff()).ok).toBe(false);
    expect(brief((await dev.status()).intervals.filter(({ state }) => state === "stale"))).toContain(
      "daily 01-02 stale",
    );
    expect(brief((await dev.run()).work.filter(({ step }) => step === "daily"))).toEqual([
      "daily 01-02 done",
      "daily 01-04 done",
    ]);
    expect([await total(dev), await daily(dev)]).toEqual([302, [60, 82, 80, 100]]);

    box.write(days("id,v,seen", { 4: ["5,1,2024-01-04"] }));
    await (await box.open(steps(), DAY_FIVE)).run();
    await dev.run();
    expect([await total(dev), await daily(dev)]).toEqual([202, [60, 60, 80, 2]]);

    const applied = await box.open(steps(2), DAY_FIVE);
    expect((await applied.run({ applyChanges: true })).ok).toBe(true);
    expect([(await dev.run()).work, await total(dev), (await dev.env()).environments]).toEqual([
      [],
      202,
      [{ name: "dev", steps: [] }],
    ]);
    expect(await applied.env({ drop: "dev" })).toEqual({ dropped: "dev", environments: [] });
    await expect(total(dev)).rejects.toMatchObject({ code: "unknown_env" });
    expect(await total(applied)).toBe(202);
  });

  test("does not meet another, nor hold the warehouse's tables in place", async () => {
    const box = await production();
    const [ann, bob] = [await box.open(steps(2), { env: "ann" }), await box.open(steps(3), { env: "bob" })];
    await Promise.all([ann.run(), bob.run()]);
    expect([await total(ann), await total(bob)]).toEqual([200, 300]);
    const kept = model({
      sql: "select id, (v + 0.5)::double precision as v, seen from {{ interval_rows('raw') }}",
      key: "id",
    });
    expect((await (await box.open(steps(1, { kept }))).run({ applyChanges: true })).ok).toBe(true);
    const merged = await box.open(steps(2, { kept }), { env: "ann" });
    expect([ran(await merged.run()), await total(merged)]).toEqual([["staged", "total"], 204]);
  });

  test("asks origins only for edited sources, saves apart, and runs no task", async () => {
    const calls = [];
    const all = (version) => ({
      one: source({ read: () => [{ n: calls.push("one") && 1 }], columns: { n: "integer" } }),
      two: source({ read: () => [{ n: calls.push("two") && version }], columns: { n: "integer" }, version }),
      total: table({
        sql: "select sum(a.n * b.n)::integer as v from {{ ref('one') }} a join {{ ref('two') }} b on true",
      }),
      told: task({ run: () => calls.push("task"), dependsOn: ["two"], version }),
    });
    const box = await production(all(1));
    box.remove(".daybook");
    calls.length = 0;
    const dev = await box.open(all(5), { env: "dev" });
    await dev.run();
    expect([calls, await total(dev), readdirSync(box.path(".daybook"))]).toEqual([
      ["two", "two", "two"],
      45,
      ["sandboxes"],
    ]);
    await dev.env({ drop: "dev" });
    expect(readdirSync(box.path(".daybook/sandboxes"))).toEqual([]);
  });

  test("shows an edit that the warehouse would apply only from now on, each time", async () => {
    const all = (factor) => {
      const { raw, daily: edited } = steps(factor);
      return { raw, daily: model({ ...edited.options, onChange: "forward-only" }) };
    };
    const box = await production(all(1));
    expect((await (await box.open(all(2))).diff()).notes).toEqual([expect.stringContaining("was not judged")]);
    for (const factor of [2, 3]) {
      const dev = await box.open(all(factor), { env: "dev" });
      await dev.run();
      expect(await daily(dev)).toEqual([30 * factor, 30 * factor, 40 * factor]);
    }
  });

  test("is what a table's own name means, with its schema or without", async () => {
    const box = await production(steps(), { schema: "mart" });
    const common = { timetable: "@daily", start: "2024-01-01" };
    const all = [
      pipeline({ ...common, name: "p", schema: "mart", steps: steps(2) }),
      pipeline({ ...common, name: "q", steps: { direct: table({ sql: "select v from mart.total" }) } }),
    ];
    const dev = await box.openSource(all, { dir: box.dir, now: NOW, env: "dev" });
    expect((await dev.run()).ok).toBe(true);
    const query = "select d.v, t.v as w, (select count(*)::integer from mart.raw) as n from direct d, Mart . total t";
    expect(await values(dev, query)).toEqual([[200, 200, 4]]);
  });

  test("refuses a read through a view that cannot see it", async () => {
    const box = await production();
    await box.byHand("create view mine as select * from total");
    const hidden = { hidden: table({ sql: "select v from mine", dependsOn: ["total"] }) };
    const report = await (await box.open(steps(2, hidden), { env: "dev" })).run();
    expect(report.work.find(({ step }) => step === "hidden").error).toContain(
      'cannot see the rows which "total" has here',
    );
    const unedited = await box.open(steps(1, hidden), { env: "dev" });
    expect([(await unedited.run()).ok, await values(unedited, "select v from hidden")]).toEqual([true, [[100]]]);
  });

  test("shows the revert of a forward-only edit, and takes the edit itself for none", async () => {
    const all = (factor) => {
      const { raw, daily: edited } = steps(factor);
      return { raw, daily: model({ ...edited.options, onChange: "forward-only" }) };
    };
    const box = await production(all(1), { now: "2024-01-03T00:05:00Z" });
    const real = await box.open(all(2));
    await real.run();
    expect(await daily(real)).toEqual([30, 30, 80]);
    expect((await (await box.open(all(2), { env: "dev" })).run()).work).toEqual([]);
    expect((await (await box.open(all(1))).diff()).notes).toEqual([expect.stringContaining("was not judged")]);
    const dev = await box.open(all(1), { env: "dev" });
    await dev.run();
    expect(await daily(dev)).toEqual([30, 30, 40]);
  });

  test.each([
    [{ start: "2024-01-02" }, 70],
    [{ end: "2024-01-02" }, 60],
  ])("loads the intervals that it gains over %j", async (span, before) => {
    const { out: _, ...all } = steps();
    const box = await production(all, span);
    const real = await box.open(all);
    expect([await total(real), (await real.diff()).notes[0]]).toEqual([before, expect.stringContaining("gains")]);
    const dev = await box.open(all, { env: "dev" });
    await dev.run();
    expect(await total(dev)).toBe(100);
  });

  test("builds and compares a selected step by its inputs' latest edits", async () => {
    const box = await production();
    await (await box.open(steps(2), { env: "dev" })).run();
    const dev = await box.open(steps(3), { env: "dev" });
    expect((await dev.diff({ step: "total" })).ok).toBe(false);
    expect([ran(await dev.run({ step: "total" })), await total(dev)]).toEqual([["staged", "total"], 300]);
    const { notes } = await (await box.open(steps(3))).diff({ step: "total" });
    expect(notes).toEqual([expect.stringContaining('The input "staged" is edited')]);
  });

  test("answers no query with the warehouse's rows for a step of its own", async () => {
    const box = await production();
    await box.byHand("create view mine as select * from total");
    const dev = await box.open(steps(2), { env: "dev" });
    await dev.run({ step: "daily" });
    for (const name of ["total", "staged"])
      await expect(dev.query(`select * from ${name}`)).rejects.toThrow("has yet to build");
    await dev.run();
    await expect(dev.query("select * from mine where v > $1", [0])).rejects.toThrow("through a view");
    expect(await dev.query("select v from total where v > $1 -- all", [0])).toEqual([{ v: 200 }]);
  });

  test("has a diff that names an edited export, and tables that the file no longer gives", async () => {
    const box = await production();
    await (await box.open(steps(2), { env: "dev" })).run();
    const out = exportFile({ ...steps().out.options, sql: "select v + 1 as v from {{ interval_rows('daily') }}" });
    const { ok, notes } = await (await box.open(steps(1, { out }), { env: "dev" })).diff();
    expect([ok, notes]).toEqual([
      false,
      [expect.stringContaining('"out" is new or edited'), expect.stringContaining("by another definition")],
    ]);
  });

  test("does not answer for a step by the schema that it has left, and has a diff that names a clash", async () => {
    const box = await production();
    await box.byHand("create table mine (n int)");
    const moved = table({ ...steps().total.options, schema: "other" });
    const dev = await box.open(steps(2, { total: moved, mine: table({ sql: "select 1 as n" }) }), { env: "dev" });
    await dev.run();
    await expect(total(dev)).rejects.toThrow("by its old name");
    expect(await values(dev, "select v from other.total")).toEqual([[200]]);
    await expect(dev.diff()).rejects.toMatchObject({ code: "foreign_table" });
  });

  test("makes a check that is new", async () => {
    const box = await production();
    const checks = { small: { sql: "select * from {{ this }} where v > 50", scope: "table" } };
    const report = await (
      await box.open(steps(1, { total: table({ ...steps().total.options, checks }) }), { env: "dev" })
    ).run();
    expect([report.ok, ran(report)]).toEqual([false, ["total"]]);
  });

  test("refuses what makes no sense there", async () => {
    const empty = await sandbox(engine);
    await expect((await empty.open(steps(), { env: "dev" })).run()).rejects.toMatchObject({ code: "no_base" });
    const box = await production();
    for (const env of ["a__b", "Dev", "../x", "pg_x", "", "a_", "x".repeat(31)])
      await expect(box.open(steps(), { env })).rejects.toMatchObject({ code: "bad_option" });
    const dev = await box.open(steps(2), { env: "dev" });
    await expect(dev.run({ rebuild: "kept" })).rejects.toThrow("no table of its own");
    await expect(dev.drop({ step: "x" })).rejects.toThrow("cannot be used with --env");
    await expect(dev.env({ drop: "deb" })).rejects.toMatchObject({
      hint: expect.stringContaining('Did you mean "dev"?'),
    });
  });
});

test("on PostgreSQL it neither drops nor shares a schema that only has a name like its own", async () => {
  const box = await sandbox("postgres");
  box.write(FILES);
  const placed = (schema, n) => steps(1, { [`t${n}`]: table({ sql: `select ${n} as n`, schema }) });
  await (await box.open(steps())).run();
  await (await box.open(placed("ann", 1), { env: "stg" })).run();
  const failureOf = (daybook) => daybook.run().then((report) => JSON.stringify(report.work), String);
  expect(await failureOf(await box.open(placed("stg__ann", 2)))).toContain("is an environment's");
  const real = await box.open(placed("stg__shop", 3));
  await real.run();
  expect(await failureOf(await box.open(placed("shop", 4), { env: "stg" }))).toContain("is no environment's");
  await box.byHand("create table stg__public.t (n int); create view mine as select * from stg__public.t");
  await expect(real.env({ drop: "stg" })).rejects.toThrow("The view mine reads the environment");
  await box.byHand("drop view mine");
  await real.env({ drop: "stg" });
  expect(await values(real, "select nspname::text from pg_namespace where nspname ~ '^stg'")).toEqual([["stg__shop"]]);
  expect(await values(real, "select n from stg__shop.t3")).toEqual([[3]]);
});
