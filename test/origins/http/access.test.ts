// OAuth, and the way through a proxy.
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { fetchTo } from "../../../src/origins/http/request.ts";
import { Output } from "../../../src/output.ts";
import { against } from "../../support/api.ts";
import { selfSigned } from "../../support/certificate.ts";
import { pipelineFile } from "../../support/projects.ts";
import { httpServer, longTest, sandbox } from "../../support/sandbox.ts";

afterEach(() => vi.unstubAllEnvs());

/** A token server, and an API that takes only its newest token and echoes it. */
async function oauth({ expires_in = 3600, isAdmitted = () => true, takesBasic = true } = {}) {
  vi.stubEnv("TEST_SECRET", "s3/cret+value");
  let count = 0;
  const tokens = await httpServer(({ headers, body }, response) => {
    const form = new URLSearchParams(body);
    const client = takesBasic
      ? atob(headers.authorization.slice(6)).split(":").map(decodeURIComponent)
      : [form.get("client_id"), form.get("client_secret")];
    const isRight =
      client.join() === "me,s3/cret+value" &&
      form.get("grant_type") === "client_credentials" &&
      form.get("scope") === "read all";
    return isRight
      ? { access_token: `tok-${++count}-abcdef`, token_type: "bearer", expires_in }
      : response.writeHead(401) && { error: "invalid_client", sent: body };
  });
  const api = ({ headers, url }, response) =>
    headers.authorization === `Bearer tok-${count}-abcdef` && isAdmitted(count)
      ? { data: [{ id: Number(url.searchParams.get("day").at(-1)) }], self: headers.authorization }
      : response.writeHead(401) && `${headers.authorization} is no good`;
  const auth = {
    tokenUrl: `${tokens.url}/token`,
    clientId: "me",
    clientSecret: "{{ env_var('TEST_SECRET') }}",
    scope: "read all",
  };
  return { issued: () => count, ...(await against(api, { auth, rowsPath: "data", concurrency: 3 }, {})) };
}

test.each([
  ["one token serves every interval", {}, 1],
  ["the client may have to go in the form", { takesBasic: false }, 1],
  ["a 401 renews the token once for all", { isAdmitted: (count) => count > 1 }, 2],
])("%s", async (_, settings, tokens) => {
  const { daybook, ids, issued } = await oauth(settings);
  expect([(await daybook.run()).ok, await ids(), issued()]).toEqual([true, [1, 2, 3], tokens]);
});

test("a request goes again if another's renewal has revoked its token on the way", async () => {
  let [count, calls] = [0, 0];
  const server = await httpServer(({ headers }, response) => {
    const isOvertaken = ++calls <= 2 && ++count;
    return isOvertaken || headers.authorization !== `${count}` ? response.writeHead(401) && "no" : "yes";
  });
  const grants = [0, 1, 2].map((token) => new Headers({ authorization: `${token}` }));
  const url = new URL(server.url);
  const request = {
    url,
    origin: url.origin,
    method: "GET",
    headers: new Headers(),
    credentials: async () => grants[count],
  };
  const box = await sandbox();
  const task = { options: {}, step: { options: {} }, signal: new AbortController().signal, output: new Output() };
  await fetchTo(task, request, box.path("answer"), 100);
  expect([box.read("answer"), calls]).toEqual(["yes", 3]);
});

test("a token that has expired is not sent", async () => {
  const { daybook, server, issued } = await oauth({ expires_in: 0 });
  expect([(await daybook.run({ concurrency: 1 })).ok, issued(), server.requests.length]).toEqual([true, 3, 3]);
});

test("a second 401 fails, and neither token nor secret is in a report, the ledger or a copy", async () => {
  let isOpen = false;
  const { box, daybook, server, saved } = await oauth({ isAdmitted: () => isOpen, takesBasic: false });
  const failed = await daybook.run({ concurrency: 1 });
  expect([failed.work[0].error, server.requests.length]).toEqual([
    expect.stringContaining("401: Bearer *** is no good"),
    6,
  ]);
  isOpen = true;
  const told = [
    failed,
    await daybook.run(),
    await daybook.logs(),
    await daybook.query("from _daybook.attempts"),
    await daybook.query("from _daybook.intervals"),
  ];
  const copies = saved().map((name) => box.read(`saved/${name}`));
  expect(copies).toEqual([1, 2, 3].map((id) => `{"data":[{"id":${id}}]}\n`));
  expect(JSON.stringify(told)).not.toMatch(/abcdef|cret/);
});

test("a function gives the headers, and is called again on a 401", async () => {
  let calls = 0;
  const { daybook, server } = await against(
    ({ headers }, response) =>
      headers["x-session"] === "session-2" ? [] : response.writeHead(401) && headers["x-session"],
    { auth: async () => ({ "x-session": `session-${++calls}` }) },
    {},
  );
  expect([(await daybook.run()).ok, calls, server.requests.length]).toEqual([true, 2, 4]);
  expect(JSON.stringify(await daybook.logs())).not.toContain("session-");
});

test("HTTP_PROXY is obeyed, with its password, but not for a host in NO_PROXY", async () => {
  const proxy = await httpServer(() => [{ id: 2 }]);
  const { daybook, ids, server } = await against(() => [{ id: 1 }], {}, {});
  vi.stubEnv("http_proxy", proxy.url.replace("//", "//user:pass-word@"));
  vi.stubEnv("no_proxy", "other.test");
  await daybook.backfill({ from: "2024-01-01", to: "2024-01-01" });
  expect(proxy.requests).toMatchObject([
    { url: { origin: server.url }, headers: { "proxy-authorization": `Basic ${btoa("user:pass-word")}` } },
  ]);
  vi.stubEnv("no_proxy", "other.test,127.0.0.1");
  await daybook.run();
  expect(await ids()).toEqual([1, 1, 2]);
});

longTest("HTTPS_PROXY, with or without a scheme, carries TLS through a tunnel", async () => {
  const box = await sandbox();
  const { key, cert, certPath } = selfSigned(box.dir, "IP:127.0.0.1");
  const origin = createSecureServer({ key, cert }, (_, response) => response.end('[{"id":1}]'));
  const tunnels = [];
  const proxy = createServer().on("connect", (request, socket) => {
    tunnels.push(request.url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket
      .on("error", () => {})
      .pipe(connect(origin.address().port, "127.0.0.1").on("error", () => {}))
      .pipe(socket);
  });
  for (const server of [origin, proxy]) {
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close().closeAllConnections());
  }
  const [host, through] = [origin, proxy].map((server) => `127.0.0.1:${server.address().port}`);
  box.write({
    "pipeline.ts": pipelineFile(
      `t: http({ url: "https://${host}/{{ ds }}", columns: { id: "integer" } })`,
      'timetable: daily(), start: "2024-01-01"',
    ),
  });
  for (const [now, https_proxy] of [
    ["2024-01-02", through],
    ["2024-01-03", `http://${through}`],
  ]) {
    const env = { https_proxy, no_proxy: "other.test", NODE_EXTRA_CA_CERTS: certPath };
    expect((await box.start(["run", "--now", now], { env }).done).code).toBe(0);
  }
  expect(tunnels).toEqual([host, host]);
});
