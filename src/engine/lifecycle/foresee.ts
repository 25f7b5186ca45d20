import type { Cell } from "../../plan/planner.ts";
import { expiresVersions } from "../../project/lifecycle.ts";
import { otherOwnerOf } from "../../sources/owners/records.ts";
import { type PlanReport, placeOf } from "../report/reports.ts";
import type { Run } from "../run.ts";
import { cellsToExpire, cellsToFreeze, expireInForce } from "./ages.ts";
import { agreesToExpire, describeUnagreed, isUnbounded } from "./tend.ts";

/** A plan, with the intervals that the run would go on to seal or to remove. */
export async function withLifecycle(run: Run, { work, warnings = [] }: PlanReport): Promise<PlanReport> {
  const { snapshot, settings, selection } = run;
  const { pipeline, deployment } = snapshot;
  const steps = run.steps.filter((step) => selection.isAskedFor(step) && (step.freeze ?? step.expire) !== undefined);
  const mayRecord =
    steps.length > 0 &&
    settings.sideEffects !== false &&
    (await otherOwnerOf(pipeline, deployment.warehouse)) === undefined;
  const planner = snapshot.planner();
  const items = new Map(work.map((item) => [`${item.step} ${item.start}`, item]));
  const add = (cells: readonly Cell[], fate: string): void => {
    for (const cell of cells.filter(({ state }) => ["done", "pending", "stale"].includes(state))) {
      const place = placeOf(cell);
      const known = items.get(`${place.step} ${place.start}`);
      items.set(
        `${place.step} ${place.start}`,
        known ? { ...known, reason: `${known.reason}; then ${fate}` } : { ...place, state: cell.state, reason: fate },
      );
    }
  };
  const unagreed = steps.filter((step) => !agreesToExpire(run, step));
  for (const step of mayRecord ? steps : []) {
    const age = unagreed.includes(step) ? expireInForce(step, snapshot.fates.get(step.id)) : step.expire;
    const old = isUnbounded(settings) ? cellsToExpire(planner, step, age) : [];
    add(
      old,
      `${expiresVersions(step) ? "the versions that it ended expire" : "it expires"} (${age}), once its readers are up to date and sealed`,
    );
    add(
      cellsToFreeze(planner, step, settings.range).filter((cell) => !old.includes(cell)),
      `it is sealed (${step.freeze}), once it is up to date`,
    );
  }
  if (!mayRecord) return { work, warnings };
  const order = run.steps.map(({ name }) => name);
  return {
    work: [...items.values()].sort(
      (a, b) => order.indexOf(a.step) - order.indexOf(b.step) || (a.start ?? "").localeCompare(b.start ?? ""),
    ),
    warnings: [...warnings, ...describeUnagreed(snapshot, unagreed)],
  };
}
