// A column that a file or a row may lack would load as NULL if it came under a new name.

import { looseName } from "../../project/columns.ts";
import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import type { DeclaredColumn } from "../../project/step.ts";
import type { ColumnMatcher } from "./header.ts";

/** What a new name may add to an old one, and mean the same. */
const UNIT = /^(address|amount|amt|value|val|cents|usd|eur|gbp|ms|utc|v\d|new)$/;

/** One name is the other shortened, as "amt" is of "amount", or has a unit more, as "amount_cents" has. */
function areAlike(one: string, other: string): boolean {
  const [short = "", long = ""] = [one, other]
    .map((name) => looseName(name).replace(/[^\p{L}\p{N}]/gu, ""))
    .sort((a, b) => a.length - b.length);
  if (short.length < 3) return false;
  if (long.startsWith(short)) return long === short || UNIT.test(long.slice(short.length));
  let at = 0;
  for (const letter of long) if (letter === short[at]) at++;
  return (
    short.length < 5 &&
    at === short.length &&
    long[0] === short[0] &&
    long.at(-1) === short.at(-1) &&
    !/[aeiou]/.test(short.slice(1))
  );
}

export const mayStandFor = (key: string, { name, from }: DeclaredColumn): boolean =>
  [name, ...from].some((each) => areAlike(key, each));

function doubtRename(silence: Silence, key: string, { name }: DeclaredColumn): void {
  raiseDoubt(
    silence,
    "renamed-fields",
    `It has "${key}" in place of "${name}", which would be NULL there.`,
    `If it is the same field, add "${key}" to the column's \`from\`. If it is another`,
  );
}

/** Notices a key that stands in a column's place in a file, and never beside it. */
export class RenameWatch {
  private readonly matcher: ColumnMatcher;
  /** For each column, the undeclared keys of a like name: whether a row has had both. */
  private readonly rivals: Map<DeclaredColumn, Map<string, boolean>>;

  constructor(matcher: ColumnMatcher) {
    this.matcher = matcher;
    this.rivals = new Map(matcher.columns.map((column) => [column, new Map()]));
  }

  see(keys: readonly string[]): void {
    const named = this.matcher.among(keys);
    for (const key of keys.filter((each) => this.matcher.named(each).length === 0))
      for (const [column, rivals] of this.rivals)
        if (rivals.size < 100 && mayStandFor(key, column)) rivals.set(key, rivals.get(key) || named.has(column));
  }

  finish(silence: Silence): void {
    for (const [column, rivals] of this.rivals)
      for (const [key, hasMet] of rivals) if (!hasMet) doubtRename(silence, key, column);
  }
}

/** For a file whose rows all have the same names. */
export function checkNames(matcher: ColumnMatcher, names: readonly string[], silence: Silence): void {
  const named = matcher.among(names);
  const others = named.size === matcher.columns.length ? [] : names.filter((name) => matcher.named(name).length === 0);
  for (const column of matcher.columns.filter((each) => !named.has(each)))
    for (const name of others) if (mayStandFor(name, column)) doubtRename(silence, name, column);
}
