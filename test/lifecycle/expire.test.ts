import { existsSync, readdirSync } from "node:fs";
import { exportFile, files, mirror, model, monthly, pipeline, source, table, task, view } from "daybook";
import { expect, test } from "vitest";
import { dayOf, errorsOf } from "../support/mirroring.ts";
import { brief, daySource, days, onEveryWarehouse, sandbox, values, visibleIn } from "../support/sandbox.ts";
import { SHOP } from "../support/two-warehouses.ts";

const COUNT = "select count(*) as n from {{ interval_rows('events') }}";
const COUNTS = "select n from counts order by _interval_start";
const EXTRACTS = ".daybook/extracts/p/events";

/** A source with as many rows each day as the day's number, and a count of them. */
async function counted(engine = "duckdb") {
  const box = await sandbox(engine);
  const asked = [];
  const read = ({ ds }) => {
    asked.push(ds);
    return Array.from({ length: Number(ds.slice(-2)) }, (_, id) => ({ id, on: ds }));
  };
  const stepsFor = (expire) => ({
    events: source({ columns: { id: "integer", on: "date" }, read, expire }),
    counts: model({ sql: COUNT }),
  });
  const open = (day, expire, steps = {}, own = {}) =>
    box.open({ ...stepsFor(expire), ...steps }, { now: dayOf(day), ...own });
  return { box, asked, open, stepsFor };
}

const rowsIn = async (daybook) => (await values(daybook, "select count(*) from events"))[0][0];

onEveryWarehouse("expire", (engine) => {
  test("a backlog is loaded and summed, and then its rows and extracts go", async () => {
    const { box, asked, open } = await counted(engine);
    const kept = { kept: table({ sql: "select count(*) as n from {{ ref('events') }}", overRetained: true }) };
    const daybook = await open(6, "P2D", kept);
    const report = await daybook.run();
    expect([report.ok, ...brief(report.work.filter(({ state }) => state === "expired"))]).toEqual([
      true,
      "events 01-01 expired",
      "events 01-02 expired",
      "events 01-03 expired",
    ]);
    const check = async () => {
      expect([await rowsIn(daybook), await values(daybook, "select n from kept")]).toEqual([9, [[9]]]);
      expect((await values(daybook, COUNTS)).flat()).toEqual([1, 2, 3, 4, 5]);
      expect(await daybook.audit()).toMatchObject({ ok: true, notes: [], steps: [{ arrived: 9, lost: 0 }] });
      expect((await daybook.status()).warnings).toEqual([]);
      expect((await daybook.plan()).work).toEqual([]);
    };
    await check();
    expect(visibleIn(box.path(EXTRACTS))).toHaveLength(2);
    expect(errorsOf(await daybook.run({ rebuild: ["events", "counts"] }))).toEqual([]);
    await check();
    expect(asked).toHaveLength(5);
    await expect(daybook.reopen({ step: "counts", from: dayOf(1), to: dayOf(1) })).rejects.toThrow(/have expired/);
  });

  test("a mirror gives up only the versions that have ended, and its chain shortens", async () => {
    const box = await sandbox(engine);
    let rows = [];
    const steps = {
      users: mirror({ key: "id", columns: { id: "integer", plan: "text" }, read: () => rows, expire: "P2D" }),
      past: table({ sql: "select * from {{ versions('users') }}", overRetained: true }),
      pro: model({ sql: "select count(*) as n from {{ rows_as_of('users') }} where plan = 'pro'" }),
    };
    const plans = [
      ["free", "pro", "free"],
      ["pro", "pro"],
      ["pro", "pro"],
      ["pro", "team"],
      ["pro", "team"],
      ["free", "team"],
      ["free", "team"],
    ];
    let daybook = null;
    for (const [at, own] of plans.entries()) {
      rows = own.map((plan, id) => ({ id, plan }));
      daybook = await box.open(steps, { now: dayOf(at + 2) });
      expect(errorsOf(await daybook.run())).toEqual([]);
    }
    const check = async () => {
      expect(
        (await values(daybook, "select id, plan, _valid_from from past order by 1, 3")).map(
          ([id, plan, from]) => `${id} ${plan} ${from.slice(8, 10)}`,
        ),
      ).toEqual(["0 pro 02", "0 free 06", "1 team 04"]);
      expect((await values(daybook, "select n from pro order by _interval_start")).flat()).toEqual([
        1, 2, 2, 1, 1, 0, 0,
      ]);
      expect(await daybook.audit()).toMatchObject({ ok: true, notes: [] });
    };
    await check();
    expect(
      readdirSync(box.path(".daybook/extracts/p/users/chain")).filter((name) => name.includes("copy")),
    ).toHaveLength(5);
    expect(errorsOf(await daybook.run({ rebuild: ["users", "pro", "past"] }))).toEqual([]);
    await check();
  });
});

