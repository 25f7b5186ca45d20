// Whether a warehouse is the one that a record names.

import { existsSync } from "node:fs";
import { relative } from "node:path";
import { isRemote } from "../../ingest/stores/choose.ts";
import { realPath } from "../../ingest/stores/local.ts";
import { isSameDatabase, type WarehousePlace } from "../../warehouses/warehouse.ts";

/** A warehouse, as a record of ownership has it. */
export interface Owner extends WarehousePlace {
  /** For a record in the project's folder: the address as seen from there, which a move or a copy of the folder keeps. */
  readonly near?: string | undefined;
}

function isInside(dir: string, path: string): boolean {
  return path.startsWith(`${realPath(dir)}/`);
}

export function addressFrom(dir: string, { isFile, address }: WarehousePlace): string {
  return isFile && isInside(dir, address) ? relative(realPath(dir), address) : address;
}

/** The warehouse as a record at `location` would name it. */
export function ownerAt(location: string, dir: string, place: WarehousePlace): Owner {
  const isNear = !isRemote(location) && isInside(dir, realPath(location));
  return { ...place, near: isNear ? addressFrom(dir, place) : undefined };
}

/** A copy of a whole project has its own copy of the files in it. With `isShared`, the record is of what no copy has to itself. */
export function isSameOwner(recorded: Owner, own: Owner, isShared: boolean): boolean {
  const isSameInstance = own.instance !== undefined && own.instance === recorded.instance;
  const isNear = own.near !== undefined && own.near === recorded.near;
  if (recorded.address === own.address || !own.isFile) return isSameDatabase(recorded, own) || isNear;
  const hasMoved = !existsSync(recorded.address);
  return isNear ? hasMoved || !isShared : hasMoved && isSameInstance && own.near === undefined;
}
