import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { AuditedStep } from "../../accounts/counts.ts";
import { audit } from "../../api/proving.ts";
import { runAll } from "../../api/running.ts";
import { inParallel } from "../../collections.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { failure, present, refusal } from "../../errors.ts";
import { rangeFor } from "../../plan/ranges.ts";
import { audit as auditPipeline } from "../../proof/audit/audit.ts";
import { Lab, type Trial } from "../../proof/verify/lab.ts";
import { type ScenarioName, scenarioOf } from "../../proof/verify/scenarios.ts";
import { formatCount } from "../../text.ts";
import type { Command, Context } from "../context.ts";
import { eventFiles } from "../demo/events.ts";
import { RECOMMENDED, STUDY } from "../demo/pipelines.ts";
import { troubledProject } from "../demo/trouble.ts";
import { invocationFrom, writeNewFiles } from "../scaffold.ts";
import { showBalance } from "../show/counts.ts";
import { shellWord } from "../terminal.ts";

const MARKER = ".daybook-demo";
const NOW = "2026-10-02";
const SEPTEMBER = { from: "2026-09-01", to: "2026-09-30" };

const WAYS: readonly { pipeline: string; range: typeof SEPTEMBER; labels: Partial<Record<ScenarioName, string>> }[] = [
  {
    pipeline: "daily",
    range: SEPTEMBER,
    labels: { "in-order": "In order", "late-input": "The 10th's file lands late", "newest-first": "Newest day first" },
  },
  {
    pipeline: "instants",
    range: { from: "2026-09-02", to: "2026-10-01" },
    labels: { "in-order": "A schedule with no window" },
  },
];

interface Way {
  readonly name: string;
  readonly steps: readonly Pick<AuditedStep, "step" | "arrived" | "lost">[];
}

/** What a backfill lost, counted against the inputs. */
async function lossesOf({ deployment, failures }: Trial, signal: AbortSignal): Promise<Way["steps"]> {
  const { pipeline } = deployment;
  const { steps, problems } = await auditPipeline(new LiveSnapshot(deployment), rangeFor(pipeline, SEPTEMBER), signal);
  const isCounted = ({ step }: { step: string }): boolean => pipeline.steps.get(step)?.accountsFor !== undefined;
  const [broken] = [...failures, ...problems.filter(isCounted).map(({ step, message }) => ({ step, error: message }))];
  if (broken !== undefined)
    throw failure(
      "demo_failed",
      `"${broken.step}" in study.ts fails: ${broken.error}`,
      "If you have edited the demo, use a new folder.",
    );
  return steps.filter(isCounted).map(({ step, arrived, lost }) => ({ step, arrived, lost }));
}

/** The study's four backfills, through the harness of `daybook verify`. */
async function replayStudy(context: Context, dir: string): Promise<Way[]> {
  const { deployments, onEvent } = await context.open(join(dir, "study.ts"), {
    pipeline: undefined,
    now: NOW,
    warehouse: join(dir, "warehouse.duckdb"),
  });
  const ways: Way[][] = WAYS.map(() => []);
  const progress = { type: "progress" as const, done: 0, total: 0 };
  await inParallel(WAYS.entries(), WAYS.length, async ([at, { pipeline, range: given, labels }]) => {
    const deployment = present(
      deployments.find((each) => each.pipeline.name === pipeline),
      "the study's pipeline",
    );
    const range = rangeFor(deployment.pipeline, given);
    const lab = new Lab(deployment, context.signal);
    try {
      const starts = await lab.prepare(range);
      const scenarios = Object.entries(labels);
      await inParallel(scenarios.entries(), scenarios.length, async ([place, [step, name]]) => {
        const { moves } = scenarioOf(step as ScenarioName, starts, range, 1);
        progress.total += moves.length;
        const trial = await lab.play(moves, [range], () =>
          onEvent?.({ ...progress, pipeline, step, done: ++progress.done }),
        );
        (ways[at] as Way[])[place] = { name, steps: await lossesOf(trial, context.signal) };
      });
    } finally {
      await lab.close();
    }
  });
  context.progress.flush();
  return ways.flat();
}

