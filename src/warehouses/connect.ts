import { resolve } from "node:path";
import { refusal } from "../errors.ts";
import { clip } from "../text.ts";
import type { Warehouse, WarehouseOptions } from "./warehouse.ts";

export function isPostgres(location: string): boolean {
  return /^postgres(ql)?:\/\//.test(location);
}

/** Any other way to name a database would be taken for a file's name, password and all. */
export function refuseOtherAddress(location: string): void {
  const isKeywords = /(^|[\s;])(host(addr)?|port|dbname|user|password|service|server|database)\s*=[^/]*([\s;]|$)/i.test(
    location,
  );
  const scheme = /^\s*["']?([\w+.:-]+:\/\/|postgres(ql)?:)/i.exec(location)?.[0];
  if (!isPostgres(location) && (isKeywords || scheme !== undefined))
    throw refusal(
      "bad_warehouse",
      `${scheme === undefined ? "A list of keywords" : `${scheme}…`} is neither a DuckDB file nor a postgres:// URL.`,
      "Write a database's address as postgres://user:password@host:port/database.",
    );
}

/** A `--lake` as Iceberg's metadata has it. Its readers decode no URL, so a path is written as it is. */
export function lakeUrl(given: string, warehouse: string): string {
  if (!isPostgres(warehouse))
    throw refusal(
      "bad_lake",
      "A lake keeps its catalog and its ledger in PostgreSQL, and the warehouse is a DuckDB file.",
      "Give --warehouse postgres://… too, or leave out --lake (and DAYBOOK_LAKE).",
    );
  const path = given.replace(/^file:\/\//, "");
  const url = (/^[\w+]+:\//.test(path) ? path : `file://${resolve(path)}`).replace(/\/+$/, "");
  if (
    given !== "" &&
    /^(s3:\/\/[\w.-]+|file:\/\/(?=\/))(\/(?!\.\.?(\/|$))[^/?#%*\\\p{Cc}]+)*$/u.test(url) &&
    url.length <= 500
  )
    return url;
  throw refusal(
    "bad_lake",
    `"${clip(given.replace(/\/\/[^/]*@/, "//"), 100)}" cannot be a lake's place.`,
    "Give s3://bucket/prefix or a folder, of up to 500 characters, with none of ? # % * or \\ in it.",
  );
}

/** Loads only the engine that is asked for. Nothing is opened until the first use. */
export async function warehouseAt(location: string, options: WarehouseOptions): Promise<Warehouse> {
  if (isPostgres(location)) return (await import("./postgres/warehouse.ts")).openPostgresWarehouse(location, options);
  return (await import("./duckdb/warehouse.ts")).openDuckWarehouse(location, options);
}
