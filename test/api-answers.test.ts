// An answer is whole only when something shows it.
import { expect, test, vi } from "vitest";
import { against } from "./support/api.ts";
import { httpServer, values } from "./support/sandbox.ts";

const rows = (...ids) => ids.map((id) => ({ id }));
/** Gives the answers in turn. A function among them may set headers. */
const inTurn =
  (...answers) =>
  (request, response) => {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    return typeof answer === "function" ? answer(response, request) : answer;
  };
const linked = (header, body) => (response) => response.setHeader("link", header) && body;
const data = (paging, more) => ({ rowsPath: "data", paging, ...more });

test.each([
  [
    "an empty page that repeats its cursor",
    data({ cursor: "c", total: "n" }),
    [
      { n: 2, data: rows(1), c: "a" },
      { n: 2, data: rows(2), c: "b" },
      { n: 2, data: [], c: "b" },
    ],
  ],
  [
    "a null page",
    data({ cursor: "next" }),
    [
      { data: rows(1, 2), next: "b" },
      { data: null, next: null },
    ],
  ],
  [
    "an empty page that names its own offset",
    data({ offset: "o" }),
    [
      { data: rows(1, 2), next_offset: 2 },
      { data: [], next_offset: 2 },
    ],
  ],
  [
    "a dotted key for the page",
    { body: {}, paging: { page: "page.number", in: "body" } },
    [(_, { body }) => rows(1, 2).splice(JSON.parse(body)["page.number"] - 1, 1)],
  ],
  [
    "a charset that names nothing",
    { format: "csv" },
    [(response) => response.setHeader("content-type", "text/csv; charset=latin-1") && "id\n1\n2\n"],
  ],
  ["a bare null", { paging: { page: "p", firstPage: 0 } }, [rows(1, 2), "null"]],
  [
    "a total on the last page alone",
    data({ cursor: "c", total: "n" }),
    [
      { data: rows(1), c: 1 },
      { data: rows(2), n: 2 },
    ],
  ],
  [
    "an empty page that says there is more",
    data({ page: "p", more: "more" }),
    [
      { data: rows(1), more: true },
      { data: [], more: true },
      { data: rows(2), more: false },
    ],
  ],
  ["a misspelt `more`", data({ cursor: "c", more: "hasmore" }), [{ data: rows(1), c: 1 }, { data: rows(2) }]],
  ["`paging: false`", data(false), [{ data: rows(1, 2), has_more: true, next: "/rows?p=2" }]],
  ["a cursor for a later sync", data(), [{ data: rows(1, 2), has_more: false, next_cursor: "later" }]],
  ["empty errors", data(), [{ data: rows(1, 2), errors: [], error: null, ok: true, next: null }]],
  ["`failOn: []`", data(undefined, { failOn: [] }), [{ data: rows(1, 2), errors: ["a"], success: false }]],
  ["rows that hold errors", { format: "jsonl" }, ['{"id":1,"error":"a"}\n{"id":2,"has_more":true}\n']],
  [
    "a Link whose title holds a rel",
    { paging: { link: true } },
    [linked('</s.css>; rel=preload; nopush, <?p=2>; title="a; rel=page 2"; rel="next"', rows(1)), rows(2)],
  ],
  [
    "a 403 with Retry-After",
    {},
    [(response) => response.writeHead(403, { "retry-after": "0" }) && "slow down", rows(1, 2)],
  ],
  [
    "a 403 with a quota's reset",
    {},
    [
      (response) =>
        response.writeHead(403, {
          "x-ratelimit-remaining": "0",
          "x-ratelimit-reset": String(Math.floor(Date.now() / 1000)),
        }) && "",
      rows(1, 2),
    ],
  ],
  [
    "a row that leaves once, with `confirm`",
    { paging: { offset: "o", confirm: true } },
    [rows(9), rows(2), [], rows(1), rows(2), [], rows(1), rows(2), []],
  ],
  [
    "a total that moves once, with `confirm`",
    data({ offset: "o", total: "n", confirm: true }),
    [
      { n: 3, data: rows(9) },
      { n: 2, data: rows(2) },
      { n: 2, data: rows(2, 1) },
      { n: 2, data: rows(1, 2) },
    ],
  ],
])("%s gives every row, and no warning", async (_, options, answers) => {
  const { daybook, ids } = await against(inTurn(...answers), options);
  const { work, notes } = await daybook.run();
  expect([work[0].error, notes.filter((note) => !/do not declare/.test(note)), await ids()]).toEqual([
    null,
    [],
    [1, 2],
  ]);
});

