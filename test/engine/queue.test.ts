// `run` fetches side by side whatever does not depend on each other.

import { once } from "node:events";
import { daily, model, pipeline, source, task } from "daybook";
import { expect, test } from "vitest";
import { brief, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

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
