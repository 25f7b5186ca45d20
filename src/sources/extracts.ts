import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { present } from "../errors.ts";
import { locationOf, patternFor } from "../ingest/locations.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import { type Cell, filesOf } from "../plan/planner.ts";
import { Scratch } from "../scratch.ts";
import type { Warehouse } from "../warehouses/warehouse.ts";
import { refuseLoss } from "./loss.ts";
import { tryLoading } from "./trial.ts";

/** One request to an origin. */
export interface Fetch {
  readonly cell: Cell;
  readonly warehouse: Warehouse;
  readonly signal: AbortSignal;
  readonly allowLoss: boolean;
  /** Writes the origin's answer to a local file. */
  readonly download: (path: string) => Promise<void>;
}

/** A saved copy may be the only one there is, so a new one must be shown to load before it takes its pattern. */
async function vet({ cell, warehouse, signal, allowLoss }: Fetch, path: string, name: string): Promise<void> {
  const { step, interval } = cell;
  const loaded = await tryLoading({ step, interval, warehouse, signal }, path, name);
  const built = cell.entry?.built;
  if (!allowLoss && built !== undefined && filesOf(cell).length > 0)
    refuseLoss(step, { ...built, files: loaded?.files }, loaded);
}

/** Asks the origin for an interval, and saves the answer whole or not at all. */
export async function saveCopy(fetch: Fetch): Promise<void> {
  const { cell, signal, download } = fetch;
  const pattern = present(patternFor(cell.step, cell.interval), "the copy's path");
  const location = locationOf(pattern);
  await (await storeOf(location)).publish(location, async (path) => {
    if (/\.gz$/i.test(location)) {
      await Scratch.during(async (scratch) => {
        const plain = scratch.path();
        await download(plain);
        await pipeline(createReadStream(plain), createGzip(), createWriteStream(path), { signal });
      });
    } else await download(path);
    const isReplacing = filesOf(cell).length > 0 && cell.entry?.built !== undefined;
    if (isReplacing || cell.step.origin?.savesOnlyWhatLoads) await vet(fetch, path, pattern.show(location));
  });
}
