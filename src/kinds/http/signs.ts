// What an answer says, in its envelope or its headers, of rows that have not come.

import LinkHeader from "http-link-header";
import { stringify } from "lossless-json";
import { failure, messageOf } from "../../errors.ts";
import { isJsonObject, valueAt } from "../../files/text/json-values.ts";
import type { Page } from "./answer.ts";
import { isEmpty, isFalse, isTrue, plainName, quoteField } from "./envelope.ts";
import { addressIn } from "./transport.ts";

/** A parameter with no value, such as `nopush`, makes the library lose the link after it. */
const BARE_PARAMETER = /(<[^>]*>|"(?:[^"\\]|\\.)*")|;\s*[\w-]+\s*(?=[;,]|$)/g;

/** The target of `rel="next"` in a Link header. */
export function nextLink(headers: Headers): string | undefined {
  const header = headers.get("link") ?? "";
  if (!/next/i.test(header)) return undefined;
  try {
    const tidy = addressIn(header)
      .replace(BARE_PARAMETER, "$1")
      .replace(/;\s*rel='([^']*)'/g, '; rel="$1"');
    // Sentry's last page has a link too, and says that it leads to nothing.
    return LinkHeader.parse(tidy)
      .rel("next")
      .find(({ results }) => results !== "false")?.uri;
  } catch (error) {
    const message = `The Link header cannot be read, so there may be more pages: ${messageOf(error)}.`;
    throw failure("paging", message, "Nothing was saved.");
  }
}

// Names are matched in lower case, with nothing between their words.
const THINGS = "(pages?|results?|items?|records?|rows?|data|entries|elements|hits|objects|matches|documents)";
const MORE_FLAG = new RegExp(
  `^(hasmore\\w+|incomplete(search|results)|\\w*crmmorerecords|(has|is)?(more|next|additional)${THINGS}?(available|exists|incollection)?|(is)?(truncated|partial|incomplete)${THINGS}?|exceededtransferlimit|limit(reached|exceeded))$`,
);
const END_FLAG =
  /^((is)?(last|final)(page|batch)?|(is|job|query)?(done|complete|finished)|endof(stream|results|records|list|data))$/;
const POINTER =
  /^(odata|continuation)?next(page|records|results?|continuation|batch|chunk|max|min|since|start|starting|forward|partition|row|offset)?(params|after|link|url|uri|href|path|token|cursor(mark)?|offset|num|number|marker|key|id|index|position)?$|^older(url|link)$/;
const TOKEN =
  /^(offset|(after|end|page)?cursor|after(url|key)?|continue|continuation|marker|bookmark|scroll(id|param)|lastevaluatedkey|searchafter|cbafter|pagingstate|(query|sforce)locator|(skip|page|pagination|continuation|resumption)(token|key))$/;
const ROW_COUNT = new RegExp(
  `^(odatacount|numfound|found|hits|matches|itotal(display)?records|(opensearch|estimated)?total(size|found|available|number|results|hits|matching|matched)?|(total|full)?${THINGS}?count|(total(num|number(of)?)?|num|nb|numberof)${THINGS}(count|available|size)?|${THINGS}(total|filtered)|counttotal|numbermatched)$`,
);
const PAGE_COUNT = /^(pages|lastpage|maxpages?|(total)?pages?count|(total|num|nb|numberof)pages?|pagestotal)$/;
/** Objects whose figures are of something else than the rows. */
const NOT_OF_ROWS = /quota|limit|throttl|usage|credit|cost|shards|facet|aggregation|timing/i;
/** Names that say nothing of paging, unless they stand beside the rows or in an object that is about the listing. */
const VAGUE = /^(count|total|found|pages|last|final|done|complete|finished|partial|next|after|offset|more|remaining)$/;
const ABOUT_LISTING =
  /meta|pag(e|ing)|pagination|cursor|link|info|result|response|header|query|search|nav|attr|collection|extra|list/i;
