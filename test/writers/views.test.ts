import { existsSync } from "node:fs";
import { exportFile, model, table, view } from "daybook";
import { expect, inject, test } from "vitest";
import { brief, daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const FILES = days("id,v", { 1: ["1,1"], 2: ["2,2"], 3: ["3,4"] });
const stepsWith = ({ type = "integer", big = "select * from {{ ref('raw') }} where id > 1", schema } = {}) => ({
  raw: daySource({ id: "integer", v: type }, { schema }),
  big: view({ sql: big }),
  top: view({ sql: "select max(v) as v from {{ ref('big') }}", schema: "marts" }),
  copy: table({ sql: "select cast(v as text) as v from {{ ref('top') }}" }),
});
const copyIn = (daybook) => values(daybook, "select * from copy");

onEachWarehouse("a view", (engine) => {
  longTest("is a real one, passes changes on, and is outdated by an edit", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const daybook = await box.open(stepsWith());
    await daybook.run();
    expect(await values(daybook, "select table_type from information_schema.tables where table_name = 'big'")).toEqual([
      ["VIEW"],
    ]);
    box.write(days("id,v", { 2: ["2,8"] }));
    await daybook.run();
    expect([await copyIn(daybook), (await daybook.audit()).ok]).toEqual([[["8"]], true]);
    expect((await daybook.verify({ from: "2024-01-01", to: "2024-01-03" })).ok).toBe(true);

    const edited = await box.open(stepsWith({ big: "select -v as v from {{ ref('raw') }}" }));
    box.write(days("id,v", { 2: ["2,9"] }));
    await edited.run();
    expect([await copyIn(edited), brief((await edited.plan()).work)]).toEqual([[["9"]], ["big - outdated"]]);
    await edited.run({ applyChanges: true });
    expect([await copyIn(edited), await values(edited, "select * from marts.top")]).toEqual([[["-1"]], [[-1]]]);
  });

  test("lets what it reads be widened, retyped and moved", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    await (await box.open(stepsWith())).run();
    for (const change of [{ type: "bigint" }, { type: "text" }, { type: "text", schema: "landing" }]) {
      const daybook = await box.open(stepsWith(change));
      expect((await daybook.run({ applyChanges: true })).work.filter(({ state }) => state !== "done")).toEqual([]);
      expect(await values(daybook, "select cast(v as text) from marts.top")).toEqual([["4"]]);
    }
  });

  test("is made again after another tool drops it, unless it has an edit that is not applied", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    await (await box.open(stepsWith())).run();
    await box.byHand("drop view marts.top; drop view big");
    const daybook = await box.open(stepsWith());
    expect((await daybook.run()).ok).toBe(true);
    expect([await values(daybook, "select * from marts.top"), (await daybook.plan()).work]).toEqual([[[4]], []]);

    await box.byHand("drop view marts.top; drop view big");
    const edited = await box.open(stepsWith({ big: "select -v as v from {{ ref('raw') }}" }));
    await expect(edited.run()).rejects.toMatchObject({ code: "needs_rebuild" });
  });

  test("can become a table, and a view again", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const types = [];
    for (const kind of [view, table, view]) {
      const daybook = await box.open({ ...stepsWith(), big: kind({ sql: "select * from {{ ref('raw') }}" }) });
      expect([
        (await daybook.run({ applyChanges: true })).ok,
        await values(daybook, "select * from marts.top"),
      ]).toEqual([true, [[4]]]);
      types.push(
        ...(await values(daybook, "select table_type from information_schema.tables where table_name like 'big%'")),
      );
    }
    // As a table it has a side table too, for its inputs' changes.
    expect(types).toEqual([["VIEW"], ["BASE TABLE"], ["BASE TABLE"], ["VIEW"]]);
  });
});

test.skipIf(!inject("postgres"))(
  "on PostgreSQL a view keeps its grants, and fails rather than show no rows",
  async () => {
    const box = await sandbox("postgres");
    box.write(FILES);
    await (await box.open(stepsWith())).run();
    await box.byHand("grant select on big to public");
    const retyped = await box.open(stepsWith({ type: "text" }));
    await retyped.run({ applyChanges: true, step: "raw", follow: false });
    await expect(retyped.query("select * from big")).rejects.toThrow(/has yet to make it again/);
    await retyped.run({ applyChanges: true });
    expect(await values(retyped, "select has_table_privilege('public', 'big', 'select'), count(*) from big")).toEqual([
      [true, 2],
    ]);
  },
);

