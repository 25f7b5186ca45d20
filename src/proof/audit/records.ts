import { canBeRedone, describeDrifts, driftOf } from "../../engine/lifecycle/drift.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { codeOf, explain } from "../../errors.ts";
import type { Entry } from "../../ledger/records.ts";
import { demandList } from "../../lifecycle/erased-list.ts";
import { LifecycleRecord } from "../../lifecycle/record.ts";
import { fetchRows } from "../../lifecycle/sealed-rows.ts";
import { hasInput, isDerived, type Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { sourceOf } from "../../sources/source.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Problem } from "./report.ts";

/** Looks for the records that a rebuild would need, and works out afresh how each sealed interval would now differ. */
export async function auditRecords(
  connection: Connection,
  snapshot: LiveSnapshot,
  range: Interval,
  isIntact: (step: Step) => boolean,
): Promise<{ notes: string[]; problems: Problem[] }> {
  const { pipeline, ledger } = snapshot;
  const planner = snapshot.planner();
  const [notes, problems]: [string[], Problem[]] = [[], []];
  const steps = [...pipeline.steps.values()];
  const finding = async (step: Step | undefined, look: () => Promise<unknown>): Promise<void> => {
    await look().catch((error: unknown) => {
      if (codeOf(error) !== "broken_record") throw error;
      problems.push({ pipeline: pipeline.name, step: step?.name ?? "", message: explain(error) });
    });
  };
  const record = await LifecycleRecord.of(pipeline);
  await finding(steps.find((step) => step.freeze ?? step.expire) ?? steps[0], () => record.demandWhole(ledger));
  await finding(steps.find(({ personal }) => personal) ?? steps[0], () =>
    demandList(pipeline, ledger, [...snapshot.fates.values()]),
  );
  for (const step of steps.filter(hasInput)) {
    const message = await sourceOf(step).strandedFiles?.(step, snapshot.finder.lookAt(step));
    if (message !== undefined) problems.push({ pipeline: pipeline.name, step: step.name, message });
  }
  for (const step of steps.filter((each) => isDerived(each) && isIntact(each) && record.fateOf(each)?.seals)) {
    const entries: Entry[] = [];
    for (const cell of planner.cellsOf(step, range)) {
      const [{ entry }, seal] = [cell, planner.sealAt(step, cell.interval)];
      if (seal === undefined || entry?.built?.seal === undefined) continue;
      if (seal.rows > 0) await finding(step, () => Scratch.during((scratch) => fetchRows(record, seal, scratch)));
      const isExact = canBeRedone(planner, cell) && planner.obstacleOfReads(step, cell.index) === undefined;
      const drift = isExact
        ? await driftOf(connection, ledger, { pipeline, step, id: step.id }, entry)
        : entry.built.drift;
      entries.push({ ...entry, built: { ...entry.built, drift } });
    }
    notes.push(...describeDrifts(step, entries));
  }
  return { notes, problems };
}
