// The quick loop: the suites that need no build and no server, on DuckDB.
import { defineConfig } from "vitest/config";
import full from "./vitest.config.mjs";

const SUITES =
  "time/* project/validation project/template/rendering plan/* tables/store writers/columns engine/catching-up engine/shared-commits";

export default defineConfig({
  ...full,
  test: {
    ...full.test,
    include: SUITES.split(" ").map((name) => `test/${name}.test.ts`),
    globalSetup: [],
    isolate: false,
  },
});
