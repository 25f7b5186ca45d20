import { deepStrictEqual } from "node:assert";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { BIN, checkCount, duck, medians, node, ratio, restore, seconds, writePipeline } from "./measure.mjs";

const DAYS = 20;
const USERS = 200_000;
const SETTINGS = 'timetable: daily(), start: "2025-01-01"';
const EVENTS = 'events: files({ path: "../{{ ds }}.parquet" })';
const dayAt = (day) => `2025-01-${String(day).padStart(2, "0")}`;

/** `user` is empty where the SQL is for one user. */
function sessionsSql(from, user) {
  const over = `over (${user && `partition by ${user}`} order by seen_at)`;
  const first = user && `${user}, `;
  return `with gaps as (select ${first}seen_at, seen_at - lag(seen_at) ${over} as silence from ${from}),
    numbered as (select ${first}seen_at, count(*) filter (where silence >= interval '30 minutes') ${over} as session from gaps)
    select ${first}min(seen_at) as began_at, max(seen_at) as ended_at, count(*) as events from numbered group by ${first}session`;
}

/** Gives the measurements of a project whose events are loaded: its first build, a new day, and a run with nothing to do. */
async function sessionsProject(dir, step) {
  const [warehouse, loaded, built] = ["warehouse", "loaded", "built"].map((name) => join(dir, `${name}.duckdb`));
  const run = (day, ...flags) => node(dir, [BIN, "run", "--now", dayAt(day + 1), ...flags]);
  writePipeline(dir, SETTINGS, `${EVENTS}, sessions: table(${JSON.stringify(step)})`);
  await run(DAYS, "--step", "events");
  restore(warehouse, loaded);
  await run(DAYS);
  restore(warehouse, built);
  const from = (saved, day) => () => {
    restore(saved, warehouse);
    return run(day);
  };
  const check = async () => {
    const expected = `(${sessionsSql("events", "user_id")})`;
    const differences = `(from sessions except all from ${expected}) union all (from ${expected} except all from sessions)`;
    deepStrictEqual(await duck(warehouse, differences), []);
  };
  return { first: from(loaded, DAYS), idle: from(built, DAYS), newDay: from(built, DAYS + 1), check };
}

export const PER = {
  async sessions(dir) {
    // Each day, a fifth of the users come for five events. On the last, one in a hundred does.
    for (let day = 1; day <= DAYS + 1; day++) {
      const every = day > DAYS ? 100 : 5;
      const rows = `select (u * ${every} + ${day % every}) * 7919 % ${USERS} as user_id,
          timestamp '${dayAt(day)}' + to_seconds((hash(u, ${day}) % 80000 + hash(u, e) % 6000)::int) as seen_at
        from range(${USERS / every}) a(u), range(5) b(e) order by seen_at`;
      await duck(":memory:", `copy (${rows}) to '${join(dir, dayAt(day))}.parquet'`);
    }
    const per = await sessionsProject(join(dir, "per"), {
      per: "user_id",
      sql: sessionsSql("{{ rows_per('events') }}", ""),
    });
    const whole = await sessionsProject(join(dir, "whole"), {
      sql: sessionsSql("{{ ref('events') }}", "user_id"),
      incremental: false,
    });
    const [idle, ...runs] = await medians(5, per.idle, per.first, whole.first, per.newDay, whole.newDay);
    await per.check();
    await checkCount(join(dir, "per/warehouse.duckdb"), "select sum(events) from sessions", 4_010_000);
    const [first, wholeFirst, newDay, wholeDay] = runs.map((run) => ({ seconds: run.seconds - idle.seconds }));
    return {
      "Sessions: a day that touches 1% of users, against a whole table": ratio(newDay, wholeDay, 0.2),
      "Their first build, against that table's": ratio(first, wholeFirst, 2),
    };
  },

  async values(dir) {
    const count = 20_000_000;
    const project = join(dir, "project");
    mkdirSync(project);
    await duck(
      ":memory:",
      `copy (select range * 7919 % ${count} as id, 1 as v from range(${count})) to '${join(dir, dayAt(1))}.parquet'`,
    );
    writePipeline(
      project,
      SETTINGS,
      `${EVENTS}, sums: table({ per: "id", sql: "select sum(v) as v from {{ rows_per('events') }}" })`,
    );
    const run = (...flags) => node(project, [BIN, "run", "--now", dayAt(2), ...flags]);
    await run("--step", "events");
    rmSync(join(dir, `${dayAt(1)}.parquet`));
    const built = await run("--step", "sums");
    await checkCount(join(project, "warehouse.duckdb"), "select count(distinct id) from sums where v = 1", count);
    return {
      "A first build of 20 million values": {
        daybook: `${Math.round(built.megabytes)} MB`,
        result: `in ${seconds(built)}`,
      },
    };
  },
};
