import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { seededRandom } from "../../../src/collections.ts";
import { findProgram, sql, startS3, startTemporal, until } from "../../support/processes.mjs";
import { pipelineFile } from "../../support/projects.ts";
import { BIN, IS_FULL_RUN, ROOT, sandbox, start } from "../../support/sandbox.ts";
import { runChaos } from "./chaos.mjs";

describe.skipIf(!IS_FULL_RUN || !inject("postgres") || !["weed", "temporal", "pyiceberg"].every(findProgram))(
  "workers on a lake",
  () => {
    let [s3, temporal] = [];
    beforeAll(async () => {
      [s3, temporal] = await Promise.all([startS3(), startTemporal()]);
    });
    afterAll(() => Promise.all([s3?.stop(), temporal?.stop()]));

    test.each([
      ["commands", 200],
      ["of Temporal's", 10],
    ])(
      "three %s, under %i kills and some pauses, end equal to a clean load, with no file left over",
      async (kind, kills) => {
        const { dir, warehouse } = await sandbox("postgres");
        const via = kind === "commands" ? undefined : temporal.address;
        const tally = await runChaos({
          bin: BIN,
          dir,
          warehouse,
          s3: s3.env,
          temporal: via,
          kills,
          random: seededRandom(29),
        });
        expect(tally.kills).toBe(kills);
      },
      1_500_000,
    );

    test("compute intervals of a model, and steps that do not read each other, side by side", async () => {
      const box = await sandbox("lake");
      const slow = (name) =>
        `${name}: model({ sql: "select count(sleep_ms(1500)) as n, '{{ ds }}' as day from range(1)" })`;
      box.write({
        "pipeline.ts": pipelineFile(["a", "b"].map(slow), 'timetable: daily(), start: "2024-01-01", end: "2024-01-02"'),
      });
      const via = ["--temporal", temporal.address];
      const workers = [1, 2].map(() => box.start(["worker", "--concurrency", "2", ...via]));
      await until(() => workers.every(({ seen }) => seen.stdout.includes("Taking work")));
      expect((await box.cli("run", ...via)).code).toBe(0);
      const spans = (await sql(box.warehouse, "select step, attempt::json from _daybook.attempts")).map(
        ({ step, attempt }) => ({ step, ...attempt }),
      );
      const overlap = (one, other) =>
        one !== other && one.atMs - one.tookMs < other.atMs - 1000 && other.atMs - other.tookMs < one.atMs - 1000;
      const pairs = spans.flatMap((one) =>
        spans.filter((other) => overlap(one, other)).map((other) => one.step === other.step),
      );
      expect([spans.length, new Set(pairs)]).toEqual([4, new Set([true, false])]);
    });

    test("npm run example:lake runs the orders example", async () => {
      const { code, stdout } = await start(ROOT, [], { command: [process.execPath, "examples/lake/start.mjs"] }).done;
      expect([code, stdout]).toEqual([0, expect.stringMatching(/0 lost[\s\S]*main\.revenue {2}file:/)]);
    });
  },
);
