import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { failure } from "../../errors.ts";
import { hashFile } from "../../ingest/bytes.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import type { Scratch } from "../../scratch.ts";
import type { ChainFile, MirrorChain } from "./chain.ts";

export async function saveChainFile(
  chain: MirrorChain,
  kind: string,
  write: (path: string) => Promise<void>,
  number: number = chain.record.numberAfter(chain.links.length),
): Promise<ChainFile> {
  const name = `${String(number).padStart(6, "0")}-${kind}-${randomBytes(6).toString("hex")}.parquet`;
  const location = chain.locate({ name });
  return (await storeOf(location)).publish(location, async (path) => {
    await write(path);
    return { name, size: statSync(path).size, hash: await hashFile(path) };
  });
}

export async function localCopyOf(
  chain: MirrorChain,
  file: ChainFile,
  scratch: Scratch,
  signal: AbortSignal | undefined,
): Promise<string> {
  const location = chain.locate(file);
  const path = await (await storeOf(location)).localCopy(location, () => scratch.path(".parquet"), signal);
  if ((await hashFile(path)) !== file.hash) throw failure("broken_record", `${chain.show(file)} is damaged`);
  return path;
}
