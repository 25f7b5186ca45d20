// How the cost of a command grows with history, steps and files. Each line sets two sizes side by side.
import { doesNotMatch, match } from "node:assert";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  BIN,
  checkCount,
  duck,
  idle,
  medians,
  memory,
  node,
  ratio,
  restore,
  seconds,
  writePipeline,
} from "./measure.mjs";

const [HOUR, DAY] = [3_600_000, 86_400_000];
const END = Date.UTC(2026, 0, 1);
const iso = (ms) => new Date(ms).toISOString();
const runAt = (dir, ms, ...flags) => node(dir, [BIN, "run", "--now", iso(ms), ...flags]);

/** Gives a measurement of the run at `nowMs`, each time from the warehouse as it is now. */
function fromHere(dir, nowMs, sql, expected) {
  copyFileSync(join(dir, "warehouse.duckdb"), join(dir, "before"));
  return async () => {
    restore(join(dir, "before"), join(dir, "warehouse.duckdb"));
    const run = await runAt(dir, nowMs);
    await checkCount(join(dir, "warehouse.duckdb"), sql, expected);
    return run;
  };
}

const over = (upstream, select, rest = "") => `sql: "select ${select} from {{ interval_rows('${upstream}') }} ${rest}"`;

async function newHour(dir, days) {
  const startMs = END - days * DAY;
  writePipeline(
    dir,
    `timetable: hourly(), start: "${iso(startMs)}"`,
    `raw: files({ path: "in/{{ ts_nodash }}.csv", columns: { id: "bigint", at: "timestamp", v: "bigint" } }),
     kept: model({ ${over("raw", "*")}, key: "id" }),
     large: model({ ${over("raw", "*", "where v > 1")} }),
     counts: model({ ${over("large", "v, count(*) as n", "group by 1")} }),
     totals: model({ ${over("counts", "v % 2 as odd, sum(n) as n", "group by 1")} })`,
  );
  mkdirSync(join(dir, "in"));
  for (let hour = 0; hour <= days * 24; hour++) {
    const at = iso(startMs + hour * HOUR);
    const rows = [0, 1, 2, 3, 4].map((v) => `${hour * 5 + v},${at},${v}\n`);
    writeFileSync(join(dir, `in/${at.replace(/[-:]|\..*/g, "")}.csv`), `id,at,v\n${rows.join("")}`);
  }
  await runAt(dir, END);
  return fromHere(dir, END + HOUR, "select sum(n) from totals", 3 * (days * 24 + 1));
}

/** A source and a chain of models over it, in one pipeline or each in its own. */
async function newDayOnChain(dir, steps, isApart = false) {
  const all = Array.from({ length: steps }, (_, at) =>
    at === 0
      ? 's0: files({ path: "{{ ds }}.csv", columns: { id: "bigint", v: "bigint" } })'
      : `s${at}: model({ ${over(`${isApart ? `p${at - 1}.` : ""}s${at - 1}`, "id, v + 1 as v")} })`,
  );
  writePipeline(dir, 'timetable: daily(), start: "2025-01-01"', ...(isApart ? all : [all.join(", ")]));
  for (let day = 0; day <= 365; day++) {
    const rows = Array.from({ length: 10 }, (_, row) => `${day * 10 + row},0\n`);
    writeFileSync(join(dir, `${iso(END - day * DAY).slice(0, 10)}.csv`), `id,v\n${rows.join("")}`);
  }
  await runAt(dir, END);
  return fromHere(dir, END + DAY, `select sum(v) from s${steps - 1}`, 3660 * (steps - 1));
}

/** Daily files of keyed rows. One key in twenty comes again every day, with a later time. */
async function keyedProject(dir, days, rows) {
  mkdirSync(join(dir, "in"), { recursive: true });
  const copies = Array.from({ length: days }, (_, day) => {
    const ds = iso(END - (days - day) * DAY).slice(0, 10);
    const id = `md5((case when i % 20 = 0 then i else ${day * rows} + i end)::varchar)[:20]`;
    return `copy (select ${id} as id, timestamptz '${ds} 00:00:00Z' + to_seconds(i % 86400) as seen, i % 1000 as usr, ${day} as day from range(${rows}) r (i)) to '${dir}/in/${ds}.parquet'`;
  });
  await duck(":memory:", copies.join(";"));
  const write = (more = "") =>
    writePipeline(
      dir,
      `timetable: daily(), start: "${iso(END - days * DAY)}"`,
      `raw: files({ path: "in/{{ ds }}.parquet" }), kept: model({ ${over("raw", "*")}, key: "id", keep: { highest: "seen" }, accountsFor: "raw" }), ${more}`,
    );
  write();
  return write;
}

async function asOf(dir, days) {
  const write = await keyedProject(dir, days, 7000);
  await runAt(dir, END);
  write(
    `joined: model({ sql: "select r.day, k.day as kept from (from {{ interval_rows('raw') }} where usr in (0, 3)) r join {{ rows_as_of('kept') }} k using (id)" })`,
  );
  return fromHere(dir, END, "select count(*) from joined where day = kept", 14 * days);
}

