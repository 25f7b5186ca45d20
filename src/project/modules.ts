// The project's own JavaScript: the pipeline's file, and those that it imports by a relative path.

import { readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";

const RELATIVE_IMPORT = /(?:from|import|require)\s*\(?\s*["'](\.[^"']+)["']/g;
const ENDINGS = ["", ".ts", ".js", ".mts", ".mjs", "/index.ts", "/index.js"];

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() === true;
}

/** The text of each, by its path. One that is not there has none. */
export function modulesOf(file: string): Map<string, string> {
  const textOf = (path: string): string => (isFile(path) ? readFileSync(path, "utf8") : "");
  const modules = new Map([[resolve(file), textOf(file)]]);
  for (const [module, text] of modules)
    for (const [, specifier = ""] of text.matchAll(RELATIVE_IMPORT)) {
      const base = resolve(dirname(module), specifier);
      const path = [...ENDINGS.map((ending) => base + ending), base.replace(/\.js$/, ".ts")].find(isFile) ?? base;
      if (!modules.has(path)) modules.set(path, textOf(path));
    }
  return modules;
}
