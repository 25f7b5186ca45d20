// Small JSON files that Daybook keeps for itself, in any store.

import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { failure } from "../../errors.ts";
import { Scratch } from "../../scratch.ts";
import { redact } from "../../secrets.ts";
import { storeOf } from "./choose.ts";
import type { Stat } from "./store.ts";

/** By location, so that a scheduler reads each only when it has changed. */
const known = new Map<string, { readonly stamp: string; readonly text: string }>();

export async function documentText({ location, stamp }: Stat): Promise<string> {
  const before = known.get(location);
  if (before?.stamp === stamp) return before.text;
  const store = await storeOf(location);
  const text = await Scratch.during(async (scratch) =>
    readFileSync(await store.localCopy(location, () => scratch.path(), undefined), "utf8"),
  );
  known.set(location, { stamp, text });
  return text;
}

export async function readDocument<T>(location: string): Promise<T | undefined> {
  const stat = await (await storeOf(location)).stat(location);
  const text = stat && (await documentText(stat));
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    throw failure("broken_record", redact(`${location} is damaged.`), "Restore it from a backup, or remove it.");
  }
}

export async function writeDocument(location: string, value: unknown): Promise<void> {
  await (await storeOf(location)).publish(location, (path) => writeFile(path, `${JSON.stringify(value)}\n`));
}

/** Gives false if one is there already. */
export async function createDocument(location: string, value: unknown): Promise<boolean> {
  return (await storeOf(location)).create(location, `${JSON.stringify(value)}\n`);
}
