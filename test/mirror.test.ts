import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { http, mirror, model, notNull, table } from "daybook";
import pg from "pg";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { findProgram, sql, until } from "./support/processes.mjs";
import { pipelineFile } from "./support/projects.ts";
import { brief, duck, httpServer, onEachWarehouse, sandbox, values } from "./support/sandbox.ts";

const ORDERS = "create table orders (id int primary key, status text, updated_at timestamptz)";
const errorsOf = ({ work }) => work.flatMap(({ error }) => error ?? []);
const dayOf = (day) => `2024-01-${String(day).padStart(2, "0")}`;

/** A warehouse, and an origin whose table `orders` it mirrors into the folder `saved`. */
async function mirroring(engine, setUp, options = {}) {
  const [box, { warehouse: url }] = [await sandbox(engine), await sandbox("postgres")];
  await sql(url, setUp);
  const stepsFor = (own) => ({
    orders: mirror({
      url,
      ...(options.sql ? {} : { table: "public.orders" }),
      saveAs: box.path("saved"),
      ...options,
      ...own,
    }),
    past: table({ sql: "select * from {{ versions('orders') }}" }),
  });
  const state = {
    box,
    url,
    daybook: undefined,
    saved: (kind) =>
      readdirSync(box.path("saved/chain"))
        .filter((name) => name.includes(kind))
        .map((name) => box.path(`saved/chain/${name}`)),
    /** Runs on the morning of a day, after a change at the origin. */
    async run(day, change, flags = {}, { into = box, ...own } = {}) {
      if (change) await sql(url, change);
      state.daybook = await into.open(stepsFor(own), { now: dayOf(day) });
      return state.daybook.run(flags);
    },
    rows: async (list = "id, status") =>
      (await values(state.daybook, `select ${list} from orders order by 1`)).join(" "),
    versions: async () =>
      (await values(state.daybook, "select id, status, _valid_from, _valid_to from past order by 1, 3")).map(
        ([id, status, from, to]) => `${id} ${status} ${from.slice(0, 10)} ${to?.slice(0, 10) ?? "now"}`,
      ),
  };
  return state;
}

