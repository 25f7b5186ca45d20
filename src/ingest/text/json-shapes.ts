// A JSON row may leave out any key, so a value that stands elsewhere than declared would load as NULL. These are the signs of that.

import { looseName } from "../../project/columns.ts";
import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import { holdsFileName } from "../../project/step.ts";
import type { ColumnMatcher } from "./header.ts";
import { isJsonObject, type JsonObject, valueAt } from "./json-values.ts";

/** Why there is nothing at a path, if the value seems to stand in another shape or under another spelling. */
function breakIn(row: JsonObject, path: string): string | undefined {
  const keys = path.split(".");
  for (let depth = keys.length - 1; depth > 0; depth--) {
    const [parent, key = ""] = [keys.slice(0, depth).join("."), keys[depth]];
    const found = valueAt(row, parent);
    if (found === undefined) continue;
    if (Array.isArray(found))
      return found.some((item) => valueAt(item, key) !== undefined) ? `"${parent}" is a list` : undefined;
    if (!isJsonObject(found)) return /^(null|false|0|)$/.test(String(found)) ? undefined : `"${parent}" is no object`;
    const other = key in found ? undefined : Object.keys(found).find((each) => looseName(each) === looseName(key));
    return other && `"${parent}" has "${other}"`;
  }
  return undefined;
}

/** `paths` has those of each column. */
export function misshapenPath(row: JsonObject, paths: readonly (readonly string[])[]): string | undefined {
  for (const own of paths) {
    const [path] = own;
    const cause = path && own.every((each) => valueAt(row, each) === undefined) ? breakIn(row, path) : undefined;
    if (cause) return `${cause}, so there is nothing at "${path}".`;
  }
  return undefined;
}

/** An optional value's parent may well be an id in place of an object. A list, or another spelling, has the value itself. */
export function doubtOptionalPaths(row: JsonObject, paths: readonly (readonly string[])[], silence: Silence): void {
  for (const own of paths) {
    const cause = misshapenPath(row, [own]);
    if (cause !== undefined && !cause.includes('" is no object, '))
      raiseDoubt(
        silence,
        "renamed-fields",
        cause,
        "Add its path to the column's `from`. If the column is to be NULL there",
      );
  }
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
    ([key, value]) =>
      (Array.isArray(value) || (isJsonObject(value) && "0" in value)) &&
      !matcher.named(key).some(({ type }) => type === "json"),
  );
  if (list !== undefined || isByColumn)
    raiseDoubt(
      silence,
      "lone-object",
      `It is one object, and ${isByColumn ? "each of its keys holds a whole column" : `its list "${list}" has the columns too`}.`,
      `${isByColumn ? 'Have it written as records, as pandas does with orient="records"' : `Set rowsPath: "${list}"`}. If it is one row`,
    );
}
