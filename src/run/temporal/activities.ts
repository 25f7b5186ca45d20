import { chunks } from "../../collections.ts";
import { stepNamed } from "../../pipeline/graph.ts";
import { dependsOnPast, hasTable, intervalAt, isExtract, optionOf, type Step } from "../../pipeline/model.ts";
import type { Engine } from "../../steps/engine.ts";
import { driveLocally, pass } from "../local/drive.ts";
import { Outlook } from "../outlook.ts";
import { REBUILDING, Run } from "../run.ts";
import type { Remarks, Round, WorkOrder } from "./protocol.ts";

/** Temporal runs about 60 activities a second, so each takes many intervals. A round bounds what one payload holds. */
const CHUNKS_A_ROUND = 64;
const MOST_WAITING = 16;
const MOST_WRITING = 250;

/** One attempt at one activity. */
export interface Assignment {
  readonly engine: Engine;
  readonly order: WorkOrder;
  readonly signal: AbortSignal;
  readonly isRetry: boolean;
}

/** The run as it stands, by the ledger. */
async function resume({ engine, order, signal, isRetry }: Assignment): Promise<Run> {
  const outlook = new Outlook(engine, signal, order.nowMs);
  outlook.takesOver = isRetry;
  engine.store.tag = order.tag;
  const run = new Run(engine, { ...order.settings, concurrency: 1, signal }, outlook);
  run.defers = ({ state }): boolean => order.leavesFailures && state === "failed";
  await outlook.refresh(run.steps, true);
  run.recall(order.tag);
  run.journal.work.length = 0;
  return run;
}

/** Of failures, only a rebuild's is in no entry of the ledger. */
function remarksOf(run: Run): Remarks {
  return { notes: run.journal.notes, failures: run.journal.work.filter(({ reason }) => reason === REBUILDING) };
}

function spread(step: Step, indexes: readonly number[], order: WorkOrder): Pick<Round, "chunks" | "atOnce"> {
  const waits = isExtract(step) || !hasTable(step);
  const size = waits ? Math.min(MOST_WAITING, Math.ceil(indexes.length / CHUNKS_A_ROUND)) : MOST_WRITING;
  // A model's commits take turns in the warehouse, so more of them at once would only wait.
  const useful = waits || step.reading !== undefined ? CHUNKS_A_ROUND : 1;
  const atOnce = Math.min(useful, order.settings.concurrency ?? useful, optionOf(step, "concurrency") ?? useful);
  return { chunks: chunks(indexes.slice(0, size * CHUNKS_A_ROUND), size), atOnce };
}

/** Plans a step's next round. Work that must go in order is done right here, by the local driver. */
export async function nextRound(assignment: Assignment, stage: string | null): Promise<Round> {
  const run = await resume(assignment);
  const step = stage === null ? undefined : stepNamed(run.outlook.pipeline, stage);
  let indexes: number[] = [];
  if (step === undefined) await driveLocally(run);
  else if (dependsOnPast(step)) await run.during(() => pass(run, step));
  else if (await run.enter(step)) {
    do indexes = run.runnable(run.outlook.survey(), step).map((cell) => cell.index);
    while (indexes.length === 0 && (await run.awaitOthers(step)));
    if (indexes.length === 0) await run.leave(step);
  }
  return {
    ...remarksOf(run),
    ...(step === undefined || indexes.length === 0
      ? { chunks: [], atOnce: 0 }
      : spread(step, indexes, assignment.order)),
  };
}

/** Carries out those of the intervals that are still owed. */
export async function carryOut(assignment: Assignment, name: string, indexes: readonly number[]): Promise<Remarks> {
  const run = await resume(assignment);
  const { outlook, scope } = run;
  const step = stepNamed(outlook.pipeline, name);
  await outlook.list(
    step,
    indexes.map((index) => intervalAt(step, index)),
  );
  const survey = outlook.survey();
  const cells = indexes
    .flatMap((index) => scope.wanted(survey, survey.cell(step, index)) ?? [])
    .filter((cell) => run.canRun(survey, cell));
  await run.during(() => run.carryOut(step, cells));
  return remarksOf(run);
}
