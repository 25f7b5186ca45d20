import { revokeGrants } from "../grants.ts";
import { followRecords } from "../lifecycle/tend.ts";
import { Run } from "../run.ts";
import type { RunPolicy, RunSettings } from "../settings.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { hasStandingConsent, lackOfConsent } from "./consent.ts";
import { refuseOthersWork, tendOwnedFiles } from "./owners.ts";
import { preflight } from "./preflight.ts";
import { markOwed, updateRecords } from "./records.ts";

/** Looks at the warehouse and the files, and refuses what is wrong. All that it changes in the warehouse is to follow its records, to take back grants, and to mark what is owed outside. */
export async function beginRun(snapshot: LiveSnapshot, settings: RunSettings, policy?: RunPolicy): Promise<Run> {
  await snapshot.refresh([...snapshot.pipeline.steps.values()], true);
  const hasConsent = !settings.leavesConsent && hasStandingConsent(snapshot);
  const run = new Run(snapshot, hasConsent ? { ...settings, applyChanges: true } : settings, policy);
  const { selection, journal } = run;
  const asked = run.steps.filter((step) => selection.isAskedFor(step));
  for (const step of asked) {
    const lack = lackOfConsent(snapshot, run.settings, step);
    if (lack !== undefined) throw lack;
  }
  snapshot.finder.mayRecord = !run.policy.isTrial;
  await tendOwnedFiles(run);
  await followRecords(run);
  await updateRecords(run, asked);
  await preflight(snapshot, selection, asked, settings.rebuild);
  await refuseOthersWork(run);

  await markOwed(run, asked);
  if (!run.policy.isTrial) await revokeGrants(run);
  for (const step of settings.onEvent === undefined ? [] : asked)
    journal.expected += selection.cellsOf(snapshot.planner(), step).filter((cell) => !cell.isHidden).length;
  return run;
}