test("a fresh warehouse has the same tables, asks for nothing that has expired, and leaves its exports", async () => {
  const { box, asked, open } = await counted();
  const ran = [];
  const outside = {
    out: exportFile({ path: "out/{{ ds }}.csv", sql: COUNT }),
    tell: task({ dependsOn: ["events"], run: ({ ds }) => void ran.push(ds) }),
  };
  const first = await open(6, "P2D", outside);
  await first.run();
  await first.close();
  expect([ran.length, box.read("out/2024-01-01.csv")]).toEqual([5, "n\n1\n"]);
  box.remove("warehouse.duckdb");
  const daybook = await open(6, undefined, outside);
  expect((await daybook.run()).ok).toBe(true);
  expect([await rowsIn(daybook), (await values(daybook, COUNTS)).flat()]).toEqual([9, [1, 2, 3, 4, 5]]);
  expect([asked.length, ran.length, box.read("out/2024-01-01.csv")]).toEqual([5, 7, "n\n1\n"]);
});

test("to add or shorten it takes --apply-changes, and plan shows what is about to go", async () => {
  const { box, open } = await counted();
  await (await open(6)).run();
  const added = await open(6, "P4D");
  expect((await added.run()).notes[0]).toMatch(/removes nothing more until a run with --apply-changes/);
  expect([await rowsIn(added), (await added.plan()).work]).toEqual([15, []]);
  expect((await added.plan({ applyChanges: true })).work).toMatchObject([
    { start: "2024-01-01T00:00:00Z", reason: expect.stringMatching(/^it expires/) },
  ]);
  await added.run({ applyChanges: true });
  const shorter = await open(7, "P1D");
  await shorter.run();
  expect(await rowsIn(shorter)).toBe(3 + 4 + 5 + 6);
  for (const daybook of [added, shorter]) await daybook.close();
  box.remove("warehouse.duckdb");
  const fresh = await open(7, "P1D");
  await fresh.run();
  expect(await rowsIn(fresh)).toBe(3 + 4 + 5 + 6);
});

test("nothing expires ahead of the clock, in an environment, or where another is the owner", async () => {
  const { box, open, stepsFor } = await counted();
  await (await open(3, "P2D")).run();
  const today = new Date().toISOString().slice(0, 10);
  for (const [own, flags] of [
    [{ now: `${Number(today.slice(0, 4)) + 1}-01-01`, end: dayOf(2) }],
    [{ env: "dev" }],
    [{}, { sideEffects: false }],
  ])
    expect(
      (await (await open(6, "P2D", { more: model({ sql: COUNT }) }, own)).run(flags)).work.filter(
        ({ state }) => state === "expired",
      ),
    ).toEqual([]);
  const other = await box.openSource(pipeline({ ...SHOP, end: dayOf(2), steps: stepsFor("P2D") }), {
    dir: box.dir,
    warehouse: box.path("other.duckdb"),
    now: dayOf(9),
  });
  expect((await other.run()).notes.join()).toMatch(/nothing expires here, as the records belong to/);
  expect([await rowsIn(other), existsSync(box.path(`${EXTRACTS}/20240101T000000Z_20240102T000000Z.jsonl`))]).toEqual([
    3,
    true,
  ]);
});

test.each([
  [
    "failed",
    { sql: `${COUNT} having count(*) > 0`, checks: { never: "select 1 from {{ this }} where n = 1" } },
    /"counts" is failed for 2024-01-01/,
  ],
  ["outdated", { sql: `${COUNT} where id >= 0` }, /"counts" is outdated for 2024-01-01/],
  ["not due", { sql: COUNT, timetable: monthly() }, /"counts" for 2024-01-01 needs it, and is not due yet/],
])("nothing expires under a reader that is %s", async (state, options, why) => {
  const { open } = await counted();
  await (await open(3, "P2D", state === "outdated" ? {} : { counts: model(options) })).run();
  const daybook = await open(4, "P2D", { counts: model(options) });
  expect((await daybook.run()).notes.join()).toMatch(why);
  expect(await rowsIn(daybook)).toBe(6);
});

