// The environment's values in a request: which pick its rows, and which only say where the server is or prove who asks.

import { TAG } from "../project/template/tags.ts";

const CREDENTIAL =
  /token|secret|passw|cookie|credential|signature|(api|access|private|app|licen[cs]e) ?key|\b(auth(orization)?|bearer|jwt|pass|pat|pwd|session|sig)\b/;

/** In a URL's path, a bare "key" is more often a project's than a secret. */
export function suggestsCredential(name: string, isInPath: boolean = false): boolean {
  const words = name.replace(/(?<=[a-z])(?=[A-Z])|[^A-Za-z]+/g, " ").toLowerCase();
  return (
    CREDENTIAL.test(words) ||
    (!isInPath && /(?<!(project|account|issue|space|tenant|customer|store|partition|sort) ?)key\b/.test(words))
  );
}

/** Each variable as <NAME>, with no other tag. One that is only assigned may be printed anywhere, so it goes to the end. */
function outlineOf(text: string): string {
  const namesIn = (tag: string): string =>
    [...tag.matchAll(/env_var\(\s*\\?["'](\w+)/g)].map(([, name]) => `<${name}>`).join("");
  const assigned = (text.match(TAG) ?? []).filter((tag) => tag.startsWith("{%")).map(namesIn);
  return [text.replace(TAG, (tag) => (tag.startsWith("{{") ? namesIn(tag) : "")), ...assigned].join("?");
}

function pickingIn(outline: string, isInPath: boolean): string[] {
  return [...outline.matchAll(/(?:[\w-]+(?:=|":"[\w ]*))?<(\w+)>/g)].flatMap(([use, name = ""]) =>
    suggestsCredential(use, isInPath) ? [] : name,
  );
}

/** `rest` has its body and its headers. A variable that begins the URL may hold a path and a query too. */
export function pickingVariablesIn(url: string, rest: unknown): string[] {
  const [, whole = "", path = "", query = ""] =
    /^(<\w+>)?(?:(?:\w+:\/\/)?[^/?]*)([^?]*)(.*)$/s.exec(outlineOf(url)) ?? [];
  return [...pickingIn(whole + path, true), ...pickingIn(`${query} ${outlineOf(JSON.stringify(rest))}`, false)];
}
