// Absence from a dump deletes a key, so a dump must be whole and alone. Whether there is one is for its source to say.

import { sum } from "../../collections.ts";
import { givesRows } from "../../ingest/twins.ts";
import { ranCause } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { Doubt, raiseDoubt } from "../../project/doubts.ts";
import type { DumpSource } from "../../project/dump-sources.ts";
import { dumpSourcesOf } from "../../project/dump-sources.ts";
import { withDescendants } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { isSource } from "../../project/step.ts";
import { byColumnOf } from "../../reads/by-column.ts";
import { inWindow, nameList, valueInWindow } from "../../sql/clauses.ts";
import { columnNamed, isTimeColumn } from "../../sql/columns.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { rowsByInterval } from "../../tables/checksums.ts";
import type { Target } from "../../tables/names.ts";
import { deliveriesOf } from "../../tables/names.ts";
import { hasRows } from "../../tables/queries.ts";
import { Relations } from "../../tables/select/relations.ts";
import type { StoredTable } from "../../tables/stored.ts";
import { listSome, plural } from "../../text.ts";
import { type Interval, overlaps } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

async function hasRepeatedKey(
  connection: Connection,
  model: Step,
  source: Step,
  stored: Pick<StoredTable, "columns">,
  rows: string,
): Promise<boolean | undefined> {
  const names = model.keying?.columns.map((name) => columnNamed(stored.columns, name)?.name) ?? [];
  const own = names.includes(undefined) ? undefined : nameList(names as string[]);
  const key =
    model.accountsFor?.step === source.name
      ? model.accountsFor.keySql.map((sql) => `(${sql}\n)`).join(", ")
      : undefined;
  const list = own ?? key;
  return list === undefined
    ? undefined
    : hasRows(connection, `select 1 from (${rows}) s group by ${list} having count(*) > 1`);
}

async function vet(
  connection: Connection,
  model: Step,
  source: Step,
  stored: Pick<StoredTable, "columns">,
  entries: readonly Entry[],
  rows: string,
): Promise<void> {
  const { silence } = model.options;
  const rejected = sum(entries, ({ built }) => built?.rejected ?? 0);
  if (rejected > 0)
    raiseDoubt(
      silence,
      "partial-snapshot",
      `"${source.name}" rejected ${plural(rejected, "row")} of this dump, whose keys would count as deleted.`,
      `Fix the file, for which ${source.name}_rejects has the reasons. If they are no rows`,
    );
  const filled = entries.filter(({ built }) => built?.rows);
  const files = filled.flatMap(({ built }) => built?.files?.filter(givesRows) ?? []);
  if (
    sum(files, ({ parts }) => parts?.length ?? 1) < 2 ||
    source.keying !== undefined ||
    silence?.includes("two-dumps")
  )
    return;
  // The parts of one dump share no key.
  if (filled.length === 1 && (await hasRepeatedKey(connection, model, source, stored, rows)) === false) return;
  throw new Doubt(
    "two-dumps",
    `It may have more than one dump, ${listSome(
      files.map(({ name, parts = [] }) => (parts.length > 1 ? `the ${parts.length} parts of ${name}` : name)),
      3,
    )}, and a key that left between them would stay.`,
    "If each is a whole dump, give it an interval of its own. If they are parts of one, name the source and its key in `accountsFor`. If they have none",
  );
}

