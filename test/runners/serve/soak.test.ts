import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { seededRandom } from "../../../src/collections.ts";
import { newDatabase, sql, startPostgres, until } from "../../support/processes.mjs";
import { pipelineFile } from "../../support/projects.ts";
import { IS_FULL_RUN, sandbox } from "../../support/sandbox.ts";
import { serving } from "../../support/serving.ts";

const ROUNDS = Number(process.env.SOAK_ROUNDS ?? 6);
const STEPS = `
  raw: source({ columns: { id: "bigint", at: "timestamp", v: "bigint" }, read: ({ start }) =>
    [{ id: +start, at: start, v: 1 }, { id: start - 3000, at: new Date(start - 3000), v: 2 }] }),
  hung: task({ run: () => new Promise(() => {}), dependsOn: ["raw"] }),
  kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", accountsFor: "raw" }),
  sums: model({ sql: "select count(*) as n, sum(v) as v from {{ interval_rows('kept', by='at') }}" }),
  total: table({ sql: "select sum(v) as v from {{ ref('sums') }}" })`;

test.skipIf(!IS_FULL_RUN || !inject("postgres"))(
  "serve, with a hung task, restarts of the warehouse and kills, ends with the tables of a clean load",
  async () => {
    const [box, clean, postgres, random] = [
      await sandbox(),
      await sandbox("postgres"),
      await startPostgres({ durable: true }),
      seededRandom(1),
    ];
    onTestFinished(() => postgres.stop());
    const warehouse = await newDatabase(postgres.url);
    const startMs = Math.floor(Date.now() / 1000) * 1000;
    const seconds = ROUNDS * 4;
    const [start, end] = [startMs, startMs + seconds * 1000].map((ms) => new Date(ms).toISOString());
    for (const each of [box, clean])
      each.write({ "pipeline.ts": pipelineFile(STEPS, `timetable: every("PT1S"), start: "${start}", end: "${end}"`) });
    for (let round = 0; round < ROUNDS; round++) {
      const server = await serving(box, "--warehouse", warehouse);
      await sleep(random() * 2500);
      if (round % 3 === 1) await postgres.restart();
      await sleep(random() * 2500);
      expect(server.child.exitCode).toBe(null);
      server.child.kill("SIGKILL");
      await server.done;
    }
    const last = await serving(box, "--warehouse", warehouse);
    await until(() => Date.now() > startMs + seconds * 1000, "the end", seconds);
    // The late rows of the first three seconds make an opening interval of `sums`.
    await last.summary(
      ({ steps }) =>
        steps
          .slice(2)
          .map(({ states }) => states.done)
          .join() === `${seconds},${seconds + 1},1`,
    );
    expect((await clean.cli("run", "--no-side-effects")).code).toBe(0);
    for (const table of ["raw", "kept", "sums", "total"]) {
      const rows = (url) => sql(url, `select t::text from ${table} t order by 1`);
      expect(await rows(warehouse)).toEqual(await rows(clean.warehouse));
    }
    // Every key ends at 2, but for those of the last three seconds.
    expect(await sql(warehouse, "select v::integer from total")).toEqual([{ v: 2 * seconds + 3 }]);
  },
);
