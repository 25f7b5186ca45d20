// What an erasure meets after edits: places that no current interval covers.

import { exportFile, files, mirror, model, source } from "daybook";
import { expect, test } from "vitest";
import { dayOf, errorsOf } from "../support/mirroring.ts";
import { daySource, days, sandbox, values } from "../support/sandbox.ts";
import { placesWith } from "../support/traces.ts";

const COLUMNS = { id: "integer", name: "text" };
const OWN = { personal: { customer: "id" } };
const ROWS = [
  { id: 41, name: "Bob" },
  { id: 42, name: "Annabel" },
];
const ERASE = { people: { customer: 42 }, yes: true };
const api = (options = {}) => source({ read: () => ROWS, columns: COLUMNS, ...OWN, ...options });
const exported = (path) => exportFile({ sql: "select * from {{ interval_rows('t') }}", path });

async function afterEdit(before, after = before, options = {}) {
  const box = await sandbox();
  box.write(days("id,name", { 1: ["41,Bob", "42,Annabel"], 2: ["41,Bob"], 3: ["41,Bob"] }));
  expect(errorsOf(await (await box.open(before)).run())).toEqual([]);
  const daybook = await box.open(after);
  if (options !== null) expect(errorsOf(await daybook.run({ applyChanges: true, ...options }))).toEqual([]);
  return { box, daybook };
}

test("a rename that is not applied yet is made first", async () => {
  const { daybook } = await afterEdit({ t: api() }, { u: api({ was: "t" }) }, null);
  expect((await daybook.erase(ERASE)).ok).toBe(true);
  expect(await values(daybook, "select distinct id from u")).toEqual([[41]]);
});

test.each([
  [
    "an export's earlier path",
    { e: exported("old/{{ ds }}.csv") },
    { e: exported("new/{{ ds }}.csv") },
    ["old/2024-01-01.csv"],
  ],
  ["an export that has left the file", { e: exported("old/{{ ds }}.csv") }, {}, ["old/2024-01-01.csv"]],
  [
    "a step that has left the file",
    { m: model({ sql: "select * from {{ interval_rows('t') }}" }) },
    {},
    ['"m", whose step is not in the file'],
  ],
])("%s is searched for a number too", async (_, before, after, places) => {
  const t = daySource(COLUMNS, OWN);
  const { daybook } = await afterEdit({ t, ...before }, { t, ...after });
  expect(await daybook.erase(ERASE)).toMatchObject({
    ok: false,
    left: places.map((each) => expect.stringContaining(each)),
  });
});

test("so is an export of rows that have expired, until it is removed", async () => {
  const { box, daybook } = await afterEdit({
    t: daySource(COLUMNS, { ...OWN, expire: "P1D" }),
    e: exported("out/{{ ds }}.csv"),
  });
  expect((await daybook.erase(ERASE)).left).toEqual([
    expect.stringContaining("out/2024-01-01.csv, which cannot be written again"),
  ]);
  box.remove("out/2024-01-01.csv");
  expect((await daybook.erase(ERASE)).ok).toBe(true);
});

test("a sealed model with the identifier's column is reported until it has `personal`", async () => {
  const steps = (own) => ({
    t: daySource(COLUMNS, OWN),
    m: model({ sql: "select id as customer_id from {{ interval_rows('t') }}", freeze: "P1D", ...own }),
  });
  const { box, daybook } = await afterEdit(steps());
  expect((await daybook.erase(ERASE)).left).toEqual([expect.stringContaining('the sealed rows of "m"')]);
  const mended = await box.open(steps({ personal: { customer: "customer_id" } }));
  expect([(await mended.erase(ERASE)).ok, await values(mended, "select distinct customer_id from m")]).toEqual([
    true,
    [[41]],
  ]);
});

test("extracts from before a later `start` lose the person", async () => {
  const { box, daybook } = await afterEdit(
    { t: api() },
    { t: api({ start: "2024-01-03" }) },
    { rebuild: "t", allowLoss: true },
  );
  expect((await daybook.erase(ERASE)).ok).toBe(true);
  expect(await placesWith(box, "Annabel")).toEqual([]);
});

