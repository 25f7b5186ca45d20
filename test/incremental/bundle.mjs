import { mkdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";

const ROOT = resolve(import.meta.dirname, "../..");

/** The fuzzer, over a source in which one rule's text may have been replaced. */
export async function loadFuzzer({ name = "strict", file = "", from = "", to = "" } = {}) {
  const folder = join(ROOT, "node_modules/.cache/daybook-ties");
  const outfile = join(folder, `${name.replace(/\W+/g, "-")}.mjs`);
  mkdirSync(folder, { recursive: true });
  const loosen = ({ onLoad }) =>
    onLoad({ filter: new RegExp(`/src/${file}$`) }, ({ path }) => {
      const text = readFileSync(path, "utf8");
      if (!text.includes(from)) throw new Error(`${file} no longer has: ${from}`);
      return { contents: text.replace(from, () => to), loader: "ts" };
    });
  await build({
    entryPoints: [join(import.meta.dirname, "fuzz.ts")],
    outfile,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    plugins: file === "" ? [] : [{ name: "loosen", setup: loosen }],
  });
  return import(outfile);
}
