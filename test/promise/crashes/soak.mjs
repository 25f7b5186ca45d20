// Kills many more runs than the tests do: npm run soak:kills -- <seed> <kills>
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { killRuns } from "./kills.mjs";

const [seed = 1, kills = 1000] = process.argv.slice(2).map(Number);
const dir = mkdtempSync(join(tmpdir(), "daybook-kills-"));
await killRuns({
  bin: resolve("dist/daybook.js"),
  dir,
  seed,
  kills,
  onRound: (killed) => console.log("Recovered from kills in each phase:", killed),
});
rmSync(dir, { recursive: true });
