import { fileURLToPath } from "node:url";

/** A file that the build makes. This module is one folder below the root, whether as source or built. */
export function builtFile(name: string): string {
  return fileURLToPath(new URL(`../dist/${name}`, import.meta.url));
}
