import { model, notNull, oneOf, pipeline, references, table, unique, view } from "daybook";
import { expect, test } from "vitest";
import { pipelineFile } from "../support/projects.ts";
import { brief, daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const COLUMNS = { id: "integer", kind: "text" };
const errorsOf = ({ work }) => work.flatMap(({ error }) => error ?? []);

onEachWarehouse("checks", (engine) => {
  test("one of the new rows fails its interval; as a warning it lets them in, and stands until they pass", async () => {
    const box = await sandbox(engine);
    const odd = "it's {{ odd }}";
    box.write(days("id,kind", { 1: [`1,${odd}`, "2,"], 2: [",a"], 3: ["3,b"] }));
    const steps = (settings) => ({
      raw: daySource(COLUMNS, { checks: { id: notNull("id", settings), kind: oneOf("kind", ["a", odd], settings) } }),
    });
    expect(errorsOf(await (await box.open(steps())).run())).toEqual([
      expect.stringContaining('The check "id" returned 1 row: (id=NULL, kind=a)'),
      expect.stringContaining('The check "kind" returned 1 row: (kind=b)'),
    ]);
    const daybook = await box.open(steps({ severity: "warn" }));
    const warnings = [
      'The check "id" of "raw" warns for 2024-01-02. It returned 1 row: (id=NULL, kind=a).',
      'The check "kind" of "raw" warns for 2024-01-03. It returned 1 row: (kind=b).',
    ];
    expect(await daybook.run()).toMatchObject({ ok: true, notes: warnings });
    expect([await values(daybook, "select count(*) from raw"), (await daybook.status()).warnings]).toEqual([
      [[4]],
      warnings,
    ]);
    box.write(days("id,kind", { 2: ["4,a"] }));
    await daybook.run();
    expect((await daybook.status()).warnings).toEqual(warnings.slice(1));
  });

  test("one of the table sees every day, holds nothing back, and fails each run until it passes", async () => {
    const box = await sandbox(engine);
    box.write(days("id,kind", { 1: ["1,a"], 2: ["2,a"], 3: ["1,b"] }));
    const daybook = await box.open({
      raw: daySource(COLUMNS, { checks: { once: unique("id"), pair: unique(["id", "kind"]) } }),
      total: table({ sql: "select count(*) as n from {{ ref('raw') }}" }),
    });
    const message = 'The check "once" of "raw" fails. It returned 1 row: (id=1, times=2).';
    for (const report of [await daybook.run(), await daybook.run()])
      expect([report.ok, errorsOf(report)]).toEqual([false, [message]]);
    expect([await values(daybook, "select n from total"), (await daybook.status()).warnings]).toEqual([
      [[3]],
      [message],
    ]);
    box.write(days("id,kind", { 3: ["3,b"] }));
    expect([(await daybook.run()).ok, (await daybook.status()).warnings]).toEqual([true, []]);
  });

  test("references follows its parent and redoes nothing, even if the command that changed the parent died", async () => {
    const box = await sandbox(engine);
    box.write({ ...days("id,kind", { 1: ["1,a"], 2: ["2,"], 3: ["3,b"] }), "kinds.csv": "name\na\nb\n" });
    const steps = {
      raw: daySource(COLUMNS, { checks: { known: references("kind", "kinds", "name") } }),
      kinds: table({ path: "kinds.csv", columns: { name: "text" } }),
    };
    const daybook = await box.open(steps);
    expect((await daybook.run()).ok).toBe(true);
    box.write({ "kinds.csv": "name\na\n" });
    const control = new AbortController();
    const dying = await box.openSource(
      { name: "p", timetable: "@daily", start: "2024-01-01", steps },
      { dir: box.dir, now: "2024-01-04", onEvent: ({ type }) => type === "work" && control.abort() },
    );
    await expect(dying.run({ signal: control.signal })).rejects.toThrow();
    const report = await daybook.run();
    expect([brief(report.work), errorsOf(report)]).toEqual([["raw - failed"], [expect.stringContaining("(kind=b)")]]);
  });

  test("one of the table is made once every pipeline has run, and one of a view when the view's input changes", async () => {
    const box = await sandbox(engine);
    box.write({ ...days("id,kind", { 1: ["1,a"], 2: [], 3: [] }), "kinds.csv": "name\na\n" });
    const of = (name, steps) => pipeline({ name, timetable: "@daily", start: "2024-01-01", steps });
    const pipelines = [
      of("p", {
        raw: daySource(COLUMNS, { checks: { known: references("kind", "q.kinds", "name") } }),
        seen: view({ sql: "select * from {{ ref('raw') }}", checks: { once: unique("id") } }),
      }),
      of("q", { kinds: table({ path: "kinds.csv", columns: { name: "text" } }) }),
    ];
    const daybook = await box.openSource(pipelines, { dir: box.dir, now: "2024-01-04" });
    expect(errorsOf(await daybook.run())).toEqual([]);
    box.write({ ...days("id,kind", { 2: ["1,"] }), "kinds.csv": "name\nb\n" });
    expect(errorsOf(await daybook.run({ rebuild: "seen" }))).toEqual([
      expect.stringContaining('"known"'),
      expect.stringContaining('"once"'),
    ]);
  });

  test("a check of the table that cannot be made is a failure", async () => {
    const box = await sandbox(engine);
    box.write(days("id,kind", { 1: [], 2: [], 3: [] }));
    const daybook = await box.open({ raw: daySource(COLUMNS, { checks: { once: unique("nope") } }) });
    expect(errorsOf(await daybook.run())).toEqual([expect.stringMatching(/could not be made: .*nope/)]);
  });
});

test.each([
  [() => notNull(""), "needs a column's name"],
  [() => unique([]), "needs a column's name"],
  [() => oneOf("a", []), "needs a list"],
  [() => references("a", "nope", "b"), '"nope", which is not a step'],
  [() => unique("a", { severity: "warning" }), 'must be "error" or "warn"'],
  [() => ({ sql: "select '{{ ds }}'", scope: "table" }), "needs an interval"],
])("a wrong check is refused: %#", async (make, message) => {
  const box = await sandbox();
  const open = async () =>
    box.open({ raw: daySource(COLUMNS), m: model({ sql: "from {{ interval_rows('raw') }}", checks: { c: make() } }) });
  await expect(open()).rejects.toThrow(message);
});

const BY_DAY = "from {{ interval_rows('raw', by='t') }}";
test.each([
  [`select sid, count(*) as n ${BY_DAY} group by 1`, { key: "sid" }, ["spans-intervals"]],
  [`with s as (select sid, sum(x) as x ${BY_DAY} group by all) select * from s`, { key: "sid" }, ["spans-intervals"]],
  [`select sid, max(t) as seen ${BY_DAY} group by 1`, { key: "sid", keep: { highest: "seen" } }, []],
  [`select sid, t::date as d, count(*) as n ${BY_DAY} group by 1, 2`, { key: ["sid", "d"] }, []],
  [`select sid, x ${BY_DAY}`, { key: "sid" }, []],
  ["select sid, count(*) as n from {{ rows_as_of('raw') }} group by 1", { key: "sid" }, []],
  ["select sid, '{{ ds }}' as d, count(*) as n from {{ interval_rows('raw') }} group by 1", { key: ["sid", "d"] }, []],
  [`select '{{ ds }}' as d, count(*) as n ${BY_DAY}`, {}, ["ds-in-opening"]],
])("check on %s", async (sql, options, rules) => {
  const box = await sandbox();
  const raw = 'raw: files({ path: "{{ ds }}.csv", columns: { sid: "text", t: "timestamp", x: "integer" } })';
  box.write({ "pipeline.ts": pipelineFile(`${raw}, m: model(${JSON.stringify({ sql, ...options })})`) });
  expect((await box.cli("check", "--json")).json.findings.map(({ rule }) => rule)).toEqual(rules);
});
