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
/** Each copy takes a whole read, so a shorter chain makes for a quicker trial. */
const COPIES = Number(process.env.MIRROR_COPIES ?? 100);
const SUMS =
  "select count(*)::text, sum(id)::text as ids, sum(amount)::text as amounts, sum(length(note))::text as notes from orders";

export const MIRROR = {
  mirror: (dir) =>
    withPostgres("mirror", ["initdb", "psql"], async (server) => {
      const url = await newDatabase(server);
      await sql(
        url,
        `create unlogged table orders with (fillfactor = 90) as select i::bigint as id, i % 100000 as customer_id, 'status' || i % 7 as status,
           (i % 9973 / 100.0)::numeric(12,2) as amount, md5(i::text) as note, timestamptz '2025-01-01Z' + i * interval '1 second' as updated_at
         from generate_series(1, ${ROWS}) i;
         alter table orders add primary key (id)`,
      );
      writePipeline(
        dir,
        'timetable: daily(), start: "2025-01-01"',
        `orders: mirror({ url: "${url}", table: "orders", saveAs: "saved" })`,
      );
      let copies = 0;
      const read = async () => {
        // One row in a hundred changes, all over the table.
        if (copies > 0)
          await sql(
            url,
            `update orders set amount = amount + 1 where id in (select generate_series(${(copies % 100) + 1}, ${ROWS}, 100))`,
          );
        return node(dir, [BIN, "run", "--now", new Date(Date.UTC(2025, 0, 2 + copies++)).toISOString()]);
      };
      const byHand = () => timed(findProgram("psql"), [url, "-c", "\\copy orders to plain.csv (format csv)"], dir);
      const first = await read();
      const [early, earlyCopy] = await medians(3, read, byHand);
      const between = [];
      while (copies < COPIES) between.push(await read());
      const [late, lateCopy] = await medians(3, read, byHand);

      const chain = join(dir, "saved/chain");
      const last = readdirSync(chain).findLast((name) => name.includes("-copy-"));
      await checkCount(":memory:", `select count(*) from '${join(chain, last)}'`, ROWS / 100);
      deepStrictEqual(await duck(join(dir, "warehouse.duckdb"), SUMS), (await sql(url, SUMS)).map(Object.values));
      return {
        "A mirror of 5 million rows, 1% changed, against \\copy to a file": ratio(early, earlyCopy, 3),
        [`The same after ${COPIES} copies`]: ratio(late, lateCopy, 3),
        "The peak memory of any such read": memory(
          Math.max(...[early, ...between, late].map((run) => run.megabytes)),
          700,
        ),
        "Its first read": { daybook: seconds(first), result: `${Math.round(first.megabytes)} MB` },
      };
    }),
};
