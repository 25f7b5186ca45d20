import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import { readingOf, refuseReservedName } from "../project/columns.ts";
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
import { loadFiles } from "../writers/files.ts";
import { runPerValue, runSql } from "../writers/select.ts";
import { defineKind } from "./kind.ts";
import {
  checksOf,
  exactlyOne,
  KEPT_FOR_FILES,
  KEPT_FOR_SQL,
  READING,
  SELECTING,
  sheetTemplateOf,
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
  /** The table is its SQL's result for each value of these columns in `rows_per()`. Only values whose rows changed are redone. */
  readonly per?: string | readonly string[];
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    table: TableOptions<Name>;
  }
}

/** A whole table, from SQL or a file, rebuilt once after its inputs change; or with `per`, only for the values that changed. */
export function table<const Name extends string = never>(options: TableOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "table", options };
}

defineKind("table", {
  options: is.options(
    {},
    { ...SELECTING, ...READING, schema: is.identifier, path: is.text, complete: is.flag, per: is.texts },
  ),
  kept: [...KEPT_FOR_SQL, ...KEPT_FOR_FILES, "per"],
  compile(options, context): StepTraits {
    exactlyOne(options, ["sql", "file", "path"]);
    const { path, format, file } = options;
    const reading = readingOf(options);
    if (path === undefined && [...Object.values(reading), options.copies].some((value) => value !== undefined))
      throw refusal("bad_option", "Options for reading files need a `path`, not SQL.");
    const per = options.per === undefined ? undefined : listOf(options.per);
    if (per !== undefined && path !== undefined) throw refusal("bad_option", "`per` needs SQL, not a `path`.");
    if (per !== undefined && new Set(per.map((name) => name.toLowerCase())).size < per.length)
      throw refusal("bad_option", "`per` names a column twice.");
    for (const name of per ?? []) refuseReservedName(name);
    return {
      grain: per === undefined ? "whole" : "value",
      per,
      output: "table",
      templates: {
        sql: sqlTemplateOf(options, context),
        path: templateOf(context, "path", path),
        sheet: sheetTemplateOf(options, context),
        checks: checksOf(options, context),
      },
      identity: { format },
      reading: path === undefined ? undefined : reading,
      copies: options.copies,
      sqlFile: file,
      needsAll: options.complete,
    };
  },
  perform: (execution, cells, { path, per }) =>
    (path !== undefined ? loadFiles : per !== undefined ? runPerValue : runSql)(execution, cells),
});
