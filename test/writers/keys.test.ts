import { model } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const steps = (options) => ({
  raw: daySource({ k: "text", version: "integer", note: "text" }),
  t: model({ sql: "select * from {{ interval_rows('raw') }}", key: "k", accountsFor: "raw", ...options }),
});
const WAYS = [{ batch: 1 }, {}, { order: "newest", batch: 1 }];

onEachWarehouse("keys", (engine) => {
  async function load(byDay, options, way) {
    const box = await sandbox(engine);
    box.write(days("k,version,note", { 1: [], 2: [], 3: [], ...byDay }));
    const daybook = await box.open(steps(options));
    return {
      box,
      daybook,
      report: await daybook.run(way),
      rows: () => values(daybook, "select k, version, note from t order by k nulls last"),
    };
  }

  test.each(WAYS)("the row kept depends on the data, not on running %j", async (way) => {
    const { rows, daybook } = await load(
      {
        1: ["a,1,old", "b,5,high", "c,,null", ",1,x", "d,1,same"],
        2: ["a,2,new", "b,4,low", "c,0,some", ",2,y", "d,1,later", "d,1,later"],
      },
      { keep: { highest: "version" } },
      way,
    );
    expect(await rows()).toEqual([
      ["a", 2, "new"],
      ["b", 5, "high"],
      ["c", 0, "some"],
      ["d", 1, "later"],
      [null, 2, "y"],
    ]);
    expect((await daybook.audit()).steps[1]).toMatchObject({
      arrived: 5,
      loaded: 5,
      lost: 0,
      duplicated: 0,
      unexpected: 0,
    });
  });

  test.each(WAYS)("rows that differ and tie fail their interval alone, running %j", async (way) => {
    const { report, rows } = await load({ 1: ["a,1,x", "a,1,y"], 2: ["a,2,z"] }, { keep: { highest: "version" } }, way);
    expect(brief(report.work.filter(({ state }) => state !== "done"))).toEqual(["t 01-01 failed"]);
    expect(report.work.find(({ error }) => error).error).toMatch(
      /key \(k=a\).*\(note=[xy]\) and \(note=[xy]\).*ties: "any"/,
    );
    expect(await rows()).toEqual([["a", 2, "z"]]);
  });

  test('ties: "any" lets content decide, whatever the order in the file', async () => {
    for (const lines of [
      ["a,1,x", "a,1,y"],
      ["a,1,y", "a,1,x"],
    ])
      expect(await (await load({ 1: lines }, { ties: "any" })).rows()).toEqual([["a", 1, "x"]]);
  });

  test("when a correction withdraws the kept row, the next best comes back", async () => {
    const { box, daybook, rows } = await load(
      { 1: ["a,1,first"], 2: ["a,2,second"], 3: ["a,3,third", "b,1,only"] },
      {},
    );
    box.write(days("k,version,note", { 3: ["c,1,other"] }));
    await daybook.run();
    expect(await rows()).toEqual([
      ["a", 2, "second"],
      ["c", 1, "other"],
    ]);
  });

  test("a filter that drops keys fails the run and the audit, which names a key and its file", async () => {
    const { report, daybook } = await load(
      { 1: ["a,1,x"], 2: ["b,1,", "c,1,y"] },
      { sql: "select * from {{ interval_rows('raw') }} where note is not null" },
    );
    expect(report.work.every(({ state }) => state === "done")).toBe(true);
    expect(report).toMatchObject({
      ok: false,
      audit: { steps: [{ lost: 0 }, { arrived: 3, lost: 1, losses: [{ start: "2024-01-02T00:00:00Z", lost: 1 }] }] },
    });
    expect(await daybook.audit()).toMatchObject({
      ok: false,
      steps: [{}, { lostSample: [{ key: "b", file: "in/2024-01-02.csv" }] }],
    });
  });

  test("later runs go on failing, and status warns, until the lost rows load", async () => {
    const filtered = { sql: "select * from {{ interval_rows('raw') }} where note is not null" };
    const { box, daybook } = await load({ 1: ["a,1,x"], 2: ["b,1,", "c,1,y"] }, filtered);
    expect(await daybook.run()).toMatchObject({ ok: false, work: [], audit: { steps: [{ step: "t", lost: 1 }] } });
    expect((await daybook.status()).warnings).toEqual([expect.stringContaining('"t" still lacks 1 row')]);
    expect((await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true })).ok).toBe(true);
    box.write(days("k,version,note", { 3: ["b,2,again"] }));
    expect([(await daybook.run()).ok, (await daybook.status()).warnings]).toEqual([true, []]);
  });

  test("a withdrawn key that also arrived in an untouched interval is counted as lost", async () => {
    const filtered = { sql: "select * from {{ interval_rows('raw') }} where note is not null" };
    const { box, daybook, report } = await load({ 1: ["a,1,"], 3: ["a,2,x"] }, filtered);
    box.write(days("k,version,note", { 3: ["b,2,x"] }));
    expect([report.ok, (await daybook.run()).audit.steps[1].losses]).toMatchObject([
      true,
      [{ start: "2024-01-01T00:00:00Z", lost: 1 }],
    ]);
  });

  test("a key's old row is found whoever wrote it: a long backfill, another command, or a rebuild", async () => {
    const box = await sandbox(engine);
    const byDay = { 1: ["a,1,"], 2: [",2,"], 3: ["c,3,"], 4: ["d,4,"], 5: ["d,5,", "a,5,", ",5,"] };
    box.write(days("k,version,note", { ...byDay, 6: ["e,6,"], 7: ["e,7,"], 8: ["f,8,", "f,8,tie"], 9: ["c,9,"] }));
    const [one, other] = [
      await box.open(steps(), { now: "2024-01-10" }),
      await box.open(steps(), { now: "2024-01-10" }),
    ];
    const backfill = (daybook, from, to, more) =>
      daybook.backfill({ from: `2024-01-0${from}`, to: `2024-01-0${to}`, batch: 1, ...more });
    await backfill(one, 1, 5);
    await backfill(other, 6, 6);
    expect((await backfill(one, 7, 9)).ok).toBe(false);
    const rows = () => values(one, "select k, version from t order by k nulls last");
    expect(await rows()).toEqual(Object.entries({ a: 5, c: 9, d: 5, e: 7 }).concat([[null, 5]]));

    box.write(days("k,version,note", { 8: ["f,8,"], 1: ["g,1,"] }));
    await backfill(one, 1, 8, { rebuild: "t" });
    box.write(days("k,version,note", { 9: ["g,9,", "f,9,"] }));
    await one.run();
    expect(await rows()).toEqual(Object.entries({ a: 5, c: 3, d: 5, e: 7, f: 9, g: 9 }).concat([[null, 5]]));
  });

  test("a derived key is accounted for by its SQL", async () => {
    const options = {
      sql: "select upper(k) as k, version, note from {{ interval_rows('raw') }}",
      accountsFor: { step: "raw", key: "upper(k)" },
    };
    const { daybook } = await load({ 1: ["a,1,x"], 2: ["A,2,y"] }, options);
    expect(await daybook.audit()).toMatchObject({ ok: true, steps: [{ arrived: 2 }, { arrived: 1, loaded: 1 }] });
  });

  test.each([
    "select k, count(*) as n, min(version) as low from {{ interval_rows('raw') }} r where r.version > 1 group by k having count(*) > 0",
    "select distinct k from {{ interval_rows('raw') }}",
    "select count(*) as n from {{ interval_rows('raw') }} where version > 2",
    "select k, row_number() over (order by k, version) as place from {{ interval_rows('raw') }} order by place limit 1",
  ])("one commit for many intervals gives the rows of one for each: %s", async (sql) => {
    const tables = [];
    for (const batch of [1, 100]) {
      const box = await sandbox(engine);
      box.write(
        days("k,version,note", {
          1: ["a,2,", "a,3,", "b,1,"],
          2: [],
          3: ["a,1,"],
          4: ["b,2,", ",4,"],
          5: ["a,2,", "a,3,"],
        }),
      );
      const daybook = await box.open({ raw: steps().raw, t: model({ sql }) }, { now: "2024-01-06" });
      expect((await daybook.run({ batch })).ok).toBe(true);
      tables.push((await daybook.query("select * from t")).map((row) => JSON.stringify(row)).sort());
    }
    expect(tables[1]).toEqual(tables[0]);
    expect(tables[0].length).toBeGreaterThan(3);
  });
});

