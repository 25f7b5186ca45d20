// What changes a table's result besides the values in its inputs' rows.
import { daily, exportFile, files, model, pipeline, table, unique, view } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const raw = daySource({ id: "integer", tier: "text" }, { optionalOn: "any" });
const customers = model({ sql: "select * from {{ interval_rows('raw') }} r", key: "id" });
const DAY = "extract(day from _interval_start)::integer";

onEachWarehouse("plain SQL follows", (engine) => {
  test("a row that only moves to another interval, where it names that", async () => {
    const box = await sandbox(engine);
    const daybook = await box.open({
      raw,
      customers,
      orders: files({ path: "orders/{{ ds }}.csv", columns: { id: "integer" }, optionalOn: "any" }),
      staged: view({ sql: `select id, ${DAY} as seen from {{ ref('customers') }} c` }),
      direct: table({ sql: `select id, ${DAY} as seen from {{ ref('customers') }} c` }),
      through: table({ sql: "select * from {{ ref('staged') }} s" }),
      joined: model({
        sql: `select id, ${DAY} as seen from {{ interval_rows('orders') }} o join {{ ref('customers') }} c using (id)`,
      }),
    });
    box.write({ ...days("id,tier", { 1: ["1,gold", "2,tin"] }), "orders/2024-01-01.csv": "id\n1\n2\n" });
    await daybook.run();
    box.write(days("id,tier", { 2: ["1,gold"] }));
    await daybook.run();
    for (const name of ["direct", "through", "joined"])
      expect(await values(daybook, `select id, seen from ${name} order by 1`), name).toEqual([
        [1, 2],
        [2, 1],
      ]);
  });

  test.each([
    ["truncate copy", {}],
    ["delete from copy where id = 2", { rebuild: "copy" }],
  ])("a change at the source after `%s`", async (byHand, options) => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold", "2,tin"] }));
    const daybook = await box.open({
      raw,
      copy: table({ sql: "select id, tier from {{ ref('raw') }} r" }),
      tiers: table({ sql: "select tier, count(*)::integer as n from {{ ref('copy') }} c group by 1" }),
    });
    await daybook.run();
    await box.byHand(byHand);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    await daybook.run();
    await daybook.run(options);
    expect(await values(daybook, "select tier, n from tiers order by 1")).toEqual([["gold", 1]]);
  });

  test("no new version where a view repeats a row, or spreads a struct, and leaves out what changed", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"], 2: ["1,tin"] }));
    const [sql, rows] =
      engine === "postgres"
        ? ["select id from (select id, generate_series(1, 2) as unit from {{ ref('customers') }} c) q", 2]
        : ["select s.* from (select {'id': id} as s from {{ ref('customers') }} c) q", 1];
    const daybook = await box.open({
      raw,
      customers,
      v: view({ sql }),
      h: table({ sql: "select * from {{ versions('v') }} v" }),
    });
    await daybook.run();
    expect(await values(daybook, "select id, extract(day from _valid_from)::integer, _valid_to from h")).toEqual(
      Array(rows).fill([1, 1, null]),
    );
  });

  test("no history of a view that has a version's column", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    const staged = view({ sql: "select id, tier as _valid_from from {{ ref('customers') }} c" });
    const past = table({ sql: "select * from {{ versions('staged') }} v" });
    const { work } = await (await box.open({ raw, customers, staged, past })).run();
    expect(work.at(-1).error).toContain('versions() adds a column "_valid_from"');
  });

  test.each([table, view])("an edit, even with forward-only", async (kind) => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    for (const factor of [1, 2]) {
      const scaled = kind({ sql: `select ${factor} * id as n from {{ ref('raw') }} r`, onChange: "forward-only" });
      const daybook = await box.open({ raw, scaled });
      await daybook.run({ applyChanges: true });
      expect(await values(daybook, "select n from scaled")).toEqual([[factor]]);
    }
  });

  if (engine === "postgres") {
    test.each([
      ["id, @@@ id", "create operator @@@ (rightarg = integer, function = scaled)", "from {{ ref('raw') }} r"],
      [
        "id, summed(id)",
        `create function added(integer, integer) returns integer stable language sql as 'select $1 + scaled($2)';
         create aggregate summed(integer) (sfunc = added, stype = integer, initcond = '0')`,
        "from {{ ref('raw') }} r group by id",
      ],
    ])("a table that is read behind `%s`", async (list, made, from) => {
      const box = await sandbox(engine);
      box.write(days("id,tier", { 1: ["1,gold"] }));
      await box.byHand(`create table factor as select 2 as n;
        create function scaled(integer) returns integer stable language sql as 'select $1 * n from factor'; ${made}`);
      const daybook = await box.open({ raw, scaled: table({ sql: `select ${list} as n ${from}` }) });
      await daybook.run();
      await box.byHand("update factor set n = 10");
      box.write(days("id,tier", { 2: ["2,gold"] }));
      await daybook.run();
      expect(await values(daybook, "select n from scaled order by id")).toEqual([[10], [20]]);
    });

    test("no interval of a view that takes its whole row as an attribute", async () => {
      const box = await sandbox(engine);
      const whole = view({ sql: "select r.row_to_json::text as j from {{ ref('raw') }} r" });
      const copy = model({ sql: "select * from {{ interval_rows('whole') }} w" });
      await expect(box.open({ raw, whole, copy }).then((daybook) => daybook.run())).rejects.toMatchObject({
        code: "view-shape",
      });
    });
  }

  test.each(["now()", "clock()"])("a view that reads %s", async (clock) => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold"] }));
    await (await box.open({ raw })).run();
    await box.byHand(
      engine === "duckdb"
        ? "create macro clock() as now()"
        : "create function clock() returns timestamptz stable language sql as 'select now()'",
    );
    const steps = {
      raw,
      live: view({ sql: `select id, ${clock} as seen from {{ ref('raw') }} r` }),
      outer: view({ sql: "select * from {{ ref('live') }} l" }),
      kept: table({ sql: "select * from {{ ref('outer') }} o" }),
    };
    const seenOn = async (now) => {
      const daybook = await box.open(steps, { now });
      expect([(await daybook.run()).ok, (await daybook.audit({ recompute: true })).ok]).toEqual([true, true]);
      return Date.parse((await values(daybook, "select seen from kept"))[0][0]);
    };
    const first = await seenOn("2024-01-04");
    expect(await seenOn("2024-01-04")).toBe(first);
    expect(await seenOn("2024-01-05")).toBeGreaterThan(first);
  });

  test("a view in its own zone, or fails", async () => {
    const box = await sandbox(engine);
    const named = (name, timezone, steps) =>
      pipeline({ name, timetable: daily({ timezone }), start: "2024-01-01", steps });
    const all = [
      named("p", "UTC", {
        raw: daySource({ id: "integer", placed: "timestamp" }, { optionalOn: "any" }),
        staged: view({ sql: "select id from {{ ref('raw') }} r where placed >= '2024-01-02'" }),
      }),
      named("q", "America/New_York", { kept: table({ sql: "select id from {{ ref('p.staged') }} s" }) }),
    ];
    const daybook = await box.openSource(all, { dir: box.dir, now: "2024-01-04" });
    box.write(days("id,placed", { 1: ["1,2024-01-02T12:00:00Z"] }));
    await daybook.run();
    box.write(days("id,placed", { 2: ["2,2024-01-02T02:00:00Z"] }));
    const { work } = await daybook.run();
    if (engine === "duckdb") expect(work.at(-1).error).toContain("view-zone");
    else expect(await values(daybook, "select id from kept order by 1")).toEqual([[1], [2]]);
  });

  test("the history of a view with a column that is named like its CTE", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,tin"], 2: ["1,gold"] }));
    const daybook = await box.open({
      raw,
      customers: model({ sql: "select id, tier as source from {{ interval_rows('raw') }} r", key: "id" }),
      staged: view({
        sql: `with source as (select * from {{ ref('customers') }} c),
          renamed as (select all source.id, trim(both 'x' from source) as source from source where id::text is distinct from source) select * from renamed`,
      }),
      past: table({ sql: "select * from {{ versions('staged') }} v" }),
    });
    await daybook.run();
    expect(await values(daybook, "select source from past order by _valid_from")).toEqual([["tin"], ["gold"]]);
  });
});

