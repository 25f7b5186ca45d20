import { deepStrictEqual } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { newDatabase, sql, startS3, startTemporal } from "../test/support/processes.mjs";
import { ageGarbage } from "../test/support/pyiceberg.mjs";
import { makeBucket } from "../test/support/s3.mjs";
import { BIN, duck, node, ratio, speedUp, withPostgres, writePipeline } from "./measure.mjs";

const REPORT_MEASURES = `--import=data:text/javascript,import{subscribe}from'node:diagnostics_channel';const all=[];subscribe('daybook:lake',(each)=>all.push(each));process.on('exit',()=>process.stderr.write('measures:'+JSON.stringify(all)+';'))`;
const sum = (list) => list.reduce((total, each) => total + (each ?? 0), 0);
const median = (list) => list.toSorted((a, b) => a - b)[Math.floor(list.length / 2)];
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
const dayAt = (index) => new Date(Date.UTC(2025, 0, 1 + index)).toISOString().slice(0, 10);

async function daybook(dir, flags, ...args) {
  const run = await node(dir, [REPORT_MEASURES, BIN, ...args, "--json", ...flags]);
  return {
    ...run,
    json: JSON.parse(/^[[{].*^[\]}]|^[[{].*[\]}](?=\n)/ms.exec(run.output)[0]),
    measures: JSON.parse(/measures:(.*?);/.exec(run.output)[1]),
  };
}

