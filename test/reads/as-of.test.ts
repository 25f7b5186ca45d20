import { model } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

onEachWarehouse("a correction under rows_as_of", (engine) => {
  const FILES = { 1: ["a,1,1", "b,1,1"], 2: ["a,2,2", ",1,2"], 3: ["c,1,3", "b,0,3"], 4: ["a,3,4"], 5: [",2,5"] };
  const steps = (keying) => ({
    raw: daySource({ k: "text", version: "integer", v: "integer" }),
    kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "k", ...keying }),
    total: model({ sql: "select sum(v)::integer as v from {{ rows_as_of('kept') }}" }),
  });
  const byVersion = { keep: { highest: "version" } };

  test.each([
    ["a row that stood for two days", byVersion, { 2: ["a,2,20", ",1,2"] }, [2, 3], [2, 23, 26, 10, 13]],
    ["a row with a NULL key", byVersion, { 2: ["a,2,2", ",1,20"] }, [2, 3, 4], [2, 23, 26, 28, 13]],
    ["a row that never stood", byVersion, { 3: ["c,1,3", "b,0,30"] }, [], [2, 5, 8, 10, 13]],
    ["a row that still stands", byVersion, { 3: ["c,1,30", "b,0,3"] }, [3, 4, 5], [2, 5, 35, 37, 40]],
    ["a row that is withdrawn", byVersion, { 2: [",1,2"] }, [2, 3], [2, 4, 7, 10, 13]],
    ["a row that now outranks later ones", byVersion, { 2: ["a,9,2", ",1,2"] }, [2, 3, 4, 5], [2, 5, 8, 8, 11]],
    ["a dump", { snapshot: true }, { 2: ["a,2,20", ",1,2"] }, [2], [2, 22, 6, 4, 5]],
  ])("%s reopens only the days on which it did", async (_, keying, correction, reopened, totals) => {
    const box = await sandbox(engine);
    box.write(days("k,version,v", FILES));
    const daybook = await box.open(steps(keying), { now: "2024-01-06" });
    await daybook.run();
    box.write(days("k,version,v", correction));
    const { work } = await daybook.run();
    expect(brief(work.filter(({ step }) => step === "total"))).toEqual(reopened.map((at) => `total 01-0${at} done`));
    expect((await values(daybook, "select v from total order by _interval_start")).flat()).toEqual(totals);
  });
});
