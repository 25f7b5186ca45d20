import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { refusal } from "../errors.ts";
import { shellWord } from "./terminal.ts";

type Files = Readonly<Record<string, string | Buffer>>;

/** Writes the files that are not there yet, and never replaces one. Gives the names that it wrote. */
export function writeNewFiles(dir: string, files: Files): string[] {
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

/** Where `init` writes, and how its user goes on from there. */
export interface Destination {
  /** The folder that was named. */
  readonly dir: string;
  /** The pipeline's file. */
  readonly file: string;
  /** Words that tell the user to go to `dir`, unless they are there. */
  readonly afterMoving: string;
  commandLine(command: string): string;
}

export function destinationOf(given: string, file: string): Destination {
  const suffix = file === "pipeline.ts" ? "" : ` --file ${shellWord(file)}`;
  return {
    dir: resolve(given),
    file: resolve(given, file),
    afterMoving: given === "." ? "" : `, after \`cd ${shellWord(given)}\``,
    commandLine: (command) => `${invocationFrom(resolve(given))} ${command}${suffix}`,
  };
}

/** Writes all of a new project's files beside the pipeline's, or none. Gives their names. */
export function writeProject({ file }: Destination, files: Files): string[] {
  const dir = dirname(file);
  const taken = Object.keys(files).find((name) => existsSync(resolve(dir, name)));
  if (taken !== undefined)
    throw refusal(
      "exists",
      `${relative(".", resolve(dir, taken))} already exists, so nothing was written.`,
      "Name another folder, or another --file.",
    );
  return writeNewFiles(dir, { ...files, ".gitignore": "warehouse.duckdb*\n.daybook/\n.env\nnode_modules/\n" });
}
