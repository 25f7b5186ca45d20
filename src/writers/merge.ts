import { listOf } from "../collections.ts";
import { failure, present } from "../errors.ts";
import type { Keying } from "../project/step.ts";
import { isFirst, nameList, rowList, sameKey, startingAt } from "../sql/clauses.ts";
import { type Column, DELETED } from "../sql/column.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";
import { hasExactEquality } from "../sql/types.ts";
import { fingerprintOfRow } from "../tables/checksums.ts";
import { byKeep, keyingIn, preference } from "../tables/keys.ts";
import type { Tables } from "../tables/names.ts";
import { columnsThatDiffer, hasNullKeys, hasRows, sampleOf } from "../tables/queries.ts";
import { aligned, type StagedRows } from "../tables/staged.ts";
import type { Connection, KeyIndex } from "../warehouses/warehouse.ts";
import { withDeletes } from "./deletes.ts";
import type { Placement, RowsMoved } from "./placement.ts";

const RANKED = "_daybook_ranked";
const TIED = "_daybook_tied_rows";
const TIES_SHOWN = 3;
/** Where a candidate for a key comes from. */
const FROM = { batch: 0, kept: 1, superseded: 2 };

export interface Merge {
  readonly tables: Tables;
  readonly columns: readonly Column[];
  readonly keying: Keying;
  readonly tableVersion: object;
  /** A SELECT of the new rows, with `DELETED` after the interval if the tables mark deletes. */
  readonly rows: string;
  /** Selects the rows that the batch's intervals wrote before, if they are to be withdrawn. */
  readonly withdrawn: string | undefined;
}

export async function mergeOf(connection: Connection, placement: Placement): Promise<Merge> {
  const { step, tables, record, columns, own, replaces } = placement;
  const keying = present(keyingIn(step, record.shape, columns), "the step's key");
  // The rows of a keyed table are always staged, since they must be ranked first.
  const rows = placement.rows as StagedRows | undefined;
  return {
    tables,
    columns,
    keying,
    // The record is a new object after another process's commit or a rebuild, which is when a cached index goes stale.
    tableVersion: record,
    rows: tables.marksDeletes
      ? await withDeletes(connection, keying, rows, columns)
      : aligned(connection, rows, columns),
    withdrawn: replaces ? own : undefined,
  };
}

/** Gives the SQL condition that the rows `left` and `right` have the same key. */
type Matcher = (key: readonly string[], left: string, right: string) => Promise<string>;

/** NULL keys need a slower comparison. The query that looks for them runs once, and only if a comparison is needed. */
function matcherFor(connection: Connection, keys: string, key: readonly string[]): Matcher {
  let hasNulls: Promise<boolean> | undefined;
  return async (columns, left, right): Promise<string> => {
    hasNulls ??= hasNullKeys(connection, keys, key);
    return sameKey(columns, left, right, await hasNulls);
  };
}

/** A SELECT of the keys whose rows are being withdrawn, if any are. */
function vacatedKeys({ tables, keying, withdrawn }: Merge): string | undefined {
  const select = (table: string | undefined): string =>
    `select ${nameList(keying.columns)} from ${table} where ${withdrawn}`;
  // To withdraw a delete may bring a row back.
  return (
    withdrawn &&
    select(tables.main) + (tables.marksDeletes ? ` union all ${select(tables.superseded)} and ${DELETED.name}` : "")
  );
}

/** The columns of the side table. */
function asideColumns({ tables, columns }: Merge): (Column | string)[] {
  return [...columns, INTERVAL_COLUMN, ...(tables.marksDeletes ? [DELETED] : [])];
}

function asideList(merge: Merge): string {
  return nameList(asideColumns(merge));
}

