// A store that misbehaves, played by a mock. `s3.test.ts` has a real one.
import { expect, test } from "vitest";
import { pipelineFile } from "../../support/projects.ts";
import { httpServer, sandbox } from "../../support/sandbox.ts";

const entry = (key) => `<Contents><Key>${key}</Key><Size>5</Size><ETag>"e"</ETag></Contents>`;
const listing = (inner) => `<ListBucketResult>${inner}</ListBucketResult>`;
const WHOLE = listing(`${entry("2024-01-01/a.csv")}<IsTruncated>false</IsTruncated>`);
const fault = (status, code) => (response) =>
  response.writeHead(status) && `<Error><Code>${code}</Code><Message>It is so</Message></Error>`;
const READ = (path = "lake/{{ ds }}/*.csv") => `t: files({ path: "s3://${path}", columns: { id: "integer" } })`;
const WRITE = 't: exportFile({ path: "s3://lake/{{ ds }}.csv", sql: "select 1 as n" })';

/** Runs one step against a store that gives `lists`, `puts` and `gets` in turn, repeating the last. */
async function run(step, { lists = [WHOLE], puts = [""], gets = [] }, env = {}) {
  const next = (answers, response) => {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    return typeof answer === "function" ? answer(response) : answer;
  };
  const store = await httpServer(({ method, url }, response) => {
    if (url.pathname.endsWith(".owner")) return method === "PUT" ? "" : response.writeHead(404) && "";
    if (method === "PUT") return next(puts, response);
    if (url.searchParams.has("list-type")) return next(lists, response);
    if (method === "GET" && gets.length > 0) return next(gets, response);
    return response.writeHead(200, { etag: '"e"', "content-length": 5 }) && "id\n1\n";
  });
  const box = await sandbox();
  box.write({
    "pipeline.ts": pipelineFile(step, 'timetable: daily(), start: "2024-01-01", end: "2024-01-01"'),
    config: "[default]\nregion = eu-west-1\n",
  });
  const keys = {
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test-secret",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  };
  const settings = {
    ...keys,
    AWS_ENDPOINT_URL: store.url,
    AWS_CONFIG_FILE: box.path("config"),
    AWS_REGION: undefined,
    ...env,
  };
  const { code, stdout, stderr } = await box.start(["run"], { env: settings }).done;
  return { code, said: stdout + stderr, requests: store.requests };
}

test.each([
  ["cut with no token", listing(`${entry("2024-01-01/a.csv")}<IsTruncated>true</IsTruncated>`), /listing is cut/],
  ["cut in its XML", WHOLE.slice(0, 40), /listing is broken/],
  ["empty", "", /listing is broken/],
])("a listing that is %s is asked for again, and then fails", async (_, broken, message) => {
  const { code, said, requests } = await run(READ(), { lists: [broken] });
  expect([code, said, requests.length]).toEqual([1, expect.stringMatching(message), 3]);
});

test("a listing ends at an empty token, and its keys are decoded", async () => {
  const last = listing(
    `${entry("2024-01-01/a+%01%2B.csv")}<EncodingType>url</EncodingType><IsTruncated>false</IsTruncated><NextContinuationToken/>`,
  );
  const { code, requests } = await run(READ(), { lists: ["", last] });
  expect(requests[0].url.searchParams.get("encoding-type")).toBe("url");
  expect([code, decodeURIComponent(requests[2].url.pathname)]).toEqual([0, "/lake/2024-01-01/a \x01+.csv"]);
});

test("a directory bucket is listed by whole folders", async () => {
  const lists = [
    listing(`${entry("in/ship_2024-01-01a.csv")}${entry("in/ship_2024-01-02a.csv")}<IsTruncated>false</IsTruncated>`),
  ];
  const { said, requests } = await run(
    READ("lake--euw1-az1--x-s3/in/ship_{{ ds }}*.csv"),
    { lists },
    { AWS_S3_DISABLE_EXPRESS_SESSION_AUTH: "true" },
  );
  expect([said, requests[0].url.searchParams.get("prefix")]).toEqual([expect.stringContaining("(1 row)"), "in/"]);
});

test.each([
  [503, "SlowDown"],
  [400, "RequestTimeout"],
])("a PUT that gets %i %s is sent again, signed for the profile's region", async (status, name) => {
  const { code, said, requests } = await run(WRITE, { puts: [fault(status, name), ""] });
  const puts = requests.filter(({ method, url }) => method === "PUT" && url.pathname.endsWith(".csv"));
  expect([code, puts.map(({ body }) => body)]).toEqual([0, ["n\n1\n", "n\n1\n"]]);
  expect([puts[1].headers.authorization, said]).toEqual([
    expect.stringContaining("/eu-west-1/"),
    expect.not.stringContaining("error"),
  ]);
});

test("an archived object is named as one", async () => {
  expect((await run(READ(), { gets: [fault(403, "InvalidObjectState")] })).said).toMatch(
    /It is so\. The object is archived\. Restore it/,
  );
});