test("a model may read a view only where it could read the view's inputs", async () => {
  const box = await sandbox();
  box.write({ ...FILES, "rate.csv": "r\n2\n" });
  const reading = (name) => ({
    ...stepsWith(),
    rate: table({ path: "rate.csv", columns: { r: "integer" } }),
    twice: view({ sql: "select 2 * r as v from {{ ref('rate') }}" }),
    m: model({ sql: `select a.v * b.v as v from {{ interval_rows('raw') }} a, {{ ref('${name}') }} b` }),
  });
  await expect(box.open(reading("top"))).rejects.toThrow(/ref\('top'\) reads a view of "raw"/);
  const daybook = await box.open(reading("twice"));
  await daybook.run();
  box.write({ "rate.csv": "r\n5\n" });
  await daybook.run();
  expect(await values(daybook, "select sum(v) from m")).toEqual([[70]]);
});

onEachWarehouse("a step's options", (engine) => {
  test("a table that is given another schema keeps its rows, though its files are gone", async () => {
    const box = await sandbox(engine);
    box.write(days("id,v", { 1: ["1,1", "x,1"], 2: ["1,2"], 3: [] }));
    const steps = (schema) => ({
      raw: daySource({ id: "integer", v: "integer" }, { schema, badRows: "reject" }),
      kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", schema }),
    });
    await (await box.open(steps(undefined))).run();
    box.remove("in/2024-01-01.csv");
    const moved = await box.open(steps("landing"));
    expect((await moved.run()).work).toEqual([]);
    expect(
      await values(moved, "select count(*) from landing.raw union all select count(*) from landing.raw_rejects"),
    ).toEqual([[2], [1]]);
    await expect(moved.query("select * from raw")).rejects.toThrow();
    box.write(days("id,v", { 2: ["9,9"] }));
    await moved.run();
    expect(await values(moved, "select v from landing.kept where id = 1")).toEqual([[1]]);
  });

  test("keep may be a list, and a tie shows only what differs", async () => {
    const box = await sandbox(engine);
    const header = "id,ver,seq,same,note";
    box.write(
      days(header, { 1: ["1,2,5,s,x", "1,2,4,s,y", "1,1,0,s,z"], 2: ["1,2,6,s,w"], 3: ["2,1,1,s,p", "2,1,1,s,q"] }),
    );
    const daybook = await box.open({
      raw: daySource({ id: "integer", ver: "integer", seq: "integer", same: "text", note: "text" }),
      kept: model({
        sql: "select * from {{ interval_rows('raw') }}",
        key: "id",
        keep: [{ highest: "ver" }, { lowest: "seq" }],
      }),
    });
    expect((await daybook.run()).work.at(-1).error).toMatch(
      /a key \(id=2\) .* keep: \(note=[pq]\) and \(note=[pq]\)\./,
    );
    expect(await values(daybook, "select note from kept")).toEqual([["y"]]);
  });

  test("an export with a fixed path waits until its tables are complete, and is written again when they change", async () => {
    const box = await sandbox(engine);
    box.write(days("id,v", { 1: ["1,1"], 3: ["3,4"] }));
    const sql = "select sum(v) as v from {{ ref('raw') }}";
    const daybook = await box.open({
      raw: daySource({ id: "integer", v: "integer" }),
      whole: exportFile({ sql, path: "whole.csv" }),
      so_far: exportFile({ sql, path: "so-far.csv", complete: false }),
    });
    expect(brief((await daybook.run()).work).slice(-2)).toEqual(["whole - blocked", "so_far - done"]);
    expect([box.read("so-far.csv"), existsSync(box.path("whole.csv"))]).toEqual(["v\n5\n", false]);
    box.write(days("id,v", { 2: ["2,2"] }));
    await daybook.run();
    expect([box.read("so-far.csv"), box.read("whole.csv"), (await daybook.run()).work]).toEqual([
      "v\n7\n",
      "v\n7\n",
      [],
    ]);
    box.write({ "whole.csv": "edited" });
    expect((await daybook.audit()).problems[0].message).toContain("daybook run --rebuild whole");
    await daybook.run({ rebuild: "whole" });
    expect(box.read("whole.csv")).toBe("v\n7\n");
  });
});