/** The stored rows that compete for the batch's keys, or that may succeed a withdrawn row. */
async function rivals(connection: Connection, merge: Merge, index: KeyIndex | undefined): Promise<string[]> {
  const { tables, columns, keying, withdrawn } = merge;
  const key = nameList(keying.columns);
  const vacated = vacatedKeys(merge);
  const sought = `(select ${key} from (${merge.rows}) s${vacated ? ` union all ${vacated}` : ""})`;
  const matches = matcherFor(connection, sought, keying.columns);
  const among = async (select: string): Promise<string> =>
    `exists (select 1 from (${select}) s where ${await matches(keying.columns, "s", "t")})`;
  const stays = withdrawn === undefined ? "true" : `not (${withdrawn})`;
  // The key column alone says which intervals to look in, so the other columns of the rest are never read.
  const contested = tables.marksDeletes ? `select * from ${sought} s` : merge.rows;
  const holding = (await index?.holders(contested)) ?? `${tables.main} t where ${await among(contested)}`;
  const holders = await connection.rows<{ at: number }>(
    `select ${connection.dialect.epochMs(INTERVAL_COLUMN)} as at from ${holding} and ${stays} group by ${INTERVAL_COLUMN}`,
  );
  const found: string[] = [];
  if (holders.length > 0) {
    const where = startingAt(
      connection.dialect,
      holders.map(({ at }) => at),
    );
    found.push(
      `select ${rowList(columns)}${tables.marksDeletes ? ", false" : ""}, ${FROM.kept} from ${tables.main} t where ${where} and ${await among(contested)}`,
    );
  }
  const aside = `select ${asideList(merge)}, ${FROM.superseded} from ${tables.superseded} t where ${stays}`;
  if (vacated !== undefined)
    found.push(`${aside}${tables.marksDeletes ? ` and not ${DELETED.name}` : ""} and ${await among(vacated)}`);
  // The best delivery of a deleted key is in the side table.
  if (tables.marksDeletes) found.push(`${aside} and ${DELETED.name} and ${await among(contested)}`);
  return found;
}

/** A tie fails its interval even if another interval's row would win, or the result would depend on order. */
async function refuseTies(connection: Connection, { columns, keying }: Merge, matches: Matcher): Promise<void> {
  const group = `partition by ${nameList([...keying.columns, INTERVAL_COLUMN])}`;
  const order = keying.keep.length === 0 ? "" : ` order by ${byKeep(keying)}`;
  const hasPeers = `exists (select 1 from ${RANKED} p where p._daybook_peer and ${await matches(keying.columns, "p", "k")})`;
  const tied = `select * from (
      select *, count(*) over (${group}) as _daybook_tied from (
        select distinct ${rowList(columns)}, ${fingerprintOfRow(connection.dialect, columns)} as _daybook_print from (
          select *, rank() over (${group}${order}) as _daybook_tier from ${RANKED} k where _daybook_from = ${FROM.batch} and ${hasPeers}) r
        where _daybook_tier = 1) d) c
    where _daybook_tied > 1 order by ${nameList([...keying.columns, INTERVAL_COLUMN])}`;
  if (!(await hasRows(connection, tied))) return;
  await connection.createTemp(TIED, `select * from (${tied}) t limit ${TIES_SHOWN}`);
  const key = columns.filter(({ name }) => keying.columns.includes(name));
  const first = `select * from ${TIED} order by ${nameList([...key, INTERVAL_COLUMN])} limit 1`;
  const rivals = `select t.* from ${TIED} t join (${first}) f on ${sameKey([...keying.columns, INTERVAL_COLUMN], "t", "f", true)}`;
  const [shared] = await sampleOf(connection, first, key);
  const sample = await sampleOf(connection, rivals, await columnsThatDiffer(connection, rivals, columns));
  const kept = keying.keep.map(({ column }) => ` and a "${column}"`).join("");
  throw failure(
    "key_tie",
    `Rows that differ share a key ${shared}${kept}, and nothing says which to keep: ${sample.join(" and ")}.`,
    'Add a column to `key`, choose with `keep`, or set ties: "any" if either will do.',
  );
}

async function settleContests(connection: Connection, merge: Merge): Promise<string | undefined> {
  const { tables, columns, keying } = merge;
  const matches = matcherFor(connection, RANKED, keying.columns);
  const isRunnerUp = `${INTERVAL_COLUMN} is distinct from _daybook_winner and _daybook_from <> ${FROM.superseded}`;
  const moves = await connection.rows<{ origin: number; at: number; peers: boolean; yields: boolean }>(
    `select _daybook_from as origin, ${connection.dialect.epochMs(INTERVAL_COLUMN)} as at,
       bool_or(_daybook_peer) as peers, bool_or(${isRunnerUp}) as yields
     from ${RANKED} where (_daybook_rank > 1) <> (_daybook_from = ${FROM.superseded}) group by _daybook_from, ${INTERVAL_COLUMN}`,
  );
  const startsFrom = (origin: number): number[] => moves.filter((move) => move.origin === origin).map(({ at }) => at);
  if (moves.some((move) => move.peers) && !keying.anyTie) await refuseTies(connection, merge, matches);
  const side = present(tables.superseded, "the side table");
  for (const [table, origin, rank] of [
    [tables.main, FROM.kept, "> 1"],
    [side, FROM.superseded, "= 1"],
  ] as const) {
    if (startsFrom(origin).length === 0) continue;
    await connection.edit.delete(table, {
      using: `${RANKED} r`,
      where: `r._daybook_from = ${origin} and r._daybook_rank ${rank}
       and ${startingAt(connection.dialect, startsFrom(origin), "t.")} and ${await matches([...keying.columns, INTERVAL_COLUMN], "t", "r")}`,
    });
  }
  if (moves.some((move) => move.yields)) {
    await connection.edit.insert(
      side,
      asideColumns(merge),
      `select ${asideList(merge)} from (
         select *, row_number() over (partition by ${nameList([...keying.columns, INTERVAL_COLUMN])} order by _daybook_rank) as _daybook_nth
         from ${RANKED} where ${isRunnerUp}) r
       where ${isFirst("_daybook_nth", columns)} order by ${INTERVAL_COLUMN}`,
    );
  }
  if (startsFrom(FROM.kept).length === 0) return undefined;
  return `select ${rowList(columns)} from ${RANKED} where _daybook_from = ${FROM.kept} and _daybook_rank > 1`;
}

