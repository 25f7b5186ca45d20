// Quick steps share a commit, and that changes no outcome.
import { daily, model, pipeline, table, view } from "daybook";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { SHARED_COMMIT } from "../../src/engine/commit/shared.ts";
import { FatalError } from "../../src/errors.ts";
import { Transaction } from "../../src/ledger/transaction.ts";
import { PostgresTransfer } from "../../src/warehouses/postgres/transfer.ts";
import { sql as onServer, until } from "../support/processes.mjs";
import { brief, daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const plusOne = (from, options) => model({ sql: `select v + 1 as v from {{ interval_rows('${from}') }}`, ...options });
const STEPS = {
  raw: daySource({ v: "integer" }),
  a: plusOne("raw"),
  b: plusOne("a", { checks: { small: "select * from {{ this }} where v > 100" } }),
  c: plusOne("b"),
  total: table({ sql: "select cast(sum(v) as integer) as v from {{ ref('a') }}" }),
};

/** 1 January is loaded, and 2 January has come with a value. */
async function secondDay(engine, value, steps = STEPS, byHand = undefined) {
  const limits = { ...SHARED_COMMIT };
  Object.assign(SHARED_COMMIT, { mostMs: Number.POSITIVE_INFINITY });
  onTestFinished(() => void Object.assign(SHARED_COMMIT, limits));
  const box = await sandbox(engine);
  box.write(days("v", { 1: [0], 2: [value] }));
  if (byHand) await box.byHand(typeof byHand === "string" ? byHand : byHand(new URL(box.warehouse)));
  // No write may count as slow, however busy the machine is.
  const clock = vi.spyOn(performance, "now").mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  await (await box.open(steps, { now: "2024-01-02" })).run();
  const daybook = await box.open(steps, { now: "2024-01-03" });
  const commits = async () => Number((await values(daybook, "select version from _daybook.pipelines"))[0][0]);
  const before = await commits();
  return { box, daybook, commits: async () => (await commits()) - before };
}

onEachWarehouse("a shared commit", (engine) => {
  test("takes a new day through every step, and the log keeps their order", async () => {
    const { daybook, commits } = await secondDay(engine, 10);
    expect(brief((await daybook.run()).work)).toEqual(
      ["raw 01-02", "a 01-02", "b 01-02", "c 01-02", "total -"].map((line) => `${line} done`),
    );
    expect([
      await values(daybook, "select v from c order by 1"),
      await values(daybook, "select v from total"),
      await commits(),
    ]).toEqual([[[3], [13]], [[12]], 1]);
    expect((await daybook.logs({ limit: 5 })).attempts.map(({ step }) => step)).toEqual(Object.keys(STEPS));
  });

  test.each([
    ["itself", "current_timestamp", {}],
    ["through a view", "(select t from {{ ref('clock') }})", { clock: view({ sql: "select now() as t" }) }],
    [
      "through a function",
      "stamp()",
      {},
      engine === "duckdb"
        ? "create macro stamp() as now()"
        : "create function stamp() returns timestamptz language sql as 'select now()'",
    ],
    ["through another's view", "(select t from wall)", {}, "create view wall as select now() as t"],
  ])("leaves out a step that reads the clock %s", async (_, now, views, byHand) => {
    const { daybook } = await secondDay(
      engine,
      10,
      {
        raw: STEPS.raw,
        ...views,
        stamped: model({ sql: `select v, ${now} as valid_from from {{ interval_rows('raw') }}`, silence: ["clock"] }),
        valid: table({ sql: `select v from {{ ref('stamped') }} where valid_from < ${now}` }),
      },
      byHand,
    );
    await daybook.run();
    expect(await values(daybook, "select v from valid order by 1")).toEqual([[0], [10]]);
  });

  test("leaves out a step that draws from a sequence, which a failing neighbour would make it skip", async () => {
    const numbered = model({ sql: "select v, nextval('numbers') as n from {{ interval_rows('raw') }} r" });
    const checks = { small: "select * from {{ this }} t where v > 5" };
    const failing = model({ sql: "select v from {{ interval_rows('numbered') }} n", checks, retries: 0 });
    const { daybook } = await secondDay(engine, 10, { raw: STEPS.raw, numbered, failing }, "create sequence numbers");
    await daybook.run();
    expect(await values(daybook, "select n::integer from numbered order by 1")).toEqual([[1], [2]]);
  });

  test("is not made with --batch", async () => {
    const { daybook, commits } = await secondDay(engine, 10);
    await daybook.run({ batch: 1 });
    expect(await commits()).toBe(5);
  });

  test("is done again without a step that fails, and each attempt counts once", async () => {
    const { daybook } = await secondDay(engine, 500);
    expect(brief((await daybook.run()).work)).toEqual([
      "raw 01-02 done",
      "a 01-02 done",
      "b 01-02 failed",
      "c 01-02 blocked",
      "total - done",
    ]);
    expect([await values(daybook, "select v from a order by 1"), await values(daybook, "select v from b")]).toEqual([
      [[1], [501]],
      [[2]],
    ]);
    const { attempts } = await daybook.logs({ from: "2024-01-02", to: "2024-01-02" });
    expect(attempts.map(({ step, attempt, state }) => `${step} ${attempt} ${state}`)).toEqual([
      "raw 1 done",
      "a 1 done",
      "b 1 failed",
    ]);
  });

  test("that is stopped halfway leaves nothing, in the tables or in memory", async () => {
    const { daybook } = await secondDay(engine, 10);
    const [control, { settle }] = [new AbortController(), Transaction.prototype];
    const spy = vi.spyOn(Transaction.prototype, "settle").mockImplementation(function (id, entry) {
      settle.call(this, id, entry);
      if (id.name === "b") control.abort(new Error("stopped"));
    });
    await expect(daybook.run({ signal: control.signal }).finally(() => spy.mockRestore())).rejects.toThrow("stopped");
    expect([await values(daybook, "select v from raw"), brief((await daybook.plan()).work)[0]]).toEqual([
      [[0]],
      "raw 01-02 pending",
    ]);
    expect([(await daybook.run()).ok, await values(daybook, "select v from c order by 1")]).toEqual([
      true,
      [[3], [13]],
    ]);
  });
});

onEachWarehouse("a step that turns out to be slow", (engine) => {
  longTest("lets the steps before it commit, even if it never ends", async () => {
    const box = await sandbox(engine);
    box.write(days("v", { 1: [0], 2: [1_000_000] }));
    const series = (n) => (engine === "duckdb" ? `unnest(range(${n}))` : `generate_series(1, ${n})`);
    const rows = `(select ${series("v")} as i from {{ ref('raw') }})`;
    const steps = {
      raw: STEPS.raw,
      slow: table({ sql: `select max(md5(cast(a.i + b.i as text))) as m from ${rows} a, ${rows} b` }),
    };
    await (await box.open(steps, { now: "2024-01-02" })).run();
    const control = new AbortController();
    const onEvent = ({ type }) => type === "work" && control.abort(new Error("stopped"));
    const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps });
    const daybook = await box.openSource(spec, { dir: box.dir, now: "2024-01-03", onEvent });
    await expect(daybook.run({ signal: control.signal })).rejects.toThrow("stopped");
    expect(await values(daybook, "select v from raw order by 1")).toEqual([[0], [1_000_000]]);
  });
});

