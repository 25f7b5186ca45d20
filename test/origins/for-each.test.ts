import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { files, http, mirror, source, table, task, view } from "daybook";
import { runStep } from "daybook/testing";
import { expect, test } from "vitest";
import { until } from "../support/processes.mjs";
import { pipelineFile } from "../support/projects.ts";
import { daySource, days, httpServer, onEveryWarehouse, sandbox, values } from "../support/sandbox.ts";

const list = daySource({ id: "text", v: "integer" });
const forEach = "select id, v as version from {{ interval_rows('list') }}";
const columns = { of: { type: "text", from: "$item.id" }, id: "integer", body: "text" };
const errorOf = (report) => report.work.find(({ state }) => state === "failed")?.error;

/** Each answer has the number of its request, so that a row shows when it was asked for. */
async function comments(answer = () => undefined) {
  let count = 0;
  const api = await httpServer(
    async (request, response) =>
      (await answer(request, response)) ?? JSON.stringify({ data: [{ id: ++count, body: "a\u2028\nb" }] }, null, 1),
  );
  return {
    url: api.url,
    requests: api.requests,
    asked: () => api.requests.splice(0).map(({ url }) => url.pathname.slice(1)),
    step: (options) =>
      http({ url: `${api.url}/{{ item.id }}`, rowsPath: "data", forEach, columns, retries: 0, ...options }),
  };
}

async function run(box, steps, now = "2024-01-03", options = {}) {
  const daybook = await box.open(steps, { now });
  const report = await daybook.run(options);
  const rows = await values(daybook, 'select "of", id from details order by 1, 2').catch(() => []);
  return { ...report, daybook, rows: rows.map((row) => row.join("")).join(" ") };
}

onEveryWarehouse("forEach", (deployment) => {
  test("asks only for new and changed items, and drops the rows of those that went", async () => {
    const [box, api] = [await sandbox(deployment), await comments()];
    const steps = { list, details: api.step() };
    box.write(days("id,v", { 1: ["a,1", "b,1", "a,1"], 2: ["a,1", "c,1"] }));
    expect([(await run(box, steps)).rows, api.asked()]).toEqual(["a1 a1 b2 c3", ["a", "b", "c"]]);
    box.write(days("id,v", { 1: ["a,1", "d,1"], 2: ["a,2", "c,1"] }));
    const { rows, daybook } = await run(box, steps);
    expect([rows, api.asked()]).toEqual(["a1 a5 c3 d4", ["d", "a"]]);
    expect(await values(daybook, "select distinct body from details")).toEqual([["a\u2028\nb"]]);
    await run(box, steps, undefined, { rebuild: ["details"] });
    expect([
      (await daybook.audit()).ok,
      (await daybook.verify({ from: "2024-01-01", to: "2024-01-02", runs: 2 })).ok,
      api.asked(),
    ]).toEqual([true, true, []]);
    expect((await run(box, steps, undefined, { refetch: true })).rows).toBe("a6 a8 c9 d7");
  });
});

test("over a mirror, each record has its latest details once, even if only its id is selected", async () => {
  const [box, api] = [await sandbox(), await comments()];
  const records = ["a", "b"].map((id) => ({ id, v: 1 }));
  const steps = {
    list: mirror({ key: "id", columns: { id: "text", v: "integer" }, read: () => records, history: true }),
    details: api.step({ forEach: "select id from {{ interval_rows('list') }} order by id" }),
  };
  expect((await run(box, steps)).rows).toBe("a1 b2");
  for (const [now, rows] of [
    ["2024-01-04", "a3 b2"],
    ["2024-01-05", "a4 b2"],
  ]) {
    records[0].v++;
    expect(await run(box, steps, now)).toMatchObject({ ok: true, rows });
  }
  records.pop();
  expect(await run(box, steps, "2024-01-06")).toMatchObject({ ok: true, rows: "a4" });
});

test("a column that does not say that it shows a change spares no request", async () => {
  const [box, api] = [await sandbox(), await comments()];
  box.write(days("id,v", { 1: ["a,1"], 2: ["a,1"] }));
  const details = api.step({ forEach: "select id, v as region from {{ interval_rows('list') }}" });
  expect((await run(box, { list, details })).rows).toBe("a1 a2");
});

test("an edited function takes no answer from another interval, nor from an attempt that failed", async () => {
  const box = await sandbox();
  const steps = (read) => ({ list, details: source({ forEach, columns, read, retries: 0 }) });
  box.write(days("id,v", { 1: ["a,1"], 2: ["a,1", "b,1", "c,1"] }));
  await run(
    box,
    steps(({ item }) => (item.id === "c" ? Promise.reject(new Error("down")) : [{ id: 1, body: "" }])),
  );
  expect(
    (
      await run(
        box,
        steps(() => [{ id: 2, body: "" }]),
      )
    ).rows,
  ).toBe("a1 a2 b2 c2");
});

