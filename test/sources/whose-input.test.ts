// Input that goes by a name alone stays with the step, the request and the warehouse that it is of.
import { rmSync } from "node:fs";
import { exportFile, files, hourly, http, mirror, model, pipeline, source, table, task } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { errorsOf } from "../support/mirroring.ts";
import { daySource, httpServer, sandbox, values } from "../support/sandbox.ts";
import { NOT_OWNER, ran, SHOP, setEnv, shop } from "../support/two-warehouses.ts";

const columns = { v: "text" };

describe.each([
  ["a var", "{{ var('account') }}"],
  ["an environment value", "{{ env_var('INBOX') }}"],
])("arrivals in a folder that %s names", (_, folder) => {
  async function inboxes() {
    const t = files({ path: `${folder}/*.csv`, byArrival: true, reusedNames: "delivery", columns });
    const { box, live, dev } = await shop("duckdb", () => ({ t }));
    box.write({ "live/a.csv": "v\nreal\n", "test/a.csv": "v\nmade up\n" });
    const inside =
      (open, name) =>
      (...given) => {
        setEnv("INBOX", name);
        return open(...given);
      };
    return { box, live: inside(live, "live"), dev: inside(dev, "test") };
  }

  test("are not replayed for another folder", async () => {
    const { live, dev } = await inboxes();
    await ran(live(2));
    expect([await ran(dev(3), { sideEffects: false }), await ran(live(3))]).toEqual(["made up", "real"]);
  });

  test("are not adopted for another folder", async () => {
    const { live, dev } = await inboxes();
    await ran(dev(2));
    await expect((await live(3, { adopt: true })).run()).rejects.toMatchObject(NOT_OWNER);
  });
});

test("arrivals from before an edit of the path are replayed with the same edit", async () => {
  const from = (path) => ({ steps: { t: files({ path, byArrival: true, reusedNames: "delivery", columns }) } });
  const { box, live, dev } = await shop();
  box.write({ "old/a.csv": "v\nkept\n", "new/.keep": "" });
  await ran(live(2, from("old/*.csv")));
  await ran(live(3, from("new/*.csv")));
  expect(await ran(dev(3, from("new/*.csv")))).toBe("kept");
});

test.each([
  ["an `auth` function", (url) => http({ url, auth: () => ({ "x-who": process.env.WHO }), columns })],
  ["a helper", () => source({ read: () => [{ v: ((name) => process.env[name])("WHO") }], columns })],
])("an environment value that %s reads says whose the extracts are", async (_, stepAt) => {
  const api = await httpServer(({ headers }) => [{ v: headers["x-who"] }]);
  const { live, dev } = await shop("duckdb", () => ({ t: stepAt(`${api.url}/{{ ds }}`) }));
  setEnv("WHO", "staging");
  await ran(dev(2));
  setEnv("WHO", "production");
  expect(await ran(live(3, { adopt: true }))).toBe("production production");
});

test("a pipeline's first task is not for another warehouse than its extracts' to run", async () => {
  const { live, dev, at } = await shop();
  const sent = [];
  const steps = { t: at("a"), mail: task({ dependsOn: ["t"], run: () => void sent.push(1) }) };
  await ran(live(2, { steps: { t: steps.t } }));
  await expect((await dev(2, { steps })).run()).rejects.toMatchObject(NOT_OWNER);
  await ran(live(2, { steps }));
  expect(sent).toEqual([1]);
});

