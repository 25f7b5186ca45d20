import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sandbox } from "../support/sandbox.ts";

/** A file that real dbt made of the project in ferry/. See make.mjs. */
export const made = (path) => readFileSync(join(import.meta.dirname, "made", path), "utf8");

/** A sandbox with the project in its folder `ferry`. `edit` may change the manifest. */
export async function ferry({ engine = "duckdb", after = "full-refresh", edit = () => {} } = {}) {
  const box = await sandbox(engine);
  cpSync(join(import.meta.dirname, "ferry"), box.path("ferry"), { recursive: true });
  const manifest = JSON.parse(made(`${engine}/${after}.json`));
  edit(manifest);
  box.write({ "ferry/target/manifest.json": JSON.stringify(manifest) });
  return box;
}
