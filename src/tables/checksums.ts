import type { Connection } from "../engines/warehouse.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { OPENING_MS } from "../time/interval.ts";
import { deliveriesOf, type Tables, tablesOf } from "./names.ts";

export interface Checksum {
  readonly rows: number;
  readonly digest: string | undefined;
}

/** A whole table as a relation with the interval column that it does not store. */
export function asOneInterval({ dialect }: Connection, table: string): string {
  return `(select *, ${dialect.instant(OPENING_MS)} as ${INTERVAL_COLUMN} from ${table})`;
}

/** How many rows each interval has in a relation, by its start. An interval with none is absent. */
export async function rowsByInterval(
  connection: Connection,
  relation: string,
  where: string,
): Promise<Map<number, number>> {
  const counts = await connection.rows<{ at: number; n: number }>(
    `select ${connection.dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) as n from ${relation} t where ${where} group by ${INTERVAL_COLUMN}`,
  );
  return new Map(counts.map(({ at, n }) => [at, n]));
}

/** What each interval has in a step's tables, by its start. An interval with no rows is absent. */
export async function checksums(
  connection: Connection,
  tables: Tables,
  record: StepRecord,
  where: string,
  needsDigest: boolean = true,
): Promise<Map<number, Checksum>> {
  const { dialect } = connection;
  const columns = record.columns ?? [];
  const rows =
    record.shape.holds === "whole"
      ? asOneInterval(connection, tables.main)
      : `(${deliveriesOf(tables, needsDigest ? columns : [], where)})`;
  const sums = await connection.rows<{ at: number; n: number; digest: string | null }>(
    `select ${dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) as n, ${needsDigest ? dialect.digest(columns) : "null"} as digest from ${rows} d group by ${INTERVAL_COLUMN}`,
  );
  return new Map(
    sums.map(({ at, n, digest }) => [
      at,
      { rows: n, digest: digest === null ? undefined : `${dialect.digestKind}:${digest}` },
    ]),
  );
}

/** A checksum of the rows that each interval has in the table itself, which says cheaply where two tables differ. */
export async function keptChecksums(
  connection: Connection,

  ledger: Ledger,
  id: StepId,
): Promise<Map<number, string>> {
  const record = ledger.records.get(id);
  if (record?.columns === undefined) return new Map();
  const kept = { ...tablesOf(connection, id, record.shape), others: undefined };
  const sums = await checksums(connection, kept, record, "true");
  return new Map([...sums].map(([startMs, { rows, digest }]) => [startMs, `${rows} ${digest}`]));
}
