// SQL that only projects and filters one table. It gives each row by itself, so columns can be carried through it unseen.

import type { SqlToken } from "./text.ts";
import { isSignificant, plainName, tokenize } from "./text.ts";
import { child, children, functionName, type Node, walk } from "./tree.ts";

/** The parser cannot tell an aggregate from another function. These are the usual ones. */
export const AGGREGATES: RegExp =
  /^(count\w*|sum|fsum|avg|mean|min|max|arg_?(min|max)|(min|max)_by|median|mode|list|array_agg|string_agg|bool_(and|or)|quantile\w*|approx_\w+|stddev\w*|var_\w+|first|last|any_value)$/;

/** Functions that make several rows of one, in a SELECT's list. */
const EXPANDS =
  /^(un(nest|list)|generate_subscripts|regexp_(matches|split_to_table)|string_to_table|jsonb?_(each|array_elements|object_keys|path_query)(_text)?)$/;

function mixesRows(node: Node): boolean {
  const isQuery = /_NODE$/.test(String(node.type));
  if (!isQuery)
    return (
      ["SUBQUERY", "WINDOW"].includes(String(node.class)) ||
      node.sample !== undefined ||
      AGGREGATES.test(functionName(node)) ||
      EXPANDS.test(functionName(node))
    );
  return (
    node.type !== "SELECT_NODE" ||
    !["BASE_TABLE", "SUBQUERY"].includes(String(child(node, "from_table")?.type)) ||
    node.aggregate_handling !== "STANDARD_HANDLING" ||
    Boolean(node.group_sets ?? node.having ?? node.qualify ?? node.sample) ||
    children(node, "modifiers").some(({ type }) => type !== "ORDER_MODIFIER")
  );
}

export function isRowWise(tree: Node): boolean {
  return ![...walk(tree)].some(([node]) => mixesRows(node));
}

/** A bare name that is no column stands for a CTE's whole row, which would show what is carried. Under another name it fails instead. */
function withCtesRenamed(tokens: readonly SqlToken[]): SqlToken[] {
  const words = tokens.filter(isSignificant);
  const textAt = (at: number): string => words[at]?.text.toLowerCase() ?? "";
  const isDefined = (at: number): boolean =>
    /^(with|,)$/.test(textAt(at - 1)) && textAt(at + 1) === "as" && /^(\(|not|materialized)$/.test(textAt(at + 2));
  const nameOf = (token: SqlToken): string => plainName(token).toLowerCase();
  const names = words.filter((_, at) => isDefined(at)).map(nameOf);
  // The FROM of EXTRACT, TRIM or IS DISTINCT FROM is followed by a value.
  const isOfSelect = (at: number): boolean => {
    for (let depth = 0, back = at - 1; back >= 0; back--) {
      if (depth === 0 && textAt(back) === "(") return back === at - 1;
      if (depth === 0 && textAt(back) === "select") return textAt(at - 1) !== "distinct";
      depth += textAt(back) === ")" ? 1 : textAt(back) === "(" ? -1 : 0;
    }
    return true;
  };
  const isRelation = (at: number): boolean =>
    isDefined(at) ||
    textAt(at - 1) === "table" ||
    (textAt(at - 1) === "from" && isOfSelect(at - 1)) ||
    (textAt(at + 1) === "." && textAt(at - 1) !== ".");
  const isBare = (name: string): boolean => words.some((token, at) => nameOf(token) === name && !isRelation(at));
  const renamed = new Set(
    words.filter((token, at) => names.includes(nameOf(token)) && isBare(nameOf(token)) && isRelation(at)),
  );
  return tokens.map((token) =>
    renamed.has(token) ? { ...token, text: `_daybook_cte_${names.indexOf(nameOf(token))}` } : token,
  );
}

/** The name and the alias of a SELECT's one table, given the words from some place in its list on. It has none if FROM came first. */
function tableNamesAfter(words: readonly SqlToken[]): string[] {
  let depth = 0;
  const names: string[] = [];
  for (const token of words) {
    depth += token.text === "(" ? 1 : token.text === ")" ? -1 : 0;
    if (depth < 0) break;
    if (depth === 0) names.push(plainName(token).toLowerCase());
  }
  const from = names.findIndex((name, at) => name === "from" && names[at - 1] !== "distinct");
  return from < 0
    ? []
    : names
        .slice(from + 1)
        .filter((name) => name !== "as")
        .slice(0, 2);
}

/** Has each SELECT of such SQL pass on some more columns of its table. With an aggregate that was missed, it then fails. */
export function carrying(sql: string, names: readonly string[]): string {
  const tokens = withCtesRenamed(tokenize(sql));
  const words = tokens.filter(isSignificant);
  const isSelect = ({ text }: { readonly text: string }): boolean => text.toLowerCase() === "select";
  // A star passes them on already, unless it is a struct's.
  const isStar = (at: number): boolean => {
    const [owner, before] = [words[at - 2], words[at - 1]?.text ?? ""];
    if (before !== "." || owner === undefined) return /^(select|all|,)$/i.test(before);
    const names = tableNamesAfter(words.slice(at));
    return !/^\d/.test(owner.text) && (names.length === 0 || names.includes(plainName(owner).toLowerCase()));
  };
  const starred = words.flatMap(({ text }, at) =>
    text === "*" && isStar(at) ? words.slice(0, at).findLast(isSelect) : [],
  );
  const needless = words.filter(({ text }, at) => /^all$/i.test(text) && isSelect(words[at - 1] ?? { text }));
  return tokens
    .filter((token) => !needless.includes(token))
    .map((token) => (isSelect(token) && !starred.includes(token) ? `select ${names.join(", ")}, ` : token.text))
    .join("");
}
