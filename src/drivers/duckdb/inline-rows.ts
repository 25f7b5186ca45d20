import type { Row } from "../../sql/results.ts";
import { quoteName } from "../../sql/text.ts";
import { pathList } from "./duck.ts";

const isNotFinite = (value: unknown): boolean => typeof value === "number" && !Number.isFinite(value);

/** A SELECT of rows that are also saved as JSON Lines at `path`, with types guessed from their values. */
export function selectGuessingTypes(rows: readonly Row[], path: string): string {
  const list = [...new Set(rows.flatMap(Object.keys))].map((name) => {
    const values = rows.map((row) => row[name]).filter((value) => value !== null && value !== undefined);
    if (values.some(isNotFinite)) return `trim(${quoteName(name)}::varchar, '"')::double as ${quoteName(name)}`;
    const isTime =
      values.length > 0 &&
      values.every((value) => value instanceof Date || /^\d{4}-\d\d-\d\d[T ]\d\d:/.test(String(value)));
    const isDate = values.length > 0 && values.every((value) => /^\d{4}-\d\d-\d\d$/.test(String(value)));
    return `${quoteName(name)}${isTime ? "::timestamptz" : isDate ? "::date" : ""} as ${quoteName(name)}`;
  });
  const json = `read_json(${pathList([path])}, format = 'newline_delimited', sample_size = -1, timestampformat = 'none%Y', dateformat = 'none%Y')`;
  return `select ${list.join(", ")} from ${json}`;
}
