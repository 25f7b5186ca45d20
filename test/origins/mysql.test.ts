import { setTimeout as sleep } from "node:timers/promises";
import { daily, database, mirror, source } from "daybook";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { findProgram, newMysqlDatabase, onMysql, sql, startMysql, until } from "../support/processes.mjs";
import { IS_FULL_RUN, sandbox, values } from "../support/sandbox.ts";

const errorOf = (report) => report.work.find(({ state }) => state === "failed")?.error;

describe.skipIf(!IS_FULL_RUN || !findProgram("mysqld"))("MySQL", () => {
  let server: Awaited<ReturnType<typeof startMysql>>;
  beforeAll(async () => {
    server = await startMysql(["--max-allowed-packet=1M"]);
  }, 120_000);
  afterAll(() => server?.stop());

  async function origin(setup, deployment) {
    const [url, box] = [await newMysqlDatabase(server.url), await sandbox(deployment)];
    await onMysql(url, `set time_zone = '+00:00'; ${setup}`);
    return { url, box };
  }

  const TYPES = [
    ["tinyint(1)", "2", "2"],
    ["tinyint unsigned", "255", "255"],
    ["smallint unsigned", "65535", "65535"],
    ["mediumint", "-8388608", "-8388608"],
    ["int unsigned zerofill", "4294967295", "4294967295"],
    ["int(8) zerofill", "42", "42"],
    ["bigint", "-9223372036854775808", "-9223372036854775808"],
    ["bigint unsigned", "18446744073709551615", "18446744073709551615"],
    ["decimal(38,10)", "-1234567890123456789012345678.0123456789", "-1234567890123456789012345678.0123456789"],
    ["decimal(5,4) unsigned", "9.9999", "9.9999"],
    ["decimal(65,30)", "1.5", "1.500000000000000000"],
    ["float", "1.2345678", "1.2345678"],
    ["double", "0.1e0 + 0.2e0", "0.30000000000000004"],
    ["bit(1)", "b'1'", "true"],
    ["bit(12)", "b'101000000001'", "2561"],
    ["bit(64)", "18446744073709551615", "18446744073709551615"],
    ["year", "2155", "2155"],
    ["date", "'1000-01-01'", "1000-01-01"],
    ["time(6)", "'23:59:59.000001'", "23:59:59.000001"],
    ["datetime(6)", "'2024-03-31 02:30:00.123456'", "2024-03-31 02:30:00.123456+00"],
    ["timestamp(3) null", "'2024-01-01 23:00:00.5'", "2024-01-01 23:00:00.5+00"],
    ["enum('a', 'b,\"')", "'b,\"'", 'b,"'],
    ["set('x', 'y')", "'x,y'", "x,y"],
    ["json", `'{"n": 12345678901234567890, "é": [1.5]}'`, '{"n": 12345678901234567890, "é": [1.5]}'],
    ["varchar(20)", String.raw`' a"\\\r\n,😀 '`, ' a"\\\r\n,😀 '],
    ["varchar(5)", "''", ""],
    ["varchar(5) character set latin1", "'é€'", "é€"],
    ["text collate utf8mb4_bin", "'NULL'", "NULL"],
  ];

  test.for(["duckdb", "postgres"])("each type passes exactly, and so does NULL, on %s", async (deployment) => {
    const { url, box } = await origin(
      `create table T (id int primary key, b varbinary(4), e blob, hidden int invisible default 7, ${TYPES.map(([type], at) => `c${at} ${type}`)});
       insert into T values (1, x'00ff22', '', ${TYPES.map(([, value]) => value)}); insert into T (id) values (2)`,
      deployment,
    );
    const daybook = await box.open({ t: mirror({ url, table: "T" }) });
    expect(errorOf(await daybook.run())).toBeUndefined();
    const texts = TYPES.map((_, at) => `c${at}::varchar`);
    const hex = (name) => (deployment === "duckdb" ? `lower(hex(${name}))` : `encode(${name}, 'hex')`);
    expect(await values(daybook, `select hidden, ${hex("b")}, ${hex("e")}, ${texts} from t order by id`)).toEqual([
      [7, "00ff22", "", ...TYPES.map(([, , text]) => text)],
      [7, null, null, ...TYPES.map(() => null)],
    ]);
  });

  test.for([
    ["date", "'0000-00-00'", "0000-00-00"],
    ["datetime", "'2024-00-15'", "2024-00-15 00:00:00"],
    ["timestamp", "0", "0000-00-00 00:00:00"],
    ["time", "'100:00:00'", "100:00:00"],
    ["time", "'-01:00:00'", "-01:00:00"],
    ["decimal(65,30)", "0.1234567890123456789", "0.123456789012345678900000000000"],
  ])("a %s of %s fails with its column's name, and passes as text", async ([type, value, text]) => {
    const { url, box } = await origin(
      `create table t (id int primary key, odd ${type}); insert into t values (1, ${value})`,
    );
    expect(errorOf(await (await box.open({ t: mirror({ url, table: "t" }) })).run())).toContain(`"odd" holds ${text}`);
    const daybook = await box.open({ t: mirror({ url, table: "t", columns: { odd: "text" } }) });
    await daybook.run();
    expect(await values(daybook, "select odd from t")).toEqual([[text]]);
  });

  test("keys that differ only in case or in a trailing space are each a key, and a change of case is seen", async () => {
    const { url, box } = await origin(`create table t (k varchar(5) collate utf8mb4_0900_bin primary key, v varchar(5));
      insert into t values ('a', 'x'), ('A', 'x'), ('a ', 'x'); create table u (k varchar(5) primary key); insert into u values ('b')`);
    const steps = { t: mirror({ url, table: "t" }), u: mirror({ url, table: "u" }) };
    await (await box.open(steps)).run();
    await onMysql(url, "update t set v = 'X' where k = 'A'; delete from t where k = 'a'; update u set k = 'B'");
    const daybook = await box.open(steps, { now: "2024-01-05" });
    await daybook.run();
    expect(await values(daybook, "select k, v from t union all select k, '' from u order by 1")).toEqual([
      ["A", "X"],
      ["B", ""],
      ["a ", "x"],
    ]);
  });

  test("what MySQL would cut or pass over with a warning fails", async () => {
    const { url, box } = await origin(`create table t (id int primary key, n varchar(9), a longblob);
      insert into t values (1, '12abc', repeat('x', 600000))`);
    const failureOf = async (options) => errorOf(await (await box.open({ t: mirror({ url, ...options }) })).run());
    expect(await failureOf({ table: "t" })).toMatch(/max_allowed_packet.*"a"/);
    expect(await failureOf({ key: "id", sql: "select id, cast(n as signed) as n from t" })).toContain("12abc");
    expect(await failureOf({ table: "t", exclude: ["a"] })).toBeUndefined();
  });

  const bounded = (column, start, end) =>
    `select id from \`t\` where ${column} >= '{{ ${start} }}' and ${column} < '{{ ${end} }}'`;
  const INSTANTS = ["data_interval_start", "data_interval_end"];
  const WALLS = ['var("interval_start")', 'var("interval_end")'];
  test.for([
    ["stamp", INSTANTS, undefined, true],
    ["stamp", WALLS, undefined, false],
    ["local", WALLS, "Asia/Tokyo", true],
    ["local", INSTANTS, "Asia/Tokyo", false],
  ])(
    "a day in Tokyo by %s and %j, with timezone %s, is right or refused",
    async ([column, bounds, timezone, isRight]) => {
      const { url, box } = await origin(`create table t (id int, stamp timestamp, local datetime); insert into t values
      (1, '2023-12-31 14:59:59', '2023-12-31 23:59:59'), (2, '2023-12-31 15:00', '2024-01-01 00:00'),
      (3, '2024-01-01 14:59:59', '2024-01-01 23:59:59'), (4, '2024-01-01 15:00', '2024-01-02 00:00')`);
      const t = database({ url, sql: bounded(column, ...bounds), timezone });
      const daybook = await box.open({ t }, { timetable: daily({ timezone: "Asia/Tokyo" }), end: "2024-01-01" });
      const error = errorOf(await daybook.run());
      if (isRight)
        expect([error, await values(daybook, "select id from t order by 1")]).toEqual([undefined, [[2], [3]]]);
      else expect(error).toContain('silence: ["zoneless-bounds"]');
    },
  );

  test.for([
    ["at > '{{ data_interval_start }}' and at < '{{ data_interval_end }}'", "partial-bounds"],
    ["at >= '{{ data_interval_start }}'", "partial-bounds"],
    ["at < '{{ data_interval_end }}'", "partial-bounds"],
    ["at = '{{ data_interval_start }}'", "partial-bounds"],
    ["at between '{{ data_interval_start }}' and '{{ data_interval_start }}'", "partial-bounds"],
    ["cast(at as date) = '{{ ds }}'", "zoneless-bounds"],
    ["at > '{{ data_interval_start }}' and at < '{{ data_interval_start }}' + interval 1 day", "partial-bounds"],
    ["from_unixtime(id) >= '{{ ds }}' and from_unixtime(id) < '{{ ds }}' + interval 1 day", "zoneless-bounds"],
    ["date(at) = {{ ds_nodash }}", "zoneless-bounds"],
    ["at like '{{ ds }}%'", "zoneless-bounds"],
    [`'{{ var("interval_start") }}' <= at and '{{ var("interval_end") }}' > at`, "zoneless-bounds"],
    ["o.made >= '{{ data_interval_start }}' and o.made < '{{ data_interval_end }}'", undefined],
  ])("in Tokyo, where %s raises %s", async ([filter, rule]) => {
    const { url, box } =
      await origin(`create table a (made datetime); create table t (id int, at timestamp, made timestamp);
      insert into a values ('2020-01-01'); insert into t values (1, '2024-01-01 10:00', '2023-12-31 15:00')`);
    const t = database({ url, sql: `select id from a join t as o where ${filter}`, timezone: "Asia/Tokyo" });
    const daybook = await box.open({ t }, { timetable: daily({ timezone: "Asia/Tokyo" }), end: "2024-01-01" });
    const error = errorOf(await daybook.run());
    if (rule) expect(error).toContain(`silence: ["${rule}"]`);
    else expect([error, await values(daybook, "select id from t")]).toEqual([undefined, [[1]]]);
  });

  test.for([
    ["select id, cast(ts as datetime) 'dt' from t", "noon"],
    ["select id, cast(ts as datetime)dt from t", "noon"],
    ["select id, convert_tz(dt, '-05:00', '+00:00') as dt from t", "noon"],
    ["select id, # it's local\n dt from t", "noon"],
    ["with c (id, dt) as (select id, ts + interval 0 hour from t) select id, dt from c", "refused"],
  ])("in New York, the time of %s is %s", async ([sql, expected]) => {
    const { url, box } = await origin(`create table t (id int, ts timestamp, dt datetime);
      insert into t values (1, '2024-01-01 12:00', '2024-01-01 07:00')`);
    const daybook = await box.open({ t: mirror({ url, key: "id", sql, timezone: "America/New_York", retries: 0 }) });
    const error = errorOf(await daybook.run());
    if (expected === "refused") expect(error).toContain("may be made of a TIMESTAMP");
    else expect([error, await values(daybook, "select dt from t")]).toEqual([undefined, [["2024-01-01T12:00:00Z"]]]);
  });

  test("a view's times keep their kinds, and one that the clocks skipped fails by its column", async () => {
    const { url, box } = await origin(`create table t (id int, ts timestamp, dt datetime, gap datetime);
      insert into t values (1, '2024-01-01 12:00', '2024-01-01 07:00', '2024-03-10 02:30');
      create view v as select id, ts + interval 1 hour later, dt, dt + interval 1 hour local from t; create view w as select * from v`);
    const of = (table) => mirror({ url, key: "id", table, timezone: "America/New_York", retries: 0 });
    const daybook = await box.open({ w: of("w"), t: of("t") });
    expect(errorOf(await daybook.run())).toContain('column "gap"');
    expect(await values(daybook, "select later, dt, local from w")).toEqual([
      ["2024-01-01T13:00:00Z", "2024-01-01T12:00:00Z", "2024-01-01T13:00:00Z"],
    ]);
  });

  test("a time that is worked out from an instant stays that instant, a zero date can be NULL, and bytes can be text", async () => {
    const { url, box } =
      await origin(`set sql_mode = ''; create table t (id int, ts timestamp, dt datetime, zero datetime, b varbinary(9), z decimal(50,2) zerofill);
      insert into t values (1, '2024-01-01 12:00', '2024-01-01 21:00', 0, '1234', 1.5)`);
    const sql = `select id, from_unixtime(1704110400) as a, t.ts + interval 0 day c, if(ts + 0 = 0, null, ts) as d,
      dt + interval 0 day as e, if(zero + 0 = 0, null, zero) as f, b, z from t`;
    const daybook = await box.open({
      t: mirror({ url, key: "id", sql, timezone: "Asia/Tokyo", columns: { b: "integer" } }),
    });
    expect(errorOf(await daybook.run())).toBeUndefined();
    const noon = "2024-01-01T12:00:00Z";
    expect(await values(daybook, "select a, c, d, e, f, b, z from t")).toEqual([
      [noon, noon, noon, noon, null, 1234, 1.5],
    ]);
  });

  test.for([
    ["select id, convert_tz(ts, '+00:00', 'Asia/Tokyo') as a from t", "does not know the zone"],
    ["with c as (select id, ts + interval 0 day as b from t) select id, b as a from c", '"a" may be made of'],
    ["select id, if(ts is null, timestamp('2024-01-01', '10:00'), null) as a from t", '"a" may be made of'],
    ["select id, dt as a from (select id, ts + interval 0 day as dt from t) s", '"a" may be made of'],
    ["select id, ts as a from t union all select 2, dt from t", '"a" may be made of'],
  ])("%s fails, as its times would be lost or shifted", async ([sql, message]) => {
    const { url, box } = await origin("create table t (id int, ts timestamp, dt datetime)");
    const t = mirror({ url, key: "id", sql, timezone: "Asia/Tokyo" });
    expect(errorOf(await (await box.open({ t })).run())).toContain(message);
  });

  test("a column that may not be read does not pass for dropped", async () => {
    const { url, box } = await origin(`create table t (id int primary key, amount int);
      create user narrow identified by 'narrow-password'; grant select(id) on t to narrow`);
    const narrow = Object.assign(new URL(url), { username: "narrow", password: "narrow-password" }).href;
    expect(errorOf(await (await box.open({ t: mirror({ url: narrow, table: "t" }) })).run())).toContain(
      "Not every column",
    );
  });

  test("a mirror is not read ahead of another fetch that the file has before it", async () => {
    const { url, box } = await origin("create table a (id int primary key); create table b (id int primary key)");
    const read = () => onMysql(url, "insert into b values (1)").then(() => [{ id: 1 }]);
    const steps = {
      a: mirror({ url, table: "a" }),
      s: source({ columns: { id: "integer" }, read }),
      b: mirror({ url, table: "b" }),
    };
    const daybook = await box.open(steps, { now: "2024-01-02" });
    await daybook.run();
    expect(await values(daybook, "select id from b")).toEqual([[1]]);
  });

  test("a var stays text", async () => {
    const name = String.raw`x\' or 1=1 -- `;
    const { url, box } = await origin(
      String.raw`create table t (k varchar(20)); insert into t values ('x\\'' or 1=1 -- '), ('y')`,
    );
    const open = (text) => box.open({ t: mirror({ url, key: "k", sql: text }) }, { vars: { name } });
    expect(errorOf(await (await open("select k from t # it's\n where k = {{ var('name') }}")).run())).toContain(
      "stay text",
    );
    const daybook = await open("select `k` from t where k = '{{ var('name') }}'");
    await daybook.run();
    expect(await values(daybook, "select k from t")).toEqual([[name]]);
  });

  test("a wrong password, an unknown parameter and a certificate that is not trusted each fail, with no secret shown", async () => {
    const { url, box } = await origin("create table t (id int primary key)");
    const failureOf = async (given) => errorOf(await (await box.open({ t: mirror({ url: given, table: "t" }) })).run());
    expect(await failureOf(url.replace("s3cret-pw", "wrong-pw"))).toMatch(
      /^(?!.*wrong-pw).*Check the user and the password/,
    );
    expect(await failureOf(`${url}?sslmode=require`)).toContain('"sslmode" would not be obeyed');
    expect(await failureOf(`${url}?ssl-mode=VERIFY_CA`)).toContain("certificate");
    expect(await failureOf(`${url}?ssl-mode=DISABLED&get-server-public-key=true`)).toBeUndefined();
  });

  test("a connection that is lost in mid-stream saves nothing, and a timeout ends a query", async () => {
    const { url, box } = await origin("create table t (id int primary key); insert into t values (1), (2)");
    const slow = { url, key: "id", sql: "select id, sleep(20 * (id - 1)) as lost from t" };
    const running = (await box.open({ t: mirror(slow) })).run();
    const [{ id }] = await until(async () => {
      const found = await onMysql(
        url,
        "select id from information_schema.processlist where state = 'User sleep' and db = database()",
      );
      return found.length > 0 && found;
    });
    await onMysql(url, `kill ${id}`);
    expect(errorOf(await running)).toContain("The connection to MySQL");
    expect(errorOf(await (await box.open({ t: mirror({ ...slow, timeout: "PT1S" }) })).run())).toContain("timeout");
  });

  test("MyISAM is read alone, and refused beside another mirror", async () => {
    const { url, box } =
      await origin(`create table a (id int primary key); create table b (id int primary key) engine = MyISAM;
      create view w as select * from b; create view v as select * from w`);
    const [a, b] = [mirror({ url, table: "a" }), mirror({ url, table: "v", key: "id" })];
    for (const steps of [
      { a, b },
      { b, a },
    ])
      expect(errorOf(await (await (await sandbox()).open(steps)).run())).toContain('silence: ["no-snapshot"]');
    expect((await (await box.open({ b })).run()).ok).toBe(true);
  });

  test.for(["mysql", "postgres"])("under writes, two mirrors on %s are of one moment", async (engine) => {
    const box = await sandbox();
    const url = engine === "mysql" ? await newMysqlDatabase(server.url) : (await sandbox("postgres")).warehouse;
    const run = (text) => (engine === "mysql" ? onMysql : sql)(url, text);
    const ids = Array.from({ length: 2000 }, (_, id) => id);
    await run(`create table orders (id int primary key, total int); create table items (id int primary key, order_id int, amount int);
      insert into orders values ${ids.map((id) => `(${id}, 0)`)}`);
    let [isWriting, count] = [true, 0];
    const write = async () => {
      for (; isWriting; await sleep(1)) {
        const [id, from, to] = [++count, count % 1000, 1999 - (count % 1000)];
        await run(`begin; update orders set total = total - ${id} where id = ${from}; update orders set total = total + ${id} where id = ${to};
          insert into items values (${2 * id}, ${from}, -${id}), (${2 * id + 1}, ${to}, ${id}); commit`);
      }
    };
    const writing = write();
    const seen = new Set();
    for (const [now, options, independent] of [
      ["2024-01-04"],
      ["2024-01-05"],
      ["2024-01-05", { refetch: true }],
      ["2024-01-06", {}, true],
    ]) {
      const [orders, items] = ["orders", "items"].map((table) => mirror({ url, table, independent }));
      const daybook = await box.open({ orders, items }, { now });
      expect((await daybook.run(options)).ok).toBe(true);
      const unequal = "from orders o where total <> (select coalesce(sum(amount), 0) from items where order_id = o.id)";
      expect(await values(daybook, `select sum(total), (select count(*) ${unequal}) from orders`)).toEqual([[0, 0]]);
      seen.add((await values(daybook, "select count(*) from items"))[0][0]);
    }
    isWriting = false;
    await writing;
    expect(seen.size).toBe(4);
  });
});
