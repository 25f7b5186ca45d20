// A sealed interval's rows are saved as Parquet, each value as the warehouse's own text, which holds every type exactly.

import { copyFile } from "node:fs/promises";
import { parquetAt } from "../drivers/embedded.ts";
import { failure } from "../errors.ts";
import { hashFile } from "../ingest/bytes.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import type { Entry } from "../ledger/records.ts";
import type { Fate, Seal, SealedColumns } from "../plan/fates.ts";
import type { Step } from "../project/step.ts";
import { Scratch } from "../scratch.ts";
import { inIntervals } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { sameColumns } from "../sql/columns.ts";
import type { Dialect } from "../sql/dialect.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";
import { checksumsAsRecorded, digestOfTable } from "../tables/checksums.ts";
import { deliveriesOf } from "../tables/names.ts";
import { type StagedRows, stageSelect } from "../tables/staged.ts";
import type { StoredTable } from "../tables/stored.ts";
import { nameOf } from "../time/format.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { lostRecord } from "./place.ts";
import type { LifecycleRecord } from "./record.ts";

/** The id of a seal with no rows, which needs no file. */
const NO_ROWS = "none";
const LANDED = "_daybook_sealed";

function asText({ name }: Column): string {
  return `cast(${quoteName(name)} as varchar)`;
}

/** Throws unless some intervals have the rows that they wrote, and these come back from text as they are. */
async function vet(connection: Connection, stored: StoredTable, step: Step, entries: readonly Entry[]): Promise<void> {
  const { dialect } = connection;
  const { tables, columns, shape } = stored;
  const where = inIntervals(dialect, entries);
  const record = { shape, columns, subscriptions: {} };
  const sums = await checksumsAsRecorded(connection, tables, record, where, entries);
  const edited = entries.find(({ startMs, built }) => {
    const { rows = 0, digest = built?.digest } = sums.get(startMs) ?? {};
    return rows !== built?.rows || digest !== built.digest;
  });
  if (edited !== undefined)
    throw failure(
      "cannot_seal",
      `Its rows for ${nameOf(edited, step.grid.zone)} were changed by hand.`,
      `Rebuild it with \`daybook run --rebuild ${step.name}\`.`,
    );
  const rows = `(${deliveriesOf(tables, columns, where)})`;
  const back = columns.map(
    (column) => `cast(${asText(column)} as ${dialect.typeSql(column.type)}) as ${quoteName(column.name)}`,
  );
  const [own, again] = [
    await digestOfTable(connection, rows, columns),
    await digestOfTable(connection, `(select ${back.join(", ")} from ${rows} d)`, columns),
  ];
  if (own !== again)
    throw failure(
      "cannot_seal",
      "One of its values would not be the same once it was saved as text.",
      "Cast its nested columns to JSON in the SQL.",
    );
}

/** Saves the rows that some intervals have now. Gives the step's fate with their seals. */
export async function saveRows(
  connection: Connection,
  record: LifecycleRecord,
  step: Step,
  stored: StoredTable | undefined,
  entries: readonly Entry[],
): Promise<Fate> {
  const fate = record.fateOf(step);
  const { columns = [] } = stored ?? {};
  const known = fate?.layouts ?? [];
  const { grammar } = connection.dialect;
  const isOwn = (each: SealedColumns): boolean => each.grammar === grammar && sameColumns(each.columns, columns);
  const layouts = known.some(isOwn) ? known : [...known, { grammar, columns }];
  const layout = layouts.findIndex(isOwn);
  const seals = { ...fate?.seals };
  await connection.setZone(step.grid.zone.name);
  if (stored !== undefined && entries.length > 0) await vet(connection, stored, step, entries);
  for (const entry of entries) {
    const { startMs, endMs, built: { rows = 0, isEmptyDump, isVacant } = {} } = entry;
    const save = async (scratch: Scratch, { tables }: StoredTable): Promise<string> => {
      const path = scratch.path(".parquet");
      const list = columns.map((column, at) => `${asText(column)} as c${at}`);
      const own = deliveriesOf(tables, columns, inIntervals(connection.dialect, [entry]));
      await connection.files.write(`select ${list.join(", ")} from (${own}) d`, path, {
        format: "parquet",
        zone: step.grid.zone.name,
      });
      const id = await hashFile(path);
      await (await storeOf(record.locate(id))).publish(record.locate(id), (to) => copyFile(path, to));
      return id;
    };
    const id = rows === 0 || stored === undefined ? NO_ROWS : await Scratch.during((scratch) => save(scratch, stored));
    seals[startMs] = { startMs, endMs, id, rows, layout, isEmptyDump, isVacant, isFinal: seals[startMs]?.isFinal };
  }
  return { ...fate, layouts, seals };
}

/** A path on this machine with a seal's rows. */
export async function fetchRows(record: LifecycleRecord, { id }: Seal, scratch: Scratch): Promise<string> {
  const location = record.locate(id);
  const store = await storeOf(location);
  const path =
    (await store.stat(location)) && (await store.localCopy(location, () => scratch.path(".parquet"), undefined));
  if (path === undefined || (await hashFile(path)) !== id)
    throw lostRecord(record.pipeline, location, "a sealed interval's rows");
  return path;
}

/** Both engines read these types' text alike. */
const PLAIN_TYPE =
  /^(U?[A-Z]*INT|U?INTEGER|DECIMAL\(\d+,\d+\)|DOUBLE|FLOAT|VARCHAR|BOOLEAN|UUID|JSON|DATE|TIME|TIMESTAMP( WITH TIME ZONE)?)$/;

function inOtherEngine(dialect: Dialect, { name, type }: Column): Column {
  if (PLAIN_TYPE.test(type)) return { name, type: dialect.storedType(type) };
  throw failure(
    "type_conflict",
    `It was sealed on another kind of warehouse, whose type ${type} for the column "${name}" is not read alike here.`,
    "Cast that column to a decimal or to text, and `daybook reopen` the interval there.",
  );
}

/** The rows of some seals that have the same columns. */
export async function stageSealed(
  connection: Connection,
  record: LifecycleRecord,
  seals: readonly Seal[],
  saved: SealedColumns,
): Promise<StagedRows> {
  const { dialect } = connection;
  const reader = await connection.files.reader();
  const columns =
    saved.grammar === dialect.grammar ? saved.columns : saved.columns.map((column) => inOtherEngine(dialect, column));
  return Scratch.during(async (scratch) => {
    const selects = [
      `select ${columns.map((_, at) => `cast(null as varchar) as c${at}`)}, ${reader.dialect.instant(0)} as ${INTERVAL_COLUMN} where false`,
    ];
    for (const seal of seals.filter(({ rows }) => rows > 0))
      selects.push(
        `select *, ${reader.dialect.instant(seal.startMs)} from ${await parquetAt(await fetchRows(record, seal, scratch))}`,
      );
    const texts = await (await connection.files.bring(selects.join(" union all "), LANDED)).relation();
    const list = columns.map(({ name, type }, at) => `cast(c${at} as ${dialect.typeSql(type)}) as ${quoteName(name)}`);
    return stageSelect(connection, `select ${INTERVAL_COLUMN}, ${list.join(", ")} from ${texts} t`);
  });
}
