// The environment's values in SQL decide rows, and may be secrets. So they are known by a hash that is slow to guess at.

import { scryptSync } from "node:crypto";
import { cached } from "../collections.ts";
import type { PipelineSettings } from "./step.ts";
import { TAG, wordsOf } from "./template/tags.ts";
import type { Template } from "./template/template.ts";

/** Stands for the hash while a variable that has no default is not set. */
export const UNSET = "unset";

const hashes = new Map<string, string>();

/** Absent if the templates use no such value. */
export function environmentOf(pipeline: PipelineSettings, templates: readonly Template[]): string | undefined {
  const texts = templates.filter(({ scan }) => scan.names.has("env_var")).map(({ source }) => source);
  if (texts.length === 0) return undefined;
  const code = texts
    .flatMap((text) => text.match(TAG) ?? [])
    .map((tag) => wordsOf(tag).join(" "))
    .join("\n");
  const calls = [...code.matchAll(/\benv_var \( (?:name = )?(?:["'](\w+)["'] ([,)]))?/g)];
  if (calls.some(([, name = "", next]) => next === ")" && process.env[name] === undefined)) return UNSET;
  // A name that the template works out is among its words or its vars.
  const isWorkedOut = calls.some(([, name]) => name === undefined);
  const parts = [...(code.match(/(?<=["'])\w+(?=["'])/g) ?? []), ...Object.values(pipeline.vars).flat().map(String)];
  const mayBeNamed = (name: string): boolean =>
    parts.reduce((rest, part) => rest.replaceAll(part.toUpperCase(), ""), name.toUpperCase()).replaceAll("_", "") ===
    "";
  const names = [
    ...calls.flatMap(([, name]) => name ?? []),
    ...(isWorkedOut ? Object.keys(process.env).filter(mayBeNamed) : []),
  ];
  const sorted = [...new Set(names)].filter((name) => name !== "_").sort();
  const [values, salt] = [
    JSON.stringify(sorted.map((name) => process.env[name])),
    `daybook ${pipeline.name} ${sorted}`,
  ];
  return cached(hashes, salt + values, () => scryptSync(values, salt, 8).toString("hex"));
}
