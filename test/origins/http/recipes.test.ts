// Runs each recipe in docs/apis.md against a mock that pages as that API's documentation says.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { against } from "../../support/api.ts";
import { ROOT } from "../../support/sandbox.ts";

const TABLE = readFileSync(join(ROOT, "docs/apis.md"), "utf8")
  .split(/^\| API .*\n.*\n/m)[1]
  .split("\n\n")[0];
const RECIPES = new Map(
  TABLE.split("\n").map((line) => {
    const [, api, options] = line.split("|").map((cell) => cell.trim());
    return [api, new Function(`return { ${options.replaceAll("`", "")} }`)()];
  }),
);

const SIZE = 2;
const query = (request, name) => request.url.searchParams.get(name);
const pageAt = (rows, at) => ({ page: rows.slice(at, at + SIZE), hasMore: at + SIZE < rows.length });

const odata = (isCounted) => (rows, request) => {
  const at = Number(query(request, "$skiptoken"));
  const { page, hasMore } = pageAt(rows, at);
  return {
    "@odata.context": "http://test/$metadata#rows",
    // The count is on the first page alone, and the last has a link for later changes.
    ...(isCounted && at === 0 && { "@odata.count": rows.length }),
    value: page,
    ...(hasMore
      ? { "@odata.nextLink": `/rows?$skiptoken=${at + SIZE}` }
      : { "@odata.deltaLink": "/rows?$deltatoken=x" }),
  };
};

const MOCKS = {
  Stripe(rows, request) {
    const { page, hasMore } = pageAt(rows, Number(query(request, "starting_after")));
    return { object: "list", url: "/v1/charges", has_more: hasMore, data: page };
  },
  Slack(rows, request) {
    // Rows are filtered after they are paged, so a page in the middle can be empty.
    const [at, wasEmpty] = JSON.parse(atob(query(request, "cursor") ?? btoa("[0, true]")));
    const { page, hasMore } = wasEmpty ? pageAt(rows, at) : { page: [], hasMore: true };
    const next = btoa(JSON.stringify(wasEmpty ? [at + SIZE, false] : [at, true]));
    return { ok: true, messages: page, has_more: hasMore, response_metadata: { next_cursor: hasMore ? next : "" } };
  },
  GitHub(rows, request, response) {
    const number = Number(query(request, "page") ?? 1);
    const { page, hasMore } = pageAt(rows, (number - 1) * SIZE);
    const links = {
      ...(number > 1 && { prev: number - 1, first: 1 }),
      ...(hasMore && { next: number + 1, last: Math.ceil(rows.length / SIZE) }),
    };
    const header = Object.entries(links).map(([rel, to]) => `</rows?page=${to}>; rel="${rel}"`);
    if (header.length > 0) response.setHeader("link", header.join(", "));
    return page;
  },
  Google(rows, request) {
    // A full last page still has a token, and an empty list is left out.
    const at = Number(query(request, "pageToken"));
    const { page } = pageAt(rows, at);
    return {
      kind: "calendar#events",
      ...(page.length > 0 && { items: page }),
      ...(page.length === SIZE ? { nextPageToken: String(at + SIZE) } : { nextSyncToken: "CPDAlvWD" }),
    };
  },
  OData: odata(false),
  "OData with `$count=true`": odata(true),
  "GraphQL connection"(rows, request) {
    const { variables } = JSON.parse(request.body);
    const { page, hasMore } = pageAt(variables.day === "2024-01-01" ? rows : [], Number(variables.after ?? 0));
    // The last page has a cursor too, and another connection has pages of its own.
    const labels = { nodes: [{ name: "a" }], pageInfo: { hasNextPage: true } };
    return {
      data: {
        labels,
        orders: { nodes: page, pageInfo: { hasNextPage: hasMore, endCursor: page.at(-1)?.id.toString() ?? null } },
      },
    };
  },
  SCIM(rows, request) {
    const startIndex = Math.max(1, Number(query(request, "startIndex")));
    const { page } = pageAt(rows, startIndex - 1);
    return {
      totalResults: rows.length,
      startIndex,
      itemsPerPage: page.length,
      ...(page.length > 0 && { Resources: page }),
    };
  },
  Elasticsearch(rows, request) {
    // Its sort values are longs, which a double would round.
    const at = Number(/"search_after":\[922337203685477580(\d),"tie"\]/.exec(request.body)?.[1] ?? 0);
    const hits = pageAt(rows, at).page.map(({ id }) => `{"id":${id},"sort":[922337203685477580${id},"tie"]}`);
    return `{"timed_out":false,"_shards":{"total":1,"failed":0},"hits":{"total":{"value":${rows.length}},"hits":[${hits}]}}`;
  },
};

test("every recipe has a mock", () => expect([...RECIPES.keys()]).toEqual(Object.keys(MOCKS)));

test.each([...RECIPES.keys()])(
  "the recipe for %s loads no rows, one page, full pages and a short last page",
  async (api) => {
    const counts = [5, 0, 1, 4];
    const options = RECIPES.get(api);
    const body = options.paging.in === "body" && { body: { variables: { day: "{{ ds }}" } } };
    for (const count of counts) {
      const rows = Array.from({ length: count }, (_, at) => ({ id: at + 1 }));
      const { daybook, ids } = await against((request, response) => MOCKS[api](rows, request, response), {
        ...options,
        ...body,
      });
      const { ok, notes } = await daybook.run();
      expect([ok, notes.filter((note) => !/do not declare: sort/.test(note)), await ids()]).toEqual([
        true,
        [],
        rows.map(({ id }) => id),
      ]);
    }
  },
);

test("a search that timed out, or lost a shard, is not taken for whole", async () => {
  for (const partial of [{ timed_out: true }, { _shards: { failed: 1 } }]) {
    const { daybook } = await against(() => ({ ...partial, hits: { hits: [] } }), {
      ...RECIPES.get("Elasticsearch"),
      body: {},
    });
    expect((await daybook.run()).work[0].error).toMatch(/reports an error: "(timed_out": true|_shards.failed": 1)/);
  }
});
