// `run` fetches side by side whatever does not depend on each other.

import { setTimeout as sleep } from "node:timers/promises";
import { daily, database, exportFile, http, model, pipeline, source, table, task } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { sql } from "../support/processes.mjs";
import { brief, httpServer, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const ONE_DAY = { now: "2024-01-02" };
const from = (read, options) => source({ read, columns: { v: "integer" }, timeout: "PT30S", ...options });
const INDEPENDENT = { independent: true };

/** Sources of which none answers until all have been asked. */
function meeting(count) {
  let [asked, open] = [0, undefined];
  const all = new Promise((resolve) => (open = resolve));
  return Array.from({ length: count }, (_, v) =>
    from(async () => {
      if (++asked === count) open();
      await all;
      return [{ v }];
    }, INDEPENDENT),
  );
}

onEachWarehouse("fetches", (engine) => {
  test("overlap across pipelines, and on DuckDB past the models between them, and are reported in order", async () => {
    const [box, [a, b, c]] = [await sandbox(engine), meeting(3)];
    const named = (name, steps) => pipeline({ name, timetable: daily(), start: "2024-01-01", steps });
    const m = model({ sql: "select v + 10 as v from {{ interval_rows('a') }}" });
    const [p, q] = engine === "duckdb" ? [{ a, m, b }, { c }] : [{ c }, { a, b, m }];
    const daybook = await box.openSource([named("p", p), named("q", q)], { dir: box.dir, ...ONE_DAY });
    expect(brief((await daybook.run()).work)).toEqual(Object.keys({ ...p, ...q }).map((name) => `${name} 01-01 done`));
    expect(
      await values(daybook, "select v from m union all select v from b union all select v from c order by 1"),
    ).toEqual([[1], [2], [10]]);
  });
});

test.each([
  ["what it depends on", (first) => [from(first, INDEPENDENT), { ...INDEPENDENT, dependsOn: ["first"] }, {}]],
  ["a task before it", (first) => [task({ run: first }), INDEPENDENT, {}]],
  ["a function that may share something with it", (first) => [from(first), INDEPENDENT, {}]],
  ["any other, unless its function is independent", (first) => [from(first, INDEPENDENT), {}, {}]],
  ["any other, with a concurrency of 1", (first) => [from(first, INDEPENDENT), INDEPENDENT, { concurrency: 1 }]],
])("a fetch waits for %s", async (_, arrange) => {
  const events = [];
  const [first, own, options] = arrange(async ({ query }) => {
    for (let times = 0; times < 20; times++) await query("select 1");
    events.push("first ended");
    return [{ v: 1 }];
  });
  const second = from(() => [{ v: events.push("second began") }], own);
  await (await (await sandbox()).open({ first, second }, ONE_DAY)).run(options);
  expect(events).toEqual(["first ended", "second began"]);
});

test("no more steps fetch at once than --concurrency says", async () => {
  let [going, most] = [0, 0];
  const lasting = (ms, dependsOn) =>
    from(
      async () => {
        most = Math.max(most, ++going);
        await sleep(ms);
        return [{ v: going-- }];
      },
      { ...INDEPENDENT, dependsOn },
    );
  const steps = {
    a: lasting(50),
    gate: table({ sql: "select v from {{ ref('a') }}" }),
    b: lasting(300, ["gate"]),
    c: lasting(900),
    d: lasting(900),
  };
  await (await (await sandbox()).open(steps, ONE_DAY)).run({ concurrency: 2 });
  expect(most).toBe(2);
});

test("a command that is stopped ends every fetch that it has begun", async () => {
  const [control, signals] = [new AbortController(), []];
  const hang = ({ signal }) => {
    if (signals.push(signal) === 2) control.abort(new Error("stopped"));
    return new Promise(() => {});
  };
  const daybook = await (await sandbox()).open({ a: from(hang, INDEPENDENT), b: from(hang, INDEPENDENT) }, ONE_DAY);
  await expect(daybook.run({ signal: control.signal })).rejects.toThrow("stopped");
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
});

test("a fetch that is begun early and runs out of time has failed, and is not tried again unasked", async () => {
  let calls = 0;
  const hang = () => new Promise(() => calls++);
  const late = from(hang, { ...INDEPENDENT, timeout: "PT0.2S", retries: 0 });
  const daybook = await (await sandbox()).open({ t: table({ sql: "select 1 as v" }), late }, ONE_DAY);
  expect([brief((await daybook.run()).work), calls]).toEqual([["t - done", "late 01-01 failed"], 1]);
});

test("a GET does not overtake an earlier one, which may ready what another host serves", async () => {
  const rows = [];
  const servers = [
    await httpServer(() => sleep(200).then(() => [{ v: rows.push({ v: 7 }) }])),
    await httpServer(() => rows),
  ];
  const [ready, got] = servers.map(({ url }) => http({ url: `${url}/{{ ds }}`, columns: { v: "integer" } }));
  const daybook = await (await sandbox()).open({ ready, got }, ONE_DAY);
  await daybook.run();
  expect(await values(daybook, "select v from got")).toEqual([[7]]);
});

test("independent requests overlap, and steps with the same credentials share a token", async () => {
  const [waiting, tokens] = [[], []];
  const server = await httpServer(({ url }, response) => {
    if (url.pathname === "/token") return { access_token: `token-${tokens.push(1)}` };
    if (waiting.push(response) === 3) for (const each of waiting) each.end('[{"v":1}]');
  });
  const auth = { tokenUrl: `${server.url}/token`, clientId: "me", clientSecret: "dummy-secret" };
  const api = (name) => [
    name,
    http({ url: `${server.url}/${name}/{{ ds }}`, auth: { ...auth }, columns: { v: "integer" }, ...INDEPENDENT }),
  ];
  const named = (name, steps) =>
    pipeline({ name, timetable: daily(), start: "2024-01-01", steps: Object.fromEntries(steps.map(api)) });
  const box = await sandbox();
  const daybook = await box.openSource([named("p", ["a", "b"]), named("q", ["c"])], { dir: box.dir, ...ONE_DAY });
  expect([(await daybook.run()).ok, tokens.length]).toEqual([true, 1]);
});

test("steps with one `auth` function each call it, in their turn", async () => {
  const server = await httpServer(({ headers }) => [{ tenant: headers["x-tenant"] }]);
  const tenants = ["eu", "us"];
  const api = {
    url: `${server.url}/{{ ds }}`,
    auth: () => ({ "x-tenant": tenants.shift() }),
    columns: { tenant: "text" },
  };
  const daybook = await (await sandbox()).open({ eu: http(api), us: http(api) }, ONE_DAY);
  await daybook.run();
  expect(await values(daybook, "select eu.tenant as a, us.tenant as b from eu, us")).toEqual([["eu", "us"]]);
});

test("a fetch waits for an export before it", async () => {
  const box = await sandbox();
  const steps = {
    t: table({ sql: "select 7 as v" }),
    out: exportFile({ sql: "select v from {{ ref('t') }}", path: "v.csv" }),
    back: from(() => [{ v: Number(box.read("v.csv").split("\n")[1]) }], INDEPENDENT),
  };
  const daybook = await box.open(steps, ONE_DAY);
  expect([(await daybook.run()).ok, await values(daybook, "select v from back")]).toEqual([true, [[7]]]);
});

describe.skipIf(!inject("postgres"))("on PostgreSQL", () => {
  test("two steps read one database in their order, unless they are independent", async () => {
    const origin = await sandbox("postgres");
    const ends = async (options) => {
      const [slow, quick] = [0.5, 0].map((seconds) =>
        database({
          url: origin.warehouse,
          ...options,
          sql: `select clock_timestamp() as at from pg_sleep(${seconds}) where '{{ ds }}' <> ''`,
        }),
      );
      const daybook = await (await sandbox()).open({ slow, quick }, ONE_DAY);
      await daybook.run();
      return values(daybook, "select slow.at < quick.at from slow, quick");
    };
    expect([await ends({}), await ends(INDEPENDENT)]).toEqual([[[true]], [[false]]]);
  });

  test("an API that answers from the warehouse is asked after the model before it", async () => {
    const box = await sandbox("postgres");
    const server = await httpServer(() => sql(box.warehouse, "select v from t").catch(() => []));
    const steps = {
      t: table({ sql: "select 7 as v from pg_sleep(0.5)" }),
      back: http({ url: `${server.url}/{{ ds }}`, columns: { v: "integer" }, ...INDEPENDENT }),
    };
    const daybook = await box.open(steps, ONE_DAY);
    expect([(await daybook.run()).ok, await values(daybook, "select v from back")]).toEqual([true, [[7]]]);
  });

  longTest("a timeout does not count the wait for the warehouse", async () => {
    const slow = from(({ query }) => query("select 1 as v from pg_sleep(2)"), INDEPENDENT);
    const quick = from(() => sleep(300, [{ v: 1 }]), { ...INDEPENDENT, timeout: "PT1S" });
    const asks = from(({ query }) => sleep(300).then(() => query("select 1 as v")), {
      ...INDEPENDENT,
      timeout: "PT1S",
    });
    expect((await (await (await sandbox("postgres")).open({ slow, quick, asks }, ONE_DAY)).run()).ok).toBe(true);
  });

  test("an origin beside the warehouse is read after a fetch before it", async () => {
    const [box, beside] = [await sandbox("postgres"), await sandbox("postgres")];
    const read = () => sleep(300).then(() => sql(beside.warehouse, "create table t as select 7 as v").then(() => []));
    const back = database({
      url: beside.warehouse.replace("127.0.0.1", "localhost"),
      retries: 0,
      sql: "select v from t where '{{ ds }}' <> ''",
    });
    const daybook = await box.open({ first: from(read, INDEPENDENT), back }, ONE_DAY);
    expect([(await daybook.run()).ok, await values(daybook, "select v from back")]).toEqual([true, [[7]]]);
  });

  test("a role that has one connection serves four steps on two databases, each within its own timeout", async () => {
    const [origin, role] = [await sandbox("postgres"), `only_one_${process.pid}`];
    await sql(origin.warehouse, `create role ${role} login password 'dummy-secret' connection limit 1`);
    const [a, b] = [origin, await sandbox("postgres")].map(({ warehouse }) =>
      database({
        url: warehouse.replace(/\/\/[^@]*@/, `//${role}:dummy-secret@`),
        retries: 0,
        timeout: "PT5S",
        ...INDEPENDENT,
        sql: "select 7 as v from pg_sleep(1.5) where '{{ ds }}' <> ''",
      }),
    );
    const daybook = await (await sandbox()).open({ a, b, c: a, d: b }, ONE_DAY);
    expect(brief((await daybook.run()).work)).toEqual(["a", "b", "c", "d"].map((name) => `${name} 01-01 done`));
  });
});
