import { expect, test } from "vitest";
import { sandbox } from "../support/sandbox.ts";

const PIPELINE =
  'import { pipeline, task } from "daybook";\nexport default pipeline({ name: "p", timetable: "@daily", start: "2024-01-01", steps: { t: task({ run() {} }) } });';

test("--memory-limit bounds DuckDB, outranks the environment, and is named when memory runs out", async () => {
  const box = await sandbox();
  box.write({ "pipeline.ts": PIPELINE, ".env": "DAYBOOK_MEMORY_LIMIT=1GiB\n" });
  const limit = async (...flags) =>
    (await box.cli("query", "select current_setting('memory_limit')", "--csv", ...flags)).stdout;
  expect(await limit()).toContain("1.0 GiB");
  expect(await limit("--memory-limit", "256MiB")).toContain("256.0 MiB");
  const hungry = await box.cli("query", "select len(list(i)) from range(100000000) r (i)", "--memory-limit", "128MB");
  expect(hungry.stderr).toMatch(/ran out of memory, of which it may take 128 MB[\s\S]*--memory-limit/);
});

test.each(["2", "lots", "1MB", "1GB'; select 1"])("--memory-limit %s is refused", async (size) => {
  const box = await sandbox();
  box.write({ "pipeline.ts": PIPELINE });
  expect(await box.cli("run", "--memory-limit", size)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("such as 512MB or 2GB"),
  });
});
