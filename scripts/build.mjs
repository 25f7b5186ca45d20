// Builds dist/. Libraries on the start-up path are bundled, which halves the time that a command takes to start.
import { execFileSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { bundleWorkflowCode, DefaultLogger } from "@temporalio/worker";
import { build } from "esbuild";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const external = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });

function writeNotices(inputs) {
  const folders = new Set(
    inputs.map((path) => /^(.*node_modules\/(?:@[^/]+\/)?[^/]+)/.exec(path)?.[1]).filter(Boolean),
  );
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
    return `${name} ${version} (${license})\n\n${file ? readFileSync(join(folder, file), "utf8") : ""}`;
  });
  writeFileSync("dist/THIRD-PARTY-NOTICES.txt", notices.join(`\n${"-".repeat(80)}\n`));
}

rmSync("dist", { recursive: true, force: true });
const FOR_NODE = {
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20",
  external,
  metafile: true,
  // Bundled CommonJS needs `require` for Node's own modules and for DuckDB's binary.
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
};
await build({ ...FOR_NODE, entryPoints: ["src/index.ts", "src/testing.ts"], splitting: true });
// One file starts sooner than sixty. In it an import would load at the start, so the dependencies are required instead.
const required = {
  name: "required",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: new RegExp(`^(${Object.keys(manifest.dependencies).join("|")})$`) }, ({ path, namespace }) =>
      namespace === "required" ? { path, external: true } : { path, namespace: "required" },
    );
    onLoad({ filter: /./, namespace: "required" }, ({ path }) => ({ contents: `module.exports = require("${path}")` }));
  },
};
const { metafile } = await build({
  ...FOR_NODE,
  entryPoints: { daybook: "src/cli/main.ts" },
  plugins: [required],
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
});
const page = await build({
  entryPoints: ["web/index.html", "web/app.tsx", "web/app.css", "web/icon.svg"],
  outdir: "dist/web",
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  metafile: true,
});
// Bundled here, so that a worker starts without compiling anything.
const quiet = new DefaultLogger("ERROR");
const workflow = await bundleWorkflowCode({
  workflowsPath: resolve("src/runners/temporal/workflow.ts"),
  logger: quiet,
});
writeFileSync("dist/workflow-bundle.cjs", workflow.code.replaceAll(process.cwd(), "."));
chmodSync("dist/daybook.js", 0o755);
writeNotices([...Object.keys({ ...metafile.inputs, ...page.metafile.inputs }), "node_modules/@temporalio/workflow"]);
if (!process.argv.includes("--no-types"))
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