test("late rows seal the days that they belong to, and a later one is counted", async () => {
  const box = await sandbox();
  box.write(days("on", { 1: ["2024-01-01", "2024-01-04", "2023-06-01"], 2: ["2024-01-01"], 6: ["2024-01-01"] }));
  const steps = {
    events: daySource({ on: "date" }, { expire: "P1D", optionalOn: "any" }),
    staged: view({ sql: "select \"on\" as day from {{ ref('events') }}" }),
    counts: model({ sql: "select count(*) as n from {{ interval_rows('staged', by='day') }}" }),
  };
  const run = async (day) => {
    const daybook = await box.open(steps, { now: dayOf(day) });
    const { notes } = await daybook.run();
    const found = [notes.join(), await rowsIn(daybook), (await values(daybook, COUNTS)).join(" ")];
    await daybook.close();
    return found;
  };
  expect(await run(4)).toEqual([expect.stringMatching(/for 2024-01-04 needs it, and is not due yet/), 3, "1 2 0 0"]);
  expect(await run(5)).toEqual([expect.stringMatching(/came ahead of their time/), 3, "1 2 0 0 1"]);
  expect((await run(6)).slice(1)).toEqual([0, "1 2 0 0 1 0"]);
  expect(await run(7)).toEqual([
    expect.stringMatching(/for 2024-01-01 1 changed row has reached it since/),
    1,
    "1 2 0 0 1 0 0",
  ]);
  box.remove("warehouse.duckdb");
  expect((await run(7)).slice(1)).toEqual([1, "1 2 0 0 1 0 0"]);
  expect(visibleIn(box.path("in"))).toHaveLength(3);
});

test("a keyed reader keeps its keys, and audit takes none for a stray", async () => {
  const { open } = await counted();
  const latest = model({
    sql: "select id + 100 * day(\"on\") as k from {{ interval_rows('events') }}",
    key: "k",
    accountsFor: { step: "events", key: 'id + 100 * day("on")' },
  });
  const daybook = await open(6, "P2D", { latest });
  expect((await daybook.run()).ok).toBe(true);
  expect([await values(daybook, "select count(*) from latest"), (await daybook.audit()).ok]).toEqual([[[15]], true]);
  expect((await daybook.verify({ from: dayOf(1), to: dayOf(5), shrink: false })).ok).toBe(true);
});

test("a reader of all of it must say that it shrinks, and a new reader of its past is blocked", async () => {
  const { open } = await counted();
  const all = "select * from {{ ref('events') }}";
  for (const steps of [
    { t: table({ sql: all }) },
    { v: view({ sql: all }), t: table({ sql: "select * from {{ ref('v') }}" }) },
    { t: model({ sql: "select * from {{ rows_as_of('events') }}" }) },
    {
      t: table({ sql: all, overRetained: true }),
      out: exportFile({ path: "{{ ds }}.csv", sql: "select * from {{ interval_rows('t', by='on') }}" }),
    },
    {
      t: table({ sql: all, overRetained: true }),
      m: model({ sql: "select * from {{ interval_rows('t', by='on') }}" }),
    },
  ])
    await expect(open(6, "P2D", steps)).rejects.toMatchObject({ code: "over_retained" });
  await (await open(6, "P2D")).run();
  const late = await (await open(6, "P2D", { more: model({ sql: COUNT }) })).run();
  expect(brief(late.work).sort()).toEqual(
    ["01 blocked", "02 blocked", "03 blocked", "04 done", "05 done"].map((each) => `more 01-${each}`),
  );
  expect((await (await open(6, undefined, { t: table({ sql: all }) })).run()).work).toMatchObject([
    { step: "t", state: "blocked" },
  ]);
});

test("a source that asks about its rows keeps its answers", async () => {
  const { box, open } = await counted();
  const details = source({
    forEach: "select id from {{ interval_rows('events') }}",
    columns: { id: "integer" },
    read: ({ item }) => [item],
  });
  for (const flags of [{}, { refetch: true, step: "details" }, {}]) {
    const daybook = await open(6, "P2D", { details });
    expect(errorsOf(await daybook.run(flags))).toEqual([]);
    expect(await values(daybook, "select count(*) from details")).toEqual([[15]]);
    await daybook.close();
    if (flags.refetch) box.remove("warehouse.duckdb");
  }
});

