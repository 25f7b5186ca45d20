import { mkdtempSync, readdirSync, readlinkSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf } from "./errors.ts";

let folder: string | undefined;
let count = 0;

export function isProcessAlive(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return true;
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** Containers can share a temporary folder without sharing process ids. */
function processSpace(): string {
  try {
    return readlinkSync("/proc/self/ns/pid").replace(/\D/g, "");
  } catch {
    return "0";
  }
}

/** Removes what killed processes left behind. */
function sweep(prefix: string): void {
  for (const name of readdirSync(tmpdir())) {
    if (!name.startsWith(prefix) || isProcessAlive(Number.parseInt(name.slice(prefix.length), 10))) continue;
    try {
      rmSync(join(tmpdir(), name), { recursive: true, force: true });
    } catch {
      // Another user's, which is theirs to remove.
    }
  }
}

/** A fresh path in this process's own temporary folder, which goes when the process does. */
export function scratchPath(ending: string): string {
  if (folder === undefined) {
    const prefix = `daybook-scratch-${processSpace()}-`;
    sweep(prefix);
    const made = mkdtempSync(join(tmpdir(), `${prefix}${process.pid}-`));
    process.once("exit", () => rmSync(made, { recursive: true, force: true }));
    folder = made;
  }
  return join(folder, `${++count}${ending}`);
}

/** Temporary files that are removed together. */
export class Scratch {
  private readonly paths: string[] = [];

  path(ending: string = ""): string {
    const path = scratchPath(ending);
    this.paths.push(path);
    return path;
  }

  static async during<T>(action: (scratch: Scratch) => Promise<T>): Promise<T> {
    const scratch = new Scratch();
    try {
      return await action(scratch);
    } finally {
      for (const path of scratch.paths) rmSync(path, { recursive: true, force: true });
    }
  }
}
