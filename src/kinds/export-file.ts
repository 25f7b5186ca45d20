import { refusal } from "../errors.ts";
import type {
  CheckOptions,
  FileFormat,
  RetainedOptions,
  SqlOptions,
  StepOptions,
  StepSpec,
} from "../project/options.ts";
import { is } from "../project/schema.ts";
import { exportInterval } from "../writers/export.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import {
  checksOf,
  exactlyOne,
  FORMAT,
  KEPT_FOR_SQL,
  RETAINED,
  SELECTING,
  sqlTemplateOf,
  templateOf,
} from "./shared-options.ts";

export interface ExportOptions<Name extends string = string>
  extends StepOptions<Name>,
    SqlOptions,
    CheckOptions,
    RetainedOptions {
  /** A template of the interval's file, or one fixed path. Its ending gives the format, and `.gz` compresses text. */
  readonly path: string;
  /** The format, where the name does not tell it. @default by the file's ending */
  readonly format?: FileFormat;
  /**
   * `false` writes text that a spreadsheet would take for a formula as it is, with no leading apostrophe.
   * @default true
   */
  readonly escapeFormulas?: boolean;
  /**
   * For a fixed path: `false` writes it even while an interval beneath it is missing, failed or blocked.
   * @default true
   */
  readonly complete?: boolean;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    exportFile: ExportOptions<Name>;
  }
}

/** Writes the interval's result as a CSV, JSON or Parquet file. With a fixed path and only `ref`s, it keeps one file up to date. */
export function exportFile<const Name extends string = never>(options: ExportOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "exportFile", options };
}

defineKind("exportFile", {
  options: is.options(
    { path: is.text },
    { ...SELECTING, ...RETAINED, format: FORMAT, escapeFormulas: is.flag, complete: is.flag },
  ),
  kept: [...KEPT_FOR_SQL, "path", "format", "escapeFormulas"],
  compile(options, context): KindTraits {
    exactlyOne(options, ["sql", "file"]);
    const { path, format, escapeFormulas, file, complete } = options;
    const templates = {
      sql: sqlTemplateOf(options, context),
      path: templateOf(context, "path", path),
      checks: checksOf(options, context),
    };
    const isFixed =
      templates.sql !== undefined &&
      ["ref", "versions"].some((name) => templates.sql?.scan.names.has(name)) &&
      !templates.sql.needsInterval &&
      !templates.path?.needsInterval;
    if (complete !== undefined && !isFixed)
      throw refusal(
        "bad_option",
        "`complete` is for an export with a fixed path, whose SQL reads only with ref().",
        "An interval's export already waits for what it reads.",
      );
    return {
      grain: isFixed ? "whole" : "interval",
      output: "file",
      writer: { perform: (task, interval) => exportInterval(task, interval, options) },
      templates,
      needsAll: isFixed && complete !== false,
      identity: { format, escapeFormulas: escapeFormulas === false ? false : undefined },
      outputFormat: format,
      sqlFile: file,
    };
  },
});
