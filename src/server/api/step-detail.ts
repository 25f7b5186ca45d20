import { logs } from "../../api/reading.ts";
import { listOf } from "../../collections.ts";
import { outcomesOfChecks } from "../../engine/checks/outcomes.ts";
import { isWhole, type Step } from "../../project/step.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { redact } from "../../secrets.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { ALL_TIME, boundsOf, formatInstant } from "../../time/interval.ts";
import type { StepDetail } from "./shapes.ts";

const MOST_FOUND = 20;
const MOST_RUNS = 200;
const MOST_WRITES = 60;

/** The options that say where a step's rows come from or go, and how they are kept. */
const SHOWN_OPTIONS = [
  "path",
  "url",
  "table",
  "from",
  "saveAs",
  "key",
  "keep",
  "snapshot",
  "deletedWhen",
  "per",
  "time",
  "freeze",
  "expire",
  "tags",
];

/** An address may have a password, or a key in its query, written out in the file. */
function withoutCredentials(url: string): string {
  return url.replace(/(:\/\/)\S*@/g, "$1").replace(/(:\/\/[^?]*|^\{\{[^?]*)\?.*/s, "$1?…");
}

function settingsOf(step: Step): StepDetail["settings"] {
  const own = step.options as Record<string, unknown>;
  // A mirror of a listing has its URL one level down.
  const options = { url: Object(own.http).url, ...own } as Record<string, unknown>;
  const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
  const given = SHOWN_OPTIONS.flatMap((name) =>
    options[name] === undefined ? [] : [[name, listOf(options[name]).map(textOf).join(", ")] as const],
  );
  const { timetable, zone } = step.grid;
  return Object.fromEntries([
    ...given.map(([name, text]) => [name, redact(withoutCredentials(text))]),
    ...(isWhole(step) ? [] : [["timetable", `${timetable.expression} in ${zone.name}`]]),
  ]);
}

async function writesOf({ warehouse, store }: Deployment, step: Step): Promise<StepDetail["writes"]> {
  if (!isWhole(step)) return [];
  const filter = { steps: [step.name], range: ALL_TIME, states: ["done", "failed"] as const, most: MOST_WRITES };
  const attempts = await warehouse.use({ write: false }, (connection) => store.own.attempts(connection, filter));
  return attempts
    .reverse()
    .flatMap(({ atMs, write: { rows, redone } = {} }) =>
      rows === undefined
        ? []
        : { at: formatInstant(atMs), rows, redone: redone?.rows ?? rows, due: redone?.due ?? null },
    );
}

/** What a step is, and how it has been doing. */
export async function stepDetailOf(loop: PipelineLoop, step: Step): Promise<StepDetail> {
  const { attempts } = await logs(
    { ...loop.workspace, deployments: [loop.deployment] },
    { step: step.name, limit: MOST_RUNS },
  );
  const writes = await writesOf(loop.deployment, step);
  const { ledger } = loop.deployment.store;
  const record = ledger.record(step.id);
  const checks = outcomesOfChecks(loop.snapshot, step, loop.view().openCellsOf(step)).map(
    ({ check, outcome, found }) => ({
      name: check.name,
      scope: check.scope,
      isWarning: check.isWarning,
      sql: redact(check.template.source),
      outcome,
      found: found
        .slice(-MOST_FOUND)
        .reverse()
        .map(({ interval, message }) => ({ start: boundsOf(interval).start, message })),
    }),
  );
  const foundKey = record?.shape.foundKey;
  return {
    settings: { ...settingsOf(step), ...(foundKey && { key: foundKey.join(", ") }) },
    columns: record?.columns ?? [],
    sql: step.sql === undefined ? null : redact(step.sql.template.source).trim(),
    checks,
    runs: attempts.map(({ output: _, ...run }) => run),
    writes,
  };
}
