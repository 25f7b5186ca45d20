// What is wrong with a step, in one place: the alerts and every view of the page go by this.

import { lossesOf } from "../../accounts/losses.ts";
import { cached, groupBy } from "../../collections.ts";
import { describeDrift } from "../../plan/fates.ts";
import { SETTLED } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { nameIn, withAncestors } from "../../project/graph.ts";
import { hasTable, isWhole, type Step } from "../../project/step.ts";
import { formatCount, plural } from "../../text.ts";
import { shortNameOf } from "../../time/format.ts";
import { ALL_TIME } from "../../time/interval.ts";
import { standingChecks } from "../checks/standing.ts";
import { shortfall } from "../execute/rebuild.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { isTrouble } from "./reports.ts";

export type ProblemKind =
  | "failed"
  | "missing"
  | "blocked"
  | "lost"
  | "check"
  | "damaged"
  | "rebuild"
  | "upkeep"
  | "edit"
  | "partial"
  | "refetch"
  | "rejected"
  | "drift";

export interface Problem {
  readonly step: string;
  /** The start of the interval that has it. For lost rows it is the source's, in which they arrived. */
  readonly startMs: number;
  readonly kind: ProblemKind;
  /** The name of the check, if it is one. */
  readonly check?: string | undefined;
  /** The rows are as they should be, and someone should look all the same. */
  readonly isWarning?: boolean;
  readonly reason: string;
}

function problemOf({ step, interval: { startMs }, state, reason, entry }: Cell): Problem[] {
  const place = { step: step.name, startMs };
  if (state === "failed" || state === "missing" || state === "blocked") return [{ ...place, kind: state, reason }];
  const { refusal } = entry ?? {};
  if (refusal !== undefined && (state === "stale" || state === "pending"))
    return [{ ...place, kind: "failed", reason: refusal }];
  if (refusal !== undefined && state !== "running" && step.origin !== undefined)
    return [{ ...place, kind: "refetch", isWarning: true, reason: refusal }];
  const { rows, rejected = 0, drift } = entry?.built ?? {};
  if (rows === 0 && rejected > 0)
    return [
      { ...place, kind: "rejected", isWarning: true, reason: `every row was rejected: ${formatCount(rejected)}` },
    ];
  return typeof drift === "object"
    ? [{ ...place, kind: "drift", isWarning: true, reason: `it is not redone, and ${describeDrift(drift)}` }]
    : [];
}

/** A whole table is built from whatever has loaded, so it is done even while intervals beneath it have no rows to give. */
export function partialTablesIn(snapshot: LiveSnapshot, cells: readonly Cell[]): Problem[] {
  const { pipeline } = snapshot;
  const gaps = groupBy(
    cells.filter(({ state }) => isTrouble(state)),
    ({ step }) => step.id,
  );
  // The files of another pipeline's step, or of an environment's base, are not looked at. So it is known only what has not loaded.
  const gapsOf = (step: Step): Cell[] =>
    step.id.pipeline === pipeline.name && !step.isBorrowed
      ? (gaps.get(step.id) ?? [])
      : cached(gaps, step.id, () =>
          snapshot
            .planner()
            .openCellsOf(step)
            .filter(({ state, isHidden }) => !isHidden && state !== "stale" && !SETTLED.includes(state)),
        );
  return cells.flatMap(({ step, state, interval }): Problem[] => {
    if (state !== "done" || !isWhole(step) || step.sql === undefined) return [];
    const [first, ...others] = [...withAncestors(pipeline, [step])].filter(hasTable).flatMap(gapsOf);
    if (first === undefined) return [];
    const which = `"${nameIn(pipeline.name, first.step.id)}" for ${shortNameOf(first.interval, first.step.grid.zone)} (${isTrouble(first.state) ? first.state : "not loaded"})`;
    const reason = `it does without ${which}${others.length > 0 ? `, and ${formatCount(others.length)} more` : ""}`;
    return [{ step: step.name, startMs: interval.startMs, kind: "partial", isWarning: true, reason }];
  });
}

/** What is wrong in a pipeline, by its ledger. `cells` has every cell that is not done. */
export function problemsIn(snapshot: LiveSnapshot, cells: readonly Cell[]): Problem[] {
  const { ledger, pipeline } = snapshot;
  return [
    ...cells.flatMap(problemOf),

    ...[...pipeline.steps.values()].flatMap((step): Problem[] => {
      const reason = snapshot.damageTo(step);
      return reason === undefined ? [] : [{ step: step.name, startMs: ALL_TIME.startMs, kind: "damaged", reason }];
    }),
    ...standingChecks(ledger, pipeline.steps.values()).flatMap(({ step, check, found }) =>
      found.map(
        ({ interval: { startMs }, message }): Problem => ({
          step: step.name,
          startMs,
          kind: "check",
          check: check.name,
          isWarning: check.isWarning,
          reason: `"${check.name}" ${message}`,
        }),
      ),
    ),
    ...lossesOf(ledger, [...pipeline.steps.values()]).map(
      ({ step, startMs, lost }): Problem => ({
        step,
        startMs,
        kind: "lost",
        reason: `${plural(lost, "row")} arrived and did not load`,
      }),
    ),
  ];
}

export interface StuckRebuild {
  readonly step: string;
  readonly reason: string;
  readonly lossWouldEndIt: boolean;
}

/** Rebuilds that have begun and cannot end. Readers see the old table meanwhile. */
export function stuckRebuildsIn(snapshot: LiveSnapshot): StuckRebuild[] {
  return [...snapshot.pipeline.steps.values()].flatMap((step) => {
    const isBegun = snapshot.rebuilds.has(step.id) && snapshot.isRebuildUnderWay(step);
    const isHeld =
      isBegun &&
      !snapshot
        .planner()
        .openCellsOf(step)
        .some(({ state }) => state === "outdated" || state === "running");
    const reason = isHeld ? shortfall(snapshot, step, false) : undefined;
    return reason === undefined
      ? []
      : { step: step.name, reason, lossWouldEndIt: shortfall(snapshot, step, true) === undefined };
  });
}
