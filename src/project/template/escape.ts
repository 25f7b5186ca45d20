import { refusal } from "../../errors.ts";
import { isSignificant, quoteText, type SqlToken, soleStatement, tokenize } from "../../sql/text.ts";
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
  if (/^'[^']*'(\s*,\s*'[^']*')*$|^"[^"]*"(, "[^"]*")+$/.test(text))
    throw refusal(
      "unsafe_value",
      "A value has quotes of its own round it, which would become part of a string.",
      "Leave them out of the value, or add `| safe` if it is SQL. For several values, use a list and `| join`.",
    );
  // In parentheses, so that a minus before it cannot start a comment.
  if (/^-(\d*\.)?\d+(e-?\d+)?$/i.test(text)) return `(${text})`;
  return /^(\w+|\d*\.\d+|(\d*\.)?\d+[eE]-\d+|\d+(, ?\d+)+|)$/.test(text) ? text : quoteText(text);
}

const RUN_OF_SLOTS = new RegExp(`${MARK.slot}+`, "g");

/** With nothing in this place, the sign after it would become that of the next number. */
function standsBetweenSigns(tokens: readonly SqlToken[], at: number): boolean {
  const [before, after] = [tokens.slice(0, at).findLast(isSignificant), tokens.slice(at + 1).find(isSignificant)];
  return /[-+*/%=<>]$/.test(before?.text ?? "") && /^[-+]/.test(after?.text ?? "");
}

/** In these places a string is valid SQL, and never what was meant. */
function refuseMisplaced(value: string, tokens: readonly SqlToken[], at: number): void {
  const token = tokens[at] as SqlToken;
  const isBare = token.text === MARK.slot;
  const isQuotedList = token.text === `'${MARK.slot}'` && value.startsWith('["');
  const mayBeDecimal = isBare && /^\d+,\d+$/.test(value);
  if (isBare ? !mayBeDecimal && !sqlValue(value, token).startsWith("'") : !isQuotedList) return;
  const before = tokens.slice(0, at).filter(isSignificant);
  const after = tokens.slice(at + 1).find(isSignificant);
  const lead = before
    .slice(-40)
    .map(({ text }) => text)
    .join(" ");
  if (mayBeDecimal && /(\bin \(|\[|\bby)$/i.test(lead)) return;
  if (mayBeDecimal)
    throw refusal(
      "unsafe_value",
      "A value such as 1,5 would be two numbers here.",
      "Write a decimal with a point. For two numbers, put a space after the comma.",
    );
  const isList = value.startsWith("[") || (value.includes(",") && after?.text === ")");
  if (isList && /\bin( \()?$/i.test(lead))
    throw refusal(
      "unsafe_value",
      "A list after IN would be one string.",
      "Write in ('{{ list | join(\"', '\") }}'), with `| split(',')` first if it is a text. If it is one value, put it in quotes.",
    );
  const namesColumns = isBare && /^[\p{L}_"]/u.test(value);
  if (namesColumns && /(\bby( [\w.]+( \. \w+)?( asc| desc)? ,)*|(\(|\bselect) distinct)$/i.test(lead))
    throw refusal(
      "unsafe_value",
      "A value after BY or DISTINCT would be a string, which is the same for every row.",
      "Add `| safe` if it is SQL.",
    );
}

/** A code that SQL would take for some other number, or an amount with thousands that it would take for several. */
function changesAsNumber(value: string, tokens: readonly SqlToken[], at: number): boolean {
  // It may be part of a name. An hour or a month has two digits.
  if (/^[a-z_]\w*$/i.test(tokens[at - 1]?.text ?? "")) return false;
  if (/^(0\d{2,}|\d+(E\d+|_\w*)|0[xXbBoO]\w+)$/.test(value)) return true;
  if (!/^\d{1,3}(,\d{3})+$/.test(value)) return false;
  const lead = tokens.slice(0, at).filter(isSignificant).slice(-2);
  return /,0\d\d/.test(value) || !/^in\($|\[$/i.test(lead.map(({ text }) => text).join(""));
}

export function asSql(draft: Draft): string {
  if (draft.values.length === 0) return soleStatement(draft.text);
  // Values that stand side by side are one, or two strings would be joined by a quote.
  const waiting = [...draft.values];
  const runs = (draft.text.match(RUN_OF_SLOTS) ?? []).map((run) => waiting.splice(0, run.length));
  const tokens = tokenize(draft.text.replace(RUN_OF_SLOTS, MARK.slot));
  let next = 0;
  const filled = tokens.map((token, at) =>
    token.text.replaceAll(MARK.slot, () => {
      const run = runs[next++] ?? [];
      const value = run.map(({ text }) => text).join("");
      if (token.text === MARK.slot && changesAsNumber(value, tokens, at) && !run.every(({ isTime }) => isTime))
        return quoteText(value);
      refuseMisplaced(value, tokens, at);
      return value === "" && token.text === MARK.slot && standsBetweenSigns(tokens, at) ? "''" : sqlValue(value, token);
    }),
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
    if (isTime && /%(2[0BF]|3A)/i.test(text))
      throw refusal("unsafe_value", `"${text}" would be encoded twice.`, "Leave its encoding to Daybook.");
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

const isInsideString = (before: string): boolean => (before.replace(/\\./g, "").match(/"/g) ?? []).length % 2 === 1;

/** For a text in a JSON body, which may be a query with strings of its own, as in GraphQL. */
export function asBodyText(draft: Draft): string {
  return fill(draft, (value, before) =>
    isInsideString(before) && /["\\]/.test(value.text) ? plainValue(value) : value.text,
  );
}

/** Plain text may be in any language, so a value that could end a string of it cannot be escaped. */
function plainValue({ text }: Value): string {
  if (!/['"`\\\r\n]/.test(text)) return text;
  throw refusal(
    "unsafe_value",
    "A value with a quote, a backslash or a line break cannot go in a body of plain text, or in a string of a query.",
    "Escape it as the API asks, and add `| safe`.",
  );
}

/** For a request's body: values are escaped as JSON or XML if it is that, not at all in plain text, and else as a form. */
export function asBody(draft: Draft, contentType: string = ""): string {
  if (/^\s*</.test(draft.text))
    return fill(draft, ({ text }) => text.replace(/[<>&"']/g, (char) => `&#${char.charCodeAt(0)};`));
  const isAllJson = draft.text.trim() === MARK.slot && draft.values[0]?.isJson;
  if (!isAllJson && !/^\s*[[{]/.test(draft.text))
    return /^text\//i.test(contentType)
      ? fill(draft, plainValue)
      : fill(draft, (value) => encodeURIComponent(value.text));
  return fill(draft, ({ text, isJson }, before) => {
    if (isInsideString(before)) return JSON.stringify(text).slice(1, -1);
    if (isJson)
      return text.replace(/"(?:[^"\\]|\\.)*"/gs, (string) =>
        string.replace(/\p{Cc}/gu, (char) => JSON.stringify(char).slice(1, -1)),
      );
    return /^(-?(0|[1-9]\d*)(\.\d+)?|true|false)$/.test(text) ? text : JSON.stringify(text);
  });
}
