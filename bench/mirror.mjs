import { deepStrictEqual } from "node:assert";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { findProgram, newDatabase, sql } from "../test/support/processes.mjs";
import {
  BIN,
  checkCount,
  duck,
  medians,
  memory,
  node,
  ratio,
  seconds,
  timed,
  withPostgres,
  writePipeline,
} from "./measure.mjs";

const ROWS = 5_000_000;
const CHANGED = ROWS / 100;
const COPIES = 100;
/** To be quick, a long chain's origin has only the rows that change until this copy. Its copies and history are as large. */
const GROWS_AT = 84;
const SUMS =
  "select count(*)::text, sum(id)::text as ids, sum(amount)::text as amounts, sum(length(note))::text as notes from orders";

/** Mirrors a table until its chain has `length` copies, and then measures three more reads. */
async function measure(dir, server, length, growsAt) {
  const url = await newDatabase(server);
  const rowsWhere = (condition) => `select i::bigint as id, i % 100000 as customer_id, 'status' || i % 7 as status,
      (i % 9973 / 100.0)::numeric(12,2) as amount, md5(i::text) as note, timestamptz '2025-01-01Z' + i * interval '1 second' as updated_at
    from generate_series(1, ${ROWS}) i where ${condition}`;
  await sql(
    url,
    `create unlogged table orders as ${rowsWhere("i % 100 = 0")}; alter table orders add primary key (id)`,
  );
  writePipeline(
    dir,
    'timetable: daily(), start: "2025-01-01"',
    `orders: mirror({ url: "${url}", table: "orders", saveAs: "saved" })`,
  );
  const runs = [];
  const read = async () => {
    // One row in a hundred changes, all over the table.
    const changed =
      runs.length <= growsAt ? "true" : `id in (select generate_series(${(runs.length % 100) + 1}, ${ROWS}, 100))`;
    await sql(url, `update orders set amount = amount + 1 where ${changed}`);
    if (runs.length === growsAt)
      await sql(url, `insert into orders ${rowsWhere("i % 100 > 0")}`).then(() => sql(url, "vacuum analyze orders"));
    runs.push(await node(dir, [BIN, "run", "--now", new Date(Date.UTC(2025, 0, 2 + runs.length)).toISOString()]));
    return runs.at(-1);
  };
  while (runs.length < length) await read();
  const [ours, byHand] = await medians(3, read, () =>
    timed(findProgram("psql"), [url, "-c", "\\copy orders to plain.csv (format csv)"], dir),
  );

  const chain = join(dir, "saved/chain");
  const last = readdirSync(chain).findLast((name) => name.includes("-copy-"));
  await checkCount(":memory:", `select count(*) from '${join(chain, last)}'`, CHANGED);
  deepStrictEqual(await duck(join(dir, "warehouse.duckdb"), SUMS), (await sql(url, SUMS)).map(Object.values));
  return { line: ratio(ours, byHand, 3), runs };
}

export const MIRROR = {
  mirror: (dir) =>
    withPostgres("mirror", ["initdb", "psql"], async (server) => {
      const short = await measure(join(dir, "short"), server, 1, 0);
      const long = await measure(join(dir, "long"), server, COPIES, GROWS_AT);
      return {
        "A mirror of 5 million rows, 1% changed, against \\copy to a file": short.line,
        [`The same after ${COPIES} copies`]: long.line,
        "The peak memory of any of their reads": memory(
          Math.max(...[...short.runs, ...long.runs].map((run) => run.megabytes)),
          700,
        ),
        "A first read": { daybook: seconds(short.runs[0]) },
      };
    }),
};