describe("a saveAs", () => {
  const saveAs = "raw/{{ ds }}.json";

  test("does not pass to a new step of a dropped one's name", async () => {
    const { live, at } = await shop();
    await ran(live(2, { steps: { t: at("old", { saveAs }) } }));
    await (await live(2, { steps: { u: at("u") } })).drop({ step: "t" });
    await expect((await live(3, { steps: { t: at("new", { saveAs }) } })).run()).rejects.toMatchObject(NOT_OWNER);
    expect(await ran(live(3, { steps: { t: at("old", { saveAs }) } }))).toBe("old old");
  });

  test("does not pass to another function", async () => {
    const { live } = await shop();
    const own = { saveAs: "raw/{{ ds }}.jsonl", columns };
    await ran(live(2, { steps: { t: source({ ...own, read: () => [{ v: "old" }] }) } }));
    const steps = { u: source({ ...own, read: () => [{ v: "new" }] }) };
    await expect((await live(2, { steps })).run()).rejects.toMatchObject(NOT_OWNER);
  });

  test("is not shared by two steps that fetch side by side", async () => {
    const { live, at } = await shop();
    const steps = { t: at("orders", { saveAs }), u: at("refunds", { saveAs, start: "2024-01-02" }) };
    const report = await (await live(3, { steps }))
      .run({ from: "2024-01-02" })
      .then(errorsOf, (error) => [error.message]);
    // Either may be the first.
    expect([...new Set(report)]).toEqual([expect.stringContaining("which made another request")]);
  });

  test("that is added, changed or removed is given the extracts, each with its request", async () => {
    const { box, live, at, api } = await shop();
    for (const each of [undefined, saveAs, "moved/{{ ds }}.json.gz"])
      await ran(live(2, { steps: { t: at("a", { saveAs: each }) } }));
    const steps = { t: at("b", { saveAs: "last/{{ ds }}.json" }) };
    await ran(live(2, { steps }));
    rmSync(box.warehouse);
    expect([await ran(live(2, { steps })), api.requests.length]).toEqual(["a", 1]);
    expect(await ran(live(2, { steps }), { applyChanges: true })).toBe("b");
  });
});

test("extracts follow a rename that `skip` makes", async () => {
  const { box, live, at, api } = await shop();
  await ran(live(2, { steps: { a: at("old") } }), {}, "a");
  const renamed = await live(2, { steps: { t: at("old", { was: "a" }), f: daySource(columns) } });
  await renamed.skip({ step: "f", from: "2024-01-01", to: "2024-01-01", reason: "holiday" });
  await renamed.close();
  rmSync(box.warehouse);
  expect([await ran(live(2, { steps: { t: at("old") } })), api.requests.length]).toEqual(["old", 1]);
});

describe("an origin is asked again", () => {
  test("for another var in a cookie", async () => {
    const api = await httpServer(({ headers }) => [{ v: headers.cookie }]);
    const t = http({ url: `${api.url}/{{ ds }}`, headers: { cookie: "shop={{ var('account') }}" }, columns });
    const { live } = await shop("duckdb", () => ({ t }));
    await ran(live(2));
    expect(await ran(live(2, { vars: { account: "other" } }), { applyChanges: true })).toBe("shop=other");
  });

  test("for the same hour in another zone", async () => {
    const [box, api] = [await sandbox(), await httpServer(({ url }) => [{ v: url.pathname }])];
    const t = http({ url: `${api.url}/{{ data_interval_start | strftime('%H') }}`, columns });
    const times = { start: "2024-01-01T02:00:00Z", now: "2024-01-01T03:00:00Z" };
    await (await box.open({ t }, { ...times, timetable: hourly() })).run();
    const daybook = await box.open({ t }, { ...times, timetable: hourly({ timezone: "Europe/Berlin" }) });
    await daybook.run({ applyChanges: true });
    expect(await values(daybook, "select v from t")).toEqual([["/03"]]);
  });
});

test("an answer of one object loses only its secrets, so a column can be added later", async () => {
  const api = await httpServer(() => ({ v: "a", w: "b", access_token: "dummy-secret" }));
  const { live } = await shop();
  const taking = (more) => ({ steps: { t: http({ url: `${api.url}/{{ ds }}`, columns: { ...columns, ...more } }) } });
  await ran(live(2, taking({})));
  const daybook = await live(
    2,
    taking(Object.fromEntries(["w", "access_token"].map((name) => [name, { type: "text", optional: true }]))),
  );
  await daybook.run({ applyChanges: true });
  expect(await values(daybook, "select w, access_token from t")).toEqual([["b", null]]);
});

