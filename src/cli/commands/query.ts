import { existsSync } from "node:fs";
import { query as runQuery } from "../../api/reading.ts";
import { connectTo, namedLocation } from "../../api/workspace.ts";
import type { RunEvent } from "../../engine/report/reports.ts";
import { refusal } from "../../errors.ts";
import { FORMULA_START } from "../../sql/formulas.ts";
import { objectsOf } from "../../sql/results.ts";
import type { Command } from "../context.ts";
import { printable } from "../terminal.ts";

const FORMULA = new RegExp(FORMULA_START);

function textOf(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function csvField(value: unknown, escapes: boolean): string {
  if (value === null) return "";
  const isFormula = escapes && typeof value === "string" && FORMULA.test(value) && !/^-\d+(\.\d+)?$/.test(value);
  const text = (isFormula ? "'" : "") + textOf(value);
  return text === "" || /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export const query: Command<{ csv?: boolean; escapeFormulas: boolean }> = async (context, flags, sql = "") => {
  if (flags.csv && flags.json) throw refusal("bad_option", "Choose one of --csv and --json.");
  // Stdout is the result, so word of a wait goes to stderr.
  const onEvent = (event: RunEvent): void => void (event.type === "note" && process.stderr.write(`${event.message}\n`));
  // A warehouse that is named can be read from a folder with no pipeline.
  const location = flags.file === "pipeline.ts" && !existsSync(flags.file) ? namedLocation(context.options) : undefined;
  const opened =
    location === undefined
      ? await context.open(flags.file, { onEvent })
      : { pipelines: [], ...(await connectTo(location, { ...context.options, onEvent })) };
  const result = await runQuery(opened, sql, [], context.signal).finally(() => opened.warehouse.close());
  const { columns, rows } = result;
  if (flags.json) return { code: 0, json: objectsOf(result) };
  if (flags.csv) {
    for (const row of [columns, ...rows])
      context.out.line(row.map((value) => csvField(value, flags.escapeFormulas)).join(","));
    return { code: 0 };
  }
  const cells = [columns, ...rows].map((row) =>
    row.map((value) => (value === null ? "NULL" : printable(textOf(value)).replaceAll("\n", "\\n"))),
  );
  const numeric = columns.map((_, column) => rows.some((row) => typeof row[column] === "number"));
  context.out.table(cells, (column) => numeric[column] === true);
  return { code: 0 };
};
