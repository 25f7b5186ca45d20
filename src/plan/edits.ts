import { listOf } from "../collections.ts";
import { shortHash } from "../hash.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type Entry, holdsWork, placementOf, type Shape } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { sqlTypeOf } from "../project/columns.ts";
import type { Keying } from "../project/step.ts";
import { deletesKeys, hasTable, isDerived, isView, isWhole, type Step, storedKeep } from "../project/step.ts";
import type { Read } from "../reads/read.ts";
import { readFrom } from "../reads/registry.ts";
import type { Column } from "../sql/column.ts";
import { columnConflict } from "../sql/columns.ts";
import { describeInterval, FOREVER_MS, isOpening, OPENING_MS } from "../time/interval.ts";
import { placeOnGrid } from "./compacted.ts";
import { isForwardOnly } from "./own-state.ts";

export function shapeOf(step: Step): Shape {
  if (!hasTable(step)) return { holds: "nothing", schema: "", key: "" };
  const { keying } = step;
  const key =
    keying === undefined
      ? ""
      : JSON.stringify([keying.columns.toSorted(), storedKeep(keying), step.isHighWaterMark]).toLowerCase();
  const usual: Shape = {
    holds: isView(step) ? "view" : isWhole(step) ? "whole" : "intervals",
    schema: step.schema ?? "",
    key,
    deletes: deletesKeys(step) ? shortHash(JSON.stringify([keying?.deletedWhen, keying?.isSnapshot])) : undefined,
    hasVersions: keying?.isSnapshot,
  };
  return step.source?.shapeOf?.(usual) ?? usual;
}

export function declaredColumnsOf(step: Step): Column[] | undefined {
  return step.reading?.columns?.map(({ name, type }) => ({ name, type: sqlTypeOf(type) }));
}

/** Entries of intervals that the step's timetable no longer makes. */
export function offGrid(step: Step, ledger: Ledger, id: StepId = step.id): Entry[] {
  if (isWhole(step)) return [];
  const { compactedRanges, loose } = ledger.entriesOf(id);
  const unplaced = compactedRanges.flatMap((compacted) =>
    placeOnGrid(compacted, step.grid) ? [] : compacted.entries(),
  );
  return [...unplaced, ...loose.values()].filter((entry) => !step.grid.has(entry));
}

/** The upstream step whose rows are now sorted into intervals by something else, so that one could be counted twice. */
function resorted(step: Step, ledger: Ledger): string | undefined {
  const sorting = (reads: readonly Read[], upstream: StepId): string[] =>
    reads.flatMap((read) => (read.from === upstream && !read.isIndirect ? (read.sortsBy ?? []) : []));
  for (const [definition, subscription] of Object.entries(ledger.records.get(step.id)?.subscriptions ?? {})) {
    const reads = subscription.reads.map((read) => readFrom(read, step.id, step.grid.zone));
    const changed = reads.find(({ from: upstream }) => {
      const [before, now] = [sorting(reads, upstream), sorting(step.reads, upstream)];
      return before.length > 0 && now.length > 0 && !before.some((by) => now.includes(by));
    });
    if (
      changed &&
      ledger
        .entriesOf(step.id)
        .values()
        .some(({ built }) => built?.definition === definition)
    )
      return changed.step;
  }
  return undefined;
}

/** Why a step's new definition cannot live beside its old rows, as far as the ledger can tell. */
export function conflictOf(step: Step, ledger: Ledger): string | undefined {
  const record = ledger.records.get(step.id);
  if (record === undefined) return undefined;
  const shape = shapeOf(step);
  if (shape.holds !== record.shape.holds) return "it is now another kind of step";
  if (shape.key !== record.shape.key) return "its key, or the row that it keeps, changed";
  if (shape.deletes !== record.shape.deletes) return "the rule by which its keys are deleted changed";
  if (placementOf(shape) !== placementOf(record.shape))
    return `\`${placementOf(shape) ?? placementOf(record.shape)}\` changed, which moves files between its intervals`;
  const own = step.source?.conflictWith?.(ledger.entriesOf(step.id));
  if (own !== undefined) return own;
  if (step.lacksOpening && holdsWork(ledger.entry(step.id, OPENING_MS))) return "it no longer has an opening interval";
  const moved = offGrid(step, ledger).find(holdsWork);
  if (moved !== undefined) {
    return isOpening(moved)
      ? "its start moved"
      : `its boundaries moved: ${describeInterval(moved)} is no longer one of its intervals`;
  }
  const upstream = isDerived(step) ? resorted(step, ledger) : undefined;
  if (upstream !== undefined) return `it reads "${upstream}" by another column, which moves rows between its intervals`;
  const declared = declaredColumnsOf(step);
  return declared === undefined ? undefined : columnConflict(record.columns ?? [], declared);
}

