// Plays many more histories than the tests do: npm run soak:promise -- [count] [--postgres | --lake] [--seed <first>]

import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { createJiti } from "jiti";
import { newDatabase, startPostgres } from "../support/processes.mjs";

// From the source, since the histories reach into its commits.
const jiti = createJiti(import.meta.url, { alias: { daybook: resolve("src/index.ts") } });
const daybook = await jiti.import("daybook");
const { playHistory } = await jiti.import("./play.ts");

const GROUP = 10;
const idle = daybook.pipeline({
  name: "idle",
  timetable: "@daily",
  start: "2024-01-01",
  steps: { t: daybook.task({ run() {} }) },
});

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { postgres: { type: "boolean" }, lake: { type: "boolean" }, seed: { type: "string" } },
});
const [first, count] = [Number(values.seed ?? randomInt(1_000_000_000)), Number(positionals[0] ?? 10_000)];
console.log(
  `Seeds ${first} to ${first + count - 1}, on ${values.lake ? "a lake" : values.postgres ? "PostgreSQL" : "DuckDB"}.`,
);
const postgres = await startPostgres();
const origin = await newDatabase(postgres.url);
let [played, failed] = [0, 0];
while (played < count) {
  const dir = mkdtempSync(join(tmpdir(), "daybook-soak-"));
  const warehouse = values.postgres || values.lake ? await newDatabase(postgres.url) : join(dir, "warehouse.duckdb");
  // Kept open, so that a group of histories, each in its own schema, shares one start of DuckDB.
  const holder = await daybook.open(idle, { warehouse });
  for (const end = Math.min(count, played + GROUP); played < end; played++) {
    await playHistory(
      first + played,
      join(dir, String(played)),
      warehouse,
      origin,
      true,
      values.lake && join(dir, "lake"),
    ).catch((error) => {
      failed++;
      console.log(error.message);
    });
  }
  await holder.close();
  rmSync(dir, { recursive: true });
  console.log(`${played - failed} passed, ${failed} failed`);
}
await postgres.stop();
process.exitCode = failed === 0 ? 0 : 1;
