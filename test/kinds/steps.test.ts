import { existsSync, readdirSync, readFileSync } from "node:fs";
import { database, exportFile, model, shell, table, task } from "daybook";
import { expect, inject, test, vi } from "vitest";
import { newDatabase, sql, until } from "../support/processes.mjs";
import { brief, daySource, days, duck, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const raw = daySource({ id: "integer", name: "text" });
const all = "select * from {{ interval_rows('raw') }} order by id";
const ONE_DAY = { end: "2024-01-01" };

onEachWarehouse("steps", (engine) => {
  async function opened(steps, options) {
    const box = await sandbox(engine);
    box.write(days("id,name", { 1: ["-1,=SUM(A1)", "2,plain"], 2: ["3,x"], 3: ["4,y"] }));
    return { box, daybook: await box.open({ raw, ...steps }, options) };
  }

  test("exports keep formulas as text unless told otherwise, in each format", async () => {
    const to = (path, options) => exportFile({ sql: all, path: `out/{{ ds }}${path}`, ...options });
    const { box, daybook } = await opened(
      { a: to(".csv"), b: to("-raw.csv", { escapeFormulas: false }), c: to(".json"), d: to(".parquet") },
      ONE_DAY,
    );
    expect((await daybook.run()).work.map(({ rows }) => rows)).toEqual([2, 2, 2, 2, 2]);
    const rows = [
      { id: -1, name: "=SUM(A1)" },
      { id: 2, name: "plain" },
    ];
    expect([box.read("out/2024-01-01.csv"), box.read("out/2024-01-01-raw.csv")]).toEqual([
      "id,name\n-1,'=SUM(A1)\n2,plain\n",
      "id,name\n-1,=SUM(A1)\n2,plain\n",
    ]);
    expect([
      JSON.parse(box.read("out/2024-01-01.json")),
      await duck(`from '${box.path("out/2024-01-01.parquet")}'`),
    ]).toEqual([rows, rows]);
  });

  test("an export that fails midway leaves the old file, and nothing beside it", async () => {
    const { box, daybook } = await opened(
      {
        a: exportFile({
          sql: "select sum(cast(name as integer)) as n from {{ interval_rows('raw') }}",
          path: "out/{{ ds }}.csv",
        }),
      },
      ONE_DAY,
    );
    for (const [name, ok] of [
      ["7", true],
      ["seven", false],
    ]) {
      box.write(days("id,name", { 1: [`1,${name}`] }));
      expect([(await daybook.run()).ok, readdirSync(box.path("out")), box.read("out/2024-01-01.csv")]).toEqual([
        ok,
        [expect.stringMatching(/^\.daybook-\w+\.owner$/), "2024-01-01.csv"],
        "n\n7\n",
      ]);
    }
  });

  test("a check fails its own interval before the commit, and independent steps go on", async () => {
    const checks = { positive: "select * from {{ this }} where id < 0" };
    const { daybook } = await opened({
      a: model({ sql: all, checks }),
      b: task({ run: () => {}, dependsOn: ["a"] }),
      c: model({ sql: all }),
    });
    const report = await daybook.run();
    expect(brief(report.work.filter(({ state }) => state !== "done"))).toEqual(["a 01-01 failed", "b 01-01 blocked"]);
    expect(report.work[3].error).toContain('The check "positive" returned 1 row: (id=-1, name==SUM(A1))');
    expect(await values(daybook, "select (select count(*) from a), (select count(*) from c)")).toEqual([[2, 4]]);
  });

  test("a task is retried, can query, and has each attempt logged", async () => {
    let calls = 0;
    const run = async ({ log, query, ds, vars }) => {
      log(ds, vars.who, await query("select count(*) as n from {{ interval_rows('raw') }} where id > $1", [0]));
      if (++calls < 3) throw new Error(`try ${calls}`);
    };
    const { daybook } = await opened(
      { t: task({ run, dependsOn: ["raw"], retries: 2, retryDelay: "PT0S" }) },
      { ...ONE_DAY, vars: { who: "me" } },
    );
    expect((await daybook.run()).ok).toBe(true);
    const { attempts } = await daybook.logs({ step: "t" });
    expect(attempts.map(({ attempt, state, error }) => [attempt, state, error])).toEqual([
      [1, "failed", "try 1"],
      [2, "failed", "try 2"],
      [3, "done", null],
    ]);
    expect(attempts[2].output).toBe("2024-01-01 me [ { n: 1 } ]\n");
  });

  longTest("a timeout ends a query, a function, and a command with its children", async () => {
    const endless =
      "select count(*) as n from generate_series(1, 999999) a (i), generate_series(1, 999999) b (j) where i + j = i * j";
    const timeout = "PT0.5S";
    const { box, daybook } = await opened(
      {
        q: table({ sql: endless, timeout }),
        f: task({ run: () => new Promise(() => {}), timeout }),
        s: shell({ command: "(trap '' TERM; exec sleep 600) & echo $! > pid; wait", timeout }),
      },
      ONE_DAY,
    );
    expect((await daybook.run()).work.slice(1)).toMatchObject(
      Array(3).fill({ state: "failed", error: expect.stringContaining("timeout of PT0.5S") }),
    );
    const stat = `/proc/${box.read("pid").trim()}/stat`;
    await until(() => !existsSync(stat) || readFileSync(stat, "utf8").includes(") Z"), "the child to end", 10);
  });

  test("a source can wait for the command that makes its file, whose output is logged without secrets", async () => {
    vi.stubEnv("TEST_PASSWORD", "hunter'22");
    const box = await sandbox(engine);
    const command =
      "echo {{ env_var('TEST_PASSWORD') }} >&2; test {{ ds }} != 2024-01-02; mkdir -p in; printf 'id\\n1\\n' > in/{{ ds }}.csv";
    const daybook = await box.open({
      get: shell({ command }),
      t: daySource({ id: "integer" }, { dependsOn: ["get"] }),
    });
    expect(brief((await daybook.run({ concurrency: 2 })).work).sort()).toEqual([
      "get 01-01 done",
      "get 01-02 failed",
      "get 01-03 done",
      "t 01-01 done",
      "t 01-02 blocked",
      "t 01-03 done",
    ]);
    expect((await daybook.logs({ failed: true })).attempts).toMatchObject([
      { output: "***\n", error: expect.stringContaining("exited with 1") },
    ]);
  });

  test("query gives exact values, and instants in UTC", async () => {
    const { daybook } = await opened({});
    const list =
      "9007199254740993 as a, 1.50 as b, 0.12345678901234567890 as c, timestamptz '2024-01-01 10:00:00.000001+02' as d, date '2024-01-01' as e, null as f, 1 as a";
    expect(await daybook.query(`select ${list}`)).toEqual([
      {
        a: "9007199254740993",
        b: 1.5,
        c: "0.12345678901234567890",
        d: "2024-01-01T08:00:00.000001Z",
        e: "2024-01-01",
        f: null,
        a_2: 1,
      },
    ]);
  });

  test.skipIf(!inject("postgres"))("database() extracts exact values, with history, and cannot write", async () => {
    const url = await newDatabase(inject("postgres"));
    await sql(
      url,
      `create table o (id bigint, at timestamptz, price numeric(20,4), loose numeric, tags text[], doc jsonb, note text, raw bytea);
      insert into o values (9007199254740993, '2020-01-01 00:00:00.000001Z', 1234567890123456.7891, 0.1, '{a,b}', '{"k": 1}', '', 'ab'),
        (2, '2024-01-01 23:59:59Z', null, null, null, null, e'two\\r\\n"lines"', null), (3, '2024-01-02Z', 0, 0, null, null, null, null);
      create sequence s`,
    );
    const inInterval = "from o where at >= '{{ data_interval_start }}' and at < '{{ data_interval_end }}'";
    const steps = {
      o: database({ url, sql: `select * ${inInterval}`, history: true, time: "at" }),
      w: database({ url, sql: `select nextval('s') ${inInterval}` }),
      r: database({ url, sql: `select 1 / 3.0 as third ${inInterval}` }),
    };
    const daybook = await (await sandbox(engine)).open(steps, ONE_DAY);
    const report = await daybook.run();
    expect(report.work.map(({ error }) => error)).toEqual([
      null,
      null,
      expect.stringContaining("read-only"),
      expect.stringContaining("would round"),
    ]);
    expect(await values(daybook, 'select id, "at", price, loose, tags, doc, note, raw from o order by 2')).toEqual([
      ["9007199254740993", "2020-01-01T00:00:00.000001Z", "1234567890123456.7891", 0.1, ["a", "b"], { k: 1 }, "", "ab"],
      [2, "2024-01-01T23:59:59Z", null, null, null, null, 'two\r\n"lines"', null],
    ]);
    expect((await daybook.audit()).steps[0]).toMatchObject({ arrived: 2, lost: 0 });
  });
});
