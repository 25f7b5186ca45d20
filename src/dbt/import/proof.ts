// The commands that build an imported project, and compare it with dbt's tables.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { groupBy } from "../../collections.ts";
import { plainName } from "../../sql/text.ts";
import type { DbtNode, DbtProject } from "../manifest.ts";
import { SCHEMA } from "./readiness.ts";
import { partsOf } from "./refs.ts";
import { type DbtSelection, isEphemeral, type Member, tableNameOf } from "./selection.ts";
import { tableOf } from "./steps.ts";

/** dbt's DuckDB file, if it is where such files usually are. The manifest has only its name. */
export function duckFileOf({ dir, metadata }: DbtProject, { database }: DbtSelection): string | undefined {
  if (metadata.adapter_type !== "duckdb") return undefined;
  return [".", "target", "data"]
    .flatMap((folder) => [".duckdb", ".db"].map((ending) => join(dir, folder, database + ending)))
    .find(existsSync);
}

function nameOf(node: DbtNode): { schema: string; table: string } {
  const [schema = "", table = ""] = partsOf(node).slice(-2).map(plainName);
  return { schema: schema.toLowerCase(), table: table.toLowerCase() };
}

/** `diff --against` takes the first schema that has a step's name, so one that holds a namesake goes after the step's own. */
function schemasFor(project: DbtProject, members: readonly Member[]): string[] {
  const tables = [...Object.values(project.nodes), ...Object.values(project.sources)].map(nameOf);
  const known = new Set(tables.map(({ schema, table }) => `${schema}.${table}`));
  const left = groupBy(members, ({ node }) => nameOf(node).schema);
  const hides = (schema: string): boolean =>
    [...left].some(
      ([other, own]) => other !== schema && own.some(({ step }) => known.has(`${schema}.${step.toLowerCase()}`)),
    );
  return [...left.keys()].map(() => {
    const next = [...left.keys()].find((schema) => !hides(schema)) ?? [...left.keys()][0] ?? "";
    left.delete(next);
    return next;
  });
}

/** Each as its words, less the warehouse. */
export function proofOf(project: DbtProject, { members }: DbtSelection): string[][] {
  const tables = [...members.values()].filter(({ node, isBuilt }) => isBuilt && !isEphemeral(node));
  const isNamedAlike = ({ node, step }: Member): boolean => step === tableNameOf(node);
  // `diff` goes by names, so a table whose name had to change is compared by a query.
  const counts = tables
    .filter((member) => !isNamedAlike(member))
    .map(({ node, step }) => {
      const [ours, theirs] = [`select * from ${SCHEMA}."${step}"`, `select * from ${tableOf(node)}`];
      const differing = `(${ours} except all ${theirs}) union all (${theirs} except all ${ours})`;
      return ["query", `select count(*) as differing from (${differing}) d`];
    });
  const alike = tables.filter(isNamedAlike);
  // An ephemeral model and a seed's file have no table of dbt's, and `diff` fails on a step that it cannot compare.
  const isEveryStep = [...members.values()].every(
    (member) => !member.isBuilt || (alike.includes(member) && member.node.resource_type !== "seed"),
  );
  const steps = isEveryStep ? [] : alike.flatMap(({ step }) => ["--step", step]);
  return [
    ["run", ...(project.metadata.adapter_type === "duckdb" ? ["--adopt"] : [])],
    ["diff", "--against", schemasFor(project, alike).join(","), ...steps],
    ...counts,
  ];
}
