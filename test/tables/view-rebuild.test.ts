import { view } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, onEachWarehouse, sandbox } from "../support/sandbox.ts";

onEachWarehouse("a view", (engine) => {
  test("is rebuilt in the run that takes a column from its input", async () => {
    const box = await sandbox(engine);
    box.write(days("id,w", { 1: ["1,1"], 2: ["2,2"], 3: ["3,3"] }));
    const staged = view({ sql: "with s as (select * from {{ ref('raw') }} t) select id from s" });
    await (await box.open({ raw: daySource({ id: "integer", w: "integer" }), staged })).run();
    const edited = await box.open({ raw: daySource({ id: "integer" }), staged });
    expect((await edited.run({ applyChanges: true, rebuild: "staged" })).ok).toBe(true);
    expect(await edited.query("select sum(id)::integer as n from staged")).toEqual([{ n: 6 }]);
  });
});
