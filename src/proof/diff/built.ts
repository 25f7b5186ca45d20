// How the tables that an environment has built differ from its base's.

import { describeLosses } from "../../accounts/losses.ts";
import { describeCheck, standingChecks } from "../../engine/checks/standing.ts";
import type { RunSettings } from "../../engine/settings.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { withInputs } from "../../environments/steps.ts";
import { present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { columnNamed } from "../../sql/columns.ts";
import { refuseForeignTables } from "../../tables/damage.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { listSome } from "../../text.ts";
import { ALL_TIME, OPENING_MS, startsInside } from "../../time/interval.ts";
import { compare, fingerprint, keyOfStep, rowsOfStep } from "../compare.ts";
import { isAhead, partialInputOf } from "./coverage.ts";
import { describeStep, type Side, sharedColumns } from "./describe.ts";
import { filesLeftOut, notesOnInput } from "./inputs.ts";
import type { DiffReport, StepDiff } from "./report.ts";

/** By the pipeline's name. */
export type Requests = ReadonlyMap<string, RunSettings>;

export function stepsAsked({ name, steps }: Pipeline, requests: Requests): Step[] {
  return [...steps.values()].filter((step) => requests.get(name)?.steps?.includes(step.name) !== false);
}

/** The selected steps and their readers, as a run redoes those too unless they are excluded. */
function reachedIn(deployments: readonly Deployment[], requests: Requests): Step[] {
  const reached = new Set(deployments.flatMap(({ pipeline }) => stepsAsked(pipeline, requests)).map(({ id }) => id));
  const { graph } = present(deployments[0], "a pipeline").pipeline;
  for (const { id, reads, source } of graph.values()) {
    const request = requests.get(id.pipeline);
    if (request === undefined || request.excluded?.includes(id.name) || source !== undefined) continue;
    if (reads.some(({ from }) => reached.has(from))) reached.add(id);
  }
  return deployments.flatMap(({ pipeline }) => [...pipeline.steps.values()].filter(({ id }) => reached.has(id)));
}

/** `counts` picks intervals by their starts. */
export async function compareWithBase(
  own: Deployment,
  base: Deployment,
  step: Step,
  unbuilt: number,
  counts: (startMs: number) => boolean = (): boolean => true,
): Promise<StepDiff> {
  // A scheduler may have loaded more since the ledger was read.
  const starts = [own, base].flatMap(({ store }) =>
    store.ledger
      .entriesOf(step.id)
      .values()
      .map(({ startMs }) => startMs),
  );
  const known = new Set([OPENING_MS, ...starts].filter(counts));
  const sideOf = (deployment: Deployment): Side => ({
    rows: rowsOfStep(deployment, step, [...known]),
    columns: deployment.store.ledger.records.get(step.id)?.columns ?? [],
  });
  const hasRun = own.store.ledger.hasWork(step.id);
  const before = sideOf(base);
  const after = { ...sideOf(own), ...(!hasRun && { columns: before.columns }) };
  const key = keyOfStep(own, step);
  const hasKey = key?.every((name) => before.columns.length === 0 || columnNamed(before.columns, name));
  const pairing = {
    key: hasKey ? key : undefined,
    only: sharedColumns(before, after),
    asWholes: true,
    counts: (startMs: number): boolean => known.has(startMs),
  };
  const difference = await compare(own, base, step, await fingerprint(base, step), pairing);
  return { ...(await describeStep(step, before, after, difference)), unbuilt: hasRun ? unbuilt : Math.max(1, unbuilt) };
}

export function failedCheckOf(ledger: Ledger, step: Step): string | null {
  const failed = standingChecks(ledger, [step]).find(({ check }) => !check.isWarning);
  return failed === undefined ? null : describeCheck(failed);
}

function isStale(ledger: Ledger, { id }: Step): boolean {
  return [...ledger.entriesOf(id).loose.values()].some(
    ({ causes, state }) => causes !== undefined || state === "failed",
  );
}

/** It leaves out the intervals that the environment has yet to build, and is not `ok` while there are any. */
export async function diffBuilt(
  deployments: readonly Deployment[],
  base: Deployment,
  requests: Requests,
): Promise<DiffReport> {
  const steps: StepDiff[] = [];
  const behind: string[] = [];
  const notes: string[] = [];
  const ahead = new Set<StepId>();
  let losesFiles = false;
  const asked = reachedIn(deployments, requests);
  const needed = withInputs(present(deployments[0], "a pipeline").pipeline, asked);
  for (const deployment of deployments) {
    const { range = ALL_TIME, signal } = requests.get(deployment.pipeline.name) ?? {};
    const own = [...deployment.pipeline.steps.values()].filter((step) => needed.has(step));
    const snapshot = new LiveSnapshot(deployment, { signal });
    await snapshot.refresh(own);
    await snapshot.finder.listAll(range, own);
    for (const step of own) {
      const inBase = (startMs: number): boolean => base.store.ledger.entry(step.id, startMs)?.built !== undefined;
      const owed = snapshot
        .planner()
        .shownCellsOf(step, range)
        .filter(
          ({ state, interval }) =>
            !["done", "skipped", "expired"].includes(state) && (state !== "waiting" || inBase(interval.startMs)),
        );
      const left = new Set(owed.map(({ interval }) => interval.startMs));
      const counts = (startMs: number): boolean =>
        !left.has(startMs) &&
        (isWhole(step) || startsInside({ startMs, endMs: startMs }, range) || startMs === OPENING_MS);
      const error =
        owed.find(({ state }) => state === "failed")?.reason ??
        describeLosses(snapshot, [step])[0] ??
        failedCheckOf(snapshot.ledger, step);
      losesFiles ||= owed.length === 0 && filesLeftOut(step, snapshot.ledger, base.store.ledger).length > 0;
      if (owed.length === 0) notes.push(...notesOnInput(step, snapshot.ledger, base.store.ledger));
      const isAsked = asked.includes(step);
      if (owed.length > 0 && (error === null || !isAsked)) behind.push(`"${step.name}"`);
      if (isAhead(step, snapshot.ledger, base.store.ledger)) ahead.add(step.id);
      const partial = partialInputOf(deployment.pipeline, step, range, snapshot.ledger, base.store.ledger);
      if (isAsked && partial !== undefined && error === null)
        notes.push(`"${step.name}" was not judged, as it reads all of "${partial.name}", which is built only in part.`);
      else if (isAsked) steps.push({ ...(await compareWithBase(deployment, base, step, owed.length, counts)), error });
    }
  }
  // The apply would be refused for these.
  await base.warehouse.use({ write: false }, async (connection) => {
    const catalog = await connection.catalog.tables();
    for (const step of asked) refuseForeignTables(connection, catalog, base.store.ledger, step);
  });
  const stale = [...needed]
    .filter((step) => ahead.has(step.id) || (asked.includes(step) && isStale(base.store.ledger, step)))
    .map(({ name }) => `"${name}"`);
  if (behind.length > 0)
    notes.push(`The environment is not up to date for ${listSome(behind, 12)}. Run it, and compare again.`);
  if (stale.length > 0)
    notes.push(`The warehouse is itself behind for ${listSome(stale, 12)}, so not every difference is the edit's.`);
  return { ok: behind.length === 0 && !losesFiles && steps.every(({ error }) => error === null), steps, notes };
}
