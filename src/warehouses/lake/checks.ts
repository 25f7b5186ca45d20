// Whether what a draft did is still right, now that others have committed. Each check is there for a race that a test runs.

import type { CatalogTables, Pointers } from "./catalog-tables.ts";
import { Conflict } from "./conflict.ts";
import type { Draft } from "./draft.ts";
import { signatureOf } from "./layout.ts";
import { asStored, type DataFile, dataFilesOf, type LakeTable, type TableName, targetOf } from "./table.ts";

function stateOf({ file, deletes }: DataFile): string {
  return [file, ...deletes]
    .map(({ location }) => location)
    .sort()
    .join("\n");
}

/** The files that one version has and the other lacks, or has with other deletes. */
async function changedFiles(before: LakeTable, now: LakeTable): Promise<DataFile[]> {
  const [old, next] = [await dataFilesOf(before), await dataFilesOf(now)];
  const apart = (some: readonly DataFile[], others: readonly DataFile[]): DataFile[] => {
    const states = new Set(others.map(stateOf));
    return some.filter((file) => !states.has(stateOf(file)));
  };
  return [...apart(old, next), ...apart(next, old)];
}

async function checkTable(draft: Draft, name: TableName, before: LakeTable, now: LakeTable): Promise<void> {
  if (before.uuid !== now.uuid || signatureOf(before.layout) !== signatureOf(now.layout))
    throw new Conflict(`${name} has other columns`);
  const [own, readings] = [draft.tables.get(name), draft.reads.get(name) ?? []];
  if (own === undefined && readings.length === 0) return;
  const changed = await changedFiles(before, now);
  const touched = new Set([...(own?.removed ?? []), ...(own?.added ?? []).map(targetOf)]);
  if (changed.some(({ file }) => touched.has(file.location)))
    throw new Conflict(`a file that it replaces in ${name} has changed`);
  for (const isAffected of changed.length === 0 ? [] : readings)
    if (await isAffected(changed)) throw new Conflict(`rows that it read in ${name} have changed`);
}

/** The tables and views that a commit depends on. Work that was done under the lock is held only to those that it changes. */
export function namesToCheck(draft: Draft, wasLocked: boolean): TableName[] {
  return [
    ...new Set([
      ...draft.tables.keys(),
      ...draft.views.keys(),
      ...(wasLocked ? [] : [...draft.exclusive, ...draft.reads.keys()]),
    ]),
  ];
}

/** Gives the tables that the draft changes, with its changes made to the versions that `now` has. */
export async function rebase(
  catalog: CatalogTables,
  draft: Draft,
  names: readonly TableName[],
  now: Pointers,
): Promise<Map<TableName, LakeTable | undefined>> {
  const tables = new Map(draft.tables);
  for (const name of names) {
    const [was, is] = [draft.pointers, now].map((pointers) => pointers.tables.get(name));
    if (draft.pointers.views.get(name) !== now.views.get(name)) throw new Conflict(`the view ${name} has changed`);
    if (was === is) continue;
    const before = await draft.tableAtStart(name);
    if (before === undefined || is === undefined || draft.exclusive.has(name))
      throw new Conflict(`${name} has another version`);
    const current = asStored(await catalog.load(name, is));
    await checkTable(draft, name, before, current);
    const own = tables.get(name);
    if (own !== undefined) tables.set(name, { ...own, stored: current.stored, layout: current.layout });
  }
  return tables;
}