test("the opening interval's items are asked for, by a dated SELECT too, and again with --refetch", async () => {
  const [box, api] = [await sandbox(), await comments()];
  const list = mirror({ key: "id", columns: { id: "text" }, read: () => [{ id: "a" }], history: true });
  const details = api.step({
    forEach: "select id, '{{ data_interval_end }}' as until from {{ interval_rows('list') }}",
  });
  expect((await run(box, { list, details })).rows).toBe("a1");
  expect((await run(box, { list, details }, undefined, { refetch: true })).rows).toBe("a2");
});

test("a function that would never be given its dependency's opening rows must say whether it has history", async () => {
  const list = mirror({ key: "id", columns: { id: "text" }, read: () => [{ id: "a" }], history: true });
  const read = ({ query }) => query(`select id as "of", 1 as id from {{ interval_rows('list') }}`);
  const details = (history) =>
    source({ dependsOn: ["list"], columns: { of: "text", id: "integer" }, read, history, retries: 0 });
  const box = await sandbox();
  expect(errorOf(await run(box, { list, details: details(undefined) }))).toContain("history: true");
  expect((await run(box, { list, details: details(true) })).rows).toBe("a1");
});

test("404 for every one of many items is an outage, and is not remembered", async () => {
  let isDown = true;
  const [box, api] = [
    await sandbox(),
    await comments((_, response) => (isDown ? Object.assign(response, { statusCode: 404 }) && "{}" : undefined)),
  ];
  const steps = { list, details: api.step({ notFound: "skip" }) };
  box.write(days("id,v", { 1: [..."abcdefghijk"].map((id) => `${id},1`) }));
  expect(errorOf(await run(box, steps, "2024-01-02"))).toContain("404 for all 11");
  isDown = false;
  expect((await run(box, steps, "2024-01-02")).rows.split(" ")).toHaveLength(11);
});

test("a source keeps its past when a mirror's rows move on, and is asked again when its task is redone", async () => {
  const [box, records, asked] = [await sandbox(), [{ id: "a", v: 1 }], []];
  const steps = {
    list: mirror({ key: "id", columns: { id: "text", v: "integer" }, read: () => records }),
    push: task({ run: () => undefined }),
    details: source({
      dependsOn: ["list", "push"],
      columns: { of: "text", id: "integer" },
      read: ({ ds }) => [{ of: "a", id: asked.push(ds) }],
    }),
  };
  await run(box, steps, "2024-01-02");
  records[0].v++;
  const { rows, daybook } = await run(box, steps);
  expect(rows).toBe("a1 a2");
  await daybook.backfill({ from: "2024-01-02", to: "2024-01-02", steps: ["push"], force: true });
  expect((await run(box, steps)).rows).toBe("a1 a3");
});

test("a mirror's function is given all of its dependency's rows, and a source those of a view", async () => {
  const box = await sandbox();
  const reading =
    (name) =>
    ({ query }) =>
      query(`select id as "of", v as id from {{ interval_rows('${name}') }}`);
  const shared = { columns: { of: "text", id: "integer" } };
  const steps = {
    list,
    details: mirror({ ...shared, key: "of", dependsOn: ["list"], read: reading("list") }),
    v: view({ sql: "select * from {{ ref('list') }}" }),
    viewed: source({ ...shared, dependsOn: ["v"], read: reading("v") }),
  };
  box.write(days("id,v", { 1: ["a,1"], 2: ["b,2"] }));
  const { rows, daybook } = await run(box, steps);
  expect([rows, await values(daybook, "select id from viewed order by 1")]).toEqual(["a1 b2", [[1], [2]]]);
});

test("an answer with none of the columns fails, though one of them is its item's", async () => {
  const [box, api] = [
    await sandbox(),
    await comments(({ url }) => (String(url).endsWith("b") ? '{"data":[{"detail":"Throttled."}]}' : undefined)),
  ];
  box.write(days("id,v", { 1: ["a,1", "b,1"] }));
  expect(errorOf(await run(box, { list, details: api.step() }, "2024-01-02"))).toContain(
    "none of the declared columns",
  );
});

test("of the answers that failed attempts left, the newest is taken", async () => {
  let isDown = true;
  const [box, api] = [
    await sandbox(),
    await comments(({ url }, response) =>
      isDown && String(url).endsWith("b") ? Object.assign(response, { statusCode: 400 }) && "{}" : undefined,
    ),
  ];
  const steps = { list, details: api.step() };
  box.write(days("id,v", { 1: ["a,1", "b,1"] }));
  await run(box, steps, "2024-01-02");
  await run(box, steps, "2024-01-02", { refetch: true });
  isDown = false;
  const asked = api.asked().filter((id) => id === "a").length;
  expect((await run(box, steps, "2024-01-02")).rows).toBe(`a${asked} b${asked + 1}`);
});

