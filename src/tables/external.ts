import { FatalError } from "../errors.ts";
import { asFatal, describeFault } from "../faults.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { FileRecord } from "../ledger/records.ts";
import { shapeOf } from "../plan/edits.ts";
import type { Input } from "../plan/inputs.ts";
import { stepWithId } from "../project/graph.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { isView } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { shortHash } from "../text.ts";
import { OPENING_MS } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { checksums } from "./checksums.ts";
import { catalogName, tablesOf } from "./names.ts";

/** A table that another tool loads, as it is now. */
export interface ExternalState {
  readonly columns: readonly Column[];
  readonly rows: number;
  /** It stands where a source's file would, with its fingerprint for a hash. */
  readonly file: FileRecord;
}

/** Reads the whole table, or only some of its columns. */
export async function readExternal(
  connection: Connection,
  step: Step,
  only?: readonly Column[],
): Promise<ExternalState> {
  const shape = shapeOf(step);
  const tables = tablesOf(connection, step.id, shape);
  await connection.setZone(step.grid.zone.name);
  const columns = only ?? (await connection.columnsOf(tables.main));
  const [sum] = (
    await checksums(connection, tables, { shape: { ...shape, holds: "whole" }, columns, subscriptions: {} }, "true")
  ).values();
  const hash = shortHash(JSON.stringify(columns)) + (sum?.digest ?? "");
  return { columns, rows: sum?.rows ?? 0, file: { name: catalogName(tables.main), stamp: hash, hash } };
}

export async function externalInput(connection: Connection, step: Step): Promise<Input> {
  try {
    const { file } = await readExternal(connection, step);
    return { sought: file.name, files: [{ ...file, location: "", size: 0 }] };
  } catch (error) {
    if (asFatal(error) instanceof FatalError) throw error;
    return { sought: describeFault(error).split("\n")[0] ?? "", files: [] };
  }
}

/** Whether an external table that a step has just read is no longer as the ledger has it: its tool may be in mid-load. */
export async function readUnrecorded(
  connection: Connection,
  pipeline: Pipeline,
  ledger: Ledger,
  step: Step,
): Promise<true | undefined> {
  for (const read of step.reads.filter(({ isIndirect }) => !isIndirect)) {
    const upstream = stepWithId(pipeline, read.from);
    if (isView(upstream) && (await readUnrecorded(connection, pipeline, ledger, upstream))) return true;
    if (upstream.external === undefined) continue;
    const { file } = await readExternal(connection, upstream);
    await connection.setZone(step.grid.zone.name);
    if (file.hash !== ledger.entry(upstream.id, OPENING_MS)?.built?.files?.[0]?.hash) return true;
  }
  return undefined;
}
