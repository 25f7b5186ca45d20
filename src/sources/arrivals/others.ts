// A record of arrivals is its owner's account of one path. A warehouse with another path takes only what that would find too.

import { posix } from "node:path";
import { listOf } from "../../collections.ts";
import { describePattern, undatedPatternOf } from "../../ingest/locations.ts";
import { isRemote } from "../../ingest/stores/choose.ts";
import { matching } from "../../ingest/stores/glob.ts";
import type { StepEntries } from "../../ledger/step-entries.ts";
import { environmentOf } from "../../project/environment.ts";
import type { Step } from "../../project/step.ts";
import { type Arrival, type Link, pathOf, type Sought } from "./links.ts";

export function soughtBy(step: Step): Sought {
  const environment = environmentOf(step.pipeline, listOf(step.templates.path));
  return { glob: describePattern(undatedPatternOf(step)), environment };
}

/** An earlier release's links do not say where they looked, and are taken as they are. */
export function answersOther(step: Step, { sought }: Pick<Link, "sought"> = {}): boolean {
  return sought !== undefined && JSON.stringify(sought) !== JSON.stringify(soughtBy(step));
}

/** Gives a test of whether a file of another warehouse's record is none of this one's input. */
export function foreignIn(step: Step, links: readonly Link[], entries: StepEntries): (file: Arrival) => boolean {
  const theirs = links.at(-1)?.sought;
  if (theirs === undefined || !answersOther(step, links.at(-1))) return () => false;
  const [own, { glob }] = [soughtBy(step), undatedPatternOf(step)];
  const files = entries.values().flatMap(({ built }) => built?.files ?? []);
  const loaded = new Set(files.flatMap(({ name, hash }) => [name, `${name} ${hash}`]));
  const isFound = (path: string): boolean =>
    theirs.glob === own.glob ||
    matching([isRemote(path) ? path : posix.resolve(step.pipeline.dir, path)], glob).length > 0;
  // A name hides the environment's values, so a saved delivery may be of another folder.
  return (file) =>
    !loaded.has(file.extract ? `${file.name} ${file.extract.hash}` : file.name) &&
    (!isFound(pathOf(file)) || (file.extract !== undefined && theirs.environment !== own.environment));
}
