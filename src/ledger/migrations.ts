import type { LedgerConnection } from "./connection.ts";
import { LEDGER_FORMAT, LEDGER_TABLES } from "./format.ts";
import type { Ledger } from "./ledger.ts";
import { createSamples } from "./samples.ts";
import { StepId } from "./step-id.ts";

/** A step's definition by each of its hashes. */
export interface DefinitionHashes {
  readonly id: StepId;
  readonly definition: string;
  readonly formerDefinitions: () => readonly string[];
  readonly reads: readonly { readonly from: StepId }[];
}

function rehash(ledger: Ledger, id: StepId, former: string, definition: string): boolean {
  const record = ledger.records.get(id);
  const { [former]: subscription, ...others } = record?.subscriptions ?? {};
  if (record === undefined || subscription === undefined || former === definition) return false;
  ledger.records.set(id, { ...record, subscriptions: { [definition]: subscription, ...others } });
  for (const entry of ledger.entriesOf(id).values())
    if (entry.built?.definition === former) ledger.put(id, { ...entry, built: { ...entry.built, definition } });
  return true;
}

/**
 * Older formats hashed definitions in other ways, and a rename changes the hash of each reader. This gives their present hash to the
 * entries that an unchanged step built, in memory alone, and says which steps it changed, so that the next write can store them.
 */
export function rehashDefinitions(ledger: Ledger, steps: readonly DefinitionHashes[]): StepId[] {
  return steps.flatMap(({ id: live, definition, formerDefinitions, reads }) =>
    [live, live.rebuild].filter((id) => {
      // Until the rename is really made, the old definition reads another table.
      const hasFollowed = (former: string): boolean | undefined =>
        ledger.records
          .get(id)
          ?.subscriptions[former]?.reads.every(
            ({ pipeline = id.pipeline, step, isIndirect }) =>
              isIndirect || reads.some(({ from }) => from.live === StepId.of(pipeline, step)),
          );
      const hasOthers = Object.keys(ledger.record(id)?.subscriptions ?? {}).some((each) => each !== definition);
      const formers = hasOthers ? formerDefinitions().filter(hasFollowed) : [];
      return formers.map((former) => rehash(ledger, id, former, definition)).includes(true);
    }),
  );
}

export async function isOlderFormat(connection: LedgerConnection): Promise<boolean> {
  const [row] = await connection.ledger.rows<{ version: number }>(
    `select version from ${connection.ledgerSchema}.format`,
  );
  return (row?.version ?? LEDGER_FORMAT) < LEDGER_FORMAT;
}

/**
 * To this format, inside the transaction of the first write. Later formats only add fields, compacted ranges and a table, so no row is converted here:
 * definitions are rehashed as their pipelines are loaded, and old digests give way as intervals are redone.
 */
export async function migrate(connection: LedgerConnection): Promise<void> {
  const {
    ledger: { dialect },
    ledgerSchema,
  } = connection;
  const statements = LEDGER_TABLES.flatMap((table) => dialect.readyForChanges(`${ledgerSchema}.${table}`));
  await connection.ledger.run(
    [createSamples(ledgerSchema), ...statements, `update ${ledgerSchema}.format set version = ${LEDGER_FORMAT}`].join(
      ";\n",
    ),
  );
}
