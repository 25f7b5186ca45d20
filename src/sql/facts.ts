import { isSignificant, tokenize } from "./text.ts";
import { child, children, functionName, type Node, offsetOf, walk } from "./tree.ts";

/** A table that SQL names. Its parts are in lower case, but for `written`. */
export interface TableName {
  readonly schema: string | undefined;
  readonly name: string;
  readonly written: string;
  /** Where it stands in the SQL, in bytes. */
  readonly offset: number;
}

/** What a SELECT is like. It is learnt once, from the engine's parser, and used by grouping, writing and lint alike. */
export interface SqlFacts {
  /** Less its own CTEs. */
  readonly tables: readonly TableName[];
  /** Its names and other words, in lower case. Comments have none. */
  readonly words: ReadonlySet<string>;
  /** It is a plain filter or GROUP BY of one table. */
  readonly isPlainSelect: boolean;
  readonly hasCollation: boolean;
  /** Its columns cannot be known without running it, as with PIVOT. */
  readonly hasDynamicColumns: boolean;
}

/** Only a query parses in parentheses, and that is how it will run. */
export function asSubquery(sql: string): string {
  return `select * from (${sql}\n) q`;
}

function wordsIn(sql: string): Set<string> {
  const tokens = tokenize(sql).filter(isSignificant);
  return new Set(tokens.flatMap(({ text }) => text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? []));
}

/** A CTE may have a step's name, as in dbt. It hides the table from what comes after it, but not from its own body. */
function isCte(name: string, above: readonly Node[]): boolean {
  return above.some((outer) => {
    if (String(outer.cte_name ?? "").toLowerCase() === name) return true;
    const ctes = children(child(outer, "cte_map"), "map");
    const inside = ctes.findIndex((cte) => above.includes(cte));
    return ctes.slice(0, inside < 0 ? undefined : inside).some((cte) => String(cte.key).toLowerCase() === name);
  });
}

function tablesIn(nodes: readonly [Node, readonly Node[]][]): TableName[] {
  return nodes.flatMap(([node, above]) => {
    const written = String(node.table_name);
    const name = written.toLowerCase();
    const schema = node.schema_name === undefined ? undefined : String(node.schema_name).toLowerCase();
    if (node.type !== "BASE_TABLE" || (schema === undefined && isCte(name, above))) return [];
    return [{ schema, name, written, offset: offsetOf(node) }];
  });
}

/**
 * An engine runs such a SELECT for many intervals as one lateral join, with the result of running it for each, and ten
 * times as fast. An aggregate with no GROUP BY is left out: engines have got its answer for no rows wrong when they
 * rewrite such a join. The parser cannot tell an aggregate from another function, so without GROUP BY there may be none.
 */
function isPlainSelect(select: Node | undefined): boolean {
  if (select?.type !== "SELECT_NODE" || child(select, "from_table")?.type !== "BASE_TABLE") return false;
  const sets = children(select, "group_sets") as unknown as number[][];
  const isGrouped = sets.length === 1 && sets[0]?.length !== 0;
  if (select.aggregate_handling !== "STANDARD_HANDLING" || (!isGrouped && (sets.length > 0 || select.having)))
    return false;
  return [...walk(select)].every(
    ([node]) =>
      !["SUBQUERY", "WINDOW"].includes(String(node.class)) &&
      !(node.sample ?? node.qualify ?? node.map ?? node.orders ?? node.distinct_on_targets) &&
      !String(node.type).startsWith("LIMIT") &&
      !["unnest", "unlist"].includes(functionName(node)) &&
      (isGrouped || node.class !== "FUNCTION" || node.is_operator === true),
  );
}

/** `tree` is that of `asSubquery(sql)`. */
export function factsOfTree(sql: string, tree: Node): SqlFacts {
  const nodes = [...walk(tree)];
  const outer = child(children(tree, "statements")[0], "node");
  return {
    tables: tablesIn(nodes),
    words: wordsIn(sql),
    isPlainSelect: isPlainSelect(child(child(child(outer, "from_table"), "subquery"), "node")),
    hasCollation: nodes.some(([node]) => node.class === "COLLATE" || node.collation !== undefined),
    hasDynamicColumns: false,
  };
}

/** For SQL that has no tree, such as a PIVOT or PostgreSQL's own syntax: whatever is safe to assume. */
export function factsOfText(sql: string): SqlFacts {
  return { tables: [], words: wordsIn(sql), isPlainSelect: false, hasCollation: true, hasDynamicColumns: true };
}

/** What holds for SQL that may take any of several forms. */
export function uniteFacts(all: readonly SqlFacts[]): SqlFacts {
  return {
    tables: all.flatMap(({ tables }) => tables),
    words: new Set(all.flatMap(({ words }) => [...words])),
    isPlainSelect: all.length === 1 && all.every((facts) => facts.isPlainSelect),
    hasCollation: all.some((facts) => facts.hasCollation),
    hasDynamicColumns: all.some((facts) => facts.hasDynamicColumns),
  };
}
