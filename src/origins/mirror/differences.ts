import { asValueFault } from "../../drivers/duckdb/codecs.ts";
import { type Duck, pathList } from "../../drivers/duckdb/duck.ts";
import { exactBytes } from "../../drivers/duckdb/fingerprint.ts";
import { OWN_PARQUET, writeRowsTo } from "../../drivers/duckdb/write-file.ts";
import { failure } from "../../errors.ts";
import { blankedAmong, type Erasure } from "../../ingest/erasure.ts";
import { isErasedIn } from "../../ingest/typing/erased.ts";
import { selectOf, type TextRows, typedList } from "../../ingest/typing/text-rows.ts";
import { refuseBlanking } from "../../project/lifecycle.ts";
import { nameList, sameKey } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { Dump } from "../query.ts";
import { COPY_COLUMNS } from "./copy.ts";
import type { Baseline, Mirrored } from "./origin.ts";

const NOW = "_daybook_now";
/** While `withDifferences` calls back: the keys that differ. `_daybook_times` is 0 for one that is deleted. */
export const DIFFERING = "_daybook_differing";
/** Keys are compared in shares of about this many, so that memory does not grow with the table. */
const KEYS_AT_ONCE = 1_000_000;
const MEMORY_BYTES = 350e6;

const [PRINT_1, PRINT_2] = COPY_COLUMNS.prints;

function typedKeyOf({ columns }: TextRows, key: readonly string[]): string {
  return typedList(columns.filter(({ name }) => key.includes(name)));
}