const PLACE_IN_LISTING = /^((current)?page(number|no|index|size)?|perpage|limit|offset|skip|start)$/;
const TIME = /^(\d{4}-\d\d(-\d\d.*)?|[+-]?\d\d:\d\d.*)$/;
/** What a `total_…` may measure, other than rows. */
const MEASURE =
  /cents|dollars|euros|sales|fees|taxes|costs|charges|credits|tokens|bytes|(ms|seconds|minutes|hours|days)$/;
const CUT_SHORT =
  /truncated|(only|showing|returning) (the )?first \d|(limited|capped) (to|at) (the first )?\d|(partial|incomplete) (results?|data)|too many (results|rows|records)/i;
const MAX_DEPTH = 4;

interface Field {
  readonly path: string;
  readonly name: string;
  readonly value: unknown;
}

/** The envelope's fields, but for those of other listings in it, whose pages are no concern of these rows. */
function fieldsIn(object: unknown, rowsPath: string, prefix: string = "", depth: number = 0): Field[] {
  // Of a list, only what lies on the way to the rows is the envelope. The World Bank's puts its figures first.
  if (Array.isArray(object) && rowsPath.startsWith(prefix) && rowsPath !== "")
    return object.flatMap((item, at) =>
      rowsPath.startsWith(`${prefix}${at}.`)
        ? fieldsIn(item, rowsPath, `${prefix}${at}.`, depth + 1)
        : rowsPath === prefix + (at + 1)
          ? fieldsIn(item, rowsPath, prefix, depth + 1)
          : [],
    );
  if (!isJsonObject(object) || depth > MAX_DEPTH + rowsPath.split(".").length) return [];
  const isListing = Object.entries(object).some(
    ([key, value]) =>
      Array.isArray(value) &&
      (value.some(isJsonObject) || /^(nodes|edges|data|items)$/.test(key)) &&
      !/links?$|^(sort|order|filter|field|column|warning|error|meta|message)/i.test(key),
  );
  if (isListing && !rowsPath.startsWith(prefix) && !/meta|pag(ing|ination|e_?info|e\.$)|cursor|_?info\.$/i.test(prefix))
    return [];
  return Object.entries(object).flatMap(([key, value]) => [
    { path: prefix + key, name: plainName(key), value },
    ...fieldsIn(
      Array.isArray(value) && /meta|pag(ing|ination)/i.test(key) ? value[0] : value,
      rowsPath,
      `${prefix}${key}.`,
      depth + 1,
    ),
  ]);
}

function headerFields([path, text]: [string, string]): Field[] {
  if (path === "content-range") return [{ path, name: "totalcount", value: /\/(\d+)$/.exec(text)?.[1] }];
  const pairs = /^\{.*\}$/.test(text) ? [...text.matchAll(/"(\w+)":\s*"?([^",}]*)/g)] : [];
  // What stands before a name of two words is the vendor's.
  const name = /(next-(page|token|cursor|link)|total-(count|items|pages|records|results)|has-more)$/.exec(path)?.[0];
  return [
    { path, name: plainName(name ?? path.replace(/^(x-)?((wp|ms|pagination|paging)-)?/, "")), value: text },
    ...pairs.map(([, key = "", value]) => ({
      path: `${path}.${key}`,
      name: plainName(key),
      value: value === "null" ? null : value,
    })),
  ];
}

/** A flag says that there is more, and a pointer leads to it. A token may lead to it, or be on the last page too. */
export interface Sign {
  readonly text: string;
  readonly is: "flag" | "pointer" | "token";
  readonly value?: unknown;
}

/** A figure that is usually the number of rows, or of pages, in the whole listing. */
export interface StatedCount {
  readonly path: string;
  readonly text: string;
  readonly count: number;
  readonly of: "rows" | "pages";
  /** Its name is a bare `total`, which may as well be a sum. */
  readonly mayBeSum: boolean;
  /** Its name is not one that a page's own count goes by. */
  readonly isOfAll: boolean;
}

