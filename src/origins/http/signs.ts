// What an answer says, in its envelope or its headers, of rows that have not come.

import LinkHeader from "http-link-header";
import { stringify } from "lossless-json";
import { failure, messageOf } from "../../errors.ts";
import { valueAt } from "../../ingest/text/json-values.ts";
import type { Page } from "./answer.ts";
import { isEmpty, isFalse, isTrue, quoteField } from "./envelope.ts";
import { type Field, fieldsOf, parentOf, THINGS } from "./fields.ts";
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

const MORE_FLAG = new RegExp(
  `^(hasmore\\w+|incomplete(search|results)|\\w*crmmorerecords|(has|is)?(more|next|additional)${THINGS}?(available|exists|incollection)?|(is|was|${THINGS})?(truncated|partial|incomplete)${THINGS}?|exceededtransferlimit|terminatedearly|limit(reached|exceeded))$`,
);
const END_FLAG =
  /^((is)?(last|final)(page|batch)?|(is|job|query)?(done|complete|finished)|isend|eof|all(rows|records|results)returned|endof(stream|results|records|list|data))$/;
const POINTER =
  /^(odata|continuation)?next(page|records|results?|continuation|batch|chunk|max|min|since|start|starting|forward|partition|row|offset|paging)?(from|start|info|before|time(stamp)?|scrollid|params|after|link|url|uri|href|path|token|cursor(mark)?|offset|num|number|marker|key|id|index|position)?$|^older(url|link)$|^next\w*(after\w+|cursor|pagetoken|offset|marker)$/;
const TOKEN =
  /^(offset|(after|end|page)?cursor|after(url|key)?|continue|continuation|marker|bookmark|scroll(id|param)|lastevaluatedkey|searchafter|cbafter|pagingstate|next\w+id|(query|sforce)locator|(skip|page|paging|pagination|scroll|continuation|resumption)(token|key|uri|cursor))$/;
const TIME = /^(\d{4}-\d\d(-\d\d.*)?|[+-]?\d\d:\d\d.*)$/;
const CUT_SHORT =
  /truncated(?! to \w+ (decimal|digit|place))|(only|showing|returning) (the )?first \d|(limited|capped) (to|at) (the first )?\d|(partial|incomplete) (results?|data)|too many (results|rows|records)/i;

/** A flag says that there is more, and a pointer leads to it. A token may lead to it, or be on the last page too. */
export interface Sign {
  readonly text: string;
  readonly is: "flag" | "pointer" | "token";
  readonly value?: unknown;
}

function kindOfPointer({ name, path, value }: Field): Sign["is"] | undefined {
  if (/^links?$/.test(name) && Array.isArray(value)) {
    const isNext = (link: unknown): boolean =>
      ["rel", "relation", "name"].some((key) => /^next$/i.test(String(valueAt(link, key))));
    return value.some((link) => isNext(link) && ["href", "url", "uri"].some((key) => valueAt(link, key)))
      ? "pointer"
      : undefined;
  }
  if (name === "next" && Array.isArray(value)) return valueAt(value[0], "href") ? "pointer" : undefined;
  if (isEmpty(value) || /^(-1|null)$/.test(String(value))) return undefined;
  if (/^(items|rows|records|results|pages)?remaining(count|items|pages)?$/.test(name) && /^\d+$/.test(String(value)))
    return "pointer";
  const text = String(valueAt(value, "href") ?? value);
  if (name === "more" && /^(https?:|[/?])/.test(text)) return "pointer";
  if (name === "last" && /[?&](offset|skip|start)=[1-9]/.test(text)) return "token";
  // A bare `next` or `after` may be the next day, and an `offset` that of a time zone or of this very page.
  const isOfPaging = name !== "offset" && /pag(ing|ination)|cursor/i.test(parentOf(path));
  if (/^(next|after|offset)$/.test(name) && TIME.test(text) && !isOfPaging)
    return name === "next" && /^[\d-]{10}[T ](?!00:00)\d/.test(text) ? "token" : undefined;
  if (POINTER.test(name)) return "pointer";
  return TOKEN.test(name) && !(name === "offset" && /^(UTC|GMT)?[+-]?[\d.]+$/.test(String(value)))
    ? "token"
    : undefined;
}

export class Signs {
  private readonly fields: readonly Field[];
  private readonly headers: Headers;
  private readonly isOfListing: (path: string) => boolean;

  constructor(page: Page, rowsPath: string = "") {
    this.fields = fieldsOf(page, rowsPath);
    this.headers = page.answer.headers;
    this.isOfListing = (path): boolean =>
      rowsPath.startsWith(parentOf(path)) || /meta|pag|info|cursor|link/i.test(parentOf(path));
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
      ...this.fields.filter(({ name, value }) => MORE_FLAG.test(name) && /^NOT_FINISHED$/i.test(String(value))),
      ...this.fields.filter(
        ({ name, value }) =>
          /(warning|message|note|notice|msg)s?$/.test(name) && CUT_SHORT.test(stringify(value) ?? ""),
      ),
    ];
    if (raised.length > 0) return raised.map(({ path, value }) => ({ text: quoteField(path, value), is: "flag" }));
    const signs: Sign[] =
      nextLink(this.headers) === undefined ? [] : [{ text: "a Link to a next page", is: "pointer" }];
    // That a query is done, or that its answer was not cut short, says nothing of further pages.
    if (flags.some(({ name, path }) => /more|next|last|endof/.test(name) && this.isOfListing(path))) return signs;
    for (const field of this.fields) {
      const is = kindOfPointer(field);
      if (is !== undefined) signs.push({ text: quoteField(field.path, field.value), is, value: field.value });
    }
    return signs;
  }

  /** It has a flag or a pointer, and so would say if there were more. */
  get tellsOfEnd(): boolean {
    return this.fields.some(
      ({ name }) =>
        POINTER.test(name) ||
        ([MORE_FLAG, END_FLAG].some((kind) => kind.test(name)) && !/complete$|done|finished/.test(name)) ||
        name === "done",
    );
  }

  /** A flag says that this page is the last. */
  get saysNoMore(): boolean {
    return this.fields.some(({ name, value }) => /^has(more|next)/.test(name) && String(value) === "false");
  }
}