/** A fingerprint is of the origin's own text, so only rows that differ need be typed. Other columns make every row differ. */
function printsOf(rows: TextRows, columns: readonly Column[], key: readonly string[]): string {
  const byName = columns
    .map((column, at) => ({ ...column, field: rows.columns[at]?.field ?? "" }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const layout = JSON.stringify(byName.map(({ name, type }) => [name, type]));
  const print = `xor(md5_number(${exactBytes(byName.map(({ field }) => ({ name: field, type: "VARCHAR" })))}), md5_number(${quoteText(layout)}))`;
  return `select ${nameList(key)}, (_daybook_print >> 64)::ubigint as ${PRINT_1}, (_daybook_print & 18446744073709551615)::ubigint as ${PRINT_2}
    from (select ${typedKeyOf(rows, key)}, ${print} as _daybook_print from ${rows.from})`;
}

async function findDiffering(
  duck: Duck,
  key: readonly Column[],
  earlier: readonly string[],
  count: number,
  isPartial: boolean,
): Promise<void> {
  const [list, prints] = [nameList(key), COPY_COLUMNS.prints.join(", ")];
  const typedKey = key.map(({ name, type }) => `cast(${quoteName(name)} as ${type}) as ${quoteName(name)}`).join(", ");
  const before = `select ${typedKey}, ${prints}, false from read_parquet(${pathList(earlier)}, union_by_name = true, hive_partitioning = false)`;
  const isRead = `exists (from ${NOW} n where ${sameKey(
    key.map(({ name }) => name),
    "n",
    "b",
    true,
  )})`;
  const compared = isPartial ? `select * from (${before}) b where ${isRead}` : before;
  const both = `select ${list}, ${prints}, true as _daybook_is_now from ${NOW}${earlier.length === 0 ? "" : ` union all ${compared}`}`;
  const shares = Math.max(1, Math.ceil(count / KEYS_AT_ONCE));
  for (let share = 0; share < shares; share++)
    await duck.run(
      `${share === 0 ? `create or replace temp table ${DIFFERING} as` : `insert into ${DIFFERING}`}
       select * from (
         select ${list}, bit_xor(${PRINT_1}) as ${PRINT_1}, bit_xor(${PRINT_2}) as ${PRINT_2}, count(*) filter (_daybook_is_now) as _daybook_times
         from (${both}) where hash(${list}) % ${shares} = ${share} group by ${list})
       where ${PRINT_1} <> 0 or ${PRINT_2} <> 0 or _daybook_times > 1`,
    );
}

async function refuseRepeats(duck: Duck, key: readonly string[]): Promise<void> {
  const shown = key
    .map((name) => `${quoteText(`${name}=`)} || coalesce(left(${quoteName(name)}::varchar, 60), 'NULL')`)
    .join(" || ', ' || ");
  const [repeated] = await duck.rows<{ value: string; times: number }>(
    `select ${shown} as value, _daybook_times as times from ${DIFFERING} where _daybook_times > 1 limit 1`,
  );
  if (repeated === undefined) return;
  throw failure(
    "key_repeats",
    `The key (${repeated.value}) is in ${repeated.times} rows of the origin, so nothing was saved.`,
    "Give a `key` that identifies a row.",
  );
}

/** A SELECT of the keys that differ, each with its row if it has one. To type a row is slow, so they are picked out first. */
function copyOf(rows: TextRows, key: readonly string[], number: number, hasRows: boolean): string {
  const own = `_daybook_times = 0 as ${COPY_COLUMNS.deleted}, ${number} as ${COPY_COLUMNS.number}, ${PRINT_1}, ${PRINT_2}`;
  const texts = rows.columns.map(({ field }) => `${field} as _daybook_${field}`);
  const keyed = `select ${typedKeyOf(rows, key)}, ${texts.join(", ")} from ${rows.from}${hasRows ? "" : " limit 0"}`;
  const picked = `select ${rows.columns.map(({ field }) => `_daybook_${field} as ${field}`).join(", ")}, _daybook_times, ${PRINT_1}, ${PRINT_2}
    from (${keyed}) r join ${DIFFERING} d on ${sameKey(key, "r", "d", true)}`;
  return `select ${typedList(rows.columns)}, ${own} from (${picked})
    union all by name select ${nameList(key)}, ${own} from ${DIFFERING} where _daybook_times = 0`;
}

/** The relation of an origin's fields, as it would be if it did not have some people. */
async function fieldsLessErased(
  duck: Duck,
  { from, columns }: TextRows,
  key: readonly string[],
  erasure: Erasure,
): Promise<string> {
  refuseBlanking(erasure.blank, key);
  const typed = `(select ${columns.map(({ field }) => `${field} as _daybook_${field}`).join(", ")}, ${typedList(columns)} from ${from})`;
  const marked = `select *, ${await isErasedIn(duck, erasure, typed)} as _daybook_theirs from ${typed}`;
  const blanked = blankedAmong(erasure, columns);
  const fields = columns.map(
    (each) =>
      `${blanked.includes(each) ? `if(_daybook_theirs, null, _daybook_${each.field})` : `_daybook_${each.field}`} as ${each.field}`,
  );
  return `(select ${fields.join(", ")} from (${marked})${erasure.blank.length === 0 ? " where not _daybook_theirs" : ""})`;
}

/** Those that differ by just their own fingerprints, and so had none. */
async function countNew(duck: Duck, key: readonly string[]): Promise<number> {
  const [{ count = 0 } = {}] = await duck.rows<{ count?: number }>(
    `select count(*) as count from ${NOW} n join ${DIFFERING} d on ${sameKey([...key, PRINT_1, PRINT_2], "n", "d", true)}`,
  );
  return count;
}

/** Compares an origin's rows with a chain of copies, and gives `use` what differs. */
export async function withDifferences<T>(
  duck: Duck,
  { rows: given, key, isPartial = false }: Dump & { readonly isPartial?: boolean },
  { earlier, number, fitKey, erasure }: Baseline,
  use: (found: Mirrored) => Promise<T>,
): Promise<T> {
  await duck.setZone("UTC");
  const own = await duck.describe(selectOf(given));
  const wideKey = fitKey(key, own);
  const columns = own.map((column) => columnNamed(wideKey, column.name) ?? column);
  const widened = given.columns.map((each) => {
    const type = columnNamed(wideKey, each.name)?.type;
    return type === undefined ? each : { ...each, sql: `cast((${each.sql}) as ${type})` };
  });
  const rows = { from: erasure ? await fieldsLessErased(duck, given, key, erasure) : given.from, columns: widened };
  // DuckDB takes a file of text for small, and would hold all of it to join the few keys that differ.
  await duck.run(`set preserve_insertion_order = false; set disabled_optimizers = 'join_order,build_side_probe_side'`);
  try {
    return await duck.spillingPast(MEMORY_BYTES, async () => {
      await duck.run(`create or replace temp table ${NOW} as ${printsOf(rows, columns, key)}`);
      const [{ count = 0 } = {}] = await duck.rows<{ count?: number }>(`select count(*) as count from ${NOW}`);
      await findDiffering(duck, wideKey, earlier, count, isPartial);
      await refuseRepeats(duck, key);
      const [{ differing = 0, deleted = 0 } = {}] = await duck.rows<{ differing?: number; deleted?: number }>(
        `select count(*) as differing, count(*) filter (_daybook_times = 0) as deleted from ${DIFFERING}`,
      );
      const write = async (select: string, path: string): Promise<void> =>
        void (await writeRowsTo(duck, select, path, OWN_PARQUET));
      return await use({
        key,
        columns,
        rows: count,
        differing,
        deleted,
        added: isPartial ? await countNew(duck, key) : undefined,
        writeCopy: (path) => write(copyOf(rows, key, number, differing > deleted), path),
        writeSummary: (path) => write(`select * from ${NOW}`, path),
      });
    });
  } catch (error) {
    throw asValueFault(error);
  } finally {
    await duck.runRegardless(
      `drop table if exists ${NOW}; drop table if exists ${DIFFERING}; reset preserve_insertion_order; reset disabled_optimizers`,
    );
  }
}
