import { mirror, model, table, task, view } from "daybook";
import { expect, inject, test } from "vitest";
import { sql } from "../support/processes.mjs";
import { daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const FILES = days("id,v", { 1: ["1,10"], 2: ["2,20"], 3: ["3,30"] });
const raw = daySource({ id: "integer", v: "integer" });
const COMMENTS = {
  duckdb: `select table_name || '.' || column_name || ' ' || comment from duckdb_columns() where comment is not null
    union all select table_name || ' ' || comment from duckdb_tables() where comment is not null
    union all select view_name || ' ' || comment from duckdb_views() where comment is not null order by 1`,
  postgres: `select (relname || coalesce('.' || attname, '') || ' ' || description) collate "C" from pg_description join pg_class c on c.oid = objoid
    left join pg_attribute on attrelid = objoid and attnum = objsubid where objoid >= 16384 order by 1`,
};

onEachWarehouse("descriptions", (engine) => {
  test("become comments, follow edits, and stand in the way of none", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const commentsAfter = async (list, descriptions, description) => {
      const options = { descriptions, ...(description && { description }) };
      const daybook = await box.open({
        raw,
        m: model({ sql: `select ${list} from {{ interval_rows('raw') }}`, ...options }),
        w: view({ sql: `select ${list} from {{ ref('raw') }}`, ...options }),
      });
      const { ok, notes } = await daybook.run({ applyChanges: true });
      expect(ok).toBe(true);
      return [
        ...(await values(daybook, COMMENTS[engine])).flat(),
        ...notes.filter((note) => note.includes('`descriptions` of "m"')),
      ];
    };
    expect(await commentsAfter("id, v", { V: "It's'; --" }, "All")).toEqual([
      "m All",
      "m.v It's'; --",
      "w All",
      "w.v It's'; --",
    ]);
    expect(await commentsAfter("id, 1 as one", { one: "1", idd: "?" })).toEqual([
      "m.one 1",
      "w.one 1",
      expect.stringContaining('Did you mean "id"?'),
    ]);
    await box.byHand("comment on column m.id is 'Mine'; comment on column m.one is 'Other'");
    expect(await commentsAfter("id, 1 as one", { one: "1" })).toEqual(["m.id Mine", "m.one 1", "w.one 1"]);
  });
});

test.skipIf(!inject("postgres"))("grants and indexes are kept true on PostgreSQL", async () => {
  const box = await sandbox("postgres");
  box.write(FILES);
  const role = `BI ${box.warehouse.split("/").at(-1)}`;
  await sql(box.warehouse, `create role "${role}"; alter default privileges grant select on tables to "${role}"`);
  const run = async (total, select = [role]) => {
    const hidden = table({ sql: "select 1 as n", grants: { select: [] } });
    return (await box.open({ raw, total, hidden }, { schema: "mart", grants: { select } })).run({ applyChanges: true });
  };
  const readable = async () => {
    const found = [];
    for (const name of ["raw", "total", "hidden"])
      await sql(box.warehouse, `set role "${role}"; select * from mart.${name}`).then(
        () => found.push(name),
        (error) => expect(error.code).toBe("42501"),
      );
    return found;
  };
  const indexes = async () =>
    (await sql(box.warehouse, "select indexname, indexdef from pg_indexes where tablename = 'total'")).map(
      ({ indexdef }) => /\((.*)\)/.exec(indexdef)[1],
    );
  const total = (list, ...all) => table({ sql: `select ${list} from {{ ref('raw') }}`, indexes: all });

  await run(total("id, v", ["v", "id"]));
  expect([await readable(), await indexes()]).toEqual([["raw", "total"], ["v, id"]]);
  const [{ indexname }] = await sql(box.warehouse, "select indexname from pg_indexes where tablename = 'total'");
  await sql(box.warehouse, `revoke select on mart.raw from "${role}"; drop index mart.${indexname}`);
  await run(total("id, v", ["v", "id"]));
  expect([await readable(), await indexes()]).toEqual([["raw", "total"], ["v, id"]]);
  expect((await run(total("id", ["id"]))).ok).toBe(true);
  expect(await indexes()).toEqual(["id"]);
  const asView = view({ sql: "select id from {{ ref('raw') }}" });
  expect([(await run(asView)).ok, await readable()]).toEqual([true, ["raw", "total"]]);
  expect([(await run(asView, [])).ok, await readable()]).toEqual([true, []]);
  const absent = await run(asView, ["nobody"]);
  expect([absent.ok, absent.work[0].error]).toEqual([false, expect.stringContaining('role "nobody" does not exist')]);
});

