import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { shellWord } from "./terminal.ts";

/** Writes the files that are not there yet, and never replaces one. Gives the names that it wrote. */
export function writeNewFiles(dir: string, files: Readonly<Record<string, string>>): string[] {
  const fresh = Object.entries(files).filter(([name]) => !existsSync(join(dir, name)));
  for (const [name, text] of fresh) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text, { flag: "wx" });
  }
  return fresh.map(([name]) => name);
}

/** How to call this very program from `dir`, for commands that a user will paste. */
export function invocationFrom(dir: string): string {
  const script = process.argv[1] ?? "";
  if (script.endsWith(".js")) return `node ${shellWord(relative(dir, script))}`;
  return script.includes("node_modules") ? "npx --no -- daybook" : "daybook";
}
