import { cpSync, existsSync, readFileSync } from "node:fs";
import * as exported from "daybook";
import { expect, inject, test } from "vitest";
import "../../src/kinds/all.ts";
import { KINDS } from "../../src/kinds/kind.ts";
import { sql } from "../support/processes.mjs";
import { daySource, httpServer, IS_FULL_RUN, onEachWarehouse, sandbox, visibleIn } from "../support/sandbox.ts";
import { BASES, DEFAULT_INPUT, editOf, hasOwnEdit, ORIGIN } from "./edits.ts";

const daybook = { ...exported };
const OPTIONS = [...KINDS].flatMap(([kind, { options }]) =>
  Object.keys(options.def.shape).map((option) => ({ kind, option })),
);
const PLAYED = OPTIONS.filter(({ kind, option }) => !editOf(kind, option)?.isTestedApart);
const RAW = "create schema raw; create table raw.one as select 1 as id; create table raw.two as select 2 as id";
const ACTS_OUTSIDE = ["exportFile", "task", "shell", "sync"];

test("each option of each kind has an edit", () => {
  expect(OPTIONS.filter(({ kind, option }) => !(BASES[kind] && editOf(kind, option)))).toEqual([]);
});

/** Serves the files of a folder, in capitals if the request asks in any way. */
function apiOf(box) {
  return httpServer(({ url, method, headers, body }, response) => {
    const bytes = readFileSync(box.path(url.pathname));
    const isUpper = url.search === "?upper" || headers["x-case"] || (body ? body === "upper" : method === "POST");
    response.end(isUpper ? bytes.toString().replaceAll(",b,", ",B,") : bytes);
  });
}

async function projectOf(engine, kind, edit) {
  const box = await sandbox(engine);
  const { content, ending } = { ...DEFAULT_INPUT, ...edit };
  box.write(Object.fromEntries([1, 2, 3].map((day) => [`in/2024-01-0${day}.${ending}`, content(day)])));
  box.write(Object.fromEntries([1, 2, 3].map((day) => [`base/2024-01-0${day}.csv`, DEFAULT_INPUT.content(day)])));
  box.write(edit.files ?? {});
  if (kind === "external") {
    await (await box.open({ base: daybook.task({ run() {} }) }, { name: "first" })).run();
    await box.byHand(RAW);
  }
  return box;
}

function stepsOf(kind, options) {
  return {
    base: daySource({ id: "integer", v: "text", seen: "timestamp" }, { path: "base/{{ ds }}.csv" }),
    s: daybook[kind](options),
    ...(!ACTS_OUTSIDE.includes(kind) && {
      reader: daybook.table({ sql: "select * from {{ ref('s') }}", overRetained: true }),
    }),
  };
}

async function resultOf(box, opened, kind) {
  if (!ACTS_OUTSIDE.includes(kind))
    return (await opened.query("select * from reader")).map((row) => JSON.stringify(row)).sort();
  const names = existsSync(box.path("out")) ? visibleIn(box.path("out")) : [];
  return names.map((name) => JSON.stringify([name, box.read(`out/${name}`)]));
}

const without = (rows, others) => {
  const left = [...others];
  return rows.filter((row) => !left.includes(row) || !left.splice(left.indexOf(row), 1));
};

async function playEdit(engine, kind, option) {
  const edit = editOf(kind, option);
  const [box, fresh] = [await projectOf(engine, kind, edit), await projectOf(engine, kind, edit)];
  const origin = ["database", "mirror"].includes(kind) && (await sandbox("postgres")).warehouse;
  if (origin) await sql(origin, ORIGIN);
  const where = { ...DEFAULT_INPUT, ...edit, origin, api: ["http", "mirror"].includes(kind) && (await apiOf(box)).url };
  const was = { ...BASES[kind](where), ...(typeof edit.was === "function" ? edit.was(where) : edit.was) };
  const now = { ...was, ...(typeof edit.now === "function" ? edit.now(where) : edit.now) };
  const errorsOf = ({ work }) => work.flatMap(({ error }) => error ?? []);

  const first = await box.open(stepsOf(kind, was));
  expect(errorsOf(await first.run())).toEqual([]);
  const before = await resultOf(box, first, kind);
  await first.close();
  // The chain is a mirror's input.
  if (kind === "mirror")
    cpSync(box.path(".daybook/extracts/p/s"), fresh.path(".daybook/extracts/p/s"), { recursive: true });

  const clean = await fresh
    .open(stepsOf(kind, now))
    .catch((error) => (edit.mayBeRefused ? undefined : Promise.reject(error)));
  if (clean === undefined) return expect(box.open(stepsOf(kind, now))).rejects.toMatchObject({ exitCode: 2 });
  const cleanRun = await clean.run();
  const edited = await box.open(stepsOf(kind, now));
  // A plain run may load intervals that are new, and leaves the rest as they are.
  await edited.run().catch((error) => expect(error.code).toBe("needs_rebuild"));
  const waiting = await resultOf(box, edited, kind);
  if (kind !== "external") expect(without(before, waiting)).toEqual([]);
  const diff = await edited.diff();
  const applied = await edited.run({ applyChanges: true, ...edit.flags });
  if (!cleanRun.ok && edit.mayBeRefused) return expect(applied.ok).toBe(false);
  expect([errorsOf(cleanRun), errorsOf(applied), applied.ok]).toEqual([[], [], true]);

  const [after, expected] = [await resultOf(box, edited, kind), await resultOf(fresh, clean, kind)];
  if (edit.moves) expect(expected).not.toEqual(before);
  // No file of an earlier definition is removed.
  if (ACTS_OUTSIDE.includes(kind)) return expect(after).toEqual(expect.arrayContaining(expected));
  expect(after).toEqual(expected);
  if (option !== "refresh") expect((await edited.plan()).work).toEqual([]);

  const told = diff.steps.find(({ step }) => step === "reader");
  const [added, removed] = [without(after, waiting).length, without(waiting, after).length];
  if (edit.flags) expect(diff.ok).toBe(false);
  else if (option === "forEach") expect(String(diff.notes)).toContain("items that it would ask for were not judged");
  else if (diff.steps.some(({ unbuilt }) => unbuilt > 0)) expect(edit.isUnforeseen || added + removed === 0).toBe(true);
  else if (told?.columns.retyped.length + told?.columns.added.length > 0) expect(added).toBeGreaterThan(0);
  else expect([told?.added ?? 0, told?.removed ?? 0]).toEqual([added, removed]);
}

onEachWarehouse("an edit that is applied gives a clean rebuild, which diff foretold", (engine) => {
  // A shared option has one implementation, so the full run tries it on every fourth kind.
  const every = { duckdb: IS_FULL_RUN ? 4 : 41, postgres: IS_FULL_RUN ? 17 : 97 }[engine];
  const isDrawn = ({ kind, option }, at) =>
    process.env.DAYBOOK_TEST_EVERY_OPTION ||
    at % every === 0 ||
    (IS_FULL_RUN && engine === "duckdb" && (kind === "files" || hasOwnEdit(kind, option)));
  const drawn = PLAYED.filter(isDrawn).filter(
    ({ kind }) => inject("postgres") || !["database", "mirror"].includes(kind),
  );
  test.each(drawn)("$option of $kind", ({ kind, option }) => playEdit(engine, kind, option));
});
