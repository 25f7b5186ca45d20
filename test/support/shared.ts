import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";

/** Outside data with known answers, which is not part of the project. */
export const SHARED = resolve(import.meta.dirname, "../../../shared");
export const hasShared = existsSync(SHARED);

export const shared = (path) => join(SHARED, path);
export const sharedJson = (path) => (hasShared ? JSON.parse(readFileSync(shared(path), "utf8")) : []);
