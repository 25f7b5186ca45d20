// Three workers on a lake in S3 are killed and paused while its input is corrected. After each round it must equal a clean load.
import { deepStrictEqual, ok } from "node:assert";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "../../support/processes.mjs";
import { ageGarbage, referencedFiles } from "../../support/pyiceberg.mjs";
import { makeBucket, s3ClientOf } from "../../support/s3.mjs";

const DAYS = 20;
const TABLES = ["raw", "kept", "by_day", "as_of", "totals"];
const PIPELINE = `import { daily, files, model, pipeline, table } from "daybook";
export default pipeline({ name: "chaos", timetable: daily(), start: "2024-01-01", end: "2024-01-${DAYS}", steps: {
  raw: files({ path: "in/{{ ds }}.csv", columns: { id: "text", v: "integer", t: "timestamp" } }),
  kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", deletedWhen: "v % 11 = 0" }),
  by_day: model({ sql: "select count(*) as n, sum(v) as v from {{ interval_rows('kept', by='t') }}", opening: false }),
  as_of: model({ sql: "select count(*) as n, sum(v) as v from {{ rows_as_of('kept') }}", opening: false }),
  totals: table({ sql: "select v % 7 as kind, sum(v) as v from {{ ref('kept') }} group by 1" }),
} });`;

/** `random` gives numbers in [0, 1). With `temporal`, an address, they are its workers, and otherwise each is a `run`. */
export async function runChaos({ bin, dir, warehouse, s3, temporal, kills, random, onRound = () => {} }) {
  const bucket = warehouse.split("/").at(-1).replaceAll("_", "-");
  await makeBucket(s3, bucket);
  const env = { ...process.env, ...s3, DAYBOOK_WAREHOUSE: warehouse, DAYBOOK_LAKE: `s3://${bucket}/lake` };
  const plain = { ...process.env, DAYBOOK_WAREHOUSE: join(dir, "clean.duckdb"), DAYBOOK_LAKE: "" };
  const cli = (own, ...args) =>
    new Promise((resolve) =>
      execFile(process.execPath, [bin, ...args, "--json"], { cwd: dir, env: own, maxBuffer: 1e8 }, (_, out) =>
        resolve(JSON.parse(out)),
      ),
    );
  const below = (count) => Math.floor(random() * count);
  const date = (day) => `2024-01-${String(day).padStart(2, "0")}`;
  const land = (day) => {
    const ids = new Set(Array.from({ length: 6 }, () => below(120)));
    const rows = [...ids].map((id) => `k${id},${below(1000)},${date(Math.max(1, day - below(4)))} 12:00`);
    writeFileSync(join(dir, `in/${date(day)}.csv`), `id,v,t\n${rows.join("\n")}\n`);
  };
  mkdirSync(join(dir, "in"), { recursive: true });
  writeFileSync(join(dir, "pipeline.ts"), PIPELINE);
  const via = temporal === undefined ? [] : ["--temporal", temporal];
  const tally = { kills: 0, pauses: 0, rounds: 0 };

  /** Starts a worker again each time that it has been killed, until there is nothing left to do. */
  async function work(round) {
    while (!round.isOver) {
      const args = temporal
        ? ["worker", "--concurrency", "1", ...via]
        : ["run", "--batch", "1", "--order", "random", "--seed", String(below(1e6))];
      const child = spawn(process.execPath, [bin, ...args], { cwd: dir, env });
      const exited = once(child, "exit");
      child.stderr.resume();
      // Its first line is of its first commit, or says that it takes work.
      await Promise.race([exited, once(child.stdout, "data"), sleep(temporal ? 30_000 : 2500)]);
      child.stdout.resume();
      await Promise.race([exited, sleep(below(temporal ? 4000 : 1200))]);
      if (child.exitCode === null && random() < 0.06) {
        tally.pauses++;
        child.kill("SIGSTOP");
        await sleep(random() < 0.4 ? 9500 : 1000);
        child.kill("SIGCONT");
        await Promise.race([exited, sleep(below(1500))]);
      }
      if (round.kills <= 0) await Promise.race([exited, round.over]);
      if (child.exitCode === null && round.kills-- > 0) tally.kills++;
      child.kill("SIGKILL");
      if ((await exited)[0] === 0) return;
    }
  }

  while (tally.kills < kills) {
    for (let day = 1; day <= DAYS; day++) if (tally.rounds === 0 || random() < 0.6) land(day);
    const round = { kills: Math.min(40, kills - tally.kills), isOver: false };
    const finish = async () => {
      // Temporal gives a run up when the same work has lost three workers.
      for (let report; !report?.ok; ) {
        report = await cli(env, "run", ...via);
        ok(report.ok || report.error?.code === "workers_lost", JSON.stringify(report));
      }
      round.isOver = true;
    };
    round.over = temporal ? finish() : new Promise(() => {});
    await Promise.all([1, 2, 3].map(() => work(round)));
    await (temporal ? round.over : finish());

    rmSync(plain.DAYBOOK_WAREHOUSE, { force: true });
    ok((await cli(plain, "run")).ok);
    const select = TABLES.map(
      (name) => `select '${name}' as name, list(x order by x)::varchar as rows from ${name} x`,
    ).join(" union all ");
    deepStrictEqual(await cli(env, "query", `${select} order by 1`), await cli(plain, "query", `${select} order by 1`));
    deepStrictEqual((await cli(env, "audit")).problems, []);
    tally.rounds++;
    onRound(tally);
  }

  for (const _ of [1, 2, 3]) await ageGarbage(warehouse).then(() => cli(env, "run"));
  const stored = [];
  for (let page; page === undefined || page.IsTruncated; ) {
    page = await s3ClientOf(s3).listObjectsV2({
      Bucket: bucket,
      Prefix: "lake/",
      ContinuationToken: page?.NextContinuationToken,
    });
    stored.push(...page.Contents.map(({ Key }) => `s3://${bucket}/${Key}`));
  }
  deepStrictEqual(
    stored.filter((location) => !/(daybook-lake\.json|\/)$/.test(location)).sort(),
    await referencedFiles(warehouse, s3),
  );
  deepStrictEqual(await sql(warehouse, "select * from _daybook_lake.files"), []);
  return tally;
}
