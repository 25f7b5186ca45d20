// The fields in which an answer speaks of its rows: those of its envelope and its headers.

import { listOf } from "../../collections.ts";
import { isJsonObject } from "../../ingest/text/json-values.ts";
import type { Page } from "./answer.ts";
import { plainName } from "./envelope.ts";

/** What rows are called. Names are matched in lower case, with nothing between their words. */
export const THINGS = "(pages?|results?|items?|records?|rows?|data|entries|elements|hits|objects|matches|documents)";
/** Objects whose figures are of something else than the rows. */
const NOT_OF_ROWS = /quota|limit|throttl|usage|credit|cost|shards|facet|aggregation|timing/i;
/** Names that say nothing of paging, unless they stand beside the rows or in an object that is about the listing. */
const VAGUE = /^(count|total|found|pages|last|final|done|complete|finished|partial|next|after|offset|more|remaining)$/;
const ABOUT_LISTING =
  /meta|pag(e|ing)|pagination|cursor|link|hydra:view|info|result|response|header|query|search|nav|attr|collection|extra|list|^(stats|summary|totals?)$/i;
const MAX_DEPTH = 4;

export interface Field {
  readonly path: string;
  readonly name: string;
  readonly value: unknown;
}

/** The path of the object that holds a field, with its last dot. */
export const parentOf = (path: string): string => path.replace(/[^.]*$/, "");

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
      !/links?$|^(next|prev|self)$|^(sort|order|filter|field|column|warning|error|meta|message)/i.test(key),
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
  if (path === "x-remaining") return [];
  if (path === "link")
    return listOf(/<([^>]*)>[^<]*rel="?last/.exec(text)?.[1]).map((value) => ({ path, name: "last", value }));
  if (/^x-(records|rows|results)$/.test(path)) return [{ path, name: "count", value: text }];
  if (path === "content-range") return [{ path, name: "totalcount", value: /\/(\d+)$/.exec(text)?.[1] }];
  const pairs = /^\{.*\}$/.test(text) ? [...text.matchAll(/"(\w+)":\s*"?([^",}]*)/g)] : [];
  // What stands before a name of two words is the vendor's.
  const name =
    /(next-(page|token|cursor|link|offset)|continuation-token|total-(count|items|pages|records|results)|has-more|truncated)$/.exec(
      path,
    )?.[0];
  return [
    { path, name: plainName(name ?? path.replace(/^(x-)?((wp|ms|pagination|paging)-)?/, "")), value: text },
    ...pairs.map(([, key = "", value]) => ({
      path: `${path}.${key}`,
      name: plainName(key),
      value: value === "null" ? null : value,
    })),
  ];
}

export function fieldsOf({ envelope, besideRow, answer, lastRow, rows, sums }: Page, rowsPath: string): Field[] {
  const isOfRows = ({ path, name }: Field): boolean => {
    const parent = parentOf(path);
    if (rowsPath.startsWith(parent)) return true;
    const aside = parent.split(".").filter((key, at) => key !== rowsPath.split(".")[at]);
    return (
      !NOT_OF_ROWS.test(aside.join(".")) && (!VAGUE.test(name) || ABOUT_LISTING.test(parent.split(".").at(-2) ?? ""))
    );
  };
  // SQL's `count(*) over ()` puts the count in each row.
  const inRows = Object.entries(isJsonObject(lastRow) ? lastRow : {}).flatMap(([path, value]) =>
    /^(totalcount|fullcount|totalrows|totalrecords|totalresults)$/.test(plainName(path)) &&
    sums.get(path) === rows * Number(String(value))
      ? { path, name: "totalcount", value }
      : [],
  );
  return [
    ...fieldsIn(envelope, rowsPath).filter(isOfRows),
    ...fieldsIn(besideRow, "").filter(({ name }) => !VAGUE.test(name)),
    ...inRows,
    ...[...answer.headers].flatMap(headerFields),
  ];
}
