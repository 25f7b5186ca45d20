import { incrementalModelsOf, lintDbt } from "../dbt/lint.ts";
import { editedSince, readProject } from "../dbt/manifest.ts";
import { listSome, plural } from "../text.ts";
import type { CheckReport } from "./checking.ts";

/** Lints the dbt project in `dir`, from its manifest. */
export function checkDbt(dir: string): CheckReport {
  const project = readProject(dir, "dbt parse");
  const models = incrementalModelsOf(project);
  const python = models.filter(({ language }) => language === "python").map(({ name }) => `"${name}"`);
  const edited = editedSince(project);
  const disabled = Object.values(project.disabled ?? {})
    .flat()
    .flatMap(({ name, config }) => (config?.materialized === "incremental" ? `"${name}"` : []));
  const notes = [
    `Checked ${plural(models.length - python.length, "incremental model")}. Tables and views are built whole, and lose no rows.`,
    ...(python.length === 0 ? [] : [`Python models are not checked: ${listSome(python)}.`]),
    ...(disabled.length === 0
      ? []
      : [`Disabled models are not checked: ${listSome(disabled)}. Give \`dbt parse\` the --vars that enable them.`]),
    ...(edited.length === 0 ? [] : [`${listSome(edited)} changed after dbt wrote the manifest. Run \`dbt parse\`.`]),
  ];
  return { ok: true, findings: lintDbt(project), notes, windows: [] };
}
