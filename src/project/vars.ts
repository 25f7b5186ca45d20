import { refusal } from "../errors.ts";
import type { VarValue } from "./options.ts";

/** Text from the command line takes the type of the default that it replaces. */
export function typedLike(usual: unknown, name: string, value: VarValue): VarValue {
  if (typeof value !== "string") return value;
  if (Array.isArray(usual)) return value.split(",");
  if (typeof usual !== "boolean" && typeof usual !== "number") return value;
  if (typeof usual === "boolean" && /^(true|false)$/.test(value)) return value === "true";
  if (typeof usual === "number" && value.trim() !== "" && Number.isFinite(Number(value))) return Number(value);
  throw refusal("bad_var", `The var "${name}" is a ${typeof usual}, and "${value}" is not.`);
}
