import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { notNull } from "daybook";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { dayOf, errorsOf, mirroring, ORDERS } from "../../support/mirroring.ts";
import { findProgram, sql, until } from "../../support/processes.mjs";
import { pipelineFile } from "../../support/projects.ts";
import { brief, duck, longTest, onEachWarehouse, sandbox, values } from "../../support/sandbox.ts";

describe.skipIf(!inject("postgres"))("with a PostgreSQL origin", () => {
  onEachWarehouse("a mirror", (engine) => {
    longTest(
      "follows inserts, updates and deletes whatever updated_at says, and can be replayed with the origin off",
      async () => {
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

        expect((await origin.run(6, "drop table orders", { rebuild: "orders" })).ok).toBe(true);
        expect(
          (await origin.run(6, undefined, { order: "newest", batch: 1 }, { into: await sandbox(engine) })).ok,
        ).toBe(true);
        expect([await origin.rows(), await origin.versions()]).toEqual(["1,shipped 2,back 3,placed", versions]);
      },
    );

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
      "Fix it at the origin",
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

  longTest.skipIf(!findProgram("pgbench"))(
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
      write(fresh, url);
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
