// Once the tables and their readers have lost an erased person: clears away the copies that follow no correction.

import { existsSync, readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { groupBy } from "../../collections.ts";
import { beginAttempt } from "../../engine/execute/executor.ts";
import { scrubSeals } from "../../engine/lifecycle/erase.ts";
import type { Run } from "../../engine/run.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { taskFor } from "../../engine/task.ts";
import { present } from "../../errors.ts";
import { describeFault } from "../../faults.ts";
import { allRecords } from "../../ledger/cache.ts";
import { ERASING } from "../../lifecycle/erased-list.ts";
import { SETTLED } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { isDerived, makesRows, type Pipeline } from "../../project/step.ts";
import { sandboxFolderOf } from "../../sources/owners/folders.ts";
import { claimRecords } from "../../sources/owners/records.ts";
import { deploy, transact } from "../../tables/deployment.ts";
import { TableStore } from "../../tables/store.ts";
import type { Purged } from "../../warehouses/warehouse.ts";
import { writerOf } from "../../writers/writer.ts";
import { publish, publishedCopies } from "../publishing.ts";
import type { Workspace } from "../workspace.ts";
import { isReached, scrubUnused } from "./saved-files.ts";

/** The intervals that still have rows from before the erasure, since they could not be redone. */
export function stragglers(snapshot: LiveSnapshot): Cell[] {
  const { pipeline } = snapshot;

  const planner = snapshot.planner();
  return [...pipeline.steps.values()]
    .filter((step) => makesRows(step) && isReached(pipeline, step))
    .flatMap((step) => planner.openCellsOf(step))
    .filter(({ step, entry, state, input, wasBuilt }) => {
      if (step.source !== undefined && step.origin?.follows !== true)
        return input?.isRevised === true && !SETTLED.includes(state);
      return (
        wasBuilt &&
        (entry === undefined || (!SETTLED.includes(state) && (state !== "waiting" || entry.causes !== undefined)))
      );
    });
}

/** Its next run builds its tables again. */
async function emptyEnvironment(
  { warehouse, pipelines, clock }: Workspace,
  name: string,
  signal: AbortSignal | undefined,
): Promise<void> {
  const environment = warehouse.environment(name);
  try {
    const records = await environment.use({ write: false, signal }, allRecords);
    for (const [pipeline, own] of groupBy(records, ([id]) => id.pipeline)) {
      const deployment = deploy({ ...pipelines[0], name: pipeline, steps: new Map() }, environment, clock);
      await environment.use({ write: true, signal }, (connection) =>
        deployment.store.transact(connection, async (transaction) => {
          // Views go first, since one would keep its table from being dropped.
          for (const [id] of own.toSorted(
            ([, a], [, b]) => Number(b.select !== undefined) - Number(a.select !== undefined),
          )) {
            await new TableStore(connection, transaction).drop(id);
            transaction.forget(id);
          }
          await deployment.store.purgeSamples(connection, transaction);
        }),
      );
    }
    rmSync(dirname(dirname(await sandboxFolderOf(pipelines[0], "step", environment))), {
      recursive: true,
      force: true,
    });
    await environment.purge(signal);
  } finally {
    await environment.close();
  }
}

/** What other warehouses have fetched for the steps, and answers that an attempt left unfinished. */
function removeSandboxes({ dir, name, steps, graph }: Pipeline): void {
  const root = join(dir, ".daybook/sandboxes");
  const reached = [...steps.values()].filter((step) => isReached({ graph }, step));
  for (const folder of existsSync(root) ? readdirSync(root).map((id) => join(root, id, name)) : [])
    for (const each of existsSync(folder) ? readdirSync(folder) : [])
      if (reached.some((step) => each.replace(/^\./, "").split(".")[0] === step.name) && !each.endsWith(".dropped"))
        rmSync(join(folder, each), { recursive: true, force: true });
}

/** Gives the places that it could not clear, and those that are not Daybook's. `isFinal` says that no reader is behind. */
export async function clearCopies(
  workspace: Workspace,
  runs: readonly Run[],
  isFinal: boolean,
): Promise<Purged & { unread: string[] }> {
  const { warehouse } = workspace;
  const { signal, settings } = present(runs[0], "a run");
  const [left, unread]: [string[], string[]] = [[], []];
  const orLeft = (what: string, work: Promise<unknown>): Promise<unknown> =>
    work.catch((error: unknown) =>
      signal.aborted ? Promise.reject(error) : left.push(`${what}: ${describeFault(error)}`),
    );
  const numbers = runs.map(({ snapshot }) => snapshot.ledger.note(ERASING)?.number);
  for (const run of runs) {
    const { deployment, pipeline } = run.snapshot;
    if (isFinal)
      await transact(
        deployment,
        (transaction, connection) => deployment.store.purgeSamples(connection, transaction),
        signal,
      );
    if (settings.sideEffects === false || !(await claimRecords(pipeline, warehouse))) continue;
    removeSandboxes(pipeline);
    unread.push(...(await scrubUnused(run.snapshot, signal)));
    for (const step of run.steps.filter(({ id }) => run.snapshot.ledger.hasWork(id))) {
      const writer = writerOf(step);
      if (step.personal && isDerived(step)) await scrubSeals(run, step);
      if ("perform" in writer && writer.forgetDone)
        await orLeft(
          `the record of what "${step.name}" has sent`,
          writer.forgetDone(beginAttempt(taskFor(run, step), undefined)),
        );
    }
  }
  if (workspace.environment === undefined) {
    for (const name of await warehouse.environments())
      await orLeft(`the environment "${name}"`, emptyEnvironment(workspace, name, signal));
    for (const path of publishedCopies(workspace))
      await orLeft(`the published copy ${path}`, publish(workspace, path, signal, true));
  }
  const purged = await warehouse.purge(signal);
  left.push(...purged.left);
  for (const [at, { snapshot }] of isFinal ? runs.entries() : [])
    await transact(
      snapshot.deployment,
      async (transaction) => {
        const { number } = transaction.note(ERASING) ?? {};
        if (number !== undefined && number === numbers[at]) transaction.setNote(ERASING, { number, isOwed: false });
      },
      signal,
    );
  return { left, unread, outside: purged.outside };
}

/** At the end of a run: finishes an erasure that a crash or a failure cut short. Gives a note on anything that it could not do. */
export async function finishErasure(workspace: Workspace, runs: readonly Run[]): Promise<string[]> {
  if (!runs.some(({ snapshot }) => snapshot.ledger.note(ERASING)?.isOwed)) return [];
  const [behind] = runs.flatMap(({ snapshot }) => stragglers(snapshot));
  if (behind !== undefined)
    return [`An erasure is not finished, as "${behind.step.name}" is ${behind.state} and still has its old rows.`];
  return (await clearCopies(workspace, runs, true)).left.map((place) => `An erasure could not clear ${place}`);
}
