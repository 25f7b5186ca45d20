// The folders in which a step's input is saved by its name, and what becomes of them when the name changes or goes.

import { existsSync, mkdirSync, readdirSync, renameSync, rmdirSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { shortHash } from "../../hash.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import type { PipelineSettings, Step } from "../../project/step.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import { addressFrom } from "./identity.ts";

type Named = Pick<PipelineSettings, "dir" | "name">;

/** Where a warehouse that is not the owner keeps what it fetches for a step. */
export async function sandboxFolderOf({ dir, name }: Named, step: string, warehouse: Warehouse): Promise<string> {
  const place = await warehouse.place();
  const id = shortHash((place.isFile ? undefined : place.instance) ?? addressFrom(dir, place)).slice(0, 8);
  return join(dir, ".daybook/sandboxes", id, name, step);
}

/** The same for a step, which may not have left its earlier name's yet. */
export async function sandboxOf({ pipeline, name, options: { was } }: Step, warehouse: Warehouse): Promise<string> {
  const old = was && (await sandboxFolderOf(pipeline, was, warehouse));
  return old && existsSync(old) ? old : sandboxFolderOf(pipeline, name, warehouse);
}

function asideName(folder: string, why: string): string {
  return `${folder}.${why}-${new Date().toISOString().replace(/[-:.]/g, "")}`;
}

/** Gives a folder a name that no step can have, and gives that. */
export function setAside(folder: string, why: "dropped" | "replaced"): string {
  const to = asideName(folder, why);
  renameSync(folder, to);
  return to;
}

/** What the new name has saved already gives way, and is kept aside. */
export function moveFolder(from: string, to: string): void {
  if (!existsSync(from)) return;
  const aside = asideName(to, "replaced");
  mkdirSync(to, { recursive: true });
  for (const name of readdirSync(from)) {
    if (existsSync(join(to, name))) {
      mkdirSync(aside, { recursive: true });
      renameSync(join(to, name), join(aside, name));
    }
    renameSync(join(from, name), join(to, name));
  }
  rmdirSync(from);
}

export async function copyInto(location: string, from: string): Promise<void> {
  await (await storeOf(location)).publish(location, (path) => copyFile(from, path));
}
