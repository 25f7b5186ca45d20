// The options of a request to an API, which `http` and a mirror of a listing both take.

import * as z from "zod/mini";
import { refusal } from "../errors.ts";
import { inputFormatOfName } from "../ingest/endings.ts";
import type { RequestOptions } from "../origins/http/options.ts";
import type { CompileContext } from "../project/kind.ts";
import type { InputFormat } from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { StepWarning } from "../project/step.ts";
import type { Template } from "../project/template/template.ts";
import { NAMES_A_SECRET, type Question } from "../sources/owners/requests.ts";
import { pickingVariablesIn, suggestsCredential } from "./request-variables.ts";
import { exactlyOne, templatesIn } from "./shared-options.ts";

const PAGING = is.options(
  {},
  {
    link: z.literal(true, "must be true."),
    next: is.text,
    cursor: is.text,
    lastRow: is.text,
    param: is.text,
    page: is.text,
    firstPage: is.whole(0, 1_000_000),
    offset: is.text,
    firstOffset: is.whole(0, 1_000_000),
    more: is.text,
    last: is.text,
    confirm: is.flag,
    in: is.oneOf("query", "body"),
    total: z.union([is.text, is.off], "must be a path, or false."),
    totalHeader: is.text,
    maxPages: is.whole(1, 10_000_000),
  },
);

const AUTH = is.options(
  { tokenUrl: is.text, clientId: is.text, clientSecret: is.text },
  { scope: is.text, params: is.named(is.text) },
);

function checkRequest({ paging, method, body }: RequestOptions): void {
  if (method === "GET" && body !== undefined)
    throw refusal("bad_option", "A GET request has no `body`.", 'Use method: "POST".');
  if (!paging) return;
  const onlyProves = Object.keys(paging).every((name) =>
    ["total", "totalHeader", "more", "last", "confirm"].includes(name),
  );
  if (!onlyProves) exactlyOne(paging, ["link", "next", "cursor", "lastRow", "page", "offset"], "`paging`");
  if (paging.more !== undefined && paging.last !== undefined)
    throw refusal("bad_option", "`paging` takes `more` or `last`, and not both.");
  if (paging.in === "body" && typeof body !== "object")
    throw refusal("bad_option", '`paging.in: "body"` needs a `body` that is an object.');
}

/** Options that the way of paging has no use for. */
function pagingWarnings({ paging }: RequestOptions): StepWarning[] {
  const { page, firstPage, offset, firstOffset } = paging || {};
  return [
    firstPage !== undefined &&
      page === undefined &&
      "`firstPage` does nothing without `page`. For offsets that count from 1, set `firstOffset: 1`.",
    firstOffset !== undefined &&
      offset === undefined &&
      "`firstOffset` does nothing without `offset`. The first page's number is `firstPage`.",
  ].flatMap((message) => (message ? { rule: "unsure-paging", place: "paging", message } : []));
}

/** Who asks is part of it, and what proves that is not. Nor are the options that only guard an answer. */
function questionOf({ url, method, body, headers, auth, paging }: RequestOptions, context: CompileContext): Question {
  const isSecret = (name: string): boolean =>
    NAMES_A_SECRET.test(name) || /^(authorization|cookie|x-.*token)$/i.test(name);
  const open = (value: unknown): unknown =>
    JSON.parse(JSON.stringify(value ?? null, (name, item) => (isSecret(name) ? undefined : item)));
  const asked = { body: open(body), headers: open(headers), auth: open(typeof auth === "object" ? auth : undefined) };
  const { maxPages, confirm, total, totalHeader, ...following } = paging || {};
  const usual = body === undefined ? "GET" : "POST";
  return {
    templates: [...templatesIn(context, "url", url), ...templatesIn(context, "body", asked)],
    vars: templatesIn(context, "headers", [headers, body, auth])
      .flatMap(({ scan }) => scan.vars)
      .filter((name) => !suggestsCredential(name)),
    variables: pickingVariablesIn(url, [asked.body, asked.headers]),
    // Their texts are among the templates.
    options: [
      method ?? usual,
      JSON.stringify(asked, (_, item) => (typeof item === "string" ? "" : item)),
      Object.entries(following).sort(),
    ],
  };
}

/** Those besides `url`. */
export const REQUEST = {
  method: is.oneOf("GET", "POST"),
  headers: is.named(is.text),
  body: z.union([is.text, is.named(z.unknown())], "must be a string or an object."),
  auth: z.union([AUTH, is.action], "must be { tokenUrl, clientId, clientSecret, scope, params }, or a function."),
  paging: z.union([is.off, PAGING], "must be false, or an object of options."),
  rowsOptional: is.flag,
  failOn: is.listOf(is.text),
  rate: z.number("must be a number of requests a second.").check(z.positive("must be above zero.")),
  maxBytes: is.whole(1, Number.MAX_SAFE_INTEGER),
};

export interface CompiledRequest {
  readonly question: Question;
  /** The templates of what is asked, and those of how it is let in. */
  readonly defining: readonly Template[];
  readonly access: readonly Template[];
  readonly warnings: readonly StepWarning[];
  /** As the URL tells it. */
  readonly format: InputFormat;
}

export function compileRequest(options: RequestOptions, context: CompileContext): CompiledRequest {
  checkRequest(options);
  const { url, body, headers, auth } = options;
  return {
    question: questionOf(options, context),
    defining: [...templatesIn(context, "url", url), ...templatesIn(context, "body", body)],
    access: [...templatesIn(context, "headers", headers), ...templatesIn(context, "auth", auth)],
    warnings: pagingWarnings(options),
    format: inputFormatOfName(url.split("?")[0] ?? "") ?? "json",
  };
}
