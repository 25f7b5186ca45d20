// What an answer says about itself, outside its rows: that it failed, or that there is more.

import LinkHeader from "http-link-header";
import { LosslessNumber, stringify } from "lossless-json";
import { failure, messageOf } from "../../errors.ts";
import { isJsonObject, valueAt } from "../../files/text/json-values.ts";
import { redact } from "../../secrets.ts";
import { clip } from "../../text.ts";

const USUAL_ERROR_PATHS = ["errors", "error", "ok", "success"];

export function isFalse(value: unknown): boolean {
  return value !== null && ["false", "0"].includes(String(value));
}

export function isTrue(value: unknown): boolean {
  return ["true", "1"].includes(String(value));
}

function isEmpty(value: unknown): boolean {
  if (isJsonObject(value) || Array.isArray(value)) return Object.values(value).every(isEmpty);
  return value === undefined || value === null || value === "" || isFalse(value);
}

export function quoteField(path: string, value: unknown): string {
  return `"${path}": ${clip(redact(stringify(value) ?? ""), 300)}`;
}

export interface Complaint {
  /** The fields, as the answer has them. */
  readonly text: string;
  /** It is only a text in `error`, which some APIs use for a remark. */
  readonly isMild: boolean;
}

/** A field named `ok` or `success` reports an error by being false, and any other by not being empty. */
export function complaintIn(envelope: unknown, failOn: readonly string[] | undefined): Complaint | undefined {
  const paths = (failOn ?? USUAL_ERROR_PATHS).filter((path) => {
    const value = valueAt(envelope, path);
    return /(^|[._]|is)(ok|success\w*|succeeded)$/i.test(path) ? isFalse(value) : !isEmpty(value);
  });
  if (paths.length === 0) return undefined;
  const said = [...paths, ...(valueAt(envelope, "message") ? ["message"] : [])];
  return {
    text: said.map((path) => quoteField(path, valueAt(envelope, path))).join(", "),
    isMild: failOn === undefined && paths.join() === "error" && typeof valueAt(envelope, "error") === "string",
  };
}

/** A parameter with no value, such as `nopush`, makes the library lose the link after it. */
const BARE_PARAMETER = /(<[^>]*>|"(?:[^"\\]|\\.)*")|;\s*[\w-]+\s*(?=[;,]|$)/g;

/** The target of `rel="next"` in a Link header. */
export function nextLink(headers: Headers): string | undefined {
  const header = headers.get("link") ?? "";
  if (!/next/i.test(header)) return undefined;
  try {
    return LinkHeader.parse(header.replace(BARE_PARAMETER, "$1")).rel("next")[0]?.uri;
  } catch (error) {
    const message = `The Link header cannot be read, so there may be more pages: ${messageOf(error)}.`;
    throw failure("paging", message, "Nothing was saved.");
  }
}

/** Something in an answer that speaks of further rows. */
export interface Sign {
  readonly text: string;
  /** A flag says that there are more. A pointer leads to them. A guess is a field that may be a pointer. */
  readonly is: "flag" | "pointer" | "guess";
  readonly value?: unknown;
}

const MORE_FLAG = /^has(more|next)(pages?|results|items|records|data)?$|^more$/;
const POINTER = /^(odata)?next(page|records|continuation)?(link|url|uri|href|token|cursor|offset|number)?$/;
const ABOUT_PAGES = /pag(e|ing|ination)|cursor|links/;
const MAX_DEPTH = 4;

const plainName = (key: string): string => key.toLowerCase().replace(/[^a-z]/g, "");

interface Field {
  readonly path: string;
  readonly name: string;
  readonly value: unknown;
}

/** The envelope's fields, but for those of other listings in it, whose pages are no concern of these rows. */
function fieldsOf(object: unknown, rowsPath: string, prefix: string = "", depth: number = 0): Field[] {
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
    ...fieldsOf(value, rowsPath, `${prefix}${key}.`, depth + 1),
  ]);
}

function kindOfPointer({ path, name, value }: Field): Sign["is"] | undefined {
  if (/^links?$/.test(name) && Array.isArray(value)) {
    const isNext = (link: unknown): boolean => (valueAt(link, "rel") ?? valueAt(link, "relation")) === "next";
    return value.some((link) => isNext(link) && (valueAt(link, "href") ?? valueAt(link, "url")))
      ? "pointer"
      : undefined;
  }
  if (!POINTER.test(name) || isEmpty(value) || String(value) === "-1") return undefined;
  if (name !== "next" || ABOUT_PAGES.test(path.toLowerCase())) return "pointer";
  // A bare `next` may as well be the next day, or the time of the next update.
  const target = valueAt(value, "href") ?? value;
  return typeof target === "string" && /^(https?:|[/?])/.test(target) ? "pointer" : "guess";
}

/** The signs of a further page. A token beside a flag that says "no more" is for a later sync, and is no sign. */
export function signsOfMore(envelope: unknown, headers: Headers, rowsPath: string = ""): Sign[] {
  const fields = fieldsOf(envelope, rowsPath);
  const flags = fields.filter(({ name }) => MORE_FLAG.test(name));
  const raised = flags.filter(({ value }) => isTrue(value));
  if (raised.length > 0) return raised.map(({ path, value }) => ({ text: quoteField(path, value), is: "flag" }));
  const link = nextLink(headers);
  const signs: Sign[] = link === undefined ? [] : [{ text: `a Link to a next page (${link})`, is: "pointer" }];
  if (flags.some(({ value }) => isFalse(value))) return signs;
  for (const field of fields) {
    const is = kindOfPointer(field);
    if (is !== undefined) signs.push({ text: quoteField(field.path, field.value), is, value: field.value });
  }
  for (const [name, value] of headers) {
    if (POINTER.test(plainName(name).replace(/^x/, "")) && !isEmpty(value))
      signs.push({ text: `the header ${quoteField(name, value)}`, is: "pointer" });
  }
  return signs;
}

/** A field that seems to state more rows or pages than came, where `paging.total` names none. */
export function largerTotalIn(envelope: unknown, rowsPath: string, rows: number, pages: number): string | undefined {
  const found = fieldsOf(envelope, rowsPath).find(
    ({ name, value }) =>
      /^(odatacount|total(count|results|entries|items|records|elements|pages))$/.test(name) &&
      value instanceof LosslessNumber &&
      Number(value.value) > (name === "totalpages" ? pages : rows),
  );
  return found && quoteField(found.path, found.value);
}