async function manyFiles(dir, count) {
  writePipeline(
    dir,
    'timetable: daily(), start: "2025-12-31"',
    'raw: files({ path: "{{ ds }}/*", columns: { id: "bigint", t: "text" } })',
  );
  mkdirSync(join(dir, "2025-12-31"));
  for (let id = 0; id < count; id++) writeFileSync(join(dir, `2025-12-31/p${id}.csv`), `id,t\n${id},a\n`);
  const load = await runAt(dir, END);
  await checkCount(join(dir, "warehouse.duckdb"), "select count(distinct id) from raw", count);
  return load;
}

export const GROWTH = {
  async years(dir) {
    const [five, one] = await medians(9, await newHour(join(dir, "5"), 1825), await newHour(join(dir, "1"), 365));
    const served = await idle(join(dir, "5"), "--now", iso(END + HOUR));
    return {
      "A new hour on five years of five hourly steps, against one year": ratio(five, one, 1.3),
      "Its peak memory": memory(five.megabytes, 300),
      "serve, idle there: memory": served.memory,
      "serve, idle there: processor": { daybook: served.processor.daybook },
    };
  },

  async steps(dir) {
    const [many, few] = await medians(
      5,
      await newDayOnChain(join(dir, "200"), 200),
      await newDayOnChain(join(dir, "20"), 20),
    );
    return { "A new day on 200 steps, against 20": ratio(many, few, 2.2) };
  },

  async pipelines(dir) {
    const idleOn = async (own, isApart) => {
      await (await newDayOnChain(own, 50, isApart))();
      return () => runAt(own, END + DAY);
    };
    const [apart, together] = await medians(
      9,
      await idleOn(join(dir, "apart"), true),
      await idleOn(join(dir, "one"), false),
    );
    return { "Nothing to do on 50 chained pipelines, against their steps in one": ratio(apart, together, 1.5) };
  },

  async diff(dir) {
    await newDayOnChain(dir, 200);
    const file = join(dir, "pipeline.ts");
    writeFileSync(
      file,
      readFileSync(file, "utf8").replace(
        "v + 1 as v from {{ interval_rows('s198')",
        "v + 2 as v from {{ interval_rows('s198')",
      ),
    );
    const command =
      (check, ...words) =>
      async () => {
        restore(join(dir, "before"), join(dir, "warehouse.duckdb"));
        const run = await node(dir, [BIN, ...words, "--now", iso(END)]);
        await check(run);
        return run;
      };
    const [diff, rebuild, check] = await medians(
      3,
      command(({ output }) => match(output, /s199: 3,650 added, 3,650 removed/), "diff"),
      command(
        () => checkCount(join(dir, "warehouse.duckdb"), "select sum(v) from s199", 3650 * 200),
        "run",
        "--apply-changes",
        "--step",
        "s199",
      ),
      command(({ output }) => doesNotMatch(output, /not bound/), "check", "--strict"),
    );
    return {
      "diff of one leaf model among 200 steps, against its rebuild": ratio(diff, rebuild, 2),
      "check of those 200 steps": { daybook: seconds(check), target: "under 3 s", met: check.seconds < 3 },
    };
  },

  async "as-of"(dir) {
    const [long, short] = await medians(3, await asOf(join(dir, "300"), 300), await asOf(join(dir, "30"), 30));
    return { "rows_as_of for 300 days, against 30": ratio(long, short, 11) };
  },

  async files(dir) {
    const [large, small] = [join(dir, "large"), join(dir, "small")];
    const load = await manyFiles(large, 50_000);
    await manyFiles(small, 5000);
    const [many, few] = await medians(
      5,
      () => runAt(large, END),
      () => runAt(small, END),
    );
    return {
      "Nothing to do with 50,000 files in one interval, against 5,000": ratio(many, few, 5),
      "The load of those": { ...memory(load.megabytes, 600), result: `in ${seconds(load)}` },
    };
  },

  async keys(dir) {
    const [days, rows] = [100, 212_000];
    const keys = (rows / 20) * (1 + 19 * days);
    await keyedProject(dir, days, rows);
    const limit = ["--memory-limit", "1GB"];
    const backfill = await runAt(dir, END, ...limit);
    await checkCount(join(dir, "warehouse.duckdb"), "select count(*) from kept", keys);
    await checkCount(join(dir, "warehouse.duckdb"), `select count(*) from kept where day = ${days - 1}`, rows);
    const audit = await node(dir, [BIN, "audit", "--now", iso(END), "--json", ...limit]);
    match(audit.output, new RegExp(`"arrived": ?${keys},\\s*"loaded": ?${keys},`));
    return {
      "A backfill of 20 million keys, with --memory-limit 1GB": {
        ...memory(backfill.megabytes, 1500),
        result: `in ${seconds(backfill)}`,
      },
      "Their audit": { ...memory(audit.megabytes, 1500), result: `in ${seconds(audit)}` },
    };
  },
};