test("a join that has the interval's date in a format reopens every interval that it reaches", async () => {
  const box = await sandbox();
  const optional = (name, columns) => files({ path: `${name}/{{ ds }}.csv`, columns, optionalOn: "any" });
  const daybook = await box.open({
    landed: optional("rates", { slot: "timestamp", rate: "integer" }),
    orders: optional("orders", { hour: "text" }),
    rates: model({ sql: "select * from {{ interval_rows('landed') }}", key: "slot" }),
    rated: model({
      sql: "select rate from {{ interval_rows('orders') }} o join {{ ref('rates') }} r on strftime(r.slot, '{{ ds }} %H') = o.hour",
    }),
  });
  box.write({
    "rates/2024-01-01.csv": "slot,rate\n2000-01-01 09:00:00,5\n",
    "orders/2024-01-01.csv": "hour\n2024-01-01 09\n",
    "orders/2024-01-02.csv": "hour\n2024-01-02 09\n",
  });
  await daybook.run();
  box.write({ "rates/2024-01-03.csv": "slot,rate\n2000-01-01 09:00:00,7\n" });
  await daybook.run();
  expect(await values(daybook, "select rate from rated")).toEqual([[7], [7]]);
});

test.each([
  [
    "unordered-pick",
    { top: table({ sql: "select * from {{ ref('staged') }} limit 1" }) },
    { top: table({ sql: "select * from {{ ref('staged') }} order by id limit 1" }) },
  ],
  ...[
    ["sum(id) over (rows unbounded preceding)", "sum(id) over (order by id rows unbounded preceding)"],
    ["json_group_array(id)", "sum(id) over ()"],
  ].map((values) => [
    "unordered-pick",
    ...values.map((value) => ({
      between: table({ sql: "select * from {{ ref('staged') }}" }),
      far: table({ sql: `select ${value} as n from {{ ref('between') }}` }),
    })),
  ]),
  [
    "unordered-pick",
    { out: exportFile({ sql: "select * from {{ ref('staged') }}", path: "out/{{ ds }}.csv" }) },
    { out: exportFile({ sql: "select * from {{ ref('staged') }} order by id", path: "out/{{ ds }}.csv" }) },
  ],
  [
    "no-past",
    ...["{{ ref('staged') }}", "{{ ref('history') }}"].map((relation) => ({
      history: table({ sql: "select id from {{ versions('customers') }}" }),
      dim: model({ sql: `select id from {{ interval_rows('raw') }} join ${relation} using (id)`, key: "id" }),
      past: table({ sql: "select * from {{ versions('dim') }}" }),
    })),
  ],
  [
    "no-past",
    {
      dim: model({ sql: "select * from {{ interval_rows('staged', by='seen') }}", key: "id" }),
      past: table({ sql: "select * from {{ versions('dim') }}" }),
    },
    { past: table({ sql: "select * from {{ versions('customers') }}" }) },
  ],
  [
    "no-past",
    ...["customers", "raw"].map((name) => ({
      ids: table({ sql: `select id from {{ ref('${name}') }}` }),
      fact: model({ sql: "select id from {{ interval_rows('raw') }} join {{ ref('ids') }} using (id)" }),
      sums: model({ sql: "select count(*) as n from {{ rows_as_of('fact') }}" }),
    })),
  ],
  ...[
    (order) => ({
      last: table({ sql: `with final as (select id from {{ ref('raw') }} ${order}) select * from final` }),
    }),
    (order) => ({
      sorted: view({ sql: `select id from {{ ref('raw') }} ${order}` }),
      last: table({ sql: "select * from {{ ref('sorted') }}" }),
    }),
  ].map((stepsWith) => [
    "unordered-pick",
    ...["order by id", ""].map((order) => ({
      ...stepsWith(order),
      out: exportFile({ sql: `select id as "group" from {{ ref('last') }}`, path: "out/{{ ds }}.csv" }),
    })),
  ]),
])("%s stops a run that leans on a table in between, and not its innocent neighbour", async (code, wrong, right) => {
  const box = await sandbox();
  box.write(days("id,tier", { 1: ["1,tin"] }));
  const staged = table({ sql: "select id, date '2024-01-01' as seen from {{ ref('customers') }} order by id" });
  await expect((await box.open({ raw, customers, staged, ...wrong })).run()).rejects.toMatchObject({ code });
  expect((await (await box.open({ raw, customers, staged, ...right })).run()).ok).toBe(true);
});

