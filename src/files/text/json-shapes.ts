// A JSON row may leave out any key, so a value that stands elsewhere than declared would load as NULL. These are the signs of that.

import { looseName } from "../../project/columns.ts";
import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import { type DeclaredColumn, holdsFileName } from "../../project/step.ts";
import type { ColumnMatcher } from "./header.ts";
import { isJsonObject, type JsonObject, valueAt } from "./json-values.ts";

/** Why a row does not fit, if a path leads into a list or a text where it needs an object. */
export function misshapenPath(row: JsonObject, paths: readonly (readonly string[])[]): string | undefined {
  for (const own of paths) {
    const [path] = own;
    if (path === undefined || own.some((each) => valueAt(row, each) !== undefined)) continue;
    const [, parent = "", key = ""] = /^(.*)\.(.*)$/.exec(path) ?? [];
    const found = valueAt(row, parent);
    const isInList = Array.isArray(found) && found.some((item) => valueAt(item, key) !== undefined);
    if (isInList || (typeof found === "string" && found.startsWith("{")))
      return `"${parent}" is a ${isInList ? "list" : "text"}, so there is nothing at "${path}".`;
  }
  return undefined;
}

/** A file's only object may have the columns' names, and yet be a document with the rows inside it. */
export function refuseDocument(object: JsonObject, matcher: ColumnMatcher, silence: Silence): void {
  const columns = matcher.columns.filter((column) => !holdsFileName(column));
  if (columns.length < 2) return;
  const isRow = (item: unknown): boolean =>
    isJsonObject(item) && matcher.among(Object.keys(item)).size === columns.length;
  const entries = Object.entries(object);
  const [list] =
    entries.find(([key, value]) => matcher.named(key).length === 0 && Array.isArray(value) && isRow(value[0])) ?? [];
  const isByColumn = entries.every(
    ([key, value]) => isJsonObject(value) && "0" in value && !matcher.named(key).some(({ type }) => type === "json"),
  );
  if (list !== undefined || isByColumn)
    raiseDoubt(
      silence,
      "lone-object",
      `It is one object, and ${isByColumn ? "each of its keys holds a whole column" : `its list "${list}" has the columns too`}.`,
      `${isByColumn ? 'Have it written as records, as pandas does with orient="records"' : `Set rowsPath: "${list}"`}. If it is one row`,
    );
}

/** One name is the other with letters left out, as "amt" is of "amount", and "amount" of "amount_cents". */
function areAlike(one: string, other: string): boolean {
  const [short = "", long = ""] = [one, other].map(looseName).sort((a, b) => a.length - b.length);
  let at = 0;
  for (const letter of long) if (letter === short[at]) at++;
  return short.length > 2 && at === short.length && (long[0] === short[0] || long.endsWith(short));
}

/** Notices a key that stands in a column's place in some rows of a file, and never beside it. */
export class RenameWatch {
  private readonly matcher: ColumnMatcher;
  /** For each column, the undeclared keys of a like name: whether a row has had both. */
  private readonly rivals: Map<DeclaredColumn, Map<string, boolean>>;
  private readonly seen = new Set<DeclaredColumn>();

  constructor(matcher: ColumnMatcher) {
    this.matcher = matcher;
    this.rivals = new Map(matcher.columns.map((column) => [column, new Map()]));
  }

  see(keys: readonly string[]): void {
    const named = this.matcher.among(keys);
    for (const column of named) this.seen.add(column);
    for (const key of keys.filter((each) => this.matcher.named(each).length === 0))
      for (const [column, rivals] of this.rivals)
        if (rivals.size < 100 && areAlike(key, column.name)) rivals.set(key, rivals.get(key) || named.has(column));
  }

  finish(silence: Silence): void {
    for (const column of this.seen)
      for (const [key, hasMet] of this.rivals.get(column) ?? [])
        if (!hasMet)
          raiseDoubt(
            silence,
            "renamed-fields",
            `Some rows have "${key}" in place of "${column.name}", which would be NULL there.`,
            `If it is the same field, add "${key}" to the column's \`from\`. If it is another`,
          );
  }
}
