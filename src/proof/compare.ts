import { compareRowFiles } from "../drivers/embedded.ts";
import type { Pairing, RowDifference } from "../drivers/row-difference.ts";
import type { Step } from "../project/step.ts";
import { Scratch } from "../scratch.ts";
import { keptChecksums } from "../tables/checksums.ts";
import type { Deployment } from "../tables/deployment.ts";
import { rowsOfIntervals, storedOf } from "../tables/stored.ts";
import type { Connection, Warehouse } from "../warehouses/warehouse.ts";

export interface Difference extends RowDifference {
  /** The intervals whose rows differ, by start. */
  readonly starts: readonly number[];
}

const SAME: Difference = { lost: 0, extra: 0, changed: 0, samples: [], columns: [], moved: [], starts: [] };

export function fingerprint({ warehouse, store }: Deployment, step: Step): Promise<Map<number, string>> {
  return warehouse.use({ write: false }, async (connection) => {
    await connection.setZone(step.grid.zone.name);
    return keptChecksums(connection, store.ledger, step.id);
  });
}

/** Rows in a warehouse, as a SELECT with their interval. It gives none if there is no table. */
export interface Rows {
  readonly warehouse: Warehouse;
  /** In which a view's SQL runs. */
  readonly zone: string;
  readonly select: (connection: Connection) => string | undefined;
}

/** Writes rows to a file, so that two warehouses can be compared in a third place. */
function dump({ warehouse, zone, select }: Rows, path: string): Promise<string | undefined> {
  return warehouse.use({ write: false }, async (connection) => {
    const sql = select(connection);
    if (sql !== undefined) await connection.files.write(sql, path, { format: "parquet", zone, isOwnFile: true });
    return sql && path;
  });
}

export function compareRows(actual: Rows, expected: Rows, pairing: Pairing): Promise<RowDifference> {
  return Scratch.during(async (scratch) =>
    compareRowFiles({
      ...pairing,
      actual: await dump(actual, scratch.path(".parquet")),
      expected: await dump(expected, scratch.path(".parquet")),
    }),
  );
}

/** A step's rows: those of some intervals, or all. */
export function rowsOfStep({ warehouse, store }: Deployment, step: Step, starts?: readonly number[]): Rows {
  const select = (connection: Connection): string | undefined => {
    const stored = storedOf(connection, store.ledger, step.id);
    return stored && rowsOfIntervals(connection, stored, starts, true);
  };
  return { warehouse, zone: step.grid.zone.name, select };
}

export function keyOfStep({ store }: Deployment, step: Step): readonly string[] | undefined {
  return store.ledger.records.get(step.id)?.shape.foundKey ?? step.keying?.columns;
}

/** Compares a step's whole rows with those in another warehouse, whose fingerprint is given. `counts` picks the intervals. */
export async function compare(
  actual: Deployment,
  other: Deployment,
  step: Step,
  expected: ReadonlyMap<number, string>,
  {
    counts = (): boolean => true,
    ...pairing
  }: Partial<Pairing> & { readonly counts?: (startMs: number) => boolean } = {},
): Promise<Difference> {
  const found = await fingerprint(actual, step);
  const starts = [...new Set([...found.keys(), ...expected.keys()])]
    .filter((startMs) => found.get(startMs) !== expected.get(startMs) && counts(startMs))
    .sort((a, b) => a - b);
  if (starts.length === 0) return SAME;
  const rows = await compareRows(rowsOfStep(actual, step, starts), rowsOfStep(other, step, starts), {
    key: keyOfStep(other, step),
    ...pairing,
  });
  return { ...rows, starts };
}
