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
