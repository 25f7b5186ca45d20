// The search that ends an erasure. It goes by what is there, and not by what was meant to be removed.

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { locationOf, recordFolderOf } from "../../ingest/locations.ts";
import { isRemote, storeOf } from "../../ingest/stores/choose.ts";
import { allRecords } from "../../ledger/cache.ts";
import { recordsFolderOf, shownFrom } from "../../lifecycle/place.ts";
import type { Search } from "../../lifecycle/search.ts";
import { isWhole } from "../../project/step.ts";
import { escapeGlob } from "../../project/template/escape.ts";
import { locateExport } from "../../proof/audit/exports.ts";
import { Scratch } from "../../scratch.ts";
import { withLocalCopy } from "../../sources/listing.ts";
import { designsOf } from "../../tables/ddl.ts";
import { catalogName } from "../../tables/names.ts";
import type { Workspace } from "../workspace.ts";

async function inTables(
  { warehouse, deployments }: Workspace,
  search: Search,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  return warehouse.use({ write: false, signal }, async (connection) => {
    const found: string[] = [];
    const catalog = await connection.catalog.tables();
    for (const [id, record] of await allRecords(connection))
      for (const [role, design] of Object.entries(designsOf(connection, id, record))) {
        if (design === undefined || design.select !== undefined || !catalog.has(catalogName(design.table))) continue;
        if (!(await search.isInTable(connection, design.table, design.columns))) continue;
        const step = deployments.find(({ pipeline }) => pipeline.name === id.pipeline)?.pipeline.steps.get(id.name);
        const fix =
          step === undefined
            ? "whose step is not in the file"
            : role === "rejects"
              ? "where its `personal` does not find them"
              : step.personal || step.source || isWhole(step)
                ? "which needs a `personal` that finds them, here or in its source"
                : "which needs a `personal` of its own if it is sealed";
        found.push(`the table ${catalogName(design.table)} of "${id.name}", ${fix}`);
      }
    for (const [table, column] of [
      ["samples", "texts"],
      ["attempts", "attempt"],
      ["notes", "value"],
      ["intervals", "entry"],
    ]) {
      const rows = await connection.ledger.rows<{ text: string }>(
        `select ${column} as text from ${connection.ledgerSchema}.${table}`,
      );
      if (rows.some(({ text }) => search.isIn(text))) found.push(`the ledger's table ${table}`);
    }
    return found;
  });
}

async function filesUnder(folder: string): Promise<string[]> {
  if (isRemote(folder))
    return (await (await storeOf(folder)).match(`${escapeGlob(folder)}/**`, new Map())).map(({ location }) => location);
  return (existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : []).map((name) =>
    join(folder, name),
  );
}

/** Every file that Daybook has written for a pipeline, wherever it is. */
async function filesOfPipeline(snapshot: LiveSnapshot): Promise<string[]> {
  const { pipeline, ledger } = snapshot;
  const lists = [await filesUnder(join(pipeline.dir, ".daybook")), await filesUnder(recordsFolderOf(pipeline))];
  for (const step of pipeline.steps.values()) {
    if (step.templates.record !== undefined)
      for (const name of ["chain", "arrivals", "sent"])
        lists.push(await filesUnder(locationOf(recordFolderOf(step, name))));
    if (step.extracts !== undefined) {
      await snapshot.finder.listAll(undefined, [step]);
      lists.push(
        [...(snapshot.inputs.get(step.id)?.values() ?? [])].flatMap(({ files }) =>
          files.map(({ location }) => location),
        ),
      );
    }
    if (step.output === "file")
      lists.push(
        ledger
          .entriesOf(step.id)
          .values()
          .flatMap((entry) => locateExport(step, entry) ?? []),
      );
  }
  return lists.flat();
}

/** The places that still have one of the identifiers. */
export async function tracesOf(
  workspace: Workspace,
  snapshots: readonly LiveSnapshot[],
  search: Search,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  if (search.isEmpty) return [];
  const found = await inTables(workspace, search, signal);
  const locations = new Set<string>();
  for (const snapshot of snapshots) for (const location of await filesOfPipeline(snapshot)) locations.add(location);
  for (const location of locations) {
    signal?.throwIfAborted();
    if ((await (await storeOf(location)).stat(location)) === undefined) continue;
    const name = shownFrom(workspace.pipelines[0], location);
    const isThere = await withLocalCopy({ location }, (path) =>
      Scratch.during((scratch) => search.isInFile(path, scratch)),
    ).catch(() => undefined);
    if (isThere !== false) found.push(`the file ${name}${isThere ? "" : ", which cannot be read"}`);
  }
  return found;
}
