import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^daybook$/, replacement: source("index.ts") },
      { find: /^daybook\/testing$/, replacement: source("testing.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.ts", "examples/**/*.test.ts"],
    globalSetup: "test/support/servers.ts",
    testTimeout: 300_000,
    hookTimeout: 120_000,
    // Many tests wait on a server. Those that are long also watch the clock, and need the room.
    maxWorkers: process.env.DAYBOOK_TEST_ALL ? 2 : 3,
    // No result may depend on the machine's zone, so the tests run in an awkward one.
    env: { TZ: "Asia/Kathmandu", AWS_EC2_METADATA_DISABLED: "true" },
  },
});