test("a removed step's extracts do not pass to a new step of its name, even in a new warehouse", async () => {
  const { box, at, live } = await shop();
  await ran(live(2, { steps: { t: at("old") } }));
  await ran(live(2, { steps: { u: at("other") } }), {}, "u");
  rmSync(box.warehouse);
  await expect((await live(2, { steps: { t: at("new") } })).run()).rejects.toMatchObject(NOT_OWNER);
  expect(await ran(live(2, { steps: { t: at("old") } }))).toBe("old");
});

test("what a stub gave a run with no side effects does not become the owner's", async () => {
  const { box, live } = await shop();
  const giving = (read) => ({ steps: { t: source({ columns, read }) } });
  await ran(
    live(
      2,
      giving(() => [{ v: "stub" }]),
    ),
    { sideEffects: false },
  );
  rmSync(box.warehouse);
  expect(
    await ran(
      live(
        3,
        giving(() => [{ v: "real" }]),
      ),
    ),
  ).toBe("real real");
});

test.each([
  ["{{ env_var('AUTHOR') }}", "AUTHOR", true],
  ["projects/{{ env_var('PROJECT_KEY') }}", "PROJECT_KEY", true],
  ["{% set r = env_var('R') %}x?r={{ r }}", "R", true],
  ["x?r={{ env_var('STRIPE_KEY') }}", "STRIPE_KEY", false],
  ["x?projectKey={{ env_var('PROJECT_KEY') }}", "PROJECT_KEY", true],
  ["x?apiKey={{ env_var('CRM') }}", "CRM", false],
  ["x", "ACCOUNT", true, { "X-Account": "{{ env_var('ACCOUNT') }}" }],
  ["x", "CRM", false, { "X-Auth": "{{ env_var('CRM') }}" }],
])("a new value in %s of %s asks again: %s", async (path, name, asksAgain, headers) => {
  const { api, live } = await shop("duckdb", (at) => ({ t: at(path, { headers }) }));
  for (const value of ["first", "second"]) {
    setEnv(name, value);
    await ran(live(2), { applyChanges: true });
  }
  expect(api.requests).toHaveLength(asksAgain ? 2 : 1);
});

test("a URL in the environment asks again for a new query, and not for a new host", async () => {
  const { api, live } = await shop("duckdb", () => ({ t: http({ url: "{{ env_var('FEED') }}&d={{ ds }}", columns }) }));
  const other = await httpServer(() => [{ v: "other" }]);
  const found = [];
  for (const feed of [`${api.url}/x?r=eu`, `${other.url}/x?r=eu`, `${other.url}/x?r=us`]) {
    setEnv("FEED", feed);
    found.push(await ran(live(2), { applyChanges: true }));
  }
  expect(found).toEqual(["x", "x", "other"]);
});

describe.skipIf(!inject("postgres"))("on PostgreSQL", () => {
  test("a connection with another default schema may not write to the ledger", async () => {
    const box = await sandbox("postgres");
    const spec = pipeline({ ...SHOP, steps: { t: table({ sql: "select 1 as v" }) } });
    await (await box.openSource(spec, { dir: box.dir })).run();
    await box.byHand("create schema dev");
    const dev = await box.openSource(spec, { dir: box.dir, warehouse: `${box.warehouse}?options=-csearch_path%3Ddev` });
    await expect(dev.run({ applyChanges: true })).rejects.toThrow("keeps its tables in the schema public");
  });

  test("an origin that PGDATABASE names is another for another value", async () => {
    const origins = [await sandbox("postgres"), await sandbox("postgres")];
    const url = origins[0].warehouse.replace(/[^/]*$/, "");
    const { live, dev } = await shop("duckdb", () => ({ t: mirror({ url, table: "t", key: "v" }) }));
    const found = [];
    for (const [at, open] of [live, dev].entries()) {
      await origins[at].byHand(`create table t as select 'origin ${at}' as v`);
      setEnv("PGDATABASE", origins[at].warehouse.slice(url.length));
      found.push(await ran(open(2), { sideEffects: at === 0 }));
    }
    expect(found).toEqual(["origin 0", "origin 1"]);
  });

  test("a renamed step's own index does not keep it from being dropped", async () => {
    const box = await sandbox("postgres");
    box.write({ "in/2024-01-01.csv": "id\n1\n" });
    const raw = daySource({ id: "integer" });
    const keyed = (was) => model({ sql: "select id from {{ interval_rows('raw') }} r", key: "id", was });
    for (const steps of [{ m: keyed() }, { n: keyed("m") }])
      await (await box.open({ raw, ...steps }, { end: "2024-01-01" })).run();
    await (await box.open({ raw }, { end: "2024-01-01" })).drop({ step: "n" });
    expect(await box.byHand("select to_regclass('n') as found")).toEqual([{ found: null }]);
  });
});

