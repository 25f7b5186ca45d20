import { localStore } from "./local.ts";
import type { Store } from "./store.ts";

export function isRemote(location: string): boolean {
  return location.startsWith("s3://");
}

let s3: Promise<Store> | undefined;

export async function storeOf(location: string): Promise<Store> {
  if (!isRemote(location)) return localStore;
  s3 ??= import("./s3.ts").then((module) => module.openS3());
  return s3;
}