test("a fault that ends the command lets the steps before it commit", async () => {
  const { daybook } = await secondDay("duckdb", 10);
  const { settle } = Transaction.prototype;
  const spy = vi.spyOn(Transaction.prototype, "settle").mockImplementation(function (id, entry) {
    if (id.name === "b") throw new FatalError({ code: "no_rights", message: "No rights." });
    settle.call(this, id, entry);
  });
  await expect(daybook.run().finally(() => spy.mockRestore())).rejects.toThrow("No rights.");
  expect(await values(daybook, "select v from a order by 1")).toEqual([[1], [11]]);
});

describe.skipIf(!inject("postgres"))("on PostgreSQL, a step sees", () => {
  test("what a deferred trigger makes of the step before it", async () => {
    const { daybook, box } = await secondDay("postgres", 10);
    await box.byHand(`create function fix() returns trigger language plpgsql as $$begin update a set v = 50 where v = 11; return null; end$$;
      create constraint trigger late after insert on a initially deferred for each row execute function fix()`);
    await daybook.run();
    expect(await values(daybook, "select v from b order by 1")).toEqual([[2], [51]]);
  });

  test("no local setting of the step before it", async () => {
    const { daybook } = await secondDay("postgres", 10, {
      sets: model({ sql: "select set_config('timezone', 'Asia/Tokyo', true) as zone", silence: ["no-interval"] }),
      day: model({
        sql: "select cast(cast(timestamptz '2024-01-01 20:00Z' as date) as text) as d",
        silence: ["no-interval"],
      }),
    });
    await daybook.run();
    expect(await values(daybook, "select d from day")).toEqual([["2024-01-01"], ["2024-01-01"]]);
  });

  test("no setting of a trigger on the step before it", async () => {
    const sql =
      "select cast(cast(timestamptz '2024-01-01 20:00Z' as date) as text) as d from {{ interval_rows('raw') }} r";
    const shift = `create function shift() returns trigger language plpgsql as $$ begin set local timezone = 'Asia/Tokyo'; return null; end $$;
      create trigger shift after insert on raw execute function shift()`;
    const { box, daybook } = await secondDay("postgres", 10, { raw: STEPS.raw, day: model({ sql }) });
    await onServer(box.warehouse, shift);
    await daybook.run();
    expect(await values(daybook, "select distinct d from day")).toEqual([["2024-01-01"]]);
  });

  test("the step before it through a foreign table", async () => {
    const counted = table({ sql: "select cast(count(*) as integer) as n from far", dependsOn: ["raw"] });
    const loopBack = ({ hostname, port, pathname, username, password }) => `create extension postgres_fdw;
      create server own foreign data wrapper postgres_fdw options (host '${hostname}', port '${port}', dbname '${pathname.slice(1)}');
      create user mapping for current_user server own options (user '${username}', password '${password}');
      create foreign table far (v integer) server own options (table_name 'raw')`;
    const { daybook } = await secondDay("postgres", 10, { raw: STEPS.raw, counted }, loopBack);
    await daybook.run();
    expect(await values(daybook, "select n from counted")).toEqual([[2]]);
  });
});

longTest.skipIf(!inject("postgres"))(
  "a file that is read for longer than a transaction may idle loads alone",
  async () => {
    const box = await sandbox("postgres");
    box.write(days("id", { 1: [1] }));
    const steps = { raw: daySource({ id: "integer" }) };
    await (await box.open(steps, { now: "2024-01-02" })).run();
    box.write(days("id", { 2: [2] }));
    const { reader } = PostgresTransfer.prototype;
    const spy = vi.spyOn(PostgresTransfer.prototype, "reader").mockImplementationOnce(async function () {
      const idle =
        "select 1 from pg_stat_activity where datname = current_database() and state = 'idle in transaction'";
      expect(await onServer(box.warehouse, idle)).toHaveLength(1);
      await until(async () => (await onServer(box.warehouse, idle)).length === 0);
      return reader.call(this);
    });
    onTestFinished(() => spy.mockRestore());
    const daybook = await box.open(steps, { now: "2024-01-03" });
    expect([(await daybook.run()).ok, await values(daybook, "select id from raw order by 1")]).toEqual([
      true,
      [[1], [2]],
    ]);
    expect(spy.mock.settledResults[0].type).toBe("fulfilled");
  },
);
