import { compareRowFiles } from "../../engines/embedded.ts";
import type { RowDifference } from "../../engines/row-difference.ts";
import { Scratch } from "../../files/scratch.ts";
import type { Step } from "../../project/step.ts";
import { keptChecksums } from "../../tables/checksums.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { rowsOfIntervals, storedOf } from "../../tables/stored.ts";

export interface Difference extends RowDifference {
  /** The intervals whose rows differ, by start. */
  readonly starts: readonly number[];
}

const SAME: Difference = { lost: 0, extra: 0, changed: 0, samples: [], starts: [] };

export function fingerprint({ warehouse, store }: Deployment, step: Step): Promise<Map<number, string>> {
  return warehouse.use({ write: false }, (connection) => keptChecksums(connection, store.ledger, step.id));
}

/** Writes some intervals' rows to a file, so that two warehouses can be compared in a third place. */
async function dump(
  deployment: Deployment,
  step: Step,
  starts: readonly number[],
  path: string,
): Promise<string | undefined> {
  return deployment.warehouse.use({ write: false }, async (connection) => {
    const stored = storedOf(connection, deployment.store.ledger, step.id);
    if (stored === undefined) return undefined;
    await connection.writeFile(rowsOfIntervals(connection, step, stored, starts, true), path, {
      format: "parquet",
      zone: "UTC",
      isOwnFile: true,
    });
    return path;
  });
}

/** Compares a step's whole rows with those of a clean rebuild, whose fingerprint is given. */
export async function compare(
  actual: Deployment,
  clean: Deployment,
  step: Step,
  expected: ReadonlyMap<number, string>,
): Promise<Difference> {
  const found = await fingerprint(actual, step);
  const starts = [...new Set([...found.keys(), ...expected.keys()])]
    .filter((startMs) => found.get(startMs) !== expected.get(startMs))
    .sort((a, b) => a - b);
  if (starts.length === 0) return SAME;
  return Scratch.during(async (scratch) => {
    const files = {
      actual: await dump(actual, step, starts, scratch.path(".parquet")),
      expected: await dump(clean, step, starts, scratch.path(".parquet")),
      key: clean.store.ledger.records.get(step.id)?.shape.foundKey ?? step.keying?.columns,
    };
    return { ...(await compareRowFiles(files)), starts };
  });
}