test("past retention, an item that went loses its rows", async () => {
  const [box, api] = [await sandbox(), await comments()];
  const steps = { list, details: api.step({ retention: "P2D" }) };
  box.write(days("id,v", { 1: ["a,1", "b,1"], 2: [], 3: [], 4: [] }));
  await run(box, steps, "2024-01-02");
  await run(box, steps, "2024-01-04");
  box.write(days("id,v", { 1: ["a,1"] }));
  expect((await run(box, steps, "2024-01-05")).rows).toBe("a1");
});

test.for(["other", "push"])(
  "every item is asked for again when the rows behind %s in dependsOn change",
  async (name) => {
    const [box, api] = [await sandbox(), await comments()];
    const steps = {
      list,
      other: files({ path: "other/{{ ds }}.csv", columns: { n: "integer" } }),
      push: task({ dependsOn: ["other"], run: () => undefined }),
      details: api.step({ dependsOn: [name] }),
    };
    box.write({ ...days("id,v", { 1: ["a,1"] }), "other/2024-01-01.csv": "n\n1\n" });
    await run(box, steps, "2024-01-02");
    box.write(days("id,v", { 1: ["a,1", "b,1"] }));
    expect((await run(box, steps, "2024-01-02")).rows).toBe("a1 b2");
    box.write({ "other/2024-01-01.csv": "n\n22\n" });
    expect((await run(box, steps, "2024-01-02")).rows).toBe("a3 b4");
  },
);

test("a request that names the interval, or is edited, is made again for the same item", async () => {
  const [box, api] = [await sandbox(), await comments()];
  box.write(days("id,v", { 1: ["a,1"], 2: ["a,1"] }));
  await run(box, { list, details: api.step({ url: `${api.url}/{{ ds }}/{{ item.id }}` }) });
  await run(box, { list, details: api.step() }, undefined, { applyChanges: true });
  expect(api.asked()).toEqual(["2024-01-01/a", "2024-01-02/a", "a"]);
});

test("an item's values stay data, and one that would change the path fails", async () => {
  const [box, api] = [await sandbox(), await comments()];
  const steps = { list, details: api.step({ url: `${api.url}/t/{{ item.id }}/c?q={{ item.id }}` }) };
  box.write(days("id,v", { 1: ["a/b?c=1&d#{{ ds }},1"] }));
  await run(box, steps, "2024-01-02");
  const [{ url }] = api.requests.splice(0);
  expect([url.pathname, [...url.searchParams]]).toEqual([
    "/t/a%2Fb%3Fc%3D1%26d%23%7B%7B%20ds%20%7D%7D/c",
    [["q", "a/b?c=1&d#{{ ds }}"]],
  ]);
  for (const id of ["..", ".", ""]) {
    box.write(days("id,v", { 1: [`${id},1`] }));
    expect([errorOf(await run(box, steps, "2024-01-02")), api.asked()]).toEqual([
      expect.stringContaining("For the item"),
      [],
    ]);
  }
});

test("a 404 fails and keeps the other answers, unless it is to be skipped, which one for a later page never is", async () => {
  const box = await sandbox();
  const api = await comments(({ url }, response) => {
    if (url.pathname === "/c") return { data: [{ id: 9, body: "" }], next: "/gone" };
    if (url.pathname === "/gone") return Object.assign(response, { statusCode: 404 }) && "{}";
  });
  const paging = { next: "next" };
  box.write(days("id,v", { 1: ["a,1", "gone,1"], 2: ["c,1"] }));
  expect(errorOf(await run(box, { list, details: api.step({ paging }) }, "2024-01-02"))).toContain(
    'set notFound: "skip"',
  );
  const report = await run(box, { list, details: api.step({ paging, notFound: "skip" }) });
  expect([report.rows, errorOf(report), api.asked()]).toEqual([
    "a1",
    expect.stringContaining("answered 404"),
    ["a", "gone", "gone", "c", "gone"],
  ]);
  expect(report.notes).toContain('"details" skipped 1 item that the API answered with 404.');
});

test("it obeys concurrency and rate", async () => {
  const [box, going] = [await sandbox(), { now: 0, most: 0 }];
  const api = await comments(async () => {
    going.most = Math.max(going.most, ++going.now);
    await until(() => going.most >= 3);
    await sleep(30);
    going.now--;
  });
  box.write(days("id,v", { 1: [..."abcdefghi"].map((id) => `${id},1`) }));
  const startedMs = performance.now();
  await run(box, { list, details: api.step({ concurrency: 3, rate: 50 }) }, "2024-01-02");
  expect([going.most, api.requests.at(-1).at - startedMs >= 160]).toEqual([3, true]);
});

