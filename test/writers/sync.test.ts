import { copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { daily, files, shell, sync, table, task, view } from "daybook";
import { expect, onTestFinished, test, vi } from "vitest";
import { brief, daySource, days, onEveryWarehouse, sandbox, values } from "../support/sandbox.ts";

const raw = daySource({ id: "integer", n: "integer" });
const sums = table({ sql: "select id, sum(n)::int as n from {{ ref('raw') }} group by id" });
const errorOf = (report) => report.work.find(({ state }) => state === "failed")?.error;
const rowsOf = (count, n = 1) => Array.from({ length: count }, (_, id) => `${id},${n}`);

/** It applies a batch, and then fails if `failsAt` counts down to that. */
function receiver(options) {
  const crm = { rows: new Map(), calls: [], failsAt: 0 };
  const run = ({ upserts, deletes }) => {
    crm.calls.push(`${upserts.map(({ id }) => id)}/${deletes.map(({ id }) => id)}`);
    for (const { id, n } of upserts) crm.rows.set(id, n);
    for (const { id } of deletes) crm.rows.delete(id);
    if (--crm.failsAt === 0) throw new Error("The answer was lost.");
  };
  return Object.assign(crm, { steps: { raw, sums, crm: sync({ from: "sums", key: "id", run, ...options }) } });
}

async function run(box, { steps }, rows, options) {
  if (rows) box.write(days("id,n", { 1: rows }));
  const daybook = await box.open(steps, { now: "2024-01-02" });
  return daybook.run(options).finally(() => daybook.close());
}

onEveryWarehouse("a sync", (deployment) => {
  test("sends what differs in batches, as plan says, and everything after --rebuild", async () => {
    const [box, crm] = [await sandbox(deployment), receiver({ batch: 2 })];
    await run(box, crm, ["1,1", "2,1", "3,1"]);
    box.write(days("id,n", { 1: ["2,1", "3,5", "4,1"] }));
    const { work } = await (await box.open(crm.steps, { now: "2024-01-02" })).plan();
    expect(work.at(-1).reason).toMatch(/^2 upserts, 1 delete/);
    expect((await run(box, crm)).work.at(-1)).toMatchObject({ step: "crm", rows: 3 });
    expect((await run(box, crm)).work).toEqual([]);
    await run(box, crm, undefined, { rebuild: ["crm"] });
    expect([crm.calls, (await run(box, crm)).work]).toEqual([["1,2/", "3/", "3/1", "4/", "2,3/", "4/"], []]);
    expect((await (await box.open(crm.steps, { now: "2024-01-02" })).audit()).ok).toBe(true);
  });

  test("runs a view in the pipeline's zone, and so does a diff", async () => {
    const [box, sent] = [await sandbox(deployment), []];
    box.write(days("t", { 1: ["2024-01-02T02:00:00Z"] }));
    const open = (time) =>
      box.open(
        {
          raw: daySource({ t: "timestamp" }),
          v: view({ sql: `select cast(${time} as date) as day from {{ ref('raw') }} r` }),
          out: sync({ from: "v", key: "day", run: ({ upserts }) => sent.push(...upserts) }),
        },
        { timetable: daily({ timezone: "America/New_York" }), end: "2024-01-01" },
      );
    await (await open("t")).run();
    expect(sent).toEqual([{ day: "2024-01-01" }]);
    expect((await (await open("t at time zone 'UTC'")).diff()).steps).toMatchObject([{ added: 1, removed: 1 }]);
  });

  test("gives values as query does, under a key of several columns", async () => {
    const [box, sent] = [await sandbox(deployment), []];
    const sql = `select id, 'k' as k, 9007199254740993 as big, 1.50::decimal(9,2) as amount, timestamptz '2024-01-01 10:00:00.5+00' as at,
      date '2024-01-01' as day, null::text as nothing, '{"a": [1]}'::json as doc, n > 0 as flag from {{ ref('raw') }}`;
    const steps = {
      raw,
      v: view({ sql }),
      out: sync({ from: "v", key: ["id", "k"], run: ({ upserts, deletes }) => sent.push([upserts, deletes]) }),
    };
    await run(box, { steps }, ["1,1"]);
    await run(box, { steps }, ["2,1"]);
    const row = {
      k: "k",
      big: "9007199254740993",
      amount: 1.5,
      at: "2024-01-01T10:00:00.5Z",
      day: "2024-01-01",
      nothing: null,
      doc: { a: [1] },
      flag: true,
    };
    expect(sent).toEqual([
      [[{ id: 1, ...row }], []],
      [[{ id: 2, ...row }], [{ id: 1, k: "k" }]],
    ]);
  });
});

test("a batch that may have arrived is put right, even if the table has since gone back to what was recorded", async () => {
  const [box, crm] = [await sandbox(), receiver({ batch: 3 })];
  await run(box, crm, ["1,1", "2,1"]);
  crm.failsAt = 1;
  expect((await run(box, crm, ["1,9", "3,9"])).ok).toBe(false);
  await run(box, crm, ["1,1", "2,1"]);
  expect(Object.fromEntries(crm.rows)).toEqual({ 1: 1, 2: 1 });
});

test("a rebuild that fails is finished by the next run, which repeats only the batch that failed", async () => {
  const [box, crm] = [await sandbox(), receiver({ batch: 1 })];
  await run(box, crm, rowsOf(3));
  Object.assign(crm, { failsAt: 2, calls: [] });
  await run(box, crm, undefined, { rebuild: ["crm"] });
  expect([(await run(box, crm)).ok, crm.calls]).toEqual([true, ["0/", "1/", "1/", "2/"]]);
});

test("a new warehouse and a new name go on from the record, and a record that is gone fails", async () => {
  const [box, crm] = [await sandbox(), receiver()];
  await run(box, crm, ["1,1", "2,1"]);
  rmSync(box.warehouse);
  await run(box, crm, ["1,1"]);
  const renamed = { steps: { raw, sums, out: sync({ ...crm.steps.crm.options, was: "crm" }) } };
  await run(box, renamed, ["1,1", "3,1"]);
  box.remove(".daybook/extracts/p/out");
  expect(errorOf(await run(box, renamed, ["3,1"]))).toContain("--rebuild out");
  await run(box, renamed, undefined, { rebuild: ["out"] });
  expect(crm.calls).toEqual(["1,2/", "/2", "3/", "3/"]);
});

test("nothing is sent with no side effects, while a day is missing, for a bad key, or to delete most keys", async () => {
  const [box, crm] = [await sandbox(), receiver()];
  await run(box, crm, rowsOf(30), { sideEffects: false });
  expect(brief((await (await box.open(crm.steps, { now: "2024-01-03" })).run()).work)).toContain("crm - blocked");
  const byRaw = { steps: { ...crm.steps, other: sync({ ...crm.steps.crm.options, from: "raw" }) } };
  expect(crm.calls).toEqual([]);
  expect(errorOf(await run(box, byRaw, [...rowsOf(30), "1,0"]))).toContain("(id=1) is in 2 rows");
  expect(errorOf(await run(box, crm, [...rowsOf(30), ",0"]))).toContain("has a NULL");
  expect([errorOf(await run(box, crm, rowsOf(3))), crm.rows.size]).toEqual([
    expect.stringContaining("27 of the 30 keys"),
    30,
  ]);
  expect([(await run(box, crm, undefined, { allowLoss: true })).ok, crm.rows.size]).toEqual([true, 3]);
});

test("a rebuild that is stopped before it sends is still owed", async () => {
  const [box, crm] = [await sandbox(), receiver()];
  await run(box, crm, rowsOf(30));
  crm.rows.clear();
  expect((await run(box, crm, rowsOf(5), { rebuild: ["crm"] })).ok).toBe(false);
  expect([(await run(box, crm, rowsOf(30))).ok, crm.rows.size, (await run(box, crm)).work]).toEqual([true, 30, []]);
});

test("a restored warehouse puts the receiver back, but not to an earlier day", async () => {
  const [box, crm] = [await sandbox(), receiver()];
  const runOn = async (now) => {
    const daybook = await box.open(crm.steps, { now });
    return daybook.run().finally(() => daybook.close());
  };
  box.write(days("id,n", { 1: ["1,1"], 2: ["2,1"] }));
  await runOn("2024-01-03");
  copyFileSync(box.warehouse, `${box.warehouse}.backup`);
  const restore = () => copyFileSync(`${box.warehouse}.backup`, box.warehouse);
  box.write(days("id,n", { 3: ["3,1"] }));
  await runOn("2024-01-04");
  restore();
  expect([errorOf(await runOn("2024-01-03")), crm.rows.size]).toEqual([expect.stringContaining("take it back"), 3]);
  box.write(days("id,n", { 3: ["4,1"] }));
  await runOn("2024-01-04");
  expect([...crm.rows.keys()]).toEqual([1, 2, 4]);
});

test("a record serves no other warehouse, sync or value of a var, and no other form of its key", async () => {
  const [box, other] = [await sandbox(), await sandbox()];
  const saveAs = join(box.dir, "record");
  const crm = receiver({ saveAs });
  await run(box, crm, ["1,1"]);
  await expect(run(other, crm, ["2,1"])).rejects.toMatchObject({ code: "not_owner" });
  const renamed = (options) => ({ steps: { raw, sums, out: sync({ ...crm.steps.crm.options, ...options }) } });
  expect(errorOf(await run(box, renamed()))).toContain('what "crm" of "p" has sent');
  expect(errorOf(await run(box, renamed({ saveAs: "new" })))).toContain('was: "crm"');
  expect(crm.calls).toEqual(["1/"]);

  const [third, sent] = [await sandbox(), []];
  const runWith = async (target, type) => {
    const steps = {
      raw,
      v: view({ sql: `select id::${type} as id from {{ ref('raw') }}` }),
      out: sync({ from: "v", key: "id", run: ({ vars, upserts }) => sent.push([vars.target, upserts]) }),
    };
    const daybook = await third.open(steps, { now: "2024-01-02", vars: { target } });
    return errorOf(await daybook.run({ applyChanges: true }).finally(() => daybook.close()));
  };
  third.write(days("id,n", { 1: ["1,1"] }));
  await runWith("live", "int");
  expect(await runWith("staging", "int")).toContain('value of "target"');
  expect(await runWith("live", "text")).toContain("id as VARCHAR");
  expect(sent).toEqual([["live", [{ id: 1 }]]]);
});

test.for([
  [() => new Response("", { status: 500 }), "status 500"],
  [() => Promise.allSettled([new Response("", { status: 429 })]), "status 429"],
  [() => [sleep(50).then(() => Promise.reject(new Error("Late.")))], "Late."],
  [async function* () {}, "generator"],
])("a batch is not taken for sent if the function's result shows that it was not", async ([send, message]) => {
  expect(errorOf(await run(await sandbox(), receiver({ run: send }), ["1,1"]))).toContain(message);
});

test("another server in the environment is another receiver, and another key is not", async () => {
  const [box, sent] = [await sandbox(), []];
  const crm = receiver({ run: () => sent.push(process.env.CRM_URL) });
  onTestFinished(() => vi.unstubAllEnvs());
  const runAt = async (url, rows) => vi.stubEnv("CRM_URL", url) && errorOf(await run(box, crm, rows));
  await runAt("https://live.example/?key=1", ["1,1"]);
  for (const other of ["https://sandbox.example/", "https://live.example/test", "postgres://other.example/crm"])
    expect(await runAt(other, ["1,22"])).toContain("CRM_URL");
  expect([await runAt("https://live.example/?key=2"), sent.length]).toEqual([undefined, 2]);
});

test("an interval is sent as text, however deep", async () => {
  const [box, sent] = [await sandbox(), []];
  const v = view({ sql: "select id, {a: interval 25 hour} as s, [interval 1 day] as l from {{ ref('raw') }}" });
  await run(
    box,
    { steps: { raw, v, out: sync({ from: "v", key: "id", run: ({ upserts }) => sent.push(...upserts) }) } },
    ["1,1"],
  );
  expect(sent).toEqual([{ id: 1, s: { a: "25:00:00" }, l: ["1 day"] }]);
});

test("a whole task is given the newest due interval", async () => {
  const [box, given] = [await sandbox(), []];
  const tell = task({ dependsOn: ["sums"], whole: true, run: ({ ds, end }) => given.push(ds, end.toISOString()) });
  box.write(days("id,n", { 1: ["1,1"], 2: ["2,1"] }));
  await (await box.open({ raw, sums, tell }, { now: "2024-01-03" })).run();
  expect(given).toEqual(["2024-01-02", "2024-01-03T00:00:00.000Z"]);
});

test("a whole command takes an edit, and a rebuild runs it", async () => {
  const box = await sandbox();
  const steps = (word) => ({
    steps: { raw, sums, tell: shell({ dependsOn: ["sums"], whole: true, command: `echo ${word} >> ran` }) },
  });
  await run(box, steps("old"), ["1,1"]);
  await run(box, steps("new"), ["1,22"]);
  await run(box, steps("new"), undefined, { rebuild: ["tell"] });
  expect(box.read("ran")).toBe("old\nnew\nnew\n");
});

test("a task that depends only on whole tables must say whether it is whole, and then runs once for a change", async () => {
  const [box, calls] = [await sandbox(), []];
  const steps = (whole) => ({
    raw,
    sums,
    tell: task({
      dependsOn: ["sums"],
      whole,
      run: async ({ query }) => calls.push((await query("from {{ ref('sums') }}")).length),
    }),
    last: shell({ dependsOn: ["tell"], whole, command: "echo >> ran" }),
  });
  box.write(days("id,n", { 1: ["1,1"], 2: ["2,1"], 3: ["3,1"], 4: [], 5: ["5,1"] }));
  await expect(box.open(steps(undefined)).then((daybook) => daybook.run())).rejects.toMatchObject({
    hint: expect.stringContaining("whole: true"),
  });
  await (await box.open(steps(false), { now: "2024-01-03" })).run();
  for (const day of [4, 5, 6])
    expect((await (await box.open(steps(true), { now: `2024-01-0${day}` })).run()).ok).toBe(true);
  expect([calls, box.read("ran").length]).toEqual([[2, 2, 3, 4], 4]);
  expect(
    brief((await (await box.open(steps(true), { now: "2024-01-06" })).status()).intervals).filter((line) =>
      line.startsWith("tell"),
    ),
  ).toEqual(["tell - done"]);
});

test("a step sees the files that an earlier command has made in the same run", async () => {
  const box = await sandbox();
  const steps = {
    get: shell({ command: "printf 'id\\n{{ ds_nodash }}\\n' | tee {{ ds }}.csv > all.csv" }),
    daily: files({ path: "{{ ds }}.csv", columns: { id: "integer" } }),
    all: table({ path: "all.csv", columns: { id: "integer" } }),
  };
  box.write({ "all.csv": "id\n1\n" });
  await (await box.open(steps, { now: "2024-01-02" })).run();
  const daybook = await box.open(steps, { now: "2024-01-03" });
  expect([
    (await daybook.run()).ok,
    await values(daybook, 'select max(id) from daily union all select id from "all"'),
  ]).toEqual([true, [[20240102], [20240102]]]);
});

test("another bare host in the environment is another receiver", async () => {
  const [box, crm] = [await sandbox(), receiver({ run: () => process.env.CRM_HOST })];
  onTestFinished(() => vi.unstubAllEnvs());
  const runAt = async (host) => vi.stubEnv("CRM_HOST", host) && errorOf(await run(box, crm, ["1,1"]));
  expect([await runAt("sandbox.example"), await runAt("live.example")]).toEqual([
    undefined,
    expect.stringContaining("CRM_HOST"),
  ]);
});
