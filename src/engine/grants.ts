// An edit of who may read a table often comes with one of what it shows. So a role loses its grant before any rows are written,
// and gains one only once they are those of the file as it is.

import { present } from "../errors.ts";
import type { Entry } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { awaitsRebuild } from "../plan/edits.ts";
import { silenceOption } from "../project/doubts.ts";
import { nameIn, withAncestors } from "../project/graph.ts";
import { hasTable, isWhole, type Step } from "../project/step.ts";
import { asksOtherwise } from "../sources/asking.ts";
import { transact } from "../tables/deployment.ts";
import { tablesOf } from "../tables/names.ts";
import { rolesNamedIn, rolesOf, shuttingOut } from "../tables/shut-out.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import type { Run } from "./run.ts";

/** The roles that are to read a step's table once the run has ended. */
export function granteesOf(run: Run, step: Step, former: readonly string[]): readonly string[] {
  const { snapshot, settings, selection, journal, policy } = run;
  const { pipeline, ledger } = snapshot;
  // A developer's tables are not for production's readers, whose roles may not even exist there.
  if (settings.sideEffects === false) return former;
  const roles = rolesOf(pipeline, step);
  if (roles.every((role) => former.includes(role))) return roles;
  const newestOf = ({ id }: Step): Entry | undefined =>
    ledger
      .entriesOf(id)
      .values()
      .toSorted((a, b) => a.startMs - b.startMs)
      .at(-1);
  const isBehind = (each: Step): boolean =>
    awaitsRebuild(each, ledger) ||
    asksOtherwise(each, ledger) ||
    // With its newest read skipped, a mirror may have the rows of an earlier request.
    (each.origin?.isSequential === true && newestOf(each)?.built?.files?.length === 0) ||
    // A file is often edited with the code, and is looked at only if its step is selected.
    (each.origin === undefined &&
      each.reading !== undefined &&
      !selection.isAskedFor(each) &&
      each.id.pipeline === pipeline.name) ||
    ((each.source === undefined || isWhole(each)) &&
      [...ledger.entriesOf(each.id).loose.values()].some(
        ({ built, causes, state }) => built && (causes || state === "failed"),
      ));
  const inputs = [...withAncestors(pipeline, [step])].filter(hasTable);
  const behind = inputs.find(isBehind);
  const hasOldSeals = ({ id }: Step): boolean =>
    [...ledger.entriesOf(id).loose.values()].some(
      ({ built }) => typeof built?.drift === "object" && built.drift.isOfEdit,
    );
  const sealed = step.options.silence?.includes("sealed-grants") ? undefined : inputs.find(hasOldSeals);
  const awaited = behind ?? sealed;
  if (awaited === undefined) return roles;
  const name = nameIn(pipeline.name, awaited.id);
  if (!policy.reportsOnlyNews)
    journal.note(
      behind === undefined
        ? `The new grants on "${step.name}" wait, as "${name}" has sealed rows that an edit would change. Reopen those, or if they may be seen, set ${silenceOption("sealed-grants")} on "${step.name}".`
        : `The new grants on "${step.name}" wait for a run in which "${name}" is up to date with its edits.`,
    );
  return roles.filter((role) => former.includes(role));
}

/** For every table of the pipeline, whether its step is selected, or is still in the file, or not. */
export async function revokeGrants(run: Run): Promise<void> {
  const { deployment, pipeline, ledger } = run.snapshot;
  const keptOf = (id: StepId, former: readonly string[]): string[] =>
    former.filter((role) => rolesOf(pipeline, pipeline.graph.get(id)).includes(role));
  const ids = [...ledger.records].flatMap(([id, { declared: { grantees = [] } = {} }]) =>
    id.pipeline === pipeline.name && !id.isRebuild && keptOf(id, grantees).length < grantees.length ? id : [],
  );
  if (run.settings.sideEffects === false) return;
  const shutting = (connection: Connection): Promise<string[]> =>
    shuttingOut(connection, ledger, pipeline, pipeline.graph.keys());
  const isOpen =
    rolesNamedIn(pipeline).length > 0 &&
    (await deployment.warehouse.use({ write: false, signal: run.signal }, shutting)).length > 0;
  if (ids.length === 0 && !isOpen) return;
  const revoke = async (transaction: Transaction, connection: Connection): Promise<void> => {
    for (const statement of await shutting(connection)) await connection.run(statement);
    for (const id of ids) {
      const record = present(transaction.record(id), "the step's record");
      const { comments = [], grantees: formerGrantees = [] } = record.declared ?? {};
      const grantees = keptOf(id, formerGrantees);
      const access = { table: tablesOf(connection, id, record.shape).main, grantees, formerGrantees };
      for (const statements of (await connection.catalog.accessChanges([access])).values())
        for (const statement of statements) await connection.run(statement);
      transaction.setRecord(id, { ...record, declared: { comments, grantees } });
    }
  };
  await transact(deployment, revoke, run.signal);
}
