import { shuffled, sum } from "../collections.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { stepWithId } from "../project/graph.ts";
import { hasTable, type Pipeline, type Step } from "../project/step.ts";
import { addDuration, parseDuration } from "../time/duration.ts";
import { type Interval, isOpening } from "../time/interval.ts";
import type { StateContext } from "./own-state.ts";
import { awaitsNewAnswer, isBeyondReach } from "./own-state.ts";
import type { Cell } from "./planner.ts";

export type Order = "oldest" | "newest" | "random";

/** What a command asks for, beyond catching up. */
export interface Request {
  readonly range: Interval;
  /** Absent for all. */
  readonly steps?: readonly string[] | undefined;
  /** These are left alone, even if the command makes them stale. */
  readonly excluded?: readonly string[] | undefined;
  readonly force?: boolean | undefined;
  readonly refetch?: boolean | undefined;
  /** Whether sources with `refresh` ask their origins again. */
  readonly refresh?: boolean | undefined;
  /** By the step's name, the starts of the intervals that have had that already. */
  readonly refreshed?: Readonly<Record<string, readonly number[]>> | undefined;
  /** Whether files older than a source's `recheck` go unlooked at. */
  readonly honoursRecheck?: boolean | undefined;
  readonly applyChanges?: boolean | undefined;
  /** The steps that may give up loaded rows. */
  readonly allowLoss?: readonly string[] | undefined;
  /** `false` leaves out exports, tasks and commands. */
  readonly sideEffects?: boolean | undefined;
  /** Whether to redo what the command's own writes make stale. */
  readonly follow?: boolean | undefined;
  readonly order?: Order | undefined;
  readonly seed?: number | undefined;
}

type Clocks = Pick<StateContext, "nowMs" | "realNowMs">;

/** Whether a command may take up a step's intervals though they are done. */
export function redoesDone({ force, refetch, refresh }: Request, { origin, extracts }: Step): boolean {
  return Boolean(force || (origin !== undefined && (refetch || (refresh && extracts?.refresh !== undefined))));
}

/** Whether an interval that has an extract is to be asked for again, and why. */
function refetchReason(
  { step, interval, input, lacksInput }: Cell,
  request: Request,
  { nowMs, realNowMs }: Clocks,
): string | undefined {
  if (
    lacksInput ||
    !step.origin?.mayAskAgain(input) ||
    isBeyondReach(step, interval, nowMs) ||
    interval.endMs > realNowMs
  )
    return undefined;
  if (request.applyChanges && awaitsNewAnswer(step, interval, input, nowMs))
    return "its extract answers another request";
  if (isOpening(interval) && (step.items === undefined || request.range.startMs > interval.endMs)) return undefined;
  if (request.refetch) return "asked for with --refetch";
  if (isOpening(interval)) return undefined;
  const isOwed = request.refresh && !request.refreshed?.[step.name]?.includes(interval.startMs);
  const refresh = isOwed ? step.extracts?.refresh : undefined;
  const isRecent = refresh !== undefined && addDuration(interval.endMs, parseDuration(refresh), step.grid.zone) > nowMs;
  return isRecent ? `it is within \`refresh\` (${refresh})` : undefined;
}

export function needsFetch(cell: Cell, request: Request, clocks: Clocks): boolean {
  return cell.step.origin?.isOwed(cell.input, cell.wasBuilt) || refetchReason(cell, request, clocks) !== undefined;
}

/** Whether an interval's extract is to be held against what it rests on. */
export function mayFollow({ step, interval, input, lacksInput }: Cell, { nowMs, realNowMs }: Clocks): boolean {
  // The rows of items that went can always be removed.
  const canBeAsked = (step.items !== undefined || !isBeyondReach(step, interval, nowMs)) && interval.endMs <= realNowMs;
  return step.origin?.follows === true && canBeAsked && input?.files.length === 1 && !input.isReplayed && !lacksInput;
}

/** With "if changed", the origin is asked only if what its answer rests on has changed. */
export type ReasonToAsk = "owed" | "again" | "if changed";

export function reasonToAsk(cell: Cell, request: Request, clocks: Clocks): ReasonToAsk | undefined {
  if (refetchReason(cell, { ...request, applyChanges: false }, clocks) !== undefined) return "again";
  if (needsFetch(cell, request, clocks)) return "owed";
  return mayFollow(cell, clocks) ? "if changed" : undefined;
}

/** Ends the reason of a forced interval that an earlier definition built. */
export const APPLIES_EDIT = ", which applies the edit of its step";

/** Why a command takes up an interval that is in its selection, if it does. */
export function reasonToRun(cell: Cell, request: Request, clocks: Clocks): string | undefined {
  const { state, step, interval } = cell;
  if (cell.isClosed) return undefined;
  if (state === "skipped") {
    const canRun =
      step.reading === undefined ||
      (step.origin !== undefined && !isBeyondReach(step, interval, clocks.nowMs) && interval.endMs <= clocks.realNowMs);
    return canRun && (request.force || (request.refetch && step.origin !== undefined))
      ? "asked for again after it was skipped"
      : undefined;
  }
  if (state === "failed") return `it failed: ${cell.reason}`;
  if (state !== "done" && state !== "outdated") return cell.reason;
  if (state === "outdated" && (request.applyChanges || cell.entry === undefined)) return cell.reason;
  // A file that has moved is seen to be elsewhere only by a command that looks at that interval too.
  const isNamed = request.range.startMs === interval.startMs && request.range.endMs === interval.endMs;
  if (
    isNamed &&
    cell.entry?.refusal !== undefined &&
    step.origin === undefined &&
    request.allowLoss?.includes(step.name)
  )
    return "its loss is allowed";
  const isEdited = hasTable(step) && (cell.entry?.built?.definition ?? step.definition) !== step.definition;
  return (
    refetchReason(cell, request, clocks) ??
    (request.force && !isOpening(interval) ? `asked for with --force${isEdited ? APPLIES_EDIT : ""}` : undefined)
  );
}

export function inOrder<T>(oldestFirst: readonly T[], { order, seed = 0 }: Request): T[] {
  if (order === "random") return shuffled(oldestFirst, seed);
  return order === "newest" ? oldestFirst.toReversed() : [...oldestFirst];
}

const BYTES_A_ROW = 64;

/** Roughly how many bytes an interval's work handles, so that a batch can be bounded. */
export function weightOf(pipeline: Pipeline, ledger: Ledger, cell: Cell): number {
  if (cell.input !== undefined)
    return sum(cell.input.files, (file) => file.size * (/\.(gz|parquet|zip|xlsx)$/i.test(file.name) ? 4 : 1));
  return sum(cell.step.reads, (read) => {
    const { grid } = stepWithId(pipeline, read.from);
    const needs = read.sortsBy === undefined ? "table" : read.needs(cell.interval, grid);
    if (typeof needs === "string") return 0;
    let rows = 0;
    for (let index = needs.first; index <= needs.last; index++)
      rows += ledger.entry(read.from, grid.at(index).startMs)?.built?.rows ?? 0;
    return rows * BYTES_A_ROW;
  });
}
