import { failure } from "../../errors.ts";
import { valueAt } from "../../files/text/json-splitter.ts";
import type { Paging } from "./options.ts";
import { type Answer, type HttpRequest, urlFrom } from "./request.ts";

/** One page of an API's answer. */
export interface Page {
  readonly answer: Answer;
  /** The document without its rows. */
  readonly envelope: unknown;
  readonly rows: number;
}

/** The target of `rel="next"` in a Link header. */
export function nextLink(headers: Headers): string | undefined {
  for (const [, target, parameters = ""] of (headers.get("link") ?? "").matchAll(/<([^>]*)>((?:"[^"]*"|[^<"])*)/g)) {
    const [, quoted, bare] = /;\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]*))/i.exec(parameters) ?? [];
    if ((quoted ?? bare ?? "").toLowerCase().split(/\s+/).includes("next")) return target;
  }
  return undefined;
}

function withParameter(request: HttpRequest, paging: Paging, name: string, value: string | number): HttpRequest {
  if (paging.in === "body")
    return { ...request, body: JSON.stringify({ ...JSON.parse(request.body ?? "{}"), [name]: value }) };
  const url = new URL(request.url);
  url.searchParams.set(name, String(value));
  return { ...request, url };
}

export function firstRequest(base: HttpRequest, paging: Paging): HttpRequest {
  if (paging.page !== undefined) return withParameter(base, paging, paging.page, paging.firstPage ?? 1);
  return paging.offset === undefined ? base : withParameter(base, paging, paging.offset, 0);
}

export function statedTotal(paging: Paging, page: Page): number | undefined {
  const where = paging.total ?? paging.totalHeader;
  if (where === undefined) return undefined;
  const stated = String(paging.total === undefined ? page.answer.headers.get(where) : valueAt(page.envelope, where));
  if (/^\d+$/.test(stated)) return Number(stated);
  throw failure(
    "paging",
    `The answer states no number of rows at "${where}".`,
    "Check `paging.total`. Nothing was saved.",
  );
}

function pointerAt(page: Page, path: string): string | undefined {
  const value = valueAt(page.envelope, path);
  return value === undefined || value === null || value === false || value === "" ? undefined : String(value);
}

/** The request for the page after `page`, if there is one. `soFar` counts it and its rows. */
export function nextRequest(
  base: HttpRequest,
  paging: Paging,
  page: Page,
  soFar: { pages: number; rows: number; total: number | undefined },
): HttpRequest | undefined {
  if (paging.link !== undefined || paging.next !== undefined) {
    const target = paging.next === undefined ? nextLink(page.answer.headers) : pointerAt(page, paging.next);
    return target === undefined ? undefined : { ...base, url: urlFrom(target, page.answer.url) };
  }
  if (paging.cursor !== undefined) {
    const cursor = pointerAt(page, paging.cursor);
    return cursor === undefined ? undefined : withParameter(base, paging, paging.param ?? "cursor", cursor);
  }
  // A short page is no sign of the end: an API may cap a page below what was asked for.
  if (page.rows === 0 || soFar.rows === soFar.total) return undefined;
  if (paging.page !== undefined) return withParameter(base, paging, paging.page, (paging.firstPage ?? 1) + soFar.pages);
  return paging.offset === undefined ? undefined : withParameter(base, paging, paging.offset, soFar.rows);
}