test.skipIf(!inject("postgres"))("a role never sees rows that the edit of its grant hides from it", async () => {
  const box = await sandbox("postgres");
  box.write(FILES);
  const role = `hr_${box.warehouse.split("/").at(-1)}`;
  await sql(box.warehouse, `create role ${role}`);
  const mayRead = async () =>
    (await sql(box.warehouse, `select has_table_privilege('${role}', 'pay', 'select') as may`))[0].may;
  const during = [];
  const run = async (v, select, options) => {
    const steps = {
      raw,
      first: task({
        run: async () => during.push(select.length === 0 && v === "v + 0" && (await mayRead())),
        version: v,
        onChange: "rebuild",
      }),
      staged: table({ sql: `select ${v} as v from {{ ref('raw') }}`, dependsOn: ["first"] }),
      pay: table({ sql: "select v from {{ ref('staged') }}", grants: { select } }),
    };
    return (await box.open(steps)).run(options);
  };
  await run("v", []);
  const { notes } = await run("0", [role]);
  expect([await mayRead(), notes.join()]).toEqual([false, expect.stringContaining('in which "staged" is up to date')]);
  await run("0", [role], { applyChanges: true });
  expect(await mayRead()).toBe(true);
  await run("v + 0", [], { applyChanges: true });
  expect(during).toEqual(Array(9).fill(false));
  await run("v + 0", [role]);
  expect(await mayRead()).toBe(true);
  await (await box.open({ raw })).run();
  expect(await mayRead()).toBe(false);
});

test.skipIf(!inject("postgres"))(
  "a grant waits for a mirror's next read, and for a file that is not selected",
  async () => {
    const box = await sandbox("postgres");
    const role = `late_${box.warehouse.split("/").at(-1)}`;
    await sql(
      box.warehouse,
      `create role ${role}; create schema app; create table app.staff as select 1 as id, 2 as pay`,
    );
    box.write({ "teams.csv": "id\n1\n" });
    const readable = async (day, select, options) => {
      const steps = {
        staff: mirror({
          url: box.warehouse,
          table: "app.staff",
          key: "id",
          exclude: select.map(() => "pay"),
          grants: { select },
        }),
        teams: table({ path: "teams.csv", columns: { id: "integer" } }),
        shown: table({ sql: "select id from {{ ref('teams') }}", grants: { select } }),
      };
      await (await box.open(steps, { now: `2024-01-0${day}` })).run({ applyChanges: true, ...options });
      const granted = `select table_name::text as name from information_schema.table_privileges where grantee = '${role}' order by 1`;
      return (await sql(box.warehouse, granted)).map(({ name }) => name);
    };
    await readable(2, []);
    expect(await readable(2, [role], { step: "shown" })).toEqual([]);
    expect([await readable(2, [role]), await readable(2, [role])]).toEqual([["shown"], ["shown"]]);
    expect(await readable(3, [role])).toEqual(["shown", "staff"]);
    expect(await sql(box.warehouse, "select to_jsonb(s) ->> 'pay' as pay from staff s")).toEqual([{ pay: null }]);
  },
);

test.skipIf(!inject("postgres"))("a new grant waits for a run that looks at the dated files beneath", async () => {
  const box = await sandbox("postgres");
  const role = `early_${box.warehouse.split("/").at(-1)}`;
  await sql(box.warehouse, `create role ${role}`);
  box.write(FILES);
  const isGranted = async (select, options) => {
    await (await box.open({ raw, m: table({ sql: "select id from {{ ref('raw') }} r", grants: { select } }) })).run(
      options,
    );
    return (await sql(box.warehouse, `select has_table_privilege('${role}', 'm', 'select') as may`))[0].may;
  };
  expect([await isGranted([]), await isGranted([role], { step: "m" }), await isGranted([role])]).toEqual([
    false,
    false,
    true,
  ]);
});

