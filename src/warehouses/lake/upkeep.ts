// Compacts small files, expires snapshots, and removes the files that no table has had for an hour.

import { rmdir } from "node:fs/promises";
import { inParallel } from "../../collections.ts";
import { LIVE_OWNERS, UNNAMED } from "../postgres/names.ts";
import type { Writer } from "./commit.ts";
import { groupsToRewrite, NEEDS_COMPACTION } from "./compaction.ts";
import type { Draft } from "./draft.ts";
import { LakeEditor } from "./editor.ts";
import type { Engine } from "./engine.ts";
import { abandonFiles, dueGarbage, forgetGarbage, hastenGarbage } from "./file-records.ts";
import { currentSnapshotOf, expiring, namedSnapshotsOf } from "./iceberg/metadata.ts";
import { servedBy } from "./key-hashes.ts";
import { AT_ONCE, inStore, removeLakeFile } from "./storage.ts";
import type { StoredTable } from "./stored.ts";
import { asStored, dataFilesOf, homeOf, isAtHome, isOwnFile, type TableName } from "./table.ts";
import type { Transactions } from "./transactions.ts";
import { locationsIn, locationsOf } from "./versions.ts";

export interface Upkeep {
  readonly writer: Writer;
  readonly engine: Engine;
  readonly transactions: Transactions;
}

/** Each group is a commit of its own, so a conflict costs little. */
async function compactTable({ writer, engine, transactions }: Upkeep, name: TableName): Promise<void> {
  const table = await (await transactions.draft()).table(name);
  for (const group of groupsToRewrite(table === undefined ? [] : await dataFilesOf(table)))
    await transactions.tryOnce(async (draft) => {
      if ((await draft.table(name)) === undefined) return;
      await new LakeEditor(engine, draft, writer.home).rewrite(name, new Set(group.map(({ file }) => file.location)));
    });
}

/** Also drops the hashes of tables that are gone. */
export async function compact(upkeep: Upkeep): Promise<void> {
  const { catalog, home } = upkeep.writer;
  const own = [...(await catalog.pointers()).tables].filter(([, location]) => isAtHome(home, location));
  const tables = await catalog.loadAll(own);
  for (const [name, { metadata }] of tables)
    if (servedBy(name) === undefined && currentSnapshotOf(metadata)?.summary[NEEDS_COMPACTION] !== undefined)
      await compactTable(upkeep, name);
  const ids = new Set([...tables.values()].map(({ metadata }) => metadata["table-uuid"].replaceAll("-", "")));
  const needless = [...tables.keys()].filter(
    (name) => servedBy(name) !== undefined && !ids.has(servedBy(name) as string),
  );
  if (needless.length > 0)
    await upkeep.transactions.tryOnce(async (draft) => {
      for (const name of needless) draft.tables.set(name, undefined);
    });
}

/** Drops an environment's tables and views. */
export function dropTablesAt(draft: Draft, home: string): void {
  for (const name of draft
    .names()
    .filter((each) => draft.view(each)?.home === home || isAtHome(home, draft.pointers.tables.get(each)))) {
    (draft.view(name) === undefined ? draft.tables : draft.views).set(name, undefined);
    draft.exclusive.add(name);
  }
}

/** What killed processes left in the catalog. */
async function dropOrphans({ writer, transactions }: Upkeep): Promise<void> {
  await writer.catalog.dropOrphanedResults();
  await transactions.unpin();
  const owners = (await transactions.draft())
    .names()
    .flatMap((name) => new RegExp(`^"${UNNAMED}(\\d+)__`).exec(name)?.[1] ?? []);
  if (owners.length === 0) return;
  const live = (await writer.session().rows<{ owner: string }>(LIVE_OWNERS)).map(({ owner }) => owner);
  for (const owner of new Set(owners.filter((each) => !live.includes(each)))) {
    const prefix = `${UNNAMED}${owner}__`;
    if (await transactions.tryOnce(async (draft) => dropTablesAt(draft, homeOf(writer.root, prefix))))
      await writer.catalog.dropNamespaces(prefix);
  }
}

/** What its current snapshot has, and any that someone has tagged. */
async function keptBy(table: StoredTable): Promise<string[]> {
  const kept = [await locationsOf(table)];
  for (const snapshot of namedSnapshotsOf(table.metadata))
    if (snapshot["snapshot-id"] !== table.metadata["current-snapshot-id"])
      kept.push([snapshot["manifest-list"], ...locationsIn(await table.manifestsOf(snapshot))]);
  return kept.flat();
}

/** `demandOwner` fails if the lake is no longer this database's. With `isNow`, no reader is waited for. Says whether it got through. */
export async function sweep(upkeep: Upkeep, demandOwner: () => Promise<unknown>, isNow: boolean): Promise<boolean> {
  const { writer, transactions } = upkeep;
  const { catalog, root, session } = writer;
  await dropOrphans(upkeep);
  await abandonFiles(session(), LIVE_OWNERS);
  if (isNow) await hastenGarbage(session());
  if ((await dueGarbage(session())).length === 0) return true;
  // Tables may share files, and another engine may have rolled one back. So the records alone are not trusted, and are read last.
  const pointers = await catalog.pointers();
  const tables = await catalog.loadAll([...pointers.tables].filter(([, location]) => isOwnFile(root, location)));
  const kept = new Set<string>();
  for (const table of tables.values()) for (const location of await keptBy(table)) kept.add(location);
  const due = await dueGarbage(session());
  const expired = new Set(due.filter((location) => !kept.has(location)));
  const hasExpired = await transactions.tryOnce(async (draft) => {
    for (const name of tables.keys()) {
      const table = await draft.table(name);
      const metadata = table?.stored?.metadata;
      if (table && metadata && expiring(metadata, (each) => expired.has(each["manifest-list"])) !== metadata)
        draft.tables.set(name, { ...table, expired });
    }
  });
  if (!hasExpired) return false;
  await demandOwner();
  await inParallel(expired, AT_ONCE, removeLakeFile);
  // A tag may yet be taken off, so the records of files that are spared for one stay.
  const current = new Set((await Promise.all([...tables.values()].map(locationsOf))).flat());
  await forgetGarbage(
    session(),
    due.filter((location) => expired.has(location) || current.has(location)),
  );
  const inUse = new Set([...tables.values()].map((table) => asStored(table).folder));
  for (const folder of new Set(
    [...expired].flatMap((location) => /^(file:.*)\/(data|metadata)\/[^/]+$/.exec(location)?.[1] ?? []),
  ))
    for (const inner of inUse.has(folder) ? [] : ["/data", "/metadata", ""])
      await rmdir(inStore(folder) + inner).catch(() => undefined);
  return true;
}
