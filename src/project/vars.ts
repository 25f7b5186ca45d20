import { refusal } from "../errors.ts";
import type { VarValue } from "./options.ts";

/** It has the same digits as a number, which 02134 and 100.0 have not. */
export const isPlainNumber = (text: string): boolean => String(Number(text)) === text;

/** Text from the command line takes the type of the default that it replaces. */
export function typedLike(usual: unknown, name: string, value: VarValue): VarValue {
  if (typeof value !== "string") return value;
  if (Array.isArray(usual)) {
    const items = value === "" ? [] : value.split(",");
    return typeof usual[0] === "number" && items.every(isPlainNumber) ? items.map(Number) : items;
  }
  if (typeof usual !== "boolean" && typeof usual !== "number") return value;
  if (typeof usual === "boolean" && /^(true|false)$/i.test(value)) return value.toLowerCase() === "true";
  if (typeof usual === "number" && value.trim() !== "" && Number.isFinite(Number(value))) return Number(value);
  throw refusal("bad_var", `The var "${name}" is a ${typeof usual}, and "${value}" is not.`);
}
