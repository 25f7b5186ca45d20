import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import picomatch from "picomatch";
import { codeOf, DaybookError, messageOf, refusal } from "../errors.ts";
import { asFatal } from "../faults.ts";
import type { PipelineSpec } from "./options.ts";

/** Reads a `.sql` or `.env` file as editors save it. */
export function readTextFile(dir: string, path: string): string {
  try {
    const bytes = readFileSync(resolve(dir, path));
    const encoding = bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (error) {
    if (codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw refusal("bad_file", `${path} is not UTF-8 text.`, "Save it as UTF-8.");
    throw refusal(
      "bad_file",
      `${path} cannot be read: ${messageOf(error)}.`,
      "The path is relative to the pipeline's file.",
    );
  }
}

/** The files that match a glob, by their paths from `dir`, in order. */
export function filesMatching(dir: string, glob: string): string[] {
  const { base, glob: rest, isGlob } = picomatch.scan(glob);
  const folder = resolve(dir, base);
  if (!existsSync(folder)) return [];
  const isMatch = picomatch(isGlob ? rest : "**/*.sql");
  const names = statSync(folder).isDirectory()
    ? readdirSync(folder, { recursive: !isGlob || /\/|\*\*/.test(rest), encoding: "utf8" }).filter((name) =>
        isMatch(name),
      )
    : [""];
  return names
    .map((name) => join(base, name))
    .filter((path) => statSync(resolve(dir, path), { throwIfNoEntry: false })?.isFile())
    .sort();
}

const fromDotEnv = new Set<string>();

/** The environment wins over the file, so that a deployment can override it. */
async function loadDotEnv(dir: string): Promise<void> {
  const path = join(dir, ".env");
  if (statSync(path, { throwIfNoEntry: false })?.isFile() !== true) return;
  // Node 20's own parser loses the line after a blank or an indented comment.
  const { default: dotenv } = await import("dotenv");
  for (const [name, value] of Object.entries(dotenv.parse(readTextFile(dir, path)))) {
    if (process.env[name] !== undefined && !fromDotEnv.has(name)) continue;
    process.env[name] = value;
    fromDotEnv.add(name);
  }
}

/** Imports a pipeline file afresh, with `modules` standing for Daybook's own, so that it needs no node_modules. */
export async function loadPipelineFile(file: string, modules: Record<string, unknown>): Promise<PipelineSpec[]> {
  if (!existsSync(file) || statSync(file).isDirectory()) {
    throw refusal(
      "no_pipeline",
      `There is no pipeline file at ${file}.`,
      "Name one with --file, or run `daybook init` to start one.",
    );
  }
  await loadDotEnv(dirname(file));
  const { createJiti } = await import("jiti");
  const jiti = createJiti(file, {
    virtualModules: modules,
    moduleCache: false,
    tryNative: false,
    interopDefault: false,
  });
  let exported: unknown;
  try {
    // Evaluated from its text: Node would import a .js file itself, and not find "daybook".
    const loaded = await jiti.evalModule(readFileSync(file, "utf8"), {
      filename: file,
      async: true,
      forceTranspile: true,
    });
    exported = (loaded as { default?: unknown }).default ?? loaded;
  } catch (error) {
    if (asFatal(error) instanceof DaybookError) throw asFatal(error);
    const isExported = (name: string = ""): boolean => Object.hasOwn(modules.daybook ?? {}, name);
    const line = error instanceof Error ? error.stack?.split(`${file}:`)[1]?.match(/^\d+/)?.[0] : undefined;
    throw refusal(
      "bad_pipeline",
      `${file}${line === undefined ? "" : `:${line}`} does not load: ${messageOf(error).split("\nRequire stack")[0]?.trim()}`,
      isExported(/^(\w+) is not defined/.exec(messageOf(error))?.[1])
        ? 'Add it to the import from "daybook".'
        : undefined,
    );
  }
  const specs = Array.isArray(exported) ? exported : [exported];
  if (
    specs.length === 0 ||
    specs.some((spec) => typeof spec !== "object" || spec === null || !("steps" in spec || "name" in spec))
  ) {
    throw refusal(
      "bad_pipeline",
      `${file} does not export a pipeline.`,
      "End it with `export default pipeline({ … })`, or an array of them.",
    );
  }
  return specs as PipelineSpec[];
}
