import { existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { exportFile, http, mirror, pipeline, source, table, task } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { errorsOf } from "../support/mirroring.ts";
import { sql } from "../support/processes.mjs";
import { daySource, days, duck, httpServer, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";
import { NOT_OWNER, ran, SHOP, setEnv, shop } from "../support/two-warehouses.ts";

onEachWarehouse("a second warehouse", (engine) => {
  test("is refused, and with no side effects keeps its answers to itself", async () => {
    const { live, dev, api } = await shop(engine);
    await ran(live(2));
    await expect((await dev(4)).run()).rejects.toMatchObject(NOT_OWNER);
    expect(api.requests).toHaveLength(1);
    expect(await ran(dev(4), { sideEffects: false })).toBe("test test test");
    expect(await ran(live(4))).toBe("live live live");
  });

  test("replays with no flag", async () => {
    const { live, dev, api } = await shop(engine);
    await ran(live(3));
    expect([await ran(dev(3, { vars: { account: "live" } })), api.requests.length]).toEqual(["live live", 2]);
  });

  test("takes over with --adopt, asks again for what answered the other's request, and has the other refused", async () => {
    const { live, dev } = await shop(engine);
    await ran(dev(2));
    expect(await ran(live(3, { adopt: true }))).toBe("live live");
    await expect((await dev(4)).run()).rejects.toMatchObject(NOT_OWNER);
  });
});

describe("an owner", () => {
  test("that is deleted and made afresh is the same, and asks for nothing again", async () => {
    const { box, live, api } = await shop();
    await ran(live(3));
    rmSync(box.warehouse);
    expect([await ran(live(4)), api.requests.length]).toEqual(["live live live", 3]);
  });

  test.skipIf(!inject("postgres"))("on PostgreSQL is the same by another name", async () => {
    const { box, live, at } = await shop("postgres");
    await ran(live(2));
    const warehouse = box.warehouse.replace(/127\.0\.0\.1|localhost/, (host) =>
      host === "localhost" ? "127.0.0.1" : "localhost",
    );
    expect(warehouse).not.toBe(box.warehouse);
    const steps = { t: at("{{ var('account') }}") };
    const same = box.openSource(pipeline({ ...SHOP, vars: { account: "live" }, steps }), {
      dir: box.dir,
      warehouse,
      now: "2024-01-03",
    });
    expect(await ran(same)).toBe("live live");
  });

  test("keeps its exports and tasks, even where another's template gives the same names", async () => {
    const calls = [];
    const report = (name) =>
      exportFile({ sql: "select '{{ var('account') }}' as v, '{{ ds }}' as d", path: `out/${name}.csv` });
    const steps = { report: report("{{ ds }}"), tell: task({ run: ({ vars }) => calls.push(vars.account) }) };
    const { box, live, dev } = await shop("duckdb", () => steps);
    await (await live(3)).run();
    for (const own of [{ tell: steps.tell }, { report: report("{{ data_interval_end | ds }}") }])
      await expect((await dev(3, { steps: own })).run()).rejects.toMatchObject(NOT_OWNER);
    const fixed = exportFile({ sql: "select * from {{ ref('one') }}", path: "out/2024-01-02.csv" });
    for (const own of [fixed, report("2024-{{ ds[5:] }}")])
      expect(
        errorsOf(
          await (
            await dev(3, { steps: { one: table({ sql: "select 1 as v" }), [own === fixed ? "fixed" : "report"]: own } })
          ).run(),
        )[0],
      ).toContain("would overwrite");
    expect([box.read("out/2024-01-02.csv"), calls]).toEqual(["v,d\nlive,2024-01-02\n", ["live", "live"]]);
    expect((await (await dev(3, { steps: { report: report("mine-{{ ds }}") } })).run()).ok).toBe(true);
  });

  test("lets another take its answers only with the same environment values, or none", async () => {
    const { live, dev } = await shop("duckdb", (at) => ({ t: at("{{ env_var('ACCOUNT') }}") }));
    setEnv("ACCOUNT", "staging");
    await ran(dev(2));
    setEnv("ACCOUNT", "live");
    await expect((await live(2)).run()).rejects.toMatchObject(NOT_OWNER);
    expect(await ran(live(2, { adopt: true }))).toBe("live");

    setEnv("ACCOUNT", undefined);
    expect(await ran(dev(2))).toBe("live");
  });

  test.skipIf(!inject("postgres"))("does not adopt a chain that was read from another origin", async () => {
    const { live, dev } = await shop("duckdb", () => ({ t: mirror({ url: "{{ env_var('OPS') }}", table: "t" }) }));
    const useOrigin = async (name) => {
      const { warehouse } = await sandbox("postgres");
      await sql(warehouse, `create table t (v text primary key); insert into t values ('${name}')`);
      setEnv("OPS", warehouse);
    };
    await useOrigin("staging");
    await ran(dev(2));
    await useOrigin("live");
    for (const adopt of [false, true]) await expect((await live(2, { adopt })).run()).rejects.toMatchObject(NOT_OWNER);
  });
});

describe("an edited request", () => {
  const read = ({ vars }) => [{ v: vars.later ?? "none" }];
  test.each([
    ["a var", (at, v) => [at("{{ var('account') }}"), { account: v }]],
    ["a parameter whose name has a secret's in it", (at, v) => [at(`?token_symbol=${v}`)]],
    ["a var with a secret's name", (at, v) => [at("{{ var('api_key') }}"), { api_key: v }]],
    ["a var whose name is worked out", (at, v) => [at("{{ var('in_' ~ 'eu') }}"), { in_eu: v }]],
  ])("is asked again only by --apply-changes: %s", async (_, make) => {
    const { live, at } = await shop();
    const by = (v) => (([t, vars]) => live(2, { steps: { t }, vars }))(make(at, v));
    expect([
      await ran(by("a")),
      await ran(by("b")),
      await ran(by("b"), { rebuild: "t" }),
      await ran(by("b"), { applyChanges: true }),
    ]).toEqual(["a", "a", "a", "b"]);
  });

  test("may be a var that a function found absent", async () => {
    const { live } = await shop("duckdb", () => ({ t: source({ read, columns: { v: "text" } }) }));
    expect([await ran(live(2)), await ran(live(2, { vars: { later: "b" } }), { applyChanges: true })]).toEqual([
      "none",
      "b",
    ]);
  });

  test("may be a filter whose name ends as a secret's does", async () => {
    const { live, at, api } = await shop();
    for (const is of ["false", "true"])
      await ran(live(2, { steps: { t: at(`a?is_secret=${is}`) } }), { applyChanges: true });
    expect(api.requests).toHaveLength(2);
  });

  test("is not one with a new key", async () => {
    const { live, at, api } = await shop();
    for (const key of ["one", "two"])
      await ran(live(2, { steps: { t: at(`a?api_key=${key}`) } }), { applyChanges: true });
    expect(api.requests).toHaveLength(1);
  });

  test("keeps its extract beyond retention", async () => {
    const { live, at } = await shop();
    const by = (day, path) => live(day, { steps: { t: at(path, { retention: "P2D" }) } });
    await ran(by(3, "a"));
    expect(await ran(by(5, "b"), { applyChanges: true })).toMatch(/^a . b b$/);
  });
});

describe("extracts", () => {
  test("follow two renames, and do not pass to a new step of a dropped one's name", async () => {
    const { live, at, api } = await shop();
    await ran(live(2, { steps: { a: at("old") } }), {}, "a");
    await ran(live(2, { steps: { b: at("old", { was: "a" }) } }), {}, "b");
    expect(await ran(live(2, { steps: { t: at("old", { was: "b" }) } }), { rebuild: "t" })).toBe("old");
    expect(api.requests).toHaveLength(1);
    await (await live(2, { steps: { u: at("u") } })).drop({ step: "t" });
    expect(await ran(live(2, { steps: { t: at("new") } }))).toBe("new");
  });

  test("that were fetched apart are asked for again by a new owner with other vars", async () => {
    const { box, live } = await shop();
    await ran(live(2, { vars: { account: "test" } }), { sideEffects: false });
    rmSync(box.warehouse);
    expect(await ran(live(2))).toBe("live");
  });

  test("that were fetched apart are asked for again by a new owner with other environment values", async () => {
    const { box, live } = await shop("duckdb", (at) => ({ t: at("{{ env_var('ACCOUNT') }}") }));
    setEnv("ACCOUNT", "staging");
    await ran(live(2), { sideEffects: false });
    rmSync(box.warehouse);
    setEnv("ACCOUNT", "live");
    expect(await ran(live(2))).toBe("live");
  });

  test.skipIf(!inject("postgres"))(
    "of a mirror that were read apart from another origin are not taken in",
    async () => {
      const { box, live } = await shop("duckdb", () => ({ t: mirror({ url: "{{ env_var('OPS') }}", table: "t" }) }));
      for (const [name, sideEffects] of [
        ["staging", false],
        ["live", true],
      ]) {
        const { warehouse } = await sandbox("postgres");
        await sql(warehouse, `create table t (v text primary key); insert into t values ('${name}')`);
        setEnv("OPS", warehouse);
        expect(await ran(live(2), { sideEffects })).toBe(name);
        rmSync(box.warehouse);
      }
    },
  );

  test.each([
    ["process.env.ACCOUNT", "live"],
    ["(({ ACCOUNT: it } = process.env), it)", "live"],
    ['process.env["ACCOUNT"] ?? "live"', undefined],
  ])("of a function that goes by %s are not replayed with another value", async (expression, value) => {
    const box = await sandbox();
    box.write({
      "account.ts": `let it; export const account = ${expression};`,
      "pipeline.ts": `import { daily, pipeline, source } from "daybook"; import { account } from "./account.ts";
        export default pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps: {
          t: source({ columns: { v: "text" }, read: () => [{ v: account }] }) } });`,
    });
    const run = (ACCOUNT, ...flags) => box.start(["run", "--now", "2024-01-02", ...flags], { env: { ACCOUNT } }).done;
    await run("staging", "--warehouse", "dev.duckdb");
    expect((await run("staging", "--warehouse", "replay.duckdb")).code).toBe(0);
    expect((await run(value)).stderr).toContain("not_owner");
    await run(value, "--adopt");
    expect(await box.byHand("select v from t")).toEqual([{ v: "live" }]);
  });

  test("in a saveAs pass to a step that was theirs or asks the same, and to no other", async () => {
    const { live, at } = await shop();
    const saved = (path, options) => at(path, { saveAs: "saved/{{ ds }}.jsonl", ...options });
    await ran(live(2, { steps: { a: saved("old") } }), {}, "a");
    await expect((await live(2, { steps: { t: saved("new") } })).run()).rejects.toThrow('extracts of "a"');
    expect(await ran(live(2, { steps: { b: saved("old") } }), {}, "b")).toBe("old");
    expect(await ran(live(2, { steps: { t: saved("new", { was: "b" }) } }), { applyChanges: true })).toBe("new");
  });

  test("that the former owner fetched with its earlier vars are asked for again", async () => {
    const { dev, live } = await shop();
    await ran(dev(2));
    await ran(dev(3, { vars: { account: "live" } }));
    expect(await ran(live(3, { adopt: true }))).toBe("live live");
  });

  test("of a former owner are not replaced by an empty answer, until the loss is allowed", async () => {
    let answer = [{ v: "kept" }];
    const api = await httpServer(() => answer);
    const t = http({
      url: `${api.url}/?d={{ ds }}`,
      headers: { Authorization: "{{ env_var('KEY') }}" },
      columns: { v: "text" },
    });
    const { box, dev, live } = await shop("duckdb", () => ({ t }));
    setEnv("KEY", "the-old-key");
    await ran(dev(2));
    setEnv("KEY", "the-new-key");
    answer = [];
    const adopter = await live(2, { adopt: true });
    rmSync(resolve(box.dir, /remove (\S+) to load it/.exec(errorsOf(await adopter.run()).join())[1]));
    expect(await ran(adopter)).toBe("kept");
  });

  test("are not replayed where one variable is unset and another differs", async () => {
    const headers = { Authorization: "{{ env_var('KEY') }}" };
    const { dev, live } = await shop("duckdb", (at) => ({ t: at("{{ env_var('ACCOUNT') }}", { headers }) }));
    setEnv("KEY", "the-live-key");
    setEnv("ACCOUNT", "live");
    await ran(live(2));
    setEnv("KEY", undefined);
    setEnv("ACCOUNT", "staging");
    const outcome = await (await dev(2)).run({ sideEffects: false }).then(errorsOf, ({ message }) => [message]);
    expect(outcome).toEqual([expect.stringContaining("KEY")]);
  });

  test("in a saveAs are not taken for an interval of another timetable", async () => {
    const box = await sandbox();
    const steps = { t: source({ saveAs: "raw/{{ ds }}.jsonl", read: () => [{ v: "a day" }], columns: { v: "text" } }) };
    await ran(box.open(steps, { now: "2024-01-02" }));
    rmSync(box.warehouse);
    const weekly = await box.open(steps, { now: "2024-01-08", timetable: "0 0 * * 1" });
    expect(errorsOf(await weekly.run())).toEqual([expect.stringContaining("under another timetable")]);
  });

  test("are not saved for a day that has not ended by the real clock", async () => {
    const [box, api] = [await sandbox(), await httpServer(() => [])];
    const steps = { t: http({ url: `${api.url}/{{ ds }}`, columns: { v: "text" } }) };
    const report = await (await box.open(steps, { start: "2999-01-01", now: "2999-01-02" })).run();
    expect([report.work.map(({ state }) => state), api.requests]).toEqual([["waiting"], []]);
  });

  test("of two pipelines cannot share a path", async () => {
    const { box, at } = await shop();
    const each = (name) =>
      pipeline({ ...SHOP, name, schema: name, steps: { t: at(name, { saveAs: "saved/{{ ds }}.json" }) } });
    const running = box
      .openSource([each("eu"), each("us")], { dir: box.dir, now: "2024-01-02" })
      .then((daybook) => daybook.run());
    await expect(running).rejects.toMatchObject({ code: "same-path" });
    expect(existsSync(box.path("saved"))).toBe(false);
  });
});

test("--allow-loss reaches only the step that is named, and with none named refuses two", async () => {
  const box = await sandbox();
  const steps = Object.fromEntries(
    ["a", "b"].map((name) => [name, daySource({ v: "text" }, { path: `${name}/{{ ds }}.csv` })]),
  );
  box.write({ "a/2024-01-01.csv": "v\n1\n", "b/2024-01-01.csv": "v\n2\n" });
  const daybook = await box.open(steps, { now: "2024-01-02" });
  await daybook.run();
  box.write({ "a/2024-01-01.csv": "v\n", "b/2024-01-01.csv": "v\n" });
  const left = () => values(daybook, "select v from a union all select v from b order by 1");
  await expect(daybook.run({ allowLoss: true })).rejects.toMatchObject({ code: "loss_unnamed" });
  expect(await left()).toEqual([["1"], ["2"]]);
  expect([(await daybook.run({ allowLoss: true, rebuild: "a" })).ok, await left()]).toEqual([false, [["2"]]]);
  expect([(await daybook.run({ allowLoss: true })).ok, await left()]).toEqual([true, []]);
});

test("drop leaves a table of its step's name that another has made since", async () => {
  const box = await sandbox();
  await (await box.open({ t: table({ sql: "select 1 as v" }) })).run();
  await box.byHand("drop table t; create table t as select 2 as v");
  const daybook = await box.open({ u: table({ sql: "select 1 as v" }) });
  expect([(await daybook.drop({ step: "t" })).left, await values(daybook, "select v from t")]).toEqual([
    "main.t",
    [[2]],
  ]);
});

test("--publish copies only its steps' tables, with views that work, and not over another warehouse's copy", async () => {
  const box = await sandbox();
  box.write({
    ...days("id,v", { 1: ["1,a"], 2: ["1,b"] }),
    "pipeline.ts": `import { daily, files, model, pipeline, view } from "daybook";
      export default pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps: {
        landed: files({ path: "in/{{ ds }}.csv", columns: { id: "integer", v: "text" } }),
        kept: model({ sql: "select * from {{ interval_rows('landed') }}", key: "id" }),
        past: view({ sql: "select v from {{ versions('kept') }}" }) } });`,
  });
  const run = (...flags) => box.cli("run", "--now", "2024-01-03", ...flags);
  await run();
  await box.byHand("create table salaries as select 1 as n");
  expect((await run("--publish", "copy.duckdb")).code).toBe(0);
  const read = async (text) => (await duck(text, box.path("copy.duckdb"))).flatMap(Object.values);
  expect(await read("select table_name from information_schema.tables order by 1")).toEqual(["kept", "landed", "past"]);
  expect(await read("select v from past order by 1")).toEqual(["a", "b"]);
  const other = (...flags) => run("--publish", "copy.duckdb", "--warehouse", "dev.duckdb", ...flags);
  for (const flags of [[], ["--no-side-effects"]]) expect((await other(...flags)).stderr).toContain("not_owner");
  expect((await other("--adopt")).code).toBe(0);
});
