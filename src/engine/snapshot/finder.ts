import { cached } from "../../collections.ts";
import { FatalError } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import type { CompactedRange } from "../../ledger/compacted.ts";
import { placementOf } from "../../ledger/records.ts";
import { StepEntries } from "../../ledger/step-entries.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { doneRange } from "../../plan/compacted.ts";
import { shapeOf } from "../../plan/edits.ts";
import { isExpired } from "../../plan/fates.ts";
import type { Planner, Snapshot } from "../../plan/planner.ts";
import type { Selection } from "../../plan/selection.ts";
import { stepWithId, withAncestors } from "../../project/graph.ts";
import type { Input } from "../../project/source.ts";
import { hasInput, intervalAt, intervalHolding, type Step } from "../../project/step.ts";
import { isAsLoaded } from "../../sources/listing.ts";
import { type Look, sourceOf, type Unrecorded } from "../../sources/source.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { fingerprintOfWatched } from "../../tables/select/reach.ts";
import type { Interval } from "../../time/interval.ts";

/** What it needs of the snapshot that it is part of. */
interface Planning extends Pick<Snapshot, "pipeline" | "ledger" | "rebuilds" | "earlier" | "nowMs" | "fates"> {
  readonly deployment: Deployment;
  /** How often the command has done something that may write a file, or a table that is watched. */
  readonly effects: number;
  planner(): Planner;
  earlierOf(step: Step): Promise<unknown>;
}

type Wanted = readonly [Step, readonly Interval[]];

/** Asks the sources what input their intervals have, and remembers it for one command. */
export class InputFinder {
  readonly found: Map<StepId, Map<number, Input>> = new Map();
  readonly unchanged: Map<StepId, StepEntries> = new Map();
  /** The fingerprints that the tables which entries watch have now. */
  readonly watched: Map<string, string> = new Map();
  /** Grows whenever those change. */
  revision = 0;
  unrecorded: Unrecorded = "foreseen";
  mayRecord = true;
  /** What the command asks for, if it is one that runs or plans. */
  selection: Selection | undefined;
  private readonly snapshot: Planning;
  private readonly signal: AbortSignal | undefined;
  /** The count of effects when each step's files, or each watched table, was last looked at. */
  private readonly seenAt = new Map<StepId | string, number>();

  constructor(snapshot: Planning, signal: AbortSignal | undefined) {
    this.snapshot = snapshot;
    this.signal = signal;
  }

  lookAt(step: Step): Look {
    const { pipeline, ledger, nowMs, deployment } = this.snapshot;
    const id = this.snapshot.planner().idOf(step);
    // Entries that were placed by another rule than the step has now say nothing of its files.
    const isAlike = placementOf(ledger.record(id)?.shape) === placementOf(shapeOf(step));
    const definitionAt = (interval: Interval): Step => {
      if (!this.snapshot.earlier.has(step.id)) return step;
      const earlier = this.snapshot.earlier
        .get(step.id)
        ?.get(ledger.entry(id, interval.startMs)?.built?.definition ?? "");
      return earlier === undefined || earlier instanceof Error || this.selection?.restates(step, interval)
        ? step
        : earlier;
    };
    return {
      definitionAt,
      entries: isAlike ? ledger.entriesOf(id) : new StepEntries(),
      unchanged: this.unchanged.get(step.id)?.compactedRanges ?? [],
      expiredFiles: this.snapshot.fates?.get(step.id)?.expiredFiles ?? [],
      nowMs,
      // Another pipeline's step is only looked at.
      unrecorded: step.id.pipeline === pipeline.name ? this.unrecorded : "foreseen",
      mayRecord: this.mayRecord,
      hasSideEffects: this.selection?.request.sideEffects !== false,
      warehouse: deployment.warehouse,
      signal: this.signal,
    };
  }

  /** Has the step's files looked for again, the next time that they are wanted. */
  forget(step: Step): void {
    this.found.delete(step.id);
    this.unchanged.delete(step.id);
    this.revision++;
  }