test("the saved copies of deliveries go, and the user's own file stays", async () => {
  const box = await sandbox();
  const events = files({
    path: "in/*.csv",
    byArrival: true,
    reusedNames: "delivery",
    columns: { id: "integer" },
    expire: "P1D",
  });
  let daybook = null;
  for (const day of [2, 3, 4]) {
    box.write({ "in/export.csv": `id\n${day}\n` });
    daybook = await box.open({ events }, { now: dayOf(day) });
    expect(errorsOf(await daybook.run())).toEqual([]);
  }
  expect([await values(daybook, "select id from events"), box.read("in/export.csv")]).toEqual([[[4]], "id\n4\n"]);
  expect(visibleIn(box.path(`${EXTRACTS}/arrivals/files`))).toHaveLength(1);
});

onEveryWarehouse("expire with a key", (engine) => {
  test("a row that lost to an expired one, or was deleted by it, does not come back", async () => {
    const box = await sandbox(engine);
    box.write(days("id,v,op", { 1: ["1,9,U", "2,9,D", "3,1,U"], 3: ["1,5,U", "2,5,U", "3,2,U", "4,1,U"] }));
    const steps = {
      events: daySource({ id: "integer", v: "integer", op: "text" }, { optionalOn: "any" }),
      latest: model({
        sql: "select * from {{ interval_rows('events') }}",
        key: "id",
        keep: { highest: "v" },
        deletedWhen: "op = 'D'",
        accountsFor: "events",
        expire: "P2D",
      }),
    };
    const daybook = await box.open(steps, { now: dayOf(4) });
    for (const flags of [{}, { rebuild: "latest" }]) {
      expect(await daybook.run(flags)).toMatchObject({ ok: true });
      expect([await values(daybook, "select id, v from latest order by 1"), (await daybook.audit()).ok]).toEqual([
        [
          [3, 2],
          [4, 1],
        ],
        true,
      ]);
    }
  });
});

test("a snapshot keeps its latest dump, however old", async () => {
  const box = await sandbox();
  box.write(days("id", { 1: [1, 2], 2: [2, 3] }));
  const dumps = model({ sql: "select * from {{ interval_rows('events') }}", key: "id", snapshot: true, expire: "P1D" });
  const daybook = await box.open(
    { events: daySource({ id: "integer" }, { optionalOn: "any" }), dumps },
    { now: dayOf(9) },
  );
  expect(brief((await daybook.run()).work.filter(({ state }) => state === "expired"))).toEqual(["dumps 01-01 expired"]);
  expect(await values(daybook, "select id from dumps order by 1")).toEqual([[2], [3]]);
});

test.each([
  [undefined, { "in/a.csv": "id\n7\n8\n" }, /a.csv has new bytes/],
  ["correction", { "in/a.csv": "id\n7\n8\n" }, /a.csv has new bytes/],
  ["delivery", { "in/a.csv": "id\n1\n2\n8\n" }, /a.csv has new bytes/],
  [undefined, { "in/b.csv": "id\n1\n2\n" }, /same bytes/],
  [undefined, { "in/a.csv": "id\n1\n2\n" }, /^$/],
  ["delivery", { "in/a.csv": "id\n1\n2\n" }, /^$/],
])("an expired arrival is still known, with reusedNames %s and %j", async (reusedNames, later, error) => {
  const box = await sandbox();
  const events = files({ path: "in/*.csv", byArrival: true, reusedNames, columns: { id: "integer" }, expire: "P1D" });
  box.write({ "in/a.csv": "id\n1\n2\n" });
  for (const day of [2, 4]) await (await box.open({ events }, { now: dayOf(day) })).run();
  box.write(later);
  const daybook = await box.open({ events }, { now: dayOf(5) });
  expect([errorsOf(await daybook.run()).join(), await rowsIn(daybook)]).toEqual([expect.stringMatching(error), 0]);
});

test("a reader in a pipeline that is left out holds it back, though it has never run", async () => {
  const { box, stepsFor } = await counted();
  const other = pipeline({ ...SHOP, name: "q", steps: { more: model({ sql: COUNT.replace("events", "p.events") }) } });
  const open = (options) =>
    box.openSource([pipeline({ ...SHOP, steps: stepsFor("P2D") }), other], { dir: box.dir, now: dayOf(6), ...options });
  expect((await (await open({ pipeline: "p" })).run()).notes.join()).toMatch(
    /"q.more" reads it, and is not part of this command/,
  );
  const daybook = await open();
  await daybook.run();
  expect([await rowsIn(daybook), await values(daybook, "select sum(n) from more")]).toEqual([9, [[15]]]);
});
