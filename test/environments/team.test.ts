// One change to the mart, on the built command line, from a developer's fresh clone to production.
import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, inject } from "vitest";
import { parse } from "yaml";
import { sql, until } from "../support/processes.mjs";
import { BIN, longTest, onEachWarehouse, ROOT, sandbox, start } from "../support/sandbox.ts";
import { serving } from "../support/serving.ts";

const SQL = "sql/fct_orders.sql";
const REVENUE = "select revenue from daily_revenue order by day";

/** A role that can only read production's tables, and make schemas of its own. */
async function readerOf(warehouse, name, mayCreate = true) {
  const database = warehouse.split("/").at(-1);
  const role = `${name}_${database}`;
  await sql(
    warehouse,
    `create role ${role} login; grant usage on schema _daybook to ${role}; grant select on all tables in schema public, _daybook to ${role}`,
  );
  if (mayCreate) await sql(warehouse, `grant create on database ${database} to ${role}`);
  return warehouse.replace(/\/\/[^@]*@/, `//${role}@`);
}

async function team(engine) {
  const [box, clone] = [await sandbox(engine), await sandbox()];
  for (const { dir } of [box, clone]) cpSync(join(ROOT, "examples/mart"), dir, { recursive: true });
  clone.remove("input");
  const original = box.read(SQL);
  clone.write({ [SQL]: original.replace("group by order_id", "where product <> 'spoon' group by order_id") });
  expect((await box.cli("run", "--now", "2026-03-05")).code).toBe(0);
  const warehouse = engine === "postgres" ? await readerOf(box.warehouse, "ann") : box.warehouse;
  const dev = (...args) =>
    clone.start([...args, "--env", "ann", "--json"], { env: { DAYBOOK_WAREHOUSE: warehouse } }).done;
  const revenueOf = async (cli) => (await cli("query", REVENUE, "--json")).json.map(({ revenue }) => revenue);
  return { box, clone, warehouse, original, dev, revenueOf };
}

/** Every file of production's and, on PostgreSQL, every row with the transaction that wrote it. */
async function stateOf(box, engine) {
  const names = readdirSync(box.dir, { recursive: true }).filter(
    (name) => !name.includes(".envs") && statSync(box.path(name)).isFile(),
  );
  const tables =
    engine === "duckdb"
      ? []
      : await sql(
          box.warehouse,
          "select schemaname || '.' || tablename as name from pg_tables where schemaname in ('public', '_daybook') order by 1",
        );
  const state = names.sort().map((name) => readFileSync(box.path(name), "base64"));
  for (const { name } of tables)
    state.push(await sql(box.warehouse, `select xmin::text, t::text from ${name} t order by 2`));
  return state;
}

onEachWarehouse("a change to the mart", (engine) => {
  longTest("is built, queried, compared, caught up, applied and dropped", async () => {
    const { box, clone, dev, revenueOf } = await team(engine);
    const before = await stateOf(box, engine);
    const built = await dev("run");
    expect([built.code, built.json.work.map(({ step }) => step)]).toEqual([
      0,
      ["fct_orders", "lifetime_value", "daily_revenue"],
    ]);
    expect([await revenueOf(dev), await revenueOf(box.cli)]).toEqual([
      [53, 41],
      [55, 41],
    ]);
    expect((await dev("diff")).json.steps.at(-1).totals).toEqual([{ column: "revenue", before: 96, after: 94 }]);
    expect(await stateOf(box, engine)).toEqual(before);

    // An order of 16 is deleted.
    await box.cli("run");
    const moved = await stateOf(box, engine);
    expect([(await dev("diff")).code, (await dev("run")).code, await revenueOf(dev)]).toEqual([1, 0, [53, 25]]);
    expect(await stateOf(box, engine)).toEqual(moved);

    box.write({ [SQL]: clone.read(SQL) });
    expect([(await box.cli("run", "--apply-changes")).code, await revenueOf(box.cli)]).toEqual([0, [53, 25]]);
    expect([(await dev("diff")).json.steps, (await dev("env", "--drop", "ann")).json.environments]).toEqual([[], []]);
  });

  longTest("is followed by serve --env, beside production's own serve", async () => {
    const { box, clone, warehouse, dev, revenueOf } = await team(engine);
    await serving(box);
    clone.start(["serve", "--env", "ann", "--port", "0", "--poll", "PT0.2S"], {
      env: { DAYBOOK_WAREHOUSE: warehouse },
    });
    await until(async () => (await dev("query", REVENUE)).stdout.includes('53},{"revenue":25'));
    box.write({ "input/lines/2026-03-04.csv": "order_id,product,quantity,price\n104,cup,1,100\n104,spoon,1,2\n" });
    await until(async () => (await revenueOf(dev))[1] === 125);
    expect(await revenueOf(box.cli)).toEqual([55, 127]);
  });
});

