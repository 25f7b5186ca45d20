import { refusal } from "../errors.ts";
import type { VarValue } from "./options.ts";

/** It has the same digits as a number, which 02134 and 100.0 have not. */
export const isPlainNumber = (text: string): boolean => String(Number(text)) === text;

/** Text from the command line takes the type of the default that it replaces. */
export function typedLike(usual: unknown, name: string, value: VarValue): VarValue {
  if (typeof value !== "string") return value;
  if (Array.isArray(usual)) {
    // It may be typed as it is written in the pipeline's file.
    const [, inside] = /^\[(.*)\]$/s.exec(value) ?? [];
    const list = (inside ?? value).trim();
    const parts =
      list === "" ? [] : (list.match(/\s*("[^"]*"|'[^']*')\s*(?=,|$)|[^,]+/g) ?? []).map((item) => item.trim());
    const items = inside === undefined ? parts : parts.map((item) => item.replace(/^(["'])(.*)\1$/s, "$2"));
    return typeof usual[0] === "number" && items.every(isPlainNumber) ? items.map(Number) : items;
  }
  if (typeof usual !== "boolean" && typeof usual !== "number") return value;
  if (typeof usual === "boolean" && /^(true|false)$/i.test(value)) return value.toLowerCase() === "true";
  // As a number it would lose its zero, or its last digits.
  if (typeof usual === "number" && /^(0\d+|\d{16,})$/.test(value)) return value;
  if (typeof usual === "number" && value.trim() !== "" && Number.isFinite(Number(value))) return Number(value);
  throw refusal("bad_var", `The var "${name}" is a ${typeof usual}, and "${value}" is not.`);
}