test("a view is read by interval unless one of its macros hides a window", async () => {
  const box = await sandbox();
  box.write(days("id,tier", { 1: ["1,tin"], 2: ["2,tin"] }));
  await (await box.open({ raw })).run();
  await box.byHand("create macro total(n) as sum(n) over ()");
  await box.byHand("create macro twice(n) as 2 * n");
  const daybook = await box.open({
    raw,
    totals: view({ sql: "select total(id) as n from {{ ref('raw') }}" }),
    doubles: view({ sql: "select twice(id) as n from {{ ref('raw') }}" }),
    wrong: model({ sql: "select n from {{ interval_rows('totals') }}" }),
    right: model({ sql: "select n from {{ interval_rows('doubles') }}" }),
  });
  const { work } = await daybook.run();
  expect(work.find(({ step }) => step === "wrong").error).toContain("total(), a macro with a window");
  expect(await values(daybook, 'select n from "right" order by 1')).toEqual([[2], [4]]);
});

onEachWarehouse("a table", (engine) => {
  test.each(["raw", "customers"])("follows a correction that was first made by hand in %s", async (input) => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold", "2,tin"] }));
    const copy = table({ sql: `select id, tier from {{ ref('${input}') }} r` });
    const daybook = await box.open({ raw, customers, copy });
    await daybook.run();
    await box.byHand(`update ${input} set tier = 'zinc' where id = 1`);
    box.write(days("id,tier", { 1: ["1,zinc", "2,lead"] }));
    await daybook.run();
    expect(await values(daybook, "select tier from copy order by id")).toEqual([["zinc"], ["lead"]]);
  });

  test.each([
    ["that its input then confirms", "zinc"],
    ["that its input then overrules", "lead"],
  ])("passes on a row that was edited by hand, and %s", async (_, tier) => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: ["1,gold", "2,tin"] }));
    const copy = table({ sql: "select id, tier from {{ ref('raw') }} r" });
    const tiers = table({ sql: "select tier, count(*)::integer as n from {{ ref('copy') }} c group by tier" });
    const daybook = await box.open({ raw, copy, tiers });
    await daybook.run();
    await box.byHand("update copy set tier = 'zinc' where id = 1");
    box.write(days("id,tier", { 1: [`1,${tier}`, "2,tin"] }));
    await daybook.run();
    expect((await values(daybook, "select tier from tiers")).flat().sort()).toEqual([tier, "tin"].sort());
    expect((await daybook.audit()).problems).toEqual([]);
  });

  test("keeps no record of changes for a check that is removed", async () => {
    const box = await sandbox(engine);
    box.write(days("id,tier", { 1: Array.from({ length: 20_000 }, (_, id) => `${id},gold`) }));
    const recordsWith = async (checks) => {
      const daybook = await box.open({ raw, copy: table({ sql: "select id from {{ ref('raw') }} r", checks }) });
      await daybook.run();
      return (await values(daybook, "select 1 from information_schema.tables where table_name like '%to_check'"))
        .length;
    };
    expect([await recordsWith({ once: unique("id") }), await recordsWith(undefined)]).toEqual([1, 0]);
  });

  test.runIf(engine === "postgres")("follows a key that is rounded to a precision", async () => {
    const box = await sandbox(engine);
    const rounded = table({ sql: "select t::timestamp(4) as t from {{ ref('times') }} r group by 1" });
    const daybook = await box.open({ times: daySource({ t: "timestamp" }, { optionalOn: "any" }), rounded });
    for (const day of [1, 2]) {
      box.write(days("t", { [day]: [`2024-01-0${day} 10:00:00.123456`] }));
      await daybook.run();
    }
    expect(await values(daybook, "select count(*)::integer from rounded")).toEqual([[2]]);
  });
});

test("a check that is added to a model is made again for any change to what it reads", async () => {
  const box = await sandbox();
  box.write({ ...days("id,tier", { 1: ["1,gold"] }), "orders/2024-01-01.csv": "id\n1\n" });
  const orders = files({ path: "orders/{{ ds }}.csv", columns: { id: "integer" }, optionalOn: "any" });
  const sql = "select id, tier from {{ interval_rows('orders') }} join {{ ref('customers') }} using (id)";
  const alone = "select * from {{ this }} t join {{ ref('customers') }} c on c.tier = t.tier and c.id <> t.id";
  const passes = async (checks) =>
    (await (await box.open({ raw, customers, orders, m: model({ sql, checks }) })).run()).ok;
  expect([await passes(undefined), await passes({ alone })]).toEqual([true, true]);
  box.write(days("id,tier", { 2: ["2,gold"] }));
  expect(await passes({ alone })).toBe(false);
});
