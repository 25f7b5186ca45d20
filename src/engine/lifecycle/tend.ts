// A run begins by following the records, and ends by adding to them what has come of age.

import { cached } from "../../collections.ts";
import { FatalError } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Snapshot } from "../../plan/planner.ts";
import type { Request } from "../../plan/request.ts";
import type { Reopened } from "../../plan/selection.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { otherOwnerOf } from "../../sources/owners/records.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { ALL_TIME } from "../../time/interval.ts";
import type { Run } from "../run.ts";
import { LiveSnapshot } from "../snapshot/snapshot.ts";
import { cellsToExpire, cellsToFreeze, expireInForce, hasNothingYet, isAheadOfClock, lacksConsent } from "./ages.ts";
import { countDrift } from "./drift.ts";
import { followList } from "./erase.ts";
import { expire } from "./expire.ts";
import { followRecord, mayRecord } from "./follow.ts";
import { changeFate, freeze, nameSome } from "./seal.ts";

function hasLifecycle({ freeze, expire, personal }: Step): boolean {
  return (freeze ?? expire ?? personal) !== undefined;
}

/** Before a run looks for its input. */
export function followRecords(run: Run): Promise<void> {
  return run.following(async () => {
    await followRecord(run);
    await followList(run);
    await recordExpires(run);
  });
}

/** Whether a command's settings, or a step's being new, stand for agreement to its `expire`. */
export function agreesToExpire({ snapshot, settings, selection }: Run, step: Step): boolean {
  return selection.isAskedFor(step) && (settings.applyChanges === true || hasNothingYet(snapshot, step));
}

/** Records each `expire` that has been agreed to, lengthened or taken off. */
async function recordExpires(run: Run): Promise<void> {
  const { snapshot, signal } = run;
  const fresh = run.steps.filter(
    (step) => lacksConsent(step, snapshot.fates.get(step.id)) && !snapshot.ledger.hasWork(step.id),
  );
  if (fresh.length > 0) await snapshot.finder.listAll(undefined, fresh);
  const edited = run.steps.filter((step) => {
    const fate = snapshot.fates.get(step.id);
    return step.expire !== fate?.expire && (!lacksConsent(step, fate) || agreesToExpire(run, step));
  });
  for (const step of fresh) snapshot.finder.forget(step);
  // It claims them as soon as it can, so that a developer's warehouse is not the first to.
  if (!(edited.length > 0 || run.steps.some(hasLifecycle)) || !(await mayRecord(run))) return;
  for (const step of edited)
    await changeFate(snapshot, step, async (record) => ({ ...record.fateOf(step), expire: step.expire }), signal);
}

export function describeUnagreed({ fates }: Snapshot, steps: readonly Step[]): string[] {
  return steps
    .filter((step) => lacksConsent(step, fates?.get(step.id)))
    .map(
      ({ name, expire }) =>
        `"${name}" has a new or shorter \`expire\` (${expire}), which removes nothing more until a run with --apply-changes.`,
    );
}

/** Only a command that catches up everything gives anything up. */
export function isUnbounded({ range }: Request): boolean {
  return range.startMs === ALL_TIME.startMs && range.endMs === ALL_TIME.endMs;
}

async function attempt({ journal, signal }: Run, step: Step, reason: string, work: () => Promise<void>): Promise<void> {
  await work().catch((error: unknown) => {
    if (signal.aborted || asFatal(error) instanceof FatalError) throw error;
    journal.upkeepFailed(step, reason, `Its ${reason} failed: ${describeFault(error)}`);
  });
}

async function sealAndExpire(run: Run, deployments: readonly Deployment[]): Promise<void> {
  const { snapshot, settings, selection, journal, policy, signal } = run;
  const say = (message: string): void => void (policy.reportsOnlyNews || journal.note(message));
  const steps = run.steps.filter((step) => selection.isAskedFor(step) && (step.freeze ?? step.expire) !== undefined);
  if (steps.length === 0 || settings.sideEffects === false) return;
  if (isAheadOfClock(snapshot))
    return say("Nothing is sealed and nothing expires, as --now is ahead of the real clock.");
  if (!(await mayRecord(run)))
    return say(
      `Nothing is sealed and nothing expires here, as the records belong to ${await otherOwnerOf(snapshot.pipeline, snapshot.deployment.warehouse)}. --adopt takes them over.`,
    );
  for (const message of describeUnagreed(snapshot, steps)) say(message);
  const snapshots = new Map([[snapshot.pipeline.name, snapshot as LiveSnapshot | undefined]]);
  const snapshotOf = (name: string): LiveSnapshot | undefined =>
    cached(snapshots, name, () => {
      const deployment = deployments.find(({ pipeline }) => pipeline.name === name);
      return deployment && new LiveSnapshot(deployment, { signal, nowMs: snapshot.nowMs });
    });
  const freezeAll = async (some: readonly Step[]): Promise<void> => {
    for (const step of some)
      if (cellsToFreeze(snapshot.planner(), step, settings.range).some(({ state }) => state === "done"))
        await attempt(run, step, "sealing", () => freeze(run, step));
  };
  // These would shrink with the expiry.
  await freezeAll(steps.filter(({ overRetained }) => overRetained));
  // Readers go first, so that one which expires with its input need not be sealed.
  for (const step of isUnbounded(settings) ? steps.toReversed() : []) {
    const old = cellsToExpire(snapshot.planner(), step, expireInForce(step, snapshot.fates.get(step.id)));
    if (old.length === 0) continue;
    await attempt(run, step, "expiry", async () => {
      const hold = await expire(run, step, old, snapshotOf);
      if (hold !== undefined) say(`"${step.name}" keeps rows that are older than its \`expire\`, as ${hold}.`);
    });
  }
  await freezeAll(steps.filter(({ overRetained }) => !overRetained));
}

/** After a run's work. `deployments` are all that its command has. Gives what it made stale, which has then to be run. */
export async function tendLifecycle(run: Run, deployments: readonly Deployment[]): Promise<Reopened> {
  const { snapshot, steps } = run;
  const reopened: Reopened = new Map();
  if (snapshot.fates.size === 0 && !steps.some(hasLifecycle)) return reopened;
  const countAll = async (): Promise<void> => {
    for (const step of steps.filter((each) => !isWhole(each) && each.source === undefined)) await countDrift(run, step);
  };
  const afterCommit = (transaction: Transaction): void => {
    for (const { id, startMs } of transaction.reopened) cached(reopened, id, () => new Set<number>()).add(startMs);
  };
  await snapshot.refresh();
  await countAll();
  for (const step of run.settings.force ? steps.filter((each) => run.selection.isAskedFor(each)) : []) {
    const closed = snapshot
      .planner()
      .cellsOf(step, run.settings.range)
      .filter(({ isClosed, index }) => isClosed && index >= 0);
    if (closed.length > 0)
      run.journal.note(
        `--force leaves "${step.name}" as it is for ${nameSome(
          step,
          closed.map(({ interval }) => interval),
        )}: ${closed[0]?.reason}.`,
      );
  }
  await snapshot.deployment.store.observing({ afterCommit }, async () => {
    await sealAndExpire(run, deployments);
    await followRecord(run);
  });
  if (reopened.size > 0) await countAll();
  return reopened;
}
