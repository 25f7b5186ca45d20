import { refusal } from "../errors.ts";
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

/** Loads only the engine that is asked for. Nothing is opened until the first use. */
export async function warehouseAt(location: string, options: WarehouseOptions): Promise<Warehouse> {
  if (isPostgres(location)) return (await import("./postgres/warehouse.ts")).openPostgresWarehouse(location);
  return (await import("./duckdb/warehouse.ts")).openDuckWarehouse(location, options);
}
