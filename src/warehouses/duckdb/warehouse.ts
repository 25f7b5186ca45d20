import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { cached } from "../../collections.ts";
import { realPath, statFile } from "../../ingest/stores/local.ts";
import { isProcessAlive, scratchPath } from "../../scratch.ts";
import type { Environment, Warehouse, WarehouseOptions, WarehousePlace } from "../warehouse.ts";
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

function environmentsFolderOf(path: string): string {
  return `${path}.envs`;
}

/** `base` is the path of the warehouse that it overlays. */
function environmentAt(base: string, name: string | undefined, options: WarehouseOptions): Environment {
  const path = realPath(
    name === undefined ? scratchPath(".duckdb") : join(environmentsFolderOf(base), `${name}.duckdb`),
  );
  // A handle of its own keeps the base's file known to this process for as long as it lasts.
  const beneath = openDuckWarehouse(base, options);
  const own = openDuckWarehouse(path, options, files.get(base)?.file);
  const remove = (): void => {
    for (const each of [logPathOf(path), path, `${path}.wait`]) rmSync(each, { force: true });
  };
  return {
    ...own,
    place: name === undefined ? beneath.place : own.place,
    environment: beneath.environment,
    environments: beneath.environments,
    async copy(): Promise<Environment> {
      const other = environmentAt(base, undefined, options);
      await files.get(path)?.file.copyTo(other.label);
      return other;
    },
    // Under the lock, so that it is not removed from beneath a command that is writing to it.
    drop: () => own.use({ write: true }, async () => remove()),
    async close(): Promise<void> {
      await own.close();
      await beneath.close();
      if (name === undefined) remove();
    },
  };
}

export function openDuckWarehouse(given: string, options: WarehouseOptions, base?: DuckFile): Warehouse {
  const path = realPath(given);
  const shared = cached(files, path, () => ({ file: new DuckFile(path, base), owners: new Set<string>() }));
  const owner = `${process.pid}:${birthOf(process.pid)}:${randomBytes(4).toString("hex")}`;
  shared.owners.add(owner);
  const isAlive = (other: string): boolean => {
    const [id, birth] = other.split(":");
    const pid = Number(id);
    if (pid === process.pid) return other !== owner && shared.owners.has(other);
    return pid > 0 && isProcessAlive(pid) && birthOf(pid) === birth;
  };
  return {
    label: given,
    async place(): Promise<WarehousePlace> {
      const stats = statSync(path, { throwIfNoEntry: false });
      return { isFile: true, address: path, host: hostname(), instance: stats && `${stats.ino} ${stats.birthtimeMs}` };
    },
    isServer: false,
    owner,
    use: (access, action) => shared.file.use(access, options, action),
    purge: (signal) => shared.file.rewrite(options, signal).then(() => ({ left: [], outside: [] })),
    stamp: () => [path, logPathOf(path)].map((each) => statFile(each)?.stamp).join(),
    writeTablesTo: (to, tables, signal) =>
      shared.file.use({ write: false, signal }, options, (connection) => writeTablesTo(connection, to, tables)),
    liveOwners: async (_, owners) => new Set(owners.filter(isAlive)),
    environment: (name) => environmentAt(path, name, options),
    environments: async () =>
      (existsSync(environmentsFolderOf(path)) ? readdirSync(environmentsFolderOf(path)) : []).flatMap(
        (each) => /^(\w+)\.duckdb$/.exec(each)?.[1] ?? [],
      ),
    async close(): Promise<void> {
      if (!shared.owners.delete(owner) || shared.owners.size > 0) return;
      await shared.file.close();
      if (shared.owners.size === 0) files.delete(path);
    },
  };
}
