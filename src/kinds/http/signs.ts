// What an answer says, in its envelope or its headers, of rows that have not come.

import LinkHeader from "http-link-header";
import { failure, messageOf } from "../../errors.ts";
import { isJsonObject, valueAt } from "../../files/text/json-values.ts";
import { isEmpty, isFalse, isTrue, quoteField } from "./envelope.ts";
import { addressIn } from "./transport.ts";

/** A parameter with no value, such as `nopush`, makes the library lose the link after it. */
const BARE_PARAMETER = /(<[^>]*>|"(?:[^"\\]|\\.)*")|;\s*[\w-]+\s*(?=[;,]|$)/g;

/** The target of `rel="next"` in a Link header. */
export function nextLink(headers: Headers): string | undefined {
  const header = headers.get("link") ?? "";
  if (!/next/i.test(header)) return undefined;
  try {
    return LinkHeader.parse(addressIn(header).replace(BARE_PARAMETER, "$1")).rel("next")[0]?.uri;
  } catch (error) {
    const message = `The Link header cannot be read, so there may be more pages: ${messageOf(error)}.`;
    throw failure("paging", message, "Nothing was saved.");
  }
}

// Names are matched in lower case, with nothing between their words.
const THINGS = "(pages?|results?|items?|records?|rows?|data|entries|elements|hits|objects|matches|documents)";
const MORE_FLAG = new RegExp(
  `^((has|is)?(more|next)${THINGS}?(available|exists|incollection)?|(is)?(truncated|partial|incomplete)${THINGS}?|exceededtransferlimit|limit(reached|exceeded))$`,
);
const END_FLAG = /^((is)?(last|final)(page|batch)?|(is)?(done|complete|finished)|endof(stream|results|list|data))$/;
const POINTER =
  /^(odata)?next(page|records|results?|continuation|batch|max|start)?(link|url|uri|href|path|token|cursor|offset|number|marker|key|id|index|position)?$/;
const TOKEN =
  /^(offset|(after|end|page)?cursor|after(url|key)?|continue|continuation|marker|bookmark|scrollid|lastevaluatedkey|(page|pagination|continuation|resumption)(token|key))$/;
const ROW_COUNT = new RegExp(
  `^(odatacount|numfound|found|total(size|found)?|(total|full)?${THINGS}?count|(total|num|nb|numberof)${THINGS}(count|available)?|${THINGS}total|counttotal|numbermatched)$`,
);
const PAGE_COUNT = /^(pages|lastpage|maxpages?|(total)?pages?count|(total|num|nb|numberof)pages?|pagestotal)$/;
/** Objects whose figures are of something else than the rows. */
const NOT_OF_ROWS = /quota|limit|throttl|usage|credit|cost|shards|facet|aggregation|timing/i;
const TIME = /^(\d{4}-\d\d(-\d\d.*)?|[+-]?\d\d:\d\d.*)$/;
const MAX_DEPTH = 4;

const plainName = (key: string): string => key.toLowerCase().replace(/[^a-z]/g, "");

interface Field {
  readonly path: string;
  readonly name: string;
  readonly value: unknown;
}

/** The envelope's fields, but for those of other listings in it, whose pages are no concern of these rows. */
function fieldsIn(object: unknown, rowsPath: string, prefix: string = "", depth: number = 0): Field[] {
  if (!isJsonObject(object) || depth > MAX_DEPTH + rowsPath.split(".").length) return [];
  const isListing = Object.entries(object).some(
    ([key, value]) =>
      Array.isArray(value) &&
      (value.some(isJsonObject) || /^(nodes|edges|data|items)$/.test(key)) &&
      !/links?$/.test(key),
  );
  if (isListing && !rowsPath.startsWith(prefix) && !/meta|pag(ing|ination|e_?info)|cursor/i.test(prefix)) return [];
  return Object.entries(object).flatMap(([key, value]) => [
    { path: prefix + key, name: plainName(key), value },
    ...fieldsIn(value, rowsPath, `${prefix}${key}.`, depth + 1),
  ]);
}

function headerFields([path, text]: [string, string]): Field[] {
  if (path === "content-range") return [{ path, name: "totalcount", value: /\/(\d+)$/.exec(text)?.[1] }];
  const pairs = /^\{.*\}$/.test(text) ? [...text.matchAll(/"(\w+)":\s*"?([^",}]*)/g)] : [];
  return [
    { path, name: plainName(path.replace(/^(x-)?((wp|ms|pagination|paging)-)?/, "")), value: text },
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
    const isNext = (link: unknown): boolean => (valueAt(link, "rel") ?? valueAt(link, "relation")) === "next";
    return value.some((link) => isNext(link) && (valueAt(link, "href") ?? valueAt(link, "url")))
      ? "pointer"
      : undefined;
  }
  if (isEmpty(value) || String(value) === "-1") return undefined;
  // A bare `next` or `after` may be the next day, and an `offset` that of a time zone or of this very page.
  if (/^(next|after|offset)$/.test(name) && TIME.test(String(value))) return undefined;
  if (POINTER.test(name)) return "pointer";
  return TOKEN.test(name) && !(name === "offset" && /^-?\d+$/.test(String(value))) ? "token" : undefined;
}

export class Signs {
  private readonly fields: readonly Field[];
  private readonly headers: Headers;

  constructor(envelope: unknown, headers: Headers, rowsPath: string = "") {
    this.fields = [...fieldsIn(envelope, rowsPath), ...[...headers].flatMap(headerFields)].filter(
      ({ path }) => rowsPath.startsWith(path.replace(/[^.]*$/, "")) || !NOT_OF_ROWS.test(path.replace(/[^.]*$/, "")),
    );
    this.headers = headers;
  }

  /** A token beside a flag that says "no more" is for a later sync, and is no sign. */
  get ofMore(): Sign[] {
    const flags = this.fields.flatMap((field) => {
      const { name, value } = field;
      // `last: 0` and `next: 1` are the numbers of pages.
      const isFlag =
        /^(true|false)$/.test(String(value)) || (/^(has|is|more)/.test(name) && (isTrue(value) || isFalse(value)));
      if (!isFlag || !(MORE_FLAG.test(name) || END_FLAG.test(name))) return [];
      return { ...field, saysMore: isTrue(value) === MORE_FLAG.test(name) };
    });
    const raised = flags.filter(({ saysMore }) => saysMore);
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

  get counts(): StatedCount[] {
    const hasCurrency = this.fields.some(({ name }) => name.startsWith("currency"));
    return this.fields.flatMap(({ path, name, value: given }) => {
      // As Elasticsearch states it.
      const value = name === "total" ? (valueAt(given, "value") ?? given) : given;
      const of = PAGE_COUNT.test(name) ? "pages" : ROW_COUNT.test(name) ? "rows" : undefined;
      const mayBeSum = name === "total";
      if (of === undefined || Array.isArray(value) || !/^\d+$/.test(String(value)) || (mayBeSum && hasCurrency))
        return [];
      const isOfAll = /total|found|odata/.test(name);
      return { path, text: quoteField(path, value), count: Number(value), of, mayBeSum, isOfAll };
    });
  }
}
