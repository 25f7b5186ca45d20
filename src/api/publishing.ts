import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { refusal } from "../errors.ts";
import { shortHash } from "../hash.ts";
import { localStore } from "../ingest/stores/local.ts";
import { allRecords, stampOfWork } from "../ledger/cache.ts";
import { jsonNote, type Note } from "../ledger/notes.ts";
import { designsOf } from "../tables/ddl.ts";
import { transact } from "../tables/deployment.ts";
import { catalogName } from "../tables/names.ts";
import type { Connection, PublishedTable } from "../warehouses/warehouse.ts";
import { refuseInEnvironment } from "./environments.ts";
import type { Workspace } from "./workspace.ts";

/** The copies that have been published, from the warehouse's folder, so that an erasure can find them. */
const PUBLISHED: Note<readonly string[]> = jsonNote("published");

/** Beside the copy. It shows that the file is Daybook's to replace, and which warehouse it has, in which state. */
function stampPathOf(path: string): string {
  return join(dirname(resolve(path)), `.${basename(path)}.published`);
}

/** Refuses a `--publish` that cannot work, before anything is run. */
export function demandPublishable(workspace: Workspace, path: string, hasSideEffects: boolean = true): void {
  const { warehouse } = workspace;
  refuseInEnvironment(workspace, "--publish", "An environment has only some of the tables.");
  if (warehouse.writeTablesTo === undefined)
    throw refusal(
      "bad_option",
      "--publish is for a DuckDB warehouse.",
      "Others can read a PostgreSQL warehouse while Daybook writes to it.",
    );
  if (/^\w+:\/\//.test(path) || resolve(path) === resolve(warehouse.label))
    throw refusal("bad_option", "--publish needs a local path that is not the warehouse's own.");
  if (existsSync(path) && !existsSync(stampPathOf(path)))
    throw refusal(
      "bad_option",
      `${path} is there, and Daybook did not publish it.`,
      "Name another file, or remove that one.",
    );
  const [line = ""] = existsSync(path) ? readFileSync(stampPathOf(path), "utf8").split("\n") : [];
  const publisher = resolve(dirname(path), line);
  if (line === "" || publisher === resolve(warehouse.label)) return;
  if (!hasSideEffects || (existsSync(publisher) && !workspace.adoption.isDue))
    throw refusal(
      "not_owner",
      `Another warehouse published ${path}.`,
      "Name another file. To take that warehouse's place for good, pass --adopt once.",
    );
}

/** The tables and views of the workspace's own steps. */
async function tablesToPublish({ pipelines }: Workspace, connection: Connection): Promise<PublishedTable[]> {
  const records = new Map(connection.hasLedger ? await allRecords(connection) : []);
  const steps = [...pipelines[0].graph.values()].filter(({ id }) => pipelines.some(({ name }) => name === id.pipeline));
  const catalog = await connection.catalog.tables();
  return steps.flatMap(({ id, grid }) => {
    const record = records.get(id);
    const design = record && designsOf(connection, id, record).main;
    return design && catalog.has(catalogName(design.table))
      ? { table: design.table, select: design.select, zone: grid.zone.name }
      : [];
  });
}

/** Replaces the copy, unless it already has the warehouse as it is. So a crash before this is made up for by the next run. */
export async function publish(
  workspace: Workspace,
  path: string,
  signal?: AbortSignal,
  isForced: boolean = false,
): Promise<void> {
  const { warehouse } = workspace;
  const stampPath = stampPathOf(path);
  const [work, tables] = await warehouse.use(
    { write: false, signal },
    async (connection) => [await stampOfWork(connection), await tablesToPublish(workspace, connection)] as const,
  );
  const stamp = `${relative(dirname(path), warehouse.label)}\n${work} ${shortHash(JSON.stringify(tables))}`;
  const [deployment] = workspace.deployments;
  const name = relative(dirname(warehouse.label), path);
  if (deployment !== undefined && !deployment.store.ledger.note(PUBLISHED)?.includes(name))
    await transact(
      deployment,
      async (transaction) =>
        transaction.setNote(PUBLISHED, [...new Set([...(transaction.note(PUBLISHED) ?? []), name])]),
      signal,
    );
  if (!isForced && existsSync(path) && existsSync(stampPath) && readFileSync(stampPath, "utf8") === stamp) return;
  await localStore.publish(resolve(path), async (aside) => {
    await warehouse.writeTablesTo?.(aside, tables, signal);
    writeFileSync(stampPath, "");
  });
  writeFileSync(stampPath, stamp);
}

/** The copies that this warehouse has published, and that are still its own. */
export function publishedCopies({ deployments, warehouse }: Workspace): string[] {
  const names = new Set(deployments.flatMap(({ store }) => store.ledger.note(PUBLISHED) ?? []));
  const isOwn = (path: string): boolean => {
    const [line = ""] = readFileSync(stampPathOf(path), "utf8").split("\n");
    return line === "" || resolve(dirname(path), line) === resolve(warehouse.label);
  };
  return [...names]
    .map((name) => resolve(dirname(warehouse.label), name))
    .filter((path) => existsSync(path) && existsSync(stampPathOf(path)) && isOwn(path));
}