test("what a warehouse loaded from another server with no side effects is asked for again once it is the owner", async () => {
  const { api, live } = await shop("duckdb", () => ({
    t: http({ url: "{{ env_var('BASE') }}/live?d={{ ds }}", columns }),
  }));
  setEnv("BASE", (await httpServer(() => [{ v: "made up" }])).url);
  await ran(live(2), { sideEffects: false });
  setEnv("BASE", api.url);
  expect(await ran(live(3), { applyChanges: true })).toBe("live live");
});

test.each([() => [{ v: process.env?.WHO }], () => [{ v: { ...process.env }.WHO }]])(
  "the environment that %s reads is not taken for the owner's",
  async (read) => {
    const { live, dev } = await shop("duckdb", () => ({ t: source({ columns, read }) }));
    setEnv("WHO", "live");
    await ran(live(2));
    setEnv("WHO", "test");
    expect(await ran(dev(2), { sideEffects: false })).toBe("test");
  },
);

test.each([`{% for i in [1] %}{{ env_var("W" ~ i) }}{% endfor %}`, `{% set e = env_var %}{{ e("W1") }}`])(
  "a new value of %s is an edit",
  async (value) => {
    const box = await sandbox();
    for (const each of ["1", "5"]) {
      setEnv("W1", each);
      const daybook = await box.open({ t: table({ sql: `select ${value} as v` }) });
      await daybook.run({ applyChanges: true });
      expect(await values(daybook, "select v from t")).toEqual([[Number(each)]]);
    }
  },
);

test("a developer's new `saveAs` or export is production's from the start", async () => {
  const { at, live, dev } = await shop();
  await ran(live(2));
  const added = [
    at("mine", { saveAs: "raw/{{ ds }}.json" }),
    exportFile({ sql: "select '{{ ds }}' as d", path: "out/{{ ds }}.csv" }),
  ];
  for (const u of added) await expect((await dev(2, { steps: { u } })).run()).rejects.toMatchObject(NOT_OWNER);
});

test("what a function gave while a variable was set is not adopted once it is not", async () => {
  const read = () => {
    if (process.env.FAKE) return [{ v: "fake" }];
    return [{ v: "real" }];
  };
  const { live, dev } = await shop("duckdb", () => ({ t: source({ columns, read }) }));
  await ran(live(2));
  setEnv("FAKE", "1");
  await ran(dev(3), { sideEffects: false });
  setEnv("FAKE", undefined);
  expect(await ran(dev(3, { adopt: true }), { applyChanges: true })).toBe("real real");
});

test.each([
  "{{ env_var('ONLY', 'all') }}",
  "{% if env_var('ONLY', '') %}{{ env_var('ONLY') }}{% else %}all{% endif %}",
])("to set or unset the variable of %s is an edit", async (path) => {
  const { live } = await shop("duckdb", (at) => ({ t: at(path) }));
  for (const value of [undefined, "some", undefined]) {
    setEnv("ONLY", value);
    expect(await ran(live(2), { applyChanges: true })).toBe(value ?? "all");
  }
});

test("a function's flag counts while it is not set, and a new var does for one that spreads them", async () => {
  const read = ({ vars }) => {
    if (process.env.TRIAL) return [{ v: "trial" }];
    return [{ v: Object.values({ ...vars }).join() }];
  };
  const { live, dev } = await shop("duckdb", () => ({ t: source({ columns, read }) }));
  await ran(live(2));
  expect(await ran(live(2, { vars: { more: "too" } }), { applyChanges: true })).toBe("live,too");
  setEnv("TRIAL", "1");
  expect(await ran(dev(2, { vars: { account: "live", more: "too" } }), { sideEffects: false })).toBe("trial");
});
