import * as z from "zod/mini";
import { refusal } from "../../errors.ts";
import { formatOfName } from "../../files/locations.ts";
import type { StepSpec } from "../../project/options.ts";
import { is } from "../../project/schema.ts";
import type { StepTraits } from "../../project/step.ts";
import { loadFiles } from "../execution/load-files.ts";
import { defineKind } from "../kind.ts";
import { exactlyOne, FROM_ORIGIN, KEPT_FOR_FILES, originTraits, templatesIn } from "../shared-options.ts";
import type { HttpOptions } from "./options.ts";

declare module "../../project/options.ts" {
  interface KindOptions<Name extends string> {
    http: HttpOptions<Name>;
  }
}

/** Fetches the interval from an API, saves it as a file, and loads that. */
export function http<const Name extends string = never>(options: HttpOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "http", options };
}

const PAGING = is.options(
  {},
  {
    link: z.literal(true, "must be true."),
    next: is.text,
    cursor: is.text,
    param: is.text,
    page: is.text,
    firstPage: is.whole(0, 1_000_000),
    offset: is.text,
    in: is.oneOf("query", "body"),
    total: is.text,
    totalHeader: is.text,
    maxPages: is.whole(1, 10_000_000),
  },
);

function checkHttp({ paging, method, body }: HttpOptions): void {
  if (method === "GET" && body !== undefined)
    throw refusal("bad_option", "A GET request has no `body`.", 'Use method: "POST".');
  if (paging === undefined) return;
  const onlyCounts = Object.keys(paging).every((name) => name.startsWith("total"));
  if (!onlyCounts) exactlyOne(paging, ["link", "next", "cursor", "page", "offset"], "`paging`");
  if (paging.in === "body" && typeof body !== "object")
    throw refusal("bad_option", '`paging.in: "body"` needs a `body` that is an object.');
}

defineKind("http", {
  options: is.options(
    { url: is.text },
    {
      ...FROM_ORIGIN,
      method: is.oneOf("GET", "POST"),
      headers: is.named(is.text),
      body: z.union([is.text, is.named(z.unknown())], "must be a string or an object."),
      paging: PAGING,
      rate: z.number("must be a number of requests a second.").check(z.positive("must be above zero.")),
      maxBytes: is.whole(1, Number.MAX_SAFE_INTEGER),
    },
  ),
  // An old URL is not kept, since today's credentials would be sent to it.
  kept: KEPT_FOR_FILES,
  compile(options, context): StepTraits {
    checkHttp(options);
    const { url, body, headers, format, saveAs = "" } = options;
    const saved = format ?? formatOfName(saveAs) ?? formatOfName(url.split("?")[0] ?? "") ?? "json";
    const templates = {
      defining: [...templatesIn(context, "url", url), ...templatesIn(context, "body", body)],
      access: templatesIn(context, "headers", headers),
    };
    return {
      ...originTraits(options, saved, templates, context),
      identity: { body: typeof body === "object" ? body : undefined, format },
      retriesItself: true,
    };
  },
  fetch: async (execution, interval, path, options) =>
    (await import("./pages.ts")).savePages({ ...execution, options }, interval, path),
  perform: loadFiles,
});
