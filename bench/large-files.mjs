// One large file of each format.
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { BIN, BY_HAND, checkCount, duck, medians, memory, node, ratio, seconds, writePipeline } from "./measure.mjs";

const ONE_DAY = 'timetable: daily(), start: "2025-01-01", end: "2025-01-01"';
const sizeOf = (path) => `${(statSync(path).size / 1e9).toFixed(2)} GB`;

async function againstOwnReader(dir, format, rows, most) {
  const name = `2025-01-01.${format}`;
  const columns = '{ id: "bigint", at: "timestamp", kind: "text", amount: "double" }';
  writePipeline(dir, ONE_DAY, `raw: files({ path: "{{ ds }}.${format}", columns: ${columns} })`);
  const select = `select i as id, timestamp '2025-01-01' + to_microseconds(i) as "at", md5(i::varchar) || md5((-i)::varchar) as kind, i / 4 as amount from range(${rows}) r (i)`;
  await duck(":memory:", `copy (${select}) to '${dir}/${name}' (format ${format === "csv" ? "csv" : "json"})`);
  const afresh = (database, args) => () => {
    rmSync(join(dir, database), { force: true });
    return node(dir, args);
  };
  const [ours, theirs] = await medians(
    3,
    afresh("warehouse.duckdb", [BIN, "run"]),
    afresh("bulk.duckdb", [BY_HAND, format, "bulk.duckdb", "."]),
  );
  for (const database of ["warehouse.duckdb", "bulk.duckdb"])
    await checkCount(join(dir, database), "select sum(id) from raw", (rows * (rows - 1)) / 2);
  return {
    [`${sizeOf(join(dir, name))} of ${format}, against DuckDB's own reader`]: ratio(ours, theirs, most),
    [`The peak memory for that ${format}`]: memory(ours.megabytes, 1000),
  };
}

export const LARGE_FILES = {
  csv: (dir) => againstOwnReader(dir, "csv", 18_500_000, 2.5),
  jsonl: (dir) => againstOwnReader(dir, "jsonl", 7_100_000, 4),

  async parquet(dir) {
    const path = join(dir, "2025-01-01.parquet");
    writePipeline(dir, ONE_DAY, 'raw: files({ path: "{{ ds }}.parquet" })');
    const columns = Array.from({ length: 300 }, (_, at) => `hash(i * 1000 + ${at})::double as c${at}`);
    const lines = {};
    for (const rows of [60_000, 600_000]) {
      rmSync(join(dir, "warehouse.duckdb"), { force: true });
      await duck(":memory:", `copy (select ${columns} from range(${rows}) r (i)) to '${path}'`);
      const run = await node(dir, [BIN, "run"]);
      await checkCount(join(dir, "warehouse.duckdb"), `select count(*) from raw join '${path}' using (c0, c299)`, rows);
      lines[`Parquet of 300 columns and ${sizeOf(path)}`] = {
        daybook: `${Math.round(run.megabytes)} MB`,
        result: `in ${seconds(run)}`,
        target: "it loads",
        met: true,
      };
    }
    return lines;
  },
};
