// Reaching a PostgreSQL database as psql does, and the ways in which one can hide rows.
import { execFileSync } from "node:child_process";
import { appendFileSync, chmodSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { daily, database, model } from "daybook";
import pg from "pg";
import { afterAll, afterEach, beforeAll, describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { selfSigned } from "../../support/certificate.ts";
import { findProgram, newDatabase, sql, startPooler, startPostgres, until } from "../../support/processes.mjs";
import { longTest, sandbox, values } from "../../support/sandbox.ts";

const ONE_DAY = { end: "2024-01-01" };
afterEach(() => vi.unstubAllEnvs());

/** Loads a SELECT from `url` as one day. */
async function read(url, select, options = {}) {
  const daybook = await (await sandbox()).open({ t: database({ url, sql: select, ...options }) }, ONE_DAY);
  const { work, notes } = await daybook.run();
  return { notes, got: work[0].error ?? (await values(daybook, "select * exclude (_interval_start) from t")).flat() };
}

describe.skipIf(!inject("postgres"))("a server with a self-signed certificate for another name", () => {
  let server = null;
  let [certPath, otherPath] = ["", ""];
  beforeAll(async () => {
    server = await startPostgres({
      prepare(dir) {
        ({ certPath } = selfSigned(dir, "DNS:db.test"));
        mkdirSync(join(dir, "other"));
        otherPath = selfSigned(join(dir, "other"), "DNS:other.test").certPath;
        chmodSync(join(dir, "server.key"), 0o600);
        appendFileSync(join(dir, "postgresql.conf"), "ssl = on\n");
        const rules = [
          "host all scram,plus 127.0.0.1/32 scram-sha-256",
          "hostssl all secure 127.0.0.1/32 trust",
          "hostnossl all plain 127.0.0.1/32 trust",
          "host all admin 127.0.0.1/32 trust",
        ];
        writeFileSync(join(dir, "pg_hba.conf"), rules.join("\n"));
      },
    });
    await sql(
      `${server.url}/postgres`,
      "create role scram login password 's3cret-pw'; create role plus login password 'ab+cd/ef'; create role secure login; create role plain login",
    );
  });
  afterAll(() => server.stop());

  test.each([
    ["admin", ""],
    ["admin", "sslmode=disable"],
    ["admin", "sslmode=allow"],
    ["admin", "sslmode=prefer"],
    ["admin", "sslmode=require"],
    ["admin", "sslmode=verify-ca&sslrootcert=ROOT"],
    ["admin", "sslmode=verify-full&sslrootcert=ROOT"],
    ["admin", "sslmode=verify-full"],
    ["admin", "sslmode=prefer&sslrootcert=OTHER"],
    ["admin", "sslmode=require&sslrootcert=OTHER"],
    ["admin", "dbname=absent"],
    ["admin", "service=absent"],
    ["admin", "sslmod=disable"],
    ["admin", "target_session_attrs=standby"],
    ["admin", "target_session_attrs=read-write"],
    ["scram", "password=wrong"],
    ["plus", "password=ab+cd/ef"],
    ["admin", "", "disable"],
    ["admin", "sslmode=require", "disable"],
    ["secure", "sslmode=allow"],
    ["secure", "sslmode=disable"],
    ["plain", ""],
    ["plain", "sslmode=require"],
    ["admin", "channel_binding=require"],
    ["scram", "channel_binding=require"],
    ["scram", "channel_binding=require&sslmode=disable"],
  ])("%s with ?%s gets in, or not, and by TLS, or not, as psql does", async (role, query, mode = undefined) => {
    vi.stubEnv("PGSSLMODE", mode);
    const url = `${server.url.replace("admin", role)}/postgres?${query.replace("ROOT", certPath).replace("OTHER", otherPath)}`;
    const select = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    let expected = expect.stringMatching(/^Cannot connect/);
    try {
      expected = [
        String(execFileSync(findProgram("psql"), ["-XqAtw", url, "-c", select], { stdio: "pipe" })).trim() === "t",
      ];
    } catch {
      // psql was turned away.
    }
    expect((await read(url, select)).got).toEqual(expected);
  });
});

describe.skipIf(!inject("postgres"))("an origin", () => {
  test("with several hosts is refused by name", async () => {
    const url = inject("postgres").replace(/@(.*)/, "@$1,$1/postgres");
    expect((await read(url, "select 1 as n")).got).toMatch(/only one host is taken/);
  });

  test("whose row security filters the role fails by the table, until that is silenced", async () => {
    const url = await newDatabase(inject("postgres"));
    const role = `reader_${url.split("_").at(-1)}`;
    await sql(
      url,
      `create role ${role} login; create table orders as select 1 as id; grant select on orders to ${role}; alter table orders enable row level security`,
    );
    const asRole = async (options) => (await read(url.replace("admin", role), "select * from orders", options)).got;
    expect([await asRole(), await asRole({ silence: ["row-security"] })]).toEqual([
      expect.stringMatching(/Row security.*"orders"/),
      [],
    ]);
    expect(await read(url, "select * from orders")).toEqual({ got: [1], notes: [] });
  });

  longTest("that is a standby fails if it lags, unless it has replayed something from after the interval", async () => {
    const url = await newDatabase(inject("postgres"));
    const standby = await startPostgres({
      prepare(dir) {
        for (const name of readdirSync(dir)) rmSync(join(dir, name), { recursive: true });
        execFileSync(findProgram("pg_basebackup"), ["-d", url, "-D", dir, "-R", "-c", "fast", "--no-sync"]);
      },
    });
    onTestFinished(standby.stop);
    const copy = `${standby.url}/${url.split("/").at(-1)}`;
    await sql(url, "create table orders as select 1 as id");
    await until(() => sql(copy, "select * from orders"));
    expect(await read(copy, "select * from orders")).toEqual({ got: [1], notes: [] });
    const later = await (await sandbox()).open(
      { t: database({ url: copy, sql: "select * from orders", silence: ["no-interval"] }) },
      { start: "2124-01-01", now: "2124-01-02" },
    );
    vi.useFakeTimers({ toFake: ["Date"], now: new Date("2124-01-02"), shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    await sql(copy, "select pg_wal_replay_pause()");
    await until(async () => (await sql(copy, "select pg_get_wal_replay_pause_state() as state"))[0].state === "paused");
    await sql(url, "insert into orders values (2)");
    await until(
      async () => (await sql(copy, "select where pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn()")).length > 0,
    );
    expect((await later.run()).work[0].error).toMatch(/standby that is behind.*before 2124-01-02.*standby-lag/);
    await sql(copy, "select pg_wal_replay_resume()");
    await until(async () => (await later.run()).ok);
    expect(await values(later, "select id from t order by 1")).toEqual([[1], [2]]);
  });

  /** An origin with three orders, in which a transaction has run `statement` and is still open. */
  async function withOpen(statement) {
    const url = await newDatabase(inject("postgres"));
    await sql(
      url,
      `create table orders as select generate_series(1, 3) as id;
       create function every_order() returns setof orders language plpgsql as 'begin return query select * from orders; end'`,
    );
    const writer = new pg.Client(url);
    await writer.connect();
    onTestFinished(() => writer.end());
    await writer.query(`begin; ${statement}`);
    const commitOnce = async (condition) => {
      await until(
        async () =>
          (
            await sql(
              url,
              `select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid() and ${condition}`,
            )
          ).length > 0,
      );
      await writer.query("commit");
    };
    return { url, commitOnce };
  }

  test.each(["alter table orders alter id type bigint", "truncate orders; insert into orders values (1), (2), (3)"])(
    "gives its rows to a read that waited behind: %s",
    async (statement) => {
      const { url, commitOnce } = await withOpen(statement);
      const [{ got }] = await Promise.all([
        read(url, "select * from every_order() order by 1"),
        commitOnce("wait_event_type = 'Lock'"),
      ]);
      expect(got).toEqual([1, 2, 3]);
    },
  );

  test.each(["orders", "every_order()"])("gives the row that an open transaction has written to %s", async (from) => {
    const { url, commitOnce } = await withOpen("insert into orders values (4)");
    const daybook = await (await sandbox()).open(
      { t: database({ url, sql: `select * from ${from}` }) },
      { start: "2124-01-01", end: "2124-01-01", now: "2124-01-02" },
    );
    // To the origin the interval ends after the transaction began.
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.parse("2124-01-02"));
    onTestFinished(() => clock.mockRestore());
    await Promise.all([daybook.run(), commitOnce("query like '%where virtualtransaction in%'")]);
    expect(await values(daybook, "select count(*) from t")).toEqual([[4]]);
  });

  test.each([
    [
      "at < '{{ data_interval_end }}'",
      "America/New_York",
      "UTC",
      /timestamp without time zone.*at time zone 'America.New_York'/,
    ],
    ["at < (timestamptz '{{ data_interval_end }}' at time zone 'America/New_York')", "America/New_York", "UTC", 1],
    ["at < '{{ data_interval_end }}'", undefined, "UTC", 2],
    ["at::date < '{{ data_interval_end }}'", undefined, "Europe/Berlin", /with a date.*data_interval_end \| ds/],
    ["day < '{{ data_interval_end | ds }}'", undefined, "Europe/Berlin", 2],
    ["at::date = '{{ ds }}'", undefined, "Europe/Berlin", /e.at, a timestamp without time zone.*reads in UTC/],
    ["at::date = '{{ ds }}'", "Europe/Berlin", "Europe/Berlin", 2],
    ["at < timestamptz '{{ data_interval_end }}'", undefined, "America/New_York", /at time zone 'UTC'/],
    ["at < timestamptz '{{ data_interval_end }}'", "America/New_York", "America/New_York", 2],
    ["at >= '{{ data_interval_start }}'::timestamp", "Asia/Tokyo", "UTC", /at time zone 'Asia.Tokyo'/],
    ["at at time zone 'America/New_York' < '{{ data_interval_end }}'", "America/New_York", "UTC", 1],
    [
      "at_utc at time zone 'America/New_York' < '{{ data_interval_end }}'",
      undefined,
      "America/New_York",
      /a wall time in America.New_York/,
    ],
    ["(at_utc at time zone 'America/New_York')::date = '{{ ds }}'", undefined, "America/New_York", 2],
    ["to_json(at_utc) #>> '{}' < '{{ data_interval_end }}'", undefined, "UTC", /with a text/],
    [
      "at_utc >= '{{ data_interval_start }}' and at_utc < '{{ data_interval_end }}' and at >= '{{ ds }}'",
      undefined,
      "America/New_York",
      2,
    ],
    ["at_utc >= '{{ ts_nodash }}'", undefined, "Europe/Berlin", /with no cast/],
    ["at::text >= '{{ ts }}'", undefined, "UTC", /with a text/],
    ["at_utc >= to_timestamp('{{ data_interval_start }}', 'YYYY-MM-DD HH24:MI:SS')", undefined, "UTC", 2],
    [
      "at_utc at time zone 'US/Eastern' < '{{ data_interval_end }}'",
      undefined,
      "America/New_York",
      /a wall time in US/,
    ],
    ["at_utc < '{{ data_interval_end }}'::timestamp", undefined, "Europe/Berlin", /with no cast/],
    ["day = '{{ data_interval_start }}'", undefined, "Europe/Berlin", /with a date/],
    ["day < date '{{ data_interval_end }}'", undefined, "Europe/Berlin", /with a date/],
    ["at_utc >= '{{ ds }}'::timestamp", undefined, "Europe/Berlin", 2],
    ["at_utc < '{{ data_interval_end }}'", undefined, "America/New_York", 2],
  ])("with no zones, picked by %s in %s for days in %s, gives %s", async (condition, timezone, days, expected) => {
    const url = await newDatabase(inject("postgres"));
    await sql(
      url,
      `create table e as select at, at::date as day, at at time zone 'UTC' as at_utc
       from (values (timestamp '2024-01-01 18:00'), ('2024-01-01 21:00')) v (at)`,
    );
    const t = database({ url, sql: `select * from e where ${condition}`, timezone, silence: ["partial-bounds"] });
    const daybook = await (await sandbox()).open({ t }, { ...ONE_DAY, timetable: daily({ timezone: days }) });
    const [{ error, rows }] = (await daybook.run()).work;
    expect(error ?? rows).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
  });

  test.each([
    ["at between '{{ data_interval_start }}' and '{{ data_interval_end }}'", /inclusive-end/],
    ["t <= timestamptz '{{ data_interval_end }}' and t >= '{{ ds }}' and '{}'::jsonb ? 'k'", /inclusive-end/],
    ["at >= '{{ ds }}' and at <= timestamptz '{{ data_interval_end }}' - interval '1 second'", 2],
    ["t >= '{{ data_interval_start }}'", /with no end.*partial-bounds/s],
    ["t > '{{ data_interval_start }}' and t < '{{ data_interval_end }}'", /on the boundary/],
    ["t > '{{ data_interval_start }}' and t - interval '1 day' < '{{ data_interval_end }}'", 2],
    ["t >= '{{ ds }}' and t <= '{{ ds }}'", /only at the instant/],
    ["t = '{{ ds }}'", /only at the instant/],
    ["midnight = '{{ ds }}'", 2],
    ["day = '{{ ds }}'", 2],
    ["day >= '{{ ds }}'", /with no end/],
    ["t < '{{ data_interval_end }}'", /with no start/],
    ["t < '{{ data_interval_end }}' order by t desc limit 1", 1],
    ["t::date >= '{{ ds }}'", /with no end/],
    ["late between '{{ ds }}' and '{{ ds }} 23:59:59'", /within that second/],
    ["t between '{{ ds }}' and '{{ ds }} 23:59:59'", 2],
    [`t::text < '{{ data_interval_end | strftime("%Y-%m-%dT%H:%M:%SZ") }}'`, /letter by letter/],
  ])("picked by %s, gives %s", async (condition, expected) => {
    const url = await newDatabase(inject("postgres"));
    await sql(
      url,
      `create table e as select t, t as at, t - interval '0.5 s' as late, date_trunc('day', t, 'UTC') as midnight, (t at time zone 'UTC')::date as day
       from (values (timestamptz '2024-01-01 00:00Z'), ('2024-01-01 21:00Z'), ('2024-01-02 00:00Z')) v (t)`,
    );
    const daybook = (await sandbox()).open(
      { t: database({ url, sql: `select * from e where ${condition}` }) },
      ONE_DAY,
    );
    const [{ error, rows }] = await daybook
      .then((each) => each.run())
      .then(
        ({ work }) => work,
        ({ hint, message }) => [{ error: message + hint }],
      );
    expect(error ?? rows).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
  });

  test("given as a list of keywords is no name for a DuckDB file, and its password is not shown", async () => {
    const box = await sandbox();
    await box.cli("init");
    const { code, stderr } = await box.cli("run", "--warehouse", "host=127.0.0.1 password=dummy-pw dbname=w");
    expect([code, stderr.includes("postgres://"), stderr.includes("dummy-pw")]).toEqual([2, true, false]);
  });

  test.runIf(process.env.DAYBOOK_TEST_NEWER_INITDB)("fails by the column that holds an infinite interval", async () => {
    const server = await startPostgres({ initdb: process.env.DAYBOOK_TEST_NEWER_INITDB });
    onTestFinished(server.stop);
    expect((await read(`${server.url}/postgres`, "select 'infinity'::interval as span")).got).toMatch(
      /"span".*infinity/,
    );
  });
});

describe.skipIf(!inject("postgres") || !findProgram("pgbouncer"))("behind PgBouncer", () => {
  async function pool(mode) {
    const direct = await newDatabase(inject("postgres"));
    await sql(direct, `alter database ${direct.split("/").at(-1)} set extra_float_digits = 0`);
    const { url, stop } = await startPooler(direct, mode);
    onTestFinished(stop);
    const onEach = async (select) =>
      (await Promise.all([1, 2, 3, 4].map(() => sql(url, `${select} from pg_sleep(0.3)`)))).flat();
    return { url, direct, onEach };
  }

  test("an origin's settings reach its read, and no other client", async () => {
    const { url, onEach } = await pool("transaction");
    await onEach("select");
    expect((await read(url, "select 0.1::float8 + 0.2::float8 as v")).got).toEqual([0.30000000000000004]);
    expect(await onEach("select current_setting('bytea_output') as v")).toEqual(Array(4).fill({ v: "hex" }));
  });

  longTest("a timeout ends the origin's own query, and no other backend", async () => {
    const { url, direct, onEach } = await pool("transaction");
    const before = (await onEach("select pg_backend_pid() as pid")).map(({ pid }) => pid);
    expect((await read(url, "select 1 as n from pg_sleep(600)", { timeout: "PT2S" })).got).toMatch(/timeout/);
    const backends = () => sql(direct, `select wait_event from pg_stat_activity where pid in (${before})`);
    await until(async () => (await backends()).every(({ wait_event }) => wait_event !== "PgSleep"));
    expect(await backends()).toHaveLength(new Set(before).size - 1);
  });

  test.each([
    ["transaction", 1],
    ["transaction", 4],
    ["session", 1],
  ])("a warehouse in %s mode, with %i backends open, is refused unless it has a session", async (mode, backends) => {
    const { url, direct, onEach } = await pool(mode);
    if (backends > 1) await onEach("select");
    const steps = { t: model({ sql: "select '{{ ds }}' as day" }) };
    const daybook = await (await sandbox()).openSource(
      { name: "p", timetable: "@daily", start: "2024-01-01", ...ONE_DAY, steps },
      { warehouse: url },
    );
    if (mode === "session") return expect((await daybook.run()).ok).toBe(true);
    await expect(daybook.run()).rejects.toThrow(/behind a pooler, such as PgBouncer/);
    expect(
      await sql(
        direct,
        "select from pg_locks join pg_database d on d.oid = database where locktype = 'advisory' and datname = current_database()",
      ),
    ).toEqual([]);
  });
});
