import { mirror } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, httpServer, onEveryWarehouse, sandbox, values } from "../../support/sandbox.ts";

const columns = { id: "integer", name: "text" };
const errorOf = (report) => report.work.find(({ state }) => state === "failed")?.error;
const day = (number) => `2024-01-${String(number).padStart(2, "0")}`;

/** Runs the steps as of a day of January, and gives the report with the table's rows. */
async function runOn(box, number, steps, options) {
  const daybook = await box.open(steps, { now: day(number) });
  const report = await daybook.run(options);
  const rows = await values(daybook, "select id, name from t order by id").catch(() => []);
  return { ...report, daybook, rows: rows.map((row) => row.join("")).join(" ") };
}

/** An API of records with a time of change, newest first, in pages of two that go by a cursor. */
async function tickets(records, beforePage = () => {}) {
  const api = await httpServer(({ url: { searchParams: query } }) => {
    beforePage(query);
    const found = records
      .filter(({ at }) => at >= (query.get("since") ?? "") && at < (query.get("before") ?? "9"))
      .sort((a, b) => b.at.localeCompare(a.at));
    return { data: found.slice(0, 2), next: found.length > 2 ? found[1].at : null };
  });
  const http = { rowsPath: "data", paging: { cursor: "next", param: "before" } };
  const sinces = () =>
    api.requests.splice(0).flatMap(({ url }) => (url.searchParams.has("before") ? [] : url.searchParams.get("since")));
  return { sinces, t: (path, more) => mirror({ key: "id", columns, http: { ...http, url: api.url + path }, ...more }) };
}

const fiveRecords = () => [..."abcde"].map((name, at) => ({ id: at + 1, name, at: `2023-12-0${at + 1}` }));

onEveryWarehouse("a mirrored listing", (deployment) => {
  test("is read once for a backlog, and sees changes and deletes", async () => {
    const [box, records] = [await sandbox(deployment), fiveRecords()];
    const api = await tickets(records);
    const steps = { t: api.t("/t") };
    expect([(await runOn(box, 13, steps)).rows, api.sinces().length]).toEqual(["1a 2b 3c 4d 5e", 1]);
    records.splice(0, 2, { id: 2, name: "B", at: "2024-01-13" });
    const { rows, daybook } = await runOn(box, 14, steps);
    expect([rows, (await daybook.audit()).ok]).toEqual(["2B 3c 4d 5e", true]);
  });
});

test("with since, only what changed is asked for, and each week's whole read deletes and reports what was missed", async () => {
  const [box, records] = [await sandbox(), fiveRecords()];
  const api = await tickets(records);
  const steps = { t: api.t("/t?since={{ since }}") };
  await runOn(box, 2, steps);
  expect(api.sinces()).toEqual(["1970-01-01T00:00:00Z"]);
  records.splice(0, 2, { id: 2, name: "B", at: "2024-01-02T10" }, { id: 6, name: "f", at: "2023-12-25" });
  expect([(await runOn(box, 3, steps)).rows, api.sinces()]).toEqual(["1a 2B 3c 4d 5e", ["2024-01-01T23:00:00Z"]]);
  expect([(await runOn(box, 8, steps)).rows, api.sinces()]).toEqual(["1a 2B 3c 4d 5e", ["2024-01-02T23:00:00Z"]]);
  records.push({ id: 7, name: "g", at: "2024-01-08T10" });
  const { rows, notes } = await runOn(box, 9, steps);
  expect([rows, notes]).toEqual(["2B 3c 4d 5e 6f 7g", [expect.stringContaining("had missed 1 change and 1 delete.")]]);
});

test("a new column, another URL, a skipped read and --refetch each have everything read", async () => {
  const [box, api] = [await sandbox(), await tickets(fiveRecords())];
  const wider = { columns: { ...columns, at: "date" } };
  const isWhole = async (number, t, options) => {
    expect(errorOf(await runOn(box, number, { t }, options))).toBeUndefined();
    return api.sinces()[0].startsWith("1970");
  };
  const t = api.t("/u?since={{ since }}", wider);
  expect(await isWhole(2, api.t("/t?since={{ since }}"))).toBe(true);
  expect(await isWhole(3, api.t("/t?since={{ since }}", wider), { applyChanges: true })).toBe(true);
  expect([await isWhole(4, t), await isWhole(5, t), await isWhole(5, t, { refetch: true })]).toEqual([
    true,
    false,
    true,
  ]);
  expect(await isWhole(6, t)).toBe(false);
  const daybook = await box.open({ t }, { now: day(6) });
  await daybook.skip({ step: ["t"], from: day(5), to: day(5), reason: "a bad deploy" });
  expect(await isWhole(7, t)).toBe(true);
  expect(await values(await box.open({ t }), 'select count("at") from t')).toEqual([[5]]);
});

test("a record that moves to a page that was read is not taken for deleted", async () => {
  const [box, records, moving] = [await sandbox(), fiveRecords(), { now: false }];
  const api = await tickets(records, (query) => {
    if (moving.now && query.has("before")) Object.assign(records[0], { name: "A", at: "2024-01-02" });
  });
  await runOn(box, 2, { t: api.t("/t") });
  moving.now = true;
  expect((await runOn(box, 3, { t: api.t("/t") })).rows).toBe("1A 2b 3c 4d 5e");
});