test("a source that only depends on the person's rows keeps its answers", async () => {
  let stock = 10;
  const { box, daybook } = await afterEdit({
    t: daySource(COLUMNS, OWN),
    s: source({ dependsOn: ["t"], read: () => [{ stock }], columns: { stock: "integer" } }),
  });
  stock = 0;
  expect((await daybook.erase(ERASE)).ok).toBe(true);
  await daybook.run();
  expect(await values(daybook, "select stock from s")).toEqual([[10], [10], [10]]);
  box.write(days("id,name", { 1: ["41,Bob", "43,Cy"] }));
  await daybook.run();
  expect(await values(daybook, "select stock from s order by 1")).toEqual([[0], [10], [10]]);
});

test.each([
  ["beside a nested column that stays", { id: 42, name: "Ann", c: { country: "FR", phone: "Annabel" } }],
  ["of a row that has nothing to blank", { id: 42, name: null, c: { country: "FR" }, nick: "Annabel" }],
])("`blank` takes the undeclared fields %s", async (_, row) => {
  const { box, daybook } = await afterEdit({
    t: api({
      read: () => [row],
      columns: { ...COLUMNS, country: { type: "text", from: "c.country" } },
      blank: ["name"],
    }),
  });
  expect((await daybook.erase(ERASE)).ok).toBe(true);
  expect([await placesWith(box, "Annabel"), await values(daybook, "select distinct id, name, country from t")]).toEqual(
    [[], [[42, null, "FR"]]],
  );
});

test("an extract in which only their row had a field still loads", async () => {
  const { daybook } = await afterEdit({ t: api({ read: () => [{ id: 41 }, ROWS[1]] }) });
  expect((await daybook.erase(ERASE)).ok).toBe(true);
  expect(errorsOf(await daybook.run({ rebuild: "t" }))).toEqual([]);
  expect(await values(daybook, "select distinct id, name from t")).toEqual([[41, null]]);
});

test("to blank more is refused where the identifier is blanked already", async () => {
  const { box, daybook } = await afterEdit({ t: api({ blank: ["id"] }) });
  await daybook.erase(ERASE);
  await expect((await box.open({ t: api({ blank: ["id", "name"] }) })).run()).rejects.toMatchObject({ code: "erased" });
});

test("a number with leading zeros is refused, as it would match nothing", async () => {
  const { daybook } = await afterEdit({ t: api() });
  await expect(daybook.erase({ people: { customer: "0042" }, yes: true })).rejects.toMatchObject({
    code: "bad_option",
  });
});

test("with `blank` on its source, a sealed model that keeps the blanked column is reported", async () => {
  const { daybook } = await afterEdit({
    t: daySource(COLUMNS, { ...OWN, blank: ["name"] }),
    m: model({ sql: "select * from {{ interval_rows('t') }}", freeze: "P1D" }),
  });
  expect((await daybook.erase(ERASE)).left).toEqual([expect.stringContaining('the sealed rows of "m"')]);
});

test("a reject is matched by its number's value, however it is spelt", async () => {
  const box = await sandbox();
  box.write(days("id,age", { 1: ["042,n/a", "41,n/a", "41,1"], 2: ["42.0,n/a", "41,1"], 3: ["41,1"] }));
  const daybook = await box.open({
    t: daySource({ id: "integer", age: "integer" }, { personal: { customer: "id + 0" }, badRows: "reject" }),
  });
  await daybook.run();
  expect((await daybook.erase(ERASE)).steps).toMatchObject([{ removed: 2 }]);
  expect(await values(daybook, "select line from t_rejects")).toEqual([[3]]);
});

