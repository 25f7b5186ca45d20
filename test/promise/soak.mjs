// Plays many more histories than the tests do: npm run soak:promise -- <first seed> <count>
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createJiti } from "jiti";

const daybook = await import("../../dist/index.js");
const { playHistory } = await createJiti(import.meta.url, { virtualModules: { daybook } }).import("./play.ts");

const GROUP = 10;
const idle = daybook.pipeline({
  name: "idle",
  timetable: "@daily",
  start: "2024-01-01",
  steps: { t: daybook.task({ run() {} }) },
});

const [first = 0, count = 10_000] = process.argv.slice(2).map(Number);
let [played, failed] = [0, 0];
while (played < count) {
  const dir = mkdtempSync(join(tmpdir(), "daybook-soak-"));
  const warehouse = join(dir, "warehouse.duckdb");
  // Kept open, so that a group of histories, each in its own schema, shares one start of DuckDB.
  const holder = await daybook.open(idle, { warehouse });
  for (const end = Math.min(count, played + GROUP); played < end; played++) {
    await playHistory(first + played, join(dir, String(played)), warehouse).catch((error) => {
      failed++;
      console.log(error.message);
    });
  }
  await holder.close();
  rmSync(dir, { recursive: true });
  console.log(`${played - failed} passed, ${failed} failed`);
}
process.exitCode = failed === 0 ? 0 : 1;
