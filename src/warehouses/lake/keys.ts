// Finds the intervals that hold some keys, in the files whose bounds have room for them.

import { nameList, sameKey } from "../../sql/clauses.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../../sql/text.ts";
import type { KeyedTable } from "../warehouse.ts";
import type { Engine } from "./engine.ts";
import { type Bound, boundSql } from "./iceberg/bounds.ts";
import { type KeySearch, narrowByHashes } from "./key-hashes.ts";
import type { Layout } from "./layout.ts";
import { rowsIn } from "./parquet.ts";
import { boundsOf, isPrunable } from "./pruning.ts";
import { type DataFile, dataFilesOf, tableName } from "./table.ts";

const HOLDERS = "_daybook_holders";

/** Another writer's bound may be cut inside a character. */
function literal(bound: Bound | undefined): string {
  if (bound === undefined) return "null";
  return typeof bound === "bigint" ? `${bound}::bigint` : `from_hex(${quoteText(bound.toString("hex"))})`;
}

/** `keys` is a table of them. A file must have room for some key in each column by itself. */
async function withRoomFor(
  { duck }: Engine,
  keys: string,
  { key }: KeyedTable,
  layout: Layout,
  all: readonly DataFile[],
): Promise<readonly DataFile[]> {
  let files = all;
  for (const column of layout.columns.filter(({ name }) => key.some((each) => each.name === name))) {
    if (!isPrunable(column) || files.length === 0) continue;
    const name = quoteName(column.name);
    const value = column.stored === "string" ? `encode(${name})` : `cast(${boundSql(name, column.stored)} as bigint)`;
    const least = column.stored === "string" ? "''::blob" : "'-9223372036854775808'::bigint";
    const rows = files.map(
      ({ file }, at) => `(${at}, ${boundsOf(file, column).map(literal)}, ${file.nulls.get(column.id) !== 0n})`,
    );
    // The first key at or past a file's lower bound decides.
    const found = await duck.rows<{ place: number }>(
      `select f.place from (select place, coalesce(lower, ${least}) as lower, upper, has_nulls from (values ${rows.join(", ")}) v (place, lower, upper, has_nulls)) f
       asof left join (select ${value} as key from ${keys}) k on f.lower <= k.key
       where k.key <= coalesce(f.upper, k.key) or f.has_nulls and exists (select 1 from ${keys} where ${name} is null)`,
    );
    const kept = new Set(found.map(({ place }) => place));
    files = files.filter((_, at) => kept.has(at));
  }
  return files;
}

/** As `KeyIndex.holders`. The commit then asks that no file which has changed since holds any of the keys. */
export async function holdersOf(
  context: Pick<KeySearch, "engine" | "draft" | "editor" | "ledgerSchema">,
  keyed: KeyedTable,
  rows: string,
): Promise<string> {
  const { engine, draft } = context;
  const { duck } = engine;
  const name = tableName(keyed.table);
  const table = await draft.neededTable(name);
  const keys = `_daybook_keys_${draft.temps.length}`;
  const select = `select ${nameList(keyed.key)} from (${rows}) r`;
  draft.temps.push(keys);
  await engine.running(draft, select, () => duck.run(`create or replace temp table ${keys} as ${select}`));
  const same = sameKey(
    keyed.key.map((column) => column.name),
    "k",
    "t",
    true,
  );
  const withRoom = (files: readonly DataFile[]): Promise<readonly DataFile[]> =>
    withRoomFor(engine, keys, keyed, table.layout, files);
  const findIn = async (files: readonly DataFile[]): Promise<boolean> => {
    const [found] = await draft.withPaths(files, (pathOf) =>
      duck.rows<{ Count: number }>(
        `create or replace temp table ${HOLDERS} as
         select distinct ${INTERVAL_COLUMN} from (${rowsIn(table.layout, files, pathOf)}) t semi join ${keys} k on ${same}`,
      ),
    );
    return found?.Count !== 0;
  };
  await findIn(
    await narrowByHashes({ ...context, table, key: keyed.key, keys }, await withRoom(await dataFilesOf(table))),
  );
  draft.noteRead(name, async (changed) => findIn(await withRoom(changed)));
  return `${HOLDERS} where true`;
}
