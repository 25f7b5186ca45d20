import { isSignificant, tokenize } from "./text.ts";
import { child, children, functionName, type Node, offsetOf, walk } from "./tree.ts";

/** A table that SQL names. Its parts are in lower case, but for `written`. */
export interface TableName {
  readonly schema: string | undefined;
  readonly name: string;
  readonly written: string;
  /** It was picked out of SQL that has no parse tree, and may be no table at all. */
  readonly isGuess?: boolean;
  /** Where it stands in the SQL, in bytes. */
  readonly offset: number;
}

/** What a SELECT is like. It is learnt once, from the engine's parser, and used by grouping, writing and lint alike. */
export interface SqlFacts {
  /** Less its own CTEs. */
  readonly tables: readonly TableName[];
  /** Its names and other words, in lower case but for those inside strings. Comments have none. */
  readonly words: ReadonlySet<string>;
  /** It is a plain filter or GROUP BY of one table. */
  readonly isPlainSelect: boolean;
  /** It ends with an ORDER BY. */
  readonly isOrdered: boolean;
  readonly hasCollation: boolean;
  readonly readsClock: boolean;
  /** It selects from a function, which may stand for any table. */
  readonly hasTableFunction: boolean;
  /** A column that it does not name could change its result, even if it held only NULL. `to_json(t)` is such a use. */
  readonly seesAllColumns: boolean;
  /** Its columns cannot be known without running it, as with PIVOT. */
  readonly hasDynamicColumns: boolean;
}

/** Only a query parses in parentheses, and that is how it will run. */
export function asSubquery(sql: string): string {
  return `select * from (${sql}\n) q`;
}

