import { groupBy } from "../collections.ts";
import type { Column } from "./column.ts";
import { tokenize } from "./text.ts";

/** A type taken apart. Types go by DuckDB's names everywhere, and one that only PostgreSQL has by its own. */
export type TypeShape =
  | { readonly is: "scalar"; readonly name: string }
  | { readonly is: "list"; readonly of: string }
  | { readonly is: "map"; readonly key: string; readonly value: string }
  /** `written` is the field's name as the type spells it, in quotes if it needs them. */
  | { readonly is: "struct"; readonly fields: readonly (Column & { readonly written: string })[] };

/** Splits at the commas that are outside parentheses and quotes. */
function splitList(text: string): string[] {
  const parts = [""];
  let depth = 0;
  for (const { text: token } of tokenize(text)) {
    depth += Number(token === "(") - Number(token === ")");
    if (token === "," && depth === 0) parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.map((part) => part.trim());
}

export function shapeOfType(type: string): TypeShape {
  const element = /^(.*)\[\d*\]$/s.exec(type)?.[1];
  if (element !== undefined) return { is: "list", of: element };
  const [, head, inside = ""] = /^(STRUCT|MAP)\((.*)\)$/s.exec(type) ?? [];
  if (head === undefined) return { is: "scalar", name: type };
  const parts = splitList(inside);
  if (head === "MAP") return { is: "map", key: parts[0] ?? "", value: parts[1] ?? "" };
  const fields = parts.map((part) => {
    const written = tokenize(part)[0]?.text ?? "";
    const name = written.startsWith('"') ? written.slice(1, -1).replaceAll('""', '"') : written;
    return { name, written, type: part.slice(written.length).trim() };
  });
  return { is: "struct", fields };
}

const MOST_DIGITS = 38;
const SIGNED = { TINYINT: 8, SMALLINT: 16, INTEGER: 32, BIGINT: 64, HUGEINT: 128 };

/** Each integer type with its least and greatest value, narrowest first. */
const INTEGERS = Object.entries(SIGNED).flatMap(([name, bits]) => [
  { name, least: -(2n ** BigInt(bits - 1)), most: 2n ** BigInt(bits - 1) - 1n },
  { name: `U${name}`, least: 0n, most: 2n ** BigInt(bits) - 1n },
]);

function digitsOf(type: string): { whole: number; scale: number } | undefined {
  const integer = INTEGERS.find(({ name }) => name === type);
  if (integer !== undefined) return { whole: String(integer.most).length, scale: 0 };
  const [, precision, scale] = /^DECIMAL\((\d+),(\d+)\)$/.exec(type)?.map(Number) ?? [];
  return precision === undefined || scale === undefined ? undefined : { whole: precision - scale, scale };
}

function widenScalars(types: readonly string[]): string | undefined {
  if (types.every((type) => type === "FLOAT" || type === "DOUBLE")) return "DOUBLE";
  const integers = INTEGERS.filter(({ name }) => types.includes(name));
  if (integers.length === types.length)
    return INTEGERS.find((wide) => integers.every(({ least, most }) => wide.least <= least && wide.most >= most))?.name;
  const digits = types.flatMap((type) => digitsOf(type) ?? []);
  if (digits.length < types.length) return undefined;
  const scale = Math.max(...digits.map((each) => each.scale));
  const precision = Math.max(...digits.map((each) => each.whole)) + scale;
  return precision <= MOST_DIGITS ? `DECIMAL(${precision},${scale})` : undefined;
}

/**
 * The narrowest type that holds every value of all these exactly, if there is one. Only the order of a struct's fields
 * depends on the order of `given`: they come as they are first seen.
 */
export function widen(given: readonly string[]): string | undefined {
  const types = [...new Set(given)];
  if (types.length <= 1) return types[0];
  const shapes = types.map(shapeOfType);
  if (shapes.every((shape) => shape.is === "list")) {
    const element = widen(shapes.map((shape) => shape.of));
    return element && `${element}[]`;
  }
  if (shapes.every((shape) => shape.is === "map")) {
    const [key, value] = [widen(shapes.map((shape) => shape.key)), widen(shapes.map((shape) => shape.value))];
    return key && value && `MAP(${key}, ${value})`;
  }
  if (!shapes.every((shape) => shape.is === "struct")) return widenScalars(types);
  const byName = groupBy(
    shapes.flatMap((shape) => shape.fields),
    ({ name }) => name.toLowerCase(),
  );
  const fields = [...byName.values()].map((same) => [same[0]?.written, widen(same.map(({ type }) => type))]);
  return fields.every(([, type]) => type !== undefined)
    ? `STRUCT(${fields.map((field) => field.join(" ")).join(", ")})`
    : undefined;
}

/** Whether `wide` holds every value of `narrow` exactly. */
export function holdsType(wide: string, narrow: string): boolean {
  return widen([wide, narrow]) === wide;
}

/** Whether two values of the type that an engine calls equal are the same. `0.0` and `-0.0`, or a month and 30 days, are not. */
export function hasExactEquality(type: string): boolean {
  return digitsOf(type) !== undefined || /^(VARCHAR|BLOB|BOOLEAN|UUID|DATE|TIME|TIMESTAMP[A-Z_ ]*)$/.test(type);
}
