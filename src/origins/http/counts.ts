// What an answer states of the number of its rows and pages.

import { valueAt } from "../../ingest/text/json-values.ts";
import type { Page } from "./answer.ts";
import { plainName, quoteField } from "./envelope.ts";
import { type Field, fieldsOf, parentOf, THINGS } from "./fields.ts";
import type { HttpRequest } from "./request.ts";

const ROW_COUNT = new RegExp(
  `^(odatacount|allcount|totalcnt|totalnum|nhits|hitcount|matchcount|elementcount|filteredcount|rowsbeforelimitatleast|numfound|found|hits|matches|itotal(display)?records|(opensearch|estimated)?total(size|found|available|number|results|hits|matching|matched)?|(total|full)?${THINGS}?count|(total(num|number(of)?)?|num|nb|numberof)${THINGS}(count|available|size)?|${THINGS}(total|filtered)|counttotal|numbermatched)$`,
);
const PAGE_COUNT =
  /^(pages|lastpage|maxpages?|(total)?pages?count|(total)?(num|nb|no|n|number|count)(of)?pages|(total|num|nb|numberof)pages?|pagestotal)$/;
const PLACE_IN_LISTING = /^((current)?page(number|no|index|size)?|perpage|limit|offset|skip|start)$/;
/** What a `total_…` may measure, other than rows. */
const MEASURE =
  /cents|dollars|euros|sales|fees|taxes|costs|charges|credits|tokens|bytes|(ms|seconds|minutes|hours|days)$/;
const PAGE_SIZE = /^(limit|size|(items)?perpage|pagesize|maxresults)$/;
const SIZE_PARAMETER =
  /limit|size|count|perpage|^(rows|take|top|first|num|length|retmax|max(results|records|items|rows)?)$/;

/** A smaller limit may be met by chance. */
const FEWEST_OF_FULL_PAGE = 10;

/** A figure that is usually the number of rows, or of pages, in the whole listing. */
export interface StatedCount {
  readonly path: string;
  readonly text: string;
  readonly count: number;
  readonly of: "rows" | "pages";
  /** It is a bare `total`, or has the name of one of the rows' figures, and so may as well be a sum. */
  readonly mayBeSum: boolean;
  /** Its name is not one that a page's own count goes by. */
  readonly isOfAll: boolean;
}

/** The usual name for a count that is named after its rows. */
function usualName({ name, path }: Field, rowsPath: string, { sums, rows }: Page, isPaged: boolean): string {
  const own = plainName(rowsPath.split(".").at(-1) ?? "");
  if (PAGE_COUNT.test(name) || ROW_COUNT.test(name)) return name;
  if (/(^|\.)totals?\.$/i.test(parentOf(path)) && (name === own || new RegExp(`^${THINGS}$`).test(name)))
    return "totalrows";
  // With the rows at "orders", `total_orders` is `total_rows`.
  if (own.length > 2 && name.includes(own.replace(/(ie)?.$/, "")))
    return new RegExp(`^((total|num)${own}(count)?|(total)?(${own}?|${own.replace(/ies$/, "y")})(count|total))$`).test(
      name,
    )
      ? "totalrows"
      : name;
  // With the rows at "data" it may be too, unless the rows have such a figure of their own.
  const [, things] = /^total(\w{3,}[^s]s)$/.exec(name) ?? [];
  if (things === undefined || MEASURE.test(things) || !new RegExp(`^(${THINGS}|values?|list|content)$`).test(own))
    return name;
  const isBeside = rowsPath.startsWith(parentOf(path)) || /meta|pag(ing|ination)/i.test(path);
  const inRow = [...sums.keys()].map(plainName);
  // Beside a few rows with figures, it is more likely a sum of theirs.
  const mayBeCut = isPaged || inRow.length === 0 || (rows >= FEWEST_OF_FULL_PAGE && rows % 5 === 0);
  return isBeside && mayBeCut && !inRow.some((key) => key.includes(things)) ? "total" : name;
}

function figureIn({ name, value: given }: Field): string {
  if (name === "last")
    return /[?&]page(\W+number\W+|%5Bnumber%5D)?=(\d+)/.exec(String(valueAt(given, "href") ?? given))?.[2] ?? "";
  // As Elasticsearch states it.
  const stated = name === "total" ? (valueAt(given, "value") ?? given) : given;
  const text = Array.isArray(stated) ? "" : String(stated).replace(/,(?=\d{3})/g, "");
  // A bare total with a point is money.
  return name === "total" ? text : text.replace(/\.0+$/, "");
}

