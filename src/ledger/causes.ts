import { ALL_TIME, type Interval } from "../time/interval.ts";
import type { Cause, Entry } from "./records.ts";
import type { StepId } from "./step-id.ts";

/** Enough to explain an interval's staleness; one is enough to have it redone. */
const MAX_CAUSES = 4;
/** One more than `why` names, which tells that there are others. A mark must bring as many causes. */
export const MAX_ROOTS = 6;

export function mergeCauses(causes: readonly Cause[]): Cause[] {
  const merged = new Map<string, Cause>();
  for (const cause of causes) {
    const id = `${cause.pipeline} ${cause.step} ${cause.startMs} ${cause.kind}`;
    const { added = 0, removed = 0 } = merged.get(id) ?? {};
    merged.set(id, { ...cause, added: cause.added + added, removed: cause.removed + removed });
  }
  return [...merged.values()];
}

/** Makes one entry stale. */
export interface Mark {
  readonly id: StepId;
  readonly startMs: number;
  readonly causes: readonly Cause[];
  /** As in `Built`. A mark without it makes every value due. */
  readonly valuesDue?: number | undefined;
}

export function rebuiltCause(step: string, interval: Interval = ALL_TIME): Cause {
  return { ...interval, step, kind: "rebuilt", added: 0, removed: 0 };
}

export function ranCause(step: string, interval: Interval): Cause {
  return { ...interval, step, kind: "ran", added: 0, removed: 0 };
}

/** The entry with the mark on it, or the same entry if it has nothing more to learn. */
export function marked(given: Entry, mark: Mark): Entry {
  const { built } = given;
  const entry = built?.valuesDue === undefined ? given : { ...given, built: { ...built, valuesDue: mark.valuesDue } };
  const known = entry.causes ?? [];
  return known.length >= MAX_CAUSES
    ? entry
    : { ...entry, causes: mergeCauses([...known, ...mark.causes]).slice(0, MAX_CAUSES) };
}
