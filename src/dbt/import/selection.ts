// Which of dbt's nodes become steps, under which names, and which are left out.

import { groupBy } from "../../collections.ts";
import { plainName } from "../../sql/text.ts";
import { type DbtNode, type DbtProject, isInPackage, nodesOf } from "../manifest.ts";
import { Names } from "./names.ts";
import { whyPartial } from "./readiness.ts";
import { partsOf } from "./refs.ts";

export interface LeftOut {
  readonly name: string;
  readonly reason: string;
}

export interface Renamed {
  readonly name: string;
  readonly step: string;
  readonly reason: string;
}

export interface Member {
  readonly node: DbtNode;
  readonly step: string;
  /** Whether Daybook builds it. If not, it only reads what dbt or another tool has built. */
  readonly isBuilt: boolean;
}

export interface DbtSelection {
  /** By dbt's id. */
  readonly members: ReadonlyMap<string, Member>;
  /** The database that dbt builds in. */
  readonly database: string;
  readonly leftOut: readonly LeftOut[];
  readonly renamed: readonly Renamed[];
}

const MATERIALIZATIONS = ["table", "view", "ephemeral", "incremental", "materialized_view", "external"];
const STAYS = "Its readers use dbt's table, so dbt must go on building it.";

export function isEphemeral(node: DbtNode): boolean {
  return node.config.materialized === "ephemeral";
}

export function tableNameOf(node: DbtNode): string {
  return node.alias ?? node.name;
}

function labelOf(project: DbtProject, node: DbtNode): string {
  const owner = node.source_name ?? (isInPackage(project, node) ? node.package_name : undefined);
  return [owner, node.name, node.version && `v${node.version}`].filter(Boolean).join(".");
}

function whyNotBuilt(project: DbtProject, node: DbtNode): string | undefined {
  const { materialized } = node.config;
  if (node.resource_type === "seed") return undefined;
  if (node.resource_type === "snapshot")
    return "It is a snapshot, whose history only dbt's table has. See mirror() and versions() for history from now on.";
  if (node.language === "python") return "It is a Python model.";
  if (!MATERIALIZATIONS.includes(materialized ?? "")) return `Daybook has no materialization "${materialized}".`;
  return whyPartial(project, node);
}

/** What a node that Daybook builds has besides its rows. */
function extrasOf({ config }: DbtNode): [what: string, reason: string][] {
  const runs = "Daybook runs no hooks. If one changes rows, put that in the model's SQL.";
  const stays = "Put these on Daybook's table once. They survive its rebuilds.";
  const extras: [string, unknown, string][] = [
    ["pre-hook", config["pre-hook"]?.length, runs],
    ["post-hook", config["post-hook"]?.length, runs],
    ["sql_header", config.sql_header, runs],
    ["grants", Object.keys(config.grants ?? {}).length, stays],
    ["indexes", config.indexes?.length, stays],
    ["contract", config.contract?.enforced, "Daybook has no contracts. Write its constraints as checks."],
    ["file", config.materialized === "external", "It arrives as a table. Add an exportFile() step for the file."],
  ];
  return extras.flatMap(([what, isThere, reason]) => (isThere ? [[what, reason]] : []));
}

/** What has no table, and so no reader. */
function othersIn(project: DbtProject): LeftOut[] {
  const { unit_tests, functions, exposures, metrics, semantic_models } = project;
  const all = (nodes: readonly { name: string }[], reason: string): LeftOut[] =>
    nodes.map(({ name }) => ({ name, reason }));
  const disabled = Object.values(project.disabled ?? {}).flat();
  return [
    ...all(nodesOf(project, "operation"), "It is a hook of the whole run. A shell() step can do its work."),
    ...all(
      disabled.filter(({ resource_type }) => ["model", "seed", "snapshot"].includes(resource_type)),
      "It is disabled in dbt.",
    ),
    ...all(Object.values(unit_tests ?? {}), 'It is a unit test. See runStep() in "daybook/testing".'),
    ...all(Object.values(functions ?? {}), "It is a function, which dbt must go on creating."),
    ...all(
      [
        ...nodesOf(project, "analysis"),
        ...[exposures, metrics, semantic_models].flatMap((each) => Object.values(each ?? {})),
      ],
      "It builds no table.",
    ),
  ];
}

/**
 * A step takes the name of dbt's table, by which `diff --against` finds it. Where two want one name, a table that
 * Daybook builds comes first, and the project's own before a package's.
 */
function nameSteps(project: DbtProject, built: readonly DbtNode[], read: readonly DbtNode[]): Map<DbtNode, string> {
  const rank = (node: DbtNode): number => 2 * Number(isEphemeral(node)) + Number(isInPackage(project, node));
  const nodes = [...built.toSorted((a, b) => rank(a) - rank(b)), ...read];
  const twins = groupBy(read, (node) => tableNameOf(node).toLowerCase());
  // Of two sources with one name, neither has the better claim.
  const isShared = (node: DbtNode): boolean =>
    node.source_name !== undefined && (twins.get(node.name.toLowerCase())?.length ?? 0) > 1;
  const names = new Names();
  const exact = nodes.map((node) => (isShared(node) ? undefined : names.takeExactly(tableNameOf(node))));
  return new Map(
    nodes.map((node, at) => {
      const owner = node.source_name ?? (isInPackage(project, node) ? node.package_name : node.schema);
      const qualified = `${owner}_${tableNameOf(node)}`;
      return [
        node,
        exact[at] ?? (isShared(node) ? names.take(qualified) : names.take(tableNameOf(node), node.name, qualified)),
      ];
    }),
  );
}

function whyRenamed(node: DbtNode, step: string): string {
  if (step === node.alias) return "That is its table's name.";
  return new Names().takeExactly(tableNameOf(node)) === undefined
    ? "A step's name is a letter, then up to 47 letters, digits or underscores."
    : "Another model or source has the same name.";
}

export function select(project: DbtProject): DbtSelection {
  const leftOut: LeftOut[] = [];
  const tables = ["seed", "model", "snapshot"].flatMap((type) => nodesOf(project, type));
  const built = tables.filter((node) => {
    const [name, why] = [labelOf(project, node), whyNotBuilt(project, node)];
    if (why !== undefined) leftOut.push({ name, reason: `${why} ${STAYS}` });
    else leftOut.push(...extrasOf(node).map(([what, reason]) => ({ name: `${name} (${what})`, reason })));
    return why === undefined;
  });
  const [[database = ""] = []] = [...groupBy(built, (node) => node.database ?? "")].sort(
    (a, b) => b[1].length - a[1].length,
  );
  // A source that nothing reads may well not exist.
  const needed = new Set([...built, ...nodesOf(project, "test")].flatMap((node) => node.depends_on?.nodes ?? []));
  const read = [...nodesOf(project, "source"), ...tables].filter((node) => {
    if (!needed.has(node.unique_id) || built.includes(node)) return false;
    const [home] = partsOf(node).slice(0, -2).map(plainName);
    if (home === undefined || home.toLowerCase() === database.toLowerCase()) return true;
    const reason = `It is in the database "${home}", so its readers fail until you load it into this one.`;
    leftOut.push({ name: labelOf(project, node), reason });
    return false;
  });
  const steps = [...nameSteps(project, built, read)];
  return {
    members: new Map(steps.map(([node, step]) => [node.unique_id, { node, step, isBuilt: built.includes(node) }])),
    database,
    leftOut: [...leftOut, ...othersIn(project)],
    renamed: steps.flatMap(([node, step]) =>
      step === node.name ? [] : { name: labelOf(project, node), step, reason: whyRenamed(node, step) },
    ),
  };
}
