// Plays many more histories than the tests do: npm run soak:promise -- <first seed> <count>
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createJiti } from "jiti";

const jiti = createJiti(import.meta.url, { virtualModules: { daybook: await import("../../dist/index.js") } });
const { playHistory } = await jiti.import("./play.ts");

const [first = 0, count = 10_000] = process.argv.slice(2).map(Number);
let failed = 0;
for (let played = 1; played <= count; played++) {
  const dir = mkdtempSync(join(tmpdir(), "daybook-soak-"));
  await playHistory(first + played - 1, dir, join(dir, "warehouse.duckdb")).catch((error) => {
    failed++;
    console.log(error.message);
  });
  rmSync(dir, { recursive: true });
  if (played % 100 === 0 || played === count) console.log(`${played - failed} passed, ${failed} failed`);
}
process.exitCode = failed === 0 ? 0 : 1;
