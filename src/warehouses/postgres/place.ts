import { hostname } from "node:os";
import type { Session } from "../../drivers/postgres/session.ts";
import { settingsOf } from "../../drivers/postgres/settings.ts";
import type { WarehousePlace } from "../warehouse.ts";

/** A restored backup keeps its cluster's identifier, but is on another timeline or port. */
const INSTANCE = `select concat_ws(' ', system_identifier, timeline_id, current_setting('port'), current_database()) as id
  from pg_control_system(), pg_control_checkpoint()`;

/** An environment that has a name is a place of its own. */
export async function placeOfDatabase(session: Session, url: string, environment?: string): Promise<WarehousePlace> {
  const settings = settingsOf(url);
  const host = settings.get("host") ?? "localhost";
  // Some services keep these functions from their users.
  const [found] = await session.rows<{ id: string }>(INSTANCE).catch(() => []);
  const within = environment === undefined ? "" : ` --env ${environment}`;
  return {
    isFile: false,
    address: `${host}:${settings.get("port") ?? 5432}/${settings.get("dbname")}${within}`,
    host: /^(localhost$|127\.|::1$|\/)/.test(host) ? hostname() : undefined,
    instance: found && found.id + within,
  };
}
