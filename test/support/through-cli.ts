import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DaybookError } from "daybook";

const COMMANDS = ["run", "backfill", "plan", "status", "audit", "verify", "check", "intervals", "skip", "logs"];

function fitsACommandLine(value) {
  if (typeof value === "function" || value instanceof AbortSignal) return false;
  return typeof value !== "object" || value === null || Object.values(value).every(fitsACommandLine);
}

function flagsOf({ vars = {}, dir: _, ...options }) {
  const flags = Object.entries(options).flatMap(([name, value]) => {
    const flag = name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    if (value === false) return ["follow", "shrink", "sideEffects"].includes(name) ? [`--no-${flag}`] : [];
    if (value === true) return [`--${flag}`];
    return [value ?? []].flat().map((each) => `--${flag}=${each instanceof Date ? each.toISOString() : each}`);
  });
  return [...flags, ...Object.entries(vars).map(([name, value]) => `--var=${name}=${value}`)];
}

/** `library`, with each call that a command line can express made by the built one instead. */
export function throughCommandLine(bin, library, source, options) {
  if (!fitsACommandLine([source, options])) return library;
  const call = async (words, given = {}) => {
    // A pipeline's paths go by its file's folder, and a test may look at all that is in there afterwards.
    const file = typeof source === "string" ? source : join(options.dir, `.pipeline-${Math.random()}.mjs`);
    if (file !== source) writeFileSync(file, `export default ${JSON.stringify(source)};`);
    const child = spawn(
      process.execPath,
      [bin, ...words, "--json", "--file", file, ...flagsOf({ ...options, ...given })],
      { stdio: ["ignore", "pipe", "ignore"] },
    );
    const [output, [code]] = await Promise.all([child.stdout.toArray(), once(child, "close")]);
    if (file !== source) rmSync(file, { force: true });
    const json = JSON.parse(Buffer.concat(output).toString());
    if (json.error) throw new DaybookError({ ...json.error, hint: json.error.hint ?? undefined }, code);
    if ((json.ok === false) !== (code !== 0)) throw new Error(`The exit code ${code} does not go with ok: ${json.ok}.`);
    return json;
  };
  const commands = COMMANDS.map((name) => [
    name,
    (given) => (fitsACommandLine(given) ? call([name], given) : library[name](given)),
  ]);
  return {
    ...library,
    ...Object.fromEntries(commands),
    query: (sql, params) => (params ? library.query(sql, params) : call(["query", sql])),
  };
}