export function wordsIn(sql: string): Set<string> {
  const tokens = tokenize(sql).filter(isSignificant);
  return new Set(
    tokens.flatMap(({ kind, text }) => (kind === "string" ? text : text.toLowerCase()).match(/[\p{L}\p{N}_]+/gu) ?? []),
  );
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

/** `isRenamed` says that the CTEs will have other names, so that a bare name can only be a column's. */
export function seesAllColumns(query: Node, isRenamed: boolean = false): boolean {
  const nodes = [...walk(query)];
  const some = (test: (node: Node) => unknown): boolean => nodes.some(([node]) => test(node));
  const namesAmong = (fields: readonly string[]): Set<string> => {
    const names = nodes.flatMap(([node]) => (node.class === undefined ? fields.map((field) => node[field]) : []));
    return new Set([...names, "unnamed_subquery"].map((name) => String(name).toLowerCase()));
  };
  const rows = namesAmong(["alias", "table_name", "key"]);
  const bareRows = isRenamed ? namesAmong(["alias"]) : rows;
  // DuckDB reads `t.to_json()` as `to_json(t)`.
  const receiverOf = (node: Node): unknown =>
    functionName(node) ? children(child(node, "qualified_name"), "path").at(-2) : undefined;
  // PostgreSQL reads `t.to_json` so.
  const isRowFunction = (names: readonly unknown[]): boolean =>
    names.length > 1 &&
    /^(row_to_json|to_jsonb?|jsonb?_build_array|concat|hstore|quote_(literal|nullable)|record_(out|send)|hash_record)$/i.test(
      String(names.at(-1)),
    );
  const isWholeRow = (node: Node): boolean =>
    isRowFunction(children(node, "column_names")) ||
    bareRows.has(String(children(node, "column_names").at(-1) ?? "").toLowerCase()) ||
    rows.has(String(receiverOf(node) ?? "").toLowerCase());
  const goesByPosition = (node: Node): unknown =>
    node.class === "POSITIONAL_REFERENCE" || (node.column_name_alias ?? node.aliases);
  if (some((node) => isWholeRow(node) || goesByPosition(node) || node.ref_type === "NATURAL" || node.type === "PIVOT"))
    return true;
  const stars = nodes.filter(([node]) => node.class === "STAR");
  // A lone `select *` only passes the new column on, as the NULL that the table would get anyway.
  const isPlain = ([star, [parent]]: [Node, readonly Node[]]): boolean =>
    !star.columns && children(parent, "select_list").includes(star);
  const mixesColumns = (node: Node): boolean =>
    ["JOIN", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"].includes(String(node.type)) ||
    node.class === "SUBQUERY" ||
    [
      ...children(node, "group_expressions"),
      ...children(node, "distinct_on_targets"),
      ...children(node, "orders").map((order) => child(order, "expression")),
    ].some((each) => each?.class === "CONSTANT");
  return stars.length > 0 && (!stars.every(isPlain) || some(mixesColumns));
}

/** The query in the tree of `asSubquery(sql)`. */
export function queryOf(tree: Node): Node | undefined {
  const outer = child(children(tree, "statements")[0], "node");
  return child(child(child(outer, "from_table"), "subquery"), "node");
}

function modifiersOf(query: Node | undefined): unknown[] {
  return children(query, "modifiers").map(({ type }) => type);
}

/** A CTE or a table's subquery whose ORDER BY picks no rows, and so can only be meant for what reads it. */
function isOnlyOrdered(node: Node, above: readonly Node[]): boolean {
  return modifiersOf(node).join() === "ORDER_MODIFIER" && !above.some((outer) => outer.class === "SUBQUERY");
}

/** `tree` is that of `asSubquery(sql)`. */
export function factsOfTree(sql: string, tree: Node): SqlFacts {
  const nodes = [...walk(tree)];
  const query = queryOf(tree);
  return {
    tables: tablesIn(nodes),
    seesAllColumns: query === undefined || seesAllColumns(query),
    words: wordsIn(sql),
    isPlainSelect: isPlainSelect(query),
    isOrdered:
      modifiersOf(query).includes("ORDER_MODIFIER") || nodes.some(([node, above]) => isOnlyOrdered(node, above)),
    hasCollation: nodes.some(([node]) => node.class === "COLLATE" || node.collation !== undefined),
    hasTableFunction: nodes.some(([node]) => node.type === "TABLE_FUNCTION"),
    readsClock: nodes.some(([node]) => clockIn(node) !== undefined),
    hasDynamicColumns: false,
  };
}

/** The names that follow FROM, JOIN or PIVOT, less those that are defined with `name as (`. */
function guessTables(sql: string): TableName[] {
  const texts = tokenize(sql)
    .filter(isSignificant)
    .map(({ text }) => text.replaceAll('"', "").toLowerCase());
  const defined = texts.filter((_, at) => texts[at + 1] === "as" && texts[at + 2] === "(");
  return texts.flatMap((text, at) => {
    const [first = "", dot, second = ""] = texts.slice(at + 1, at + 4);
    if (!["from", "join", "pivot"].includes(text) || defined.includes(first)) return [];
    const [schema, name] = dot === "." ? [first, second] : [undefined, first];
    return { schema, name, written: name, offset: 0, isGuess: true };
  });
}

/** For SQL that has no tree, such as a PIVOT or PostgreSQL's own syntax: whatever is safe to assume. */
export function factsOfText(sql: string): SqlFacts {
  const words = wordsIn(sql);
  return {
    tables: guessTables(sql),
    words,
    isPlainSelect: false,
    isOrdered: false,
    hasCollation: true,
    hasTableFunction: true,
    readsClock: [...words].some(
      (word) => CLOCKS.test(word) && (word.length > 5 || new RegExp(`${word}"?\\s*\\(|'${word}'`, "i").test(sql)),
    ),
    seesAllColumns: true,
    hasDynamicColumns: words.has("pivot") || words.has("pivot_wider"),
  };
}

/** What holds for SQL that may take any of several forms. */
export function uniteFacts(all: readonly SqlFacts[]): SqlFacts {
  return {
    tables: all.flatMap(({ tables }) => tables),
    words: new Set(all.flatMap(({ words }) => [...words])),
    isPlainSelect: all.length === 1 && all.every((facts) => facts.isPlainSelect),
    isOrdered: all.some((facts) => facts.isOrdered),
    seesAllColumns: all.some((facts) => facts.seesAllColumns),
    hasTableFunction: all.some((facts) => facts.hasTableFunction),
    readsClock: all.some((facts) => facts.readsClock),
    hasCollation: all.some((facts) => facts.hasCollation),
    hasDynamicColumns: all.some((facts) => facts.hasDynamicColumns),
  };
}

/** The functions that tell the time. */
export const CLOCKS: RegExp =
  /^(now|today|ago|timeofday|current_(date|time|timestamp|localtime|localtimestamp)|localtime(stamp)?|get_current_time(stamp)?|(transaction|statement|clock)_timestamp)$/;

/** The name by which a node tells the time, if it does. PostgreSQL also takes some words for a date. */
export function clockIn(node: Node): string | undefined {
  const names = node.class === "COLUMN_REF" ? (node.column_names as string[]) : [];
  const bare = names.length === 1 && /^(current_|local)/i.test(names[0] ?? "") ? (names[0] ?? "").toLowerCase() : "";
  const name = functionName(node) || bare;
  if (CLOCKS.test(name) || (name === "age" && children(node, "arguments").length === 1)) return name;
  const sides = /^(CAST|COMPARISON|BETWEEN)$/.test(String(node.class))
    ? ["child", "left", "right", "lower", "upper"]
    : [];
  const word = sides
    .map((side) => String(child(child(node, side), "literal")?.text))
    .find((text) => /^(now|today|tomorrow|yesterday)$/i.test(text));
  // An equality may as well be with a label, so there the other side must look like a time.
  const isTime =
    word !== undefined &&
    (/THAN|BETWEEN/.test(String(node.type)) ||
      /"(date|time\w*|day|\w+_(date|day|at|on))"/i.test(JSON.stringify({ ...node, child: null })));
  return isTime ? `'${word}'` : undefined;
}

const ENDS_TABLES =
  /^(;|select|with|values|where|group|order|having|window|qualify|limit|union|except|intersect|into|returning)$/;

/** What may be a table in text that has no parse tree, such as a function's body with SQL inside its strings. */
export function namesAfterFrom(text: string): Pick<TableName, "schema" | "name">[] {
  // What looks like a comment may stand in a string, and a string may spell its line breaks, so it is read each way.
  return [...new Set([text, text.replace(/--.*|\/\*[\s\S]*?\*\//g, " "), text.replace(/\\[nrt]/g, " ")])].flatMap(
    wordsAfterFrom,
  );
}

function wordsAfterFrom(text: string): Pick<TableName, "schema" | "name">[] {
  const names: Pick<TableName, "schema" | "name">[] = [];
  // For each open parenthesis, whether a comma there goes on to another table.
  const isList = [false];
  let isNext = false;
  for (const word of text.toLowerCase().match(/(?:"[^"]*"|[\p{L}\p{N}_$.])+|[(),;]/gu) ?? []) {
    if (word === "(") isList.push(isNext);
    else if (word === ")" && isList.length > 1) isList.pop();
    else if (/^(from|join)$/.test(word)) isList[isList.length - 1] = true;
    else if (ENDS_TABLES.test(word)) isList[isList.length - 1] = false;
    else if (isNext && word !== ",") {
      const [name = "", schema] = (word.match(/(?:"[^"]*"|[^."])+/g) ?? [])
        .map((part) => part.replaceAll('"', ""))
        .reverse();
      names.push({ schema, name });
    }
    isNext = /^(\(|only|lateral)$/.test(word)
      ? isNext
      : word === ","
        ? isList.at(-1) === true
        : /^(from|join|(un)?pivot|pivot_(wider|longer)|table)$/.test(word);
  }
  return names;
}
