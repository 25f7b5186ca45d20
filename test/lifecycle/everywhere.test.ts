import { expect, test } from "vitest";
import { dayOf } from "../support/mirroring.ts";
import { pipelineFile } from "../support/projects.ts";
import { days, duck, httpServer, onEveryWarehouse, sandbox } from "../support/sandbox.ts";
import { placesWith } from "../support/traces.ts";

const ANN = "ann@x.test";

function project(url, report = "select email from {{ ref('latest') }}") {
  const personal = 'personal: { email: "lower(email)" }';
  return pipelineFile(
    `users: mirror({ http: { url: "${url}/users" }, key: "id", columns: { id: "integer", email: "text", plan: "text" }, personal: { customer: "id", email: "lower(email)" } }),
    dim: table({ sql: "select * from {{ versions('users') }}" }),
    tickets: http({ url: "${url}/tickets?day={{ ds }}", rowsPath: "data", columns: { id: "integer", email: "text" }, ${personal} }),
    orders: files({ path: "in/{{ ds }}.csv", columns: { id: "integer", email: "text", amount: "integer" }, badRows: "reject", ${personal},
      checks: { small: { sql: "select * from {{ this }} where amount > 50", severity: "warn" } } }),
    latest: model({ sql: "select * from {{ interval_rows('orders') }}", key: "id", accountsFor: "orders" }),
    closed: model({ sql: "select email, cast(sum(amount) as integer) as total from {{ interval_rows('orders') }} group by 1", freeze: "P1D", ${personal} }),
    report: table({ sql: "${report}" }),
    out: exportFile({ path: "out/{{ ds }}.csv.gz", sql: "select * from {{ interval_rows('tickets') }}" }),
    tell: task({ dependsOn: ["tickets"], run: async ({ query, log }) => log(await query("select email from {{ interval_rows('tickets') }}")) }),
    crm: sync({ from: "users", key: "email", run: async ({ upserts, deletes }) => void (await fetch("${url}/crm", { method: "POST", body: JSON.stringify({ upserts, deletes }) })) })`,
    'timetable: daily(), start: "2024-01-01"',
  );
}

const TABLES = ["users", "dim", "tickets", "orders", "orders_rejects", "latest", "closed", "report"];

onEveryWarehouse("a person who stands in every place", (engine) => {
  test("is in no byte of Daybook's once erased, and all else is as it was", { timeout: 180_000 }, async () => {
    const box = await sandbox(engine);
    const users = [
      { id: 1, email: ANN, plan: "free" },
      { id: 2, email: "bob@x.test", plan: "free" },
    ];
    const api = await httpServer(({ url }) => {
      const id = Number(url.searchParams.get("day")?.slice(-1)) * 10;
      const tickets = [{ id, email: "bob@x.test", extra: 1.5 }, ...(id === 20 ? [] : [{ id: id + 1, email: ANN }])];
      return { "/users": users, "/tickets": { data: tickets, by: tickets.at(-1).email }, "/crm": "ok" }[url.pathname];
    });
    box.write({
      "pipeline.ts": project(api.url),
      "edited.ts": project(api.url, "select email, 1 as one from {{ ref('latest') }}"),
      ...days("id,email,amount", {
        1: [`1,${ANN},90`, "2,bob@x.test,5", `3,${ANN},many`, "4,bob@x.test,few"],
        2: [`1,${ANN},20`, "2,bob@x.test,6"],
        3: ["5,bob@x.test,7"],
        4: [`6,${ANN},8`, "7,bob@x.test,9"],
      }),
    });
    const cli = async (day, ...args) => {
      const { code, json, stderr } = await box.cli(...args, "--now", dayOf(day), "--json");
      expect(code, JSON.stringify(json) + stderr).toBe(0);
      return json;
    };
    const publishing = engine === "duckdb" ? ["--publish", "published.duckdb"] : [];
    await cli(2, "run");
    for (const user of users) user.plan = "pro";
    await cli(4, "run", ...publishing);
    await cli(4, "run", "--env", "dev", "--file", "edited.ts");
    const tables = async (day, ...flags) => {
      const all = TABLES.map((name) => `select '${name} ' || cast(t as varchar) as line from ${name} t`).join(
        " union all ",
      );
      return JSON.stringify(await cli(day, "query", `${all} order by 1`, ...flags)).match(/"\w+ [({].*?[)}]"/g);
    };
    const [before, held] = [await tables(4), (await placesWith(box, ANN)).join(" ")];
    for (const place of [
      "chain/",
      "tickets/2024",
      "sealed.rows/",
      "out/2024",
      "sent/",
      engine === "duckdb" ? "envs/dev.duckdb" : "samples",
    ])
      expect(held).toContain(place);

    expect(await cli(4, "erase", `email=${ANN}`)).toMatchObject({
      ok: true,
      steps: [
        { step: "users", removed: 2 },
        { step: "tickets", removed: 2 },
        { step: "orders", removed: 3 },
        { step: "closed", removed: 2 },
      ],
    });
    expect(await tables(4)).toEqual(before);
    const report = await cli(4, "erase", `email=${ANN}`, "--yes");
    expect([report.left, report.outside.slice(0, 2)]).toEqual([[], ["in/2024-01-01.csv", "in/2024-01-02.csv"]]);
    expect(await placesWith(box, ANN)).toEqual([]);
    expect(JSON.parse(api.requests.findLast(({ method }) => method === "POST").body)).toEqual({
      upserts: [],
      deletes: [{ email: ANN }],
    });
    expect(await tables(4)).toEqual(before.filter((line) => !line.includes(ANN)));
    if (engine === "duckdb")
      expect(await duck("select email from users", box.path("published.duckdb"))).toEqual([{ email: "bob@x.test" }]);
    expect(box.read("in/2024-01-01.csv")).toContain(ANN);

    // She is still at each origin.
    expect((await cli(5, "run")).audit.steps).toContainEqual(
      expect.objectContaining({ step: "orders", arrived: 2, loaded: 1, erased: 1, lost: 0 }),
    );
    await cli(5, "run", "--env", "dev", "--file", "edited.ts");
    expect(await placesWith(box, ANN)).toEqual([]);
    expect(await cli(5, "audit")).toMatchObject({ ok: true });
    const fresh = await sandbox(engine);
    const other = ["--warehouse", fresh.warehouse, ...(fresh.lake ? ["--lake", fresh.lake] : [])];
    await cli(5, "run", "--no-side-effects", ...other);
    expect(await tables(5, ...other)).toEqual(await tables(5));
  });
});
