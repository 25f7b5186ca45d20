// The environment's values in SQL decide rows, and may be secrets. So they are known by a hash that is slow to guess at.

import { scryptSync } from "node:crypto";
import { cached } from "../collections.ts";
import { keepSecret } from "../secrets.ts";
import type { PipelineSettings } from "./step.ts";
import { TAG, wordsOf } from "./template/tags.ts";
import type { Template } from "./template/template.ts";

/** Stands for the hash while a variable that has no default is not set. */
export const UNSET = "unset";

const hashes = new Map<string, string>();

interface Variables {
  readonly names: readonly string[];
  /** Those that have no default, and are not set. */
  readonly unset: readonly string[];
}

function variablesOf(pipeline: PipelineSettings, templates: readonly Template[]): Variables | undefined {
  const texts = templates.filter(({ scan }) => scan.names.has("env_var")).map(({ source }) => source);
  if (texts.length === 0) return undefined;
  const code = texts
    .flatMap((text) => text.match(TAG) ?? [])
    .map((tag) => wordsOf(tag).join(" "))
    .join("\n");
  const calls = [...code.matchAll(/\benv_var \( (?:name = )?(?:["'](\w+)["'] ([,)]))?/g)];
  // A name that the template works out is made of its words, its vars and numbers.
  const isWorkedOut = calls.some(([, name]) => name === undefined) || /\benv_var\b(?! \()/.test(code);
  const parts = [...(code.match(/(?<=["'])[\w.-]+(?=["'])/g) ?? []), ...Object.values(pipeline.vars).flat()].flatMap(
    (part) => String(part).match(/[a-z\d]+/gi) ?? [],
  );
  const mayBeNamed = new RegExp(
    `^(${[...new Set(["_", "\\d", ...parts.map((part) => part.toUpperCase())])].join("|")})+$`,
    "i",
  );
  const names = [
    ...calls.flatMap(([, name]) => name ?? []),
    ...(isWorkedOut ? Object.keys(process.env).filter((name) => mayBeNamed.test(name)) : []),
  ];
  // One call with a default may guard the others.
  const isOptional = (name: string): boolean => calls.some(([, each, next]) => each === name && next === ",");
  return {
    names: [...new Set(names)].filter((name) => name !== "_").sort(),
    unset: calls
      .flatMap(([, name = ""]) => (process.env[name] === undefined && !isOptional(name) ? name : []))
      .filter(Boolean),
  };
}

export function hashOf(
  pipeline: PipelineSettings,
  names: readonly string[],
  given: readonly (string | undefined)[] = names.map((name) => process.env[name]),
): string {
  const [values, salt] = [JSON.stringify(given), `daybook ${pipeline.name} ${names}`];
  return cached(hashes, salt + values, () => scryptSync(values, salt, 8).toString("hex"));
}

/** Absent if the templates use no such value. */
export function environmentOf(pipeline: PipelineSettings, templates: readonly Template[]): string | undefined {
  const variables = variablesOf(pipeline, templates);
  return variables && (variables.unset.length > 0 ? UNSET : hashOf(pipeline, variables.names));
}

/** Those that are needed, and are not set. */
export function unsetVariablesOf(pipeline: PipelineSettings, templates: readonly Template[]): readonly string[] {
  return variablesOf(pipeline, templates)?.unset ?? [];
}

/** A hash for each variable by itself, but for those that are needed and not set. */
export function hashesByVariable(pipeline: PipelineSettings, templates: readonly Template[]): Record<string, string> {
  const { names = [], unset = [] } = variablesOf(pipeline, templates) ?? {};
  return Object.fromEntries(
    names.filter((name) => !unset.includes(name)).map((name) => [name, hashOf(pipeline, [name])]),
  );
}

const IN_CODE = /\benv(?:\??\.|(?:\?\.)?\[["'])([A-Za-z]\w*)["'\]]*(\s*(?:[?|]{2}\s*(?!\s|["']{2})|[=!]=|\?\s))?/g;
const AS_FLAG = /\bif\s*\(\s*(?:process\.)?env\??\.(\w+)\s*(?:\)|&&)/g;
const TAKEN_APART = /\{([^{}]*)\}\s*=\s*process\.env\b/g;
/** A helper that is given a name, or a schema that is given them all, has the names as strings, keys or fields. */
const PASSED_ON = /\bprocess\.env\s*(?:[),;}]|$|\[\s*[^\s"'])/m;
const NAME = /(?<=["'`])[A-Z][A-Z\d_]+(?=["'`])|\b[A-Z][A-Z\d_]+(?=\s*:)|(?<=\.)[A-Z][A-Z\d_]+\b/g;

/** Which of the project's code a function runs cannot be told, so each variable that any of it names counts. */
export function variablesOfFunction(pipeline: PipelineSettings, text: string): string[] {
  const code = pipeline.code + text;
  const flags = [...code.matchAll(AS_FLAG)].map(([, name]) => name);
  const isFlag = (name: string): boolean => flags.includes(name) && !NAMES_A_CREDENTIAL.test(name);
  const uses = [
    ...code.matchAll(IN_CODE),
    ...(PASSED_ON.test(code) ? (code.match(NAME) ?? []) : []).map((name) => [name, name]),
    ...[...code.matchAll(TAKEN_APART)].flatMap(([, names = ""]) => [
      ...names.matchAll(/(?:^|,)\s*(\w+)(?:\s*:\s*\w+)?(\s*=)?/g),
    ]),
  ];
  return uses
    .filter(([, name = "", hasDefault]) => hasDefault !== undefined || process.env[name] !== undefined || isFlag(name))
    .map(([, name = ""]) => name);
}

/** As `hashesByVariable`, for a function. */
export function hashesForFunction(pipeline: PipelineSettings, text: string): Record<string, string> {
  return Object.fromEntries(variablesOfFunction(pipeline, text).map((name) => [name, hashOf(pipeline, [name])]));
}

const NAMES_A_CREDENTIAL =
  /token|secret|passw|credential|webhook|(api|access|private|app|licen[cs]e)_?key|(^|_)(pass|pwd)$/i;

/** Code may write a credential into a URL or SQL itself, where no template marks it as one. */
export function keepSecretsNamedIn(code: string): void {
  for (const [name, value = ""] of Object.entries(process.env))
    if (NAMES_A_CREDENTIAL.test(name) && value.length >= 8 && code.includes(name)) keepSecret(value);
}
