import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import { readingOf, refuseReservedName } from "../project/columns.ts";
import type { CompileContext } from "../project/kind.ts";
import type {
  CheckOptions,
  IndexOptions,
  PersonalOptions,
  ReadOptions,
  RetainedOptions,
  SchemaOptions,
  SqlOptions,
  StepOptions,
  StepSpec,
} from "../project/options.ts";
import { is } from "../project/schema.ts";
import { fileSource } from "../sources/files.ts";
import { FILE_WRITER } from "../writers/files.ts";
import { TABLE_WRITER } from "../writers/incremental/table.ts";
import { PER_WRITER } from "../writers/per/redo.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import {
  checksOf,
  exactlyOne,
  KEPT_FOR_FILES,
  KEPT_FOR_SQL,
  PERSONAL,
  READING,
  RETAINED,
  SELECTING,
  STORED,
  sheetTemplateOf,
  sqlTemplateOf,
  templateOf,
} from "./shared-options.ts";

export interface TableOptions<Name extends string = string>
  extends StepOptions<Name>,
    SchemaOptions,
    IndexOptions,
    SqlOptions,
    ReadOptions,
    CheckOptions,
    RetainedOptions,
    PersonalOptions {
  /** The file or glob that holds the whole table, in place of `sql`. */
  readonly path?: string;
  /** `true` holds it back while any interval beneath it is missing, failed or blocked. */
  readonly complete?: boolean;
  /** The table is its SQL's result for each value of these columns in `rows_per()`. Only values whose rows changed are redone. */
  readonly per?: string | readonly string[];
  /** `false` builds the whole table whenever an input changes. @default true */
  readonly incremental?: boolean;
  /** Its SQL is Trino's, and runs whole on the cluster that `--trino` names. It needs a lake. */
  readonly engine?: "trino";
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    table: TableOptions<Name>;
  }
}

/** A whole table, from SQL or a file. After its inputs change, its SQL is redone only for the rows that they reach. */
export function table<const Name extends string = never>(options: TableOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "table", options };
}

type Filling = Partial<KindTraits> & Pick<KindTraits, "writer" | "templates">;

function fromFiles(options: TableOptions, context: CompileContext): Filling {
  for (const name of ["per", "engine"] as const)
    if (options[name] !== undefined) throw refusal("bad_option", `\`${name}\` needs SQL, not a \`path\`.`);
  return {
    source: fileSource(),
    writer: FILE_WRITER,
    reading: readingOf(options),
    copies: options.copies,
    templates: { path: templateOf(context, "path", options.path), sheet: sheetTemplateOf(options, context) },
  };
}

function fromSql(options: TableOptions, context: CompileContext): Filling {
  if ([...Object.values(readingOf(options)), options.copies].some((value) => value !== undefined))
    throw refusal("bad_option", "Options for reading files need a `path`, not SQL.");
  if (options.personal !== undefined)
    throw refusal(
      "bad_option",
      "`personal` needs a `path`, since a table of SQL follows what it reads.",
      "Put it on the source.",
    );
  const whole = { writer: TABLE_WRITER, templates: { sql: sqlTemplateOf(options, context) }, sqlFile: options.file };
  if (options.engine !== undefined && (options.per !== undefined || options.incremental === true))
    throw refusal(
      "bad_option",
      "A table on Trino is built whole, so `engine` cannot go with `per` or `incremental: true`.",
    );
  if (options.engine !== undefined) return { ...whole, engine: options.engine };
  if (options.per === undefined) return { ...whole, isIncremental: options.incremental !== false };
  if (options.incremental === false)
    throw refusal("bad_option", "`incremental: false` cannot go with `per`.", "Leave out one of them.");
  const per = listOf(options.per);
  if (new Set(per.map((name) => name.toLowerCase())).size < per.length)
    throw refusal("bad_option", "`per` names a column twice.");
  for (const name of per) refuseReservedName(name);
  return { ...whole, grain: "value", per, writer: PER_WRITER };
}

defineKind("table", {
  options: is.options(
    {},
    {
      ...SELECTING,
      ...READING,
      ...STORED,
      ...PERSONAL,
      ...RETAINED,
      path: is.text,
      complete: is.flag,
      per: is.texts,
      incremental: is.flag,
      engine: is.oneOf("trino"),
    },
  ),
  kept: [...KEPT_FOR_SQL, ...KEPT_FOR_FILES, "path", "per", "engine"],
  compile(options, context): KindTraits {
    exactlyOne(options, ["sql", "file", "path"]);
    const own = options.path === undefined ? fromSql(options, context) : fromFiles(options, context);
    return {
      grain: "whole",
      output: "table",
      identity: { format: options.format },
      needsAll: options.complete,
      ...own,
      templates: { ...own.templates, checks: checksOf(options, context) },
    };
  },
});
