// A lake on S3, as pyiceberg and Trino read it, and with steps that run on Trino.
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { Trino } from "../../../src/drivers/trino/client.ts";
import { trinoDialectFor } from "../../../src/warehouses/lake/trino-sql.ts";
import { findProgram, newDatabase, sql, startS3, startTrino, until } from "../../support/processes.mjs";
import { pipelineFile } from "../../support/projects.ts";
import { ageGarbage, pyiceberg } from "../../support/pyiceberg.mjs";
import { makeBucket, s3ClientOf } from "../../support/s3.mjs";
import { days, duck, IS_FULL_RUN, sandbox } from "../../support/sandbox.ts";

/** For each type: two values, and where its text will not do, how Trino is to spell one and DuckDB to take that. */
const AS_JSON = ["json_format(cast(# as json))", "#::json"];
const TYPES = {
  boolean: ["true", "false"],
  tinyint: ["-128", "127"],
  smallint: ["-32768", "32767"],
  integer: ["-2147483648", "2147483647"],
  bigint: ["-9223372036854775808", "9223372036854775807"],
  hugeint: [`-${"9".repeat(38)}`, "9".repeat(38)],
  utinyint: ["0", "255"],
  usmallint: ["0", "65535"],
  uinteger: ["0", "4294967295"],
  ubigint: ["0", "18446744073709551615"],
  uhugeint: ["0", "9".repeat(38)],
  bignum: ["-1", "9".repeat(50)],
  float: ["-0.0", "3.4028235e38", "cast(cast(# as double) as varchar)", "#"],
  double: ["nan", "5e-324"],
  "decimal(4,2)": ["-99.99", "0.01"],
  "decimal(18,3)": ["-999999999999999.999", "1.239"],
  "decimal(30,10)": ["-99999999999999999999.9999999999", "1"],
  varchar: ["", `é😀 ${"x".repeat(80)}`],
  json: ['{"b": 1.0, "a": [null]}', "null"],
  "enum('low', 'high')": ["high", "low"],
  bit: ["0", "0010"],
  blob: ["", "\\x00\\xFF", "to_hex(#)", "from_hex(#)"],
  uuid: ["00000000-0000-0000-0000-000000000001", "ffeeddcc-bbaa-9988-7766-554433221100"],
  date: ["0001-01-01", "9999-12-31"],
  time: ["00:00:00.000001", "23:59:59.999999"],
  timetz: ["10:00:00+05:45", "23:00:00.5-08"],
  timestamp: ["1500-03-01 00:00:00.000001", "9999-12-31 23:59:59.999999"],
  timestamp_s: ["1969-12-31 23:59:59", "2024-01-01"],
  timestamp_ms: ["1969-12-31 23:59:59.999", "2024-01-01"],
  timestamp_ns: ["1969-12-31 23:59:59.999999999", "2024-01-01"],
  timestamptz: ["0001-01-01 00:00:00+00", "2024-03-31 02:30:00.123456+02", "to_iso8601(#)", "#"],
  interval: ["1 month -2 days 00:00:00.000001", "30 days 100 hours"],
  "ubigint[]": ["[]", "[18446744073709551615, null]", "'[' || array_join(#, ',', 'NULL') || ']'", "#"],
  "integer[2]": ["[1, 2]", "[null, 3]", ...AS_JSON],
  "map(varchar, smallint[])": ["{}", "{a=[1], b=null}", ...AS_JSON],
  // pyiceberg takes a NULL list of structs for an empty one, whoever wrote it.
  'struct("Inner one" interval, n struct(v varchar)[])': [
    "{'Inner one': '1 day', n: [{v: x}, null]}",
    "{'Inner one': null, n: []}",
    ...AS_JSON,
  ],
};
const TYPED = Object.entries(TYPES).map(([type, [a, b, spelt = "cast(# as varchar)", taken = "#"]], at) => ({
  name: `c${at}`,
  type,
  spelt,
  taken,
  value: `cast([$$${a}$$, $$${b}$$, null][pick] as ${type})`,
}));

