import { randomBytes } from "node:crypto";
import { readFileSync, rmSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { cached } from "../../collections.ts";
import { localStore, realPath, statFile } from "../../ingest/stores/local.ts";
import { isProcessAlive, scratchPath } from "../../scratch.ts";
import { quoteText, tokenize } from "../../sql/text.ts";
import type { ScratchWarehouse, Warehouse, WarehouseOptions, WarehousePlace } from "../warehouse.ts";
import { DuckFile, logPathOf } from "./file.ts";
import { writeTablesTo } from "./publish.ts";

/** By real path, since a second instance on the same file would take the lock from the first. */
const files = new Map<string, { readonly file: DuckFile; readonly owners: Set<string> }>();

/** Tells a process from a later one that was given the same id. Empty where the system does not say. */
function birthOf(pid: number): string {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8")
      .replace(/^.*\) /s, "")
      .split(" ");
    return fields[0] === "Z" ? "ended" : (fields[19] ?? "");
  } catch {
    return "";
  }
}

function scratchAt(path: string, real: Warehouse, options: WarehouseOptions): ScratchWarehouse {
  const warehouse = openDuckWarehouse(path, options);
  const copyIn: ScratchWarehouse["copyIn"] = async (tables) => {
    if (tables.length === 0) return;
    await warehouse.use({ write: true }, async () => undefined);
    await files.get(realPath(path))?.file.close();
    const statements = tables.map(([from, to]) => {
      const [schema, name] = [tokenize(to).at(-3)?.text ?? "main", tokenize(to).at(-1)?.text];
      return `create schema if not exists _daybook_scratch.${schema}; create or replace table _daybook_scratch.${schema}.${name} as from ${from}`;
    });
    await real.use({ write: false }, async (connection) => {
      await connection.run(`attach ${quoteText(path)} as _daybook_scratch`);
      await connection.run(statements.join("; ")).finally(() => connection.run("detach _daybook_scratch"));
    });
  };
  return {
    ...warehouse,
    place: real.place,
    sharesDatabase: false,
    copyIn,
    borrow: (table) => copyIn([[table, table]]),
    async keep(dir): Promise<string> {
      const kept = join(dir, "diff.duckdb");
      await localStore.publish(kept, async (to) => {
        await warehouse.use({ write: true }, async () => undefined);
        await files.get(realPath(path))?.file.copyTo(to);
      });
      return `The scratch tables are in ${kept}. Query them with \`daybook query --warehouse\` and that path.`;
    },
    async copy(): Promise<ScratchWarehouse> {
      const to = scratchPath(".duckdb");
      await files.get(realPath(path))?.file.copyTo(to);
      return scratchAt(to, real, options);
    },
    async close(): Promise<void> {
      await warehouse.close();
      for (const ending of ["", ".wal"]) rmSync(path + ending, { force: true });
    },
  };
}

export function openDuckWarehouse(given: string, options: WarehouseOptions): Warehouse {
  const path = realPath(given);
  const shared = cached(files, path, () => ({ file: new DuckFile(path), owners: new Set<string>() }));
  const owner = `${process.pid}:${birthOf(process.pid)}:${randomBytes(4).toString("hex")}`;
  shared.owners.add(owner);
  const isAlive = (other: string): boolean => {
    const [id, birth] = other.split(":");
    const pid = Number(id);
    if (pid === process.pid) return other !== owner && shared.owners.has(other);
    return pid > 0 && isProcessAlive(pid) && birthOf(pid) === birth;
  };
  const warehouse: Warehouse = {
    label: given,
    async place(): Promise<WarehousePlace> {
      const stats = statSync(path, { throwIfNoEntry: false });
      return { isFile: true, address: path, host: hostname(), instance: stats && `${stats.ino} ${stats.birthtimeMs}` };
    },
    isServer: false,
    mayBeAt: () => false,
    owner,
    use: (access, action) => shared.file.use(access, options, action),
    stamp: () => [path, logPathOf(path)].map((each) => statFile(each)?.stamp).join(),
    writeTablesTo: (to, tables, signal) =>
      shared.file.use({ write: false, signal }, options, (connection) => writeTablesTo(connection, to, tables)),
    liveOwners: async (_, owners) => new Set(owners.filter(isAlive)),
    scratch: async () => scratchAt(scratchPath(".duckdb"), warehouse, options),
    async close(): Promise<void> {
      if (!shared.owners.delete(owner) || shared.owners.size > 0) return;
      await shared.file.close();
      if (shared.owners.size === 0) files.delete(path);
    },
  };
  return warehouse;
}
