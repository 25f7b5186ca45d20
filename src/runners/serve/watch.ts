import { dirname, join, resolve } from "node:path";
import { listOf } from "../../collections.ts";
import { statFile } from "../../ingest/stores/local.ts";
import { filesMatching } from "../../project/loader.ts";
import { modulesOf } from "../../project/modules.ts";
import type { Pipeline } from "../../project/step.ts";

/** The files that define some pipelines: the one given, those that it imports, the `.sql` files and the `.env`. */
export function definingFiles(file: string, pipelines: readonly Pipeline[]): string[] {
  const sql = pipelines.flatMap(({ dir, steps, library }) =>
    [...[...steps.values()].flatMap((step) => step.sqlFile ?? []), ...library.texts.keys()].map((path) =>
      resolve(dir, path),
    ),
  );
  return [...modulesOf(file).keys(), ...sql, join(dirname(resolve(file)), ".env")];
}

/** It changes when one of the files does, or when a file of macros is added or changed. */
export function stampOf(files: readonly string[], pipelines: readonly Pipeline[]): string {
  const macros = pipelines.flatMap(({ dir, spec }) =>
    listOf(spec.macros).flatMap((glob) => filesMatching(dir, glob).map((path) => resolve(dir, path))),
  );
  return [...files, ...macros].map((file) => statFile(file)?.stamp).join();
}
