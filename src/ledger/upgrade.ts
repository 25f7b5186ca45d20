import type { Ledger } from "./ledger.ts";
import { StepId } from "./step-id.ts";

/** A step's definition by each of its hashes. */
export interface DefinitionHashes {
  readonly id: StepId;
  readonly definition: string;
  readonly format1Definition: string;
  readonly formerDefinitions: readonly string[];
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
 * Format 1 hashed definitions in another way, and a rename changes the hash of each reader. This gives their present hash to the
 * entries that an unchanged step built, in memory alone, and says which steps it changed, so that the next write can store them.
 */
export function rehashDefinitions(ledger: Ledger, steps: readonly DefinitionHashes[]): StepId[] {
  return steps.flatMap(({ id: live, definition, format1Definition, formerDefinitions, reads }) =>
    [live, live.rebuild].filter((id) => {
      // Until the rename is really made, the old definition reads another table.
      const hasFollowed = (former: string): boolean | undefined =>
        ledger.records
          .get(id)
          ?.subscriptions[former]?.reads.every(
            ({ pipeline = id.pipeline, step, isIndirect }) =>
              isIndirect || reads.some(({ from }) => from.live === StepId.of(pipeline, step)),
          );
      const formers = [format1Definition, ...formerDefinitions.filter(hasFollowed)];
      return formers.map((former) => rehash(ledger, id, former, definition)).includes(true);
    }),
  );
}
