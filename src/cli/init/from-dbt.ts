import { basename, dirname, relative, resolve, sep } from "node:path";
import { groupBy } from "../../collections.ts";
import { type Imported, importProject } from "../../dbt/import/project.ts";
import { COMPILE, type DbtProject, pathOf, readProject } from "../../dbt/manifest.ts";
import { refusal } from "../../errors.ts";
import { realPath } from "../../ingest/stores/local.ts";
import { listSome, plural } from "../../text.ts";
import { formatInstant } from "../../time/interval.ts";
import type { Ending } from "../context.ts";
import { type Destination, writeProject } from "../scaffold.ts";
import { printable, shellWord, type Terminal } from "../terminal.ts";

const BECOMES_INCREMENTAL =
  "A change to an external() source rebuilds its readers whole. Load it with mirror(), database() or files() under the same name, and they become incremental with no other edit. It loads only intervals that have ended, so set `start` before today. Compare with run --env and diff --env, and then run --apply-changes.";

/** dbt would take files that were written among its own for more models. */
function refuseDbtFolders(project: DbtProject, dir: string): void {
  const [top = ""] = relative(realPath(resolve(project.dir)), realPath(dir)).split(sep);
  const own = Object.values(project.nodes).map((node) => pathOf(project, node).split("/")[0]);
  if (!["", "macros", "target", ...own].includes(top)) return;
  const beside = relative(".", `${resolve(project.dir)}-daybook`);
  throw refusal(
    "exists",
    `${relative(".", dir) || "This folder"} is dbt's own, so nothing was written.`,
    `Name another folder: daybook init ${shellWord(beside)} --from-dbt ${shellWord(project.dir)}`,
  );
}

function showChanges(out: Terminal, { renamed, leftOut, doubts }: Imported): void {
  if (renamed.length > 0) out.line("\nNamed otherwise than in dbt:");
  for (const { name, step, reason } of renamed) out.line(printable(`  ${name} is ${step}. ${reason}`));
  if (leftOut.length > 0) out.line("\nLeft out:");
  for (const [reason, all] of groupBy(leftOut, (each) => each.reason))
    out.line(
      printable(
        `  ${listSome(
          all.map(({ name }) => name),
          50,
        )}\n    ${reason}`,
      ),
    );
  for (const doubt of doubts) out.line(`\n${out.paint("yellow", "check:")} ${printable(doubt)}`);
}

export async function initFromDbt(out: Terminal, dbtDir: string, to: Destination, nowMs: number): Promise<Ending> {
  const project = readProject(dbtDir, COMPILE);
  refuseDbtFolders(project, dirname(to.file));
  const imported = await importProject(project, formatInstant(nowMs).slice(0, 10));
  const { pipeline, files, leftOut, renamed, doubts, duckFile } = imported;
  const written = writeProject(to, { [basename(to.file)]: pipeline, ...files });

  out.line(
    `Wrote ${plural(written.length, "file")}, with ${plural(imported.steps, "step")} and ${plural(imported.checks, "check")}.`,
  );
  showChanges(out, imported);
  out.line("\nDaybook builds its tables in the schema \"daybook\" of dbt's warehouse, and only reads dbt's.");
  const example =
    project.metadata.adapter_type === "duckdb" ? "path of dbt's DuckDB file" : "postgres:// URL of dbt's database";
  if (duckFile === undefined) out.line(`Set DAYBOOK_WAREHOUSE to the ${example}, in the environment or in .env.`);
  out.line(`Once \`dbt build\` has run, these prove that the two are equal${to.afterMoving}:`);
  const warehouse = duckFile === undefined ? [] : ["--warehouse", relative(to.dir, duckFile)];
  for (const words of imported.proof)
    out.line(printable(`  ${to.commandLine([...words, ...warehouse].map(shellWord).join(" "))}`));
  out.line(`\n${BECOMES_INCREMENTAL}`);
  return { code: 0, json: { ok: true, written, leftOut, renamed, notes: doubts } };
}
