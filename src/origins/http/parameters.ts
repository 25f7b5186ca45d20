// Puts a page's number, offset or cursor into a request, and changes nothing else in it.

import { unescape as decodeQuery } from "node:querystring";
import { parse, stringify } from "lossless-json";
import { isJsonObject, type JsonObject } from "../../ingest/text/json-values.ts";
import type { Paging } from "./options.ts";
import type { HttpRequest } from "./request.ts";

function withField(object: unknown, path: string, value: unknown): JsonObject {
  const fields = isJsonObject(object) ? object : {};
  const [key = "", ...rest] = Object.hasOwn(fields, path) ? [path] : path.split(".");
  return { ...fields, [key]: rest.length === 0 ? value : withField(fields[key], rest.join("."), value) };
}

/** URLSearchParams would spell the rest of the query anew, with `+` for a space, which not every API reads as one. */
function withQuery(given: URL, name: string, value: unknown): URL {
  const url = new URL(given);
  const others = url.search
    .slice(1)
    .split("&")
    .filter((pair) => pair !== "" && decodeQuery(pair.replace(/=.*/s, "")) !== name);
  const text = isJsonObject(value) ? (stringify(value) ?? "") : String(value);
  url.search = [...others, `${encodeURIComponent(name)}=${encodeURIComponent(text)}`].join("&");
  return url;
}

export function withParameter(request: HttpRequest, paging: Paging, name: string, value: unknown): HttpRequest {
  if (paging.in !== "body") return { ...request, url: withQuery(request.url, name, value) };
  const body = parse(request.body ?? "{}") as JsonObject;
  // A name such as "page.number" is often one key, so it is a path only into an object that the body has.
  const isKey = name !== paging.param && !isJsonObject(body[name.split(".")[0] ?? ""]);
  return { ...request, body: stringify(isKey ? { ...body, [name]: value } : withField(body, name, value)) };
}
