// With `reusedNames: "delivery"` each file is saved as it arrives, since the next one will overwrite it.

import { copyFile } from "node:fs/promises";
import { posix } from "node:path";
import { chunksOf, digestOf, hashFile, newHash } from "../../ingest/bytes.ts";
import { confirmUnchanged } from "../../ingest/prepare.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import type { Stat } from "../../ingest/stores/store.ts";
import { scrubBeforeSaving } from "../../lifecycle/scrub.ts";
import type { Step } from "../../project/step.ts";
import { ALL_TIME } from "../../time/interval.ts";
import type { Chain } from "../chain.ts";
import { withLocalCopy } from "../listing.ts";

export interface Extract {
  /** Its name in the folder of deliveries. */
  readonly file: string;
  readonly hash: string;
  readonly size: number;
}

/** The extracts that are there, by their names, each with its place as a message gives it. */
export async function listExtracts(chain: Chain<unknown>): Promise<Map<string, Stat & { extract: string }>> {
  const stats = [...(await chain.files("files/*"))];
  return new Map(stats.map(([name, stat]) => [name, { ...stat, extract: chain.show(stat.location) }]));
}

/** It gives the hash and the size of the file as it came, though erased people are left out of the copy. */
export function saveExtract(chain: Chain<unknown>, name: string, stat: Stat, step: Step): Promise<Extract> {
  return withLocalCopy(stat, async (path) => {
    const hash = await hashFile(path);
    const file = `${hash}-${posix
      .basename(name)
      .replace(/[^\w.-]/g, "_")
      .slice(-100)}`;
    const location = chain.locate(`files/${file}`);
    await (await storeOf(location)).publish(location, async (to) => {
      await copyFile(path, to);
      await confirmUnchanged([{ ...stat, name }]);
      await scrubBeforeSaving(step, ALL_TIME, to, name);
    });
    return { file, hash, size: stat.size };
  });
}

/** Whether a file is an earlier one with more rows after its own, as when that was seen half-written. */
export function hasGrownFrom(stat: Stat, { hash, size }: Omit<Extract, "file">): Promise<boolean> {
  return withLocalCopy(stat, async (path) => {
    const start = newHash();
    let [left, isOnlyHeader] = [size, false];
    for await (const chunk of chunksOf(path)) {
      if (left === size) isOnlyHeader = chunk.indexOf("\n") === size - 1 && !chunk.subarray(0, size).includes("{");
      start.update(chunk.subarray(0, left));
      left -= chunk.length;
      if (left <= 0) break;
    }
    // Every delivery begins with the header, so one that had nothing else shows no growth.
    return !isOnlyHeader && digestOf(start) === hash;
  });
}

/** The name of a later delivery: "export.csv" becomes "export#2.csv". */
export function numberedName(name: string, number: number): string {
  return number === 1 ? name : name.replace(/(\.\w+(\.gz)?)?$/i, `#${number}$&`);
}
