// Values as Jinja literals. The engine's own way to JavaScript loses maps, large integers, and the point of 2.0.

import { MARK } from "./marks.ts";

const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/gs;
const TOKEN = new RegExp(`${STRING.source}|[^\\s,:[\\]{}]+|[[\\]{}]`, "gs");
const ESCAPES: Readonly<Record<string, string>> = { 0: "\0", n: "\n", r: "\r", t: "\t" };
const WORDS: Readonly<Record<string, unknown>> = { true: true, false: false, none: null };

const textIn = (literal: string): string =>
  literal
    .slice(1, -1)
    .replace(/\\(?:u\{(\w+)\}|(.))/gs, (_, hex, char) =>
      hex ? String.fromCodePoint(Number.parseInt(hex, 16)) : (ESCAPES[char] ?? char),
    );

const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&")}"`;

export function stringsIn(literal: string): string[] {
  return (literal.match(STRING) ?? []).map(textIn);
}

export function withStrings(literal: string, change: (text: string) => string): string {
  return literal.replace(STRING, (each) => quoted(change(textIn(each))));
}

/** The literal for a list or a map as the engine prints it. A macro or a loop has none, and stands as a map, which is true as it is. */
export function literalOf(printed: string): string {
  return printed.replace(new RegExp(`${STRING.source}|<[^>]*>`, "gs"), (token) => {
    const text = token.startsWith("<") ? `${MARK.slot}{0: 0}` : textIn(token);
    return text.startsWith(MARK.slot) ? text.slice(1) : quoted(text);
  });
}

/** A literal's value for the engine. What JavaScript cannot carry goes as marked text, which `literalOf` turns back. */
export function valueIn(literal: string): unknown {
  if (literal.startsWith("(")) return MARK.slot + literal;
  const tokens = (literal.match(TOKEN) ?? []).reverse();
  const read = (isKey: boolean): unknown => {
    const token = tokens.pop() ?? "";
    if (token.startsWith('"')) return textIn(token);
    if (token === "[" || token === "{") {
      const items: unknown[] = [];
      while (!"]}".includes(tokens.at(-1) ?? "")) items.push(token === "[" ? read(false) : [read(true), read(false)]);
      tokens.pop();
      return token === "[" ? items : Object.fromEntries(items as [string, unknown][]);
    }
    if (!isKey && Object.hasOwn(WORDS, token)) return WORDS[token];
    return !isKey && /^-?\d{1,15}$/.test(token) ? Number(token) : MARK.slot + token;
  };
  return read(false);
}

/** The literals of a list's items. */
export function itemsIn(list: string): string[] {
  const items: string[] = [];
  let [depth, from] = [0, 0];
  for (const { 0: token, index } of list.matchAll(TOKEN)) {
    if (depth === 1) from = index;
    depth += Number(token === "[" || token === "{") - Number(token === "]" || token === "}");
    if (depth === 1 && from > 0) items.push(list.slice(from, index + token.length));
  }
  return items;
}
