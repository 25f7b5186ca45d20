import type { Step } from "../pipeline/model.ts";
import { compareFiles } from "../plan/inputs.ts";
import type { Entry } from "../plan/ledger.ts";
import { editLedger } from "../steps/engine.ts";
import type { LedgerEdit } from "../warehouse/ledger-store.ts";
import type { Outlook } from "./outlook.ts";

/** Records the new stamps of files that were touched or moved, so that their content is not read at every run. */
export async function restamp(outlook: Outlook, step: Step, signal: AbortSignal | undefined): Promise<void> {
  const key = outlook.survey().keyOf(step);
  const touched = (): Entry[] => {
    const entries: Entry[] = [];
    for (const [startMs, { files }] of outlook.inputs.get(step.name) ?? []) {
      const entry = outlook.ledger.entry(key, startMs);
      const loaded = entry?.built?.files;
      if (
        entry?.built === undefined ||
        loaded?.length !== files.length ||
        files.every((file, at) => file.stamp === loaded[at]?.stamp)
      )
        continue;
      if (files.some(({ hash }) => hash === undefined) || Object.values(compareFiles(loaded, files)).flat().length > 0)
        continue;
      entries.push({
        ...entry,
        built: {
          ...entry.built,
          sought: entry.built.sought ?? (loaded[0]?.name === files[0]?.name ? undefined : loaded[0]?.name),
          files: files.map(({ name, stamp, hash = "" }) => ({ name, stamp, hash })),
        },
      });
    }
    return entries;
  };
  if (touched().length === 0) return;
  const put = async (edit: LedgerEdit): Promise<void> => {
    for (const entry of touched()) edit.put(key, entry);
  };
  await editLedger(outlook.engine, put, signal);
}