test("deliveries that differed only in the person's row are no copies of each other", async () => {
  const box = await sandbox();
  const t = files({
    path: "in/x.csv",
    byArrival: true,
    reusedNames: "delivery",
    copies: "once",
    columns: COLUMNS,
    ...OWN,
  });
  for (const [day, name] of [
    [2, "Ann"],
    [3, "Annabel"],
  ]) {
    box.write({ "in/x.csv": `id,name\n42,${name}\n41,Bob\n` });
    await (await box.open({ t }, { now: dayOf(day) })).run();
  }
  const daybook = await box.open({ t }, { now: dayOf(3) });
  expect((await daybook.erase(ERASE)).ok).toBe(true);
  expect((await daybook.run({ rebuild: "t" })).ok).toBe(true);
  expect(await values(daybook, "select id from t")).toEqual([[41], [41]]);
});

test.each([[{}], [{ blank: ["full_name"] }]])(
  "a mirror's versions from before its columns were renamed are erased, with %o",
  async (own) => {
    const box = await sandbox();
    const stepOf = (customer, name, more) =>
      mirror({
        key: "id",
        columns: { id: "integer", [customer]: "integer", [name]: "text" },
        personal: { customer },
        ...more,
        read: () => ROWS.map((row, id) => ({ id, [customer]: row.id, [name]: row.name })),
      });
    const first = await box.open({ t: stepOf("cust", "name") }, { now: dayOf(2) });
    await first.run();
    await first.close();
    const daybook = await box.open({ t: stepOf("customer_id", "full_name", own) }, { now: dayOf(3) });
    expect(errorsOf(await daybook.run({ applyChanges: true }))).toEqual([]);
    expect((await daybook.erase(ERASE)).ok).toBe(true);
    await daybook.close();
    expect([await placesWith(box, "Annabel"), (await placesWith(box, "Bob")).length > 0]).toEqual([[], true]);
  },
);

test("another file's pipeline does not take the list for its own", async () => {
  const { box, daybook } = await afterEdit({ t: api() });
  await daybook.erase(ERASE);
  const other = (own) => box.open({ u: api(own) }, { name: "other", start: "2024-01-03" });
  await expect((await other()).run()).rejects.toMatchObject({ code: "erased" });
  const following = await other({ silence: ["erased-list"] });
  await following.run();
  expect(await values(following, "select id from u")).toEqual([[41]]);
});

test("rows that were sealed before their identifier's column was added are reported", async () => {
  const steps = (list, own) => ({
    t: daySource(COLUMNS, OWN),
    m: model({ sql: `select ${list} from {{ interval_rows('t') }}`, freeze: "P1D", ...own }),
  });
  const { daybook } = await afterEdit(steps("name"), steps("name, id", OWN));
  expect((await daybook.erase(ERASE)).left).toEqual([expect.stringContaining("cannot be matched")]);
});

test("a text identifier that `blank` keeps beside one that it takes is no trace", async () => {
  const read = () => [{ id: "cus_A2", name: "Annabel" }];
  const { daybook } = await afterEdit({
    t: api({
      read,
      columns: { id: "text", name: "text" },
      personal: { customer: "id", name: "name" },
      blank: ["name"],
    }),
  });
  expect((await daybook.erase({ people: { customer: "cus_A2", name: "Annabel" }, yes: true })).left).toEqual([]);
  expect(await values(daybook, "select distinct id, name from t")).toEqual([["cus_A2", null]]);
});

test("two identifiers on one line are refused", async () => {
  const { box, daybook } = await afterEdit({ t: api() });
  box.write({ "people.txt": "customer=41 customer=42\n" });
  await expect(daybook.erase({ fromFile: box.path("people.txt") })).rejects.toMatchObject({ code: "bad_option" });
});

test("a sealed model does not lose rows unasked that its source only blanks", async () => {
  const steps = (own) => ({
    t: daySource(COLUMNS, { ...OWN, blank: ["name"] }),
    m: model({ sql: "select * from {{ interval_rows('t') }}", freeze: "P1D", ...own }),
  });
  const { box, daybook } = await afterEdit(steps());
  await daybook.erase(ERASE);
  await expect((await box.open(steps(OWN))).run()).rejects.toMatchObject({ code: "erased" });
  const mended = await box.open(steps({ ...OWN, blank: ["name"] }));
  await mended.run();
  expect(await values(mended, "select name from m where id = 42")).toEqual([[null]]);
});
