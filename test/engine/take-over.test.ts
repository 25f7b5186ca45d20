// A source takes the place of an `external` table, whose readers stay as they are.
import { external, mirror, table, view } from "daybook";
import { expect, inject, test } from "vitest";
import { daySource, days, sandbox, values } from "../support/sandbox.ts";

const problemsOf = ({ work }) => work.flatMap(({ error }) => error ?? []);

test("readers keep their rows until the source has some", async () => {
  const box = await sandbox();
  await (await box.open({ one: table({ sql: "select 1 as v" }) })).run();
  await box.byHand("create schema raw; create table raw.o as select 1 as id");
  const readers = {
    near: view({ sql: "select * from {{ ref('o') }}" }),
    far: view({ sql: "select * from {{ ref('near') }}" }),
    copy: table({ sql: "select * from {{ ref('far') }}" }),
  };
  const open = (o, now = "2024-01-01T12:00Z") => box.open({ o, ...readers }, { now });
  await (await open(external({ table: "raw.o" }))).run();
  box.write(days("id", { 1: ["2"] }));
  const early = await open(daySource({ id: "integer" }));
  expect(problemsOf(await early.run({ applyChanges: true }))).toEqual([expect.stringContaining("earlier `start`")]);
  expect(await values(early, "select id from copy")).toEqual([[1]]);
  const later = await open(daySource({ id: "integer" }), "2024-01-02");
  expect(problemsOf(await later.run({ applyChanges: true }))).toEqual([]);
  expect(await values(later, "select id from copy")).toEqual([[2]]);
});

test.skipIf(!inject("postgres")).each([
  ["t timestamp", "'2024-01-01 02:00'", "t at time zone 'UTC' at time zone 'Asia/Tokyo'", "is now an instant"],
  ["t timestamp", "'2024-01-01 02:00'", "t::date", undefined],
  ["t char(4)", "'ab'", "t = 'ab'", "rtrim(t)"],
  ["t char(2)", "'ab'", "t = 'ab'", undefined],
])("a mirror of %s with %s, read as %s, is refused only if that changes", async (column, value, read, why) => {
  const box = await sandbox("postgres");
  await box.byHand(
    `create schema raw; create table raw.o (id int primary key, ${column}); insert into raw.o values (1, ${value})`,
  );
  const open = (o) => box.open({ o, seen: table({ sql: `select (${read})::text as v from {{ ref('o') }} o` }) });
  const before = await open(external({ table: "raw.o" }));
  await before.run();
  const rows = await values(before, "select v from seen");
  const after = await open(mirror({ url: box.warehouse, table: "raw.o" }));
  expect(problemsOf(await after.run({ applyChanges: true }))).toEqual(why ? [expect.stringContaining(why)] : []);
  expect(await values(after, "select v from seen")).toEqual(rows);
});
