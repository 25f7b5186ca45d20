import { groupBy } from "../collections.ts";
import { present } from "../errors.ts";
import { shortHash } from "../hash.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Entry, StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { type Column, DELETED } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { OPENING_MS } from "../time/interval.ts";
import type { Connection, FingerprintSum } from "../warehouses/warehouse.ts";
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

/** In the order of their names, so that moving a column changes no fingerprint. */
export function inFingerprintOrder(columns: readonly Column[]): Column[] {
  return columns.toSorted((a, b) => (a.name.toLowerCase() < b.name.toLowerCase() ? -1 : 1));
}

export function fingerprintOfRow(dialect: Dialect, columns: readonly Column[]): string {
  return dialect.fingerprint(inFingerprintOrder(columns));
}

/** How the digests of rows with these columns begin. Only digests that begin alike can be compared. */
export function digestPrefix(dialect: Dialect, columns: readonly Column[]): string {
  const layout = columns.map(({ name, type }) => [name.toLowerCase(), type]).sort();
  return `${dialect.digestKind}:${shortHash(JSON.stringify(layout)).slice(0, 8)}:`;
}

function digestOfSum(prefix: string, sum: bigint): string {
  return prefix + BigInt.asUintN(128, sum).toString(36);
}

export type DigestKind = "exact" | "former" | "none";

/** What each interval has in a step's tables, by its start. An interval with no rows is absent. */
export async function checksums(
  connection: Connection,
  tables: Tables,
  record: StepRecord,
  where: string,
  kind: DigestKind = "exact",
): Promise<Map<number, Checksum>> {
  const { dialect } = connection;
  const columns = record.columns ?? [];
  const rows =
    record.shape.holds !== "intervals"
      ? asOneInterval(connection, tables.main)
      : `(${deliveriesOf(tables, columns, where)})`;
  const [total, from] =
    kind === "exact"
      ? [
          dialect.sumOfFingerprints("_daybook_print"),
          `(select ${dialect.once(fingerprintOfRow(dialect, tables.marksDeletes ? [...columns, DELETED] : columns))} as _daybook_print, ${INTERVAL_COLUMN} from ${rows} r)`,
        ]
      : [kind === "none" ? "null" : dialect.formerDigest.of(columns), rows];
  const sums = await connection.rows<FingerprintSum>(
    `select ${dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) as n, ${total} as total from ${from} d group by ${INTERVAL_COLUMN}`,
  );
  if (kind === "exact") return checksumsOfSums(dialect, columns, sums);
  const digestOf = (sum: string): string | undefined =>
    kind === "none" ? undefined : `${dialect.formerDigest.kind}:${sum}`;
  return new Map(sums.map(({ at, n, total: sum }) => [at, { rows: n, digest: digestOf(sum) }]));
}

/** Runs an INSERT of a few rows, and takes their checksums as they pass. A query to read them back would cost more than the INSERT. */
export async function checksumsOfInsert(
  connection: Connection,
  insert: string,
  { shape, columns = [] }: StepRecord,
): Promise<Map<number, Checksum>> {
  const { dialect } = connection;
  const at = shape.holds === "intervals" ? dialect.epochMs(INTERVAL_COLUMN) : `cast(${OPENING_MS} as bigint)`;
  const rows = await connection.rows<{ at: number; print: string }>(
    `${insert} returning ${at} as at, cast(${fingerprintOfRow(dialect, columns)} as varchar) as print`,
  );
  const sums = [...groupBy(rows, (row) => row.at)].map(([startMs, own]) => ({
    at: startMs,
    n: own.length,
    total: String(own.reduce((total, { print }) => total + BigInt(print), 0n)),
  }));
  return checksumsOfSums(dialect, columns, sums);
}

export function checksumsOfSums(
  dialect: Dialect,
  columns: readonly Column[],
  sums: readonly FingerprintSum[],
): Map<number, Checksum> {
  const prefix = digestPrefix(dialect, columns);
  return new Map(sums.map(({ at, n, total }) => [at, { rows: n, digest: digestOfSum(prefix, BigInt(total)) }]));
}

/** The same as `checksums`, each by the kind of digest that its entry holds. It has no digest where the entry's cannot be worked out again. */
export async function checksumsAsRecorded(
  connection: Connection,
  tables: Tables,
  record: StepRecord,
  where: string,
  entries: readonly Entry[],
): Promise<Map<number, Checksum>> {
  const { dialect } = connection;
  const found = new Map<number, Checksum>();
  const prefixes = { exact: digestPrefix(dialect, record.columns ?? []), former: `${dialect.formerDigest.kind}:` };
  for (const [at, sum] of await checksums(connection, tables, record, where, "none")) found.set(at, sum);
  for (const kind of ["exact", "former"] as const) {
    const own = entries.filter(({ built, startMs }) => found.has(startMs) && built?.digest?.startsWith(prefixes[kind]));
    const sums = own.length === 0 ? undefined : await checksums(connection, tables, record, where, kind);
    for (const { startMs } of own) found.set(startMs, present(sums?.get(startMs), "an interval's checksum"));
  }
  return found;
}

/** A checksum of the rows that each interval has in the table itself, which says cheaply where two tables differ. */
export async function keptChecksums(
  connection: Connection,

  ledger: Ledger,
  id: StepId,
): Promise<Map<number, string>> {
  const record = ledger.records.get(id);
  if (record?.columns === undefined) return new Map();
  const kept = { ...tablesOf(connection, id, record.shape), superseded: undefined };
  const sums = await checksums(connection, kept, record, "true");
  return new Map([...sums].map(([startMs, { rows, digest }]) => [startMs, `${rows} ${digest}`]));
}

/** The checksum of a table's rows after some have left it and others have entered. A digest is a sum, so no other row is read. */
export function adjustedChecksum(
  prefix: string,
  before: Checksum,
  added: Checksum | undefined,
  removed: Checksum | undefined,
): Checksum {
  const sumOf = (checksum: Checksum | undefined): bigint =>
    [...(checksum?.digest?.slice(prefix.length) ?? "")].reduce(
      (sum, digit) => sum * 36n + BigInt(Number.parseInt(digit, 36)),
      0n,
    );
  const rows = before.rows + (added?.rows ?? 0) - (removed?.rows ?? 0);
  return { rows, digest: rows === 0 ? undefined : digestOfSum(prefix, sumOf(before) + sumOf(added) - sumOf(removed)) };
}

/** Changes with the rows of any table or view, or with its columns. */
export async function digestOfTable(
  connection: Connection,
  table: string,
  columns: readonly Column[],
): Promise<string> {
  const { dialect } = connection;
  if (columns.length === 0) return "absent";
  const prints = `select ${dialect.once(fingerprintOfRow(dialect, columns))} as _daybook_print from ${table} r`;
  const sums = await connection.rows(
    `select count(*) as n, ${dialect.sumOfFingerprints("_daybook_print")} as total from (${prints}) d`,
  );
  return shortHash(JSON.stringify([columns, sums]));
}
