// What an environment's own sources load, against what production has loaded.
import { files, model, pipeline, source, table, unique } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, NOW, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const FILES = days("id,v", { 1: ["1,10"], 2: ["2,20"], 3: ["3,30"] });
const COLUMNS = { id: "integer", v: "integer" };
const summed = (from) => table({ sql: `select sum(v)::integer as v from {{ ref('${from}') }} r` });
const total = async (daybook) => (await values(daybook, "select v from total"))[0][0];

onEachWarehouse("an environment", (engine) => {
  async function project(content = FILES) {
    const box = await sandbox(engine);
    box.write(content);
    const run = async (steps, options, request) => {
      const daybook = await box.open(steps, options);
      expect((await daybook.run(request)).ok).toBe(true);
      return total(daybook);
    };
    return { box, run };
  }

  test("and a diff show an edit of a table's file, and borrow the table where that file is absent", async () => {
    const { box, run } = await project({ "rates.csv": "id,v\n1,2\n" });
    const steps = { rates: table({ path: "rates.csv", columns: COLUMNS }), total: summed("rates") };
    await run(steps);
    box.write({ "rates.csv": "id,v\n1,30\n" });
    const real = await box.open(steps);
    expect((await real.diff()).steps.map(({ step }) => step)).toEqual(["rates", "total"]);
    expect([await run(steps, { env: "dev" }), await total(real)]).toEqual([30, 2]);
    box.remove("rates.csv");
    expect(await run(steps, { env: "dev" })).toBe(2);
  });

  test("does not pass over the removal of one of a table's files", async () => {
    const { box, run } = await project();
    const steps = { rates: table({ path: "in/*.csv", columns: COLUMNS }), total: summed("rates") };
    await run(steps);
    box.remove("in/2024-01-02.csv");
    expect(await run(steps, { env: "dev" })).toBe(40);
  });

  test("loads a history that is new, and says when an edit would give up rows", async () => {
    const { box, run } = await project({ ...FILES, "old.csv": "id,v\n0,700\n" });
    const steps = (options) => ({ raw: daySource(COLUMNS, options), total: summed("raw") });
    await run(steps());
    expect(await run(steps({ history: "old.csv" }), { env: "dev" })).toBe(760);
    const later = [steps({ start: "2024-01-02" }), { env: "later" }];
    expect(await run(...later)).toBe(50);
    expect((await (await box.open(...later)).diff()).notes).toEqual([
      '"raw" no longer loads in/2024-01-01.csv, so applying the edit needs --allow-loss.',
    ]);
  });

  test("has a diff that names a source which waits for an edited table", async () => {
    const { box, run } = await project();
    const steps = (total) => ({ raw: daySource(COLUMNS), total, after: daySource(COLUMNS, { dependsOn: ["total"] }) });
    await run(steps(summed("raw")));
    const { notes } = await (await box.open(steps(table({ sql: "select 1 as v" })))).diff();
    expect(notes).toEqual([expect.stringContaining('"after" waits for a table')]);
  });

  test("takes over the skips of a source that is edited", async () => {
    const { box, run } = await project(days("id,v", { 1: ["1,10"], 3: ["3,30"] }));
    const steps = (v) => ({ raw: daySource({ id: "integer", v }), total: summed("raw") });
    await (await box.open(steps("integer"))).skip({
      step: "raw",
      from: "2024-01-02",
      to: "2024-01-02",
      reason: "closed",
    });
    expect([await run(steps("integer")), await run(steps("bigint"), { env: "dev" })]).toEqual([40, 40]);
  });

  test("or a plain diff names a new check and a removed step, and its audit wants it to be there", async () => {
    const { box, run } = await project();
    await run({ raw: daySource(COLUMNS), total: summed("raw") });
    const steps = { raw: daySource(COLUMNS, { checks: { once: unique("id") } }) };
    const removed = expect.stringContaining('"total" is not in the file');
    expect((await (await box.open(steps)).diff()).notes).toEqual([expect.stringContaining("has a new check"), removed]);
    const dev = await box.open(steps, { env: "dev" });
    await expect(dev.audit()).rejects.toMatchObject({ code: "unknown_env" });
    await dev.run();
    expect((await dev.diff()).notes).toEqual([removed]);
  });

  test("gives up its own answers for production's, and asks again for each new request", async () => {
    const { box, run } = await project();
    let v = 1;
    const steps = (version, columns = COLUMNS) => ({
      asked: source({ read: () => [{ id: 1, v }], columns, version }),
      total: summed("asked"),
    });
    const wider = { ...COLUMNS, w: { type: "integer", optional: true } };
    await run(steps(1));
    expect(await run(steps(1, wider), { env: "dev" })).toBe(3);
    v = 2;
    expect(await run(steps(1, wider), { env: "dev" }, { refetch: true })).toBe(6);
    expect(await run(steps(1, wider), { env: "dev" })).toBe(6);
    const { notes } = await (await box.open(steps(1, wider), { env: "dev" })).diff();
    expect(notes).toEqual([expect.stringContaining('"asked" has read its origin afresh')]);
    v = 3;
    expect(await run(steps(2), { env: "dev" })).toBe(9);
    v = 10;
    expect(await run(steps(2), {}, { applyChanges: true })).toBe(30);
    expect(await run(steps(2, wider), { env: "dev" })).toBe(30);
  });

  test("follows production's extracts when only a var differs that its function does not read", async () => {
    const { run } = await project();
    let v = 1;
    const steps = { asked: source({ read: () => [{ id: 1, v }], columns: COLUMNS }), total: summed("asked") };
    const [real, dev] = [{ vars: { other: 1 } }, { vars: { other: 2 }, env: "dev" }];
    await run(steps, { ...real, now: "2024-01-02T00:05:00Z" });
    expect(await run(steps, dev)).toBe(3);
    v = 2;
    expect([await run(steps, real), await run(steps, dev)]).toEqual([5, 5]);
  });

  test("puts a file that it saw first where production then does", async () => {
    const { box, run } = await project({ "in/a.csv": "id,v\n1,10\n" });
    const steps = (v) => ({
      raw: files({ path: "in/*.csv", byArrival: true, columns: { id: "integer", v } }),
      total: table({ sql: "select extract(day from max(_interval_start))::integer as v from {{ ref('raw') }} r" }),
    });
    const later = { now: "2024-01-05T00:05:00Z" };
    await run(steps("integer"));
    box.write({ "in/b.csv": "id,v\n2,20\n" });
    expect(await run(steps("bigint"), { env: "dev" })).toBe(3);
    expect([await run(steps("integer"), later), await run(steps("bigint"), { env: "dev", ...later })]).toEqual([4, 4]);
  });

  test("does not take a checkout with no files for days with none", async () => {
    const { box, run } = await project();
    const steps = (checks) => ({ raw: daySource(COLUMNS, { optionalOn: "any", checks }), total: summed("raw") });
    await run(steps());
    box.remove("in");
    box.write({ "in/.gitkeep": "" });
    const { ok, work } = await (await box.open(steps({ once: unique("id") }), { env: "dev" })).run();
    expect([ok, work[0].state, work[0].error]).toEqual([
      false,
      "missing",
      expect.stringContaining("this checkout lacks"),
    ]);
  });

  test("has a diff that fails by a table's check, and names a source's that it cannot make", async () => {
    const { box, run } = await project();
    const steps = (id) => ({
      raw: daySource(COLUMNS),
      kept: model({
        sql: `select ${id} as id, v from {{ interval_rows('raw') }} r`,
        checks: { once: { scope: "table", sql: "select id from {{ this }} t group by 1 having count(*) > 1" } },
      }),
      other: daySource(COLUMNS, {
        checks: { known: "select id from {{ this }} t except select id from {{ interval_rows('kept') }} k" },
      }),
      total: summed("kept"),
    });
    await run(steps("id"));
    const dev = await box.open(steps("1"), { env: "dev" });
    expect((await dev.run()).ok).toBe(false);
    for (const daybook of [dev, await box.open(steps("1"))]) {
      const { ok, steps: found, notes } = await daybook.diff();
      expect([ok, found[0].error, notes]).toEqual([
        false,
        expect.stringContaining('The check "once" of "kept" fails'),
        [expect.stringContaining('The check "known" of "other"')],
      ]);
    }
  });

  test("with one pipeline chosen, builds the edited inputs in others, and does not answer for their readers", async () => {
    const { box } = await project();
    const open = (factor, options) => {
      const common = { timetable: "@daily", start: "2024-01-01" };
      const scaled = table({ sql: `select ${factor} * v as v from {{ ref('raw') }} r` });
      const all = [
        pipeline({ ...common, name: "a", steps: { raw: daySource(COLUMNS), scaled } }),
        pipeline({ ...common, name: "b", steps: { total: summed("a.scaled") } }),
      ];
      return box.openSource(all, { dir: box.dir, now: NOW, ...options });
    };
    await (await open(1)).run();
    const first = await open(2, { env: "dev", pipeline: "a" });
    await first.run();
    await expect(total(first)).rejects.toThrow("has yet to build");
    const second = await open(3, { env: "dev", pipeline: "b" });
    expect((await second.diff()).ok).toBe(false);
    await second.run();
    expect([await total(second), (await second.diff()).ok]).toEqual([180, true]);
  });
});
