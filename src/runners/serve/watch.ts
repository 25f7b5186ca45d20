import { readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { listOf } from "../../collections.ts";
import { statFile } from "../../ingest/stores/local.ts";
import { filesMatching } from "../../project/loader.ts";
import type { Pipeline } from "../../project/step.ts";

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
  const sql = pipelines.flatMap(({ dir, steps, library }) =>
    [...[...steps.values()].flatMap((step) => step.sqlFile ?? []), ...library.texts.keys()].map((path) =>
      resolve(dir, path),
    ),
  );
  return [...modules, ...sql, join(dirname(resolve(file)), ".env")];
}

/** It changes when one of the files does, or when a file of macros is added or changed. */
export function stampOf(files: readonly string[], pipelines: readonly Pipeline[]): string {
  const macros = pipelines.flatMap(({ dir, spec }) =>
    listOf(spec.macros).flatMap((glob) => filesMatching(dir, glob).map((path) => resolve(dir, path))),
  );
  return [...files, ...macros].map((file) => statFile(file)?.stamp).join();
}