  /** Looks for the files of a source's intervals, again if it has before. */
  async list(step: Step, given: readonly Interval[]): Promise<void> {
    const intervals = this.retained(step, given);
    if (!hasInput(step) || intervals.length === 0) return;
    await this.snapshot.earlierOf(step);
    const found = await sourceOf(step).list(step, intervals, this.lookAt(step));
    this.revision++;
    const known = cached(this.found, step.id, () => found);
    if (known !== found) for (const [startMs, input] of found) known.set(startMs, input);
  }

  /** Finds the files of the selected intervals. Those already found are looked for again only if a step may have made them. */
  async listSelected(selection: Selection, step: Step): Promise<void> {
    await this.lookAtWatched(step);
    if (this.mayHaveNewFiles(step)) this.forget(step);
    this.seenAt.set(step.id, this.snapshot.effects);
    for (const wanted of this.unlisted(selection, step)) await this.list(...wanted);
  }

  /** Whether `listSelected` has nothing to look for. */
  hasListed(selection: Selection, step: Step): boolean {
    return (
      this.watchedBy(step).length === 0 &&
      !this.mayHaveNewFiles(step) &&
      [...this.unlisted(selection, step)].every((wanted) => this.retained(...wanted).length === 0)
    );
  }

  /** Looks for the files of intervals that have loaded nothing, which tells the missing from the pending. */
  async listUnloaded(steps: Iterable<Step>): Promise<void> {
    for (const wanted of this.unloaded(steps)) await this.list(...wanted);
  }

  async listAll(range?: Interval, steps: Iterable<Step> = this.snapshot.pipeline.steps.values()): Promise<void> {
    const { pipeline } = this.snapshot;
    await this.listUnloaded(
      [...withAncestors(pipeline, pipeline.steps.values())].filter(({ id }) => id.pipeline !== pipeline.name),
    );
    for (const step of steps) {
      await this.lookAtWatched(step);
      if (!hasInput(step)) continue;
      const indexes = this.snapshot.planner().indexesOf(step, range);
      await this.list(
        step,
        indexes.map((index) => intervalAt(step, index)),
      );
    }
  }

  /** Whether every file that it has looked for is as it was. */
  async isStillSo(): Promise<boolean> {
    const { pipeline } = this.snapshot;
    for (const [name, print] of await this.fingerprints([...this.watched.keys()]))
      if (this.watched.get(name) !== print) return false;
    const isKnown = (step: Step): boolean => this.watchedBy(step).every((name) => this.watched.has(name));
    if (![...pipeline.steps.values()].every(isKnown)) return false;
    for (const [id, known] of this.found) {
      const step = stepWithId(pipeline, id);
      const intervals = [...known.keys()].map((startMs) => intervalHolding(step, startMs));
      const look: Look = { ...this.lookAt(step), unrecorded: "foreseen" };
      for (const [startMs, { files }] of await sourceOf(step).list(step, intervals, look)) {
        const before = known.get(startMs)?.files ?? [];
        if (files.length !== before.length || files.some((file, at) => file.stamp !== before[at]?.stamp)) return false;
      }
    }
    return [...this.unchanged].every(([id, { compactedRanges }]) =>
      compactedRanges.every((compacted) => isAsLoaded(stepWithId(pipeline, id), compacted)),
    );
  }

  /** Looks at what a step's entries watch. What it has seen is looked at again only if a step may have written it. */
  async lookAtWatched(step: Step): Promise<void> {
    const names = this.watchedBy(step).filter(
      (name) => step.reads.length > 0 || this.mayHaveChanged(name) || !this.watched.has(name),
    );
    for (const name of names) this.seenAt.set(name, this.snapshot.effects);
    for (const [name, print] of await this.fingerprints(names)) this.watched.set(name, print);
    this.revision += names.length;
  }

