import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { present } from "../errors.ts";
import type { Cell } from "../plan/survey.ts";
import { locationOf, placeFor } from "../read/locations.ts";
import { Scratch } from "../read/scratch.ts";
import { withStagedFiles } from "../read/stage.ts";
import { localStore } from "../read/stores/local.ts";
import { storeOf } from "../read/stores/store.ts";
import type { Interval } from "../time/interval.ts";
import { filesOf, refuseLoss } from "./files.ts";
import type { Job } from "./job.ts";

async function download(job: Job, interval: Interval, path: string): Promise<void> {
  if (job.step.spec.kind === "http") return (await import("./http/pages.ts")).savePages(job, interval, path);
  if (job.step.spec.kind === "database") return (await import("./database.ts")).saveSelected(job, interval, path);
  return (await import("./source.ts")).saveYielded(job, interval, path);
}

/** A saved copy may be the only one there is, so a new one must be shown to load before it takes its place. */
async function vet(job: Job, cell: Cell, path: string, name: string): Promise<void> {
  const files = [{ ...present(await localStore.stat(path), "the new copy"), name }];
  const { step, signal } = job;
  const tally = await job.warehouse.use({ write: false, signal }, async (connection) =>
    withStagedFiles(await connection.files(), step, [{ interval: cell.interval, files }], signal, async ({ tallies }) =>
      tallies.get(cell.interval.startMs),
    ),
  );
  const built = cell.entry?.built;
  if (!job.allowLoss && built !== undefined) refuseLoss(step, { ...built, files: tally?.files }, tally);
}

/** Asks the origin for an interval, and saves the answer whole or not at all. */
export async function saveExtract(job: Job, cell: Cell): Promise<void> {
  const place = present(placeFor(job.pipeline, job.step, cell.interval), "the copy's path");
  const location = locationOf(place);
  await (await storeOf(location)).publish(location, async (path) => {
    if (/\.gz$/i.test(location)) {
      await Scratch.during(async (scratch) => {
        const plain = scratch.path();
        await download(job, cell.interval, plain);
        await pipeline(createReadStream(plain), createGzip(), createWriteStream(path), { signal: job.signal });
      });
    } else await download(job, cell.interval, path);
    if (filesOf(cell).length > 0 && cell.entry?.built !== undefined) await vet(job, cell, path, place.show(location));
  });
}
