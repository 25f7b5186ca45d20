import type { ExtractOptions } from "../../project/options.ts";

/** How an API leads to its next page. Give one of `link`, `next`, `cursor`, `page` and `offset`. */
export interface Paging {
  /** Follow the `rel="next"` of the Link header. */
  readonly link?: true;
  /** The dotted path to the next page's URL in the body. */
  readonly next?: string;
  /** The dotted path to the next page's cursor in the body. */
  readonly cursor?: string;
  /** The parameter that takes the cursor. Default "cursor". */
  readonly param?: string;
  /** The parameter that takes the page's number. */
  readonly page?: string;
  /** The first page's number. Default 1. */
  readonly firstPage?: number;
  /** The parameter that takes the number of rows read so far. */
  readonly offset?: string;
  /** Where the parameter goes: the URL's query (the default), or a JSON body. */
  readonly in?: "query" | "body";
  /** The dotted path to the stated number of rows. Any other count fails the interval. */
  readonly total?: string;
  /** The header that states the number of rows. */
  readonly totalHeader?: string;
  /** The most pages in one interval. Default 10,000. */
  readonly maxPages?: number;
}

export interface HttpOptions<Name extends string = string> extends ExtractOptions<Name> {
  /** A template of the interval's URL. */
  readonly url: string;
  /** Default "GET", or "POST" when there is a `body`. */
  readonly method?: "GET" | "POST";
  /** Templates. Take secrets from `env_var`. They are sent to the URL's own origin only. */
  readonly headers?: Readonly<Record<string, string>>;
  /** A template, or an object sent as JSON whose strings are templates. */
  readonly body?: string | Readonly<Record<string, unknown>>;
  /** How to reach further pages. */
  readonly paging?: Paging;
  /** The most requests a second. */
  readonly rate?: number;
  /** The most bytes in one interval's responses. Default 10 GiB. */
  readonly maxBytes?: number;
}
