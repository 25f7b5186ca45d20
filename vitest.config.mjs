import { fileURLToPath } from "node:url";
import { configDefaults, defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const source = (path) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

/** Vitest begins with the largest files, and these are small. Begun last, one would leave a core idle for minutes. */
const LONGEST = /\/(lake\/workers|promise\/(outside-data|promise|origins)|incremental\/fuzz)\.test\.ts$/;

/** These would take `npm test` past five minutes on two cores. They run when a file is named, and in the full run. */
const SLOW = [
  "test/{environments,lifecycle,server,runners/serve,warehouses/lake,origins/postgres,promise/crashes}/**",
  "test/promise/{lifecycle,options,origins}.test.ts",
  "test/{ingest/doubtful-lines,origins/for-each,sources/owners,sources/whose-input,writers/reach,writers/sync}.test.ts",
];
const runsSlow = process.env.DAYBOOK_TEST_ALL || process.argv.slice(3).some((word) => !word.startsWith("-"));

class LongestFirst extends BaseSequencer {
  async sort(files) {
    const isLong = ({ moduleId }) => Number(LONGEST.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => isLong(b) - isLong(a));
  }
}

export default defineConfig({
  resolve: {
    alias: [
      { find: /^daybook$/, replacement: source("index.ts") },
      { find: /^daybook\/testing$/, replacement: source("testing.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.ts", "examples/**/*.test.ts"],
    exclude: [...configDefaults.exclude, ...(runsSlow ? [] : SLOW)],
    globalSetup: "test/support/servers.ts",
    sequence: { sequencer: LongestFirst },
    testTimeout: 300_000,
    hookTimeout: 120_000,
    // Many tests wait on a server. Those that are long also watch the clock, and need the room.
    maxWorkers: process.env.DAYBOOK_TEST_ALL ? 2 : 3,
    // No result may depend on the machine's zone, so the tests run in an awkward one.
    env: { TZ: "Asia/Kathmandu", AWS_EC2_METADATA_DISABLED: "true" },
  },
});
