import { gzipSync } from "node:zlib";
import { http } from "daybook";
import { expect, test, vi } from "vitest";
import { against } from "../../support/api.ts";
import { brief, httpServer, sandbox } from "../../support/sandbox.ts";

const ROWS = [1, 2, 3, 4, 5].map((id) => ({ id }));
const slice = (offset) => ROWS.slice(offset, offset + 2);
const number = (request, name, fallback = 0) => Number(request.url.searchParams.get(name) ?? fallback);

test.each([
  [
    { link: true },
    (request, response) => {
      if (number(request, "at") < 4)
        response.setHeader("link", `</rows>; rel="first", <?at=${number(request, "at") + 2}>; rel="next"`);
      return { data: slice(number(request, "at")) };
    },
  ],
  [
    { next: "more.url" },
    (request) => ({
      data: slice(number(request, "at")),
      more: { url: number(request, "at") < 4 ? `/rows?at=${number(request, "at") + 2}` : null },
    }),
  ],
  [
    { cursor: "after", param: "at", total: "count" },
    (request) => ({
      count: 5,
      data: slice(number(request, "at")),
      after: number(request, "at") < 4 ? number(request, "at") + 2 : "",
    }),
  ],
  [{ page: "p" }, (request) => ({ data: slice((number(request, "p") - 1) * 2) })],
  [
    { offset: "at", in: "body" },
    (request) => ({ data: JSON.parse(request.body).day === "2024-01-01" ? slice(JSON.parse(request.body).at) : [] }),
  ],
])("paging by %j reads every page, and saves one document", async (paging, handle) => {
  const { box, daybook, ids } = await against(handle, {
    paging,
    rowsPath: "data",
    ...(paging.in ? { body: { day: "{{ ds }}" } } : {}),
  });
  await daybook.run();
  expect(await ids()).toEqual([1, 2, 3, 4, 5]);
  expect(JSON.parse(box.read("saved/2024-01-01.json"))).toEqual({ data: ROWS });
});

const cursor = { rowsPath: "data", paging: { cursor: "after", total: "count" } };
test.each([
  ["a cursor that ends early", cursor, () => ({ count: 5, data: slice(0) }), /states 5 rows, and its pages held 2/],
  [
    "a cursor that repeats",
    cursor,
    (request) => ({ count: 5, data: slice(number(request, "cursor")), after: 2 }),
    /leads back/,
  ],
  ["a page number that is ignored", { paging: { page: "p" } }, () => slice(0), /Page 2 repeats/],
  [
    "pages without end",
    { paging: { page: "p", maxPages: 3 } },
    (request) => [{ id: number(request, "p") }],
    /more than 3 pages/,
  ],
  [
    "a next page that nobody asked for",
    {},
    (_, response) => response.setHeader("link", '<?p=2>; rel="next"') && [],
    /only the first/,
  ],
  ["an answer past maxBytes", { maxBytes: 20 }, () => ROWS, /larger than the 20 bytes/],
  ["a web page", {}, () => "<html>Sign in</html>", /not whole JSON/],
  [
    "a cut body",
    {},
    (_, response) => void response.writeHead(200, { "content-length": 99 }).write("[]", () => response.destroy()),
    /failed/,
  ],
  [
    "a compressed body that lacks its end",
    { format: "jsonl" },
    (_, response) => void response.setHeader("content-encoding", "gzip").end(gzipSync('{"id":1}\n').subarray(0, -8)),
    /cut or corrupt/,
  ],
  [
    "a stall",
    { timeout: "PT0.1S", retries: 0 },
    (_, response) => void response.write("["),
    /no whole answer within PT0.1S/,
  ],
])("%s fails the interval, and nothing is saved", async (_, options, handle, message) => {
  const { daybook, saved } = await against(handle, options);
  expect((await daybook.run()).work).toMatchObject([{ state: "failed", error: expect.stringMatching(message) }]);
  expect(saved()).toEqual([]);
});

test.each([
  [301, "/moved", "POST"],
  [302, "/rows/", "POST"],
  [307, "/moved", "POST"],
  [302, "/result", "GET"],
  [303, "/result", "GET"],
])("a POST that gets %i to %s goes on as a %s, and its answer may be compressed", async (status, location, method) => {
  const { daybook, server, ids } = await against(
    (request, response) =>
      request.url.pathname === "/rows"
        ? response.writeHead(status, { location }) && ""
        : void response.setHeader("content-encoding", "gzip").end(gzipSync(JSON.stringify(ROWS))),
    { body: { day: "{{ ds }}" }, silence: status === 302 && method === "GET" ? ["post-redirect"] : [] },
  );
  await daybook.run();
  expect(server.requests[1]).toMatchObject({ method, body: method === "POST" ? '{"day":"2024-01-01"}' : "" });
  expect(await ids()).toEqual([1, 2, 3, 4, 5]);
});

test("passing faults are retried, no sooner than Retry-After, and others are not", async () => {
  const statuses = [503, 429, 200, 404];
  const { daybook, server } = await against(
    (_, response) => {
      const status = statuses.shift();
      return response.writeHead(status, status === 429 ? { "retry-after": "1" } : {}) && ROWS;
    },
    {},
    { end: "2024-01-02" },
  );
  expect(brief((await daybook.run()).work).sort()).toEqual(["t 01-01 done", "t 01-02 failed"]);
  expect(server.requests).toHaveLength(4);
  expect(server.requests[2].at - server.requests[1].at).toBeGreaterThanOrEqual(990);
  expect((await daybook.logs({ to: "2024-01-01" })).attempts[0].output).toMatch(/503[\s\S]*429[\s\S]*200/);
});