export function countsIn(page: Page, rowsPath: string = ""): StatedCount[] {
  const given = fieldsOf(page, rowsPath);
  const isPaged = given.some(({ name, value }) => PLACE_IN_LISTING.test(name) && /^\d+$/.test(String(value)));
  const fields = given.map((field) => ({ ...field, name: usualName(field, rowsPath, page, isPaged) }));
  const has = (name: RegExp): boolean => fields.some((field) => name.test(field.name));

  const amounts = [...page.sums].flatMap(([field, sum]) =>
    /amount|price|total|value|cost|fee|charge/i.test(field) && !/cents/i.test(field) ? sum : [],
  );
  // A sum of money is near that of the rows' amounts, which a count of a round page's rows may be too.
  const isMoney = (figure: number): boolean =>
    has(/^(currency|(subtotal|tax(es|amount)?|vat|shipping)$)/) &&
    (page.rows < FEWEST_OF_FULL_PAGE || page.rows % (amounts.length > 0 ? 25 : 5) !== 0) &&
    !(amounts.length > 0 && (figure * 2 < Math.min(...amounts) || figure > 2 * Math.max(...amounts)));
  const countsFromZero = fields.some(({ name, value }) => /^(current)?page$/.test(name) && String(value) === "0");
  return fields.flatMap((field) => {
    const { path, name, value } = field;
    const figure = figureIn(field);
    const of = PAGE_COUNT.test(name) || name === "last" ? "pages" : ROW_COUNT.test(name) ? "rows" : undefined;
    const mayBeSum = !isPaged && (name === "total" || page.sums.has(name.replace(/^total/, "")));
    // DataTables states the rows before its filter too.
    const isUnfiltered = /^(recordstotal|itotalrecords)$/.test(name) && has(/filtered|displayrecords/);
    // LinkedIn's is the size of a page.
    const isSize = path.endsWith("paging.count") && has(/^start$/);
    if (
      of === undefined ||
      isSize ||
      !/^\d+$/.test(figure) ||
      isUnfiltered ||
      (name === "total" && mayBeSum && isMoney(Number(figure)))
    )
      return [];
    // Elasticsearch stops counting at a bound.
    const isOfAll = /total|found|odata/.test(name) && valueAt(value, "relation") !== "gte";
    return {
      path,
      text: quoteField(path, valueAt(value, "value") ?? value),
      count: Number(figure) + Number(name === "lastpage" && countsFromZero && page.rows > 0),
      of,
      mayBeSum,
      isOfAll,
    };
  });
}

const SETTING = /(\w+)(?:]|%5D)?\\?"?\s*[=:]\s*"?(\d+)(?![\w.:-])/g;

function isLimitOf(rows: number, name: string = "", value: string = ""): boolean {
  return SIZE_PARAMETER.test(plainName(name)) && Number(value) === rows;
}

/** The request for one row less, if it has a limit that `rows` have just reached. */
export function withSmallerLimit(request: HttpRequest, rows: number): HttpRequest | undefined {
  const lowered = (text: string): string =>
    text.replace(SETTING, (all, name, value) =>
      isLimitOf(rows, name, value) ? all.replace(/\d+$/, `${rows - 1}`) : all,
    );
  const [url, body] = [new URL(lowered(request.url.search), request.url), request.body && lowered(request.body)];
  const isSame = url.href === request.url.href && body === request.body;
  return isSame || rows < FEWEST_OF_FULL_PAGE ? undefined : { ...request, url, body };
}

/** The limit that a page's rows have just reached, in `request`, which is its query and its body, or in its envelope. */
export function limitReachedBy(page: Page, request: string, rowsPath: string = ""): string | undefined {
  const { rows } = page;
  if (rows < FEWEST_OF_FULL_PAGE) return undefined;
  const [, name] = [...request.matchAll(SETTING)].find(([, key, value]) => isLimitOf(rows, key, value)) ?? [];
  if (name !== undefined) return `${name}=${rows}`;
  // Some APIs give the number of rows that came as the page's size. A limit is a round number.
  const size = fieldsOf(page, rowsPath).find(
    (field) => PAGE_SIZE.test(field.name) && String(field.value) === String(rows),
  );
  return size !== undefined && rows % 5 === 0 ? quoteField(size.path, size.value) : undefined;
}
