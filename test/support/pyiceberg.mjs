// A lake, seen from outside Daybook.
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { findProgram, sql } from "./processes.mjs";

/** Has an hour pass, as far as the sweeper can tell. */
export const ageGarbage = (warehouse) =>
  sql(warehouse, "update _daybook_lake.files set since = since - interval '61 minutes'");

/** Runs Python with pyiceberg's `catalog` open on a lake, and gives the JSON that it prints. */
export async function pyiceberg(warehouse, code, s3) {
  const properties = {
    uri: warehouse.replace("postgres:", "postgresql+psycopg2:"),
    ...(s3 && {
      "s3.endpoint": s3.AWS_ENDPOINT_URL,
      "s3.region": s3.AWS_REGION,
      "s3.access-key-id": s3.AWS_ACCESS_KEY_ID,
      "s3.secret-access-key": s3.AWS_SECRET_ACCESS_KEY,
    }),
  };
  const opening = `import json\nfrom pyiceberg.catalog.sql import SqlCatalog\ncatalog = SqlCatalog("daybook", **${JSON.stringify(properties)})\n`;
  const python = join(dirname(findProgram("pyiceberg")), "python");
  return JSON.parse((await promisify(execFile)(python, ["-c", opening + code], { maxBuffer: 1e8 })).stdout);
}

/** Every file of every snapshot, by pyiceberg's reading of the metadata. */
export const referencedFiles = (warehouse, s3) =>
  pyiceberg(
    warehouse,
    `
found = set()
for table in (catalog.load_table(name) for space in catalog.list_namespaces() for name in catalog.list_tables(space)):
    found.add(table.metadata_location)
    for snapshot in table.snapshots():
        found.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            found.add(manifest.manifest_path)
            found.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
print(json.dumps(sorted(found)))`,
    s3,
  );
