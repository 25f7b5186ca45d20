// With `byArrival`, a name that comes again.
import { readdirSync } from "node:fs";
import { files, model } from "daybook";
import { expect, test } from "vitest";
import { seededRandom } from "../../src/collections.ts";
import { IS_FULL_RUN, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const csv = (...ids) => `id\n${ids.map((id) => `${id}\n`).join("")}`;
const EXTRACTS = ".daybook/extracts/p/t/arrivals/files";

/** Opens the pipeline on a day of January, by default in the folder's own warehouse. */
function openOn(box, day, reusedNames, into = box) {
  const steps = {
    t: files({
      path: "drop/*.csv",
      byArrival: true,
      reusedNames,
      columns: { id: "integer", file: { type: "text", from: "$file" } },
    }),
    n: model({ sql: "select count(*) as n from {{ interval_rows('t') }}" }),
  };
  const now = new Date(Date.UTC(2024, 0, day, 1));
  return into.openSource({ name: "p", timetable: "@daily", start: "2024-01-01", steps }, { dir: box.dir, now });
}
const idsIn = async (daybook) => (await values(daybook, "select id from t order by 1")).flat();

onEachWarehouse("a reused name", (engine) => {
  test("fails, even in a rebuild, unless its bytes are the same", async () => {
    const box = await sandbox(engine);
    box.write({ "drop/export.csv": csv(1, 2) });
    await (await openOn(box, 2)).run();
    box.write({ "drop/export.csv": csv(1, 2) });
    expect((await (await openOn(box, 3)).run()).ok).toBe(true);
    box.write({ "drop/export.csv": csv(3) });
    const unsaid = await openOn(box, 4);
    for (const options of [{}, { rebuild: ["t"] }])
      expect([(await unsaid.run(options)).work[0].error, await idsIn(unsaid)]).toEqual([
        expect.stringMatching(/drop\/export.csv came again.*reusedNames/),
        [1, 2],
      ]);
  });

  test.each([
    ["delivery", [1, 2, 3]],
    ["correction", [3]],
  ])("loads once it is said to be a %s", async (reusedNames, ids) => {
    const box = await sandbox(engine);
    box.write({ "drop/export.csv": csv(1, 2) });
    await (await openOn(box, 2)).run();
    box.write({ "drop/export.csv": csv(3) });
    await (await openOn(box, 4)).run();
    const said = await openOn(box, 4, reusedNames);
    expect([(await said.run()).ok, await idsIn(said)]).toEqual([true, ids]);
  });

  test.each([undefined, "correction", "delivery"])(
    "that grew and was then rotated gives each row once, with reusedNames %s",
    async (reusedNames) => {
      const box = await sandbox(engine);
      box.write({ "drop/export.csv": csv(1, 2) });
      await (await openOn(box, 2, reusedNames)).run();
      box.write({ "drop/export.1.csv": csv(1, 2, 3), "drop/export.csv": csv(4) });
      const later = await openOn(box, 3, reusedNames);
      const errors = (await later.run()).work.flatMap(({ error }) => error ?? []);
      expect([errors, await idsIn(later)]).toEqual([[], [1, 2, 3, 4]]);
    },
  );

  longTest("any history of deliveries, crashes and moves keeps every one, as a clean rebuild does", async () => {
    for (let seed = 0; seed < (IS_FULL_RUN ? 6 : 2); seed++) {
      const random = seededRandom(seed);
      const pick = (...choices) => choices[Math.floor(random() * choices.length)];
      const [box, delivered, present] = [await sandbox(engine), [], new Map()];
      box.write({ "drop/.keep": "" });
      let day = 2;
      for (let turn = 0; turn < 8; turn++) {
        const [name, move] = [`drop/${pick("a", "b")}.csv`, pick("new", "new", "new", "grow", "touch", "remove")];
        const before = present.get(name) ?? [];
        const ids = move === "touch" ? before : [...(move === "grow" ? before : []), delivered.length];
        if (move === "remove" && present.delete(name)) box.remove(name);
        else if (move !== "remove" && ids.length > 0) {
          if (move !== "touch") delivered.push(delivered.length);
          present.set(name, ids);
          box.write({ [name]: csv(...ids) });
        }
        day += pick(0, 1, 2);
        const daybook = await openOn(box, day, "delivery");
        await daybook.run({ signal: AbortSignal.timeout(pick(1, 20, 60)), order: "newest" }).catch(() => undefined);
        await daybook.run({ step: pick("t", undefined) });
        await daybook.close();
      }
      const tables = [];
      for (const into of [box, await sandbox(engine)]) {
        const daybook = await openOn(box, day, "delivery", into);
        expect([(await daybook.run()).ok, (await daybook.audit()).ok, await idsIn(daybook)], `seed ${seed}`).toEqual([
          true,
          true,
          delivered,
        ]);
        tables.push([
          await daybook.query("select * from t order by id"),
          await daybook.query("select * from n order by 2"),
        ]);
      }
      expect(tables[0]).toEqual(tables[1]);
    }
  });
});

test("a bad delivery says where it is kept, and the others load once it is mended there", async () => {
  const box = await sandbox();
  for (const [day, id] of [
    [2, 1],
    [3, "x"],
    [4, 3],
  ]) {
    box.write({ "drop/a.csv": csv(id) });
    await (await openOn(box, day, "delivery")).run();
  }
  const daybook = await openOn(box, 4, "delivery");
  const bad = readdirSync(box.path(EXTRACTS)).find((name) => box.read(`${EXTRACTS}/${name}`).includes("x"));
  expect((await daybook.run()).work[0].error).toMatch(new RegExp(`^drop/a#2.csv, line 2.*kept as ${EXTRACTS}/${bad}`));
  box.write({ [`${EXTRACTS}/${bad}`]: csv(2) });
  expect([(await daybook.run()).ok, await values(daybook, "select id, file from t order by 1")]).toEqual([
    true,
    [
      [1, "drop/a.csv"],
      [2, "drop/a#2.csv"],
      [3, "drop/a#3.csv"],
    ],
  ]);
});

test("a fresh warehouse that lacks one of an interval's arrivals fails until the loss is allowed", async () => {
  const box = await sandbox();
  box.write({ "drop/a.csv": csv(1), "drop/b.csv": csv(2) });
  await (await openOn(box, 2)).run();
  box.remove("drop/b.csv");
  const fresh = await openOn(box, 2, undefined, await sandbox());
  for (const _ of [1, 2])
    expect((await fresh.run()).work[0].error).toMatch(/drop\/b.csv arrived for it too.*--allow-loss/);
  expect([(await fresh.run({ allowLoss: true })).ok, await idsIn(fresh)]).toEqual([true, [1]]);
});