  /** A mirror may be read by an earlier one. An extract is its own step's to write, and another's must not be taken for it. */
  mayHaveNewFiles(step: Step): boolean {
    return (
      hasInput(step) && (step.origin === undefined || step.origin.isSequential === true) && this.mayHaveChanged(step.id)
    );
  }

  private mayHaveChanged(seen: StepId | string): boolean {
    return (this.seenAt.get(seen) ?? 0) < this.snapshot.effects;
  }

  private retained(step: Step, intervals: readonly Interval[]): Interval[] {
    return intervals.filter((interval) => !isExpired(this.snapshot, step.id, interval));
  }

  private watchedBy(step: Step): string[] {
    const { ledger, rebuilds } = this.snapshot;
    const names = new Set<string>();
    for (const { built } of ledger.entriesOf(rebuilds.has(step.id) ? step.id.rebuild : step.id).loose.values())
      for (const name in built?.watched) names.add(name);
    return [...names];
  }

  private async fingerprints(names: readonly string[]): Promise<Map<string, string>> {
    const found = new Map<string, string>();
    for (const name of names)
      await this.snapshot.deployment.warehouse.use({ write: false, signal: this.signal }, async (connection) => {
        // If it cannot be read, its reader's run says why.
        const print = await fingerprintOfWatched(connection, name).catch((error: unknown) =>
          asFatal(error) instanceof FatalError || this.signal?.aborted ? Promise.reject(error) : "unreadable",
        );
        found.set(name, print);
      });
    return found;
  }

  private *unlisted(selection: Selection, step: Step): Generator<Wanted> {
    const { pipeline } = this.snapshot;
    // The states of another pipeline's intervals, and of those outside the range, decide whether these must wait.
    const isAlone = !step.needsAll && pipeline.graph.size === pipeline.steps.size;
    const beneath = isAlone ? [] : [...withAncestors(pipeline, [step])].filter((other) => other !== step);
    yield* this.unloaded(step.needsAll ? beneath : beneath.filter(({ id }) => id.pipeline !== pipeline.name));
    if (!hasInput(step)) return;
    const known = step.reads.length > 0 ? undefined : this.found.get(step.id);
    const unchanged = this.unchangedRanges(selection, step);
    yield [
      step,
      selection.intervalsToList(this.snapshot.planner(), step, unchanged).filter(({ startMs }) => !known?.has(startMs)),
    ];
  }

  private *unloaded(steps: Iterable<Step>): Generator<Wanted> {
    for (const step of [...steps].filter(hasInput)) {
      const isUnknown = ({ startMs }: Interval): boolean =>
        !this.found.get(step.id)?.has(startMs) && this.snapshot.ledger.entry(step.id, startMs)?.built === undefined;
      const indexes = this.snapshot.planner().openIndexesOf(step);
      yield [step, indexes.map((index) => intervalAt(step, index)).filter(isUnknown)];
    }
  }

  /** The selected compacted ranges whose files are all as they were loaded. They are looked at once. */
  private unchangedRanges(selection: Selection, step: Step): readonly CompactedRange[] {
    const range = selection.rangeOf(step);
    if (range === undefined || step.reads.length > 0 || this.snapshot.rebuilds.has(step.id)) return [];
    const known = cached(this.unchanged, step.id, () => new StepEntries());
    const sinceMs = selection.recheckedSinceMs(this.snapshot.planner(), step);
    const isUnseen = (compacted: CompactedRange): boolean =>
      known.compactedAt(compacted.startMs) === undefined && !this.found.get(step.id)?.has(compacted.startMs);
    const isWanted = (compacted: CompactedRange): boolean =>
      compacted.startMs >= range.startMs &&
      compacted.endMs <= range.endMs &&
      compacted.endMs >= sinceMs &&
      doneRange(compacted, step) !== undefined;
    const added = this.lookAt(step).entries.compactedRanges.filter(
      (each) => isWanted(each) && isUnseen(each) && isAsLoaded(step, each),
    );
    known.putCompacted(added);
    this.revision += added.length;
    return known.compactedRanges;
  }
}
