import { match } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  BIN,
  BY_HAND,
  checkCount,
  duck,
  idle,
  medians,
  memory,
  node,
  ratio,
  restore,
  seconds,
  speedUp,
  timed,
  writePipeline,
} from "./measure.mjs";

const SHARED = resolve("../shared");
const HOUR = 3_600_000;
const COLUMNS = `{ id: "bigint", at: "timestamp", kind: "text", amount: "double" }`;

/** Airflow is timed from its first run's start to its last one's end, with its servers already up. */
async function againstAirflow(dir, ours) {
  const work = "The same, against Airflow's scheduler";
  if (!process.env.AIRFLOW_ENV) return { [work]: { result: "skipped: AIRFLOW_ENV is not set" } };
  const { output, code } = await timed(
    "env",
    [`SCRATCH=${dir}/airflow`, "bash", join(SHARED, "baselines/airflow/run.sh"), "scheduler"],
    dir,
  );
  if (code !== 0) throw new Error(output);
  return { [work]: speedUp(ours, { seconds: Number(/first start to last end ([\d.]+)/.exec(output)[1]) }, 12) };
}

async function september(dir, name, flags, table, most) {
  if (!existsSync(SHARED)) return { [name]: { result: "skipped: ../shared is not there" } };
  const data = join(SHARED, "data/saas-events");
  const common = ["--file", join(SHARED, `pipelines/${name}.ts`), "--warehouse", "w.duckdb", ...flags];
  await node(dir, [BIN, "run", "--now", "2026-09-01", ...common]);
  copyFileSync(join(dir, "w.duckdb"), join(dir, "ours"));
  await node(dir, [BY_HAND, "history", "theirs", data]);
  const from = (history, args, counted, code) => async () => {
    restore(join(dir, history), join(dir, "w.duckdb"));
    const run = await node(dir, args, code);
    await checkCount(join(dir, "w.duckdb"), `select count(*) from ${counted}`, 905_819);
    return run;
  };
  const backfill = [BIN, "backfill", "--from", "2026-09-01", "--to", "2026-09-30", "--now", "2026-10-02", ...common];
  // The study's high-water mark loses rows, so its backfill exits 1.
  const [ours, theirs] = await medians(
    5,
    from("ours", backfill, table, name === "study" ? 1 : 0),
    from("theirs", [BY_HAND, name, "w.duckdb", data], "by_interval"),
  );
  return {
    [`${name}.ts, September`]: ratio(ours, theirs, most),
    ...(name === "study" ? await againstAirflow(dir, ours) : {}),
  };
}

function hourlyProject(dir, hours, rows) {
  const iso = (ms) => new Date(Date.UTC(2025, 0, 1) + ms).toISOString();
  writePipeline(
    dir,
    `timetable: hourly(), start: "2025-01-01", end: "${iso(hours * HOUR)}"`,
    `raw: files({ path: "in/{{ ts_nodash }}.csv", columns: ${COLUMNS} }),
     totals: model({ sql: "select kind, count(*) as n, sum(amount) as amount from {{ interval_rows('raw') }} group by 1" })`,
  );
  mkdirSync(join(dir, "in"));
  for (let hour = 0; hour < hours; hour++) {
    const lines = Array.from(
      { length: rows },
      (_, row) => `${hour * rows + row},${iso(hour * HOUR + row * 1000)},k${row % 7},${(row * 37 + hour) % 9973}.25\n`,
    );
    writeFileSync(
      join(dir, `in/${iso(hour * HOUR).replace(/[-:]|\..*/g, "")}.csv`),
      `id,at,kind,amount\n${lines.join("")}`,
    );
  }
  return async () => {
    rmSync(join(dir, "warehouse.duckdb"), { force: true });
    const run = await node(dir, [BIN, "run"]);
    await checkCount(join(dir, "warehouse.duckdb"), "select sum(n) from totals", hours * rows);
    return run;
  };
}

/** One more day of 10,000 rows, after `days` of them. */
async function newDay(dir, days, isKeyed) {
  const model = `model({ sql: "select * from {{ interval_rows('raw') }}"${isKeyed ? ', key: "id", accountsFor: "raw"' : ""} })`;
  writePipeline(
    dir,
    'timetable: daily(), start: "2020-01-01"',
    `raw: files({ path: "in/day={{ ds }}/*.parquet" }), kept: ${model}`,
  );
  const rows = `select md5(i::varchar) as id, i % 97 as amount, date '2020-01-01' + (i // 10000)::int as day from range(${(days + 1) * 10_000}) r (i)`;
  await duck(":memory:", `copy (${rows}) to '${dir}/in' (format parquet, partition_by day)`);
  const runAfter = (count) => node(dir, [BIN, "run", "--now", new Date(Date.UTC(2020, 0, 1 + count)).toISOString()]);
  await runAfter(days);
  copyFileSync(join(dir, "warehouse.duckdb"), join(dir, "before"));
  return async () => {
    restore(join(dir, "before"), join(dir, "warehouse.duckdb"));
    const run = await runAfter(days + 1);
    await checkCount(join(dir, "warehouse.duckdb"), "select count(*) from kept", (days + 1) * 10_000);
    return run;
  };
}

