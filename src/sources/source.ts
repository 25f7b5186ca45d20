import { present } from "../errors.ts";
import type { Erasure } from "../ingest/erasure.ts";
import { stageFiles } from "../ingest/stage.ts";
import type { ErasingStep, FileReader, IntervalFiles, LoadedFiles, StagedFiles } from "../ingest/staged-files.ts";
import type { CompactedRange } from "../ledger/compacted.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { StepEntries } from "../ledger/step-entries.ts";
import type { Origin } from "../origins/origin.ts";
import type { ExpiredFiles } from "../plan/fates.ts";
import type { Cell } from "../plan/planner.ts";
import type { ReasonToAsk } from "../plan/request.ts";
import { stepWithId } from "../project/graph.ts";
import type { FoundFile, Input, SourceRules } from "../project/source.ts";
import { isView, type Pipeline, type Step } from "../project/step.ts";
import type { TaskContext } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection, FileTransfer, Warehouse } from "../warehouses/warehouse.ts";
import type { Question } from "./owners/requests.ts";

/** What is done about files that are in no record yet. A run leaves them out, and a command that only looks places them as a run would. "refused" also demands a record. */
export type Unrecorded = "left out" | "foreseen" | "refused";

/** A command on a warehouse. */
export interface Actor {
  readonly warehouse: Warehouse;
  /** False under `--no-side-effects`. */
  readonly hasSideEffects: boolean;
}

/** What a source goes by when it looks for its input. */
export interface Look extends Actor {
  /** What the step has loaded. */
  readonly entries: StepEntries;
  /** As in `Fate`. */
  readonly expiredFiles: readonly ExpiredFiles[];
  /** Those of its compacted ranges whose files have just been found as they were. */
  readonly unchanged: readonly CompactedRange[];
  /** The definition that an interval would be redone by: the one that built it, until an edit is applied. */
  readonly definitionAt: (interval: Interval) => Step;
  readonly nowMs: number;
  readonly unrecorded: Unrecorded;
  /** False for a trial, which saves nothing. */
  readonly mayRecord: boolean;
  readonly signal: AbortSignal | undefined;
}

/** Says what input each of a step's intervals has. */
export interface Source extends SourceRules {
  /** By the interval's start. */
  list(step: Step, intervals: readonly Interval[], look: Look): Promise<Map<number, Input>>;
  /** It keeps a record that only grows, which --rebuild with --allow-loss begins again. */
  readonly keepsRecord?: boolean;
  /** Before a run, adds what is new to that record. Gives a note on anything that it left out. */
  record?(step: Step, look: Look): Promise<string | undefined>;
  /** Records that the reads of a range's intervals were bad, and gives those intervals. Their rows then count as the next read's. */
  skipReads?(step: Step, range: Interval, reason: string, actor: Actor): Promise<Interval[]>;
  /** Before each run of the warehouse that owns what it saves. */
  whenOwned?(step: Step, entries: StepEntries): Promise<void>;
  /** Before a warehouse takes what another saved: leaves out, or refuses, what answers that one's own request. */
  beforeAdoption?(step: Step, warehouse: Warehouse, entries: StepEntries): Promise<void>;
  /** Moves what a warehouse saved in its own folder to the owner's place, as far as that loses nothing there. */
  takeIn?(step: Step, sandbox: string): Promise<void>;
  /** Asks its origin for an interval, and saves the answer whole or not at all. */
  fetch?(task: TaskContext, cell: Cell, reason: ReasonToAsk): Promise<void>;
  /** Removes what it has saved of intervals that have expired. */
  forget?(step: Step, intervals: readonly Interval[], look: Look): Promise<void>;
  /** Names the files that have new rows which no interval can take, as theirs has expired. */
  strandedFiles?(step: Step, look: Look): Promise<string | undefined>;
  /** Whether it saved a file of its input itself, which may then be written again in its place. */
  hasSaved?(file: FoundFile): boolean;
  /** For one whose files build on each other: writes them again without erased people, or the versions that ended before an instant. */
  revise?(step: Step, revision: { readonly erasure?: Erasure; readonly beforeMs?: number }, look: Look): Promise<void>;
  /** Whether what an interval's answer rests on has changed since it was asked for. */
  isBehind?(task: TaskContext, connection: Connection, ledger: Ledger, cell: Cell): Promise<boolean>;
  /** All that it asks its origin, if it has one. */
  readonly question?: Question;
  /** Present if its origin can be asked about the past. */
  readonly origin?: Origin;
  /** The rows that its files stand for, where those are not simply the files' own. */
  rowsOf?(reader: FileReader, inputs: readonly IntervalFiles[], staged: StagedFiles): Promise<StagedFiles>;
  /** Throws if an interval must not load these files. */
  vet?(task: TaskContext, ledger: Ledger, cell: Cell, loaded: LoadedFiles | undefined): void;
  /** Throws if they must not load beside the files of other intervals. */
  vetTogether?(
    step: Step,
    entries: StepEntries,
    expired: readonly ExpiredFiles[],
    loaded: ReadonlyMap<number, LoadedFiles>,
  ): void;
  /** Where to fix a file that does not load, if that is not where it came from. */
  remedyFor?(file: FoundFile): string | undefined;
  /** For rows that are read in place: whether they are still as the ledger has them. */
  isAsRecorded?(connection: Connection, ledger: Ledger, step: Step): Promise<boolean>;
}

export function sourceOf(step: Step): Source {
  return present(step.source, "the step's source") as Source;
}

/** Reads the files of some intervals, each of which has at least one, and gives `use` the step's rows. */
export function stageInput<T>(
  files: Pick<FileTransfer, "reader">,
  step: Step & ErasingStep,
  inputs: readonly IntervalFiles[],
  signal: AbortSignal | undefined,
  use: (staged: StagedFiles) => Promise<T>,
): Promise<T> {
  // A source that revises its files has nobody left in them, and to leave out a change would bring back the version before it.
  return stageFiles(
    files,
    sourceOf(step).revise ? { ...step, erasure: undefined } : step,
    inputs,
    signal,
    async (staged) => use((await sourceOf(step).rowsOf?.(await files.reader(), inputs, staged)) ?? staged),
  );
}

/** Whether a step has just read rows in place that are no longer as the ledger has them: their tool may be in mid-load. */
export async function readUnrecorded(
  connection: Connection,
  pipeline: Pipeline,
  ledger: Ledger,
  step: Step,
): Promise<true | undefined> {
  for (const read of step.reads.filter(({ isIndirect }) => !isIndirect)) {
    const upstream = stepWithId(pipeline, read.from);
    if (isView(upstream) && (await readUnrecorded(connection, pipeline, ledger, upstream))) return true;
    const isSame = upstream.source && (await sourceOf(upstream).isAsRecorded?.(connection, ledger, upstream));
    await connection.setZone(step.grid.zone.name);
    if (isSame === false) return true;
  }
  return undefined;
}

/** An input for each interval that says why its files cannot be told. */
export function faultyInputs(intervals: readonly Interval[], sought: string, fault: string): Map<number, Input> {
  return new Map(intervals.map(({ startMs }) => [startMs, { sought, files: [], fault }]));
}
