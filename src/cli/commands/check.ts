import { check as runCheck } from "../../api/open.ts";
import { groupBy } from "../../collections.ts";
import { plural } from "../../text.ts";
import type { Command } from "../context.ts";
import { showWindows } from "../show/windows.ts";
import { printable } from "../terminal.ts";

export const check: Command<{ strict?: boolean; dbt?: string }> = async ({ out, options }, flags) => {
  const report =
    flags.dbt === undefined
      ? await runCheck(flags.file, options)
      : (await import("../../api/checking-dbt.ts")).checkDbt(flags.dbt);
  const errors = report.findings.filter(({ severity }) => severity === "error").length;
  const warnings = report.findings.length - errors;
  const code = errors > 0 ? 2 : flags.strict && warnings > 0 ? 1 : 0;
  if (flags.json) return { code, json: report };
  if (report.windows.length > 0) showWindows(out, report.windows);
  for (const [table, inputs] of groupBy(report.inputs ?? [], ({ pipeline, step }) => `${pipeline}.${step}`)) {
    out.line(`\n${out.paint("bold", printable(table))}`);
    for (const { input, keys, obstacle } of inputs)
      out.line(
        printable(
          `  A change to "${input}" redoes ${obstacle === null ? `the values of ${keys.join(" and ")} that it reaches` : `the whole, because of ${obstacle}`}.`,
        ),
      );
  }
  for (const { pipeline, step, rule, severity, place, message } of report.findings) {
    const where = [pipeline, step].filter((name) => name !== null).join(".");
    out.line(
      `\n${out.paint(severity === "error" ? "red" : "yellow", `${severity} ${rule}`)}  ${printable(`${where} ${place}`)}\n  ${printable(message)}`,
    );
  }
  for (const note of report.notes) out.line(`\n${printable(note)}`);
  const silencing =
    warnings > 0 && flags.dbt === undefined
      ? ' A step can silence a warning that does not apply, with silence: ["<rule>"].'
      : "";
  out.line(`\n${plural(errors, "error")}, ${plural(warnings, "warning")}.${silencing}`);
  return { code };
};
