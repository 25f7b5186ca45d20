import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { LOSSES, lossesIn } from "../accounts/losses.ts";
import { orphanIds } from "../engine/report/orphans.ts";
import { refusal } from "../errors.ts";
import { copiesFolderOf } from "../ingest/locations.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { notesAbout } from "../ledger/notes.ts";
import type { StepId } from "../ledger/step-id.ts";
import { nameIn } from "../project/graph.ts";
import { renameOf } from "../project/renames.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { isTableOf, namedTables } from "../project/table-names.ts";
import type { Template } from "../project/template/template.ts";
import { type Subscriber, subscribersOf } from "../reads/subscribers.ts";
import type { TableName } from "../sql/facts.ts";
import { designsOf } from "../tables/ddl.ts";
import { type Deployment, transact } from "../tables/deployment.ts";
import { catalogName } from "../tables/names.ts";
import { TableStore } from "../tables/store.ts";
import { listSome, suggest } from "../text.ts";
import { demandGiven } from "./options.ts";
import type { Workspace } from "./workspace.ts";

export interface DropOptions {
  /** Its name, or `pipeline.step`. */
  readonly step: string;
  /** Also removes its saved copies. */
  readonly copies?: boolean | undefined;
}

export interface DropReport {
  readonly pipeline: string;
  readonly step: string;
  /** What was removed. A keyed table has a side table too. */
  readonly tables: readonly string[];
  readonly intervals: number;
  /** The folder of its saved copies, if it has one where Daybook puts them by default. */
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

function refuseIfShared({ pipelines }: Workspace, folder: string): void {
  const isInside = (template: Template | undefined): boolean => `${template?.source}/`.includes(`${folder}/`);
  const user = stepsIn(pipelines).find(({ templates: { path, record, history } }) =>
    [path, record, history].some(isInside),
  );
  if (user !== undefined)
    throw refusal("in_use", `The step "${user.name}" has its files in ${folder}.`, "Leave out --copies.");
}

function refuseIfRead(
  { pipelines }: Workspace,
  { records }: Ledger,
  subscribers: readonly Subscriber[],
  id: StepId,
): void {
  const table = { output: "table", name: id.name, schema: records.get(id)?.shape.schema || undefined } as const;
  const watched = ({ source }: Step): Pick<TableName, "name" | "schema">[] => {
    const [name, schema] = source?.table === undefined ? [] : catalogName(source.table).split(".").reverse();
    return name === undefined ? [] : [{ name, schema }];
  };
  const naming = stepsIn(pipelines).filter((step) =>
    [...namedTables(step), ...watched(step)].some((each) => isTableOf(each, table)),
  );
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

/** Removes the tables and the ledger of a step that is no longer in the file, in one transaction. */
export async function drop(workspace: Workspace, options: DropOptions): Promise<DropReport> {
  demandGiven(options, ["step"]);
  const [deployment, id] = await findOrphan(workspace, options.step);
  const folder = copiesFolderOf(id.pipeline, id.name);
  if (options.copies) refuseIfShared(workspace, folder);
  const removed = await transact(deployment, async (transaction, connection) => {
    refuseIfRead(workspace, transaction, subscribersOf(transaction, id), id);
    const intervals = transaction.entriesOf(id).values().length;
    const record = transaction.records.get(id);
    const tables = Object.values(record ? designsOf(connection, id, record) : {}).flatMap((design) =>
      design ? catalogName(design.table) : [],
    );
    for (const each of [id.rebuild, id].filter((own) => transaction.records.has(own))) {
      await new TableStore(connection, transaction).drop(each);
      transaction.forget(each);
    }
    for (const note of notesAbout(transaction, id)) transaction.setNote(note, undefined);
    transaction.setNote(
      LOSSES,
      lossesIn(transaction).filter(({ step }) => step !== id.name),
    );
    await deployment.store.own.moveAttempts(connection, id.name, undefined);
    return { tables, intervals };
  });

  const path = join(deployment.pipeline.dir, folder);
  const copies = existsSync(path) ? { folder, removed: options.copies === true } : null;
  if (copies?.removed) rmSync(path, { recursive: true });
  return { pipeline: id.pipeline, step: id.name, ...removed, copies };
}