describe.skipIf(!inject("postgres"))("with a PostgreSQL origin", () => {
  onEachWarehouse("a mirror", (engine) => {
    test("follows inserts, updates and deletes whatever updated_at says, and can be replayed with the origin off", async () => {
      const origin = await mirroring(
        engine,
        `${ORDERS}; insert into orders values (1, 'placed', null), (2, 'placed', '2020-01-01'), (3, 'placed', '2030-01-01')`,
        {
          history: true,
          checks: { has_status: notNull("status") },
        },
      );
      await origin.run(2);
      const report = await origin.run(
        5,
        "update orders set status = 'shipped' where id = 1; delete from orders where id = 2",
      );
      expect([report.work.map(({ rows }) => rows), report.audit.steps[0]]).toMatchObject([
        [0, 0, 2, 4],
        { arrived: 2, loaded: 1, deleted: 1, lost: 0 },
      ]);
      expect(await duck(`select id from '${origin.saved("copy")[1]}' order by 1`)).toEqual([{ id: 1 }, { id: 2 }]);
      expect((await origin.run(5, "insert into orders values (2, 'back', null)")).work).toEqual([]);
      await origin.run(6);
      const versions = [
        "1 placed 0001-01-01 2024-01-04",
        "1 shipped 2024-01-04 now",
        "2 placed 0001-01-01 2024-01-04",
        "2 back 2024-01-05 now",
        "3 placed 0001-01-01 now",
      ];
      expect([await origin.rows(), await origin.versions()]).toEqual(["1,shipped 2,back 3,placed", versions]);
      expect([
        (await origin.daybook.audit()).ok,
        (await origin.daybook.verify({ from: dayOf(1), to: dayOf(5) })).ok,
      ]).toEqual([true, true]);

      const off = { url: "postgres://127.0.0.1:1/off" };
      expect((await origin.run(6, undefined, { rebuild: "orders" }, off)).ok).toBe(true);
      expect(
        (await origin.run(6, undefined, { order: "newest", batch: 1 }, { ...off, into: await sandbox(engine) })).ok,
      ).toBe(true);
      expect([await origin.rows(), await origin.versions()]).toEqual(["1,shipped 2,back 3,placed", versions]);
    });

    test("--refetch adds a copy to the newest interval, in which a row of nothing but its key can go", async () => {
      const origin = await mirroring(engine, `${ORDERS}; insert into orders (id) values (1), (2)`);
      await origin.run(3);
      const report = await origin.run(3, "delete from orders where id = 2", { refetch: true });
      expect([brief(report.work), await origin.versions()]).toEqual([
        ["orders 01-02 done", "past - done"],
        ["1 null 2024-01-02 now"],
      ]);
      expect([origin.saved("copy").length, (await origin.daybook.audit()).ok]).toEqual([2, true]);
    });

    test("takes a column that is added, widened or dropped, and each value exactly", async () => {
      const origin = await mirroring(
        engine,
        `create table orders (id int, "Part" text, status text, n numeric(5,2), wait interval, doc jsonb, primary key (id, "Part"));
         insert into orders values (1, '', e'a,"\\n', 1.10, '30 days', '{"a": 1}'), (1, 'b', '', null, null, null)`,
      );
      await origin.run(2);
      await origin.run(
        3,
        "update orders set wait = '1 month' where wait is not null; update orders set status = null where status = ''",
      );
      expect(
        await values(origin.daybook, "select status, cast(wait as text) like '1 mon%' from orders order by \"Part\""),
      ).toEqual([
        ['a,"\n', true],
        [null, null],
      ]);
      const changes =
        "alter table orders add note text default 'x', alter id type bigint, drop n; update orders set id = 3000000000 where \"Part\" = 'b'";
      expect((await origin.run(4, changes)).ok).toBe(true);
      expect(await origin.rows("id, n, note")).toBe("1,,x 3000000000,,x");
      expect((await origin.run(5)).work[0].rows).toBe(0);
      expect((await origin.daybook.audit()).ok).toBe(true);
    });
  });

  test.each([
    ["alter table orders drop constraint orders_pkey", {}, "has no primary key"],
    [
      "alter table orders drop constraint orders_pkey; insert into orders values (1), (1)",
      { key: "id" },
      "(id=1) is in 3 rows",
    ],
    ["", { key: "idd" }, 'Did you mean "id"'],
    ["update orders set status = id", { key: "status" }, "that of its copies is (id)"],
    ["alter table orders alter status type integer using 1", {}, '"status" changed from VARCHAR to INTEGER'],
    ["delete from orders where id > 9", {}, "would delete 11 of its 20 keys"],
    ["drop table orders", {}, "does not exist"],
    [
      "",
      {
        table: undefined,
        key: "id",
        sql: "select *, id < 15 or pg_terminate_backend(pg_backend_pid()) as cut from orders",
      },
      "terminat",
    ],
  ])("after %s with %o, a read fails and saves nothing", async (change, options, message) => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders select generate_series(1, 20)`);
    await origin.run(2);
    const before = origin.saved("");
    expect(errorsOf(await origin.run(3, change, {}, options))[0]).toContain(message);
    expect([origin.saved(""), await origin.rows("count(*)")]).toEqual([before, "20"]);
  });

  test.each([
    ["numeric(5,2)", "1.25", "alter id type numeric(5,1)", "1.3"],
    ["bigint", "3000000000", "alter id type integer using 7", "7"],
    ["integer", "1", 'rename id to "ID"', "1"],
  ])("a key of %s with %s is followed through %s", async (type, value, change, expected) => {
    const origin = await mirroring(
      "duckdb",
      `create table orders (id ${type} primary key); insert into orders values (${value})`,
    );
    await origin.run(2);
    expect([(await origin.run(3, `alter table orders ${change}`)).ok, await origin.rows("id")]).toEqual([
      true,
      expected,
    ]);
  });

  test("a time that the clocks skipped is refused before it is saved, so mending the origin is enough", async () => {
    const origin = await mirroring("duckdb", "create table orders (id int primary key, t timestamp)", {
      timezone: "America/New_York",
    });
    expect(errorsOf(await origin.run(2, "insert into orders values (1, '2023-03-12 02:30')"))[0]).toContain(
      "Mend it at the origin",
    );
    await origin.run(2, "update orders set t = '2023-03-12 03:30'");
    expect(await origin.rows("t")).toBe("2023-03-12T07:30:00Z");
  });

  test("a role with nothing but SELECT is enough, and its password is saved nowhere", async () => {
    const role = `reader_${process.pid}`;
    const origin = await mirroring(
      "duckdb",
      `${ORDERS}; insert into orders values (1, 'a'); create role ${role} login; grant select on orders to ${role}`,
    );
    const url = Object.assign(new URL(origin.url), { username: role, password: "sesame-42" }).href;
    expect([(await origin.run(2, undefined, {}, { url })).ok, await origin.rows()]).toEqual([true, "1,a"]);
    const stored = JSON.stringify(await origin.daybook.query("select * from _daybook.steps"));
    expect(stored + readFileSync(origin.saved("json")[0])).not.toContain("sesame");
  });

  test("most keys may go with --allow-loss, and ten without", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders select generate_series(1, 40)`);
    await origin.run(2);
    await origin.run(3, "delete from orders where id > 10", { allowLoss: true });
    expect([(await origin.run(4, "truncate orders")).ok, await origin.rows("count(*)")]).toEqual([true, "0"]);
  });

  test.each([
    ["000002.json", "is gone"],
    ["000003.json", "has no link for"],
    ["000002-copy", "is gone"],
  ])("with %s away, it fails until that is back, or a new chain is asked for", async (name, message) => {
    const origin = await mirroring("duckdb", ORDERS);
    for (const day of [2, 3, 4]) await origin.run(day, `insert into orders values (${day}, 'new')`);
    const [path] = origin.saved(name);
    renameSync(path, origin.box.path("away"));
    for (const flags of [{}, { rebuild: "orders" }]) {
      const report = await origin.run(5, undefined, flags);
      expect([report.ok, errorsOf(report).join(), await origin.rows("id")]).toEqual([
        false,
        expect.stringContaining(message),
        "2 3 4",
      ]);
    }
    renameSync(origin.box.path("away"), path);
    expect((await origin.run(5)).ok).toBe(true);
    origin.box.remove("saved");
    expect((await origin.run(6, undefined, { rebuild: "orders", allowLoss: true })).ok).toBe(true);
    expect((await origin.versions())[0]).toBe("2 new 2024-01-05 now");
  });

  test("a copy whose bytes have changed is neither loaded nor compared with", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders values (1, 'abcdef')`);
    await origin.run(2);
    const [path] = origin.saved("copy");
    writeFileSync(path, readFileSync(path, "latin1").replaceAll("abcdef", "abcdeg"), "latin1");
    expect(errorsOf(await origin.run(3, undefined, { step: "orders" }, { into: await sandbox() })).sort()).toEqual([
      expect.stringContaining("is not the copy that was saved"),
      expect.stringContaining("is damaged"),
    ]);
  });

  test("a second warehouse shares the chain: it only replays with --no-side-effects, and never adds to the past", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders values (1, 'a')`);
    const development = { into: await sandbox() };
    await origin.run(4);
    const change = "update orders set status = 'b'";
    expect(await origin.run(3, change, { refetch: true }, development)).toMatchObject({
      ok: true,
      notes: [expect.stringContaining("does not read its origin")],
    });
    const replayed = await origin.run(5, undefined, { sideEffects: false }, development);
    expect([replayed.ok, brief(replayed.work), origin.saved("json").length]).toEqual([
      true,
      ["orders 01-03 done", "orders 01-04 waiting", "past - done"],
      1,
    ]);
    await origin.run(5, undefined, {}, development);
    await origin.run(5, "update orders set status = 'c'");
    expect([await origin.rows(), origin.saved("json").length]).toEqual(["1,b", 2]);
  });

  test("writers that read at once leave one chain", async () => {
    const { warehouse: url } = await sandbox("postgres");
    await sql(url, `${ORDERS}; insert into orders values (1, 'a')`);
    const boxes = [await sandbox(), await sandbox(), await sandbox()];
    const options = {
      url,
      key: "id",
      sql: "select id, clock_timestamp() as read_at from orders, pg_sleep(1)",
      saveAs: boxes[0].path("saved"),
    };
    for (const box of boxes) box.write({ "pipeline.ts": pipelineFile(`orders: mirror(${JSON.stringify(options)})`) });
    const ended = await Promise.all(boxes.map((box) => box.cli("run")));
    const tables = await Promise.all(boxes.map((box) => box.byHand("select read_at::text from orders")));
    const links = readdirSync(boxes[0].path("saved/chain")).filter((name) => name.endsWith("json"));
    expect([ended.map(({ code }) => code), tables, links]).toEqual([
      [0, 0, 0],
      [tables[0], tables[0], tables[0]],
      ["000001.json"],
    ]);
  });

  test("a summary stands for the copies before it, and may be removed", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders select generate_series(1, 110000)`);
    await origin.run(2);
    await origin.run(3, "update orders set status = 'a' where id > 5");
    expect(
      (await origin.run(4, "delete from orders where id = 7", { step: "orders", follow: false })).work[0].rows,
    ).toBe(1);
    renameSync(origin.saved("summary")[0], origin.box.path("away"));
    expect(
      (await origin.run(5, "update orders set status = 'a'", { step: "orders", follow: false })).work[0].rows,
    ).toBe(5);
  });

  test("a late commit is loaded by a mirror, and found by audit --origin for a window", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders values (1, 'a', '2024-01-01 10:00Z')`);
    const box = await sandbox();
    const window =
      "select * from orders where updated_at >= '{{ data_interval_start }}' and updated_at < '{{ data_interval_end }}'";
    box.write({ "pipeline.ts": pipelineFile(`raw: database(${JSON.stringify({ url: origin.url, sql: window })})`) });
    const slow = new pg.Client(origin.url);
    await slow.connect();
    await slow.query("begin; insert into orders values (2, 'slow', '2024-01-01 23:59:59Z')");
    await Promise.all([origin.run(2), box.cli("run")]);
    expect((await box.cli("audit", "--origin", "--json")).json).toMatchObject({ ok: true, steps: [{ unsaved: 0 }] });
    await slow.query("commit");
    await slow.end();
    await origin.run(3);
    expect(await origin.rows("id")).toBe("1 2");
    const found = await box.cli("audit", "--origin");
    expect([found.code, found.stdout]).toEqual([1, expect.stringContaining("copies lack, for 2024-01-01 (1)")]);
    expect((await box.cli("audit", "--json")).json).toMatchObject({ ok: true, steps: [{ arrived: 1 }] });
  });

  test.skipIf(!findProgram("pgbench"))(
    "under pgbench and kills, each read is one state of the table, and nothing is lost",
    async () => {
      const [box, fresh, { warehouse: url }] = [await sandbox(), await sandbox(), await sandbox("postgres")];
      await sql(
        url,
        "create table accounts (id bigint primary key, balance int); create sequence ids start 100001; insert into accounts select generate_series(1, 100000), 10",
      );
      // Each transaction keeps the number of rows and their total: it moves money, and replaces an account by a new one.
      box.write({
        "move.sql": `\\set a random(1, 50000)
        \\set b random(50001, 100000)
        begin;
        with gone as (delete from accounts where id = :b returning balance) insert into accounts select nextval('ids'), balance from gone;
        update accounts set balance = balance + case when id = :a then 1 else -1 end where id in (:a, (:a + 25000) % 50000 + 1);
        end;`,
      });
      const write = (each, address) =>
        each.write({
          "pipeline.ts": pipelineFile(
            `accounts: mirror({ url: "${address}", table: "accounts", history: true, saveAs: "${box.path("saved")}" }),
           totals: model({ sql: "select count(*) as n, sum(balance)::int as total from {{ rows_as_of('accounts') }}" }),
           past: table({ sql: "select * from {{ versions('accounts') }}" })`,
            'timetable: daily(), start: "2024-01-01"',
          ),
        });
      write(box, url);
      const bench = spawn(
        findProgram("pgbench"),
        ["-n", "-T", "600", "-R", "200", "-c", "2", "-f", box.path("move.sql"), url],
        { stdio: "ignore" },
      );
      onTestFinished(() => void bench.kill());
      const links = () => readdirSync(box.path("saved/chain")).filter((name) => /^\d+\.json$/.test(name)).length;
      const isReading = async () =>
        (await sql(url, "select from pg_stat_activity where query like 'copy (%' and datname = current_database()"))
          .length > 0;
      await box.cli("run", "--now", dayOf(2));
      for (const [day, isTime] of [
        [3, isReading],
        [4, undefined],
        [5, (before) => links() > before],
        [6, undefined],
      ]) {
        const before = links();
        const run = box.start(["run", "--now", dayOf(day)]);
        while (isTime && run.child.exitCode === null && !(await isTime(before))) await sleep(2);
        if (isTime) run.child.kill("SIGKILL");
        expect((await run.done).code).toBe(isTime ? null : 0);
      }
      expect(bench.exitCode).toBe(null);
      bench.kill();
      await once(bench, "exit");
      await until(
        async () =>
          (
            await sql(
              url,
              "select from pg_stat_activity where application_name = 'pgbench' and datname = current_database()",
            )
          ).length === 0,
      );
      await box.cli("run", "--now", dayOf(7));

      const digest = "select md5(string_agg(id || ':' || balance, ',' order by id)) as digest from accounts";
      const history =
        "select count(*)::int as n, md5(string_agg(past::text, ',' order by id, _valid_from)) as digest from past";
      expect(await box.byHand("select distinct n::int as n, total from totals")).toEqual([
        { n: 100_000, total: 1_000_000 },
      ]);
      expect(await box.byHand(digest)).toEqual(await sql(url, digest));
      write(fresh, "postgres://127.0.0.1:1/off");
      expect((await fresh.cli("run", "--now", dayOf(7))).code).toBe(0);
      const [versions] = await box.byHand(history);
      expect([await fresh.byHand(digest), await fresh.byHand(history), versions.n > 100_100]).toEqual([
        await sql(url, digest),
        [versions],
        true,
      ]);
    },
  );
});