test.each(WAYS)("a key compares as it is stored, whatever collation its SQL gave it, running %j", async (way) => {
  const box = await sandbox();
  box.write(days("k,version,note", { 1: ["a,1,"], 2: ["A,2,"], 3: ["b,3,", "B,4,"] }));
  const sql = "select k collate nocase as k, version from {{ interval_rows('raw') }}";
  const daybook = await box.open(steps({ sql }));
  expect((await daybook.run(way)).ok).toBe(true);
  expect((await values(daybook, "select k from t order by version")).flat()).toEqual(["a", "A", "b", "B"]);
});

longTest("a loss that a command did not live to count fails the next one", async () => {
  const box = await sandbox();
  box.write({
    ...days("k", { 1: ["a", "b"] }),
    "pipeline.ts": `import { daily, files, model, pipeline, task } from "daybook";
      export default pipeline({ name: "p", timetable: daily(), start: "2024-01-01", end: "2024-01-01", steps: {
        raw: files({ path: "in/{{ ds }}.csv", columns: { k: "text" } }),
        t: model({ sql: "select * from {{ interval_rows('raw') }} where k = 'a'", key: "k", accountsFor: "raw" }),
        last: task({ dependsOn: ["t"], run: () => void (process.env.DIE && process.kill(process.pid, "SIGKILL")) }),
      } });`,
  });
  expect((await box.start(["run"], { env: { DIE: "1" } }).done).signal).toBe("SIGKILL");
  expect(await box.cli("run", "--json")).toMatchObject({
    code: 1,
    json: { audit: { steps: [{ step: "t", lost: 1 }] } },
  });
});