test("after a kill it asks only for what it lacks, and keeps a few files", async () => {
  const [box, state] = [await sandbox(), { hangs: true }];
  const api = await comments(({ url }) => (state.hangs && url.pathname === "/150" ? new Promise(() => {}) : undefined));
  const steps = `list: files({ path: "in/{{ ds }}.csv", columns: { id: "text", v: "integer" } }),
    details: http(${JSON.stringify({ url: `${api.url}/{{ item.id }}`, rowsPath: "data", forEach, columns })})`;
  box.write({
    "pipeline.ts": pipelineFile(steps),
    ...days("id,v", { 1: Array.from({ length: 200 }, (_, id) => `${id},1`) }),
  });
  const first = box.start(["run", "--now", "2024-01-02"]);
  await until(() => api.requests.length === 151);
  first.child.kill("SIGKILL");
  await first.done;
  state.hangs = false;
  const { code } = await box.cli("run", "--now", "2024-01-02");
  expect([code, api.requests.length, await box.byHand("select count(distinct id)::int as n from details")]).toEqual([
    0,
    201,
    [{ n: 200 }],
  ]);
  expect(readdirSync(box.path(".daybook"), { recursive: true }).filter((name) => /\.jsonl?$/.test(name))).toHaveLength(
    1,
  );
});

test("a function is given the item, and its answer serves another interval only if it did not look at its own", async () => {
  const asked = [];
  const reads = [
    ({ item }) => [{ id: asked.push("any"), body: item.id }],
    ({ item, ds }) => [{ id: asked.push(ds), body: item.id }],
  ];
  for (const read of reads) {
    const box = await sandbox();
    box.write(days("id,v", { 1: ["a,1"], 2: ["a,1"] }));
    expect(
      (await run(box, { list, details: source({ forEach, columns, read, saveAs: "out/{{ ds }}.jsonl.gz" }) })).ok,
    ).toBe(true);
  }
  expect(asked).toEqual(["any", "2024-01-01", "2024-01-02"]);
});

test("runStep asks for the rows that it is given", async () => {
  const [box, api] = [await sandbox(), await comments()];
  const spec = {
    name: "p",
    timetable: "0 0 * * *",
    start: "2024-01-01",
    dir: box.dir,
    steps: { list, details: api.step() },
  };
  const rows = await runStep(spec, "details", { interval: "2024-01-01", rows: { list: [{ id: "a", v: 1 }] } });
  expect(rows).toMatchObject([{ of: "a", id: 1 }]);
});

test.for([
  [{ url: "{{ item.id }}" }, "choose the host"],
  [{ url: "https://api.test{{ item.id }}/x" }, "choose the host"],
  [{ url: "https://api.test/x" }, "does not use `item`"],
  [{ forEach: "select id from list" }, "names the table list"],
  [{ forEach: "select id from {{ ref('all') }}" }, "every interval would load the same rows"],
  [{ forEach: "select v from {{ interval_rows('list') }}" }, 'gives no column "id"'],
  [{ forEach: undefined }, '"item", which is not defined'],
])("%j is refused", async ([options, message]) => {
  const [box, api] = [await sandbox(), await comments()];
  box.write(days("id,v", { 1: ["a,1"], 2: [] }));
  const steps = { list, all: table({ sql: "select * from {{ ref('list') }}" }), details: api.step(options) };
  expect(await run(box, steps).then(errorOf, (error) => error.message)).toContain(message);
});

test("refuses a forEach that reaches a table through a macro, and takes one that only computes", async () => {
  const [box, api] = [await sandbox(), await comments()];
  box.write(days("id,v", { 1: ["a,1"], 2: ["b,2"] }));
  await run(box, { list });
  await box.byHand(
    "create table h as select 1 as v; create macro listed(x) as x in (from h); create macro odd(x) as x % 2 = 1",
  );
  const where = (name) => run(box, { list, details: api.step({ forEach: `${forEach} where ${name}(v)` }) });
  expect(errorOf(await where("listed"))).toContain("reaches the table main.h");
  expect((await where("odd")).rows).toBe("a1");
});

test("a product's version is no sign that an item is unchanged", async () => {
  const [box, api] = [await sandbox(), await comments()];
  box.write(days("id,v", { 1: ["a,1"], 2: ["a,1"] }));
  const details = api.step({ forEach: "select id, '2.4.1' as version from {{ interval_rows('list') }}" });
  expect((await run(box, { list, details })).rows).toBe("a1 a2");
});
