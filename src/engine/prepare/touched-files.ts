import type { Entry } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { compareFiles, renamedFiles } from "../../plan/inputs.ts";
import { namesFiles, type Step } from "../../project/step.ts";
import { transact } from "../../tables/deployment.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

/** The entries whose files were touched or moved, and have the same content, with their new names and stamps. */
export function touchedEntries(snapshot: LiveSnapshot, step: Step): Entry[] {
  const id = snapshot.planner().idOf(step);
  const entries: Entry[] = [];
  for (const [startMs, { files }] of (step.reading && snapshot.inputs.get(step.id)) ?? []) {
    const entry = snapshot.ledger.entry(id, startMs);
    const loaded = entry?.built?.files;
    if (
      entry?.built === undefined ||
      loaded?.length !== files.length ||
      files.every((file, at) => file.stamp === loaded[at]?.stamp && file.name === loaded[at].name)
    )
      continue;
    if (files.some(({ hash }) => hash === undefined) || Object.values(compareFiles(loaded, files)).flat().length > 0)
      continue;
    if (namesFiles(step) && renamedFiles(loaded, files).length > 0) continue;
    const byHash = new Map(loaded.filter(({ isCopy }) => !isCopy).map((file) => [file.hash, file]));
    entries.push({
      ...entry,
      built: {
        ...entry.built,
        sought: entry.built.sought ?? (loaded[0]?.name === files[0]?.name ? undefined : loaded[0]?.name),
        files: files.map(({ name, stamp, hash = "", isCopy }) => ({
          name,
          stamp,
          hash,
          isCopy,
          isEmpty: byHash.get(hash)?.isEmpty,
          parts: byHash.get(hash)?.parts,
          rowHashes: byHash.get(hash)?.rowHashes,
        })),
      },
    });
  }
  return entries;
}

/** Records those, so that their content is not read at every run. */
export async function recordTouchedFiles(
  snapshot: LiveSnapshot,
  step: Step,
  signal: AbortSignal | undefined,
): Promise<void> {
  if (touchedEntries(snapshot, step).length === 0) return;
  const id = snapshot.planner().idOf(step);
  const put = async (transaction: Transaction): Promise<void> => {
    for (const entry of touchedEntries(snapshot, step)) transaction.put(id, entry);
  };
  await transact(snapshot.deployment, put, signal);
}
