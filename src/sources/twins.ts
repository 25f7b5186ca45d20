import { describeTwins, givesRows, TWINS_HINT, twinsAmong } from "../ingest/twins.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { awaitsFiles, type Step } from "../project/step.ts";
import { plural } from "../text.ts";

/** Names files with the same bytes that are loaded, as under `copies: "all"`, until the step says what is to be done with those. */
export function describeCopies(ledger: Ledger, step: Step): string[] {
  if (!awaitsFiles(step) || step.copies !== undefined) return [];
  const { compactedRanges, loose } = ledger.entriesOf(step.id);
  const packed = compactedRanges.filter(({ record }) => step.source?.isUndated || (record.files?.most ?? 0) > 1);
  const byInterval = [...packed.flatMap((compacted) => compacted.entries()), ...loose.values()].map(
    (entry) => entry.built?.files ?? [],
  );
  const twins = (step.source?.isUndated ? [byInterval.flat()] : byInterval.filter((files) => files.length > 1)).flatMap(
    (files) =>
      twinsAmong(files.filter(givesRows).map(({ name, hash, arrivedAs }) => ({ name, hash: arrivedAs ?? hash }))),
  );
  const [first] = twins;
  if (first === undefined) return [];
  const more = twins.length > 1 ? `, as do ${plural(twins.length - 1, "more set")} of files` : "";
  return [`"${step.name}" has rows twice: ${describeTwins(first)}${more}. ${TWINS_HINT}`];
}
