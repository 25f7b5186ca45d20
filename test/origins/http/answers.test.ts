// An answer is whole only when something shows it.
import { expect, test } from "vitest";
import { against } from "../../support/api.ts";
import { data, inTurn, linked, play, rows } from "./answers.ts";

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
    "a total that is only a lower bound",
    data({ offset: "o", total: "n.value" }),
    [rows(1), rows(2), []].map((page) => ({ n: { value: 1, relation: "gte" }, data: page })),
  ],
  [
    "a first page that a filter has emptied",
    data({ page: "p", firstPage: 1 }),
    [(_, { url }) => ({ data: url.searchParams.get("p") === "2" ? rows(1, 2) : [], total_pages: 2 })],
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
    inTurn((response) => response.writeHead(403, { "retry-after": "0" }) && "slow down", rows(1, 2)),
  ],
  [
    "a 403 with a quota's reset",
    {},
    inTurn(
      (response) =>
        response.writeHead(403, {
          "x-ratelimit-remaining": "0",
          "x-ratelimit-reset": String(Math.floor(Date.now() / 1000)),
        }) && "",
      rows(1, 2),
    ),
  ],
  [
    "a row that leaves once, under links that count",
    data({ next: "next" }),
    inTurn(
      { data: rows(9), next: "?offset=1" },
      { data: rows(2) },
      ...[1, 2].flatMap(() => [{ data: rows(1), next: "?offset=1" }, { data: rows(2) }]),
    ),
  ],
  [
    "a row that is on two pages once",
    data({ cursor: "c" }),
    inTurn({ data: rows(9, 1), c: "a" }, { data: rows(1) }, { data: rows(1), c: "a" }, { data: rows(2) }),
  ],
  ["a count equal to the rows", data(), [{ data: rows(1, 2), count: 2, total_count: 2, total_pages: 1 }]],
  ["a total that is money", data(), [{ data: rows(1, 2), total: 450, currency: "EUR" }]],
  ["a total beside its tax", data(), [{ data: rows(1, 2), total: 1200, tax: 200 }]],
  [
    "rows with counts of their own",
    {},
    [
      [
        { id: 1, total_count: 7 },
        { id: 2, total_count: 9 },
      ],
    ],
  ],
  [
    "a last page that says there are no more",
    data({ page: "p" }),
    [{ data: rows(1, 2) }, { data: null, message: "No more records" }],
  ],
  [
    "a page that a filter left empty",
    data({ page: "p", firstPage: 1 }),
    [rows(1), [], rows(2), []].map((own) => ({ data: own, total_pages: 3 })),
  ],
  [
    "a 400 past the stated pages",
    data({ page: "p" }),
    [{ data: rows(1, 2), total_pages: 1 }, (response) => response.writeHead(400) && ""],
  ],
  [
    "a row that leaves once, under a cursor that counts",
    data({ cursor: "c", param: "from", in: "body" }, { body: {} }),
    inTurn(
      { data: rows(9), c: 1 },
      { data: rows(2) },
      ...[1, 2].flatMap(() => [{ data: rows(1), c: 1 }, { data: rows(2) }]),
    ),
  ],
  [
    "a total of a figure that the rows have",
    data(),
    [
      {
        data: [
          { id: 1, users: 5 },
          { id: 2, users: 6 },
        ],
        total_users: 9,
        total_seconds: 40,
      },
    ],
  ],
  [
    "a total with shipping",
    data(),
    [
      {
        data: [
          { id: 1, amount: 50 },
          { id: 2, amount: 60 },
        ],
        total: 125,
        currency: "EUR",
      },
    ],
  ],
  [
    "a good code on an empty page",
    data({ page: "p", firstPage: 1 }),
    [
      { data: rows(1, 2), code: 20000 },
      { data: [], code: 20000 },
    ],
  ],
  ["a cut list that no column takes", data(), [{ data: [{ id: 1, lines: { data: [], has_more: true } }, { id: 2 }] }]],
  ["a warning of something else", data(), [{ data: rows(1, 2), warnings: ["v1 is deprecated"] }]],
  ["a count before a filter", data(), [{ data: rows(1, 2), recordsTotal: 57, recordsFiltered: 2 }]],
  [
    "good news on an empty page",
    data({ page: "p", firstPage: 1 }),
    [{ data: rows(1, 2) }, { data: [], message: "No records found within the date limit" }],
  ],
  [
    "a `lastRow` that only spells a date",
    { paging: { lastRow: "update_id" } },
    [[{ id: 1, update_id: 1 }], [{ id: 2, update_id: 2 }], []],
  ],
  [
    "a row that is edited between pages once",
    data({ cursor: "c" }, { columns: { id: "integer", v: "integer" } }),
    inTurn(
      { data: [{ id: 1, v: 1 }], c: "a" },
      {
        data: [
          { id: 2, v: 1 },
          { id: 1, v: 2 },
        ],
      },
      { data: [{ id: 2, v: 1 }], c: "a" },
      { data: [{ id: 1, v: 2 }] },
    ),
  ],
  [
    "a 404 after a last page",
    data({ page: "p", firstPage: 1 }),
    [{ data: rows(1, 2), has_next: false }, (response) => response.writeHead(404) && ""],
  ],
  [
    "a note on an empty page",
    data({ page: "p", firstPage: 1 }),
    [{ data: rows(1, 2) }, { data: [], note: "Times are in UTC", message: "Data not found" }],
  ],
  ...["Orders", "No failed payments found", "Consulta realizada"].map((message) => [
    `the message "${message}" on an empty page`,
    data({ page: "p", firstPage: 1 }),
    [{ data: rows(1, 2) }, { data: [], message, code: "LDN01" }],
  ]),
  ["a code of 0 with its message", data(), [{ data: rows(1, 2), error_code: 0, error_message: "Operation completed" }]],
  [
    "a count that is the sum of the rows' own",
    data(),
    [
      {
        data: [
          { id: 1, count: 5 },
          { id: 2, count: 6 },
        ],
        count: 11,
        followers_count: 50,
      },
    ],
  ],
  [
    "a `lastRow` that is the id of a time",
    { paging: { lastRow: "time_id" } },
    [[{ id: 1, time_id: 1 }], [{ id: 2, time_id: 2 }], []],
  ],
  [
    "a field beside a declared path that changes",
    { paging: { page: "p", firstPage: 1 }, columns: { id: { type: "integer", from: "a.n" } } },
    ({ url }) =>
      [1, 2].filter((n) => String(n) === url.searchParams.get("p")).map((n) => ({ a: { n, sig: Math.random() } })),
  ],
  ["a count that is a page's size", data(), [{ data: rows(1, 2), paging: { count: 10, start: 0, total: 2 } }]],
  [
    "a sum under another noun",
    data(),
    [
      {
        data: [
          { id: 1, score: 200 },
          { id: 2, score: 300 },
        ],
        total_points: 600,
      },
    ],
  ],
  ["a total with cents", data(), [{ data: rows(1, 2), total: 19.98 }]],
  [
    "a total of the rows' amounts",
    data(),
    [
      {
        data: [
          { id: 1, amount: { value: 100 } },
          { id: 2, amount: { value: 250 } },
        ],
        total: 350,
      },
    ],
  ],
  [
    "a total of prices by quantities",
    data(),
    [
      {
        data: [
          { id: 1, price: 100, qty: 2 },
          { id: 2, price: 250, qty: 1 },
        ],
        total: 450,
      },
    ],
  ],
  [
    "figures of other things",
    data(),
    [{ data: rows(1, 2), account: { count: 40 }, book: { pages: 320 }, project: { done: false }, offset: 5.5 }],
  ],
  ["`total: false`", data({ total: false }), [{ data: rows(1, 2), total: 900 }]],
  ["a next day", data(), [{ data: rows(1, 2), next: "2024-01-02" }]],
  ["an error that is none", data(), [{ data: rows(1, 2), error: { code: 0, message: "OK" }, status: 200 }]],
  [
    "a cursor of 0 that leads to the start",
    data({ cursor: "c" }),
    [
      { data: rows(1), c: 7 },
      { data: rows(2), c: 0 },
      { data: rows(1), c: 7 },
    ],
  ],
  [
    "a cursor of -1",
    data({ cursor: "c" }),
    [
      { data: rows(1), c: 7 },
      { data: rows(2), c: -1 },
    ],
  ],
  [
    "a 404 past the stated count",
    data({ page: "p" }),
    [{ data: rows(1), count: 2 }, { data: rows(2), count: 2 }, (response) => response.writeHead(404) && ""],
  ],
  [
    "a Link that says it has no results",
    { paging: { link: true } },
    [linked("<?c=a>; rel='next'", rows(1)), linked('<?c=b>; rel="next"; results="false"', rows(2))],
  ],
  [
    "CSV that is served as a web page",
    { format: "csv" },
    [(response) => response.setHeader("content-type", "text/html") && "id\n1\n2\n"],
  ],
  [
    "a row that leaves once",
    { paging: { offset: "o" } },
    inTurn(rows(9), rows(2), [], rows(1), rows(2), [], rows(1), rows(2), []),
  ],
  [
    "a total that moves once",
    data({ offset: "o", total: "n" }),
    inTurn({ n: 3, data: rows(9) }, { n: 2, data: rows(2) }, { n: 2, data: rows(2, 1) }, { n: 2, data: rows(1, 2) }),
  ],
])("%s gives every row, and no warning", async (_, options, answers) => {
  const { daybook, ids } = await against(play(answers), options);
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
  [
    "a total that is the page's own count",
    data({ page: "p", total: "count" }),
    [{ data: rows(1), count: 1, total_count: 3 }],
    /"total_count": 3/,
  ],
  [
    "such a total beside a number of pages",
    data({ page: "p", total: "count" }),
    [{ data: rows(1), count: 1, total_pages: 3 }],
    /"total_pages": 3/,
  ],
  [
    "a total beside a currency and a round page",
    data(),
    [{ data: rows(...Array(20).keys()), total: 250, currency: "EUR" }],
    /"total": 250/,
  ],
  [
    "a cursor that is a time",
    data(),
    [{ data: rows(1), pagination: { next: "2024-01-01T10:00:00Z" } }],
    /pagination.next/,
  ],
  ["no_of_pages", data(), [{ data: rows(1), no_of_pages: 3 }], /no_of_pages/],
  ["next_after_id", data(), [{ data: rows(1), next_after_id: 1 }], /next_after_id/],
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
    /Link to a next page/,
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
  ["a vendor's code beside no rows", data(), [{ data: [], errno: 40014, tip: "令牌过期" }], /"errno": 40014/],
  ["a report that is still running", data(), [{ data: rows(1), state: "RUNNING" }], /"state": "RUNNING"/],
  ["a warning of a cut", data(), [{ data: rows(1), warnings: [{ text: "Result truncated" }] }], /Result truncated/],
  ["a count beside a currency", data(), [{ data: [{ id: 1, amount: 50 }], total: 5, currency: "EUR" }], /"total": 5/],
  ["a count by another noun", data(), [{ data: rows(1), total_orders: 5 }], /"total_orders": 5/],
  ["a 206", {}, [(response) => response.writeHead(206) && rows(1)], /only a part/],
  [
    "a flag on a way through a list",
    { rowsPath: "reports.0.rows" },
    [{ reports: [{ rows: rows(1), nextPageToken: "b" }] }],
    /nextPageToken/,
  ],
  ["a link to a last page", data(), [{ data: rows(1), links: { last: "/rows?page=9" } }], /links.last/],
  ["a count with a point", data(), ['{"data":[{"id":1}],"totalCount":250.0}'], /totalCount/],
  ["a full page", data(), [{ data: rows(...Array(10).keys()), limit: 10 }], /as many rows as "limit": 10/],
  ["bad news beside no rows", data(), [{ data: [], message: "Service is under maintenance" }], /maintenance/],
  [
    "a 204 after a promise",
    data({ cursor: "c" }),
    [{ data: rows(1), c: "b", has_more: true }, (response) => response.writeHead(204) && ""],
    /has_more.*next-page/s,
  ],
  [
    "a `total` that is a page's own",
    data({ page: "p", total: "count" }),
    [{ data: rows(1), count: 1, total: 9, next: "/2" }],
    /"total": 9/,
  ],
  [
    "a short list in a row",
    data(undefined, { columns: { id: "integer", notes: "json" } }),
    [{ data: [{ id: 1, notes: { maxResults: 1, total: 57, comments: [{}] } }] }],
    /notes.total/,
  ],
  [
    "a page that fills its body's limit",
    { body: { query: "{ orders(first: 12) { id } }" } },
    [rows(...Array(12).keys())],
    /first=12/,
  ],
  [
    "a round page beside a currency",
    data(),
    [{ data: rows(...Array(25).keys()), total: 900, currency: "EUR" }],
    /"total": 900/,
  ],
  ["a search that ended early", data(), [{ data: rows(1), terminated_early: true }], /terminated_early/],
  ["a flag in words", data(), [{ data: rows(1), moreResults: "NOT_FINISHED" }], /NOT_FINISHED/],
  [
    "a full page beside a least count",
    data(undefined, { body: { size: 10 } }),
    [{ data: rows(...Array(10).keys()), total: { value: 10, relation: "gte" } }],
    /size=10/,
  ],
  ["bad news in good words", data(), [{ data: [], message: "Request unsuccessful" }], /unsuccessful/],
  ["an error under another name", data(), [{ data: [], errorText: "cursor gone" }], /cursor gone/],
  ["a code in words", data(), [{ data: [], code: "TooManyRequests" }], /TooManyRequests/],
  [
    "another list beside a null",
    data(undefined, { rowsOptional: true }),
    [{ data: null, orders: rows(1) }],
    /one at "orders"/,
  ],
  [
    "a flag of a listing of credits",
    { rowsPath: "credits.nodes" },
    [{ credits: { nodes: rows(1), pageInfo: { hasNextPage: true } } }],
    /hasNextPage/,
  ],
  [
    "a cursor beside another list's flag",
    data(),
    [{ data: rows(1), next_cursor: "b", comments: { has_more: false } }],
    /next_cursor/,
  ],
  ["a throttled page", data({ page: "p" }), [{ data: rows(1) }, { data: [], throttled: true }], /throttled/],
  [
    "a count by a noun that the rows have too",
    data(),
    [{ data: [{ id: 1, order_date: "2024-01-01" }], total_orders: 5 }],
    /total_orders/,
  ],
  ["an error in a side object", data(), [{ data: [], metadata: { status: "error" } }], /metadata.status/],
  ["Hydra's next page", data(), [{ data: rows(1), "hydra:view": { "hydra:next": "/2" } }], /hydra:next/],
  ["a count of companies", { rowsPath: "companies" }, [{ companies: rows(1), company_count: 50 }], /company_count/],
  ["a count of hits", data(), [{ data: rows(1), hits: 5 }], /"hits": 5/],
  ["a vendor's header", {}, [(response) => response.setHeader("opc-next-page", "b") && rows(1)], /opc-next-page/],
  [
    "a cut list in a row",
    data(undefined, { columns: { id: "integer", lines: { type: "json", from: "items.nodes" } } }),
    [{ data: [{ id: 1, items: { nodes: [], pageInfo: { hasNextPage: true } } }] }],
    /items.pageInfo.hasNextPage.*next-page/s,
  ],
  ["a text error beside rows", data(), [{ data: rows(1), error: "deprecated" }], /deprecated/],
  [
    "an error on the way to the rows",
    { rowsPath: "r.data" },
    [{ r: { data: [], Error: "down" } }],
    /"r.Error": "down"/,
  ],
  ["a status that is an error", data(), [{ data: [], status: "OVER_QUERY_LIMIT" }], /OVER_QUERY_LIMIT/],
  ["a null page with a code", data({ page: "p" }), [{ data: rows(1) }, { data: null, code: 500 }], /"code": 500/],
  ["lines that end in an error", { format: "jsonl" }, ['{"id":1}\n{"error":"aborted"}\n'], /aborted/],
  ["words in place of CSV", { format: "csv" }, ["Error: try later"], /No header.*try later/],
  [
    "bad news beside no rows",
    data({ page: "p" }),
    [{ data: rows(1) }, { code: "50011", msg: "Rate limit reached", data: [] }],
    /Rate limit/,
  ],
  ["a job that is still running", data(), [{ status: "running", data: [] }], /running/],
  ["a search that timed out", data(), [{ timed_out: true, data: rows(1) }], /timed_out/],
  [
    "rows elsewhere, with `rowsOptional`",
    data(undefined, { rowsOptional: true }),
    [{ files: rows(1) }],
    /has one at "files"/,
  ],
  ["a flag beside a lone row", {}, [{ id: 1, has_more: true }], /has_more/],
  [
    "a misspelt next beside a cursor",
    data({ next: "next_url" }),
    [{ data: rows(1), cursor: "abc" }],
    /"cursor": "abc"/,
  ],
  [
    "paging by a time",
    { paging: { lastRow: "updated_at" } },
    [[{ id: 1, updated_at: 5 }], []],
    /may have the same "updated_at"/,
  ],
  ["a quota that is exceeded", data(), [{ error: "Disk quota exceeded" }], /reports an error/],
  [
    "a null page after `more`",
    data({ cursor: "c", more: "m" }),
    [{ data: rows(1), m: true, c: 1 }, { data: null }],
    /Page 2 has neither/,
  ],
  [
    "an empty last page of those stated",
    data({ page: "p" }),
    [{ data: rows(1), total_pages: 2 }, { data: [] }],
    /"total_pages": 2, and 1 page/,
  ],
  [
    "a count that falls",
    data({ cursor: "c" }),
    [
      { data: rows(1), total_count: 5, c: "a" },
      { data: rows(2), total_count: 1 },
    ],
    /"total_count": 5/,
  ],
  [
    "rows on page 0",
    { paging: { page: "p" } },
    ({ url }) => rows(1, 2).splice(url.searchParams.get("p"), 1),
    /Page 0 has rows.*firstPage/,
  ],
  ["a count in each row", {}, [[{ id: 1, total_count: 5 }]], /"total_count": 5/],
  ["a count in a header", {}, [(response) => response.setHeader("x-total-count", "5") && rows(1)], /x-total-count/],
  ["a flag in a header", {}, [(response) => response.setHeader("x-has-more", "True") && rows(1)], /x-has-more/],
  ["a count named after the rows", { rowsPath: "orders" }, [{ orders: rows(1), total_orders: 5 }], /total_orders/],
  ...[
    { total_pages: 5 },
    { total_count: 40 },
    { total: "1,234" },
    { total: 5, page: 1, currency: "EUR" },
    { page: { totalElements: 5, sort: [{ by: "id" }] } },
    { meta: [{ total: 5 }] },
    { "hydra:totalItems": 5 },
    { "@iot.nextLink": "/2" },
    { has_more: "Y" },
    { hasMoreOrders: true },
    { isLast: false },
    { exceededTransferLimit: true },
    { remaining: 3 },
    { pages_remaining: 2 },
    { stats: { total: 55 } },
    { totals: { records: 55 } },
    { total: { count: 55 } },
    { more: "/x?page=2" },
    { next_order_id: 21 },
    { next: "2024-01-01T10:00:00Z" },
    { meta: { page: 0, last_page: 1 } },
    { _links: { last: { href: "/x?offset=40" } } },
    { queryLocator: "a" },
    { offset: "itr1/rec2" },
    { links: [{ name: "next", uri: "/2" }] },
  ].map((sign) => [
    JSON.stringify(sign),
    data(),
    [{ data: rows(1), ...sign }],
    new RegExp(`"${Object.keys(sign)[0]}.*\`paging`),
  ]),
  ["a link to a last page", data(), [linked('</x?page=3>; rel="last"', { data: rows(1) })], /"link": .*1 page came/],
  [
    "an error with the code 0",
    data(),
    [{ data: [], error: { code: 0, message: "rate limit exceeded" } }],
    /rate limit/,
  ],
  [
    "a total far above the rows' amounts",
    data(),
    [{ data: [{ id: 1, amount: 5 }], total: 480, currency: "USD" }],
    /"total": 480/,
  ],
  ["a 403 with no wait", {}, [(response) => response.writeHead(403) && "no", rows(1)], /Check the credentials/],
])("%s fails the interval, and nothing is saved", async (_, options, answers, message) => {
  const { daybook, saved } = await against(play(answers), options);
  expect([(await daybook.run()).work[0].error, saved()]).toEqual([expect.stringMatching(message), []]);
});

