// Where a lake is. The database records the folder, and the folder the database, so that neither is used with another by mistake.

import { writeFile } from "node:fs/promises";
import type { Session } from "../../drivers/postgres/session.ts";
import { codeOf, explain, FatalError } from "../../errors.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import { realPath } from "../../ingest/stores/local.ts";
import type { LedgerConnection } from "../../ledger/connection.ts";
import { LEDGER_SCHEMA, unusable } from "../../ledger/format.ts";
import { quoteText } from "../../sql/text.ts";
import { LAKE_SCHEMA, LOCKS } from "../postgres/names.ts";
import { isSameDatabase, type WarehousePlace } from "../warehouse.ts";
import { createCatalog } from "./catalog-tables.ts";
import { CREATE_FILE_RECORDS } from "./file-records.ts";
import { inStore, readLakeFile } from "./storage.ts";

const MARKER = "daybook-lake.json";

export interface LakePlace {
  /** A URL, with no slash at its end. */
  readonly root: string;
  /** The schema that has the catalog's tables. */
  readonly schema: string;
}

export interface Database {
  readonly session: Session;
  readonly label: string;
  /** Where a table with no schema goes, which is where other engines look for the catalog. */
  readonly schema: string;
  place(): Promise<WarehousePlace>;
  /** The `--lake` that was given, as a URL. */
  readonly asked: string | undefined;
  readonly adopt: boolean;
}

function outOfReach(root: string, error: unknown): FatalError {
  return new FatalError({
    code: "warehouse_unreachable",
    message: `The lake at ${inStore(root)} cannot be used: ${explain(error)}`,
    hint: root.startsWith("s3:")
      ? "The bucket must exist."
      : "Every machine needs the folder at that path, and may write to it.",
  });
}

/** The database that a folder is the lake of, if it is one. */
function ownerOf(root: string): Promise<WarehousePlace | undefined> {
  return readLakeFile(`${root}/${MARKER}`).then(
    (bytes) => JSON.parse(String(bytes)).database,
    (error: unknown) => (codeOf(error) === "lost_file" ? undefined : Promise.reject(outOfReach(root, error))),
  );
}

/** A copy of the database would remove files that the other's tables still have. */
async function claimFolder(database: Database, root: string, owner: WarehousePlace | undefined): Promise<void> {
  const [{ label, adopt }, place] = [database, await database.place()];
  if (owner !== undefined && isSameDatabase(owner, place)) return;
  if (owner !== undefined && !adopt)
    throw unusable(
      `The lake at ${inStore(root)}`,
      `belongs to ${owner.address}, and not to ${label}`,
      "Give each database a --lake of its own. If this one was restored from the other, and takes its place, pass --adopt once.",
    );
  const [store, marker, text] = [
    await storeOf(root),
    inStore(`${root}/${MARKER}`),
    JSON.stringify({ database: place }),
  ];
  const isMarked = await (owner === undefined
    ? store.create(marker, text)
    : store.publish(marker, (path) => writeFile(path, text).then(() => true))
  ).catch((error: unknown) => Promise.reject(outOfReach(root, error)));
  if (!isMarked) await claimFolder(database, root, await ownerOf(root));
}

async function recordedPlace(session: Session): Promise<LakePlace | "no lake" | undefined> {
  const found = await session.rows<{ name: string }>(
    `select nspname as name from pg_namespace where nspname = '${LAKE_SCHEMA}' or nspname ~ '^(\\w+__)?${LEDGER_SCHEMA}$'`,
  );
  if (!found.some(({ name }) => name === LAKE_SCHEMA)) return found.length > 0 ? "no lake" : undefined;
  return (await session.rows<LakePlace>(`select root, catalog_schema as schema from ${LAKE_SCHEMA}.place`))[0];
}

/** The folder comes first, so that a place which cannot be used is never recorded. */
export async function createLake(database: Database, postgres: LedgerConnection, root: string): Promise<void> {
  const { session, schema } = database;
  const owner = await ownerOf(root);
  // Even with --adopt, since a database that has no catalog has no use for another's files.
  if (owner !== undefined && !isSameDatabase(owner, await database.place()))
    throw unusable(
      `The lake at ${inStore(root)}`,
      `belongs to ${owner.address}, and not to ${database.label}`,
      "Give each database a --lake of its own.",
    );
  await claimFolder({ ...database, adopt: false }, root, owner);
  await postgres.transaction(async () => {
    await session.run(`select pg_advisory_xact_lock(${LOCKS}, 0)`);
    if ((await recordedPlace(session)) !== undefined) return;
    await session.run(
      `create schema ${LAKE_SCHEMA};
       create table ${LAKE_SCHEMA}.place (root text not null, catalog_schema text not null);
       insert into ${LAKE_SCHEMA}.place values (${quoteText(root)}, ${quoteText(schema)});
       ${createCatalog(schema)}; ${CREATE_FILE_RECORDS}`,
    );
  });
}

/** Absent for a database that has nothing of Daybook's yet. */
export async function findLake(database: Database, write: boolean): Promise<LakePlace | undefined> {
  const { session, label, asked } = database;
  const place = await recordedPlace(session);
  if (place === "no lake")
    throw unusable(
      label,
      "has its tables in PostgreSQL itself, and cannot become a lake",
      "Leave out --lake, or name a new database.",
    );
  if (place === undefined) return undefined;
  const resolved = (root: string): string => (root.startsWith("file:") ? realPath(inStore(root)) : root);
  if (asked !== undefined && resolved(asked) !== resolved(place.root))
    throw unusable(
      label,
      `is the catalog of the lake at ${inStore(place.root)}, and not of ${inStore(asked)}`,
      "Give that as --lake, or leave it out.",
    );
  const owner = await ownerOf(place.root);
  if (owner === undefined && !database.adopt)
    throw unusable(
      `The lake at ${inStore(place.root)}`,
      `is not there: it has no ${MARKER}`,
      "Mount the folder, or check AWS_ENDPOINT_URL. If only that file is lost, pass --adopt once.",
    );
  if (write) await claimFolder(database, place.root, owner);
  return place;
}