const troubleIn = ({ work, error }) => error ?? work.filter(({ state }) => state !== "done");

const hasAll = IS_FULL_RUN && inject("postgres") && ["weed", "trino-server", "pyiceberg"].every(findProgram);

describe.skipIf(!hasAll)("a lake and other engines", () => {
  let [s3, trino, warehouse, env] = [];
  const ask = async (text) => (await new Trino(trino.url).query(text, { catalog: "lake" })).rows;

  beforeAll(async () => {
    [s3, warehouse] = [await startS3(), await newDatabase(inject("postgres"))];
    trino = await startTrino({ another: await newDatabase(inject("postgres")), lake: warehouse }, s3.env);
    await makeBucket(s3.env, "bucket");
    env = { ...s3.env, DAYBOOK_WAREHOUSE: warehouse, DAYBOOK_LAKE: "s3://bucket/lake", DAYBOOK_TRINO: trino.url };
  });
  afterAll(() => Promise.all([trino?.stop(), s3?.stop()]));

  /** A pipeline in a schema of its own. `plain` runs a command on a DuckDB file instead. */
  async function project(name, timetable = "daily()") {
    const box = await sandbox();
    const start = (...args) => box.start([...args, "--json"], { env });
    return {
      box,
      start,
      cli: async (...args) => (await start(...args).done).json,
      plain: async (...args) => (await box.cli(...args, "--json")).json,
      define: (steps, end = "2024-01-03") =>
        box.write({
          "pipeline.ts": pipelineFile(
            steps,
            `timetable: ${timetable}, schema: "${name}", start: "2024-01-01", end: "${end}"`,
          ).replace('name: "p"', `name: "${name}"`),
        }),
    };
  }

  test("pyiceberg and Trino read every type as Daybook does, after each kind of change", async () => {
    const { box, cli, plain, define } = await project("typed");
    const steps = (extra, version) => `
      raw: files({ path: "in/{{ ds }}.parquet" }),
      kept: model({ key: "id", deletedWhen: "pick = 0", version: ${version}, sql: ${JSON.stringify(`select *, ${extra} ${TYPED.map(({ name, value }) => `${value} as ${name}`)} from {{ interval_rows('raw') }}`)} })`;
    const land = (day, rows, list = "id, pick, 1 as w, 1.5 as d") => {
      box.write({ "in/.keep": "" });
      return box.writeParquet(
        `in/2024-01-${String(day).padStart(2, "0")}.parquet`,
        `select ${list} from (values ${rows}) v (id, pick)`,
      );
    };
    const agree = async (stage, count, ...flags) => {
      for (const command of [cli, plain])
        expect([stage, troubleIn(await command("run", ...flags))]).toEqual([stage, []]);
      const described = await plain("query", "describe typed.kept");
      const columns = described.map(({ column_name: name, column_type: type }) => ({
        ...(name === "_interval_start"
          ? TYPED.find((each) => each.type === "timestamptz")
          : { spelt: "cast(# as varchar)", taken: "#" }),
        ...TYPED.find((each) => each.name === name),
        name,
        type,
      }));
      const select = (from, value = ({ name }) => name) =>
        `select ${columns.map((each) => `cast(cast(${value(each)} as ${each.type}) as varchar) as ${each.name}`)} from ${from} order by 1`;
      const expected = await plain("query", select("typed.kept"));
      expect([stage, expected.length, await cli("query", select("typed.kept"))]).toEqual([stage, count, expected]);

      const copy = box.path("copy.parquet");
      await pyiceberg(
        warehouse,
        `import pyarrow.parquet\npyarrow.parquet.write_table(catalog.load_table("typed.kept").scan().to_arrow(), "${copy}")\nprint(1)`,
        s3.env,
      );
      expect([stage, await duck(`set timezone = 'UTC'; ${select(`'${copy}'`)}`)]).toEqual([stage, expected]);

      const spelt = await ask(`select ${columns.map((each) => each.spelt.replace("#", each.name))} from typed.kept`);
      const rows = spelt.map((row) => `(${row.map((text) => (text === null ? "null::varchar" : `$$${text}$$`))})`);
      const from = `(values ${rows}) v (${columns.map(({ name }) => name)})`;
      expect([
        stage,
        await duck(`set timezone = 'UTC'; ${select(from, (each) => each.taken.replace("#", each.name))}`),
      ]).toEqual([stage, expected]);
    };
    const through = (day, extra = "", version = 1) =>
      define(steps(extra, version), `2024-01-${String(day).padStart(2, "0")}`);

    through(1);
    await land(1, "(1, 1), (2, 2), (3, 3)");
    await agree("a load", 3);
    await land(1, "(1, 2), (2, 1), (3, 3), (4, 1), (5, 2)");
    await agree("a correction", 5);
    through(2);
    await land(2, "(2, 3), (6, 1)");
    await agree("a keyed merge", 6);
    through(3);
    await land(3, "(4, 0)");
    await agree("a delete", 5);
    through(4);
    await land(4, "(7, 1)", "id, pick, 5000000000 as w, 12345678901234567890.5 as d, 'new' as added");
    await agree("a new column, and widened ones", 6);
    through(5);
    await land(5, "(8, 2)", "id, pick, 0.25 as w, 0.125 as d, 'newer' as added");
    await agree("columns of a larger scale", 7);
    through(5, "id * 2 as twice,", 2);
    await agree("a rebuild", 7, "--apply-changes");
    through(24, "id * 2 as twice,", 2);
    for (let day = 6; day <= 24; day++)
      await land(day, `(${day + 10}, ${(day % 3) + 1}), (1, 1)`, "id, pick, 0.25 as w, 0.125 as d, 'x' as added");
    await agree("a compaction", 26, "--batch", "1");
    await ageGarbage(warehouse);
    await agree("a sweep", 26);
    expect(await ask('select count(*) from typed."kept$files"')).toEqual([[1]]);
    expect(
      await ask(
        "select count(*) from typed.kept where id > 30 or c17 > 'é' and id = 5 or c23 < date '0002-01-01' and id = 1",
      ),
    ).toEqual([[6]]);
  }, 900_000);

  test("Daybook reads another engine's table, and finds its edits to one of its own", async () => {
    const { box, cli, define } = await project("foreign");
    box.write(days("k", { 1: [1, 2], 2: [3], 3: [4] }));
    define(`own: files({ path: "in/{{ ds }}.csv", columns: { k: "integer" } })`);
    await cli("run");
    await ask(`create table "foreign".theirs with (format = 'PARQUET', partitioning = array['g'], location = 's3://bucket/theirs') as
      select * from (values (1, 'a'), (2, 'a'), (3, 'b')) v (k, g)`);
    define(`own: files({ path: "in/{{ ds }}.csv", columns: { k: "integer" } }),
      joined: table({ sql: "select sum(k) as n from \\"foreign\\".theirs join {{ ref('own') }} using (k) where g >= 'a'" })`);
    const total = async () => [(await cli("run")).ok, await cli("query", 'from "foreign".joined')];
    expect(await total()).toEqual([true, [{ n: 6 }]]);
    await ask('delete from "foreign".theirs where k = 2');
    expect(await total()).toEqual([true, [{ n: 4 }]]);
    await ask('delete from "foreign".own where k = 1');
    expect([await cli("query", 'select sum(k) as n from "foreign".own'), (await cli("audit")).ok]).toEqual([
      [{ n: 9 }],
      false,
    ]);
    await cli("backfill", "--from", "2024-01-01", "--to", "2024-01-01", "--force");
    expect([await ask('select sum(k) from "foreign".own'), (await cli("audit")).ok]).toEqual([[[10]], true]);
  });

  test("other engines' filters find the rows of widened columns and of -0.0, and they can list the files", async () => {
    const { box, cli, define } = await project("filtered");
    define(`t: files({ path: "in/{{ ds }}.parquet" })`, "2024-01-02");
    box.write({ "in/.keep": "" });
    for (const [day, types] of [
      [1, ["integer", "float", "decimal(5,2)"]],
      [2, ["bigint", "double", "decimal(20,2)"]],
    ])
      await box.writeParquet(
        `in/2024-01-0${day}.parquet`,
        `select ${types.map((type, at) => `(range % 3)::${type} as c${at}`)}, (range % 3)::double * -1 as z from range(300)`,
      );
    await cli("run", "--batch", "1");
    for (const where of ["c0 = 1", "c1 = 1", "c2 > 1", "z = 0"])
      expect([where, await ask(`select count(*) from filtered.t where ${where}`)]).toEqual([where, [[200]]]);
    const code =
      't = catalog.load_table("filtered.t")\nprint([len(t.scan(row_filter="c0 = 1").to_arrow()), len(t.inspect.entries()) > 0 and 1])';
    expect([
      await pyiceberg(warehouse, code, s3.env),
      await ask('select sum(added_rows_count) > 0 from filtered."t$manifests"'),
    ]).toEqual([[200, 1], [[true]]]);
  });

  test("nested fields keep their values whatever their names, and nested instants are in the step's zone", async () => {
    const { cli, define } = await project("nested", 'daily({ timezone: "America/New_York" })');
    const at = "timestamptz '2024-10-31 22:00:00'";
    define(`a: table({ sql: "select {'user-agent': 'x', '1st': [{'a b': ${at}}]} as s, map {'k': ${at}} as m" }),
      b: table({ engine: "trino", sql: \`select s, cast(s."1st"[1]."a b" as date) as in_list, cast(m['k'] as date) as in_map from {{ ref('a') }}\` })`);
    expect(troubleIn(await cli("run"))).toEqual([]);
    expect(await cli("query", "from nested.b")).toEqual([
      {
        s: { "user-agent": "x", "1st": [{ "a b": "2024-11-01T02:00:00Z" }] },
        in_list: "2024-10-31",
        in_map: "2024-10-31",
      },
    ]);
  });

  test("a step on Trino follows a struct's fields by id, and an order that another engine set does not outlive its column", async () => {
    const { cli, define } = await project("evolved");
    await ask(`create schema theirs`);
    await ask(
      `create table theirs.t with (format = 'PARQUET', location = 's3://bucket/evolved') as select cast(row('a', '555') as row(name varchar, phone varchar)) as info`,
    );
    await ask("alter table theirs.t add column info.email varchar");
    await ask("alter table theirs.t drop column info.phone");
    const steps = `t: external({ table: "theirs.t" }), copy: table({ engine: "trino", sql: "select info, cast(array[1] as array(bigint)) as l, 1 as n from {{ ref('t') }}" })`;
    define(steps);
    expect([troubleIn(await cli("run")), await cli("query", "select info from evolved.copy")]).toEqual([
      [],
      [{ info: { name: "a", email: null } }],
    ]);
    await ask("alter table evolved.copy set properties sorted_by = array['n']");
    await cli("run", "--rebuild", "copy");
    expect(await ask("select n from evolved.copy")).toEqual([[1]]);
  });

  test("Trino takes a time that the clocks skip or repeat as DuckDB does", async () => {
    const times = [
      "03-08 01:59",
      "03-08 02:30",
      "03-08 03:00",
      "10-31 01:30",
      "11-01 00:00",
      "11-01 00:59",
      "11-01 01:30",
      "11-01 02:00",
    ].map((time) => `timestamp '2026-${time}:00'`);
    for (const zone of ["America/New_York", "America/Havana"]) {
      const [expected] = await duck(
        `select [${times.map((time) => `epoch(timezone('${zone}', ${time}))`)}] as all_times`,
      );
      expect(
        await ask(`select ${times.map((time) => `to_unixtime(${trinoDialectFor(() => true).instantAt(time, zone)})`)}`),
      ).toEqual([expected.all_times]);
    }
  });

  test("a step on Trino fails where it would name a table, or rank rows in another order", async () => {
    const { cli, define } = await project("unsafe");
    const joining = (name) =>
      `model({ engine: "trino", sql: \`select x.v from {{ ref('a') }} x join ${name} y on x.v = y.v {% if ds > '2025' %} where false {% endif %}\` })`;
    define(
      `a: table({ sql: "select 1 as v" }), b: table({ sql: "select 1 as v" }),
      three: ${joining("lake.unsafe.b")}, two: ${joining('(select * from "others"."b")')},
      kept: model({ sql: "select 1 as k, interval 9 days as span", key: "k", keep: { highest: "span" } }),
      past: model({ engine: "trino", sql: "select k from {{ rows_as_of('kept') }}" }),
      most: table({ engine: "trino", sql: "select max(span) as longest from {{ ref('kept') }}" }),
      star: table({ engine: "trino", sql: "select * from {{ ref('kept') }}" }),
      aliased: table({ engine: "trino", sql: "select max(b) as b from {{ ref('kept') }} as x (a, b)" }),
      others: table({ engine: "trino", sql: "select k, count(*) as n from {{ ref('kept') }} group by k" })`,
      "2024-01-01",
    );
    expect(troubleIn(await cli("run")).map(({ step, error }) => `${step}: ${error}`)).toEqual([
      expect.stringMatching(/^three: It reads lake.unsafe.b by name/),
      expect.stringMatching(/^two: It names a table itself/),
      expect.stringMatching(/^past: .*"span", whose INTERVAL/),
      ...["most", "star", "aliased"].map((step) =>
        expect.stringContaining(`${step}: It reads "span", whose INTERVAL Trino sees as text`),
      ),
    ]);
  });

  const BOTH = (engine) => `
    raw: files({ path: "in/{{ ds }}.csv", columns: { id: "integer", v: "decimal(9,3)", t: "timestamp", wall: "date" } }),
    kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id" }),
    by_day: model({ ${engine} sql: "select cast(t as date) as d, count(*) as n, sum(v) as v, max(t) as t from {{ interval_rows('kept', by='t') }} group by 1" }),
    by_wall: model({ ${engine} sql: "select count(*) as n from {{ interval_rows('kept', by='wall') }}", checks: { some: "select * from {{ this }} where n > 99" } }),
    as_of: model({ ${engine} sql: "select sum(v) as v from {{ rows_as_of('kept') }}" }),
    whole: table({ ${engine} sql: "select id, array_agg(v order by v) as vs, cast(min(_interval_start) as date) as d from {{ ref('raw') }} group by id" }),
    after: table({ sql: "select d, sum(n) as n from {{ ref('by_day') }} group by d" })`;

  test("a step on Trino gives the rows that it does on DuckDB, through corrections and in another zone", async () => {
    const { box, cli, plain, define } = await project("same", 'daily({ timezone: "Europe/Berlin" })');
    const row = (id, v, time) => `${id},${v},2024-01-0${time}Z,2024-01-0${time[0]}`;
    for (const last of [row(1, "9.999", "1 23:30:00.000001"), row(3, "0.001", "2 22:59:59")]) {
      box.write(
        days("id,v,t,wall", {
          1: [row(1, "1.239", "1 10:00:00"), row(2, "2", "1 23:30:00")],
          2: [row(3, "3", "2 10:00:00")],
          3: [last],
        }),
      );
      define(BOTH(""));
      await plain("run");
      const select = (command) =>
        Promise.all(
          ["by_day", "by_wall", "as_of", "whole", "after"].map((name) =>
            command("query", `from same.${name} order by all`),
          ),
        );
      const expected = [];
      for (const name of ["by_day", "by_wall", "as_of", "whole", "after"])
        expected.push(await plain("query", `from same.${name} order by all`));
      define(BOTH('engine: "trino",'));
      expect(troubleIn(await cli("run"))).toEqual([]);
      expect([await select(cli), expected.every(({ length }) => length > 0)]).toEqual([expected, true]);
    }
    expect([(await cli("audit", "--recompute")).ok, (await cli("plan")).work]).toEqual([true, []]);
  });

  test("a step that moves to Trino is outdated, and can be previewed there", async () => {
    const { cli, define } = await project("moved");
    const halved = (engine) => `t: table({ ${engine} sql: "select cast(7 / 2 as double) as half" })`;
    define(halved(""));
    await cli("run");
    define(halved('engine: "trino",'));
    expect((await cli("run")).notes).toEqual([expect.stringContaining("earlier definition")]);
    expect((await cli("diff")).steps).toMatchObject([{ step: "t", added: 1, removed: 1 }]);
    await cli("run", "--env", "trial");
    expect([await cli("query", "from moved.t", "--env", "trial"), await cli("query", "from moved.t")]).toEqual([
      [{ half: 3 }],
      [{ half: 3.5 }],
    ]);
    await cli("run", "--apply-changes");
    expect(await cli("query", "from moved.t")).toEqual([{ half: 3 }]);
  });

  test("`check` has Trino bind a step's SQL, and a result that would be rounded is refused", async () => {
    const { cli, define } = await project("bound");
    define(`a: table({ sql: "select 1 as amount" }),
      good: table({ engine: "trino", sql: "select approx_distinct(amount) as n from {{ ref('a') }}" }),
      next: table({ sql: "select n from {{ ref('good') }}" }),
      slip: table({ engine: "trino", sql: "select amuont from {{ ref('a') }}" }),
      ducks: table({ engine: "trino", sql: "select list_sum(array[amount]) as n from {{ ref('a') }}" }),
      fine: table({ engine: "trino", sql: "select timestamp '2024-01-01 00:00:00.123456789' as t" })`);
    expect((await cli("check")).findings.filter(({ severity }) => severity === "error")).toMatchObject([
      { step: "slip", message: expect.stringMatching(/'amuont' cannot be resolved.*amount/) },
      { step: "ducks", message: expect.stringContaining("list_sum") },
      { step: "fine", message: expect.stringContaining("timestamp(9)") },
    ]);
  });

  test("a step on Trino survives a kill of Daybook, and one of Trino, in mid-statement", async () => {
    const { box, start, cli, define } = await project("killed");
    define(
      `raw: files({ path: "in/{{ ds }}.csv", columns: { n: "integer" } }),
      slow: table({ engine: "trino", sql: "select count(*) as n from {{ ref('raw') }}, unnest(sequence(1, n)) a (x), unnest(sequence(1, 4000)) b (y) where length(to_hex(sha512(to_utf8(cast(x + y as varchar))))) > 0" })`,
      "2024-01-01",
    );
    const running = () =>
      ask(
        "select query_id from system.runtime.queries where state = 'RUNNING' and query like 'create table _daybook%'",
      );
    const killing = async (n, kill) => {
      box.write(days("n", { 1: [n] }));
      await until(async () => (await running()).length === 0, "Trino to be idle", 200);
      const run = start("run");
      await until(async () => (await running()).length > 0, "the statement to run");
      await kill(run);
      return run.done;
    };
    const rows = () => cli("query", "from killed.slow");
    box.write(days("n", { 1: [1] }));
    await cli("run");
    const { json } = await killing(1000, () => trino.halt());
    expect([json.work.at(-1).error, await rows()]).toEqual([
      expect.stringMatching(/Trino at .* cannot be used/),
      [{ n: 4000 }],
    ]);
    await trino.restart();
    await killing(1001, ({ child }) => child.kill("SIGKILL"));
    expect(await rows()).toEqual([{ n: 4000 }]);
    expect([(await cli("run")).ok, await rows()]).toEqual([true, [{ n: 4_004_000 }]]);
    for (const [id] of await running()) await ask(`call system.runtime.kill_query('${id}', '')`);
    for (const _ of [1, 2]) await ageGarbage(warehouse).then(() => cli("run"));
    const left = await s3ClientOf(s3.env).listObjectsV2({ Bucket: "bucket", Prefix: "lake/_daybook_trino_" });
    expect([
      left.Contents?.filter(({ Size }) => Size > 0) ?? [],
      await sql(warehouse, "select * from iceberg_tables where table_name = 'result'"),
    ]).toEqual([[], []]);
  }, 600_000);
});
