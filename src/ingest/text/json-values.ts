import { LosslessNumber, parse } from "lossless-json";
import { failure, messageOf } from "../../errors.ts";

export type JsonObject = Record<string, unknown>;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LosslessNumber);
}

/** The value at a dotted path, such as `geometry.coordinates.2`. A key may hold dots itself, as `@odata.nextLink` does. */
export function valueAt(root: unknown, path: string): unknown {
  if (!isJsonObject(root) && !Array.isArray(root)) return undefined;
  const own = (key: string): unknown => (Object.hasOwn(root, key) ? (root as JsonObject)[key] : undefined);
  for (let dot = path.indexOf("."); dot >= 0; dot = path.indexOf(".", dot + 1)) {
    const found = valueAt(own(path.slice(0, dot)), path.slice(dot + 1));
    if (found !== undefined) return found;
  }
  return own(path);
}

/** A value, with its numbers kept as written. */
export interface ParsedJson {
  readonly value: unknown;
  /** Where the text can be read two ways: the other reading, and the cause. */
  readonly doubt?: { readonly other: unknown; readonly cause: "repeated key" | "bare NaN" };
}

const STRING_OR_NAN = /"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)/g;

function parseLeniently(text: string): ParsedJson {
  const quoted = text.replace(STRING_OR_NAN, (whole, bare) => (bare === undefined ? whole : `"${bare}"`));
  const nulled = text.replace(STRING_OR_NAN, (whole, bare) => (bare === undefined ? whole : "null"));
  let cause: "repeated key" | "bare NaN" = "bare NaN";
  const keepLast = ({ newValue }: { newValue: unknown }): unknown => {
    cause = "repeated key";
    return newValue;
  };
  const value = parse(quoted, null, { onDuplicateKey: keepLast });
  const other = parse(cause === "bare NaN" ? nulled : quoted, null, { onDuplicateKey: () => undefined });
  return { value, doubt: { other, cause } };
}

/** Takes what real writers put out beyond strict JSON: Python's bare NaN and Infinity, and a key that is repeated. */
export function parseJson(text: string, line: number): ParsedJson {
  try {
    return { value: parse(text) };
  } catch {
    try {
      return parseLeniently(text);
    } catch (error) {
      const reason = messageOf(error);
      const before = text.slice(0, Number(/position (\d+)/.exec(reason)?.[1] ?? 0));
      throw failure(
        "bad_file",
        `line ${line + before.split("\n").length - 1}: This is not JSON: ${reason.replace(/ at position \d+/, "")}.`,
        "Replace it with a whole, valid copy.",
      );
    }
  }
}
