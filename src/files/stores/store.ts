import { localStore } from "./local.ts";

export interface Stat {
  readonly location: string;
  readonly size: number;
  readonly stamp: string;
}

/** A place that holds files. Locations are absolute paths or URLs. */
export interface Store {
  stat(location: string): Promise<Stat | undefined>;
  /** The files that match a glob, in order. `listings` lets many calls share one look at a folder. */
  match(glob: string, listings: Map<string, unknown>): Promise<Stat[]>;
  /** A path on this machine with the file's content: its own, or a copy at `spare()`. */
  localCopy(location: string, spare: () => string, signal: AbortSignal | undefined): Promise<string>;
  /** Has `write` fill a temporary file, then makes that appear at `location`, whole or not at all. */
  publish<T>(location: string, write: (path: string) => Promise<T>): Promise<T>;
}

export function isRemote(location: string): boolean {
  return location.startsWith("s3://");
}

let s3: Promise<Store> | undefined;

export async function storeOf(location: string): Promise<Store> {
  if (!isRemote(location)) return localStore;
  s3 ??= import("./s3.ts").then((module) => module.openS3());
  return s3;
}
