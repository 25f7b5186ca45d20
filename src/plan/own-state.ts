import type { Entry } from "../ledger/records.ts";
import type { Input } from "../project/source.ts";
import { awaitsFiles, isWhole, namesFiles, type Pipeline, type Step } from "../project/step.ts";
import { listSome } from "../text.ts";
import { addDuration, parseDuration } from "../time/duration.ts";
import { type Interval, isOpening } from "../time/interval.ts";
import { dueAtMs, dueCount } from "./due.ts";
import { compareFiles, renamedFiles } from "./inputs.ts";
import { explainAbsence, explainCauses, explainFileChanges, explainValuesDue } from "./reasons.ts";

export const STATES = [
  "pending",
  "waiting",
  "missing",
  "running",
  "done",
  "failed",
  "blocked",
  "stale",
  "outdated",
  "skipped",
  "expired",
] as const;
export type State = (typeof STATES)[number];

/** The states in which an interval is not owed. */
export const SETTLED: readonly State[] = ["done", "skipped", "outdated", "expired"];

export interface Verdict {
  readonly state: State;
  readonly reason: string;
}

/** The part of a snapshot that an interval's own state depends on. */
export interface StateContext {
  readonly pipeline: Pipeline;
  readonly nowMs: number;
  /** By the real clock, whatever `--now` says. */
  readonly realNowMs: number;
  /** The fingerprints that watched tables have now. One that is not here was not looked at. */
  readonly watched?: ReadonlyMap<string, string>;
  /** The owners of running entries that are known to be gone. One that has not been asked about counts as alive. */
  readonly goneOwners: ReadonlySet<string>;
}

const DONE: Verdict = { state: "done", reason: "up to date" };
const NOT_IN_BASE: Verdict = { state: "waiting", reason: "the warehouse beneath the environment has not loaded it" };
const READ_UNRECORDED = "it read an external table whose latest change was not recorded yet";
const ASKED_TOO_SOON = "what it depends on changed while its origin was asked";
const PENDING: Verdict = { state: "pending", reason: "not run yet" };

function outdated(step: Step): Verdict {
  if (isForwardOnly(step) || step.isHighWaterMark) return DONE;
  const how = step.origin !== undefined ? " from its extract" : "";
  return { state: "outdated", reason: `outdated: its definition changed, and --apply-changes would rebuild it${how}` };
}

const ASKS_OTHERWISE: Verdict = {
  state: "outdated",
  reason: "outdated: its extract answers another request than the step makes now, and --apply-changes would ask again",
};

/** Whether an interval's extract answers another request, and the origin can be asked for the present one. */
export function awaitsNewAnswer(step: Step, interval: Interval, input: Input | undefined, nowMs: number): boolean {
  return input?.answersOther === true && !isForwardOnly(step) && !isBeyondReach(step, interval, nowMs);
}

/** When the origin starts to forget an interval, if it forgets. */
export function forgottenAtMs(step: Step, interval: Interval): number | undefined {
  const retention = step.extracts?.retention;
  if (retention === undefined || isOpening(interval)) return undefined;
  return addDuration(interval.startMs, parseDuration(retention), step.grid.zone);
}

export function isBeyondReach(step: Step, interval: Interval, nowMs: number): boolean {
  return nowMs > (forgottenAtMs(step, interval) ?? nowMs);
}

/** A whole step has no history to keep apart, so with that its edit would never apply. */
export function isForwardOnly(step: Step): boolean {
  const { output, options } = step;
  if (isWhole(step)) return false;
  return (options.onChange ?? (output === "none" ? "forward-only" : "rebuild")) === "forward-only";
}

/** The verdict on an interval that has no input, unless its origin can still be asked. */
function absence({ nowMs }: StateContext, step: Step, interval: Interval, input: Input): Verdict | undefined {
  if (step.origin !== undefined) {
    if (!isBeyondReach(step, interval, nowMs)) return undefined;
    return {
      state: "missing",
      reason: `beyond reach: the origin keeps data for ${step.extracts?.retention}, and no extract was saved`,
    };
  }
  const grace = step.source?.grace;
  const isEarly =
    grace !== undefined && nowMs < addDuration(dueAtMs(step, interval), parseDuration(grace), step.grid.zone);
  if (input.isOptional && !isEarly) return undefined;
  return { state: isEarly ? "waiting" : "missing", reason: explainAbsence(input) };
}

