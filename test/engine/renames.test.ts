import { existsSync } from "node:fs";
import { external, model, source, view } from "daybook";
import { expect, test } from "vitest";
import { onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

/** An origin that has forgotten all but its latest answer, with a keyed reader and a view. */
function stepsFor(name, origin, options = {}) {
  const read = ({ ds }) => [{ id: Number(ds.at(-1)), tier: origin.tier, asked: ++origin.asked }];
  return {
    [name]: source({ read, columns: { id: "integer", tier: "text", asked: "integer" }, badRows: "reject", ...options }),
    kept: model({ sql: `select id, tier from {{ interval_rows('${name}') }}`, key: "id", accountsFor: name }),
    tiers: view({ sql: `select distinct tier from {{ ref('${name}') }}` }),
  };
}

onEachWarehouse("renaming and dropping", (engine) => {
  async function loaded() {
    const [box, origin] = [await sandbox(engine), { tier: "basic", asked: 0 }];
    await (await box.open(stepsFor("old", origin))).run();
    origin.tier = "gold";
    return { box, origin };
  }

  test("`was` takes over the table, the ledger and the extracts, and nothing is loaded again", async () => {
    const { box, origin } = await loaded();
    const renamed = await box.open(stepsFor("fresh", origin, { was: "old" }));
    expect([(await renamed.plan()).work, (await renamed.status()).orphans, (await renamed.audit()).ok]).toEqual([
      [],
      [],
      true,
    ]);
    expect([(await renamed.diff()).steps, (await renamed.check()).findings]).toEqual([[], []]);
    expect(await renamed.run()).toMatchObject({ work: [], notes: [expect.stringContaining("has taken over")] });
    expect(await values(renamed, "select * from tiers")).toEqual([["basic"]]);
    expect((await renamed.logs({ step: "fresh" })).attempts.map(({ step }) => step)).toEqual([
      "fresh",
      "fresh",
      "fresh",
    ]);
    await expect(renamed.query("select * from old_rejects")).rejects.toThrow();
    expect((await renamed.run({ rebuild: "fresh" })).ok).toBe(true);

    const later = await box.open(stepsFor("fresh", origin), { now: "2024-01-05" });
    expect((await later.run()).ok).toBe(true);
    expect((await later.plan()).work).toEqual([]);
    expect([await values(later, "select tier from kept order by id"), origin.asked]).toEqual([
      [["basic"], ["basic"], ["basic"], ["gold"]],
      4,
    ]);
  });

  test("a rename without `was` is warned of, and can be undone", async () => {
    const { box, origin } = await loaded();
    const mistaken = await box.open(stepsFor("fresh", origin));
    const hint = expect.stringContaining('give it was: "old"');
    expect((await mistaken.check()).findings).toMatchObject([{ rule: "renamed", severity: "warning", message: hint }]);
    expect((await mistaken.plan()).warnings).toEqual([hint]);
    expect((await mistaken.run({ applyChanges: true })).notes).toContainEqual(hint);
    expect((await mistaken.status()).orphans).toEqual([{ pipeline: "p", step: "old", table: "old", rows: 3 }]);
    expect(await values(mistaken, "select distinct tier from kept")).toEqual([["gold"]]);

    const mended = await box.open(stepsFor("fresh", origin, { was: "old" }));
    await expect(mended.run()).rejects.toMatchObject({ code: "rename_clash" });
    expect((await mended.run({ allowLoss: true })).ok).toBe(true);
    expect(await values(mended, "select distinct tier from kept union all select * from tiers")).toEqual([
      ["basic"],
      ["basic"],
    ]);
  });

  test("drop refuses a step that is in the file or is still read, and says what it removed", async () => {
    const { box, origin } = await loaded();
    const edited = await box.open(stepsFor("fresh", origin));
    await expect(edited.drop({ step: "kept" })).rejects.toThrow("still in the pipeline's file");
    await expect(edited.drop({ step: "old" })).rejects.toThrow('still read by "kept", "tiers"');
    await expect(edited.drop({ step: "olf" })).rejects.toMatchObject({ hint: 'Did you mean "old"?' });
    await edited.run({ applyChanges: true });
    expect(await edited.drop({ step: "old" })).toMatchObject({
      tables: [expect.stringMatching(/\.old$/), expect.stringMatching(/\.old_rejects$/)],
      intervals: 3,
      copies: { folder: expect.stringMatching(/^.daybook.extracts.p.old\.dropped-/), removed: false },
    });
    expect([(await edited.status()).orphans, existsSync(box.path(".daybook/extracts/p/old"))]).toEqual([[], false]);

    const emptied = await box.open({ other: source({ read: () => [], columns: { n: "integer" } }) });
    for (const step of ["tiers", "kept", "fresh"]) await emptied.drop({ step, copies: true });
    expect(existsSync(box.path(".daybook/extracts/p/fresh"))).toBe(false);
    await expect(emptied.query("select * from kept")).rejects.toThrow();
  });
});

test("a reader that also prints the name is outdated by a rename", async () => {
  const box = await sandbox();
  const steps = (name, options) => ({
    [name]: stepsFor(name, { tier: "basic", asked: 0 }, options)[name],
    m: model({ sql: `{% for s in ['${name}'] %}select '{{ s }}' as channel from {{ interval_rows(s) }}{% endfor %}` }),
  });
  await (await box.open(steps("web"))).run();
  const renamed = await box.open(steps("site", { was: "web" }));
  await renamed.run({ applyChanges: true });
  expect(await values(renamed, "select distinct channel from m")).toEqual([["site"]]);
});

test("a `was` that is taken back before it has happened leaves the readers outdated", async () => {
  const [box, origin] = [await sandbox(), { tier: "basic", asked: 0 }];
  await (await box.open({ ...stepsFor("old", origin), junk: view({ sql: "select 1 as n" }) })).run();
  origin.tier = "gold";
  await (await box.open(stepsFor("fresh", origin))).run();
  const clashing = await box.open(stepsFor("fresh", origin, { was: "old" }));
  expect((await clashing.diff()).notes).toEqual([expect.stringContaining("has already run under its new name")]);
  await clashing.drop({ step: "junk" });
  const kept = await box.open(stepsFor("fresh", origin));
  await kept.run({ applyChanges: true });
  expect(await values(kept, "select distinct tier from kept")).toEqual([["gold"]]);
});

test("drop leaves a table that is now external, and copies that another step uses", async () => {
  const [box, origin] = [await sandbox(), { tier: "basic", asked: 0 }];
  await (await box.open({ old: stepsFor("old", origin).old })).run();
  await expect((await box.open({ legacy: external({ table: "old" }) })).drop({ step: "old" })).rejects.toThrow(
    'read by "legacy"',
  );
  const { fresh } = stepsFor("fresh", origin, { saveAs: ".daybook/extracts/p/old/{{ ds }}.jsonl" });
  await expect((await box.open({ fresh })).drop({ step: "old", copies: true })).rejects.toThrow("has its files in");
});

test("`was` cannot name a step that is still there", async () => {
  const steps = stepsFor("fresh", {}, { was: "kept" });
  await expect((await sandbox()).open(steps)).rejects.toThrow("another step has that name");
});