/** Ranks the candidates within each `group`, into `RANKED`. Where the best one deletes its key, none has rank 1. */
async function rank(connection: Connection, merge: Merge, group: string, candidates: readonly string[]): Promise<void> {
  const { tables, columns, keying } = merge;
  const byContent = keying.anyTie
    ? columns.toSorted((a, b) => (a.name < b.name ? -1 : 1)).map(({ name }) => `, ${quoteName(name)} nulls last`)
    : [];
  // Rows that sort as equal may still differ, as 0.0 and -0.0 do.
  const inexact = columns.filter(({ type }) => !hasExactEquality(type));
  if (keying.anyTie && inexact.length > 0) byContent.push(`, ${fingerprintOfRow(connection.dialect, inexact)}`);
  const isGone = `first_value(${DELETED.name}) over contest`;
  const [place, winner] = ["row_number() over contest", `first_value(${INTERVAL_COLUMN}) over contest`];
  // The winner is picked before any write: an engine's own MERGE would insert a new key twice.
  await connection.createTemp(
    RANKED,
    `select *, ${place}${tables.marksDeletes ? ` + cast(${isGone} as integer)` : ""} as _daybook_rank, rank() over contest <> ${place} as _daybook_peer,
       ${tables.marksDeletes ? `case when not ${isGone} then ${winner} end` : winner} as _daybook_winner
     from (${candidates.join(" union all ")}) c
     window contest as (partition by ${group} order by ${preference(keying)}, _daybook_from${byContent.join("")})`,
  );
}

/** Gives a SELECT of each interval's best row for each of its keys, whatever other intervals have. */
export async function bestOfEachInterval(connection: Connection, merge: Merge): Promise<string> {
  const { keying } = merge;
  await rank(connection, merge, nameList([...keying.columns, INTERVAL_COLUMN]), [
    `select *, ${FROM.batch} as _daybook_from from (${merge.rows}) s`,
  ]);
  if (!keying.anyTie && (await hasRows(connection, `select 1 from ${RANKED} where _daybook_peer`)))
    await refuseTies(connection, merge, matcherFor(connection, RANKED, keying.columns));
  return `select ${asideList(merge)} from ${RANKED} where _daybook_rank = case when _daybook_winner is null then 2 else 1 end`;
}

/** Leaves one row for each key in the table, and each interval's runner-up beside it. */
export async function mergeByKey(connection: Connection, placement: Placement): Promise<RowsMoved> {
  const merge = await mergeOf(connection, placement);
  const { tables, columns, keying, withdrawn } = merge;
  const key = nameList(keying.columns);
  const index = await connection.keyIndex({
    table: tables.main,
    key: columns.filter(({ name }) => keying.columns.includes(name)),
    tableVersion: merge.tableVersion,
  });
  const candidates = [
    `select *, ${FROM.batch} as _daybook_from from (${merge.rows}) s`,
    ...(await rivals(connection, merge, index)),
  ];
  await rank(connection, merge, key, candidates);
  const vacated = vacatedKeys(merge);
  const dropsKeys =
    vacated !== undefined && (await hasRows(connection, `${vacated} except select ${key} from ${RANKED}`));
  if (withdrawn !== undefined)
    for (const table of [tables.main, ...listOf(tables.superseded)])
      await connection.edit.delete(table, { where: withdrawn });
  const displaced = await settleContests(connection, merge);
  const added = `select ${rowList(columns)} from ${RANKED} where _daybook_rank = 1 and _daybook_from <> ${FROM.kept}`;
  await connection.edit.insert(tables.main, [...columns, INTERVAL_COLUMN], `${added} order by ${INTERVAL_COLUMN}`);
  await index?.add(added);
  return { added, displaced, dropsKeys };
}
