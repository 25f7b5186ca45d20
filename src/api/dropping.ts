import { existsSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { LOSSES, lossesIn } from "../accounts/losses.ts";
import { orphanIds } from "../engine/report/orphans.ts";
import { present, refusal } from "../errors.ts";
import { copiesFolderOf } from "../ingest/locations.ts";
import { allRecords } from "../ledger/cache.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { notesAbout } from "../ledger/notes.ts";
import type { StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { LifecycleRecord } from "../lifecycle/record.ts";
import { nameIn } from "../project/graph.ts";
import { renameOf } from "../project/renames.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { allNamedTables, isTableOf } from "../project/table-names.ts";
import type { Template } from "../project/template/template.ts";
import type { Subscriber } from "../reads/read.ts";
import { breakChecksOver, subscribersOf } from "../reads/subscribers.ts";
import { sandboxFolderOf, setAside } from "../sources/owners/folders.ts";
import { standingOfPipeline } from "../sources/owners/ownership.ts";
import { otherOwnerOf } from "../sources/owners/records.ts";
import { recordDropped } from "../sources/owners/saver.ts";
import { columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { editedEntries } from "../tables/damage.ts";
import { designsOf, dropTable } from "../tables/ddl.ts";
import { type Deployment, transact } from "../tables/deployment.ts";
import { catalogName, tablesOf } from "../tables/names.ts";
import { TableStore } from "../tables/store.ts";
import { listSome, plural, suggest } from "../text.ts";
import { ALL_TIME } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { refuseInEnvironment } from "./environments.ts";
import { demandGiven } from "./options.ts";
import type { Workspace } from "./workspace.ts";

export interface DropOptions {
  /** Its name, or `pipeline.step`. */
  readonly step: string;
  /** Also removes its extracts and its sealed rows. */
  readonly copies?: boolean | undefined;
}

export interface DropReport {
  readonly pipeline: string;
  readonly step: string;
  /** What was removed. A keyed table has a side table too. */
  readonly tables: readonly string[];
  /** A table of its name that is not as it left it, and so was not removed. */
  readonly left?: string;
  readonly intervals: number;
  /** The folder that its extracts are in now, if Daybook chose their place. */
  readonly copies: { readonly folder: string; readonly removed: boolean } | null;
}

async function findOrphan({ deployments }: Workspace, name: string): Promise<[Deployment, StepId]> {
  const isNamed = (id: StepId | undefined): boolean =>
    id !== undefined && [id.name, `${id.pipeline}.${id.name}`].includes(name);
  const orphans: [Deployment, StepId][] = [];
  for (const deployment of deployments) {
    const ledger = await deployment.warehouse.use({ write: false }, (connection) =>
      deployment.store.refresh(connection),
    );
    for (const id of orphanIds(deployment.pipeline, ledger)) orphans.push([deployment, id]);
  }
  const [found, other] = orphans.filter(([, id]) => isNamed(id));
  if (other !== undefined)
    throw refusal("bad_option", `More than one pipeline had a step "${name}".`, "Name it as pipeline.step.");
  if (found !== undefined) return found;
  const steps = deployments.flatMap(({ pipeline }) => [...pipeline.steps.values()]);
  const kept = steps.find((step) => isNamed(step.id) || isNamed(renameOf(step)?.from));
  if (kept !== undefined)
    throw refusal(
      "in_use",
      `"${name}" is still in the pipeline's file${isNamed(kept.id) ? "" : `, as the \`was\` of "${kept.name}"`}.`,
      "Remove it there first.",
    );
  throw refusal(
    "unknown_step",
    `The warehouse has no orphan "${name}".`,
    suggest(
      name,
      orphans.map(([, id]) => id.name),
    ),
  );
}

function stepsIn(pipelines: readonly Pipeline[]): Step[] {
  return pipelines.flatMap(({ steps }) => [...steps.values()]);
}

function userOfFolder({ pipelines }: Workspace, folder: string): Step | undefined {
  const isInside = (template: Template | undefined): boolean => `${template?.source}/`.includes(`${folder}/`);
  return stepsIn(pipelines).find(({ templates: { path, record, history } }) => [path, record, history].some(isInside));
}

function refuseIfRead(
  pipelines: readonly Pipeline[],
  { records }: Ledger,
  subscribers: readonly Subscriber[],
  id: StepId,
): void {
  const table = { output: "table", name: id.name, schema: records.get(id)?.shape.schema || undefined } as const;
  const naming = stepsIn(pipelines).filter((step) => allNamedTables(step).some((each) => isTableOf(each, table)));
  const readers = [...subscribers.map((each) => each.id.live), ...naming.map((step) => step.id)].filter(
    (reader) => reader !== id,
  );
  if (readers.length === 0) return;
  const names = listSome([...new Set(readers.map((reader) => `"${nameIn(id.pipeline, reader)}"`))]);
  throw refusal(
    "in_use",
    `"${id.name}" is still read by ${names}.`,
    "Edit those and run with --apply-changes, or drop them first.",
  );
}

/** Whether the table under an orphan's name is still the one that it wrote. Another step or tool may have made one since. */
async function isOwnTable(connection: Connection, ledger: Ledger, id: StepId, record: StepRecord): Promise<boolean> {
  const { main } = tablesOf(connection, id, record.shape);
  const isTaken = (await allRecords(connection)).some(
    ([other, each]) =>
      other !== id && catalogName(designsOf(connection, other, each).main?.table ?? "") === catalogName(main),
  );
  const columns = (await connection.catalog.tables()).get(catalogName(main));
  if (isTaken || columns === undefined) return false;
  if (record.shape.holds === "view") return connection.catalog.isOwnView(main);
  const expected = [...(record.columns ?? []), ...(record.shape.holds === "whole" ? [] : [{ name: INTERVAL_COLUMN }])];
  if (!expected.every(({ name }) => columnNamed(columns, name))) return false;
  // No other tool adds the interval's column, but a whole table has nothing of Daybook's to tell it by.
  if (record.shape.holds !== "whole") return true;
  await connection.setZone(Object.values(record.subscriptions)[0]?.zone ?? "UTC");
  return (await editedEntries(connection, ledger, id, ALL_TIME)).edited.length === 0;
}

/** Its extracts leave their folder, or a new step of the same name would take them for its own. */
async function dropCopies(
  { pipeline, warehouse }: Deployment,
  id: StepId,
  removes: boolean,
  hadOrigin: boolean,
): Promise<DropReport["copies"]> {
  const shared = join(pipeline.dir, copiesFolderOf(id.pipeline, id.name));
  const sandbox = await sandboxFolderOf(pipeline, id.name, warehouse);
  const standing = await standingOfPipeline(pipeline, warehouse);
  const isOwner = standing === "owner" || (standing === "unclaimed" && !existsSync(sandbox));
  const folder = isOwner ? shared : sandbox;
  if (removes && !isOwner && existsSync(shared))
    throw refusal("not_owner", `The extracts of "${id.name}" belong to another warehouse.`, "Leave out --copies.");
  if (!existsSync(folder)) {
    if (hadOrigin) await recordDropped(pipeline, id.name, warehouse);
    return null;
  }
  const aside = setAside(folder, "dropped");
  if (removes) rmSync(aside, { recursive: true });
  return { folder: relative(pipeline.dir, removes ? folder : aside), removed: removes };
}

/** Removes the tables and the ledger of a step that is no longer in the file, in one transaction. */
export async function drop(workspace: Workspace, options: DropOptions): Promise<DropReport> {
  refuseInEnvironment(workspace, "drop", "An environment's next run drops the tables that it no longer needs.");
  demandGiven(options, ["step"]);
  const [deployment, id] = await findOrphan(workspace, options.step);
  const user = userOfFolder(workspace, copiesFolderOf(id.pipeline, id.name));
  if (options.copies && user !== undefined)
    throw refusal(
      "in_use",
      `The step "${user.name}" has its files in ${copiesFolderOf(id.pipeline, id.name)}.`,
      "Leave out --copies.",
    );
  const isOwner = (await otherOwnerOf(deployment.pipeline, deployment.warehouse)) === undefined;
  return transact(deployment, async (transaction, connection) => {
    const record = present(transaction.record(id), "the step's record");
    const designs = designsOf(connection, id, record);
    const isOwn = designs.main === undefined || (await isOwnTable(connection, transaction, id, record));
    refuseIfRead(
      isOwn ? workspace.pipelines : [],
      transaction,
      subscribersOf(transaction, id).filter(({ isChecks }) => !isChecks),
      id,
    );
    breakChecksOver(transaction, id);
    const intervals = transaction.entriesOf(id).values().length;
    const hadOrigin = record.request !== undefined;
    const doomed = (
      isOwn ? Object.values(designs) : [designs.superseded, designs.due, designs.tracking, designs.checking]
    ).flatMap((design) => design ?? []);
    const isThere = (await connection.catalog.tables()).has(catalogName(designs.main?.table ?? ""));
    await new TableStore(connection, transaction).drop(id.rebuild);
    for (const design of doomed) await dropTable(connection, design);
    for (const each of [id.rebuild, id]) transaction.forget(each);
    for (const note of notesAbout(transaction, id)) transaction.setNote(note, undefined);
    transaction.setNote(
      LOSSES,
      lossesIn(transaction).filter(({ step }) => step !== id.name),
    );
    await deployment.store.own.moveAttempts(connection, id.name, undefined);
    const fates = await LifecycleRecord.of(deployment.pipeline);
    const seals = Object.keys(fates.fateOf({ name: id.name, options: {} })?.seals ?? {}).length;
    if (isOwner && seals > 0 && !options.copies)
      throw refusal(
        "sealed",
        `"${id.name}" has ${plural(seals, "sealed interval")}, whose rows may be nowhere else.`,
        `If it was renamed, give the new step was: "${id.name}". To give them up, pass --copies.`,
      );
    // A new step of this name must not take its seals for its own.
    if (isOwner && fates.fateOf({ name: id.name, options: {} }) !== undefined) {
      await fates.putFollowed(transaction, { name: id.name, options: {} }, undefined);
      await fates.removeUnusedRows();
    }
    return {
      pipeline: id.pipeline,
      step: id.name,
      tables: doomed.map(({ table }) => catalogName(table)),
      ...(!isOwn && isThere && { left: catalogName(designs.main?.table ?? "") }),
      intervals,
      copies: user === undefined ? await dropCopies(deployment, id, options.copies === true, hadOrigin) : null,
    };
  });
}
