// A delete only notes a row's position, and a dropped column stays in its files. For an erasure those files are written again.

import type { Draft } from "./draft.ts";
import { LakeEditor } from "./editor.ts";
import { servedBy } from "./key-hashes.ts";
import { dataFilesOf, isAtHome, partsOf, type TableName } from "./table.ts";
import type { Upkeep } from "./upkeep.ts";

const MOST_TRIES = 5;

async function purgeTable({ writer, engine }: Upkeep, draft: Draft, name: TableName): Promise<void> {
  const table = await draft.table(name);
  if (table === undefined) return;
  // A key's hash has no salt. The next merge makes the table again.
  if (servedBy(name) !== undefined) return void draft.tables.set(name, undefined);
  const ids = new Set(table.layout.columns.map(({ id }) => id));
  const worn = (await dataFilesOf(table)).filter(
    ({ file, deletes }) => deletes.length > 0 || [...file.lower.keys()].some((id) => !ids.has(id)),
  );
  for (const { file } of worn) await new LakeEditor(engine, draft, writer.home).rewrite(name, new Set([file.location]));
  draft.exclusive.add(name);
  draft.tables.set(name, { ...(await draft.neededTable(name)), isCompacted: true, forgetsPast: true });
}

/** Leaves each table with one snapshot, whose files have only its rows. Gives those for which it could not. */
export async function purgeTables(upkeep: Upkeep): Promise<string[]> {
  const { writer, transactions } = upkeep;
  const own = [...(await writer.catalog.pointers()).tables].filter(([, location]) => isAtHome(writer.home, location));
  const left: string[] = [];
  for (const [name, { metadata }] of await writer.catalog.loadAll(own)) {
    let tries = 0;
    while (tries < MOST_TRIES && !(await transactions.tryOnce((draft) => purgeTable(upkeep, draft, name)))) tries++;
    const shown = `the lake's table ${partsOf(name).join(".")}`;
    if (tries === MOST_TRIES) left.push(`the old files of ${shown}, as another command kept writing to it`);
    if (Object.keys(metadata.refs ?? {}).some((ref) => ref !== "main")) left.push(`the tags and branches of ${shown}`);
  }
  return left;
}
