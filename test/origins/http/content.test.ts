// How an answer's links, cursors, text and rows are taken.
import { expect, test, vi } from "vitest";
import { against } from "../../support/api.ts";
import { httpServer, values } from "../../support/sandbox.ts";
import { data, inTurn, listing, rows } from "./answers.ts";

test("a link to another origin fails, as the headers would be left off", async () => {
  const other = await httpServer(() => ({ data: rows(2) }));
  const { daybook } = await against(
    () => ({ data: rows(1), next: other.url }),
    data({ next: "next" }, { headers: { authorization: "Bearer dummy" } }),
  );
  expect([(await daybook.run()).work[0].error, other.requests]).toEqual([expect.stringContaining("other-origin"), []]);
});

test.each([
  [{ offset: "o" }, 0],
  [{ offset: "o", firstPage: 1 }, 1],
  [{ page: "p", firstOffset: 1 }, 1],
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

async function loadText(charset, bytes, options = { format: "csv" }) {
  const answer = (_, response) =>
    void response.setHeader("content-type", `text/plain; charset="${charset}"`).end(bytes);
  const { daybook } = await against(answer, { columns: { name: "text" }, ...options });
  return (await daybook.run()).work[0].error ?? (await values(daybook, "select name from t")).flat();
}

test("text is read by its charset or its `encoding`, once", async () => {
  expect(await loadText("windows-1251", Buffer.from("name\n\xcc\xee\xf1\xea\xe2\xe0", "latin1"))).toEqual(["Москва"]);
  expect(await loadText("ISO-8859-1", Buffer.from("name\nМосква"))).toMatch(/is valid UTF-8.*encoding: "utf-8"/);
  expect(await loadText("ISO-8859-1", Buffer.from("name\nМосква"), { format: "csv", encoding: "utf-8" })).toEqual([
    "Москва",
  ]);
  const paged = { encoding: "windows-1252", paging: { link: true } };
  expect(await loadText("", Buffer.from('[{"name":"caf\xe9"}]', "latin1"), paged)).toEqual(["café"]);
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

test("an answer that has lost most of its rows replaces the saved one only if the loss is allowed", async () => {
  const { daybook, ids } = await against(inTurn(rows(...Array(20).keys()), rows(1, 2)));
  await daybook.run();
  const again = async (allowLoss) => {
    const { ok } = await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", refetch: true, allowLoss });
    return [ok, (await ids()).length];
  };
  expect([await again(false), await again(true)]).toEqual([
    [false, 20],
    [true, 2],
  ]);
});

test("a saved answer with a bad value says how to ask again", async () => {
  const { daybook, ids } = await against(inTurn(rows("x"), rows(1)));
  expect((await daybook.run()).work[0].error).toMatch(/holds "x".*pass --refetch/s);
  await daybook.run({ refetch: true });
  expect(await ids()).toEqual([1]);
});

test.each([{ limit: 50 }, { limit: 10, total: 10 }, { limit: 10, next: null }])(
  "ten rows beside %j are whole",
  async (envelope) => {
    const { daybook } = await against(() => ({ data: rows(...Array(10).keys()), ...envelope }), data());
    expect((await daybook.run()).work[0]).toMatchObject({ error: null, rows: 10 });
  },
);

test("a status that the request asked for is no error", async () => {
  const server = await httpServer(() => ({ status: "failed", data: rows(1) }));
  const { daybook } = await against(() => [], data(undefined, { url: `${server.url}/?status=failed&d={{ ds }}` }));
  expect((await daybook.run()).work[0]).toMatchObject({ error: null, rows: 1 });
});

test("rows of one customer on two pages are two rows", async () => {
  const row = (ref) => [{ customer_id: 5, ref }];
  const columns = { customer_id: "integer" };
  const { daybook } = await against(
    listing({ data: row("a"), c: "x" }, { data: row("b") }),
    data({ cursor: "c" }, { columns }),
  );
  expect((await daybook.run()).work[0]).toMatchObject({ error: null, rows: 2 });
});