test.for([
  [{ data: [{ id: 1, name: "a" }], has_more: true }, "has_more"],
  [{ data: [], error: "try later" }, "reports an error"],
  [{ data: [{ id: null, name: "a" }] }, "1 row with no id"],
  [{ data: [{ id: "x", name: "a" }] }, 'column "id"'],
  [{ data: [..."ab"].map((name) => ({ id: 1, name })) }, "The key (id=1) is in 2 rows"],
  [{ data: [] }, "would delete 12 keys"],
])("the answer %j deletes nothing", async ([bad, message]) => {
  const [box, answers] = [await sandbox(), [{ data: Array.from({ length: 12 }, (_, id) => ({ id, name: "" })) }, bad]];
  const api = await httpServer(() => answers.shift());
  const steps = { t: mirror({ key: "id", columns, http: { url: api.url, rowsPath: "data" } }) };
  const { rows } = await runOn(box, 2, steps);
  const report = await runOn(box, 3, steps);
  expect([errorOf(report), report.rows]).toEqual([expect.stringContaining(message), rows]);
});

test("a copy of the context has since, and a change in dependsOn has everything read", async () => {
  const [box, sinces] = [await sandbox(), []];
  const read = (context) => sinces.push({ ...context }.since.getUTCFullYear()) && fiveRecords();
  const steps = { raw: daySource({ id: "integer" }), t: mirror({ key: "id", columns, read, dependsOn: ["raw"] }) };
  box.write(days("id", { 1: ["1"], 2: [], 3: ["2"] }));
  for (const number of [2, 3, 4]) await runOn(box, number, steps);
  expect(sinces).toEqual([1970, 2024, 1970]);
});

test("a function is read whole unless it looks at since", async () => {
  const [records, sinces] = [fiveRecords(), []];
  const whole = mirror({ key: "id", columns, read: (context) => ({ ...context }) && records });
  const read = ({ since }) => sinces.push(since.toISOString()) && records;
  const partial = mirror({ key: "id", columns, overlap: "PT10M", fullEvery: "P2D", read });
  const boxes = [await sandbox(), await sandbox()];
  const rowsOn = async (number) => [
    (await runOn(boxes[0], number, { t: whole })).rows,
    (await runOn(boxes[1], number, { t: partial })).rows,
  ];
  await rowsOn(2);
  records.length = 1;
  expect([await rowsOn(3), await rowsOn(4)]).toEqual([
    ["1a", "1a 2b 3c 4d 5e"],
    ["1a", "1a"],
  ]);
  expect(sinces).toEqual(["1970-01-01T00:00:00.000Z", "2024-01-01T23:50:00.000Z", "1970-01-01T00:00:00.000Z"]);
});

test.for([
  [{ http: { url: "http://x/{{ ds }}" } }, "use {{ since }}"],
  [{ http: { url: "http://x" }, overlap: "PT1H" }, "need {{ since }}"],
  [{ http: { url: "http://x" }, key: "uid" }, '`key` names "uid"'],
  [{ http: { url: "http://x" }, table: "t" }, "`table` is for a mirror of a database"],
  [{ url: "postgres://x", table: "t", fullEvery: "P1D" }, "`fullEvery` is for a mirror of a listing"],
])("%j is refused", async ([options, message]) => {
  const opening = (await sandbox()).open({ t: mirror({ key: "id", columns, ...options }) });
  const error = await opening.then((daybook) => daybook.run()).catch((fault) => fault);
  expect(`${error.message} ${error.hint}`).toContain(message);
});

test("an empty listing deletes no key, however few there are, until the loss is allowed", async () => {
  const [box, records] = [await sandbox(), fiveRecords()];
  const steps = { t: (await tickets(records)).t("/t") };
  await runOn(box, 2, steps);
  records.splice(1);
  expect((await runOn(box, 3, steps)).rows).toBe("1a");
  records.pop();
  const refused = await runOn(box, 4, steps);
  expect([errorOf(refused), refused.rows]).toEqual([expect.stringContaining("The answer is empty"), "1a"]);
  expect(await runOn(box, 4, steps, { allowLoss: true })).toMatchObject({ ok: true, rows: "" });
});

test("a promised page with no list of rows deletes nothing", async () => {
  const [box, last] = [await sandbox(), { data: [{ id: 2, name: "b" }] }];
  const api = await httpServer(({ url }) =>
    url.searchParams.has("cursor") ? last : { data: [{ id: 1, name: "a" }], next: "more" },
  );
  const steps = {
    t: mirror({ key: "id", columns, retries: 0, http: { url: api.url, rowsPath: "data", paging: { cursor: "next" } } }),
  };
  await runOn(box, 2, steps);
  last.data = null;
  const cut = await runOn(box, 3, steps);
  expect([errorOf(cut), cut.rows]).toEqual([expect.stringContaining("has no list of rows"), "1a 2b"]);
  last.data = [];
  expect((await runOn(box, 3, steps)).rows).toBe("1a");
});
