import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { open } from "../dist/index.js";
import { BIN, checkCount, duck, medians, node, ratio, seconds, writePipeline } from "./measure.mjs";

const DAILY = 'timetable: daily(), start: "2020-01-01"';
const morning = (day) => new Date(Date.UTC(2020, 0, 1 + day)).toISOString();
const daybook = (dir, day, ...args) => node(dir, [BIN, ...args, "--now", morning(day)]);
const filesIn = (dir) =>
  readdirSync(dir, { recursive: true })
    .map((name) => [name, statSync(join(dir, name))])
    .filter(([, stats]) => stats.isFile());
const megabytesIn = (dir) => filesIn(dir).reduce((total, [, { size }]) => total + size, 0) / 1e6;

/** A source that saves `rows` rows a day, each of another person. */
const events = (rows, options) =>
  `events: source({ columns: { id: "bigint", email: "text", amount: "integer" }, ${options}, read: ({ start }) =>
    Array.from({ length: ${rows} }, (_, at) => { const id = (start - Date.UTC(2020, 0, 1)) / 86400000 * ${rows} + at; return { id, email: "user" + id + "@example.com", amount: id % 97 }; }) }),
  counts: model({ sql: "select count(*) as n, sum(amount) as total from {{ interval_rows('events') }}" })`;

async function expiry(dir) {
  const rows = 20_000;
  writePipeline(dir, DAILY, events(rows, 'expire: "P30D"'));
  const sizes = [];
  for (let day = 1; day <= 365; day++) {
    const opened = await open(join(dir, "pipeline.ts"), { now: morning(day) });
    if (!(await opened.run().finally(() => opened.close())).ok) throw new Error(`Day ${day} failed.`);
    sizes.push(megabytesIn(dir));
  }
  await checkCount(join(dir, "warehouse.duckdb"), "select count(*) from events", 30 * rows);
  await checkCount(join(dir, "warehouse.duckdb"), "select sum(n) from counts", 365 * rows);
  const [second, last] = [sizes.slice(30, 60), sizes.slice(-30)].map((month) => Math.max(...month));
  const [daybook, baseline] = [last, second].map((size) => `${size.toFixed(1)} MB`);
  return {
    'The most disk in the last month of a year with expire: "P30D", against the second': {
      daybook,
      baseline,
      result: (last / second).toFixed(2),
      target: "at most 1.1",
      met: last / second <= 1.1,
    },
  };
}

async function erasedList(dir) {
  const [rows, people] = [3_000_000, 100_000];
  const [plain, listed] = ["plain", "listed"].map((name) => join(dir, name));
  const select = `select i as id, 'user' || i % 1000000 || '@example.com' as email, 'plan' || i % 7 as plan, i % 9973 / 100 as amount,
    timestamptz '2020-01-01 00:00:00+00' + to_milliseconds(i) as seen from range(${rows}) r (i)`;
  await duck(":memory:", `copy (${select}) to '${join(dir, "2020-01-01.csv")}'`);
  for (const each of [plain, listed]) {
    mkdirSync(each);
    const columns = '{ id: "bigint", email: "text", plan: "text", amount: "decimal(12,2)", seen: "timestamp" }';
    writePipeline(
      each,
      DAILY,
      `events: files({ path: "../{{ ds }}.csv", columns: ${columns}, personal: { email: "lower(email)" } })`,
    );
  }
  writeFileSync(
    join(dir, "people.txt"),
    Array.from({ length: people }, (_, at) => `email=user${at * 10}@example.com\n`).join(""),
  );
  await daybook(listed, 0, "erase", "--from-file", "../people.txt", "--yes");
  const load = (each) => () => {
    rmSync(join(each, "warehouse.duckdb"), { force: true });
    return daybook(each, 1, "run");
  };
  const [without, withList] = await medians(5, load(plain), load(listed));
  await checkCount(join(listed, "warehouse.duckdb"), "select count(*) from events", rows - 3 * people);
  return { "A load of 3 million rows with 100,000 people erased, against none": ratio(withList, without, 1.25) };
}

async function erasure(dir) {
  const [days, rows] = [1826, 200];
  writePipeline(dir, DAILY, events(rows, 'personal: { email: "email" }'));
  await daybook(dir, days, "run");
  const stamps = () =>
    new Map(
      filesIn(join(dir, ".daybook/extracts"))
        .filter(([name]) => name.endsWith(".jsonl"))
        .map(([name, { ino, mtimeMs }]) => [name, `${ino} ${mtimeMs}`]),
    );
  const before = stamps();
  const run = await daybook(
    dir,
    days,
    "erase",
    ...[7, 100_007, 300_007].map((id) => `email=user${id}@example.com`),
    "--yes",
  );
  const rewritten = [...stamps()].filter(([name, stamp]) => before.get(name) !== stamp).length;
  await checkCount(join(dir, "warehouse.duckdb"), "select sum(n) from counts", days * rows - 3);
  return {
    "Erasing a person who is in 3 of 1,826 extracts": {
      daybook: seconds(run),
      result: `${rewritten} rewritten`,
      target: "3",
      met: rewritten === 3,
    },
  };
}

export const LIFECYCLE = { expiry, "erased-list": erasedList, erasure };
