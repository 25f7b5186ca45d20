import type { StepId } from "./step-id.ts";

/** A small fact about a pipeline as a whole, and how it is stored. */
export interface Note<T> {
  readonly name: string;
  readonly parse: (text: string) => T;
  readonly print: (value: T) => string;
  /** It may quote rows, so it is stored among the samples, and goes when they do. */
  readonly holdsSamples?: true;
}

export function textNote<T extends string = string>(name: string): Note<T> {
  return { name, parse: (text) => text as T, print: (value) => value };
}

export function jsonNote<T>(name: string): Note<T> {
  return { name, parse: JSON.parse, print: JSON.stringify };
}

/** The other pipelines that read its steps. */
export const READERS: Note<readonly string[]> = jsonNote("readers");

/** Every path of their own to which steps have written, as a glob, with the first step that did. Files outlive an edit of the path, and their step. */
export const PLACES: Note<Readonly<Record<string, string>>> = jsonNote("places");

/**
 * A model with `accountsFor` has been written to since its keys were last counted. It is "all" if a key has left the
 * table, since that key may have arrived in any interval.
 */
export function uncountedNote(id: StepId): Note<"all" | "touched"> {
  return textNote(`uncounted ${id.name}`);
}

/** The notes about one step, whose names end with its own, to be removed with any samples that they hold. */
export function notesAbout({ noteTexts }: { noteTexts: ReadonlyMap<string, string> }, id: StepId): Note<string>[] {
  return [...noteTexts.keys()]
    .filter((name) => name.endsWith(` ${id.name}`))
    .map((name) => ({ ...textNote(name), holdsSamples: true }));
}
