// The search that ends an erasure. It goes by what is there, and not by what was meant to be removed.

import { cached } from "../../collections.ts";
import { orphanIds } from "../../engine/report/orphans.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import { allRecords } from "../../ledger/cache.ts";
import type { Identifier } from "../../lifecycle/erased-list.ts";
import { shownFrom } from "../../lifecycle/place.ts";
import { Search, type Traces } from "../../lifecycle/search.ts";
import { withAncestors } from "../../project/graph.ts";
import { isWhole, type Personal, type Pipeline, type Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { withLocalCopy } from "../../sources/listing.ts";
import { wordsIn } from "../../sql/facts.ts";
import { designsOf } from "../../tables/ddl.ts";
import { catalogName } from "../../tables/names.ts";
import { listSome } from "../../text.ts";
import type { Workspace } from "../workspace.ts";
import { isReached, savedFilesOf } from "./saved-files.ts";
import { inSealed } from "./sealed.ts";

async function inTables(
  { warehouse, deployments }: Workspace,
  { strict, loose, strictFor }: { strict: Search; loose: Search; strictFor: (step: Step) => Search },
  signal: AbortSignal | undefined,
): Promise<string[]> {
  return warehouse.use({ write: false, signal }, async (connection) => {
    const found: string[] = [];
    const catalog = await connection.catalog.tables();
    for (const [id, record] of await allRecords(connection))
      for (const [role, design] of Object.entries(designsOf(connection, id, record))) {
        if (design === undefined || design.select !== undefined || !catalog.has(catalogName(design.table))) continue;
        const steps = deployments.find(({ pipeline }) => pipeline.name === id.pipeline)?.pipeline.steps;
        const step = steps?.get(id.name);
        const search =
          (steps !== undefined && step === undefined) || step?.isHighWaterMark
            ? loose
            : step
              ? strictFor(step)
              : strict;
        if (search.isEmpty || !(await search.isInTable(connection, design.table, design.columns))) continue;
        const fix =
          step === undefined
            ? "whose step is not in the file. Put that back, or `daybook drop` it with --copies"
            : step.isHighWaterMark
              ? "which goes by a high-water mark, and needs --rebuild"
              : role === "rejects"
                ? "where its `personal` does not find them"
                : step.personal || step.source || isWhole(step)
                  ? "which needs a `personal` that finds them, here or in its source, unless others' rows only mention them"
                  : "which needs a `personal` of its own if it is sealed";
        found.push(`the table ${catalogName(design.table)} of "${id.name}", ${fix}`);
      }
    for (const [table, column] of strict.isEmpty
      ? []
      : [
          ["samples", "texts"],
          ["attempts", "attempt"],
          ["notes", "value"],
          ["intervals", "entry"],
        ]) {
      const rows = await connection.ledger.rows<{ text: string }>(
        `select ${column} as text from ${connection.ledgerSchema}.${table}`,
      );
      if (rows.some(({ text }) => strict.isIn(text))) found.push(`the ledger's table ${table}`);
    }
    return found;
  });
}

/** A step that blanks one kind of identifier and not another means that one to stay, as a customer's number does on their orders. */
function keepsOnPurpose(personal: Personal | undefined, kind: string): boolean {
  const { identifiers = [], blank = [] } = personal ?? {};
  const isBlanked = ({ sql }: { sql: string }): boolean => blank.some((name) => wordsIn(sql).has(name.toLowerCase()));
  return identifiers.some(isBlanked) && identifiers.some((each) => each.kind === kind && !isBlanked(each));
}

/** The places that still have one of the identifiers. Where the erasure has not been, even a number counts. */
export async function tracesOf(
  workspace: Workspace,
  snapshots: readonly LiveSnapshot[],
  people: readonly Identifier[],
  unread: readonly string[],
  signal: AbortSignal | undefined,
): Promise<Traces> {
  const values = people.map(({ value }) => value);
  const steps = workspace.pipelines.flatMap((each) => [...each.steps.values()]);
  const known = new Map<string, Search>();
  const searchPast = (keepers: readonly Step[]): Search => {
    const kinds = [...new Set(people.map(({ kind }) => kind))].filter(
      (kind) => !keepers.some(({ personal }) => keepsOnPurpose(personal, kind)),
    );
    return cached(
      known,
      String(kinds),
      () => new Search(people.flatMap(({ kind, value }) => (kinds.includes(kind) ? value : []))),
    );
  };
  const searches = {
    strict: searchPast(steps),
    // What one step keeps on purpose may stand only there and in its readers.
    strictFor: (step: Step): Search => searchPast([...withAncestors(workspace.pipelines[0], [step])]),
    loose: new Search(values, true),
  };
  const found = await inTables(workspace, searches, signal);
  const files = new Map<string, string | undefined>();
  const unsure = steps
    .filter((step) => step.isHighWaterMark && isReached(step.pipeline as Pipeline, step))
    .map(({ name }) => `"${name}", which needs --rebuild`);
  const unvouched: string[] = [];
  for (const snapshot of snapshots) {
    const sealed = await inSealed(snapshot, people, signal);
    found.push(...sealed.left);
    unsure.push(
      ...sealed.unsure,
      ...orphanIds(snapshot.pipeline, snapshot.ledger).map(({ name }) => `"${name}", which has left the file`),
    );
    for (const [location, why] of await savedFilesOf(snapshot)) files.set(location, why ?? files.get(location));
  }
  for (const location of unread) files.set(location, "does not load");
  for (const [location, why] of files) {
    signal?.throwIfAborted();
    const search = why === undefined ? searches.strict : searches.loose;
    if (search.isEmpty || (await (await storeOf(location)).stat(location)) === undefined) continue;
    const isThere = await withLocalCopy({ location }, (path) =>
      Scratch.during((scratch) => search.isInFile(path, scratch)),
    ).catch(() => undefined);
    if (isThere === false && why !== undefined) unvouched.push(shownFrom(workspace.pipelines[0], location));
    const reason = isThere ? why : "cannot be read";
    if (isThere !== false)
      found.push(
        `the file ${shownFrom(workspace.pipelines[0], location)}${reason ? `, which ${reason}. Remove it, or take the person out of it` : ""}`,
      );
  }
  const own = new Set(workspace.pipelines.map(({ name }) => name));
  const records = await workspace.warehouse.use({ write: false, signal }, allRecords);
  for (const name of new Set(records.map(([id]) => id.pipeline)))
    if (!own.has(name)) unsure.push(`the pipeline "${name}", which is not in this file`);
  return { left: found, unsure: [...unsure, ...(unvouched.length > 0 ? [listSome(unvouched, 5)] : [])] };
}
