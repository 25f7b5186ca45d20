// `run` fetches side by side whatever does not depend on each other.

import { execSync } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { daily, database, exportFile, model, pipeline, source, table, task } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { brief, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const ONE_DAY = { now: "2024-01-02" };
const from = (read, options) => source({ read, columns: { v: "integer" }, timeout: "PT30S", ...options });

/** Sources of which none answers until all have been asked. */
function meeting(count) {
  let [asked, open] = [0, undefined];
  const all = new Promise((resolve) => (open = resolve));
  return Array.from({ length: count }, (_, v) =>
    from(async () => {
      if (++asked === count) open();
      await all;
      return [{ v }];
    }),
  );
}

onEachWarehouse("fetches", (engine) => {
  test("overlap past the models between them, and across pipelines, and are reported in order", async () => {
    const [box, [a, b, c]] = [await sandbox(engine), meeting(3)];
    const named = (name, steps) => pipeline({ name, timetable: daily(), start: "2024-01-01", steps });
    const m = model({ sql: "select v + 10 as v from {{ interval_rows('a') }}" });
    const daybook = await box.openSource([named("p", { a, m, b }), named("q", { c })], { dir: box.dir, ...ONE_DAY });
    expect(brief((await daybook.run()).work)).toEqual(["a", "m", "b", "c"].map((name) => `${name} 01-01 done`));
    expect(
      await values(daybook, "select v from m union all select v from b union all select v from c order by 1"),
    ).toEqual([[1], [2], [10]]);
  });
});

test.each([
  ["what it depends on", (first) => [from(first), { dependsOn: ["first"] }, {}]],
  ["a task before it", (first) => [task({ run: first }), {}, {}]],
  ["any other, with a concurrency of 1", (first) => [from(first), {}, { concurrency: 1 }]],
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

test("a command that is stopped ends every fetch that it has begun", async () => {
  const [control, signals] = [new AbortController(), []];
  const hang = ({ signal }) => {
    if (signals.push(signal) === 2) control.abort(new Error("stopped"));
    return new Promise(() => {});
  };
  const daybook = await (await sandbox()).open({ a: from(hang), b: from(hang) }, ONE_DAY);
  await expect(daybook.run({ signal: control.signal })).rejects.toThrow("stopped");
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
});

test.each([undefined, "PT0.5S"])(
  "a function that queries a table waits for the steps before it, with a timeout of %s",
  async (timeout) => {
    let resolve = () => {};
    const begun = new Promise((keep) => (resolve = keep));
    const first = from(async () => {
      // Until the other's first attempt is waiting, or has run out of time.
      const signal = await begun;
      if (timeout) await once(signal, "abort");
      return [{ v: 7 }];
    });
    const read = ({ query, signal }) => {
      resolve(signal);
      return query("select v from first");
    };
    const daybook = await (await sandbox()).open({ first, second: from(read, { timeout }) }, ONE_DAY);
    expect([(await daybook.run()).ok, await values(daybook, "select v from second")]).toEqual([true, [[7]]]);
  },
);

test("a fetch waits for an export before it", async () => {
  const box = await sandbox();
  const steps = {
    t: table({ sql: "select 7 as v" }),
    out: exportFile({ sql: "select v from {{ ref('t') }}", path: "v.csv" }),
    back: from(() => [{ v: Number(box.read("v.csv").split("\n")[1]) }]),
  };
  const daybook = await box.open(steps, ONE_DAY);
  expect([(await daybook.run()).ok, await values(daybook, "select v from back")]).toEqual([true, [[7]]]);
});

describe.skipIf(!inject("postgres"))("on PostgreSQL", () => {
  test("an origin that is the warehouse is read after the steps before it", async () => {
    const box = await sandbox("postgres");
    const sql = "select v from t where '{{ data_interval_start }}' <> ''";
    const steps = {
      t: table({ sql: "select 7 as v from pg_sleep(0.5)" }),
      back: database({ url: box.warehouse, sql }),
    };
    const daybook = await box.open(steps, ONE_DAY);
    expect([(await daybook.run()).ok, await values(daybook, "select v from back")]).toEqual([true, [[7]]]);
  });

  test("a timeout does not count the wait for another step's write", async () => {
    const slow = table({ sql: "select 1 as x from pg_sleep(2)" });
    const quick = from(() => sleep(300, [{ v: 1 }]), { timeout: "PT1S" });
    expect((await (await (await sandbox("postgres")).open({ slow, quick }, ONE_DAY)).run()).ok).toBe(true);
  });

  longTest("a function that blocks does not cost another step its commit", async () => {
    const slow = table({ sql: "select 1 as x from pg_sleep(1)", timeout: "PT60S" });
    const blocks = from(() => sleep(500).then(() => [{ v: execSync("sleep 10").length }]));
    expect((await (await (await sandbox("postgres")).open({ slow, blocks }, ONE_DAY)).run()).ok).toBe(true);
  });
});