function kindOfPointer({ name, value }: Field): Sign["is"] | undefined {
  if (/^links?$/.test(name) && Array.isArray(value)) {
    const isNext = (link: unknown): boolean => ["rel", "relation", "name"].some((key) => valueAt(link, key) === "next");
    return value.some((link) => isNext(link) && ["href", "url", "uri"].some((key) => valueAt(link, key)))
      ? "pointer"
      : undefined;
  }
  if (isEmpty(value) || /^(-1|null)$/.test(String(value))) return undefined;
  if (/^(items|rows|records|results)?remaining(count|items)?$/.test(name) && /^\d+$/.test(String(value)))
    return "pointer";
  // A bare `next` or `after` may be the next day, and an `offset` that of a time zone or of this very page.
  if (/^(next|after|offset)$/.test(name) && TIME.test(String(value))) return undefined;
  if (POINTER.test(name)) return "pointer";
  return TOKEN.test(name) && !(name === "offset" && /^(UTC|GMT)?[+-]?[\d.]+$/.test(String(value)))
    ? "token"
    : undefined;
}

export class Signs {
  private readonly fields: readonly Field[];
  private readonly headers: Headers;
  private readonly sums: Page["sums"];

  constructor({ envelope, besideRow, answer: { headers }, lastRow, rows, sums }: Page, rowsPath: string = "") {
    const isOfRows = ({ path, name }: Field): boolean => {
      const parent = path.replace(/[^.]*$/, "");
      if (rowsPath.startsWith(parent)) return true;
      return !NOT_OF_ROWS.test(parent) && (!VAGUE.test(name) || ABOUT_LISTING.test(parent.split(".").at(-2) ?? ""));
    };
    // SQL's `count(*) over ()` puts the count in each row.
    const inRows = Object.entries(isJsonObject(lastRow) ? lastRow : {}).flatMap(([path, value]) =>
      /^(totalcount|fullcount|totalrows|totalrecords)$/.test(plainName(path)) &&
      sums.get(path) === rows * Number(String(value))
        ? { path, name: "totalcount", value }
        : [],
    );
    const own = plainName(rowsPath.split(".").at(-1) ?? "");
    const inRow = Object.keys(isJsonObject(lastRow) ? lastRow : {}).map(plainName);
    const countsRows = ({ name, path }: Field): boolean => {
      if (PAGE_COUNT.test(name)) return false;
      // With the rows at "orders", `total_orders` is `total_rows`.
      if (own.length > 2 && name.includes(own.slice(0, -1)))
        return new RegExp(`^((total|num)${own}(count)?|(total)?${own}?(count|total))$`).test(name);
      // With the rows at "data" it is too, unless the rows have such a figure of their own.
      const things =
        new RegExp(`^(${THINGS}|values?|list|content)$`).test(own) && /^total(\w{3,}[^s])s$/.exec(name)?.[1];
      const isBeside = rowsPath.startsWith(path.replace(/[^.]*$/, "")) || /meta|pag(ing|ination)/i.test(path);
      return things
        ? isBeside &&
            !MEASURE.test(name) &&
            !inRow.some((key) => key.includes(`${things}s`) || key === `${things}count`)
        : false;
    };
    this.fields = [
      ...fieldsIn(envelope, rowsPath).filter(isOfRows),
      ...fieldsIn(besideRow, "").filter(({ name }) => !VAGUE.test(name)),
      ...inRows,
      ...[...headers].flatMap(headerFields),
    ].map((field) => (countsRows(field) ? { ...field, name: "totalrows" } : field));
    this.sums = sums;
    this.headers = headers;
  }

