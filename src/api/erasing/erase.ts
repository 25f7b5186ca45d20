import { groupBy } from "../../collections.ts";
import { ERASURE } from "../../engine/lifecycle/erase-files.ts";
import { nameSome } from "../../engine/lifecycle/seal.ts";
import { lackOfConsent } from "../../engine/prepare/consent.ts";
import { applyRenames, foreseeingRenames } from "../../engine/prepare/renames.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { present, refusal } from "../../errors.ts";
import { addToList, demandOwnList } from "../../lifecycle/erased-list.ts";
import { recordsRootOf } from "../../lifecycle/place.ts";
import { dueAtMs } from "../../plan/due.ts";
import type { Cell } from "../../plan/planner.ts";
import { isWhole } from "../../project/step.ts";
import { claimRecords, otherOwnerOf } from "../../sources/owners/records.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { ALL_TIME, OPENING_MS } from "../../time/interval.ts";
import { refuseInEnvironment } from "../environments.ts";
import { carryOut } from "../running.ts";
import { refuseUnfitToRun, settingsFor, type Workspace } from "../workspace.ts";
import { clearCopies, stragglers } from "./clear.ts";
import { type EraseOptions, identifiersIn } from "./identifiers.ts";
import type { ErasedStep } from "./survey.ts";
import { survey } from "./survey.ts";
import { tracesOf } from "./traces.ts";

export interface EraseReport {
  readonly ok: boolean;
  readonly steps: readonly ErasedStep[];
  /** The places of Daybook's that still have one of the people, or may. */
  readonly left: readonly string[];
  /** What may have them, and is not Daybook's to change. */
  readonly outside: readonly string[];
}

/** It begins those of `outside` that are Daybook's, and could not be redone. */
export const ONLY_SEARCHED = "not redone, so only searched: ";
const BACKUPS = "backups, and copies that others have made";

/** The time of the newest interval that has fallen due and been tried. An erasure redoes what is there, and loads nothing new. */
function reachedMs(snapshots: readonly LiveSnapshot[]): number {
  const times = snapshots.flatMap(({ pipeline, ledger }) =>
    [...pipeline.steps.values()]
      .filter((step) => !isWhole(step))
      .flatMap((step) => {
        const { compactedRanges, loose } = ledger.entriesOf(step.id);
        return [...compactedRanges, ...loose.values()].map((interval) => dueAtMs(step, interval));
      }),
  );
  return Math.min(
    present(snapshots[0], "a pipeline").nowMs,
    times.reduce((latest, ms) => Math.max(latest, ms), OPENING_MS),
  );
}

async function lookAt(deployment: Deployment, signal: AbortSignal | undefined): Promise<LiveSnapshot> {
  const snapshot = new LiveSnapshot(await foreseeingRenames(deployment), { signal });
  const { pipeline, ledger } = snapshot;
  const steps = [...pipeline.steps.values()];
  await snapshot.refresh(steps, true);
  const owner = await otherOwnerOf(pipeline, deployment.warehouse);
  if (owner !== undefined)
    throw refusal(
      "not_owner",
      `The extracts and records of "${pipeline.name}" belong to another warehouse, ${owner}.`,
      "Erase there. This one follows at its next run.",
    );
  await demandOwnList(pipeline, ledger, [...snapshot.fates.values()]);
  for (const step of steps) {
    if (lackOfConsent(snapshot, { range: ALL_TIME }, step) !== undefined)
      throw refusal(
        "needs_rebuild",
        `Step "${step.name}" has an edit that needs a rebuild, so nothing was erased.`,
        "Apply it with `daybook run --apply-changes`, or take it back, and then erase.",
      );
  }
  return snapshot;
}

function describeStragglers(cells: readonly Cell[]): string[] {
  return [...groupBy(cells, ({ step }) => step)].map(([step, own]) => {
    const when = isWhole(step)
      ? ""
      : ` for ${nameSome(
          step,
          own.map(({ interval }) => interval),
        )}`;
    return `"${step.name}"${when}, which is ${own[0]?.state} and was not redone. The next run that can finishes it`;
  });
}

/** `pairs` are the command line's, each `kind=value`. */
export async function erase(
  workspace: Workspace,
  options: EraseOptions = {},
  pairs: readonly string[] = [],
): Promise<EraseReport> {
  const { pipelines, deployments, warehouse } = workspace;
  const { signal } = options;
  refuseInEnvironment(workspace, "erase", "Erase in the warehouse itself, which empties its environments.");
  refuseUnfitToRun(workspace);
  const people = await identifiersIn(
    options,
    pairs,
    pipelines.flatMap(({ steps }) => [...steps.values()]),
  );
  const before: LiveSnapshot[] = [];
  for (const deployment of deployments) before.push(await lookAt(deployment, signal));
  const { steps, files } = await survey(before, people, options);
  const given = new Set(people.map(({ kind }) => kind));
  const others = new Set(
    pipelines
      .flatMap((each) => [...each.steps.values()])
      .flatMap(
        ({ personal }) => personal?.identifiers.filter(({ kind }) => !given.has(kind)).map(({ kind }) => kind) ?? [],
      ),
  );
  for (const kind of others)
    workspace.onEvent?.({
      type: "note",
      message: `No "${kind}" was given, so rows of theirs that have only that will stay, such as those from before an address changed.`,
    });
  if (!options.yes) return { ok: true, steps, left: [], outside: [...files, BACKUPS] };
  for (const deployment of deployments) await applyRenames(deployment, undefined, signal);
  for (const { pipeline } of deployments) await claimRecords(pipeline, warehouse);
  for (const [sharing] of groupBy(deployments, ({ pipeline }) => recordsRootOf(pipeline)).values())
    await transact(
      present(sharing, "a pipeline"),
      () => addToList(present(sharing, "a pipeline").pipeline, people),
      signal,
    );
  const isNew = ({ wasBuilt, entry }: Cell): boolean => !wasBuilt && entry?.state !== "failed";
  const defers = (cell: Cell): boolean =>
    isNew(cell) && !before.some((each) => each.planner().sealAt(cell.step, cell.interval));
  const settings = deployments.map(({ pipeline }) => ({
    ...settingsFor(workspace, pipeline, { signal }),
    refresh: false,
    leavesConsent: true,
    allowLoss: [...pipeline.steps.values()]
      .filter(({ output }) => options.allowLoss && output === "receiver")
      .map(({ name }) => name),
  }));
  const { runs, report } = await carryOut(workspace, settings, { nowMs: reachedMs(before), policy: { defers } });
  const snapshots = runs.map(({ snapshot }) => snapshot);
  const behind = snapshots.flatMap(stragglers);
  const cleared = await clearCopies(workspace, runs, behind.length === 0);
  const traces = await tracesOf(workspace, snapshots, people, cleared.unread, signal);
  const left = [
    ...report.work.filter(({ reason }) => reason === ERASURE).map(({ error }) => error ?? ""),
    ...describeStragglers(behind),
    ...cleared.left,
    ...traces.left,
  ];
  return {
    ok: left.length === 0,
    steps,
    left,
    outside: [...files, BACKUPS, ...cleared.outside, ...traces.unsure.map((place) => ONLY_SEARCHED + place)],
  };
}