test("a secret goes to its own origin only, and is in no report, log or ledger", async () => {
  vi.stubEnv("TEST_TOKEN", "tok/en+123");
  const other = await httpServer((request, response) =>
    request.url.pathname === "/redirected" ? { data: slice(0), next: "/linked" } : response.writeHead(403) && "no",
  );
  const { box, daybook, server } = await against(
    (_, response) => response.writeHead(302, { location: `${other.url}/redirected` }) && "",
    {
      headers: { "X-Api-Key": "{{ env_var('TEST_TOKEN') }}" },
      rowsPath: "data",
      paging: { next: "next" },
      silence: ["other-origin"],
    },
  );
  await daybook.run();
  expect([server, other].map(({ requests }) => requests.map(({ headers }) => headers["x-api-key"]))).toEqual([
    ["tok/en+123"],
    [undefined, undefined],
  ]);

  const echo = await httpServer(
    (request, response) => response.writeHead(401) && `bad key ${request.url.searchParams.get("key")}`,
  );
  const second = await box.open({
    u: http({ url: `${echo.url}/?d={{ ds }}&key={{ env_var('TEST_TOKEN') }}`, columns: { id: "integer" } }),
  });
  const told = JSON.stringify([
    await second.run(),
    await second.logs(),
    await second.query("from _daybook.intervals"),
    await second.query("from _daybook.attempts"),
  ]);
  expect(told).toContain("key=*** answered 401: bad key ***");
  expect(told).not.toMatch(/tok(\/|%2F)en/);
});

test("a step's own limits on concurrency and rate hold", async () => {
  let [open, most] = [0, 0];
  const slow = async () => {
    most = Math.max(most, ++open);
    await new Promise((resolve) => setTimeout(resolve, 250));
    open--;
    return [];
  };
  const { daybook, server } = await against(slow, { concurrency: 3, rate: 20 }, { now: "2024-01-10" });
  const startedMs = performance.now();
  expect((await daybook.run({ concurrency: 8 })).work).toHaveLength(9);
  expect(most).toBe(3);
  expect(server.requests.every(({ at }, index) => at - startedMs >= index * 50)).toBe(true);
});

test("only --refetch and `refresh` ask again, and a worse answer does not replace an extract", async () => {
  let rows = [{ id: 1 }];
  const { box, daybook, server, ids } = await against(() => rows, { refresh: "P1D" }, {});
  await daybook.run();
  rows = [{ id: 2 }];
  await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true });
  expect(server.requests).toHaveLength(3);
  expect(brief((await daybook.run()).work)).toEqual(["t 01-03 done"]);
  await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", refetch: true });
  expect(await ids()).toEqual([1, 2, 2]);
  for (rows of [[], [{ id: "x" }]])
    expect((await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", refetch: true })).ok).toBe(false);
  expect(box.read("saved/2024-01-01.json")).toBe('[{"id":2}]');
});

test("an interval past retention is beyond reach, not empty, and status warns of the next", async () => {
  const { daybook, server } = await against(() => [], { retention: "P7D" }, { now: "2024-01-09T12:00Z" });
  expect((await daybook.status()).warnings).toEqual([expect.stringMatching(/2024-01-03, 2024-01-04.*in 12h/)]);
  const lost = (await daybook.run()).work.filter(({ state }) => state === "missing");
  expect(lost).toMatchObject(Array(2).fill({ error: expect.stringContaining("beyond reach") }));
  expect(server.requests).toHaveLength(6);
});

test.each([429, 503])("steps take turns at an API that answers %i to a second request", async (status) => {
  let isBusy = false;
  const api = await httpServer(async (_, response) => {
    if (isBusy) return response.writeHead(status) && "busy";
    isBusy = true;
    await new Promise((resolve) => setTimeout(resolve, 150));
    isBusy = false;
    return [{ id: 1 }];
  });
  const step = (name) =>
    http({ url: `${api.url}/${name}/{{ ds }}`, columns: { id: "integer" }, retryDelay: "PT0.05S" });
  const steps = Object.fromEntries([..."abcdef"].map((name) => [name, step(name)]));
  const { work } = await (await (await sandbox()).open(steps, { end: "2024-01-01" })).run();
  expect(work.map(({ error, rows }) => error ?? rows)).toEqual([1, 1, 1, 1, 1, 1]);
});

test.each([
  ["a right `paging`", { cursor: "after" }, 10],
  ["a misspelt one", { cursor: "afetr" }, expect.stringContaining("leads to no other page")],
  ["none", undefined, expect.stringContaining("size=10")],
])("a listing of just one full page, with %s", async (_, paging, expected) => {
  const api = await httpServer(({ url }) => {
    const size = Number(url.searchParams.get("page[size]"));
    return { data: Array.from({ length: size }, (_, id) => ({ id })), after: size < 10 ? "b" : undefined };
  });
  const t = http({ url: `${api.url}/{{ ds }}?page[size]=10`, rowsPath: "data", paging, columns: { id: "integer" } });
  const { work } = await (await (await sandbox()).open({ t }, { end: "2024-01-01" })).run();
  expect(work.map(({ error, rows }) => error ?? rows)).toEqual([expected]);
});
