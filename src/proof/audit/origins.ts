// `audit --origin`: asks origins again, and counts what they have that the extracts lack. It saves nothing.

import { inParallel, sum } from "../../collections.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { FatalError, failure, present } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import { describePattern, patternFor } from "../../ingest/locations.ts";
import { stageFiles } from "../../ingest/stage.ts";
import { localStore } from "../../ingest/stores/local.ts";
import { erasing } from "../../lifecycle/erased-list.ts";
import { Output } from "../../output.ts";
import { isBeyondReach } from "../../plan/own-state.ts";
import { type Cell, filesOf } from "../../plan/planner.ts";
import type { FoundFile } from "../../project/source.ts";
import type { Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { redact } from "../../secrets.ts";
import { sourceOf } from "../../sources/source.ts";
import { inIntervals } from "../../sql/clauses.ts";
import { uniteColumns } from "../../sql/columns.ts";
import { fingerprintOfRow } from "../../tables/checksums.ts";
import { countOf } from "../../tables/queries.ts";
import { aligned, bringRows, keepStaged, type StagedRows } from "../../tables/staged.ts";
import { storedOf } from "../../tables/stored.ts";
import { formatCount, listSome, plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { type Interval, startsInside } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { AuditReport, Problem } from "./report.ts";

async function countAbsent(connection: Connection, fresh: StagedRows, saved: StagedRows | undefined): Promise<number> {
  if (saved === undefined) return countOf(connection, `select 1 from ${fresh.relation} f`);
  const columns = uniteColumns([fresh.columns, saved.columns], (same) =>
    failure(
      "type_conflict",
      `The column "${same[0]?.name}" is now ${same[0]?.type}, and ${same[1]?.type} in the extract.`,
    ),
  );
  const prints = (rows: StagedRows): string =>
    `select ${fingerprintOfRow(connection.dialect, columns)} from (${aligned(connection, rows, columns)}) r`;
  return countOf(connection, `${prints(fresh)} except all ${prints(saved)}`);
}

/** How many rows of an answer the interval's copy lacks. Where the copy is gone, the table stands for it. */
async function countUnsaved(
  connection: Connection,
  { ledger }: LiveSnapshot,
  cell: Cell,
  answer: FoundFile,
  signal: AbortSignal,
): Promise<number> {
  const { step, interval, entry } = cell;
  const reading = await erasing(step);
  const staging = <T>(
    files: readonly FoundFile[],
    use: (rows: StagedRows | undefined, rejected: number) => Promise<T>,
  ): Promise<T> =>
    stageFiles(connection.files, reading, [{ interval, files }], signal, async (staged) =>
      use(
        staged.columns.length === 0 ? undefined : await bringRows(connection, staged, staged.rows),
        staged.loaded.get(interval.startMs)?.rejected ?? 0,
      ),
    );
  const [fresh, rejected] = await staging(
    [answer],
    async (rows, count) => [rows && (await keepStaged(connection, rows)), count] as const,
  );
  // Rows that do not fit can only be counted.
  const moreRejects = Math.max(0, rejected - (entry?.built?.rejected ?? 0));
  if (fresh === undefined) return moreRejects;
  if (filesOf(cell).length > 0)
    return moreRejects + (await staging(filesOf(cell), (saved) => countAbsent(connection, fresh, saved)));
  const stored = storedOf(connection, ledger, step.id);
  const relation = `(select * from ${stored?.tables.main} where ${inIntervals(connection.dialect, [interval])})`;
  return moreRejects + (await countAbsent(connection, fresh, stored && { relation, columns: stored.columns }));
}

function askAgain(
  snapshot: LiveSnapshot,
  cell: Cell,
  signal: AbortSignal,
  note: (message: string) => void,
): Promise<number> {
  const { step, interval } = cell;
  const { deployment } = snapshot;
  const task = {
    ...deployment,
    step,
    id: step.id,
    signal,
    nowMs: snapshot.nowMs,
    note,
    allowLoss: false,
    hasSideEffects: false,
    routines: snapshot.routines,
    output: new Output(),
    failLater: (_: unknown, error: Error): void => note(error.message),
  };
  return Scratch.during(async (scratch) => {
    const path = scratch.path();
    await present(sourceOf(step).origin, "the step's origin").fetch(task, interval, path);
    const name = describePattern(present(patternFor(step, interval), "the copy's path"));
    const answer = { ...present(await localStore.stat(path), "the answer"), name };
    return deployment.warehouse.use({ write: false, signal }, (connection) =>
      countUnsaved(connection, snapshot, cell, answer, signal),
    );
  });
}

/** A user's function is not asked, nor an origin that has no past. */
function canBeAsked({ extracts, runsFunction }: Step): boolean {
  return extracts !== undefined && !runsFunction;
}

/** The report, with `unsaved` for each step. */
export async function withUnsaved<Report extends Omit<AuditReport, "unclaimed">>(
  report: Report,
  snapshot: LiveSnapshot,
  range: Interval,
  signal: AbortSignal = new AbortController().signal,
): Promise<Report> {
  const unsaved = new Map<string, number>();
  const problems: Problem[] = [];
  const notes = new Set<string>();
  for (const step of [...snapshot.pipeline.steps.values()].filter(canBeAsked)) {
    const loaded = snapshot
      .planner()
      .cellsOf(step, range)
      .filter(
        ({ entry, interval, lacksInput }) =>
          entry?.built !== undefined && !lacksInput && startsInside(interval, range) && interval.endMs <= Date.now(),
      );
    const cells = loaded.filter(({ interval }) => !isBeyondReach(step, interval, snapshot.nowMs));
    if (cells.length < loaded.length)
      notes.add(
        `"${step.name}" was not asked for ${plural(loaded.length - cells.length, "interval")} that the origin's \`retention\` has passed.`,
      );
    const counts = new Map<Cell, number>();
    const named = ({ interval }: Cell): string => nameOf(interval, step.grid.zone);
    await inParallel(cells, step.concurrency ?? 1, async (cell) => {
      try {
        counts.set(cell, await askAgain(snapshot, cell, signal, (message) => notes.add(redact(message))));
      } catch (error) {
        if (signal.aborted || asFatal(error) instanceof FatalError) throw error;
        problems.push({
          pipeline: step.pipeline.name,
          step: step.name,
          message: `Its origin could not be compared for ${named(cell)}: ${describeFault(error)}`,
        });
      }
    });
    unsaved.set(
      step.name,
      sum(counts.values(), (count) => count),
    );
    const places = cells.flatMap((cell) =>
      counts.get(cell) ? `${named(cell)} (${formatCount(counts.get(cell) ?? 0)})` : [],
    );
    if (places.length > 0)
      notes.add(
        `The origin of "${step.name}" has rows that its copies lack, for ${listSome(places, 10)}. To save them, backfill that with --refetch.`,
      );
  }
  return {
    ...report,
    ok: report.ok && problems.length === 0 && [...unsaved.values()].every((count) => count === 0),
    steps: report.steps.map((each) => ({ ...each, unsaved: unsaved.get(each.step) ?? 0 })),
    problems: [...report.problems, ...problems],
    notes: [...report.notes, ...notes],
  };
}
