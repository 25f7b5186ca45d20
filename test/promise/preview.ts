import { deepStrictEqual } from "node:assert";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { nameInFile } from "./build.ts";

/** How many of `some` are left over once each has been matched with an equal one of `others`. */
function unmatched(some, others) {
  const left = [...others];
  return some.filter((text) => !left.includes(text) || !left.splice(left.indexOf(text), 1)).length;
}

function countsBetween(before, after, key) {
  const shared = Object.keys(before[0] ?? {}).filter((name) => name !== "_interval_start" && name in (after[0] ?? {}));
  const texts = (rows, names) => rows.map((row) => JSON.stringify(names.map((name) => row[name])));
  const missing = (some, others, names) => unmatched(texts(some, names), texts(others, names));
  const [added, removed] = [missing(after, before, key ?? shared), missing(before, after, key ?? shared)];
  return {
    added,
    removed,
    changed: key === undefined || before.length === 0 ? 0 : missing(after, before, shared) - added,
  };
}

/** Throws unless `diff` changes nothing, and counts just what `apply` then does to each table. */
export async function checkPreview({ daybook, steps, seed, options: { dir } }, apply) {
  const tables = steps.filter(({ kind, isExternal }) => !/export/i.test(kind) && !isExternal);
  const rowsNow = async () => {
    const all = [];
    for (const step of tables) all.push(await daybook.query(`select * from s${seed}.${nameInFile(step)}`));
    return all;
  };
  const filesNow = () =>
    readdirSync(dir, { recursive: true }).map((name) => `${name} ${statSync(join(dir, name)).ctimeMs}`);
  const inOrder = (all) => all.map((rows) => rows.map((row) => JSON.stringify(row)).sort());
  const [before, files] = [await rowsNow(), filesNow()];
  const report = await daybook.diff();
  deepStrictEqual(
    [report.steps.flatMap(({ error }) => error ?? []), inOrder(await rowsNow()), filesNow()],
    [[], inOrder(before), files],
  );
  await apply();
  const after = await rowsNow();
  for (const [at, step] of tables.entries()) {
    const { added = 0, removed = 0, changed = 0 } = report.steps.find((each) => each.step === nameInFile(step)) ?? {};
    const key = step.kind === "keyed" ? [step.key].flat() : undefined;
    deepStrictEqual(
      { step: step.name, added, removed, changed },
      { step: step.name, ...countsBetween(before[at], after[at], key) },
    );
  }
}
