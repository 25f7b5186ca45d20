import { readFileSync } from "node:fs";
import { http, model } from "daybook";
import pg from "pg";
import { describe, expect, inject, test } from "vitest";
import { mirroring, ORDERS } from "../support/mirroring.ts";
import { pipelineFile } from "../support/projects.ts";
import { httpServer, longTest, onEachWarehouse, sandbox, visibleIn } from "../support/sandbox.ts";

describe.skipIf(!inject("postgres"))("with a PostgreSQL origin", () => {
  longTest("a late commit is loaded by a mirror, and found by audit --origin for a window", async () => {
    const origin = await mirroring("duckdb", `${ORDERS}; insert into orders values (1, 'a', '2024-01-01 10:00Z')`);
    const box = await sandbox();
    const window =
      "select * from orders where updated_at >= '{{ data_interval_start }}' and updated_at < '{{ data_interval_end }}'";
    box.write({ "pipeline.ts": pipelineFile(`raw: database(${JSON.stringify({ url: origin.url, sql: window })})`) });
    const slow = new pg.Client(origin.url);
    await slow.connect();
    await slow.query("begin; insert into orders values (2, 'slow', '2024-01-01 23:59:59Z')");
    await Promise.all([origin.run(2), box.cli("run")]);
    expect((await box.cli("audit", "--origin", "--json")).json).toMatchObject({ ok: true, steps: [{ unsaved: 0 }] });
    await slow.query("commit");
    await slow.end();
    await origin.run(3);
    expect(await origin.rows("id")).toBe("1 2");
    const found = await box.cli("audit", "--origin");
    expect([found.code, found.stdout]).toEqual([1, expect.stringContaining("copies lack, for 2024-01-01 (1)")]);
    expect((await box.cli("audit", "--json")).json).toMatchObject({ ok: true, steps: [{ arrived: 1 }] });
  });
});

onEachWarehouse("audit --origin", (engine) => {
  test("counts what an API has now that a copy lacks, and saves nothing", async () => {
    const box = await sandbox(engine);
    let answers = { "2024-01-01": [{ id: 1 }], "2024-01-02": [{ id: 2 }], "2024-01-03": [] };
    const api = await httpServer(({ url }) => answers[url.pathname.slice(1)] ?? { error: "down" });
    const daybook = await box.open({
      raw: http({ url: `${api.url}/{{ ds }}`, saveAs: "saved/{{ ds }}.json.gz", columns: { id: "integer" } }),
      kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", accountsFor: "raw" }),
    });
    await daybook.run();
    const before = readFileSync(box.path("saved/2024-01-01.json.gz"));
    box.remove("saved/2024-01-02.json.gz");
    answers = { "2024-01-01": [{ id: 1 }, { id: 1 }], "2024-01-02": [{ id: 2 }, { id: 5 }, { id: 6 }] };
    expect(await daybook.audit({ origin: true })).toMatchObject({
      ok: false,
      steps: [{ unsaved: 3 }, { unsaved: 0 }],
      problems: [{ message: expect.stringContaining("could not be compared for 2024-01-03") }],
    });
    expect([readFileSync(box.path("saved/2024-01-01.json.gz")), visibleIn(box.path("saved")).length]).toEqual([
      before,
      2,
    ]);
  });
});
