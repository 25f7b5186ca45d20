// What users put on a table survives, zones agree, and PostgreSQL's own limits are met.
import { randomBytes } from "node:crypto";
import { daily, files, model, pipeline, table } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { zoneNamed } from "../../src/time/zone.ts";
import { daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const ONE_DAY = { now: "2024-01-02" };
const raw = daySource({ id: "integer", v: "integer" });

onEachWarehouse("a rebuild", (engine) => {
  const isPostgres = engine === "postgres";
  const steps = (keep, list, whole = "id") => ({
    raw,
    m: model({ sql: `select ${list} from {{ interval_rows('raw') }}`, key: "id", keep: { [keep]: "v" } }),
    t: table({ sql: `select ${whole} from {{ ref('raw') }}` }),
  });
  const MINE = `create index mine_m on m (v); create index mine_t on t (id); comment on table m is 'kept'; comment on column m.v is 'kept';
    create view mine as select id from m; ${isPostgres ? "grant select on m, t to public; alter table m enable row level security; create policy own on m using (v > 0)" : ""}`;
  const COUNTS = isPostgres
    ? [
        "pg_indexes where indexname like 'mine%'",
        "pg_description where description = 'kept'",
        "information_schema.table_privileges where grantee = 'PUBLIC' and table_name in ('m', 't')",
        "pg_policies",
      ]
    : [
        "duckdb_indexes()",
        "(from duckdb_tables() select comment union all from duckdb_columns() select comment) where comment = 'kept'",
      ];

  async function withMine() {
    const box = await sandbox(engine);
    box.write(days("id,v", { 1: ["1,5", "1,7"] }));
    await (await box.open(steps("highest", "id, v, 0 as old"), ONE_DAY)).run();
    await box.byHand(MINE);
    return box;
  }

  test("keeps what users put on a table, through another key and other columns", async () => {
    const daybook = await (await withMine()).open(steps("lowest", "id, v, true as fresh", "id, v"), ONE_DAY);
    expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
    expect((await values(daybook, `select ${COUNTS.map((from) => `(select count(*) from ${from})`)}`))[0]).toEqual(
      isPostgres ? [2, 2, 2, 1] : [2, 2],
    );
    expect(await values(daybook, "select * from m join mine using (id)")).toEqual([
      [1, 5, true, "2024-01-01T00:00:00Z"],
    ]);
    expect([await values(daybook, "select * from t order by v"), (await daybook.audit()).ok]).toEqual([
      [
        [1, 5],
        [1, 7],
      ],
      true,
    ]);
  });

  test("is refused before its work if something would not survive, and names it", async () => {
    const box = await withMine();
    await box.byHand("create view needs_old as select m.old from m");
    const daybook = await box.open(steps("highest", "id, v"), ONE_DAY);
    await expect(daybook.run({ applyChanges: true })).rejects.toMatchObject({
      exitCode: 2,
      message: expect.stringMatching(/must lose its column "old", and the view needs_old would not survive/),
    });
    expect([
      await values(daybook, "select * from needs_old"),
      (await daybook.logs({ step: "m" })).attempts.length,
    ]).toEqual([[[0]], 1]);
  });

  test("puts the columns in the order of a clean one", async () => {
    const box = await sandbox(engine);
    box.write(days("id,v", { 1: ["1,5"] }));
    await (await box.open(steps("highest", "id, v, 0 as old"), ONE_DAY)).run();
    const daybook = await box.open(steps("highest", "9 as first, v, id", "v, id"), ONE_DAY);
    await daybook.run({ applyChanges: true });
    expect([await values(daybook, "select * from m"), await values(daybook, "select * from t")]).toEqual([
      [[9, 5, 1, "2024-01-01T00:00:00Z"]],
      [[5, 1]],
    ]);
  });
});

onEachWarehouse("zones", (engine) => {
  const sales = async (timezone, start) => {
    const box = await sandbox(engine);
    const hours = Array.from({ length: 24 }, (_, hour) => `${start} ${String(hour).padStart(2, "0")}:30`);
    box.write({ [`in/${start}.csv`]: `t\n${hours.join("\n")}\n` });
    const steps = {
      raw: daySource({ t: "timestamp" }),
      wall: model({ sql: "select cast(t as timestamp) as t from {{ interval_rows('raw') }}" }),
      days: model({
        sql: "select cast(t as date) as day, count(*) as n from {{ interval_rows('wall', by='t') }} group by 1",
      }),
    };
    return box.open(steps, { timetable: daily({ timezone }), start, end: start, now: "2030-01-01" });
  };

  test("a zone whose name is also an abbreviation keeps its summer time", async () => {
    const daybook = await sales("CET", "2026-09-01");
    await daybook.run();
    expect(await values(daybook, "select day, n from days")).toEqual([["2026-09-01", 24]]);
  });

  // Zone data before 2026 has Vancouver go back an hour that November, and later data does not.
  test("a zone whose rules have lately changed gives whole days, or is refused by name", async () => {
    const daybook = await sales("America/Vancouver", "2026-12-01");
    const outcome = await daybook.run().then(
      () => values(daybook, "select day, n from days"),
      ({ message }) => message,
    );
    const refusal = expect.stringContaining("disagree about the time zone America/Vancouver");
    expect(engine === "duckdb" ? [[["2026-12-01", 24]]] : [[["2026-12-01", 24]], refusal]).toContainEqual(outcome);
  });

  test("a warehouse with other offsets is refused before anything is written", async () => {
    const zone = zoneNamed("Asia/Dubai");
    zone.adopt({ changes: [{ atMs: 0, offsetMs: 5 * 3_600_000 }], untilMs: Date.parse("2100-01-01") });
    const daybook = await sales(zone.name, "2026-09-01");
    await expect(daybook.run()).rejects.toMatchObject({
      exitCode: 2,
      message: expect.stringMatching(/Asia\/Dubai.*UTC\+05:00 to Daybook, and UTC\+04:00 there/),
      hint: expect.stringContaining("Upgrade"),
    });
    expect((await daybook.logs()).attempts).toEqual([]);
  });
});

describe.skipIf(!inject("postgres"))("PostgreSQL's limits", () => {
  test("a rebuild keeps an index that looks like Daybook's and a column's settings, and spares another table's rows", async () => {
    const box = await sandbox("postgres");
    box.write(days("id,v", { 1: ["1,5"] }));
    const open = (list) =>
      box.open({ raw, m: model({ key: "id", sql: `select ${list} from {{ interval_rows('raw') }}` }) }, ONE_DAY);
    await (await open("id, v, 0 as old")).run();
    await box.byHand(
      "create index on m (_interval_start desc); create index recent_idx on m (id); alter table m alter v set not null",
    );
    expect((await (await open("id, 1 as middle, v")).run({ applyChanges: true })).ok).toBe(true);
    const kept = "select count(*)::int as n from pg_indexes where indexname = 'recent_idx' or indexdef like '%DESC%'";
    expect([
      await box.byHand(kept),
      await box.byHand("select attname from pg_attribute where attrelid = 'm'::regclass and attnum > 0 and attnotnull"),
    ]).toEqual([[{ n: 2 }], [{ attname: "v" }]]);
    await box.byHand(
      "alter table m add unique (id); create table notes (id int references m (id) on delete cascade); insert into notes values (1)",
    );
    await expect((await open("id, 1 as middle, v")).run({ rebuild: "m" })).rejects.toThrow(
      /constraint notes_id_fkey on table notes/,
    );
    expect(await box.byHand("select id from notes")).toEqual([{ id: 1 }]);
  });

  test("a role that may not create tables is told which right it lacks", async () => {
    const box = await sandbox("postgres");
    const role = `etl_${randomBytes(4).toString("hex")}`;
    await box.byHand(
      `create role ${role} login; grant create, temporary on database ${box.warehouse.split("/").at(-1)} to ${role}`,
    );
    box.write(days("id,v", { 1: ["1,5"] }));
    const open = (schema) =>
      box.openSource(pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps: { raw }, schema }), {
        ...ONE_DAY,
        dir: box.dir,
        warehouse: box.warehouse.replace("admin", role),
      });
    await expect((await open()).run()).rejects.toMatchObject({
      message: expect.stringContaining("schema public"),
      hint: expect.stringMatching(/CREATE.*`schema`/),
    });
    expect((await (await open("own")).run()).ok).toBe(true);
  });

  test.each(["xmin", "é".repeat(32)])("the column name %s is refused, with its step", async (name) => {
    const box = await sandbox("postgres");
    box.write(days(name, { 1: [1] }));
    await expect((await box.open({ a: daySource({ [name]: "integer" }) }, ONE_DAY)).run()).rejects.toMatchObject({
      message: expect.stringContaining(`Step "a": the column name "${name}"`),
      hint: expect.stringContaining("`from`"),
    });
  });

  test("a NUL in text or in JSON rejects its own line", async () => {
    const box = await sandbox("postgres");
    const lines = [{ t: "ok", j: "\\u0000" }, { t: "a\0b" }, { t: "c", j: ["\0"] }];
    box.write({ "2024-01-01.jsonl": lines.map((line) => JSON.stringify(line)).join("\n") });
    const daybook = await box.open(
      { a: files({ path: "{{ ds }}.jsonl", badRows: "reject", columns: { t: "text", j: "json" } }) },
      ONE_DAY,
    );
    expect([(await daybook.run()).work[0].error, await values(daybook, "select t from a")]).toEqual([null, [["ok"]]]);
    expect(await values(daybook, "select line, reason from a_rejects order by 1")).toEqual([
      [2, expect.stringContaining('"t" holds a NUL')],
      [3, expect.stringContaining('"j" holds a NUL')],
    ]);
  });

  test.each([
    ["default", "f"],
    ["nothing", "n"],
  ])("a rebuild leaves a table whose replica identity was %s with %s", async (identity, expected) => {
    const box = await sandbox("postgres");
    box.write(days("v", { 1: ["1"] }));
    const daybook = await box.open({ a: daySource({ v: "integer" }) }, ONE_DAY);
    await daybook.run();
    await box.byHand(`alter table a replica identity ${identity}`);
    expect((await daybook.run({ rebuild: ["a"] })).ok).toBe(true);
    expect(await values(daybook, "select relreplident::text from pg_class where oid = 'a'::regclass")).toEqual([
      [expected],
    ]);
  });

  test("a key of 4 kB loads and is replaced, in a database that publishes every table", async () => {
    const box = await sandbox("postgres");
    await box.byHand("create publication everything for all tables");
    const key = randomBytes(3000).toString("base64");
    const m = model({ key: ["u", "n"], sql: "select *, 1 as n from {{ interval_rows('a') }}" });
    const daybook = await box.open({ a: daySource({ u: "text", v: "integer" }), m }, ONE_DAY);
    for (const v of [1, 2]) {
      box.write(days("u,v", { 1: [`${key},${v}`] }));
      expect([(await daybook.run()).ok, await values(daybook, "select length(u), v from m")]).toEqual([
        true,
        [[4000, v]],
      ]);
    }
  });
});
