import { compact, packableRuns } from "../../ledger/compacted.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { transact } from "../../tables/deployment.ts";
import type { Run } from "../run.ts";

/** Packs the entries of the steps that the run wrote to, where enough of them need no more attention. */
export async function packEntries({ snapshot, journal, signal }: Run): Promise<void> {
  const steps = [...journal.written.keys()].filter(
    ({ id, definition }) => packableRuns(snapshot.ledger.entriesOf(id), definition).length > 0,
  );
  const pack = async (transaction: Transaction): Promise<void> => {
    for (const { id, definition } of steps)
      transaction.putCompacted(id, compact(transaction.entriesOf(id), definition));
  };
  if (steps.length > 0) await transact(snapshot.deployment, pack, signal);
}
