import { LosslessNumber, stringify } from "lossless-json";
import { cached } from "../../collections.ts";
import { failure } from "../../errors.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { clip } from "../../text.ts";
import type { Prepared } from "../prepare.ts";
import { textOf } from "./encoding.ts";
import { absentColumn, ambiguity, answersTo, positionOf } from "./header.ts";
import { JsonSplitter, parseJson, valueAt } from "./json-splitter.ts";

export type JsonObject = Record<string, unknown>;

/** Rows may each have keys of their own, so what is remembered about them is bounded. */
const MAX_SHAPES = 1000;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LosslessNumber);
}

export function isNumeric(column: DeclaredColumn): boolean {
  return /^(integer|bigint|double|decimal)/.test(column.type);
}

/** Calls `take` with each row of a JSON file, until it returns false. */
export async function readJsonObjects(
  file: Pick<Prepared, "path" | "kind">,
  rowsPath: string | undefined,
  signal: AbortSignal | undefined,
  take: (row: JsonObject, line: number) => boolean,
): Promise<void> {
  let wantsMore = true;
  const splitter = new JsonSplitter(rowsPath, (text, line) => {
    if (!wantsMore) return;
    const row = parseJson(text, line);
    if (!isJsonObject(row))
      throw failure("bad_file", `line ${line}: A row must be an object, and this is ${clip(text, 60)}.`);
    wantsMore = take(row, line);
  });
  for await (const text of textOf(file.path, "utf-8", signal)) {
    splitter.push(text);
    if (!wantsMore) return;
  }
  splitter.end();
  if (splitter.documents === 0 && file.kind !== "jsonl")
    throw failure("bad_file", "It is empty, so it may not be whole.", "A file with no rows holds [].");
}

function textFor(column: DeclaredColumn, value: unknown, reading: FileReading): string | null {
  if (value === null || value === undefined) return null;
  if (column.type === "json") return stringify(value) ?? null;
  if (typeof value === "string") return value;
  // JSON's own numbers always have a point, whatever mark its strings use.
  if (value instanceof LosslessNumber && reading.decimal === "," && isNumeric(column))
    return value.value.replace(".", ",");
  return stringify(value) ?? null;
}

/** Reads the declared columns of a JSON file as text, and gives the names that are not declared. */
export async function readJsonRows(
  file: Prepared,
  reading: FileReading,
  signal: AbortSignal | undefined,
  take: (values: (string | null)[], line: number) => void,
): Promise<string[]> {
  const columns = reading.columns ?? [];
  const paths = columns.map((column) => [column.name, ...column.from].filter((name) => name.includes(".")));
  const shapes = new Map<string, number[]>();
  const names = new Set<string>();
  const seen = new Set<DeclaredColumn>();
  let rows = 0;
  let arrayKey: string | undefined;
  await readJsonObjects(file, reading.rowsPath, signal, (row, line) => {
    const keys = Object.keys(row);
    if (shapes.size > MAX_SHAPES) shapes.clear();
    const positions = cached(shapes, keys.join("\n"), () => {
      if (names.size < MAX_SHAPES) for (const key of keys) names.add(key);
      return columns.map((column) => positionOf(column, keys));
    });
    const values = columns.map((column, at) => {
      const key = keys[positions[at] as number];
      const nested = (paths[at] as string[]).filter((path) => valueAt(row, path) !== undefined);
      // A path in `from` says where the column is, even if the row also has a key of the column's name.
      if (nested.length > 1) throw ambiguity(column, nested);
      if (nested[0] === undefined && key === undefined) return null;
      seen.add(column);
      return textFor(column, nested[0] === undefined ? row[key as string] : valueAt(row, nested[0]), reading);
    });
    if (++rows === 1) arrayKey = keys.find((key) => Array.isArray(row[key]));
    take(values, line);
    return true;
  });
  const absent = columns.find((column) => !seen.has(column) && (!column.optional || seen.size === 0));
  if (absent !== undefined && rows > 0) {
    throw absentColumn(
      absent,
      [...names],
      rows === 1 && arrayKey !== undefined ? `If the rows are inside it, set rowsPath: "${arrayKey}". ` : "",
    );
  }
  const roots = new Set(paths.flat().map((path) => path.split(".")[0]));
  return [...names].filter((name) => !roots.has(name) && !columns.some((column) => answersTo(column, name)));
}
