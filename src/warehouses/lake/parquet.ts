// A table's Parquet files, read and written by DuckDB. Columns go by field id, never by name.

import { statSync } from "node:fs";
import { type Duck, pathList } from "../../drivers/duckdb/duck.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { Draft } from "./draft.ts";
import { boundSql, encodeBound, hasBounds, MOST_BOUND_LENGTH } from "./iceberg/bounds.ts";
import { FILE_PATH_ID, type LakeFile, POSITION_ID } from "./iceberg/manifests.ts";
import { fieldIdsOf, readSchemaOf, storedValue } from "./iceberg/types.ts";
import { fieldsOf, type Layout } from "./layout.ts";
import type { DataFile, LakeTable } from "./table.ts";

/** Where a row lies: the index of its file among those selected, and its place in that. */
export const [FILE, POSITION]: readonly [string, string] = ["_daybook_file", "_daybook_position"];

/** A worker fetches whole files, so they are smaller than Iceberg's usual 512 MB. */
export const TARGET_BYTES: number = 64 * 1024 ** 2;
/** By DuckDB's Bloom filters, Trino would skip the rows that have -0.0 when it seeks 0. */
const PARQUET = "format parquet, compression zstd, write_bloom_filter false";

export type PathOf = (location: string) => string;

/** Each column is `c` and its id. */
function readFiles({ columns }: Layout, paths: readonly string[]): string {
  const schema = readSchemaOf(columns.map(({ id, stored }) => ({ id, name: `c${id}`, type: stored })));
  return `read_parquet(${pathList(paths)}, schema = ${schema}, hive_partitioning = false, can_have_nan = true)`;
}

/** A SELECT of the positions that are deleted in some files, if any may be. */
export function deletedIn(files: readonly DataFile[], pathOf: PathOf): string | undefined {
  const paths = new Set(files.flatMap(({ deletes }) => deletes.map(({ location }) => pathOf(location))));
  if (paths.size === 0) return undefined;
  const named = files.flatMap(({ file, deletes }, at) =>
    deletes.length === 0 ? [] : `(${quoteText(file.location)}, ${at})`,
  );
  return `select f.${FILE}, d.pos as ${POSITION} from read_parquet(${pathList([...paths])}, hive_partitioning = false, union_by_name = true) d
    join (values ${named.join(", ")}) f (file_path, ${FILE}) on f.file_path = d.file_path`;
}

/** A SELECT of the live rows of some files. */
export function rowsIn(
  layout: Layout,
  files: readonly DataFile[],
  pathOf: PathOf,
  showsPlaces: boolean = false,
): string {
  const isEmpty = files.length === 0;
  const list = layout.columns.map(
    ({ id, name, type }) => `cast(${isEmpty ? "null" : `c${id}`} as ${type}) as ${quoteName(name)}`,
  );
  if (showsPlaces)
    list.push(`${isEmpty ? 0 : "file_index"} as ${FILE}`, `${isEmpty ? 0 : "file_row_number"} as ${POSITION}`);
  if (isEmpty) return `select ${list.join(", ")} where false`;
  const paths = files.map(({ file }) => pathOf(file.location));
  const deleted = deletedIn(files, pathOf);
  const live = deleted && ` anti join (${deleted}) d on d.${FILE} = file_index and d.${POSITION} = file_row_number`;
  return `select ${list.join(", ")} from ${readFiles(layout, paths)}${live ?? ""}`;
}

async function describeFile(duck: Duck, layout: Layout, path: string, location: string): Promise<LakeFile> {
  const bounded = layout.columns.flatMap(({ id, stored }) => (hasBounds(stored) ? { id, stored } : []));
  // As text, one that begins with a byte-order mark would lose that on its way here.
  const measures = bounded.map(({ id, stored }) => {
    const [least, greatest] = ["min", "max"].map((pick) => `cast(${boundSql(`${pick}(c${id})`, stored)} as varchar)`);
    return `, count(*) - count(c${id}) as nulls_${id}, hex(left(${least}, ${MOST_BOUND_LENGTH})) as lower_${id},
      if(length(${greatest}) <= ${MOST_BOUND_LENGTH}, hex(${greatest}), null) as upper_${id}`;
  });
  const [found = {}] = await duck.rows(`select count(*) as n ${measures.join("")} from ${readFiles(layout, [path])}`);
  const boundsNamed = (name: string): Map<number, Buffer> =>
    new Map(
      bounded.flatMap(({ id, stored }) => {
        const text = found[`${name}_${id}`];
        return typeof text === "string" ? [[id, encodeBound(Buffer.from(text, "hex"), stored)]] : [];
      }),
    );
  return {
    location,
    isDeletes: false,
    rows: Number(found.n),
    bytes: statSync(path).size,
    nulls: new Map(bounded.map(({ id }) => [id, BigInt(Number(found[`nulls_${id}`]))])),
    lower: boundsNamed("lower"),
    upper: boundsNamed("upper"),
  };
}

/** The statement that writes one file. `values` has SQL over `from` for each of the layout's columns. */
export function copyTo(path: string, layout: Layout, values: readonly string[], from: string): string {
  const list = layout.columns.map(
    (column, at) => `${storedValue(values[at] ?? "null", column, column.stored)} as ${quoteName(column.name)}`,
  );
  return `copy (select ${list.join(", ")} from ${from}) to ${quoteText(path)} (${PARQUET}, field_ids ${fieldIdsOf(fieldsOf(layout))})`;
}

/** Makes a file that `copyTo` wrote a table's. One that is too large is split, which DuckDB cannot do at once and keep the rows' order. */
export async function adoptRows(duck: Duck, draft: Draft, table: LakeTable, path: string): Promise<LakeFile[]> {
  const { layout } = table;
  let paths = [path];
  if (statSync(path).size > 2 * TARGET_BYTES) {
    const list = layout.columns.map(({ id, name }) => `c${id} as ${quoteName(name)}`);
    const [parts] = await duck.rows<{ Files: string[] }>(
      `copy (select ${list.join(", ")} from ${readFiles(layout, paths)}) to ${quoteText(draft.path())}
       (${PARQUET}, field_ids ${fieldIdsOf(fieldsOf(layout))}, file_size_bytes ${TARGET_BYTES}, return_files)`,
    );
    paths = parts?.Files ?? paths;
  }
  const files: LakeFile[] = [];
  for (const each of paths) files.push(await describeFile(duck, layout, each, draft.adopt(table, each)));
  return files.filter(({ rows }) => rows > 0);
}

/** Writes all the positions that are deleted in one file. `positions` is a SELECT of them. */
export async function writeDeletes(
  duck: Duck,
  draft: Draft,
  table: LakeTable,
  { location: target }: LakeFile,
  positions: string,
): Promise<LakeFile> {
  const path = draft.path();
  const rows = await duck.run(
    `copy (select ${quoteText(target)} as file_path, cast(${POSITION} as bigint) as pos from (${positions}) order by 2)
     to ${quoteText(path)} (${PARQUET}, field_ids {file_path: ${FILE_PATH_ID}, pos: ${POSITION_ID}})`,
  );
  const bounds = new Map([[FILE_PATH_ID, Buffer.from(target)]]);
  const location = draft.adopt(table, path);
  return {
    location,
    isDeletes: true,
    rows,
    bytes: statSync(path).size,
    nulls: new Map(),
    lower: bounds,
    upper: bounds,
  };
}
