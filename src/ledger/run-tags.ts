import type { Entry } from "./records.ts";

/** A run on many machines keeps no memory of its own. It finds what it has done by the tags that it leaves on entries. */
interface TaggedEntry extends Entry {
  readonly settledBy?: string | undefined;
  readonly reopenedBy?: string | undefined;
}

export type RunTag = "settledBy" | "reopenedBy";

export function hasTag(entry: TaggedEntry, tag: RunTag, runId: string | undefined): boolean {
  return entry[tag] === runId;
}

export function tagged(entry: Entry, tag: RunTag, runId: string | undefined): Entry {
  return hasTag(entry, tag, runId) ? entry : { ...entry, [tag]: runId };
}
