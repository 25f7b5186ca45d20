// dbt builds every table in each run, so its SQL may name a table with no `ref` or `source`. Here that would go stale.

import { parseSql } from "../../drivers/embedded.ts";
import { asSubquery, factsOfTree } from "../../sql/facts.ts";
import { isSignificant, plainName, quoteName, type SqlToken, tokenize } from "../../sql/text.ts";
import { type DbtNode, type DbtProject, nodesOf } from "../manifest.ts";
import { partsOf } from "./refs.ts";

/** A table's schema and name, as its warehouse tells tables apart. */
function keyOf({ metadata }: DbtProject, parts: readonly SqlToken[]): string {
  const keepsCase = ({ kind }: SqlToken): boolean => kind === "name" && metadata.adapter_type === "postgres";
  return parts
    .slice(-2)
    .map((part) => (keepsCase(part) ? plainName(part) : plainName(part).toLowerCase()))
    .join(".");
}

/** Where the names of tables begin in some SQL, in bytes. Absent if it has no parse tree. */
async function offsetsOfTables(code: string): Promise<Set<number> | undefined> {
  const sql = asSubquery(code);
  const parsed = await parseSql(sql);
  if (parsed === undefined || !("tree" in parsed)) return undefined;
  return new Set(factsOfTree(sql, parsed.tree).tables.map(({ offset }) => offset - asSubquery("").indexOf("\n")));
}

/** The dotted name that begins at a token, and the place of its last token. */
function nameAt(tokens: readonly SqlToken[], at: number): { parts: SqlToken[]; last: number } {
  const after = (place: number): number => (tokens[place + 1]?.kind === "space" ? place + 2 : place + 1);
  const parts = tokens.slice(at, at + 1);
  let last = at;
  for (; tokens[after(last)]?.text === "."; parts.push(tokens[last] as SqlToken)) last = after(after(last));
  return { parts, last };
}

function isUsers(parts: readonly SqlToken[]): boolean {
  const [name = "", schema] = parts.map((part) => plainName(part).toLowerCase()).reverse();
  return schema === undefined ? !/^(pg|duckdb|sqlite)_/.test(name) : !/^(information_schema|pg_catalog)$/.test(schema);
}

/** The tables that a model's own SQL names, by the place of their first tokens. */
async function tablesIn(model: DbtNode, tokens: readonly SqlToken[]): Promise<Map<number, ReturnType<typeof nameAt>>> {
  const code = model.compiled_code ?? "";
  const offsets = await offsetsOfTables(code);
  // An ephemeral model's SQL is copied into its readers, where it must stay as it is to be found.
  const copied = (model.extra_ctes ?? []).map(({ sql }) => sql).join(", ");
  const copiedFrom = code.indexOf(copied);
  const tables = new Map<number, ReturnType<typeof nameAt>>();
  let [index, offset] = [0, 0];
  const before: string[] = [];
  for (const [at, token] of tokens.entries()) {
    const name = nameAt(tokens, at);
    // A tree may lack a table, as that of a PIVOT does. Without it a bare name may be a CTE's, and `extract(day from t.at)` has a FROM too.
    const isGuessed = (): boolean =>
      name.parts.length > 1 &&
      /^(from|join|only|table|pivot|unpivot)$/.test(before.at(-1) ?? "") &&
      !/^(extract|substring|trim|overlay)$/.test(before.at(-4) ?? "") &&
      before.at(-2) !== "distinct" &&
      tokens[name.last + 1]?.text !== "(";
    const isCopied = index >= copiedFrom && index < copiedFrom + copied.length;
    const isName = token.kind !== "string" && isSignificant(token);
    if (isName && !isCopied && (offsets?.has(offset) || isGuessed()) && isUsers(name.parts)) tables.set(at, name);
    if (isSignificant(token)) before.push(token.text.toLowerCase());
    index += token.text.length;
    offset += Buffer.byteLength(token.text);
  }
  return tables;
}

function sourceFor(project: DbtProject, key: string, parts: readonly SqlToken[]): DbtNode {
  const [name = "", schema] = parts.map(plainName).reverse();
  return {
    unique_id: `source.${key}`,
    resource_type: "source",
    package_name: project.metadata.project_name,
    original_file_path: "sources.yml",
    name,
    schema,
    source_name: schema ?? "raw",
    relation_name: parts.map((part) => quoteName(keyOf(project, [part]))).join("."),
    config: {},
  };
}

/** The project as if each such table had been named by a `ref` or a `source`. */
export async function withOutrightTables(project: DbtProject): Promise<DbtProject> {
  const [nodes, sources] = [{ ...project.nodes }, { ...project.sources }];
  const known = new Map(
    [...Object.values(sources), ...Object.values(nodes)].map((node) => [keyOf(project, partsOf(node)), node]),
  );
  for (const model of nodesOf(project, "model").filter(({ language }) => language !== "python")) {
    const inputs = new Set(model.depends_on?.nodes);
    const tokens = tokenize(model.compiled_code ?? "");
    const tables = await tablesIn(model, tokens);
    let code = "";
    for (let at = 0; at < tokens.length; at++) {
      const { parts = [], last = at } = tables.get(at) ?? {};
      const [database] = parts.slice(0, -2).map((part) => plainName(part).toLowerCase());
      const isForeign = database !== undefined && database !== model.database?.toLowerCase();
      const key = (isForeign ? `${database}.` : "") + keyOf(project, parts);
      const input = tables.has(at) ? (known.get(key) ?? sourceFor(project, key, parts)) : model;
      if (input === model) {
        code += tokens[at]?.text;
        continue;
      }
      if (!known.has(key)) sources[input.unique_id] = input;
      known.set(key, input);
      inputs.add(input.unique_id);
      code += input.relation_name;
      at = last;
    }
    nodes[model.unique_id] = { ...model, compiled_code: code, depends_on: { ...model.depends_on, nodes: [...inputs] } };
  }
  return { ...project, nodes, sources };
}
