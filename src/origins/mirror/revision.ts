// Works out a chain's copies without erased people, as if the origin had never shown them, or without versions that have ended.

import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import { Duck } from "../../drivers/duckdb/duck.ts";
import { parquetAt, selectLines } from "../../drivers/embedded.ts";
import { present } from "../../errors.ts";
import { absentColumnsSql, blankedAmong, type Erasure, hasValuesSql, isErasedSql } from "../../ingest/erasure.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { wordsIn } from "../../sql/facts.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { COPY_COLUMNS, isCopyColumn } from "./copy.ts";

const [CHANGES, KEPT] = ["_daybook_changes", "_daybook_kept"];
const [PRINT_1, PRINT_2] = COPY_COLUMNS.prints;

export interface CopyToRevise {
  readonly path: string;
  /** A version that it ends has expired. */
  readonly isOld: boolean;
}

export interface RevisedCopy {
  readonly rows: number;
  write(path: string): Promise<void>;
}

async function numbered(path: string): Promise<string> {
  return `(select *, row_number() over () as _daybook_place from ${await parquetAt(path)})`;
}

/** Fills `CHANGES` with each row's key, its fingerprint, and whether erasure changes it. */
async function gather(
  duck: Duck,
  copies: readonly CopyToRevise[],
  key: readonly Column[],
  erasure: Erasure | undefined,
): Promise<void> {
  const keys = key.map(({ name, type }, at) => `cast(${quoteName(name)} as ${type}) as k${at}`).join(", ");
  const hashes = "_daybook_hashes";
  if (erasure) await duck.run(`create or replace temp table ${hashes} as ${await selectLines(erasure.path)}`);
  const layouts: Column[][] = [];
  for (const { path } of copies) layouts.push(erasure ? await duck.describe(`from ${await numbered(path)}`) : []);
  const needed = (erasure?.identifiers ?? [])
    .flatMap(({ sql }) => [...wordsIn(sql)])
    .filter((word) => columnNamed(layouts.at(-1) ?? [], word));
  const isBlind = (columns: readonly Column[]): boolean => needed.some((word) => !columnNamed(columns, word));
  for (const [at, { path, isOld }] of copies.entries()) {
    const [own, columns] = [await numbered(path), layouts[at] ?? []];
    const from = erasure ? `(select *${absentColumnsSql(erasure, columns)} from ${own})` : own;
    const suspects = {
      dialect: DUCKDB,
      describe: (select: string): Promise<Column[]> => duck.describe(select),
      from,
      hashes: `from ${hashes}`,
    };
    const [isMatch, hasValues] = erasure
      ? [await isErasedSql(erasure, suspects), hasValuesSql(erasure, columns)]
      : ["false", "false"];
    await duck.run(
      `${at === 0 ? `create or replace temp table ${CHANGES} as` : `insert into ${CHANGES}`}
        select *, is_match and has_values as is_theirs from (select ${at} as copy, _daybook_place as place, ${isOld} as is_old, ${keys}, ${PRINT_1} as p1, ${PRINT_2} as p2,
          ${COPY_COLUMNS.deleted} as is_delete, ${isBlind(columns)} as is_blind,
          not ${COPY_COLUMNS.deleted} and ${isMatch} as is_match, not ${COPY_COLUMNS.deleted} and ${hasValues} as has_values from ${from})`,
    );
  }
  // A copy from before the identifier's column was added or renamed goes by its key's first version that has one.
  if (layouts.some(isBlind))
    await duck.run(`update ${CHANGES} c set is_theirs = has_values from (select ${key.map((_, at) => `k${at}`).join(", ")} from ${CHANGES}
      where not is_blind and not is_delete group by all having arg_min(is_match, copy)) t where c.is_blind and ${key.map((_, at) => `c.k${at} = t.k${at}`).join(" and ")}`);
}

/** Fills `KEPT` with the rows that stay. Their fingerprints must still add up, and a delete stays only after a row that does. */
async function decide(duck: Duck, key: readonly Column[], isBlanking: boolean): Promise<void> {
  const byKey = `partition by ${key.map((_, at) => `k${at}`).join(", ")}`;
  const inOrder = `over (${byKey} order by copy)`;
  const standing = `select *, bit_xor(p1) ${inOrder} as now1, bit_xor(p2) ${inOrder} as now2, is_delete or is_theirs and ${!isBlanking} as is_gone
    from ${CHANGES} qualify not is_old or copy = max(copy) filter (is_old) over (${byKey})`;
  const kept = `from (${standing}) qualify not is_gone or not lag(is_gone) ${inOrder}`;
  // A blanked row gets a fingerprint that no row has, so the next read saves it again.
  const print = (half: number): string => `case when is_gone then 0 when is_theirs then 1 else now${half} end::ubigint`;
  const change = (half: number): string => `xor(${print(half)}, coalesce(lag(${print(half)}) ${inOrder}, 0::ubigint))`;
  await duck.run(
    `create or replace temp table ${KEPT} as select copy, place, is_gone, is_theirs, ${change(1)} as n1, ${change(2)} as n2,
      is_theirs or n1 <> p1 or n2 <> p2 as is_changed from (${kept})`,
  );
}

/** Gives `use` the copies that change, by their places. */
export function withRevisedCopies<T>(
  copies: readonly CopyToRevise[],
  key: readonly Column[],
  erasure: Erasure | undefined,
  use: (revised: ReadonlyMap<number, RevisedCopy>) => Promise<T>,
): Promise<T> {
  return Duck.borrow(async (duck) => {
    const write = async (at: number, path: string): Promise<void> => {
      const from = await numbered(present(copies[at], "a copy").path);
      const columns = (await duck.describe(`select * exclude (_daybook_place) from ${from}`)).filter(
        (column) => !isCopyColumn(column),
      );
      const blanked = erasure ? blankedAmong(erasure, columns) : [];
      const list = columns.map((column) => {
        const isNull = columnNamed(key, column.name)
          ? "false"
          : blanked.includes(column)
            ? "k.is_gone or k.is_theirs"
            : "k.is_gone";
        return `case when not (${isNull}) then c.${quoteName(column.name)} end as ${quoteName(column.name)}`;
      });
      await duck.run(
        `copy (select ${list.join(", ")}, k.is_gone as ${COPY_COLUMNS.deleted}, c.${COPY_COLUMNS.number}, k.n1 as ${PRINT_1}, k.n2 as ${PRINT_2}
          from ${from} c join ${KEPT} k on k.copy = ${at} and k.place = c._daybook_place) to ${quoteText(path)} (format parquet, use_tmp_file false)`,
      );
    };
    try {
      await duck.setZone("UTC");
      await gather(duck, copies, key, erasure);
      await decide(duck, key, (erasure?.blank.length ?? 0) > 0);
      const changed = await duck.rows<{ copy: number; rows: number }>(
        `select copy, coalesce(k.n, 0) as rows from (select copy, count(*) as n from ${CHANGES} group by 1) c
          left join (select copy, count(*) as n, bool_or(is_changed) as is_changed from ${KEPT} group by 1) k using (copy)
          where k.n is distinct from c.n or k.is_changed`,
      );
      return await use(
        new Map(changed.map(({ copy, rows }) => [copy, { rows, write: (path): Promise<void> => write(copy, path) }])),
      );
    } finally {
      await duck.runRegardless(`drop table if exists ${CHANGES}; drop table if exists ${KEPT}`);
    }
  });
}
