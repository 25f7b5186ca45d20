import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { withStagedFiles } from "../../engines/duckdb/reader/stage.ts";
import { present } from "../../errors.ts";
import { locationOf, patternFor } from "../../files/locations.ts";
import { Scratch } from "../../files/scratch.ts";
import { localStore } from "../../files/stores/local.ts";
import { storeOf } from "../../files/stores/store.ts";
import type { Cell } from "../../plan/planner.ts";
import type { Interval } from "../../time/interval.ts";
import type { Execution } from "../execution/execution.ts";
import { filesOf, refuseLoss } from "./load.ts";

async function download(execution: Execution, interval: Interval, path: string): Promise<void> {
  if (execution.step.spec.kind === "http")
    return (await import("../http/pages.ts")).savePages(execution, interval, path);
  if (execution.step.spec.kind === "database")
    return (await import("../database.ts")).saveSelected(execution, interval, path);
  return (await import("../source/save.ts")).saveYielded(execution, interval, path);
}

/** A saved copy may be the only one there is, so a new one must be shown to load before it takes its pattern. */
async function vet(execution: Execution, cell: Cell, path: string, name: string): Promise<void> {
  const files = [{ ...present(await localStore.stat(path), "the new copy"), name }];
  const { step, signal } = execution;
  const loaded = await execution.warehouse.use({ write: false, signal }, async (connection) =>
    withStagedFiles(await connection.files(), step, [{ interval: cell.interval, files }], signal, async ({ loaded }) =>
      loaded.get(cell.interval.startMs),
    ),
  );
  const built = cell.entry?.built;
  if (!execution.allowLoss && built !== undefined) refuseLoss(step, { ...built, files: loaded?.files }, loaded);
}

/** Asks the origin for an interval, and saves the answer whole or not at all. */
export async function saveExtract(execution: Execution, cell: Cell): Promise<void> {
  const pattern = present(patternFor(execution.step, cell.interval), "the copy's path");
  const location = locationOf(pattern);
  await (await storeOf(location)).publish(location, async (path) => {
    if (/\.gz$/i.test(location)) {
      await Scratch.during(async (scratch) => {
        const plain = scratch.path();
        await download(execution, cell.interval, plain);
        await pipeline(createReadStream(plain), createGzip(), createWriteStream(path), { signal: execution.signal });
      });
    } else await download(execution, cell.interval, path);
    if (filesOf(cell).length > 0 && cell.entry?.built !== undefined)
      await vet(execution, cell, path, pattern.show(location));
  });
}
