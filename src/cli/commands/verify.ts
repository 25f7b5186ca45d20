import type { VerifyOptions } from "../../api/options.ts";
import { verify as runVerify } from "../../api/proving.ts";
import { groupBy } from "../../collections.ts";
import type { VerifiedScenario, VerifiedStep, VerifyReport } from "../../proof/verify/verify.ts";
import { clip, formatCount, plural } from "../../text.ts";
import type { Command, Context } from "../context.ts";
import { printable } from "../terminal.ts";

function verdictOf(step: VerifiedStep): string {
  const counts = (["lost", "extra", "changed"] as const)
    .filter((kind) => step[kind] > 0)
    .map((kind) => `${formatCount(step[kind])} ${kind}`);
  return [...counts, ...(step.error === null ? [] : ["fails"])].join(", ") || "ok";
}

/** Each wrong step once, with the scenarios that show it and the shortest replay among them. */
function showFailures(
  context: Context,
  scenarios: readonly VerifiedScenario[],
  replayOf: (order: readonly string[]) => string,
): void {
  const { out } = context;
  const failures = scenarios.flatMap(({ name, steps }) =>
    steps.filter(({ ok }) => !ok).map((step) => ({ name, step })),
  );
  for (const [name, own] of groupBy(failures, ({ step }) => step.step)) {
    for (const [cause, alike] of groupBy(own, ({ step }) => step.cause)) {
      const [shortest] = alike.toSorted(
        (a, b) => (a.step.replay?.length ?? Number.MAX_VALUE) - (b.step.replay?.length ?? Number.MAX_VALUE),
      );
      out.line(`\n${out.paint("red", name)} is wrong in: ${alike.map((each) => each.name).join(", ")}`);
      if (shortest?.step.error) out.line(`  error: ${printable(shortest.step.error)}`);
      for (const { kind, row, expected } of shortest?.step.samples ?? []) {
        out.line(
          printable(
            `  ${kind}: ${clip(JSON.stringify(row), 240)}${expected === undefined ? "" : `\n   a clean rebuild has ${clip(JSON.stringify(expected), 240)}`}`,
          ),
        );
      }
      out.line(`  likely cause: ${cause}`);
      if (shortest?.step.replay) out.line(`  replay: ${replayOf(shortest.step.replay)}`);
    }
  }
}

function showVerify(context: Context, report: VerifyReport, { from, to }: VerifyOptions): void {
  const { out } = context;
  const pipelines = groupBy(report.scenarios, (scenario) => scenario.pipeline);
  for (const [pipeline, scenarios] of pipelines) {
    const rows = scenarios.map(({ name, steps }) => [name, ...steps.map(verdictOf)]);
    const heading = [pipeline, ...(scenarios[0]?.steps.map(({ step }) => step) ?? [])];
    out.table(
      [heading, ...rows],
      (column) => column > 0,
      (row, column) => (column === 0 ? undefined : rows[row]?.[column] === "ok" ? "green" : "red"),
    );
    const replayOf = (order: readonly string[]): string =>
      context.commandLine(
        ["verify", "--from", String(from), "--to", String(to), "--replay", order.join(",")],
        pipelines.size > 1 ? pipeline : undefined,
      );
    showFailures(context, scenarios, replayOf);
    out.line();
  }
  for (const note of report.leftOut) out.line(`Left out: ${printable(note)}`);
  const basis = `${plural(report.rowsCompared, "row")} compared, floating-point values to within ${report.tolerance} of their size`;
  out.line(
    report.ok
      ? out.paint("green", `Passed: every scenario gives the same tables (${basis}).`)
      : out.paint("red", `Not passed (${basis}).`),
  );
}

export const verify: Command<VerifyOptions> = async (context, flags) => {
  const report = await runVerify(await context.open(), { ...flags, signal: context.signal });
  context.progress.flush();
  if (!flags.json) showVerify(context, report, flags);
  return { code: report.ok ? 0 : 1, json: report };
};
