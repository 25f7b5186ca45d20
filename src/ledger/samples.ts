// Errors, warnings and output may quote rows. So they are stored in one table, `samples`, which may be emptied at any time.
// An entry or an attempt keeps only what is known to hold no value.

import { redact } from "../secrets.ts";
import type { Attempt, Entry } from "./records.ts";

/** A text that has been stored apart begins with this in its place. */
const APART = "<in samples>";
export const PURGED = "Its details are no longer kept.";

/** For a note whose whole text is apart. */
export const NOTE_APART: string = APART;

function summaryOf(text: string): string {
  return /^(The check "[^"]*" )?returned [\d,]+ rows?/.exec(text)?.[0] ?? "";
}

function mapEntry(entry: Entry, map: (text: string) => string): Entry {
  const { state, note, refusal, built } = entry;
  if ((state !== "failed" || note === undefined) && refusal === undefined && built?.warnings === undefined)
    return entry;
  return {
    ...entry,
    note: state === "failed" ? note && map(note) : note,
    refusal: refusal && map(refusal),
    built: built && { ...built, warnings: built.warnings?.map((each) => ({ ...each, message: map(each.message) })) },
  };
}

function mapAttempt(attempt: Attempt, map: (text: string) => string): Attempt {
  return { ...attempt, error: attempt.error && map(attempt.error), output: attempt.output && map(attempt.output) };
}

/** The texts of one entry or attempt, as a row of `samples` has them. */
class Texts<T> {
  private readonly map: (value: T, map: (text: string) => string) => T;

  constructor(map: Texts<T>["map"]) {
    this.map = map;
  }

  /** The value as it is stored, and its texts if it has any. */
  split(value: T): [stored: string, texts: string | undefined] {
    const texts: string[] = [];
    const stored = this.map(value, (text) => {
      texts.push(redact(text));
      return APART + summaryOf(text);
    });
    return [JSON.stringify(stored), texts.length === 0 ? undefined : JSON.stringify(texts)];
  }

  areIn(value: T | undefined): boolean {
    return value !== undefined && this.map(value, String) !== value;
  }

  /** The value as it is once its texts are no longer kept. */
  purged(value: T): T {
    return this.join(JSON.parse(this.split(value)[0]), undefined);
  }

  /** An older ledger has its texts in place. */
  join(stored: T, given: string | null | undefined): T {
    const texts = JSON.parse(given ?? "[]") as string[];
    const purged = (summary: string): string => (summary === "" ? PURGED : `${summary} (no samples are kept)`);
    return this.map(stored, (text) =>
      text.startsWith(APART) ? (texts.shift() ?? purged(text.slice(APART.length))) : text,
    );
  }
}

export const ENTRY_TEXTS: Texts<Entry> = new Texts(mapEntry);
export const ATTEMPT_TEXTS: Texts<Attempt> = new Texts(mapAttempt);

export function hasTextsApart(stored: string): boolean {
  return stored.includes(APART);
}

export function createSamples(schema: string): string {
  return `create table if not exists ${schema}.samples (
    pipeline varchar not null, step varchar not null, start_ms bigint not null,
    kind varchar not null, version bigint not null, at_ms bigint not null, texts varchar not null)`;
}