/** One day of 100 rows, whose columns take turns at four types. */
function wideProject(dir, width) {
  const types = ["text", "integer", "decimal(10,2)", "timestamp"];
  const columns = Array.from({ length: width }, (_, at) => at);
  const cell = (row, at) => [`v${row}`, row, `${row}.25`, "2025-01-01 08:00:00"][at % 4];
  writePipeline(
    dir,
    'timetable: daily(), start: "2025-01-01", end: "2025-01-01"',
    `raw: files({ path: "{{ ds }}.csv", columns: { ${columns.map((at) => `c${at}: "${types[at % 4]}"`)} } })`,
  );
  const rows = Array.from({ length: 100 }, (_, row) => `${columns.map((at) => cell(row, at))}\n`);
  writeFileSync(join(dir, "2025-01-01.csv"), `${columns.map((at) => `c${at}`)}\n${rows.join("")}`);
  return async () => {
    rmSync(join(dir, "warehouse.duckdb"), { force: true });
    const run = await node(dir, [BIN, "run"]);
    await checkCount(join(dir, "warehouse.duckdb"), `select sum(c${width - 3}) from raw`, 4950);
    return run;
  };
}

/** How long a fresh `run` takes to end, when it is interrupted after `afterMs`. */
async function interrupted(dir, afterMs) {
  for (const name of ["warehouse.duckdb", "warehouse.duckdb.wal"]) rmSync(join(dir, name), { force: true });
  const child = spawn(process.execPath, [BIN, "run"], { cwd: dir, stdio: "ignore" });
  const ended = once(child, "exit");
  await sleep(afterMs);
  const sentMs = performance.now();
  child.kill("SIGINT");
  await ended;
  return (performance.now() - sentMs) / 1000;
}

export const EMBEDDED = {
  events: (dir) => september(dir, "events", [], "events", 0.55),
  study: (dir) => september(dir, "study", ["--pipeline", "saas_daily"], "events_by_interval", 1.25),

  async year(dir) {
    const sizes = [
      hourlyProject(dir, 8760, 100),
      hourlyProject(join(dir, "short"), 876, 100),
      hourlyProject(join(dir, "wide"), 876, 1000),
    ];
    const [year, short, wide, bulk] = await medians(3, ...sizes, () =>
      node(dir, [BY_HAND, "csv", "bulk.duckdb", "in"]),
    );
    const [nothing, open] = await medians(
      7,
      () => node(dir, [BIN, "run"]),
      () => node(dir, [BY_HAND, "open", "warehouse.duckdb"]),
    );
    return {
      "A year of hourly CSV files": ratio(year, bulk, 6),
      "That year's peak memory": memory(year.megabytes, 500),
      "run with nothing to do": ratio(nothing, open, 3),
      "Ten times the intervals": ratio(year, short, 11),
      "Ten times the rows in each": ratio(wide, short, 11),
    };
  },

  async serve(dir) {
    const [month, year] = [join(dir, "month"), join(dir, "year")];
    await hourlyProject(month, 720, 100)();
    await hourlyProject(year, 8760, 100)();
    const [small, large] = await Promise.all([idle(month), idle(year)]);
    return {
      "serve, idle on a month of hours: memory": small.memory,
      "serve, idle on a month of hours: processor": small.processor,
      "serve, idle on a year of hours: memory": large.memory,
      "serve, idle on a year of hours: processor": large.processor,
    };
  },

  async history(dir) {
    const days = [];
    for (const isKeyed of [false, true])
      for (const count of [40, 400]) days.push(await newDay(join(dir, `${isKeyed}-${count}`), count, isKeyed));
    const scan = async () => ({
      seconds: Number.parseFloat((await node(join(dir, "true-400"), [BY_HAND, "scan", "before"])).output),
    });
    const [few, many, fewKeyed, manyKeyed, scanned] = await medians(9, ...days, scan);
    // What a longer history costs without a key is the line before, so it is not counted again.
    const moreSeconds = manyKeyed.seconds - fewKeyed.seconds - (many.seconds - few.seconds);
    return {
      "A new day on ten times the history": ratio(many, few, 1.5),
      "The same with a key": {
        daybook: seconds(manyKeyed),
        baseline: seconds(fewKeyed),
        result: `${moreSeconds.toFixed(2)} s more than without`,
        target: `one scan of the key, ${seconds(scanned)}`,
        met: moreSeconds <= scanned.seconds,
      },
    };
  },

  async wide(dir) {
    const [wide, narrow] = await medians(3, wideProject(dir, 2000), wideProject(join(dir, "narrow"), 500));
    const stops = [];
    for (let tenth = 1; tenth < 10; tenth++) stops.push(await interrupted(dir, wide.seconds * tenth * 100));
    const slowest = { seconds: Math.max(...stops) };
    return {
      "Four times the columns": ratio(wide, narrow, 4),
      "Ctrl-C there, at its slowest": { daybook: seconds(slowest), target: "within 2 s", met: slowest.seconds <= 2 },
    };
  },

  async demo(dir) {
    const demoBy = (bin) => async () => {
      rmSync(join(dir, "demo"), { recursive: true, force: true });
      const run = await node(dir, [bin, "demo", "demo", "--json"]);
      match(run.output, /"ok":true/);
      return run;
    };
    if (!process.env.RELEASED_BIN)
      return {
        "daybook demo": { daybook: seconds(await demoBy(BIN)()), result: "no baseline: RELEASED_BIN is not set" },
      };
    const [ours, released] = await medians(3, demoBy(BIN), demoBy(resolve(process.env.RELEASED_BIN)));
    return { "daybook demo, against the last release's": ratio(ours, released, 0.5) };
  },
};
