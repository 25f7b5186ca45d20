// dbt builds every table in each run, so its SQL may name a table with no `ref` or `source`. Here that would go stale.

import { parseSql } from "../../engines/embedded.ts";
import { asSubquery, factsOfText, factsOfTree, type TableName } from "../../sql/facts.ts";
import { isSignificant, plainName, quoteName, type SqlToken, tokenize } from "../../sql/text.ts";
import { type DbtNode, type DbtProject, nodesOf } from "../manifest.ts";
import { partsOf } from "./refs.ts";

const keyOf = (parts: readonly SqlToken[]): string => parts.slice(-2).map(plainName).join(".").toLowerCase();

async function tablesIn(code: string): Promise<Set<string>> {
  const sql = asSubquery(code);
  const parsed = await parseSql(sql);
  const { tables } = parsed !== undefined && "tree" in parsed ? factsOfTree(sql, parsed.tree) : factsOfText(sql);
  // With no tree, a bare name may be a CTE's.
  const isUsers = ({ schema, name, isGuess }: TableName): boolean =>
    schema === undefined
      ? !isGuess && !/^(pg|duckdb|sqlite)_/.test(name)
      : !/^(information_schema|pg_catalog)$/.test(schema);
  return new Set(tables.filter(isUsers).map(({ schema, name }) => (schema === undefined ? name : `${schema}.${name}`)));
}

/** The dotted name that begins at a token. */
function nameAt(tokens: readonly SqlToken[], at: number): SqlToken[] {
  const parts = tokens.slice(at, at + 1);
  while (tokens[at + 2 * parts.length - 1]?.text === ".") parts.push(tokens[at + 2 * parts.length] as SqlToken);
  return parts;
}

function sourceFor(project: DbtProject, parts: readonly SqlToken[]): DbtNode {
  const [name = "", schema] = parts.map(plainName).reverse();
  return {
    unique_id: `source.${keyOf(parts)}`,
    resource_type: "source",
    package_name: project.metadata.project_name,
    original_file_path: "sources.yml",
    name,
    schema,
    source_name: schema ?? "raw",
    relation_name: parts.map((part) => quoteName(plainName(part))).join("."),
    config: {},
  };
}

/** The project as if each such table had been named by a `ref` or a `source`. */
export async function withOutrightTables(project: DbtProject): Promise<DbtProject> {
  const [nodes, sources] = [{ ...project.nodes }, { ...project.sources }];
  const known = new Map(
    [...Object.values(sources), ...Object.values(nodes)].map((node) => [keyOf(partsOf(node)), node]),
  );
  for (const model of nodesOf(project, "model").filter(({ language }) => language !== "python")) {
    const tables = await tablesIn(model.compiled_code ?? "");
    const inputs = new Set(model.depends_on?.nodes);
    const tokens = tokenize(model.compiled_code ?? "");
    let [code, before] = ["", ""];
    for (let at = 0; at < tokens.length; at++) {
      const token = tokens[at] as SqlToken;
      const parts = /^(from|join|[,(])$/i.test(before) && token.kind !== "string" ? nameAt(tokens, at) : [];
      const isTable = tables.has(keyOf(parts)) && (parts.length > 1 || /^(from|join)$/i.test(before));
      const input = isTable ? (known.get(keyOf(parts)) ?? sourceFor(project, parts)) : model;
      if (isSignificant(token)) before = token.text;
      // An ephemeral model's SQL is copied into its readers, where it must stay as it is to be found.
      const isCopied = model.extra_ctes?.some(({ sql }) => sql?.includes(parts.map(({ text }) => text).join(".")));
      if (input === model || isCopied) {
        code += token.text;
        continue;
      }
      if (!known.has(keyOf(parts))) sources[input.unique_id] = input;
      known.set(keyOf(parts), input);
      inputs.add(input.unique_id);
      code += input.relation_name;
      at += 2 * parts.length - 2;
    }
    nodes[model.unique_id] = { ...model, compiled_code: code, depends_on: { ...model.depends_on, nodes: [...inputs] } };
  }
  return { ...project, nodes, sources };
}