/** `measure` is given a way to make a new lake, which gives its flags. */
function onS3(name, programs, measure) {
  return withPostgres(name, ["initdb", "weed", ...programs], async (server) => {
    const s3 = await startS3();
    Object.assign(process.env, s3.env, { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" });
    await makeBucket(s3.env, "bench");
    const newLake = async () => {
      const url = await newDatabase(server);
      return ["--warehouse", url, "--lake", `s3://bench/${url.split("/").at(-1)}`];
    };
    return measure(newLake).finally(() => s3.stop());
  });
}

/** 100,000 new keys a day, and corrections to 1,000 of the three days before. */
async function newDayOfKeys(dir, newLake, days, key) {
  const flags = await newLake();
  const first = "(date '{{ ds }}' - date '2025-01-01') * 100000";
  const numbers = `select ${first} + range as n from range(100000) union all select ${first} - 1 - 300 * range from range(1000)`;
  const select = `select ${key} as id, hash(n, '{{ ds }}') % 1000 as amount, md5(n::varchar)[:12] as note from (${numbers}) where n >= 0`;
  writePipeline(
    dir,
    'timetable: daily(), start: "2025-01-01"',
    `kept: model({ key: "id", sql: ${JSON.stringify(select)} })`,
  );
  await daybook(dir, flags, "run", "--now", dayAt(days), "--batch", days > 20 && key !== "n" ? "10" : "1");
  const runs = [];
  for (let day = 1; day <= 5; day++) runs.push(await daybook(dir, flags, "run", "--now", dayAt(days + day)));
  deepStrictEqual((await daybook(dir, flags, "query", "select count(*) as n from kept")).json, [
    { n: (days + 5) * 100_000 },
  ]);
  return {
    seconds: median(runs.map(({ seconds }) => seconds)),
    bytes: median(runs.map(({ measures }) => sum(measures.map(({ readBytes }) => readBytes)))),
  };
}

export const LAKE = {
  "lake-workers": (dir) =>
    onS3("lake-workers", ["temporal", "taskset"], async (newLake) => {
      const temporal = await startTemporal();
      const busy = (name) =>
        `${name}: model({ sql: "select count(*) as n, max(sha256(range || '{{ ds }}')) as most from range(4000000)" })`;
      writePipeline(dir, `timetable: daily(), start: "2025-01-01", end: "${dayAt(11)}"`, ["a", "b"].map(busy).join());
      const on = async (count) => {
        const flags = await newLake();
        const via = ["--temporal", temporal.address];
        const workers = Array.from({ length: count }, (_, core) =>
          spawn(
            "taskset",
            ["-c", String(core), process.execPath, BIN, "worker", "--concurrency", "1", ...flags, ...via],
            { cwd: dir },
          ),
        );
        try {
          await Promise.all(workers.map((worker) => once(worker.stdout, "data")));
          const run = await daybook(dir, flags, "run", ...via);
          deepStrictEqual(
            (await daybook(dir, flags, "query", "select sum(n) as n from (from a union all from b)")).json,
            [{ n: 96_000_000 }],
          );
          return run;
        } finally {
          await Promise.all(workers.map((worker) => Promise.all([once(worker, "exit"), worker.kill()])));
        }
      };
      try {
        const [one, two] = [await on(1), await on(2)];
        return { "24 intervals that keep a core busy, on two workers of one core against one": speedUp(two, one, 1.6) };
      } finally {
        await temporal.stop();
      }
    }),

  "lake-lock": (dir) =>
    onS3("lake-lock", [], async (newLake) => {
      const flags = await newLake();
      for (let day = 0; day < 5; day++)
        await duck(
          ":memory:",
          `copy (select ${day} * 990000 + i as id, md5(i::varchar) as note, i % 7 as kind from range(1000000) r (i)) to '${dir}/${dayAt(day)}.parquet'`,
        );
      writePipeline(
        dir,
        `timetable: daily(), start: "2025-01-01", end: "${dayAt(4)}"`,
        `raw: files({ path: "{{ ds }}.parquet" }), kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id" })`,
      );
      const lines = {};
      for (const [step, what, rows] of [
        ["raw", "a load", 5_000_000],
        ["kept", "a keyed merge", 4_960_000],
      ]) {
        const { json, measures } = await daybook(dir, flags, "run", "--batch", "1", "--step", step);
        deepStrictEqual((await daybook(dir, flags, "query", `select count(*) as n from ${step}`)).json, [{ n: rows }]);
        const lockedMs = median(measures.flatMap((each) => each.lockedMs ?? []));
        const tookMs = 1000 * median(json.work.map(({ seconds }) => seconds));
        lines[`A million-row interval's time under the lock, in ${what}`] = {
          daybook: `${lockedMs.toFixed(1)} ms`,
          baseline: `${Math.round(tookMs)} ms`,
          result: `${((100 * lockedMs) / tookMs).toFixed(1)}%`,
          target: "at most 5%",
          met: lockedMs <= 0.05 * tookMs,
        };
      }
      return lines;
    }),

  "lake-commits": (dir) =>
    withPostgres("lake-commits", ["initdb"], async (server) => {
      const url = await newDatabase(server);
      const flags = ["--warehouse", url, "--lake", join(dir, "lake")];
      writePipeline(
        dir,
        'timetable: daily(), start: "2025-01-01"',
        `t: model({ sql: "select range as n, '{{ ds }}' as day from range(1000)" })`,
      );
      const { work } = (await daybook(dir, flags, "run", "--batch", "1", "--now", dayAt(1005))).json;
      deepStrictEqual((await daybook(dir, flags, "query", "select count(*) as n from t")).json, [{ n: 1_005_000 }]);
      const around = (nth) => ({ seconds: median(work.slice(nth - 6, nth + 5).map(({ seconds }) => seconds)) });
      const inMs = (line, ...runs) => ({
        ...line,
        daybook: `${runs[0].seconds * 1000} ms`,
        baseline: `${runs[1].seconds * 1000} ms`,
      });
      const sizes = () =>
        readdirSync(join(dir, "lake"), { recursive: true })
          .filter((name) => name.includes("/metadata/"))
          .sort()
          .map((name) => [name, statSync(join(dir, "lake", name)).size]);
      const versions = sizes().filter(([name]) => name.endsWith(".json"));
      const inFirstHour = sum(sizes().map(([, size]) => size));
      for (const _ of [1, 2]) await ageGarbage(url).then(() => daybook(dir, flags, "run", "--now", dayAt(1005)));
      deepStrictEqual(await sql(url, "select * from _daybook_lake.files"), []);
      const kilobytes = (bytes) => `${Math.round(bytes / 1000)} kB`;
      return {
        "The 1,000th commit against the 10th": inMs(ratio(around(1000), around(10), 1.3), around(1000), around(10)),
        "The same against the 200th, when the code is warm": inMs(
          ratio(around(1000), around(200), 1.3),
          around(1000),
          around(200),
        ),
        "The 1,000th metadata file against the 200th": {
          daybook: kilobytes(versions[999][1]),
          baseline: kilobytes(versions[199][1]),
          target: "bounded",
          met: versions[999][1] < 1.05 * versions[199][1],
        },
        "All metadata once swept, against that within the hour": {
          daybook: kilobytes(sum(sizes().map(([, size]) => size))),
          baseline: megabytes(inFirstHour),
        },
      };
    }),

  "lake-keys": (dir) =>
    onS3("lake-keys", [], async (newLake) => {
      const lines = {};
      for (const [what, key] of [
        ["keys that grow", "n"],
        ["random keys", "md5(n::varchar)::uuid::varchar"],
      ]) {
        const [small, large] = [await newDayOfKeys(dir, newLake, 20, key), await newDayOfKeys(dir, newLake, 200, key)];
        lines[`A new day at 20 million ${what}, against 2 million`] = ratio(large, small, 3);
        lines[`The bytes that it reads, with ${what}`] = {
          daybook: megabytes(large.bytes),
          baseline: megabytes(small.bytes),
          result: `${(large.bytes / small.bytes).toFixed(2)} times`,
          target: "at most 3",
          met: large.bytes <= 3 * small.bytes,
        };
      }
      return lines;
    }),
};
