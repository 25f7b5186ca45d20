// A secret reaches the API, and nothing that Daybook prints or stores.
import { deflateRawSync } from "node:zlib";
import { task } from "daybook";
import { expect, test, vi } from "vitest";
import { keepSecret, redact } from "../../../src/secrets.ts";
import { against } from "../../support/api.ts";
import { httpServer, sandbox } from "../../support/sandbox.ts";

const SECRET = `it's a "k/é&y"`;
/** All that a run and its logs say. */
const saidBy = async (daybook) => JSON.stringify([await daybook.run(), await daybook.logs()]);

test.each([
  ["a URL", encodeURIComponent(SECRET)],
  ["a query", new URL(`http://h/?${encodeURIComponent(SECRET)}`).search.slice(1)],
  ["a form", String(new URLSearchParams({ "": SECRET })).slice(1)],
  ["JSON", String.raw`it's a \"k\/\u00e9&y\"`],
  ["SQL", `it''s a "k/é&y"`],
  ["HTML", "it&#39;s a &quot;k/é&amp;y&quot;"],
])("it is hidden as %s spells it", (_, spelt) => {
  keepSecret(SECRET);
  expect(redact(`<${spelt}>`)).toBe("<***>");
});

test("a token in a URL with no user goes with every page", async () => {
  const server = await httpServer(({ url, headers }) => {
    if (headers.authorization !== `Basic ${btoa(":dummy-token")}`) return { data: [] };
    return url.pathname === "/2" ? { data: [{ id: 2 }] } : { data: [{ id: 1 }], next: "/2" };
  });
  const url = `${server.url.replace("//", "//:dummy-token@")}/?d={{ ds }}`;
  const { daybook, ids } = await against(() => [], { url, rowsPath: "data", paging: { next: "next" } });
  expect([await saidBy(daybook), await ids()]).toEqual([expect.not.stringContaining("dummy-token"), [1, 2]]);
});

test("a key in a URL is hidden when paging has moved it", async () => {
  const server = await httpServer(() => []);
  const { daybook } = await against(() => [], {
    url: `${server.url}/?page=1&d={{ ds }}&api_key=dummy-key`,
    paging: { page: "page" },
  });
  expect(await saidBy(daybook)).toContain("api_key=***");
});

test("a signed URL that a server gave is in no log and no saved answer", async () => {
  const { box, daybook, ids } = await against(
    ({ url }, response) =>
      url.pathname === "/rows"
        ? response.writeHead(302, { location: "/file?sig=dummy-signature" }) && ""
        : { data: [{ id: 1 }], self: "http://h/file?sig=dummy-signature" },
    { rowsPath: "data" },
  );
  const kept = (await saidBy(daybook)) + box.read("saved/2024-01-01.json");
  expect([kept, await ids()]).toEqual([expect.not.stringContaining("dummy-signature"), [1]]);
});

test("`auth.params` go to the token's address, and a token or a cookie that an error echoes is hidden", async () => {
  const issuer = await httpServer(() => ({ access_token: "dummy-access" }));
  const params = { audience: "https://api/?a&b", refresh_token: "dummy-refresh" };
  const { daybook } = await against((_, response) => response.writeHead(400) && "no dummy-refresh, no dummy-session", {
    auth: { tokenUrl: issuer.url, clientId: "id", clientSecret: "dummy-client", params },
    headers: { cookie: "lang=en; sid=dummy-session" },
  });
  expect(await saidBy(daybook)).toContain("no ***, no ***");
  expect(Object.fromEntries(new URLSearchParams(issuer.requests[0].body))).toMatchObject(params);
});

test("a Location in raw UTF-8 is followed, and raw deflate is read", async () => {
  const { daybook, ids } = await against(({ url }, response) => {
    if (url.pathname === "/caf%C3%A9")
      response.setHeader("content-encoding", "deflate").end(deflateRawSync('[{"id":1}]'));
    else response.writeHead(302, { location: Buffer.from("/café").toString("latin1") }).end();
  });
  expect([(await daybook.run()).ok, await ids()]).toEqual([true, [1]]);
});

test("a task's failure is told with its cause", async () => {
  const run = () => Promise.reject(new TypeError("fetch failed", { cause: new Error("connect ECONNREFUSED") }));
  const daybook = await (await sandbox()).open({ t: task({ run, retries: 0 }) }, { end: "2024-01-01" });
  expect((await daybook.run()).work[0].error).toMatch(/fetch failed: connect ECONNREFUSED/);
});

test("a key that a lone row echoes beside its columns is not saved", async () => {
  const { box, daybook, ids } = await against(() => ({ id: 1, request: "/rows?api_key=dummy-echo" }));
  await daybook.run();
  expect([box.read("saved/2024-01-01.json"), await ids()]).toEqual([expect.not.stringContaining("dummy-echo"), [1]]);
});

test("what a filter makes of an environment value is hidden too", async () => {
  vi.stubEnv("LOGIN", "ann:dummy-piece");
  const server = await httpServer(() => []);
  const url = `${server.url}/?d={{ ds }}&k={{ env_var('LOGIN') | split(':') | last | upper }}`;
  const { daybook } = await against(() => [], { url });
  expect(await saidBy(daybook)).toContain("k=***");
});

test("a token that an envelope hands out is not saved", async () => {
  const { box, daybook, ids } = await against(
    () => ({ data: [{ id: 1 }], session: { access_token: "dummy-handed" } }),
    { rowsPath: "data" },
  );
  await daybook.run();
  expect([box.read("saved/2024-01-01.json"), await ids()]).toEqual([expect.not.stringContaining("dummy-handed"), [1]]);
});