onEachWarehouse("audit --origin", (engine) => {
  test("counts what an API has now that a copy lacks, and saves nothing", async () => {
    const box = await sandbox(engine);
    let answers = { "2024-01-01": [{ id: 1 }], "2024-01-02": [{ id: 2 }], "2024-01-03": [] };
    const api = await httpServer(({ url }) => answers[url.pathname.slice(1)] ?? { error: "down" });
    const daybook = await box.open({
      raw: http({ url: `${api.url}/{{ ds }}`, saveAs: "saved/{{ ds }}.json.gz", columns: { id: "integer" } }),
      kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", accountsFor: "raw" }),
    });
    await daybook.run();
    const before = readFileSync(box.path("saved/2024-01-01.json.gz"));
    box.remove("saved/2024-01-02.json.gz");
    answers = { "2024-01-01": [{ id: 1 }, { id: 1 }], "2024-01-02": [{ id: 2 }, { id: 5 }, { id: 6 }] };
    expect(await daybook.audit({ origin: true })).toMatchObject({
      ok: false,
      steps: [{ unsaved: 3 }, { unsaved: 0 }],
      problems: [{ message: expect.stringContaining("could not be compared for 2024-01-03") }],
    });
    expect([readFileSync(box.path("saved/2024-01-01.json.gz")), readdirSync(box.path("saved")).length]).toEqual([
      before,
      2,
    ]);
  });
});