test.skipIf(!inject("postgres"))("default privileges never let a role into a step that shuts it out", async () => {
  const box = await sandbox("postgres");
  box.write(FILES);
  const role = `out_${box.warehouse.split("/").at(-1)}`;
  await sql(box.warehouse, `create role ${role}; alter default privileges grant select on tables to ${role}`);
  const granted = `select table_name::text as name from information_schema.table_privileges
    where grantee = '${role}' and (table_schema = 'public' or table_name ~ '^(kept|pay|samples)') order by 1`;
  const [grants, during] = [{ select: [] }, []];
  const steps = {
    raw: daySource({ id: "integer", v: "integer" }, { badRows: "reject", grants }),
    kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", grants }),
    pay: table({ sql: "select v from {{ ref('raw') }}", grants }),
    shown: view({ sql: "select v from {{ ref('pay') }}", grants }),
    open: table({ sql: "select 1 as n from {{ ref('shown') }}" }),
    look: task({ dependsOn: ["open"], whole: false, run: async () => during.push(await sql(box.warehouse, granted)) }),
  };
  const daybook = await box.open(steps, { grants: { select: [role] } });
  await daybook.run();
  expect(during).toEqual(Array(3).fill([{ name: "open" }]));
  await sql(box.warehouse, `grant select on raw_rejects to ${role}`);
  await daybook.run({ step: "open" });
  expect(await sql(box.warehouse, granted)).toEqual([{ name: "open" }]);
});

test.skipIf(!inject("postgres"))("a new grant waits while sealed rows differ from an edit", async () => {
  const box = await sandbox("postgres");
  box.write(FILES);
  const role = `fi_${box.warehouse.split("/").at(-1)}`;
  await sql(box.warehouse, `create role ${role}`);
  const mayReadAfter = async (where, options) => {
    const pay = model({ sql: `select v from {{ interval_rows('raw') }} r where ${where}`, freeze: "P1D", ...options });
    const daybook = await box.open({ raw, pay });
    for (const applyChanges of [true, false]) await daybook.run({ applyChanges });
    return (await sql(box.warehouse, `select has_table_privilege('${role}', 'pay', 'select') as may`))[0].may;
  };
  const grants = { select: [role] };
  await mayReadAfter("true");
  expect(await mayReadAfter("false", { grants })).toBe(false);
  expect(await mayReadAfter("false", { grants, silence: ["sealed-grants"] })).toBe(true);
});

test.skipIf(!inject("postgres"))(
  "default privileges let no role back into a view that is made again, or into another role's step",
  async () => {
    const box = await sandbox("postgres");
    const role = `all_${box.warehouse.split("/").at(-1)}`;
    await sql(box.warehouse, `create role ${role}; alter default privileges grant select on tables to ${role}`);
    const readableWith = async (v) => {
      const open = table({ sql: "select 1 as a, 2 as b", grants: { select: [role] } });
      const closed = table({ sql: "select 1 as a", grants: { select: [] } });
      expect((await (await box.open({ open, closed, v })).run({ applyChanges: true })).ok).toBe(true);
      const found = await sql(
        box.warehouse,
        `select t from unnest(array['open', 'closed', 'v']) t where has_table_privilege('${role}', t, 'select')`,
      );
      return found.map(({ t }) => t);
    };
    const select = (list) => ({ sql: `select ${list} from {{ ref('open') }} o` });
    expect(await readableWith(view(select("a, b")))).toEqual(["open", "v"]);
    await sql(box.warehouse, `revoke select on v from ${role}`);
    expect([await readableWith(view(select("b, a"))), await readableWith(table(select("b, a")))]).toEqual([
      ["open"],
      ["open"],
    ]);
  },
);
