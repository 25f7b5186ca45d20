// SQL to which the rules do not apply at all.

import { clockIn } from "../facts.ts";
import { isSignificant, tokenize } from "../text.ts";
import { child, children, functionName, type Node, walk } from "../tree.ts";
import { folded } from "./names.ts";
import { type Input, obstacleAt } from "./relation.ts";
import type { Obstacle } from "./ties.ts";

const SESSION_NAMES = /^((current|session|system)_(user|role|schema|catalog))$/;
const MOST_NAME_BYTES = 63;

/** The functions that a tree calls, by name. */
export function functionsIn(tree: Node): string[] {
  return [...new Set([...walk(tree)].map(([node]) => functionName(node)))].filter(Boolean);
}

export function cteNamesIn(tree: Node): string[] {
  return [...walk(tree)].flatMap(([node]) => children(child(node, "cte_map"), "map").map(({ key }) => folded(key)));
}

/** What can give other rows from the same inputs, or compare them otherwise. `unsafe` has the engine's own such functions. */
export function refusalInTree(tree: Node, unsafe: ReadonlySet<string>): Obstacle | undefined {
  for (const [node] of walk(tree)) {
    const [name, ...others] = children(node, "column_names").map(folded);
    if (clockIn(node) !== undefined) return obstacleAt("the clock", node);
    if (unsafe.has(functionName(node))) return obstacleAt(`${functionName(node)}()`, node);
    if (others.length === 0 && SESSION_NAMES.test(name ?? "")) return obstacleAt(`${name}`, node);
    if (node.class === "COLLATE" || node.collation !== undefined) return obstacleAt("the COLLATE", node);
    if (node.sample !== undefined || node.at_clause !== undefined) return obstacleAt("the sample", node);
  }
  return undefined;
}

/** DuckDB's parser reads PostgreSQL's SQL too. This is where the two grammars read the same text otherwise. */
export function refusalInPostgres(sql: string, tree: Node, inputs: readonly Input[]): Obstacle | undefined {
  const tokens = tokenize(sql).filter(isSignificant);
  const words = tokens.flatMap(({ kind, text }) => (kind === "other" ? folded(text) : []));
  const text = tokens.map((token) => (token.kind === "other" ? folded(token.text) : "?")).join(" ");
  // The tree has `char` as `varchar`, and it pads or cuts.
  if (/\b(n?char|character|bpchar)\b(?! varying)/.test(text)) return { what: "the type char" };
  // It has lost some precisions too, to which PostgreSQL rounds.
  if (/\b(timestamp|time)(tz)? \(/.test(text)) return { what: "a time's precision" };
  if (/\bu & \?/.test(text)) return { what: "a Unicode escape" };
  // The tree has lost the quotes, so names may differ only where they do in any letter case.
  const names = new Set([
    ...words,
    ...tokens.flatMap(({ kind, text: quoted }) => (kind === "name" ? quoted.slice(1, -1).replaceAll('""', '"') : [])),
    ...inputs.flatMap(({ columns }) => columns.map(({ name }) => name)),
  ]);
  const spellings = new Map([...names].map((name) => [folded(name), name]));
  const unclear = [...names].find(
    (name) => spellings.get(folded(name)) !== name || Buffer.byteLength(name) > MOST_NAME_BYTES,
  );
  if (unclear !== undefined) return { what: `the name "${unclear}"` };
  // Under RECURSIVE a CTE sees the later ones of its list, and not those of an outer query.
  const ctes = cteNamesIn(tree).filter((name) => !name.startsWith("_daybook"));
  if (words.includes("recursive") && new Set(ctes).size < ctes.length) return { what: "two CTEs of one name" };
  for (const [node] of walk(tree)) {
    // These are aliases to PostgreSQL.
    if (/SEMI|ANTI/.test(String(node.join_type)) || node.ref_type === "ASOF" || node.qualify !== undefined)
      return obstacleAt("a word that PostgreSQL takes for an alias", node);
    if (/^\s*(now|today|tomorrow|yesterday)\b/i.test(String(child(node, "literal")?.text)))
      return obstacleAt("the clock", node);
  }
  return undefined;
}
