// Turns compiled SQL back into a template, with a `ref` for each table of the project's.

import { asTemplate } from "../../project/template/tags.ts";
import { isSignificant, plainName, type SqlToken, tokenize } from "../../sql/text.ts";
import type { DbtNode } from "../manifest.ts";

/** What may follow a table and is not its alias. */
const AFTER_TABLE =
  /^(where|group|order|having|qualify|window|limit|offset|fetch|union|except|intersect|on|using|join|inner|left|right|full|cross|natural|asof|semi|anti|positional|select|pivot|unpivot|tablesample|for|[),;]|)$/i;

/** A table that compiled SQL may name, and the tag that is to stand for it. */
export interface ModelInput {
  readonly node: DbtNode;
  readonly tag: string;
}

/** The database, schema and table of a node. Empty if dbt reads it from a file, or it is ephemeral. */
export function partsOf(node: DbtNode): SqlToken[] {
  const tokens = tokenize(node.relation_name ?? "");
  const isName = tokens.every(({ kind, text }, at) => (at % 2 === 1 ? text === "." : kind !== "string"));
  return isName ? tokens.filter((_, at) => at % 2 === 0) : [];
}

function standsAt(tokens: readonly SqlToken[], at: number, name: readonly SqlToken[]): boolean {
  return name.length > 0 && tokens[at - 1]?.text !== "." && name.every(({ text }, n) => tokens[at + n]?.text === text);
}

export function namesRelation(reader: DbtNode, input: DbtNode): boolean {
  const [tokens, name] = [tokenize(reader.compiled_code ?? ""), tokenize(input.relation_name ?? "")];
  return tokens.some((_, at) => standsAt(tokens, at, name));
}

/** dbt copies the ephemeral models that a node reads into its WITH clause, and opens one if there is none. */
function withoutEphemerals({ compiled_code, extra_ctes = [] }: DbtNode): string {
  const code = compiled_code ?? "";
  const copied = extra_ctes.map(({ sql }) => sql).join(", ");
  const at = copied === "" ? -1 : code.indexOf(copied);
  if (at < 0) return code;
  const [before, after] = [code.slice(0, at), code.slice(at + copied.length)];
  return after.startsWith(", ") ? before + after.slice(2) : before.replace(/with$/, "") + after.slice(1);
}

/** Whether `name` stands elsewhere inside the parentheses around `at`. */
function isUsedNearby(tokens: readonly SqlToken[], at: number, name: string): boolean {
  return [-1, 1].some((way) => {
    for (let [other, depth] = [at + way, 0]; tokens[other] !== undefined && depth >= 0; other += way) {
      const token = tokens[other] as SqlToken;
      depth += way * (Number(token.text === "(") - Number(token.text === ")"));
      if (token.kind !== "string" && plainName(token).toLowerCase() === name.toLowerCase()) return true;
    }
    return false;
  });
}

/** Jinja leaves many blank lines behind. */
function tidy({ kind, text }: SqlToken): string {
  return kind === "space" ? text.replace(/[^\S\n]+\n/g, "\n").replace(/\n{3,}/g, "\n\n") : text;
}

/** A model's or a test's compiled SQL, as a template of Daybook's. */
export function templateOf(node: DbtNode, inputs: readonly ModelInput[]): string {
  const known = inputs.map(({ node: input, tag }) => {
    const cte = node.extra_ctes?.find(({ id }) => id === input.unique_id)?.sql;
    const name = cte ? tokenize(cte).filter(isSignificant).slice(0, 1) : tokenize(input.relation_name ?? "");
    return { tag, name, alias: cte ? name[0] : partsOf(input).at(-1) };
  });
  // Each table's name becomes one token, which keeps the alias that SQL gives a table with none.
  const source = tokenize(withoutEphemerals(node));
  const tokens: (SqlToken & { readonly input?: (typeof known)[number] })[] = [];
  for (let at = 0; at < source.length; ) {
    const input = known.find(({ name }) => standsAt(source, at, name));
    at += input?.name.length ?? 1;
    const isQualifier = source[at]?.text === "." && input?.alias !== undefined;
    if (input === undefined || isQualifier) tokens.push(source[at - 1] as SqlToken);
    else tokens.push({ kind: "string", text: "", input });
  }
  let [template, pending] = ["", ""];
  for (const [at, token] of tokens.entries()) {
    const { input } = token;
    pending += tidy(token);
    if (input === undefined) continue;
    // A ref is a subquery, which does not answer to its table's name.
    const next = tokens.find((each, other) => other > at && isSignificant(each))?.text ?? "";
    const { tag, alias } = input;
    const needsAlias = alias !== undefined && AFTER_TABLE.test(next) && isUsedNearby(tokens, at, plainName(alias));
    [template, pending] = [template + asTemplate(pending) + tag, needsAlias ? ` as ${alias.text}` : ""];
  }
  return `${(template + asTemplate(pending)).trim()}\n`;
}
