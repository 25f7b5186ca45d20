import type { StepId } from "../ledger/step-id.ts";
import { demandList } from "../lifecycle/erased-list.ts";
import { FOLLOWED, LifecycleRecord } from "../lifecycle/record.ts";
import { hasSealedRows } from "../plan/fates.ts";
import type { Deployment } from "../tables/deployment.ts";

/** A checkout seldom has production's records. Without them, a step of its own would load erased people, or redo a sealed interval. */
export async function demandRecordsOf({ pipeline, store }: Deployment, own: ReadonlySet<StepId>): Promise<void> {
  for (const step of [...pipeline.graph.values()].filter(({ id }) => own.has(id))) {
    const { ledger } = store.cache.pipeline(step.id.pipeline);
    const record = ledger.record(step.id);
    if (step.personal !== undefined || record?.erasedBy !== undefined) await demandList(step.pipeline, ledger);
    if (ledger.note(FOLLOWED) === undefined) continue;
    if (record?.expiry !== undefined || hasSealedRows(ledger, step.id))
      await (await LifecycleRecord.of(step.pipeline)).demandWhole(ledger);
  }
}
