// Chooses the keys by which a table is redone: those that tie most inputs, and then those that reopen the fewest rows.

import { listOf, sum } from "../../collections.ts";
import { nameList } from "../../sql/clauses.ts";
import { quoteName } from "../../sql/text.ts";
import { isTied, type TiedKey, type Use } from "../../sql/ties/ties.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

const SAMPLE = "_daybook_sample";
const SAMPLE_ROWS = 20;
const MOST_MEASURED = 6;
const MOST_KEYS = 3;
/** In a larger table, a second key costs more than it saves unless the first reopens many rows. */
const SMALL = { table: 10_000, rowsOfValue: 20 };

function tiedSites(key: TiedKey): number[] {
  return [...new Set(key.uses.map(({ input }) => input))].filter((site) => isTied(key, site));
}

/** How many other uses its ties go through, each of which costs a look at a table. */
function detourOf({ uses }: TiedKey): number {
  const of = ({ tie }: Use): number =>
    Math.max(0, ...(tie?.from ?? []).map((origin) => (origin === "due" ? 0 : 1 + of(uses[origin.use] as Use))));
  return sum(uses, of);
}

/** Those that tie anything, with the likeliest first. */
export function rankedKeys(keys: readonly TiedKey[]): TiedKey[] {
  return keys
    .filter((key) => tiedSites(key).length > 0)
    .sort((a, b) => tiedSites(b).length - tiedSites(a).length || detourOf(a) - detourOf(b));
}

/** Adds keys that tie a site which the chosen ones do not. */
export function withOtherSites(chosen: readonly TiedKey[], ranked: readonly TiedKey[]): TiedKey[] {
  const keys = [...chosen];
  for (const key of ranked)
    if (keys.length < MOST_KEYS && tiedSites(key).some((site) => !keys.some((other) => isTied(other, site))))
      keys.push(key);
  return keys;
}

/** For each list of keys, how many of the table's rows a row of the sample would reopen. */
async function rowsReopened(
  connection: Connection,
  table: string,
  lists: readonly (readonly TiedKey[])[],
): Promise<number[]> {
  const figures = lists.map((keys, at) => {
    const names = keys.map(({ column }) => quoteName(column));
    const tests = names.map((name) => `(t.${name} in (select ${name} from ${SAMPLE}) or t.${name} is null)`);
    const values = `select count(*) from (select distinct ${names.join(", ")} from ${SAMPLE}) d`;
    return `cast(count(*) filter (where ${tests.join(" and ")}) as double precision) / (${values}) as n${at}`;
  });
  const [row] = await connection.rows<Record<string, number>>(`select ${figures.join(", ")} from ${table} t`);
  return lists.map((_, at) => Number(row?.[`n${at}`]));
}

export async function chooseKeys(
  connection: Connection,
  table: string,
  rows: number,
  keys: readonly TiedKey[],
): Promise<TiedKey[]> {
  const ranked = rankedKeys(keys);
  const [first] = ranked;
  if (first === undefined) return [];
  const rivals = ranked.filter((key) => tiedSites(key).length === tiedSites(first).length).slice(0, MOST_MEASURED);
  if (rivals.length === 1 || rows === 0) return withOtherSites([first], ranked);
  const list = nameList(rivals.map(({ column }) => column));
  await connection.createTemp(
    SAMPLE,
    `select ${list} from ${table} limit ${SAMPLE_ROWS} offset ${Math.max(0, Math.floor(rows / 2) - SAMPLE_ROWS)}`,
  );
  const alone = await rowsReopened(
    connection,
    table,
    rivals.map((key) => [key]),
  );
  const least = Math.min(...alone);
  const best = rivals[alone.indexOf(least)] ?? first;
  const others = rivals.filter((key) => key !== best);
  if (least < (rows < SMALL.table ? 2 : SMALL.rowsOfValue)) return withOtherSites([best], ranked);
  const paired = await rowsReopened(
    connection,
    table,
    others.map((key) => [best, key]),
  );
  const second = Math.min(...paired) <= least / 2 ? others[paired.indexOf(Math.min(...paired))] : undefined;
  return withOtherSites([best, ...listOf(second)], ranked);
}
