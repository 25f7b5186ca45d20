import { readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { statFile } from "../files/stores/local.ts";
import type { Pipeline } from "../project/step.ts";

const RELATIVE_IMPORT = /(?:from|import|require)\s*\(?\s*["'](\.[^"']+)["']/g;
const ENDINGS = ["", ".ts", ".js", ".mts", ".mjs", "/index.ts", "/index.js"];

/** The files that define some pipelines: the one given, those that it imports, the `.sql` files and the `.env`. */
export function definingFiles(file: string, pipelines: readonly Pipeline[]): string[] {
  const modules = new Set([resolve(file)]);
  for (const module of modules) {
    const text = statFile(module) === undefined ? "" : readFileSync(module, "utf8");
    for (const [, specifier = ""] of text.matchAll(RELATIVE_IMPORT)) {
      const base = resolve(dirname(module), specifier);
      const found = [...ENDINGS.map((ending) => base + ending), base.replace(/\.js$/, ".ts")].find(
        (path) => statFile(path) !== undefined,
      );
      modules.add(found ?? base);
    }
  }
  const sql = pipelines.flatMap(({ dir, steps }) =>
    [...steps.values()].flatMap((step) => step.sqlFile ?? []).map((path) => resolve(dir, path)),
  );
  return [...modules, ...sql, join(dirname(resolve(file)), ".env")];
}

export function stampOf(files: readonly string[]): string {
  return files.map((file) => statFile(file)?.stamp).join();
}