function showNextSteps({ out }: Context, given: string, dir: string): void {
  const daybook = invocationFrom(dir);
  out.line(`\nTry next, after \`cd ${shellWord(given)}\`:`);
  const steps = [
    [`${daybook} status`, "a calendar of each step"],
    ["echo late,1,search,2026-09-12T08:00:00Z,2026-09-20T09:00:00Z >> landing/2026-09-20.csv", ""],
    [`${daybook} plan`, "that late event reopens 12 September alone"],
    [`${daybook} run`, ""],
    [`${daybook} verify --from 2026-09-01 --to 2026-09-07`, "the same tables in any order"],
    [`${daybook} serve`, "the scheduler, and its page"],
    [`${daybook} check --file study.ts`, "what is wrong with the others"],
  ];
  for (const [command, why] of steps) out.line(`  ${command}${why ? out.paint("dim", `   # ${why}`) : ""}`);
}

export const demo: Command<{ serve?: boolean; port?: number }> = async (context, flags, given = "daybook-demo") => {
  const { out, signal } = context;
  const dir = resolve(given);
  if (
    existsSync(dir) &&
    (!statSync(dir).isDirectory() || (readdirSync(dir).length > 0 && !existsSync(join(dir, MARKER))))
  ) {
    throw refusal(
      "not_empty",
      `${given} already holds other files.`,
      "Name a new or empty folder: daybook demo <dir>.",
    );
  }
  if (flags.serve) {
    // A folder of its own, since its files are spoilt on purpose.
    writeNewFiles(dir, { [MARKER]: "" });
    const own = join(dir, "with-problems");
    if (!existsSync(own)) writeNewFiles(own, troubledProject());
    out.line(
      `${join(given, "with-problems")} holds a made-up month. The file of 10 September is in late/: move it to landing/, and watch.`,
    );
    const settings = {
      file: join(own, "pipeline.ts"),
      warehouse: join(own, "warehouse.duckdb"),
      now: NOW,
      poll: "PT2S",
    };
    return (await import("./serve.ts")).serve(context, { ...flags, ...settings });
  }
  writeNewFiles(dir, { [MARKER]: "", ...eventFiles(), "pipeline.ts": RECOMMENDED, "study.ts": STUDY });
  out.line(`${given} holds a made-up month of events: 2.5% arrive hours or days late, and 0.8% twice.`);
  out.line(
    "Backfilling it four ways, into three tables that differ only in how they pick each run's rows (study.ts).\n",
  );

  const ways = await replayStudy(context, dir);
  const share = ({ lost, arrived }: Way["steps"][number]): string =>
    lost === 0 ? "0" : `${formatCount(lost)} (${((100 * lost) / (arrived ?? lost)).toFixed(1)}%)`;
  const rows = ways.map(({ name, steps }) => [name, ...steps.map(share)]);
  const heading = [
    `Events lost, of ${formatCount(ways[0]?.steps[0]?.arrived ?? 0)}`,
    "event_at > max",
    "received_at > max",
    "in the interval",
  ];
  out.table(
    [heading, ...rows],
    (column) => column > 0,
    (row, column) => (column === 0 ? undefined : rows[row]?.[column] === "0" ? "green" : "red"),
  );

  out.line("\nEach of those runs was green. Now the recommended pipeline (pipeline.ts), newest day first:\n");
  const workspace = await context.open(join(dir, "pipeline.ts"), {
    pipeline: undefined,
    now: NOW,
    warehouse: join(dir, "warehouse.duckdb"),
  });
  const run = await runAll(workspace, { order: "newest", signal });
  const counted = await audit(workspace, { ...SEPTEMBER, signal });
  context.progress.flush();
  showBalance(out, context.names, counted.steps);
  showNextSteps(context, given, dir);
  const ok = run.ok && counted.ok;
  return { code: ok ? 0 : 1, json: { ok, dir, ways, audit: counted } };
};
