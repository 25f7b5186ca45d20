import { FatalError } from "../errors.ts";
import { asFatal, describeFault } from "../faults.ts";
import { shortHash } from "../hash.ts";
import type { FileRecord } from "../ledger/records.ts";
import { shapeOf } from "../plan/edits.ts";
import type { Input } from "../project/source.ts";
import type { Step } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";
import { checksums } from "../tables/checksums.ts";
import { catalogName, tablesOf } from "../tables/names.ts";
import { OPENING_MS } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import type { Source } from "./source.ts";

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
  // A table of another Daybook's has the interval's column, by which it would be summed in parts.
  const own = columnNamed(columns, INTERVAL_COLUMN);
  const spare = { name: "_daybook_its_interval", type: own?.type ?? "" };
  const list = columns.map((column) => quoteName(column.name) + (column === own ? ` as ${spare.name}` : ""));
  const whole = { ...tables, main: `(select ${list.join(", ")} from ${tables.main}) e` };
  const record = {
    shape: { ...shape, holds: "whole" as const },
    columns: columns.map((column) => (column === own ? spare : column)),
    subscriptions: {},
  };
  const [sum] = (await checksums(connection, whole, record, "true")).values();
  const hash = shortHash(JSON.stringify(columns)) + (sum?.digest ?? "");
  return { columns, rows: sum?.rows ?? 0, file: { name: catalogName(tables.main), stamp: hash, hash } };
}

async function inputOf(connection: Connection, step: Step): Promise<Input> {
  try {
    const { file } = await readExternal(connection, step);
    return { sought: file.name, files: [{ ...file, location: "", size: 0 }] };
  } catch (error) {
    if (asFatal(error) instanceof FatalError) throw error;
    const sought = describeFault(error).split("\n")[0] ?? "";
    return { sought, files: [], absence: `its table cannot be read: ${sought}` };
  }
}

/** `table` is its quoted name. */
export function externalSource(table: string): Source {
  return {
    table,
    shapeOf: () => ({ holds: "external", table, schema: "", key: "" }),
    staleness: (built, input, definition) =>
      built.definition === definition && (input === undefined || input.files[0]?.hash === built.files?.[0]?.hash)
        ? undefined
        : "its table changed",
    list: (step, _, { warehouse, signal }) =>
      warehouse.use(
        { write: false, signal },
        async (connection) => new Map([[OPENING_MS, await inputOf(connection, step)]]),
      ),
    isAsRecorded: async (connection, ledger, step) =>
      (await readExternal(connection, step)).file.hash === ledger.entry(step.id, OPENING_MS)?.built?.files?.[0]?.hash,
  };
}