/** The columns of a shape's key, in lower case. */
export function keyColumnsOf({ key, foundKey }: Shape): string[] {
  if (foundKey !== undefined) return foundKey.map((name) => name.toLowerCase());
  return key === "" ? [] : (JSON.parse(key) as [string[]])[0];
}

/** The definitions that built a step's intervals. */
export function definitionsInUse(ledger: Ledger, id: StepId): string[] {
  const { compactedRanges, loose } = ledger.entriesOf(id);
  const built = [...loose.values()].filter(holdsWork).flatMap((entry) => entry.built?.definition ?? []);
  return [...new Set([...compactedRanges.map(({ record }) => record.definition), ...built])];
}

/** The key and its `keep` as a table was built, which an edit that is not applied does not change. */
export function keyingAsBuilt(step: Step, shape: Shape): Keying | undefined {
  if (shape.key === shapeOf(step).key) return step.keying;
  if (shape.key === "") return undefined;
  const [columns, keep] = JSON.parse(shape.key) as [string[], Keying["keep"] | Keying["keep"][number] | null];
  return { ...step.keying, anyTie: true, columns, keep: listOf(keep ?? undefined) };
}

/** Whether a step's edit is such that the ledger cannot say how to read its table until that is rebuilt. */
export function isUnreadable(step: Step, ledger: Ledger): boolean {
  const [built, now] = [ledger.record(step.id)?.shape, shapeOf(step)];
  if (built === undefined || !ledger.hasWork(step.id)) return false;
  return built.holds !== now.holds || built.deletes !== now.deletes || offGrid(step, ledger).some(holdsWork);
}

/** Whether its table has rows from after the pipeline's `end`, as when that was moved. */
export function hasWorkPastEnd(ledger: Ledger, step: Step): boolean {
  const {
    id,
    grid: { limitMs },
  } = step;
  if (limitMs === FOREVER_MS || !hasTable(step) || isWhole(step)) return false;
  const { compactedRanges, loose } = ledger.entriesOf(id);
  const isPast = ({ startMs }: { readonly startMs: number }): boolean => startMs >= limitMs;
  return (
    [...loose.values()].some((entry) => isPast(entry) && holdsWork(entry)) ||
    compactedRanges.some((compacted) => compacted.endMs > limitMs && compacted.intervals().some(isPast))
  );
}

/** Whether an edit leaves the rows that it has built as they are. */
export function keepsHistory(step: Step): boolean {
  return isForwardOnly(step) || step.isHighWaterMark;
}

/** Whether `--apply-changes` would redo some of what a step has built. */
export function awaitsRebuild(step: Step, ledger: Ledger): boolean {
  const isOutdated = !keepsHistory(step) && definitionsInUse(ledger, step.id).some((each) => each !== step.definition);
  return isOutdated || conflictOf(step, ledger) !== undefined || hasWorkPastEnd(ledger, step);
}

/** A hash of what decides whether an interval waits for files, if anything does. */
export function awaitedBy({ templates, options }: Step): string | undefined {
  const rules = [templates.marker?.source, (options as { optionalOn?: unknown }).optionalOn];
  return rules.some(Boolean) ? shortHash(JSON.stringify(rules)) : undefined;
}

/** A hash of where its rows from before `start` come from, if it has any. */
export function historyOf({ hasHistory, templates }: Step): string | undefined {
  return hasHistory ? shortHash(templates.history?.source ?? "") : undefined;
}