let readings = 0;
test.each([
  [
    "a misspelt cursor",
    data({ cursor: "meta.nextCursor" }),
    [{ data: rows(1), meta: { next_cursor: "b" } }],
    /"meta.next_cursor": "b".*No answer has "meta.nextCursor"/,
  ],
  ["a misspelt cursor beside a bare next", data({ cursor: "nxt" }), [{ data: rows(1), next: "b" }], /"next": "b"/],
  ["has_more with no cursor", data({ cursor: "data.-1.id" }), [{ data: rows(1), has_more: true }], /"has_more": true/],
  ["has_more with no paging", data(), [{ data: rows(1), has_more: true }], /"has_more": true.*`paging: false`/],
  [
    "hasNextPage with no paging",
    { rowsPath: "a.nodes" },
    [{ a: { nodes: rows(1), pageInfo: { hasNextPage: true } } }],
    /a.pageInfo.hasNextPage/,
  ],
  [
    "has_more beside a list",
    data(),
    [{ data: rows(1), page_info: { has_more: true, sort: [{ by: "id" }] } }],
    /page_info.has_more/,
  ],
  ["an error that has the declared columns", {}, [{ ok: false, error: "ratelimited", id: 3 }], /ratelimited/],
  [
    "a token echoed with its slashes escaped",
    { auth: async () => ({ authorization: "Bearer abc/def" }) },
    [(response) => response.writeHead(403) && '{"got":"Bearer abc\\/def"}'],
    /"got":"(Bearer )?\*\*\*"/,
  ],
  ["a next page's token", data(), [{ data: rows(1), nextPageToken: "x" }], /nextPageToken/],
  ["a next link in a list", data(), [{ data: rows(1), links: [{ rel: "next", href: "/2" }] }], /"links"/],
  ["a next page in a header", {}, [(response) => response.setHeader("x-next-page", "2") && rows(1)], /x-next-page/],
  [
    "an empty page with a Link",
    data({ page: "p" }),
    [{ data: rows(1) }, linked('</rows?p=3>; rel="next"', { data: [] })],
    /Link to a next page \(\/rows\?p=3\)/,
  ],
  [
    "`more` with nothing to follow",
    data({ cursor: "c", more: "m" }),
    [{ data: rows(1), m: true }],
    /"m": true, but the page leads to no other/,
  ],
  ["a last row without its field", { paging: { lastRow: "key" } }, [rows(1)], /has no "key"/],
  [
    "rows beyond the total",
    data({ cursor: "c", total: "n" }),
    [
      { n: 1, data: rows(1), c: 1 },
      { n: 1, data: rows(2) },
    ],
    /states 1 row, and its pages held 2/,
  ],
  [
    "a total that no page states",
    data({ cursor: "c", total: "count" }),
    [{ data: rows(1) }],
    /no number of rows at "count"/,
  ],
  [
    "a listing that keeps shifting",
    { paging: { link: true, confirm: true } },
    [() => rows(++readings)],
    /keeps shifting/,
  ],
  ["success: false", data(), [{ success: false, error: "token expired", data: [] }], /token expired/],
  ["an error in place of the rows", data(), [{ ok: false, error: "ratelimited" }], /reports an error.*ratelimited/],
  ["an error and nothing else", {}, [{ error: "rate limited" }], /rate limited/],
  [
    "an error with `rowsOptional`",
    data(undefined, { rowsOptional: true }),
    [{ error: { code: 7 } }],
    /reports an error/,
  ],
  [
    "an error in place of CSV",
    { format: "csv" },
    [(response) => response.setHeader("content-type", "application/json") && { error: "quota" }],
    /quota/,
  ],
  [
    "errors on page 2",
    data({ cursor: "c" }),
    [
      { data: rows(1), c: 1 },
      { data: [], errors: [{ message: "Throttled" }] },
    ],
    /Throttled/,
  ],
  [
    "a field that `failOn` names",
    data(undefined, { failOn: ["status.fault"] }),
    [{ data: rows(1), status: { fault: "partial" } }],
    /partial/,
  ],
  ["no rows where they belong", data(), [{ resultSizeEstimate: 0 }], /rowsOptional/],
  ["a 403 with no wait", {}, [(response) => response.writeHead(403) && "no", rows(1)], /Check the credentials/],
])("%s fails the interval, and nothing is saved", async (_, options, answers, message) => {
  const { daybook, saved } = await against(inTurn(...answers), options);
  expect([(await daybook.run()).work[0].error, saved()]).toEqual([expect.stringMatching(message), []]);
});

