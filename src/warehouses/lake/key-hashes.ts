// Where bounds leave many files, as random keys do, a side table of hashes is searched in their place. Each of its files stands for
// one file of rows, and a file that has none is read itself. So it can be behind, or dropped, and is never wrong.

import { groupBy } from "../../collections.ts";
import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import { shortHash } from "../../hash.ts";
import { LEDGER_SCHEMA } from "../../ledger/format.ts";
import type { Column } from "../../sql/column.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { hasExactEquality } from "../../sql/types.ts";
import type { Draft } from "./draft.ts";
import type { LakeEditor } from "./editor.ts";
import type { Engine } from "./engine.ts";
import { rowsIn } from "./parquet.ts";
import { type DataFile, dataFilesOf, type LakeTable, nameIn, partsOf, type TableName, withFiles } from "./table.ts";

const FEWEST_FILES = 8;
/** With 20 million keys, 100,000 new ones have a file read for nothing about once in ten times. */
const HASH_BITS = 44;
const COLUMNS: readonly Column[] = [
  { name: "source", type: "VARCHAR" },
  { name: "hash", type: "BIGINT" },
];
const PREFIX = "key_hashes_";

/** For a table of hashes: the id of the table that it serves, with no dashes. */
export function servedBy(name: TableName): string | undefined {
  const [namespace, own] = partsOf(name);
  return namespace.endsWith(LEDGER_SCHEMA) && /^key_hashes_[\da-f]{32}$/.test(own)
    ? own.slice(PREFIX.length)
    : undefined;
}

export interface KeySearch {
  readonly engine: Engine;
  readonly draft: Draft;
  readonly editor: LakeEditor;
  readonly ledgerSchema: string;
  readonly table: LakeTable;
  readonly key: readonly Column[];
  /** A temporary table of the keys that are sought. */
  readonly keys: string;
}

/** Those of `files` that may hold a key. It hashes any that have not been, for the next search. */
export async function narrowByHashes(search: KeySearch, files: readonly DataFile[]): Promise<readonly DataFile[]> {
  const { engine, draft, editor, table, keys } = search;
  const key = table.layout.columns.filter(({ name }) => search.key.some((each) => each.name === name));
  if (files.length < FEWEST_FILES || !key.every(({ type }) => hasExactEquality(type))) return files;
  const typed = key.map(({ name, type }) => {
    const value = `cast(${quoteName(name)} as ${type})`;
    return `${type === "VARCHAR" ? DUCKDB.plainText(value) : value} as ${quoteName(name)}`;
  });
  const hashesOf = (rows: string): string =>
    `select cast(${DUCKDB.fingerprint(key)} & ${2 ** HASH_BITS - 1} as bigint) as hash from (select ${typed.join(", ")} from ${rows})`;
  const form = JSON.stringify([DUCKDB.digestKind, HASH_BITS, key.map(({ id, type }) => [id, type])]);
  const sourceOf = ({ file }: DataFile): string => shortHash(form + file.location);

  const name = nameIn(search.ledgerSchema, PREFIX + table.uuid.replaceAll("-", ""));
  if ((await draft.table(name)) === undefined) await editor.create(name, COLUMNS);
  const before = await draft.neededTable(name);
  const hashed = groupBy(await dataFilesOf(before), ({ file }) =>
    String(file.lower.get(before.layout.columns[0]?.id ?? 0)),
  );
  const live = new Set((await dataFilesOf(table)).map(sourceOf));
  const stale = [...hashed].flatMap(([source, own]) => (live.has(source) ? [] : own.map(({ file }) => file)));
  if (stale.length > 0) draft.tables.set(name, withFiles(before, [], stale));

  const searched = files.flatMap((file) => hashed.get(sourceOf(file)) ?? []);
  const found = await draft.withPaths(searched, (pathOf) =>
    engine.duck.rows<{ source: string }>(
      `select distinct source from (${rowsIn(before.layout, searched, pathOf)}) semi join (${hashesOf(keys)}) using (hash)`,
    ),
  );
  const fresh = files.filter((file) => !hashed.has(sourceOf(file)));
  await draft.withPaths(fresh, async (pathOf) => {
    for (const each of fresh) {
      const rows = rowsIn(table.layout, [{ ...each, deletes: [] }], pathOf);
      await editor.load(
        name,
        COLUMNS,
        `select ${quoteText(sourceOf(each))}, hash from (${hashesOf(`(${rows})`)}) order by hash`,
      );
    }
  });
  const sources = new Set(found.map(({ source }) => source));
  return files.filter((file) => sources.has(sourceOf(file)) || fresh.includes(file));
}
