import { refusal } from "../errors.ts";
import { redact } from "../secrets.ts";
import type { Warehouse, WarehouseOptions } from "./warehouse.ts";

export function isPostgres(location: string): boolean {
  return /^postgres(ql)?:\/\//.test(location);
}

/** Loads only the engine that is asked for. Nothing is opened until the first use. */
export async function warehouseAt(location: string, options: WarehouseOptions): Promise<Warehouse> {
  if (isPostgres(location)) return (await import("./postgres/warehouse.ts")).openPostgresWarehouse(location);
  if (/^\w+:\/\//.test(location))
    throw refusal("bad_warehouse", `${redact(location)} is neither a DuckDB file nor a postgres:// URL.`);
  return (await import("./duckdb/warehouse.ts")).openDuckWarehouse(location, options);
}
