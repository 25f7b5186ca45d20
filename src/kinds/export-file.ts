import type { FileOptions } from "../drivers/file-options.ts";
import { claimAndCommit } from "../engine/commit/claims.ts";
import type { Outcome } from "../engine/commit/results.ts";
import { present, refusal } from "../errors.ts";
import { hashFile } from "../ingest/bytes.ts";
import { formatOfName } from "../ingest/endings.ts";
import { locationOf, patternFor } from "../ingest/locations.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import type { CheckOptions, FileFormat, SqlOptions, StepOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { StepTraits } from "../project/step.ts";
import { readUnrecorded } from "../tables/external.ts";
import { refuseUndatedRows, runChecks } from "../tables/select/checks.ts";
import { Relations, sqlOf } from "../tables/select/relations.ts";
import type { Execution } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";
import { defineKind } from "./kind.ts";
import { checksOf, exactlyOne, FORMAT, KEPT_FOR_SQL, SELECTING, sqlTemplateOf, templateOf } from "./shared-options.ts";

export interface ExportOptions<Name extends string = string> extends StepOptions<Name>, SqlOptions, CheckOptions {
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

async function exportInterval(execution: Execution, interval: Interval, options: ExportOptions): Promise<Outcome> {
  const { step, pipeline, warehouse, signal } = execution;
  const pattern = present(patternFor(step, interval), "the export's path");
  const location = locationOf(pattern);
  const format = options.format ?? formatOfName(location) ?? "csv";
  const file: FileOptions = {
    format,
    zone: step.grid.zone.name,
    isCompressed: /\.gz$/i.test(location),
    escapesFormulas: (format === "csv" || format === "tsv") && options.escapeFormulas !== false,
  };
  return (await storeOf(location)).publish(location, async (path) => {
    const written = await warehouse.use({ write: false, signal }, async (connection) => {
      const relations = new Relations(connection, await execution.store.refresh(connection), execution);
      await connection.setZone(step.grid.zone.name);
      await refuseUndatedRows(connection, relations, step, pipeline);
      const select = relations.render(sqlOf(step), interval);
      const warnings = await runChecks(connection, relations, step, interval, select);
      const rows = await connection.files.write(select, path, file);
      return {
        rows,
        warnings,
        isProvisional: await readUnrecorded(connection, pipeline, execution.store.ledger, step),
      };
    });
    return { ...written, files: [{ name: pattern.show(location), stamp: "", hash: await hashFile(path) }] };
  });
}

defineKind("exportFile", {
  options: is.options({ path: is.text }, { ...SELECTING, format: FORMAT, escapeFormulas: is.flag, complete: is.flag }),
  kept: [...KEPT_FOR_SQL, "path", "format", "escapeFormulas"],
  compile(options, context): StepTraits {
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
      templates,
      needsAll: isFixed && complete !== false,
      identity: { format, escapeFormulas: escapeFormulas === false ? false : undefined },
      outputFormat: format,
      sqlFile: file,
    };
  },
  perform: (execution, cells, options) =>
    claimAndCommit(execution, cells, ({ interval }) => exportInterval(execution, interval, options)),
});
