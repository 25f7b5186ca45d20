import { readFileSync, statSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { files, http, mirror, model, source, table } from "daybook";
import { expect, test } from "vitest";
import { dayOf, errorsOf } from "../support/mirroring.ts";
import { pipelineFile } from "../support/projects.ts";
import { daySource, days, httpServer, onEachWarehouse, sandbox, values, visibleIn } from "../support/sandbox.ts";
import { placesWith } from "../support/traces.ts";

const ANN = "ann@x.test";
const ERASE_ANN = { people: { email: ANN }, yes: true };
const PERSONAL = { personal: { email: "lower(email)", customer: "id" } };
const COLUMNS = { id: "integer", email: "text", note: "text" };
const ROWS = "select id, email, note from t order by 1";

async function loaded(options = {}, steps = {}, engine = "duckdb") {
  const box = await sandbox(engine);
  box.write(days("id,email,note", { 1: ["1,Ann@X.test,a", "2,bob@x.test,b"], 2: [`3,jo${ANN},c`], 3: [`1,${ANN},d`] }));
  const open = (own = {}, others = steps) =>
    box.open({ t: daySource(COLUMNS, { ...PERSONAL, ...options, ...own }), ...others });
  const daybook = await open();
  expect(errorsOf(await daybook.run())).toEqual([]);
  return { box, open, daybook };
}

onEachWarehouse("erase", (engine) => {
  test("it reaches rows whose files are gone, and leaves a longer address alone", async () => {
    const { box, daybook } = await loaded(
      {},
      { n: table({ sql: "select count(*) as n from {{ ref('t') }}" }) },
      engine,
    );
    box.remove("in/2024-01-01.csv");
    expect(await daybook.erase(ERASE_ANN)).toMatchObject({
      ok: true,
      steps: [{ step: "t", removed: 2, blanked: 0 }],
      outside: expect.arrayContaining(["in/2024-01-03.csv"]),
    });
    expect(await values(daybook, "select id from t union all select n from n order by 1")).toEqual([[2], [2], [3]]);
    expect(await daybook.audit()).toMatchObject({ ok: true, steps: [{ erased: 1, lost: 0 }] });
  });

  test("with `blank` the rows stay, in a rebuild too", async () => {
    const { daybook } = await loaded({ blank: ["email", "note"] }, {}, engine);
    expect((await daybook.erase({ people: { customer: 1 }, yes: true })).steps).toMatchObject([
      { removed: 0, blanked: 2 },
    ]);
    const rows = [
      [1, null, null],
      [1, null, null],
      [2, "bob@x.test", "b"],
      [3, `jo${ANN}`, "c"],
    ];
    expect([await values(daybook, ROWS), (await daybook.audit()).ok]).toEqual([rows, true]);
    await daybook.run({ rebuild: "t" });
    expect(await values(daybook, ROWS)).toEqual(rows);
  });

  test.each([
    [undefined, ["1 bob 01 02", "1 bob 03 now", "3 cy 01 now"]],
    [["email"], ["1 bob 01 02", "1 null 02 03", "1 bob 03 now", "2 null 01 now", "3 cy 01 now"]],
  ])("a mirror's key that was hers for a time keeps its other versions, with blank %j", async (blank, expected) => {
    const box = await sandbox(engine);
    let rows = [];
    const steps = {
      t: mirror({
        key: "id",
        columns: { id: "integer", email: "text" },
        read: () => rows,
        personal: { email: "email" },
        blank,
      }),
      past: table({ sql: "select * from {{ versions('t') }}" }),
    };
    const run = async (day, first, flags) => {
      rows = [first, ANN, "cy"].map((email, at) => ({ id: at + 1, email }));
      const daybook = await box.open(steps, { now: dayOf(day) });
      expect(errorsOf(await daybook.run(flags))).toEqual([]);
      return daybook;
    };
    const history = async (daybook) =>
      (await values(daybook, "select id, email, _valid_from, _valid_to from past order by 1, 3")).map(
        ([id, email, from, to]) => `${id} ${email} ${from.slice(8, 10)} ${to?.slice(8, 10) ?? "now"}`,
      );
    await run(2, "bob");
    await run(3, ANN);
    const daybook = await run(4, "bob");
    expect(await daybook.erase(ERASE_ANN)).toMatchObject({ ok: true });
    expect(await history(daybook)).toEqual(expected);
    expect(await history(await run(5, "bob"))).toEqual(expected);
    expect(await history(await run(5, "bob", { rebuild: "t" }))).toEqual(expected);
  });
});

const BOB_JSON = '{ "id": 2, "email": "bob@x.test", "note": "b", "big": 12345678901234567890.10 }';
const ANN_JSON = `{"id":1,"email":"${ANN}","note":"a","phone":"555-0100"}`;
const CSV = `id,email,note,phone\r\n1,${ANN},"two\r\nlines",555-0100\r\n2 ,"bob@x.test",b,\r\n`;

test.each(
  [
    ["JSON", { rowsPath: "data" }, `{"data": [${ANN_JSON},\n ${BOB_JSON}], "for": "${ANN}"}`, BOB_JSON],
    ["JSON Lines", { format: "jsonl" }, `${ANN_JSON}\n${BOB_JSON}\n`, BOB_JSON],
    ["packed JSON", { saveAs: ".daybook/extracts/p/t/{{ ds }}.json.gz" }, `[${ANN_JSON},${BOB_JSON}]`, BOB_JSON],
    ["CSV", { format: "csv" }, CSV, '2 ,"bob@x.test",b,\r\n'],
    ["CSV in UTF-16", { format: "csv", encoding: "utf-16le" }, Buffer.from(CSV, "utf16le"), '2 ,"bob@x.test",b,\r\n'],
    ["Parquet", { format: "parquet" }, undefined, undefined],
  ].flatMap((each) => [
    [...each, undefined],
    [...each, ["email"]],
  ]),
)("an extract in %s loses her, and keeps the other rows as they came (%#)", async (_, options, given, kept, blank) => {
  const box = await sandbox();
  box.write({ "in/a.parquet": "" });
  await box.writeParquet(
    "in/a.parquet",
    `from (values (1, '${ANN}', 'a', '555-0100'), (2, 'bob@x.test', 'b', null)) v(id, email, note, phone)`,
  );
  const body = given ?? readFileSync(box.path("in/a.parquet"));
  const api = await httpServer((_, response) => void response.end(body));
  const steps = { t: http({ url: `${api.url}/{{ ds }}`, columns: COLUMNS, ...PERSONAL, blank, ...options }) };
  const first = await box.open(steps, { now: dayOf(2) });
  await first.run();
  expect(await first.erase(ERASE_ANN)).toMatchObject({ ok: true });
  await first.close();
  box.remove("warehouse.duckdb");
  const daybook = await box.open(steps, { now: dayOf(3) });
  expect(errorsOf(await daybook.run())).toEqual([]);
  const hers = blank
    ? [
        [1, null],
        [1, null],
      ]
    : [];
  expect(await values(daybook, "select id, email from t order by 1")).toEqual([
    ...hers,
    [2, "bob@x.test"],
    [2, "bob@x.test"],
  ]);
  await daybook.close();
  expect([await placesWith(box, ANN), await placesWith(box, "555-0100")]).toEqual([[], []]);
  for (const name of kept ? visibleIn(box.path(".daybook/extracts/p/t")) : []) {
    const bytes = readFileSync(box.path(`.daybook/extracts/p/t/${name}`));
    expect(String(name.endsWith(".gz") ? gunzipSync(bytes) : bytes)).toContain(kept);
  }
});

test("only the extracts that hold her are written again, and a forEach loses her answers", async () => {
  const box = await sandbox();
  const daybook = await box.open({
    t: source({
      columns: COLUMNS,
      ...PERSONAL,
      read: ({ ds }) => [
        { id: 2, email: "bob", note: ds },
        ...(ds === dayOf(2) ? [{ id: 1, email: ANN, note: "" }] : []),
      ],
    }),
    details: source({
      forEach: "select email from {{ interval_rows('t') }}",
      columns: { about: "text" },
      read: ({ item }) => [{ about: item.email }],
    }),
  });
  await daybook.run();
  const stamps = () =>
    visibleIn(box.path(".daybook/extracts/p/t")).map((name) => statSync(box.path(`.daybook/extracts/p/t/${name}`)).ino);
  const before = stamps();
  expect(await daybook.erase(ERASE_ANN)).toMatchObject({ ok: true });
  expect(stamps().map((inode, at) => inode === before[at])).toEqual([true, false, true]);
  expect(await values(daybook, "select distinct about from details")).toEqual([["bob"]]);
});

test("a saved delivery loses her, and the user's file does not", async () => {
  const box = await sandbox();
  const steps = {
    t: files({
      path: "in/*.gz",
      byArrival: true,
      reusedNames: "delivery",
      columns: COLUMNS,
      ...PERSONAL,
      format: "csv",
    }),
  };
  const deliver = async (day) => {
    box.write({ "in/export.gz": gzipSync(`id,email,note\n1,${ANN},a\n${day},bob,b\n`) });
    const daybook = await box.open(steps, { now: dayOf(day) });
    expect(errorsOf(await daybook.run())).toEqual([]);
    return daybook;
  };
  expect(await (await deliver(2)).erase(ERASE_ANN)).toMatchObject({ ok: true });
  const daybook = await deliver(3);
  expect([await values(daybook, "select id from t order by 1"), (await daybook.run()).work]).toEqual([[[2], [3]], []]);
  expect(await placesWith(box, ANN)).toEqual([]);
  expect(String(gunzipSync(readFileSync(box.path("in/export.gz"))))).toContain(ANN);
});

test("it exits 1 and says where, when a sealed step or a free text still has her", async () => {
  const sealed = (options) => ({
    m: model({ sql: "select email from {{ interval_rows('t') }}", freeze: "PT1M", ...options }),
  });
  const { box, open, daybook } = await loaded({}, sealed());
  const { ok, left } = await daybook.erase(ERASE_ANN);
  expect([ok, left[0], left[1]]).toEqual([
    false,
    expect.stringMatching(/^the table main.m of "m", which needs a `personal`/),
    expect.stringMatching(/sealed.rows/),
  ]);
  await daybook.close();
  const mended = await open({}, sealed({ personal: { email: "lower(email)" } }));
  expect(errorsOf(await mended.run())).toEqual([]);
  expect(await values(mended, "select email from m order by 1")).toEqual([["bob@x.test"], [`jo${ANN}`]]);
  expect(await mended.erase(ERASE_ANN)).toMatchObject({ ok: true });
  box.write(days("id,email,note", { 2: [`3,cy,write to ${ANN}.`] }));
  await mended.run();
  expect((await mended.erase(ERASE_ANN)).left).toEqual([expect.stringMatching(/^the table main.t /)]);
});

test("a reader that cannot be redone leaves it unfinished, and the run that mends that finishes it", async () => {
  const reader = (least) => ({
    r: table({
      sql: "select id from {{ ref('t') }}",
      checks: { many: `select 1 from {{ this }} having count(*) < ${least}` },
    }),
  });
  const { open, daybook } = await loaded({}, reader(3));
  expect((await daybook.erase({ people: { customer: 1 }, yes: true })).left).toEqual([
    expect.stringMatching(/^"r", which is failed/),
  ]);
  expect((await daybook.run()).notes).toContainEqual(expect.stringMatching(/^An erasure is not finished/));
  const mended = await open({}, reader(1));
  expect(await mended.run()).toMatchObject({ ok: true, notes: [] });
  expect(await values(mended, "select id from r order by 1")).toEqual([[2], [3]]);
});

test("a run is refused once the list is gone, or a step has lost the kind that it was erased by", async () => {
  const { box, open, daybook } = await loaded();
  await daybook.erase(ERASE_ANN);
  await daybook.close();
  box.remove("warehouse.duckdb");
  await expect((await open({ personal: { customer: "id" } })).run()).rejects.toMatchObject({ code: "erased" });
  box.remove(".daybook/extracts/.erased");
  await expect((await open()).run()).rejects.toMatchObject({ code: "broken_record" });
});

test("it refuses what is likely a mistake, and repeats no value", async () => {
  const box = await sandbox();
  box.write({
    "pipeline.ts": pipelineFile(
      't: files({ path: "in/{{ ds }}.csv", optionalOn: "any", columns: { id: "integer", email: "text" }, personal: { email: "email", customer: "id" } })',
    ),
    ...days("id,email", {
      1: Array.from({ length: 30 }, (_, id) => `${id},${id < 20 ? "secret-none" : `secret-${id}`}`),
    }),
    "bad.txt": "email=secret-21\nsecret-22\n",
    "people.txt": Buffer.from("\uFEFFemail=secret-21\r\n\r\n customer = 22 \r\n", "utf16le"),
  });
  await box.cli("run");
  for (const [args, code] of [
    [["secret-21=email"], "unknown_kind"],
    [["email= "], "bad_option"],
    [[], "bad_option"],
    [["email=secret-none"], "would_lose_rows"],
    [["--from-file", "bad.txt"], "unknown_kind"],
    [["email=secret-21", "--env", "dev"], "bad_option"],
    [["email=secret-21", "--warehouse", "other.duckdb"], "not_owner"],
  ]) {
    const refused = await box.cli("erase", ...args, "--yes", "--json");
    expect([refused.code, refused.json.error.code, `${refused.stdout}${refused.stderr}`.includes("secret")]).toEqual([
      2,
      code,
      false,
    ]);
  }
  const done = await box.cli("erase", "--from-file", "people.txt", "--yes");
  expect([done.code, done.stdout.includes("secret")]).toEqual([0, false]);
  expect((await box.cli("query", "select count(*) from t", "--csv")).stdout).toMatch(/\b28\b/);
});