test.each([
  [
    "a row on two pages",
    data({ offset: "o", total: "n" }),
    [
      { n: 3, data: rows(1, 2) },
      { n: 3, data: rows(1) },
    ],
    /two pages.*\{"id":1\}/,
  ],
  ["`firstPage` beside `offset`", { paging: { offset: "o", firstPage: 1 } }, [rows(1), []], /`firstPage` does nothing/],
  ["a text error beside rows", data(), [{ data: rows(1), error: "deprecated" }], /deprecated/],
  [
    "a null page after `more`",
    data({ cursor: "c", more: "m" }),
    [{ data: rows(1), m: true, c: 1 }, { data: null }],
    /page 2, which has no list of rows/,
  ],
  ["a count of pages above one", data(), [{ data: rows(1), total_pages: 5 }], /"total_pages": 5/],
  ["a bare next", data(), [{ data: rows(1), next: "2024-01-02" }], /"next": "2024-01-02"/],
  ["a count above the rows", data(), [{ data: rows(1), total_count: 40 }], /"total_count": 40/],
  [
    "a 302 that drops the body",
    { body: { day: "{{ ds }}" } },
    [(response) => response.writeHead(302, { location: "/v2" }) && "", rows(1)],
    /302.*without the body/,
  ],
])("%s is a warning", async (_, options, answers, message) => {
  const { daybook } = await against(inTurn(...answers), options);
  expect(await daybook.run()).toMatchObject({ ok: true, notes: [expect.stringMatching(message)] });
});

test("a link to another origin is followed without the headers, with a warning", async () => {
  const other = await httpServer(() => ({ data: rows(2) }));
  const { daybook } = await against(
    () => ({ data: rows(1), next: other.url }),
    data({ next: "next" }, { headers: { authorization: "Bearer dummy" } }),
  );
  expect((await daybook.run()).notes).toEqual([expect.stringContaining(`${other.url}, so the headers were left off`)]);
});

test.each([
  [{ offset: "o" }, 1],
  [{ offset: "o", confirm: true }, 0],
  [{ page: "p" }, 1],
  [{ page: "p", firstPage: 0 }, 0],
  [{ page: "p", totalHeader: "x-total" }, 0],
])("check has, for paging by %j, %i warning", async (paging, count) => {
  const { daybook } = await against(() => [], { paging });
  expect((await daybook.check()).findings.map(({ rule }) => rule)).toEqual(Array(count).fill("unsure-paging"));
});

test("a cursor goes back as the API's own value, and the rest of the request as it was written", async () => {
  const byBody = await against(inTurn({ data: rows(1), c: [17, "a"] }, { data: rows(2), c: 7 }, { data: [] }), {
    ...data({ cursor: "c", param: "variables.after", in: "body" }),
    body: { query: "q", variables: { day: "{{ ds }}" } },
  });
  await byBody.daybook.run();
  expect(byBody.server.requests.map(({ body }) => JSON.parse(body))).toEqual(
    [undefined, [17, "a"], 7].map((after) => ({ query: "q", variables: { day: "2024-01-01", after } })),
  );
  const server = await httpServer(inTurn(rows(1), []));
  const { daybook } = await against(() => [], {
    url: `${server.url}/?d={{ ds }}&page=9&$filter=a%20eq%201&flag`,
    paging: { page: "page", firstPage: 0 },
  });
  await daybook.run();
  expect(server.requests[0].url.search).toBe("?d=2024-01-01&$filter=a%20eq%201&flag&page=0");
});

test("a Retry-After in the asctime form is in GMT, whatever the machine's zone", async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.parse("2024-01-02T00:00:00Z"), shouldAdvanceTime: true });
  const { daybook } = await against(
    (_, response) => response.writeHead(503, { "retry-after": "Tue Jan  2 01:00:30 2024" }) && "",
  );
  const report = await daybook.run().finally(() => vi.useRealTimers());
  expect(report.work[0].error).toMatch(/a wait of 1h/);
});

test.each([
  ["windows-1251", Buffer.from("\xcc\xee\xf1\xea\xe2\xe0", "latin1")],
  ["ISO-8859-1", Buffer.from("Москва")],
])("text that is said to be %s loads as it was meant", async (charset, name) => {
  const { daybook } = await against(
    (_, response) =>
      void response
        .setHeader("content-type", `text/csv; charset="${charset}"`)
        .end(Buffer.concat([Buffer.from("name\n"), name])),
    { format: "csv", columns: { name: "text" } },
  );
  expect([(await daybook.run()).notes, await values(daybook, "select name from t")]).toEqual([[], [["Москва"]]]);
});

test.each(["json", "jsonl", "csv", "parquet", "xlsx"])(
  "a 204 in place of %s is an interval with no rows",
  async (format) => {
    const { daybook, ids } = await against((_, response) => response.writeHead(204) && "", {
      format,
      saveAs: undefined,
    });
    expect([(await daybook.run()).work, await ids(), (await daybook.audit()).ok]).toMatchObject([
      [{ state: "done", rows: 0 }],
      [],
      true,
    ]);
  },
);

test("a copy that is already saved loads, whatever its envelope says", async () => {
  const { box, daybook, ids } = await against(() => [], data());
  box.write({ "saved/2024-01-01.json": JSON.stringify({ data: rows(1), has_more: true, errors: ["old"] }) });
  expect([(await daybook.run()).ok, await ids()]).toEqual([true, [1]]);
});
