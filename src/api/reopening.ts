import { listOf } from "../collections.ts";
import { isAheadOfClock } from "../engine/lifecycle/ages.ts";
import { unsealOthers } from "../engine/lifecycle/follow.ts";
import { lookBeneath } from "../engine/lifecycle/readiness.ts";
import { changeFate, nameSome } from "../engine/lifecycle/seal.ts";
import { lackOfConsent } from "../engine/prepare/consent.ts";
import { applyRenames } from "../engine/prepare/renames.ts";
import { type Place, placeOf, type RunReport } from "../engine/report/reports.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { refusal } from "../errors.ts";
import type { Fate, Seal } from "../plan/fates.ts";
import { rangeFor } from "../plan/ranges.ts";
import { stepNamed } from "../project/graph.ts";
import { isDerived, type Step } from "../project/step.ts";
import { claimRecords, otherOwnerOf } from "../sources/owners/records.ts";
import { type Interval, isOpening, startsInside } from "../time/interval.ts";
import { refuseInEnvironment } from "./environments.ts";
import { type Cancellable, demandGiven } from "./options.ts";
import { runAll } from "./running.ts";
import { selectIn } from "./selection.ts";
import { refuseUnfitToRun, type Workspace } from "./workspace.ts";

export interface ReopenOptions extends Cancellable {
  readonly step: string | readonly string[];
  readonly from: string | Date;
  readonly to: string | Date;
  /** Gives up seals whose input has expired too. */
  readonly allowLoss?: boolean | undefined;
}

export interface ReopenReport extends RunReport {
  readonly reopened: readonly Place[];
}

/** Its seals in a range. The opening interval counts as in one that begins before the step does. */
function sealsIn(fate: Fate | undefined, range: Interval): Seal[] {
  return Object.values(fate?.seals ?? {}).filter(
    (each) => startsInside(each, range) || (isOpening(each) && range.startMs < each.endMs),
  );
}

async function demandReopenable(
  snapshot: LiveSnapshot,
  step: Step,
  seals: readonly Seal[],
  allowLoss: boolean,
): Promise<void> {
  await lookBeneath(snapshot, [step]);
  const planner = snapshot.planner();
  const cells = seals.flatMap((each) =>
    isDerived(step) && step.grid.has(each) ? (planner.cellAt(step, each.startMs) ?? []) : [],
  );
  const final = seals.filter(
    (each) => each.isFinal || cells.some(({ interval, lacksInput }) => lacksInput && interval.startMs === each.startMs),
  );
  if (final.length > 0 && !allowLoss)
    throw refusal(
      "sealed",
      `"${step.name}" cannot be redone for ${nameSome(step, final)}, as rows that it was made of have expired.`,
      "Leave that out of the range. To give its seal up, pass --allow-loss: it is then blocked until the step has a later `start`.",
    );
}

/** Takes the seals off a range, and runs it again. That run seals it anew, if its `freeze` still says so. */
export async function reopen(workspace: Workspace, options: ReopenOptions): Promise<ReopenReport> {
  demandGiven(options, ["step", "from", "to"]);
  refuseInEnvironment(workspace, "reopen", "Seals belong to the warehouse itself.");
  refuseUnfitToRun(workspace);
  const { signal, allowLoss = false } = options;
  const found: [LiveSnapshot, Step, Interval][] = [];
  const reopened: Place[] = [];
  await workspace.writes.run(async () => {
    for (const deployment of workspace.deployments) {
      const { pipeline, warehouse } = deployment;
      await applyRenames(deployment, [], signal);
      const [snapshot, range] = [new LiveSnapshot(deployment, { signal }), rangeFor(pipeline, options)];
      await snapshot.refresh();
      for (const step of (selectIn(workspace.pipelines, pipeline, options).steps ?? []).map((name) =>
        stepNamed(pipeline, name),
      )) {
        const seals = sealsIn(snapshot.fates.get(step.id), range);
        if (seals.length === 0) continue;
        if (isAheadOfClock(snapshot))
          throw refusal("bad_option", "--now is ahead of the real clock, so nothing would be sealed again.");
        if (!(await claimRecords(pipeline, warehouse)))
          throw refusal(
            "not_owner",
            `The seals of "${pipeline.name}" belong to another warehouse, ${await otherOwnerOf(pipeline, warehouse)}.`,
            "Reopen it there.",
          );
        await demandReopenable(snapshot, step, seals, allowLoss);
        const lack = seals.every((each) => isDerived(step) && step.grid.has(each))
          ? lackOfConsent(snapshot, { range }, step)
          : undefined;
        if (lack !== undefined) throw lack;
        found.push([snapshot, step, range]);
        reopened.push(...seals.map((interval) => placeOf({ step, interval })));
      }
    }
    for (const [snapshot, step, range] of found)
      await changeFate(
        snapshot,
        step,
        async (record, transaction) => {
          const before = record.fateOf(step);
          const gone = new Set(sealsIn(before, range));
          const fate = {
            ...before,
            seals: Object.fromEntries(Object.entries(before?.seals ?? {}).filter(([, each]) => !gone.has(each))),
          };
          unsealOthers(transaction, step, fate);
          return fate;
        },
        signal,
      );
  });
  if (found.length === 0)
    throw refusal(
      "nothing_to_reopen",
      `"${listOf(options.step).join('", "')}" has no sealed interval in that range.`,
      "`daybook status` shows which are sealed.",
    );
  // Its inputs come too, so that it is sealed with all that has arrived. One whose timetable was edited is for the next run to rebuild.
  const steps = found
    .filter(([{ rebuilds }, { id }]) => !rebuilds.has(id))
    .map(([, { id }]) => `+${id.pipeline}.${id.name}`);
  if (steps.length === 0)
    return {
      ok: true,
      work: [],
      audit: { ok: true, steps: [] },
      notes: ["Run with --apply-changes to rebuild it."],
      reopened,
    };
  return { ...(await runAll(workspace, { step: steps, signal })), reopened };
}