/** An interval's state by its own entry and files, before anything upstream is considered. */
export function ownState(
  context: StateContext,
  step: Step,
  interval: Interval,
  entry: Entry | undefined,
  input: Input | undefined,
): Verdict {
  if (step.isBorrowed && entry?.state !== "skipped") return entry?.built === undefined ? NOT_IN_BASE : DONE;
  if (entry?.state === "running") {
    return entry.owner !== undefined && !context.goneOwners.has(entry.owner)
      ? { state: "running", reason: "another command is running it" }
      : { state: "pending", reason: "its last run was interrupted" };
  }
  if (input?.fault !== undefined) return { state: "missing", reason: input.fault };
  const hasFiles = input !== undefined && input.files.length > 0;
  if (entry?.state === "skipped") {
    return hasFiles
      ? { state: "pending", reason: "its file landed after it was skipped" }
      : { state: "skipped", reason: entry.note ?? "" };
  }
  const built = entry?.built;
  // Another run may have read the origin since the chain was looked at.
  const reading = built?.files?.length ? undefined : input?.reading;
  const isUnanswered = reading === "owed" || (step.extracts !== undefined && !hasFiles && built === undefined);
  if (isUnanswered && interval.endMs > context.realNowMs)
    return { state: "waiting", reason: "it has not ended by the real clock, so its origin is not asked yet" };
  if (reading === "held")
    return {
      state: "waiting",
      reason: "its origin has not been read for it, and this command only replays extracts",
    };
  if (reading === "owed" && entry?.state !== "failed")
    return { state: "pending", reason: "its origin has not been read for it" };
  // An interval that was done with no file needs one as soon as it is no longer optional.
  const needsFile = built === undefined || (built.files?.length === 0 && input?.isOptional !== true);
  const absent = needsFile && input !== undefined && !hasFiles ? absence(context, step, interval, input) : undefined;
  if (absent !== undefined) return absent;
  if (entry?.state === "failed") return { state: "failed", reason: entry.note ?? "" };
  if (entry === undefined || built === undefined) return PENDING;

  if (step.source?.staleness !== undefined) {
    const reason = step.source.staleness(built, input, step.definition);
    if (reason === undefined) return DONE;
    return (
      (hasFiles || input === undefined ? undefined : absence(context, step, interval, input)) ?? {
        state: "stale",
        reason,
      }
    );
  }
  if (input?.isFolded && built.files?.length) return { state: "stale", reason: "its read was skipped" };
  if (input?.isRevised && Object.values(compareFiles(built.files ?? [], input.files)).flat().length > 0)
    return { state: "stale", reason: "rows of its copies were erased, or have expired" };
  if (input?.movedTo !== undefined)
    return {
      state: "stale",
      reason: `a file that it loaded has moved to ${input.movedTo}, which is another interval's`,
    };
  // If the path was edited, other files are expected. That makes the interval outdated, not stale.
  const isEdited = built.definition !== step.definition || isOpening(interval);
  const isRepointed =
    isEdited && awaitsFiles(step) && input !== undefined && input.sought !== (built.sought ?? built.files?.[0]?.name);
  if (isRepointed || (isOpening(interval) && step.extracts !== undefined && !step.hasHistory)) return outdated(step);
  const changes = hasFiles ? compareFiles(built.files ?? [], input.files) : undefined;
  if (changes !== undefined && changes.added.length + changes.changed.length > 0)
    return { state: "stale", reason: explainFileChanges(changes) };
  const renamed = hasFiles && namesFiles(step) ? renamedFiles(built.files ?? [], input.files) : [];
  if (renamed.length > 0)
    return { state: "stale", reason: `a file that it loaded is now named ${listSome(renamed, 3)}` };
  // With its files gone, a source has nothing to be redone from, and its rows stay.
  const canRedo = input === undefined || changes?.gone.length === 0;
  if (entry.causes !== undefined && canRedo)
    return { state: "stale", reason: explainValuesDue(step, built) + explainCauses(context.pipeline, entry.causes) };
  for (const name in canRedo && !step.isHighWaterMark ? built.watched : undefined) {
    const now = context.watched?.get(name);
    if (now !== undefined && now !== built.watched?.[name])
      return { state: "stale", reason: `it reads ${name.replaceAll('"', "")}, which changed` };
  }
  if (
    isWhole(step) &&
    (step.sql?.facts.readsClock || built.readsClock) &&
    dueCount(step, entry.atMs) < dueCount(step, context.nowMs)
  )
    return { state: "stale", reason: "it reads the clock, and an interval has fallen due since it ran" };
  if (built.isProvisional)
    return { state: "stale", reason: step.origin === undefined ? READ_UNRECORDED : ASKED_TOO_SOON };
  if (awaitsNewAnswer(step, interval, input, context.nowMs)) return ASKS_OTHERWISE;
  if (built.definition === step.definition) return DONE;
  if (built.isVacant) return PENDING;
  return outdated(step);
}