let signature = 0;
test.each([
  [
    "repeated-rows",
    data({ offset: "o", total: "n" }),
    [
      { n: 3, data: rows(1, 2) },
      { n: 3, data: rows(1) },
    ],
    [1, 1, 2],
  ],
  [
    "repeated-rows",
    { paging: { page: "p", firstPage: 1 } },
    [[1, 2], [2, 3], []].map((ids) => () => ids.map((id) => ({ id, signed: signature++ }))),
    [1, 2, 2, 3],
  ],
  [
    "tied-rows",
    { paging: { lastRow: "t" } },
    [
      [
        { id: 1, t: 5 },
        { id: 2, t: 5 },
      ],
      [],
    ],
    [1, 2],
  ],
  ["next-page", data({ cursor: "c" }), [{ data: rows(1), c: null, has_more: true }], [1]],
  [
    "post-redirect",
    { body: { day: "{{ ds }}" } },
    [(response) => response.writeHead(302, { location: "/v2" }) && "", rows(1)],
    [1],
  ],
])("%s fails until it is silenced", async (rule, options, answers, loaded) => {
  const { daybook, saved } = await against(play(answers), options);
  expect([(await daybook.run()).work[0].error, saved()]).toEqual([expect.stringContaining(`silence: ["${rule}"]`), []]);
  const silenced = await against(play(answers), { ...options, silence: [rule] });
  expect([(await silenced.daybook.run()).ok, await silenced.ids()]).toEqual([true, loaded]);
});
