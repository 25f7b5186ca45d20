import { failure } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Built } from "../ledger/records.ts";
import { Doubt, raiseDoubt } from "../project/doubts.ts";
import { nameIn, stepWithId, withViews } from "../project/graph.ts";
import { AS_TABLE } from "../project/reads.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { checksOfScope, isDerived, isView, isWhole, rowReads } from "../project/step.ts";
import { upstreamOf } from "../reads/registry.ts";
import { throughRead } from "../reads/through.ts";
import { readUnrecorded } from "../sources/source.ts";
import { factsOfText } from "../sql/facts.ts";
import { digestOfTable } from "../tables/checksums.ts";
import { fingerprintOfWatched, watchedByChecks, watchedBySql } from "../tables/select/reach.ts";
import { storedOf } from "../tables/stored.ts";
import type { TaskContext } from "../tables/task-context.ts";
import { nameOf } from "../time/format.ts";
import type { Interval } from "../time/interval.ts";
import { FOREVER_MS, OPENING_MS } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** What an entry keeps of the reads that no mark follows. */
export type Unmarked = Pick<Built, "isProvisional" | "readsClock" | "watched">;

/** A view is worked out in its reader's zone. Whether that matters is for its rows to say. */
async function refuseViewsOfOtherZones(
  connection: Connection,
  ledger: Ledger,
  { pipeline, step }: TaskContext,
): Promise<void> {
  const { zone } = step.grid;
  for (const { from, how } of step.options.silence?.includes("view-zone")
    ? []
    : step.reads.filter(({ extent }) => extent === "table")) {
    const [view, stored] = [stepWithId(pipeline, from), storedOf(connection, ledger, from)];
    if (!isView(view) || view.grid.zone === zone || stored === undefined) continue;
    await connection.setZone(view.grid.zone.name);
    await connection.createTemp("_daybook_view_rows", `select * from ${stored.tables.main}`);
    await connection.setZone(zone.name);
    const own = await digestOfTable(connection, "_daybook_view_rows", stored.columns);
    // To read it by time is to write out its SQL, in which PostgreSQL has not yet fixed the zone of a literal.
    const seen = how === throughRead.how ? `(${ledger.record(from)?.select})` : stored.tables.main;
    if (own !== (await digestOfTable(connection, seen, stored.columns)))
      throw new Doubt(
        "view-zone",
        `The view "${nameIn(pipeline.name, from)}" gives other rows in this step's zone, ${zone.name}, than in its own, ${view.grid.zone.name}.`,
        "Make it a table(), or name the zone in its SQL. If that is meant",
      );
  }
}

function routinesAmong(watched: readonly string[]): string[] {
  return watched.filter((name) => name.endsWith("()")).map((name) => name.slice(0, -2));
}

/** Whether a routine that it calls reads the clock. A model's rows would then depend on when it ran. */
async function callsClock(
  connection: Connection,
  { step }: TaskContext,
  watched: readonly string[],
): Promise<true | undefined> {
  for (const name of routinesAmong(watched)) {
    if (!factsOfText(await connection.catalog.routineText(name)).readsClock) continue;
    if (isWhole(step)) return true;
    if (isDerived(step) && !step.options.silence?.includes("clock"))
      throw failure(
        "clock",
        `It uses ${name}, which reads the clock, so a re-run could give other rows.`,
        `Pass it '{{ data_interval_end }}' instead. If no row depends on that, set silence: ["clock"].`,
      );
  }
  return undefined;
}

/** A view that is read by interval or by version must give each row by itself, and a macro may hide that it does not. */
async function refuseHiddenWindows(
  connection: Connection,
  ledger: Ledger,
  { pipeline, step }: TaskContext,
): Promise<void> {
  if (connection.dialect.grammar !== "duckdb") return;
  for (const { via, reader } of step.reads) {
    const views = via === undefined ? [] : withViews(pipeline, stepWithId(pipeline, upstreamOf(via, reader)));
    for (const { id } of views)
      for (const name of routinesAmong(Object.keys(ledger.entry(id, OPENING_MS)?.built?.watched ?? {})))
        if (/\b(over|unnest|unlist)\s*\(/i.test(await connection.catalog.routineText(name)))
          throw failure(
            "view-shape",
            `The view "${id.name}" calls ${name}(), a macro with a window or an unnest, so it does more than project and filter rows.`,
            AS_TABLE,
          );
  }
}

/** A step, and those whose rows come through it. */
function withSources(pipeline: Pipeline, step: Step): Step[] {
  return [
    step,
    ...(isDerived(step) ? rowReads(step) : []).flatMap(({ from }) =>
      from === step.id ? [] : withSources(pipeline, stepWithId(pipeline, from)),
    ),
  ];
}

/** Before an origin with no past was first read, its table is not known to have been empty. */
export function refuseUnknownPast(
  ledger: Ledger,
  { pipeline, step }: TaskContext,
  intervals: readonly Interval[],
): void {
  const reads = step.reads.filter(({ extent, isOwnPast }) => extent === "history" && !isOwnPast);
  for (const { id, source, grid } of reads.flatMap(({ from }) => withSources(pipeline, stepWithId(pipeline, from)))) {
    const firstMs = source?.firstReadMs?.(ledger.entriesOf(id)) ?? OPENING_MS;
    if (
      firstMs === OPENING_MS ||
      intervals.every(({ endMs }) => firstMs < FOREVER_MS && grid.holding(firstMs).endMs <= endMs)
    )
      continue;
    const when =
      firstMs === FOREVER_MS
        ? "has not been read yet"
        : `was first read for ${nameOf(grid.holding(firstMs), grid.zone)}`;
    raiseDoubt(
      step.options.silence,
      "before-first-read",
      `"${nameIn(pipeline.name, id)}" ${when}, so its rows as of this interval are not known.`,
      `Give it history: true and run with --apply-changes, so that its first read stands for the past, or give this step a later \`start\`. If it is to have no rows then`,
    );
  }
}

/** Does a step's work on some intervals, and notes what that read beyond the steps that Daybook writes. */
export async function whileReading<T>(
  task: TaskContext,
  connection: Connection,
  ledger: Ledger,
  intervals: readonly Interval[],
  work: (watched: ReadonlyMap<string, string>) => Promise<T>,
): Promise<[T, Unmarked]> {
  const { pipeline, step } = task;
  const fingerprints = async (names: readonly string[]): Promise<Map<string, string>> => {
    const found = new Map<string, string>();
    for (const name of new Set(names)) found.set(name, await fingerprintOfWatched(connection, name));
    await connection.setZone(step.grid.zone.name);
    return found;
  };
  const names = await watchedBySql(connection, ledger, task, intervals);
  const before = await fingerprints(names);
  await refuseViewsOfOtherZones(connection, ledger, task);
  await refuseHiddenWindows(connection, ledger, task);
  const readsClock = await callsClock(connection, task, names);
  const result = await work(before);
  const after = await fingerprints([
    ...names,
    ...(await watchedByChecks(connection, ledger, task, checksOfScope(step, "rows"), intervals)),
  ]);
  // One that changed meanwhile gets a fingerprint that no table has.
  const watched = [...after].map(([name, print]) => [name, (before.get(name) ?? print) === print ? print : ""]);
  return [
    result,
    {
      isProvisional: await readUnrecorded(connection, pipeline, ledger, step),
      readsClock,
      watched: watched.length === 0 ? undefined : Object.fromEntries(watched),
    },
  ];
}
