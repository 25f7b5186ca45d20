// Absence from a dump deletes a key, so a dump must be whole and alone. Whether there is one is for its source to say.

import { sum } from "../../collections.ts";
import { givesRows } from "../../ingest/twins.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry } from "../../ledger/records.ts";
import { Doubt, raiseDoubt } from "../../project/doubts.ts";
import { dumpSourcesOf } from "../../project/dump-sources.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { isSource } from "../../project/step.ts";
import { inWindow, nameList } from "../../sql/clauses.ts";
import { columnNamed } from "../../sql/columns.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import type { Target } from "../../tables/names.ts";
import { hasRows } from "../../tables/queries.ts";
import { Relations } from "../../tables/select/relations.ts";
import type { StoredTable } from "../../tables/stored.ts";
import { listSome, plural } from "../../text.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

async function hasRepeatedKey(
  connection: Connection,
  model: Step,
  source: Step,
  stored: StoredTable,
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
  stored: StoredTable,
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
      `Mend the file, for which ${source.name}_rejects has the reasons. If they are no rows`,
    );
  const filled = entries.filter(({ built }) => built?.rows);
  const files = filled.flatMap(({ built }) => built?.files?.filter(givesRows) ?? []);
  if (files.length < 2 || source.keying !== undefined || silence?.includes("two-dumps")) return;
  // The parts of one dump share no key.
  if (filled.length === 1 && (await hasRepeatedKey(connection, model, source, stored, rows)) === false) return;
  throw new Doubt(
    "two-dumps",
    `It may have more than one dump, ${listSome(
      files.map(({ name }) => name),
      3,
    )}, and a key that left between them would stay.`,
    "Give each dump an interval of its own, or take the earlier ones away and pass --allow-loss. If they are parts of one",
  );
}

/** The starts of those of a model's intervals in which its sources have a dump. It throws if one cannot be trusted. */
export async function dumpsAmong(
  connection: Connection,
  ledger: Ledger,
  target: Target & { readonly pipeline: Pipeline },
  intervals: readonly Interval[],
): Promise<Set<number>> {
  const { step, pipeline } = target;
  const relations = new Relations(connection, ledger, target);
  const all = dumpSourcesOf(pipeline, step);
  const named = all.filter(({ source }) => source.name === step.accountsFor?.step);
  const dumps = new Set<number>();
  for (const interval of intervals) {
    let isDump = all.length > 0;
    for (const { source, read } of named.length > 0 ? named : all) {
      const stored = relations.stored(source.id);
      const own = `select * from ${stored?.tables.main} where ${inWindow(connection.dialect, INTERVAL_COLUMN, interval)}`;
      if (stored !== undefined && read === undefined && isSource(source)) {
        const [first, last] = source.grid.overlapping(interval);
        const starts = Array.from({ length: last - first + 1 }, (_, at) => source.grid.at(first + at).startMs);
        await vet(
          connection,
          step,
          source,
          stored,
          starts.flatMap((startMs) => ledger.entry(source.id, startMs) ?? []),
          own,
        );
      }
      isDump &&=
        stored !== undefined &&
        (await hasRows(connection, read === undefined ? own : relations.select(read, interval)));
    }
    if (isDump) dumps.add(interval.startMs);
  }
  return dumps;
}
