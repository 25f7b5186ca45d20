import { resolve } from "node:path";
import { groupBy } from "../../collections.ts";
import { hashFile } from "../../ingest/bytes.ts";
import { describePattern, locationOf, patternFor } from "../../ingest/locations.ts";
import { isRemote, storeOf } from "../../ingest/stores/choose.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry } from "../../ledger/records.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { FOREVER_MS, formatInstant, type Interval, startsInside } from "../../time/interval.ts";

/** A name with a secret hidden in it cannot be opened, but the current definition gives the real one. */
export function locateExport(step: Step, entry: Entry): string | undefined {
  const name = entry.built?.files?.[0]?.name;
  if (name === undefined) return undefined;
  if (!name.includes("***")) return isRemote(name) ? name : resolve(step.pipeline.dir, name);
  const pattern = entry.built?.definition === step.definition ? patternFor(step, entry, true) : undefined;
  return pattern !== undefined && describePattern(pattern) === name ? locationOf(pattern) : undefined;
}

async function fateOf(
  location: string,
  hash: string,
  signal: AbortSignal | undefined,
): Promise<"changed" | "deleted" | undefined> {
  const store = await storeOf(location);
  if ((await store.stat(location)) === undefined) return "deleted";
  const now = await Scratch.during(async (scratch) =>
    hashFile(await store.localCopy(location, () => scratch.path(), signal)),
  );
  return now === hash ? undefined : "changed";
}

/** Compares an export's files with what was written. For each fate, a sentence that says how to write them again. */
export async function auditExport(
  ledger: Ledger,
  step: Step,
  range: Interval,
  signal: AbortSignal | undefined,
): Promise<{ changed?: string; deleted?: string }> {
  const entries = ledger
    .entriesOf(step.id)
    .values()
    .filter(
      (entry) => entry.state === "done" && (isWhole(step) ? entry.endMs === FOREVER_MS : startsInside(entry, range)),
    );
  const found: { entry: Entry; name: string; fate: "changed" | "deleted" }[] = [];
  for (const entry of entries.sort((a, b) => a.startMs - b.startMs)) {
    const [file] = entry.built?.files ?? [];
    const location = locateExport(step, entry);
    const fate = file && location !== undefined ? await fateOf(location, file.hash, signal) : undefined;
    if (file && fate) found.push({ entry, name: file.name, fate });
  }
  const sentences = [...groupBy(found, ({ fate }) => fate)].map(([fate, own]) => {
    const [from, to] = [own[0], own.at(-1)].map((each) => each && nameOf(each.entry, step.grid.zone));
    const until = isDate(to) ? to : formatInstant((own.at(-1)?.entry.startMs ?? 0) + 1000);
    const again = isWhole(step)
      ? `daybook run --rebuild ${step.name}`
      : `daybook backfill --step ${step.name} --from ${from} --to ${until} --force`;
    const [was, it] = own.length === 1 ? ["was", "it"] : ["were", "them"];
    return [
      fate,
      `${listSome(
        own.map(({ name }) => name),
        3,
      )} ${was} ${fate} after "${step.name}" wrote ${it}. To write ${it} again: \`${again}\`.`,
    ];
  });
  return Object.fromEntries(sentences);
}

/** As the end of a range, a date is included and an instant is not. */
function isDate(name: string | undefined): boolean {
  return name?.length === "2026-01-01".length;
}