const onPostgres = longTest.skipIf(!inject("postgres"));

onPostgres("the manual's workflow takes it through CI to production, and back", async () => {
  const { box, clone, warehouse, original, revenueOf } = await team("postgres");
  await box.cli("run");
  const { jobs } = parse(/```yaml\n([^`]*)```/.exec(readFileSync(join(ROOT, "docs/teams.md"), "utf8"))[1]);
  for (const { path } of [box, clone]) {
    mkdirSync(path("node_modules/.bin"), { recursive: true });
    symlinkSync(BIN, path("node_modules/.bin/daybook"));
  }
  const step = async ({ dir }, name, env) => {
    const { run } = Object.values(jobs)
      .flatMap(({ steps }) => steps)
      .find((each) => each.name === name);
    expect(await start(dir, [], { command: ["bash", "-ec", run], env }).done).toMatchObject({ code: 0 });
  };
  const ci = { DAYBOOK_WAREHOUSE: warehouse, NAME: "pr_7", GITHUB_STEP_SUMMARY: "summary.md" };
  await step(clone, "build", ci);
  expect(clone.read("summary.md")).toContain("sum of revenue: 80 -> 78");
  for (const [text, revenue] of [
    [clone.read(SQL), [53, 25]],
    [original, [55, 25]],
  ]) {
    box.write({ [SQL]: text });
    await step(box, "apply", { DAYBOOK_WAREHOUSE: box.warehouse });
    expect(await revenueOf(box.cli)).toEqual(revenue);
  }
  await step(clone, "drop", ci);
  expect(await sql(box.warehouse, "select nspname from pg_namespace where nspname like 'pr_7%'")).toEqual([]);
});

onPostgres("a role is told what it lacks, and cannot use another's environment", async () => {
  const { box, clone, dev } = await team("postgres");
  await dev("run");
  const as = async (url, ...args) => (await clone.start(args, { env: { DAYBOOK_WAREHOUSE: url } }).done).stderr;
  expect(await as(await readerOf(box.warehouse, "bi", false), "diff")).toContain("Grant the role CREATE");
  const bob = await readerOf(box.warehouse, "bob");
  expect([await as(bob, "run", "--env", "ann"), await as(bob, "env", "--drop", "ann")]).toEqual([
    expect.stringContaining("someone else's"),
    expect.stringContaining("someone else's"),
  ]);
});

onPostgres("a role from which row security hides rows builds nothing on them", async () => {
  const { box, clone } = await team("postgres");
  await sql(box.warehouse, "alter table dim_customers enable row level security");
  const env = { DAYBOOK_WAREHOUSE: await readerOf(box.warehouse, "eve") };
  const { code, stdout, stderr } = await clone.start(["run", "--env", "eve"], { env }).done;
  expect([code, stdout + stderr]).toEqual([
    1,
    expect.stringContaining('row-level security policy for table "dim_customers"'),
  ]);
});