/** Whether one of a model's sources has a dump for an interval. */
async function hasDump(
  connection: Connection,
  ledger: Ledger,
  target: Target & { readonly pipeline: Pipeline },
  { source, read }: DumpSource,
  interval: Interval,
): Promise<boolean> {
  const { dialect } = connection;
  const { step } = target;
  const relations = new Relations(connection, ledger, target);
  const [stored, through] = [source.id, read?.from ?? source.id].map((id) => relations.stored(id));
  if (stored === undefined || through === undefined) return false;
  const isOwn = inWindow(dialect, INTERVAL_COLUMN, interval);
  const own = `select * from ${stored.tables.main} where ${isOwn}`;
  // A whole table does not say in which interval a row came.
  const isOfWhole = through.shape.holds !== "intervals";
  const table = read?.by === undefined || isOfWhole ? undefined : relations.tableOf(read, true);
  const picked = read && table?.rows(valueInWindow(dialect, byColumnOf(table, read), step.grid.zone.name, interval));
  const spans = picked
    ? [...(await rowsByInterval(connection, `(${picked})`, "true")).keys()].map((ms) => source.grid.holding(ms))
    : [interval];
  const entriesIn = (span: Interval): Entry[] => {
    const [first, last] = source.grid.overlapping(span);
    return Array.from(
      { length: last - first + 1 },
      (_, at) => ledger.entry(source.id, source.grid.at(first + at).startMs) ?? [],
    ).flat();
  };
  // Which dump a rejected row is of cannot be told, so one with no loaded row beside it is held against its own interval.
  const entries = [
    ...new Set([...spans.flatMap(entriesIn), ...entriesIn(interval).filter(({ built }) => built?.rows === 0)]),
  ];
  if (isSource(source)) await vet(connection, step, source, table ?? stored, entries, picked ?? own);
  if (read === undefined) return hasRows(connection, own);
  const isThere = await hasRows(connection, relations.select(read, interval));
  const isFiltered = read.by !== undefined && (read.via !== undefined || isOfWhole);
  const dated = isFiltered ? columnNamed(stored.columns, read.by ?? "") : undefined;
  const landed =
    dated && isTimeColumn(dated)
      ? `select 1 from ${stored.tables.main} where ${valueInWindow(dialect, dated, step.grid.zone.name, interval)}`
      : own;
  const isDropped = isFiltered
    ? !isThere && (await hasRows(connection, landed))
    : read.from !== source.id &&
      (await hasRows(connection, own)) &&
      !(await hasRows(connection, deliveriesOf(through.tables, through.columns, isOwn)));
  if (isDropped)
    raiseDoubt(
      step.options.silence,
      "partial-snapshot",
      `"${read.via?.step ?? read.from.name}" left nothing of the rows that "${source.name}" has for this interval, so it is not known which dump is empty.`,
      "Move that filter into this model. If they were no dump",
    );
  return isThere;
}

/** The starts of those of a model's intervals in which its sources have a dump. It throws if one cannot be trusted. */
export async function dumpsAmong(
  connection: Connection,
  ledger: Ledger,
  target: Target & { readonly pipeline: Pipeline },
  intervals: readonly Interval[],
): Promise<Set<number>> {
  const { step, pipeline } = target;
  const all = dumpSourcesOf(pipeline, step);
  // `rows_as_of` gives a whole table at every interval.
  if (all.length === 0 && step.reads.some(({ extent }) => extent === "history"))
    return new Set(intervals.map(({ startMs }) => startMs));
  const named = all.filter(({ source }) => source.name === step.accountsFor?.step);
  const deciding = named.length > 0 ? named : all;
  const dumps = new Set<number>();
  for (const interval of intervals) {
    const absent: DumpSource[] = [];
    for (const each of all) if (!(await hasDump(connection, ledger, target, each, interval))) absent.push(each);
    const there = deciding.find((each) => !absent.includes(each));
    if (there === undefined) continue;
    if (absent[0] !== undefined)
      raiseDoubt(
        step.options.silence,
        "partial-snapshot",
        `"${there.source.name}" has rows for this interval and "${absent[0].source.name}" has none, so this may be part of a dump.`,
        "Give each dump a model of its own, and unite those in a table(). If one only adds columns to the other, name the dump in accountsFor. Then",
      );
    if (!deciding.some((each) => absent.includes(each))) dumps.add(interval.startMs);
  }
  return dumps;
}

/** A dump that gains a rejected row may have the same loaded ones, so no change to those would have it judged again. */
export function markDumpsOf(transaction: Transaction, pipeline: Pipeline, source: Step, interval: Interval): void {
  for (const { id, keying } of withDescendants(pipeline, [source])) {
    if (!keying?.isSnapshot || id.pipeline !== pipeline.name) continue;
    const reached = transaction
      .entriesOf(id)
      .values()
      .filter((entry) => entry.built && overlaps(entry, interval));
    transaction.mark(reached.map(({ startMs }) => ({ id, startMs, causes: [ranCause(source.name, interval)] })));
  }
}
