import { copyFile } from "node:fs/promises";
import type { Erasure } from "../ingest/erasure.ts";
import { confirmUnchanged } from "../ingest/prepare.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import type { FoundFile } from "../project/source.ts";
import type { Step } from "../project/step.ts";
import { Scratch } from "../scratch.ts";
import type { Interval } from "../time/interval.ts";
import { erasureOf } from "./erased-list.ts";

/** Takes erased people out of a local file that is about to be saved. Gives the erasure that it went by. */
export async function scrubBeforeSaving(
  step: Step,
  interval: Interval,
  path: string,
  name: string,
  signal?: AbortSignal,
): Promise<Erasure | undefined> {
  const erasure = await erasureOf(step);
  if (erasure === undefined) return undefined;
  const { scrubbedCopy } = await import("../ingest/typing/scrub.ts");
  await Scratch.during(async (scratch) => {
    const copy = await scrubbedCopy({ ...step, erasure }, interval, { path, name }, scratch, signal);
    if (copy !== undefined) await copyFile(copy, path);
  });
  return erasure;
}

/** The same for one that is saved already. It is left as it is if it has none of them. */
export async function scrubSaved(
  step: Step,
  interval: Interval,
  { location, name }: Pick<FoundFile, "location" | "name">,
  signal?: AbortSignal,
): Promise<void> {
  const erasure = await erasureOf(step);
  if (erasure === undefined) return;
  const [{ scrubbedCopy }, store] = [await import("../ingest/typing/scrub.ts"), await storeOf(location)];
  await Scratch.during(async (scratch) => {
    const stat = await store.stat(location);
    if (stat === undefined) return;
    const path = await store.localCopy(location, () => scratch.path(), signal);
    const copy = await scrubbedCopy({ ...step, erasure }, interval, { path, name }, scratch, signal);
    if (copy === undefined) return;
    await store.publish(location, async (to) => {
      await copyFile(copy, to);
      await confirmUnchanged([{ ...stat, name }]);
    });
  });
}
