// What an answer says about itself, outside its rows.

import { stringify } from "lossless-json";
import { isJsonObject, valueAt } from "../../files/text/json-values.ts";
import { redactQueries } from "../../secrets.ts";
import { clip } from "../../text.ts";

const USUAL_ERROR_PATHS = ["errors", "error", "ok", "success"];

export function isFalse(value: unknown): boolean {
  return value !== null && ["false", "0"].includes(String(value));
}

export function isTrue(value: unknown): boolean {
  return ["true", "1"].includes(String(value));
}

export function isEmpty(value: unknown): boolean {
  if (isJsonObject(value) || Array.isArray(value)) return Object.values(value).every(isEmpty);
  return value === undefined || value === null || value === "" || isFalse(value);
}

export function quoteField(path: string, value: unknown): string {
  return `"${path}": ${clip(redactQueries(stringify(value) ?? ""), 300)}`;
}

/** The fields in which an answer reports an error. One named `ok` or `success` does so by being false, and any other by not being empty. */
export function complaintIn(envelope: unknown, failOn: readonly string[] | undefined): string | undefined {
  const paths = (failOn ?? USUAL_ERROR_PATHS).filter((path) => {
    const value = valueAt(envelope, path);
    return /(^|[._]|is)(ok|success\w*|succeeded)$/i.test(path) ? isFalse(value) : !isEmpty(value);
  });
  if (failOn === undefined && /^(error|fail(ed|ure)?)$/i.test(String(valueAt(envelope, "status"))))
    paths.push("status");
  if (paths.length === 0) return undefined;
  const said = [...paths, ...(valueAt(envelope, "message") ? ["message"] : [])];
  return said.map((path) => quoteField(path, valueAt(envelope, path))).join(", ");
}

/** What an answer with no list of rows says in its place, unless that is only that all went well. */
export function messageIn(envelope: unknown): string | undefined {
  const isGood = (path: string): boolean => /^(true|ok|success\w*)$/i.test(String(valueAt(envelope, path)));
  const path = ["message", "msg", "detail", "error_message", "errorMessage"].find(
    (each) => !isEmpty(valueAt(envelope, each)),
  );
  return path === undefined || [path, "ok", "success", "status"].some(isGood)
    ? undefined
    : quoteField(path, valueAt(envelope, path));
}