  /** A token beside a flag that says "no more" is for a later sync, and is no sign. */
  get ofMore(): Sign[] {
    const flags = this.fields.flatMap((field) => {
      const { name, value } = field;
      // `last: 0` and `next: 1` are the numbers of pages.
      const isFlag =
        /^(true|false)$/i.test(String(value)) ||
        (/^(has|is|more)|(exists|available)$/.test(name) && (isTrue(value) || isFalse(value)));
      if (!isFlag || !(MORE_FLAG.test(name) || END_FLAG.test(name))) return [];
      return { ...field, saysMore: isTrue(value) === MORE_FLAG.test(name) };
    });
    const raised = [
      ...flags.filter(({ saysMore }) => saysMore),
      ...this.fields.filter(
        ({ name, value }) =>
          /(warning|message|note|notice|msg)s?$/.test(name) && CUT_SHORT.test(stringify(value) ?? ""),
      ),
    ];
    if (raised.length > 0) return raised.map(({ path, value }) => ({ text: quoteField(path, value), is: "flag" }));
    const signs: Sign[] =
      nextLink(this.headers) === undefined ? [] : [{ text: "a Link to a next page", is: "pointer" }];
    // That a query is done, or that its answer was not cut short, says nothing of further pages.
    if (flags.some(({ name }) => /more|next|last|endof/.test(name))) return signs;
    for (const field of this.fields) {
      const is = kindOfPointer(field);
      if (is !== undefined) signs.push({ text: quoteField(field.path, field.value), is, value: field.value });
    }
    return signs;
  }

  /** A page's size that the answer states, if its rows have just filled it. */
  fullPage(rows: number): string | undefined {
    const size = this.fields.find(
      ({ name, value }) => /^(limit|perpage|pagesize|maxresults)$/.test(name) && String(value) === String(rows),
    );
    return size && quoteField(size.path, size.value);
  }

  /** It has a flag or a pointer, and so would say if there were more. */
  get tellsOfEnd(): boolean {
    return this.fields.some(({ name }) => [MORE_FLAG, END_FLAG, POINTER].some((kind) => kind.test(name)));
  }

  get counts(): StatedCount[] {
    const has = (test: (field: Field) => boolean): boolean => this.fields.some(test);
    const isPaged = has(({ name, value }) => PLACE_IN_LISTING.test(name) && /^\d+$/.test(String(value)));
    const hasCurrency = !isPaged && has(({ name }) => /^(currency|subtotal$|tax(es|amount)?$|vat$)/.test(name));
    const amounts = [...this.sums].flatMap(([field, sum]) =>
      /amount|price|total/i.test(field) && !/cents/i.test(field) ? sum : [],
    );
    return this.fields.flatMap(({ path, name, value: given }) => {
      // As Elasticsearch states it.
      const stated = name === "total" ? (valueAt(given, "value") ?? given) : given;
      const lastPage =
        name === "last"
          ? /[?&]page(\W+number\W+|%5Bnumber%5D)?=(\d+)/.exec(String(valueAt(given, "href") ?? given))?.[2]
          : undefined;
      if (lastPage !== undefined)
        return {
          path,
          text: quoteField(path, given),
          count: Number(lastPage),
          of: "pages" as const,
          mayBeSum: false,
          isOfAll: false,
        };
      // DataTables states the rows before its filter too.
      if (/^(recordstotal|itotalrecords)$/.test(name) && has((other) => /filtered|displayrecords/.test(other.name)))
        return [];
      const grouped = typeof stated === "string" ? stated.replace(/,(?=\d{3})/g, "") : stated;
      const value = name !== "total" && /^\d+\.0+$/.test(String(grouped)) ? Number(String(grouped)) : grouped;
      const of = PAGE_COUNT.test(name) ? "pages" : ROW_COUNT.test(name) ? "rows" : undefined;
      const mayBeSum = name === "total" && !isPaged;
      // A sum of money is not far below that of the rows' amounts.
      const isMoney = mayBeSum && hasCurrency && !(amounts.length > 0 && Number(value) * 2 < Math.min(...amounts));
      if (of === undefined || Array.isArray(value) || !/^\d+$/.test(String(value)) || isMoney) return [];
      const isOfAll = /total|found|odata/.test(name);
      return { path, text: quoteField(path, value), count: Number(value), of, mayBeSum, isOfAll };
    });
  }
}
