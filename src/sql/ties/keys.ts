// The expressions through which a tie passes, and the equalities between them.

import { quoteText } from "../text.ts";
import { child, children, functionName, type Node } from "../tree.ts";
import { folded, lookUp } from "./names.ts";
import type { Demand, Equality, Family, Field, Key, OpenOrigin, Scope } from "./relation.ts";
import { isDemand } from "./relation.ts";

const FAMILIES: readonly (readonly [RegExp, Family])[] = [
  [/^(tinyint|smallint|int|integer|bigint|int[248])$/, "bigint"],
  [/^(text|varchar)$/, "text"],
  [/^timestamp$/, "timestamp"],
  [/^(timestamptz|timestamp with time zone)$/, "timestamptz"],
];
/** A timestamp in DuckDB, and an instant in PostgreSQL. */
export const TRUNCATED_DATE: Family = "truncated date";

/** Those that a cast can name go by a type that holds all their values. */
export function familyOf(type: string): Family | undefined {
  const name = folded(type);
  return /^(date|uuid|decimal\(\d+,\d+\))$/.test(name) ? name : FAMILIES.find(([names]) => names.test(name))?.[1];
}

/** What a cast gives, unless its type has a length or a precision. */
export function familyOfCast(cast: Node): Family | undefined {
  const type = child(cast, "type_expr");
  const isPlain =
    children(child(type, "qualified_name"), "path").length === 1 && children(type, "children").length === 0;
  return isPlain ? familyOf(String(type?.type_name)) : undefined;
}

const isTime = (family: Family): boolean => /date|timestamp/.test(family);

/** A step from one key to another. `gives` says in which family, if it takes the given one. */
interface Call {
  readonly argument: Node | undefined;
  readonly sql: string;
  gives(family: Family): Family | false | undefined;
}

/** Only casts that cannot fail: a tie is worked out for rows that the SQL itself may filter out. */
function castOf(argument: Node | undefined, to: Family): Call {
  const isSafe = (from: Family): boolean =>
    from === to || (to === "text" && /^(bigint|uuid)$/.test(from)) || (isTime(from) && isTime(to));
  return { argument, sql: `cast(? as ${to})`, gives: (from) => isSafe(from) && to };
}

/** A string that both engines read alike, and that has no `?`. */
function wordOf(node: Node | undefined): string | undefined {
  const literal = child(node, "literal");
  return literal?.kind === "STRING" && /^[\w%/: .+-]+$/.test(String(literal.text))
    ? quoteText(String(literal.text))
    : undefined;
}

function callOf(node: Node): Call | undefined {
  const cast = node.class === "CAST" && !node.try_cast ? familyOfCast(node) : undefined;
  if (cast !== undefined) return castOf(child(node, "child"), cast);
  if (node.class !== "FUNCTION" || children(child(node, "qualified_name"), "path").length !== 1) return undefined;
  const name = functionName(node);
  const given = children(node, "arguments");
  const [first, second] = given.map((each) => (each.name === undefined ? child(each, "expression") : undefined));
  if (given.length === 1 && name === "date") return castOf(first, "date");
  if (given.length === 1 && /^(lower|upper|md5|trim)$/.test(name))
    return { argument: first, sql: `${name}(?)`, gives: (from) => from === "text" && from };
  if (given.length !== 2) return undefined;
  if (name === "date_trunc" && wordOf(first))
    return {
      argument: second,
      sql: `${name}(${wordOf(first)}, ?)`,
      gives: (from) => (from === "date" ? TRUNCATED_DATE : isTime(from) && from),
    };
  if (name === "timezone" && wordOf(first))
    return {
      argument: second,
      sql: `${name}(${wordOf(first)}, ?)`,
      gives: (from) => ({ timestamp: "timestamptz", timestamptz: "timestamp" })[from],
    };
  if (/^(strftime|to_char)$/.test(name) && wordOf(second))
    return { argument: first, sql: `${name}(?, ${wordOf(second)})`, gives: (from) => isTime(from) && "text" };
  return undefined;
}

export function keyOfField(field: Field | undefined): Key | undefined {
  return field?.family === undefined ? undefined : { fields: field.merges ?? [field], calls: [], family: field.family };
}

export function keyOf(node: Node | undefined, scope: Scope): Key | undefined {
  if (node === undefined) return undefined;
  if (node.class === "COLUMN_REF") return keyOfField(lookUp(node.column_names as string[], scope));
  if (node.type === "OPERATOR_COALESCE") {
    const keys = children(node, "children").map((each) => keyOf(each, scope));
    const [first] = keys;
    const arePlain = keys.every((key) => key?.calls.length === 0 && key.family === first?.family);
    return first && arePlain ? { ...first, fields: keys.flatMap((key) => key?.fields ?? []) } : undefined;
  }
  const call = callOf(node);
  const inner = call && keyOf(call.argument, scope);
  const family = inner && call.gives(inner.family);
  return family ? { fields: inner.fields, calls: [...inner.calls, call.sql], family } : undefined;
}

export function sameList<T>(a: readonly T[], b: readonly T[]): boolean {
  return a.length === b.length && a.every((each, at) => each === b[at]);
}

export function sameKey(a: Key | undefined, b: Key | undefined): boolean {
  return a !== undefined && b !== undefined && sameList(a.fields, b.fields) && sameList(a.calls, b.calls);
}

export function conjunctsOf(node: Node | undefined): Node[] {
  return node?.type === "CONJUNCTION_AND" ? children(node, "children").flatMap(conjunctsOf) : node ? [node] : [];
}

export function equated(a: Key | undefined, b: Key | undefined): Equality[] {
  return a !== undefined && a.family === b?.family
    ? [
        [a, b],
        [b, a],
      ]
    : [];
}

/** IS NOT DISTINCT FROM is none: it would join the NULLs that an outer join makes up. */
export function equalitiesIn(condition: Node | undefined, scope: Scope): Equality[] {
  return conjunctsOf(condition)
    .filter(({ type }) => type === "COMPARE_EQUAL")
    .flatMap((each) => equated(keyOf(child(each, "left"), scope), keyOf(child(each, "right"), scope)));
}

/** Absent if any is. */
export function united(bounds: readonly (readonly OpenOrigin[] | undefined)[]): OpenOrigin[] | undefined {
  return bounds.includes(undefined) ? undefined : [...new Set(bounds.flatMap((bound) => bound ?? []))];
}

export function boundOfKey(key: Key | undefined, calls: readonly string[] = []): OpenOrigin[] | undefined {
  return key && united(key.fields.map((field) => field.boundOf([...key.calls, ...calls])));
}

export function liesIn(key: Key, fields: readonly Field[]): boolean {
  return key.fields.every((field) => fields.includes(field));
}

/** Through how many other uses a demand leads to the key. */
export function distanceOf({ from }: Demand): number {
  const through = (origin: OpenOrigin): number =>
    origin === "due" ? 0 : 1 + (isDemand(origin.use.need) ? distanceOf(origin.use.need) : 0);
  return Math.max(0, ...from.map(through));
}

/** The nearest demand on some fields that an equality makes, with a key outside them whose values are bounded. */
export function demandBy(equalities: readonly Equality[], fields: readonly Field[]): Demand | undefined {
  const demands = equalities.flatMap(([known, key]): Demand[] => {
    const isOutside = !known.fields.some((field) => fields.includes(field));
    const from = isOutside && liesIn(key, fields) ? boundOfKey(known) : undefined;
    return from === undefined ? [] : [{ key, from, isStrict: true }];
  });
  return demands.sort((a, b) => distanceOf(a) - distanceOf(b))[0];
}
