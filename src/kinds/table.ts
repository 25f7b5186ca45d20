import { refusal } from "../errors.ts";
import { readingOf } from "../project/columns.ts";
import type {
  CheckOptions,
  ReadOptions,
  SchemaOptions,
  SqlOptions,
  StepOptions,
  StepSpec,
} from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { StepTraits } from "../project/step.ts";
import { loadFiles } from "./execution/load-files.ts";
import { runSql } from "./execution/run-sql.ts";
import { defineKind } from "./kind.ts";
import {
  checksOf,
  exactlyOne,
  KEPT_FOR_FILES,
  KEPT_FOR_SQL,
  READING,
  SELECTING,
  sqlTemplateOf,
  templateOf,
} from "./shared-options.ts";

export interface TableOptions<Name extends string = string>
  extends StepOptions<Name>,
    SchemaOptions,
    SqlOptions,
    ReadOptions,
    CheckOptions {
  /** The file or glob that holds the whole table, in place of `sql`. */
  readonly path?: string;
  /** `true` holds it back while any interval beneath it is missing, failed or blocked. */
  readonly complete?: boolean;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    table: TableOptions<Name>;
  }
}

/** A whole table, from SQL or a file, rebuilt once after its inputs change. */
export function table<const Name extends string = never>(options: TableOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "table", options };
}

defineKind("table", {
  options: is.options({}, { ...SELECTING, ...READING, schema: is.identifier, path: is.text, complete: is.flag }),
  kept: [...KEPT_FOR_SQL, ...KEPT_FOR_FILES],
  compile(options, context): StepTraits {
    exactlyOne(options, ["sql", "file", "path"]);
    const { path, format, file } = options;
    const reading = readingOf(options);
    if (path === undefined && Object.values(reading).some((value) => value !== undefined))
      throw refusal("bad_option", "Options for reading files need a `path`, not SQL.");
    return {
      grain: "whole",
      output: "table",
      templates: {
        sql: sqlTemplateOf(options, context),
        path: templateOf(context, "path", path),
        checks: checksOf(options, context),
      },
      identity: { format },
      reading: path === undefined ? undefined : reading,
      sqlFile: file,
      needsAll: options.complete,
    };
  },
  perform: (execution, cells, { path }) => (path === undefined ? runSql : loadFiles)(execution, cells),
});
