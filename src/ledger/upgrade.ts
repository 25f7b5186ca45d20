import type { Ledger } from "./ledger.ts";
import type { StepId } from "./step-id.ts";

/** A step's definition by both its hashes. */
export interface DefinitionHashes {
  readonly id: StepId;
  readonly definition: string;
  readonly format1Definition: string;
}

/**
 * Format 1 hashed definitions in another way. This gives their present hash to the entries that an unchanged step built,
 * in memory alone, and says which steps it changed, so that the next write can store them.
 */
export function renameFormat1Definitions(ledger: Ledger, steps: readonly DefinitionHashes[]): StepId[] {
  return steps.flatMap(({ id: live, definition, format1Definition }) =>
    [live, live.rebuild].filter((id) => {
      const record = ledger.records.get(id);
      const { [format1Definition]: subscription, ...others } = record?.subscriptions ?? {};
      if (record === undefined || subscription === undefined) return false;
      ledger.records.set(id, { ...record, subscriptions: { [definition]: subscription, ...others } });
      for (const entry of ledger.entriesOf(id).values()) {
        if (entry.built?.definition === format1Definition)
          ledger.put(id, { ...entry, built: { ...entry.built, definition } });
      }
      return true;
    }),
  );
}
