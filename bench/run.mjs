// Measures whole processes beside their baselines, and checks their rows. `npm run bench -- year study` runs only those.
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { EMBEDDED } from "./embedded.mjs";
import { GROWTH } from "./growth.mjs";
import { LAKE } from "./lake.mjs";
import { LARGE_FILES } from "./large-files.mjs";
import { LIFECYCLE } from "./lifecycle.mjs";
import { MART } from "./mart.mjs";
import { MIRROR } from "./mirror.mjs";
import { ORIGINS } from "./origins.mjs";
import { PER } from "./per.mjs";
import { SHARED_SERVERS } from "./shared-servers.mjs";

const ALL = {
  ...EMBEDDED,
  ...GROWTH,
  ...LARGE_FILES,
  ...PER,
  ...MART,
  ...SHARED_SERVERS,
  ...MIRROR,
  ...ORIGINS,
  ...LIFECYCLE,
  ...LAKE,
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(ALL);
const unknown = names.find((name) => !(name in ALL));
if (unknown) throw new Error(`There is no benchmark "${unknown}". There are: ${Object.keys(ALL).join(", ")}.`);

console.log(`Node ${process.version}, ${cpus().length} cores of ${cpus()[0].model}\n`);
console.log("| Work | Daybook | Baseline | Result | Target | Met |\n|---|---|---|---|---|---|");
for (const name of names) {
  const dir = mkdtempSync(join(tmpdir(), "daybook-bench-"));
  const lines = await ALL[name](dir).finally(() => rmSync(dir, { recursive: true }));
  for (const [work, { daybook = "", baseline = "", result = "", target = "", met }] of Object.entries(lines)) {
    console.log(
      `| ${[work, daybook, baseline, result, target, met === undefined ? "" : met ? "yes" : "no"].join(" | ")} |`,
    );
  }
}
