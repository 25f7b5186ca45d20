import { refusal } from "../../errors.ts";
import { quoteText, type SqlToken, soleStatement, tokenize } from "../../sql/text.ts";
import { type Draft, MARK, type Value } from "./marks.ts";

function fill(draft: Draft, write: (value: Value, before: string) => string): string {
  const [first = "", ...rest] = draft.text.split(MARK.slot);
  let result = first;
  for (const [at, value] of draft.values.entries()) result += write(value, result) + (rest[at] ?? "");
  return result;
}

export function asText(draft: Draft): string {
  return fill(draft, (value) => value.text);
}

function sqlValue(text: string, token: SqlToken): string {
  if (token.kind === "comment") return "";
  if (token.kind === "string") return text.replaceAll("'", "''");
  if (token.kind === "escaped") return text.replace(/['\\]/g, "$&$&");
  if (token.kind === "name") return text.replaceAll('"', '""');
  if (token.kind === "dollar") {
    if (text.includes("$"))
      throw refusal("unsafe_value", "A value with $ cannot go in a dollar-quoted string.", "Use single quotes.");
    return text;
  }
  // In parentheses, so that a minus before it cannot start a comment.
  if (/^-\d+(\.\d+)?$/.test(text)) return `(${text})`;
  return /^(\w+|\d+\.\d+|\d+(, ?\d+)+|)$/.test(text) ? text : quoteText(text);
}

export function asSql(draft: Draft): string {
  if (draft.values.length === 0) return soleStatement(draft.text);
  let next = 0;
  const filled = tokenize(draft.text).map((token) =>
    token.text.replaceAll(MARK.slot, () => sqlValue(draft.values[next++]?.text ?? "", token)),
  );
  return soleStatement(filled.join(""));
}

function refuseParent(text: string): void {
  if (/(^|[\\/])\.\.([\\/]|$)/.test(text)) {
    throw refusal(
      "unsafe_value",
      `The value "${text}" would leave the folder that it is put in.`,
      "Only a value that opens a path or URL may hold `..`.",
    );
  }
}

export function asUrl(draft: Draft): string {
  return fill(draft, ({ text, isTime }, before) => {
    if (before === "") return text;
    if (!before.includes("?")) refuseParent(text);
    const encoded = encodeURIComponent(text).replaceAll("%3A", isTime ? ":" : "%3A");
    return isTime ? encoded.replaceAll("%2F", "/") : encoded;
  });
}

export function asPath(draft: Draft): string {
  return fill(draft, ({ text }, before) => {
    if (before !== "") refuseParent(text);
    return text;
  });
}

export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]{}]/g, "\\$&");
}

/** As `asPath`, but only the author's own `*` and `?` are wildcards. */
export function asGlob(draft: Draft): string {
  asPath(draft);
  return fill(draft, (value) => escapeGlob(value.text));
}

/** For a request's body: values are escaped as JSON if it is JSON, and as a form otherwise. */
export function asBody(draft: Draft): string {
  if (!/^\s*[[{]/.test(draft.text)) return fill(draft, (value) => encodeURIComponent(value.text));
  return fill(draft, ({ text }, before) => {
    const insideString = (before.replace(/\\./g, "").match(/"/g) ?? []).length % 2 === 1;
    if (insideString) return JSON.stringify(text).slice(1, -1);
    return /^(-?\d+(\.\d+)?|true|false)$/.test(text) ? text : JSON.stringify(text);
  });
}
