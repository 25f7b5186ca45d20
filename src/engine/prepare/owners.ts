import { existsSync, readdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { listOf } from "../../collections.ts";
import { copiesFolderOf } from "../../ingest/locations.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { State } from "../../plan/own-state.ts";
import { needsFetch } from "../../plan/request.ts";
import type { Work } from "../../plan/selection.ts";
import { withAncestors } from "../../project/graph.ts";
import type { Step } from "../../project/step.ts";
import { hasTable } from "../../project/step.ts";
import { moveFolder, sandboxFolderOf, setAside } from "../../sources/owners/folders.ts";
import {
  hasOwner,
  keepsFiles,
  type Ownership,
  ownershipOf,
  savesByName,
  savesInput,
  standingOfPipeline,
} from "../../sources/owners/ownership.ts";
import { adoptRecords } from "../../sources/owners/records.ts";
import { recordDropped } from "../../sources/owners/saver.ts";
import { sourceOf } from "../../sources/source.ts";
import type { Deployment } from "../../tables/deployment.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import type { Run } from "../run.ts";

const RUNS: readonly State[] = ["pending", "stale", "failed", "outdated", "done", "skipped"];

/** Has a renamed step's folders follow it: the warehouse's own, and the shared one if it is the owner. */
export async function followRename(step: Step, warehouse: Warehouse): Promise<void> {
  const { pipeline, name, options } = step;
  if (options.was === undefined || !keepsFiles(step)) return;
  moveFolder(await sandboxFolderOf(pipeline, options.was, warehouse), await sandboxFolderOf(pipeline, name, warehouse));
  const folderOf = (each: string): string => join(pipeline.dir, copiesFolderOf(pipeline.name, each));
  if (savesByName(step) && (await ownershipOf(step, warehouse))?.standing === "owner")
    moveFolder(folderOf(options.was), folderOf(name));
}

/** The record outlasts the warehouse, which may be deleted before a new step takes the name. */
async function noteRemovedSteps({ snapshot }: Run): Promise<void> {
  const { pipeline, warehouse } = snapshot.deployment;
  const folder = join(pipeline.dir, copiesFolderOf(pipeline.name, ""));
  const names = [...pipeline.steps.values()].flatMap(({ name, options }) => [name, options.was]);
  const removed = existsSync(folder)
    ? readdirSync(folder).filter((name) => !name.includes(".") && !names.includes(name))
    : [];
  if (removed.length > 0 && (await standingOfPipeline(pipeline, warehouse)) === "owner")
    for (const name of removed) await recordDropped(pipeline, name, warehouse);
}

async function tend({ snapshot, settings }: Run, step: Step): Promise<void> {
  const { warehouse } = snapshot.deployment;
  await followRename(step, warehouse);
  const sandbox = await sandboxFolderOf(step.pipeline, step.name, warehouse);
  const ownership = await ownershipOf(step, warehouse);
  const hasWritten = existsSync(sandbox) || snapshot.ledger.hasWork(step.id);
  const isFirst = ownership?.standing === "unclaimed" && hasWritten && settings.sideEffects !== false;
  if (ownership === undefined || !(isFirst || ownership.standing === "owner")) return;
  await ownership.claim();
  if (!savesInput(step)) return;
  if (isFirst) await followRename(step, warehouse);
  if (hasWritten) await sourceOf(step).whenOwned?.(step, snapshot.ledger.entriesOf(step.id));
  if (!existsSync(sandbox)) return;
  await sourceOf(step).takeIn?.(step, sandbox);
  if (readdirSync(sandbox).length === 0) rmdirSync(sandbox);
  else setAside(sandbox, "replaced");
}

/**
 * Before a run looks for its input. The warehouse claims what it wrote before owners were recorded, has renamed steps'
 * folders follow them, and once it is the owner moves in what it had saved apart.
 */
export async function tendOwnedFiles(run: Run): Promise<void> {
  if (run.policy.isTrial) return;
  await noteRemovedSteps(run);
  for (const step of run.steps.filter(hasOwner)) await tend(run, step);
}

function wouldWrite({ snapshot, selection, settings, steps }: Run, step: Step): boolean {
  const workOf = (each: Step): Work[] =>
    selection.cellsOf(snapshot.planner(), each).filter(({ state }) => RUNS.includes(state));
  if (hasTable(step)) return workOf(step).some((cell) => needsFetch(cell, settings, snapshot));
  const mayFollow =
    selection.isAskedFor(step) ||
    (settings.follow !== false && !settings.excluded?.includes(step.name) && snapshot.ledger.hasWork(step.id));
  const beneath = [...withAncestors(snapshot.pipeline, [step])].filter((each) => steps.includes(each));
  return mayFollow && beneath.some((each) => workOf(each).length > 0);
}

/** Refuses a run that would write what is another warehouse's, before it writes anything. Each write asks again. */
export async function refuseOthersWork(run: Run): Promise<void> {
  if (run.policy.isTrial || run.settings.sideEffects === false) return;
  for (const step of run.steps.filter(hasOwner)) {
    const ownership = await ownershipOf(step, run.snapshot.deployment.warehouse);
    if (ownership?.standing === "other" && wouldWrite(run, step)) throw ownership.refusal();
  }
}

/** Takes over whatever of a pipeline's is another warehouse's, or with `adopts` false refuses it. Gives a note on that. */
export async function demandOwnership({ pipeline, warehouse, store }: Deployment, adopts: boolean): Promise<string[]> {
  const others: [Step, Ownership][] = [];
  for (const step of [...pipeline.steps.values()].filter(hasOwner)) {
    const ownership = await ownershipOf(step, warehouse);
    if (ownership?.standing !== "other") continue;
    if (!adopts) throw ownership.refusal();
    others.push([step, ownership]);
  }
  // Steps share a record, so each is looked at before any is taken.
  let ledger: Ledger | undefined;
  for (const [step] of others.filter(([each]) => savesInput(each))) {
    ledger ??= await warehouse.use({ write: false }, (connection) => store.refresh(connection));
    await sourceOf(step).beforeAdoption?.(step, warehouse, ledger.entriesOf(step.id));
  }
  for (const [, ownership] of others) await ownership.adopt();
  const ofRecords = adopts ? await adoptRecords(pipeline, warehouse) : undefined;
  const formers = new Set([...others.map(([, { ownerAddress }]) => ownerAddress), ...listOf(ofRecords)]);
  return [...formers].map(
    (former) =>
      `This warehouse has taken over the extracts, exports and tasks of "${pipeline.name}" from ${former}, which is refused from now on.`,
  );
}
