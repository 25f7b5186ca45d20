import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { NOW, sandbox, values } from "../support/sandbox.ts";

/** What make.mjs stored in a folder here. */
export function stored(folder) {
  const unzip = (name) => gunzipSync(readFileSync(join(import.meta.dirname, folder, `${name}.gz`)));
  async function restore(engine) {
    const box = await sandbox(engine);
    cpSync(join(import.meta.dirname, folder, "project"), box.dir, { recursive: true });
    // Before format 3, both warehouses shared the files in project/.
    if (existsSync(join(import.meta.dirname, folder, `files.${engine}.json.gz`)))
      for (const [name, bytes] of JSON.parse(unzip(`files.${engine}.json`)))
        box.write({ [name]: Buffer.from(bytes, "latin1") });
    if (engine === "duckdb") writeFileSync(box.warehouse, unzip("warehouse.duckdb"));
    else await box.byHand(unzip("warehouse.sql").toString());
    return { box, open: (options) => box.openSource(box.path("pipeline.ts"), { now: NOW, ...options }) };
  }
  return { unzip, restore };
}

export const column = async (daybook, name, table) =>
  (await values(daybook, `select ${name} from ${table} order by _interval_start, 1`)).flat();
