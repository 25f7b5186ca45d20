// A database has one ledger, whatever a role's search path. One that led to another schema would record its tables as production's.

import type { LedgerConnection } from "../../ledger/connection.ts";
import { unusable } from "../../ledger/format.ts";
import { isOlderFormat } from "../../ledger/migrations.ts";
import { quoteText } from "../../sql/text.ts";

/** No pipeline has this name. */
const OF_LEDGER = "pipeline = '' and name = 'default schema'";

/** For a write. Says whether the ledger now has the schema on record. */
export async function demandDefaultSchema(
  connection: LedgerConnection,
  label: string,
  schema: string,
  adopts: boolean,
): Promise<boolean> {
  const { ledger, ledgerSchema } = connection;
  if (await isOlderFormat(connection)) return false;
  const [recorded] = await ledger.rows<{ value: string }>(`select value from ${ledgerSchema}.notes where ${OF_LEDGER}`);
  if (recorded?.value === schema) return true;
  if (recorded !== undefined && !adopts)
    throw unusable(
      label,
      `keeps its tables in the schema ${recorded.value}, and this connection's default is ${schema}`,
      `Put ${recorded.value} first in its search_path. To develop beside production, pass --env. If the tables have moved, pass --adopt once.`,
    );
  await ledger.run(
    `delete from ${ledgerSchema}.notes where ${OF_LEDGER}; insert into ${ledgerSchema}.notes values ('', 'default schema', ${quoteText(schema)})`,
  );
  return true;
}
