// Files with no date, days with no file, files that came twice, and files that nobody takes.
import { mkdirSync, readdirSync, renameSync, symlinkSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { exportFile, files, model } from "daybook";
import { expect, test } from "vitest";
import { pipelineFile, RAW } from "../support/projects.ts";
import { brief, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const ID = { id: "integer" };
const csv = (...ids) => `id\n${ids.map((id) => `${id}\n`).join("")}`;
const RECORD = ".daybook/extracts/p/t/arrivals";
/** Each id with its interval's day of the month, or 0 for the opening one. */
const placed = async (daybook) =>
  (await daybook.query("select id, _interval_start from t order by 1, 2")).map(
    ({ id, _interval_start: at }) => `${id}@${at.startsWith("0001") ? 0 : Number(at.slice(8, 10))}`,
  );

onEachWarehouse("byArrival", (engine) => {
  /** Has id 1 at the first run, on 2 January, and id 2 two days later. */
  async function drop(options = {}) {
    const box = await sandbox(engine);
    const clock = { day: 2 };
    const steps = {
      t: files({ path: "drop/*.csv", byArrival: true, history: true, columns: ID, ...options }),
      n: model({ sql: "select count(*) as n from {{ interval_rows('t') }}" }),
    };
    const spec = { name: "p", timetable: "@daily", start: "2024-01-01", steps };
    const settings = { dir: box.dir, now: () => new Date(Date.UTC(2024, 0, clock.day, 1)) };
    const daybook = await box.openSource(spec, settings);
    box.write({ "drop/a.csv": csv(1) });
    await daybook.run();
    box.write({ "drop/b.csv": csv(2) });
    clock.day = 4;
    await daybook.run();
    const fresh = async () => (await sandbox(engine)).openSource(spec, settings);
    return { box, clock, daybook, fresh, again: () => box.openSource(spec, settings) };
  }

  longTest("a file stays in the interval of its arrival, through changes, moves and a fresh warehouse", async () => {
    const { box, clock, daybook, fresh } = await drop({
      reusedNames: "correction",
      columns: { ...ID, file: { type: "text", from: "$file" } },
    });
    expect(new Set((await daybook.status()).intervals.map(({ state }) => state))).toEqual(new Set(["done"]));
    clock.day = 6;
    box.write({ "drop/a.csv": csv(1, 3), "drop/c.csv": csv(4) });
    expect((await daybook.run()).ok).toBe(true);
    renameSync(box.path("drop/b.csv"), box.path("drop/moved.csv"));
    expect((await daybook.run()).ok).toBe(true);
    box.write({ "drop/b.csv": csv(5) });
    await daybook.run();
    clock.day = 9;
    for (const each of [daybook, await fresh()]) {
      expect([(await each.run()).notes, await placed(each)]).toEqual([[], ["1@0", "2@3", "3@0", "4@5", "5@5"]]);
      expect(await values(each, "select file, (select sum(n) from n) from t where id = 2")).toEqual([
        ["drop/moved.csv", 5],
      ]);
    }
    expect([
      (await daybook.audit()).ok,
      (await daybook.verify({ from: "2024-01-01", to: "2024-01-04", scenario: ["twice"] })).ok,
    ]).toEqual([true, true]);
  });

  test("only a run records an arrival, and never before the last one", async () => {
    const { box, clock, daybook } = await drop();
    box.write({ "drop/c.csv": csv(3) });
    expect(brief((await daybook.plan()).work)).toContain("t 01-03 stale");
    expect((await daybook.audit()).steps[0].lost).toBe(1);
    await daybook.verify({ from: "2024-01-03", to: "2024-01-03", scenario: ["twice"] });
    clock.day = 3;
    expect((await daybook.run()).notes).toEqual([expect.stringMatching(/leaves out drop\/c.csv/)]);
    expect([readdirSync(box.path(RECORD)), await placed(daybook)]).toEqual([
      ["000001.json", "000002.json"],
      ["1@0", "2@3"],
    ]);
    clock.day = 5;
    await daybook.run();
    expect(await placed(daybook)).toEqual(["1@0", "2@3", "3@4"]);
  });

  test.each([[RECORD], [`${RECORD}/000001.json`], [`${RECORD}/000002.json`]])(
    "with %s gone, it fails and changes nothing, until a new record is asked for",
    async (gone) => {
      const { box, daybook } = await drop();
      box.remove(gone);
      const { ok, work } = await daybook.run();
      expect([ok, work[0].error, (await daybook.audit()).ok, await placed(daybook)]).toEqual([
        false,
        expect.stringMatching(/record.*Restore it/),
        false,
        ["1@0", "2@3"],
      ]);
      if (gone !== RECORD) box.remove(RECORD);
      expect([(await daybook.run({ rebuild: ["t"], allowLoss: true })).ok, await placed(daybook)]).toEqual([
        true,
        ["1@0", "2@0"],
      ]);
    },
  );

  test("a file that is archived keeps its rows, and is missing from a fresh warehouse; a bad one can be taken away", async () => {
    const { box, clock, daybook, fresh } = await drop();
    box.remove("drop/b.csv");
    box.write({ "drop/bad.csv": csv("x") });
    clock.day = 5;
    expect((await daybook.run()).ok).toBe(false);
    box.remove("drop/bad.csv");
    expect([(await daybook.run()).ok, await placed(daybook)]).toEqual([true, ["1@0", "2@3"]]);
    expect((await (await fresh()).run()).work).toContainEqual(
      expect.objectContaining({ state: "missing", error: "drop/b.csv arrived for it, and is gone" }),
    );
  });

  test.each([undefined, "correction", "delivery"])(
    "with reusedNames: %s, a file that is rotated keeps its interval",
    async (reusedNames) => {
      const { box, clock, daybook, fresh } = await drop({ reusedNames });
      renameSync(box.path("drop/a.csv"), box.path("drop/old.csv"));
      box.write({ "drop/a.csv": csv(3, 4) });
      clock.day = 6;
      for (const each of [daybook, await fresh()])
        expect([(await each.run()).ok, await placed(each)]).toEqual([true, ["1@0", "2@3", "3@5", "4@5"]]);
    },
  );

  test.each([
    [undefined, "marked.csv", `\ufeff${csv(2)}`],
    [undefined, "again.csv", csv(2)],
    [undefined, "again.csv.gz", gzipSync(csv(2))],
    ["once", "again.csv.gz", gzipSync(csv(2))],
  ])("with copies: %s, %s fails as a file that has come before", async (copies, name, content) => {
    const { box, clock, daybook } = await drop({ copies, path: "drop/*" });
    box.write({ [`drop/${name}`]: content });
    clock.day = 5;
    expect([(await daybook.run()).work[0].error, await placed(daybook)]).toEqual([
      expect.stringContaining(`drop/b.csv, drop/${name} hold the same bytes`),
      ["1@0", "2@3"],
    ]);
  });

  test.each([
    ["all", ["1@0", "2@3", "2@4"]],
    ["once", ["1@0", "2@3"]],
  ])("with copies: %s, a file that is sent again gives %j, even once the first is archived", async (copies, rows) => {
    const { box, clock, daybook } = await drop({ copies });
    box.write({ "drop/again.csv": csv(2) });
    clock.day = 5;
    expect((await daybook.run()).ok).toBe(true);
    box.remove("drop/b.csv");
    expect([(await daybook.run()).work, await placed(daybook), (await daybook.audit()).ok]).toEqual([[], rows, true]);
  });

  test("two writers that see a file at different times agree on its interval", async () => {
    const { box, clock, daybook, again } = await drop();
    const other = await again();
    box.write({ "drop/c.csv": csv(3) });
    clock.day = 6;
    await Promise.all([daybook.run(), other.run()]);
    expect([await placed(daybook), await placed(other), readdirSync(box.path(RECORD)).length]).toEqual([
      ["1@0", "2@3", "3@5"],
      ["1@0", "2@3", "3@5"],
      3,
    ]);
  });

  test("a step that turns to it is rebuilt, and no row is doubled", async () => {
    const box = await sandbox(engine);
    box.write({ "in/2024-01-01.csv": csv(1), "in/x8f3k.csv": csv(2) });
    await (await box.open({ t: files({ path: "in/{{ ds }}.csv", columns: ID }) }, { end: "2024-01-01" })).run();
    const daybook = await box.open({ t: files({ path: "in/*.csv", byArrival: true, history: true, columns: ID }) });
    await expect(daybook.run()).rejects.toThrow(/`byArrival` changed/);
    expect([(await daybook.run({ applyChanges: true })).ok, await placed(daybook)]).toEqual([true, ["1@0", "2@0"]]);
  });
});

onEachWarehouse("irregular days", (engine) => {
  test("an optional day with no file is done, and a file that lands later loads", async () => {
    const box = await sandbox(engine);
    const open = (optionalOn) =>
      box.open({
        t: files({ path: "{{ ds }}.csv", columns: ID, optionalOn }),
        n: model({ sql: "select count(*) as n from {{ interval_rows('t') }}" }),
      });
    box.write({ "2024-01-02.csv": csv(2) });
    const daybook = await open(["mon", "2024-01-03"]);
    expect([
      (await daybook.run()).ok,
      (await daybook.audit()).ok,
      await values(daybook, "select n from n order by _interval_start"),
    ]).toEqual([true, true, [[0], [1], [0]]]);
    box.write({ "2024-01-01.csv": csv(1) });
    expect(brief((await daybook.run()).work)).toEqual(["t 01-01 done", "n 01-01 done"]);
    expect(brief((await (await open(["sat"])).run()).work)).toEqual(["t 01-03 missing"]);
  });

  test("it still waits out its grace, and for the marker of a file that is there", async () => {
    const box = await sandbox(engine);
    box.write({ "2024-01-02/a.csv": csv(2) });
    const daybook = await box.open({
      t: files({ path: "{{ ds }}/*.csv", marker: "_SUCCESS", grace: "PT1H", optionalOn: "any", columns: ID }),
    });
    expect(brief((await daybook.run()).work)).toEqual(["t 01-01 done", "t 01-02 missing", "t 01-03 waiting"]);
  });

  test.each([1, 10])("an empty day has no say in the columns of Parquet files (batches of %i)", async (batch) => {
    const box = await sandbox(engine);
    await box.writeParquet("2024-01-02.parquet", "select 1 as id, 2 as extra");
    const daybook = await box.open({ t: files({ path: "{{ ds }}.parquet", optionalOn: "any" }) });
    expect((await daybook.run({ batch })).ok).toBe(true);
    await box.writeParquet("2024-01-02.parquet", "select 3 as id");
    await daybook.run();
    expect(await daybook.query("select * from t")).toEqual([{ id: 3, _interval_start: "2024-01-02T00:00:00Z" }]);
  });

  test("two files with the same bytes and with rows fail, until `copies` settles it", async () => {
    const box = await sandbox(engine);
    box.write({
      "2024-01-01.csv": csv(10, 20),
      "2024-01-01 (1).csv": csv(10, 20),
      "2024-01-02a.csv": csv(),
      "2024-01-02b.csv": csv(),
      "2024-01-03.csv": csv(10, 20),
    });
    const total = async (copies, applyChanges = false) => {
      const daybook = await box.open({ t: files({ path: "{{ ds }}*.csv", columns: ID, copies }) });
      const { ok, work } = await daybook.run({ applyChanges });
      return [
        ok && (await daybook.audit()).ok,
        work.flatMap(({ error }) => error ?? []),
        (await values(daybook, "select sum(id) from t"))[0][0],
      ];
    };
    const errors = [expect.stringMatching(/2024-01-01 \(1\).csv, 2024-01-01.csv hold the same bytes.*`copies/)];
    expect([await total(), await total(), await total("once"), await total("all", true)]).toEqual([
      [false, errors, 30],
      [false, errors, 30],
      [true, [], 60],
      [true, [], 90],
    ]);
    await total("once", true);
    box.remove("2024-01-01.csv");
    expect(await total("once")).toEqual([true, [], 60]);
  });
});

test("a wildcard passes over what writers leave behind", async () => {
  const box = await sandbox();
  const left = ["_temporary/0/part.csv", "_other.txt", "_metadata", ".part.csv.crc", "~$a.csv", "a.csv.part", "a.csv~"];
  box.write(
    Object.fromEntries(
      [...left, "a/part.csv", "_b.csv", "_unassigned/c.txt"].map((name, at) => [`2024-01-01/${name}`, csv(at)]),
    ),
  );
  const daybook = await box.open({ t: files({ path: "{{ ds }}/**/*", columns: ID }) }, { end: "2024-01-01" });
  await daybook.run();
  expect(await placed(daybook)).toEqual(["7@1", "8@1", "9@1"]);
});

test.each([
  { path: "share/{{ ds }}.csv", optionalOn: "any" },
  { path: "share/*.csv", byArrival: true },
])("with %j, a folder that is not there is missing until it is", async (options) => {
  const box = await sandbox();
  const daybook = await box.open({ t: files({ columns: ID, ...options }) }, { end: "2024-01-01" });
  const { ok, work } = await daybook.run();
  expect([ok, work[0]]).toMatchObject([false, { state: "missing", error: expect.stringContaining("share") }]);
  mkdirSync(box.path("share"));
  expect((await daybook.run()).ok).toBe(true);
});

test("a wildcard does not pass over a link that leads nowhere", async () => {
  const box = await sandbox();
  box.write({ "in/a/2024-01-01.csv": csv(1) });
  symlinkSync(box.path("unmounted"), box.path("in/b"));
  const daybook = await box.open({ t: files({ path: "in/*/{{ ds }}.csv", columns: ID }) }, { end: "2024-01-01" });
  await expect(daybook.run()).rejects.toThrow(/in\/b is a link to something that is not there/);
});

test("audit names the files that no interval takes, and no others", async () => {
  const box = await sandbox();
  const strays = ["in/2023/ship_2023-12-31.csv", "in/2024/ship_2024-1-2.csv", "in/2024/ship_x8f3k.csv"];
  const others = [
    "in/2024/ship_2024-01-01.csv",
    "in/2024/ship_2024-02-01.csv",
    "in/2024/old.csv",
    "in/2024/notes.txt",
    "in/docs/a.csv",
  ];
  box.write(Object.fromEntries([...strays, ...others].map((name, at) => [name, csv(at)])));
  const daybook = await box.open({
    t: files({
      path: "in/{{ data_interval_start | strftime('%Y') }}/ship_{{ ds }}*.csv",
      history: "in/2024/old.csv",
      optionalOn: "any",
      columns: ID,
    }),
    out: exportFile({ path: "in/2024/out_{{ ds }}.csv", sql: "select id from {{ interval_rows('t') }}" }),
  });
  await daybook.run();
  for (const range of [{}, { from: "2024-01-02", to: "2024-01-02" }])
    expect(await daybook.audit(range)).toMatchObject({
      ok: true,
      unclaimed: strays.map((file) => ({ pipeline: "p", step: "t", file })),
      notes: [expect.stringContaining(strays[2])],
    });
});

test("a project runs in a folder whose name holds a glob's characters", async () => {
  const box = await sandbox();
  const folder = "g[1]{a,b}?*";
  mkdirSync(box.path(folder));
  box.write({
    [`${folder}/in/2024-01-01.csv`]: csv(1),
    [`${folder}/pipeline.ts`]: pipelineFile(RAW, 'timetable: daily(), start: "2024-01-01", end: "2024-01-01"'),
  });
  const daybook = await box.openSource(box.path(`${folder}/pipeline.ts`), {
    warehouse: box.path(`${folder}/warehouse.duckdb`),
  });
  expect((await daybook.run()).work).toMatchObject([{ state: "done", rows: 1 }]);
});

test.each([
  [{ path: "{{ ds }}.csv", byArrival: true }, /name no interval/],
  [{ byArrival: true, optionalOn: "any" }, /`optionalOn` does not go with `byArrival`/],
  [{ optionalOn: ["saturday"] }, /neither a date nor one of mon/],
  [{ optionalOn: "sat" }, /a list of days, or "any"/],
  [{ separator: "'", quote: "'" }, /must differ/],
  [{ quote: true }, /cannot be true/],
])("%j is refused", async (options, message) => {
  await expect((await sandbox()).open({ t: files({ path: "*.csv", columns: ID, ...options }) })).rejects.toThrow(
    message,
  );
});

test.each(["{{ ds ~ '/*.csv' }}", "{{ ds }}/{{ var('names', '*.csv') | safe }}", "{{ ds }}/{{ var('given') | safe }}"])(
  "a wildcard that %s prints finds a later file",
  async (path) => {
    const box = await sandbox();
    const raw = files({ path: `in/${path}`, columns: { id: "integer" } });
    const daybook = await box.open({ raw }, { end: "2024-01-01", vars: { given: "*.csv" } });
    for (const [id, name] of ["a", "b"].entries()) {
      box.write({ [`in/2024-01-01/${name}.csv`]: `id\n${id}\n` });
      await daybook.run();
    }
    expect(await values(daybook, "select id from raw order by 1")).toEqual([[0], [1]]);
  },
);
