import { formatOfName } from "../../ingest/endings.ts";
import type { WarningRule } from "../../project/options.ts";
import { clockIn } from "../../sql/facts.ts";
import { child, children, functionName, goesByPlace, type Node, ORDERED_AGGREGATES, walk } from "../../sql/tree.ts";

export interface Hit {
  readonly rule: WarningRule;
  readonly node: Node;
  readonly reason: string;
  readonly fix: string;
  /** For the clock: it decides which rows there are, and not only what they hold. */
  readonly picksRows?: boolean;
}

/** `ends` has the ways in which a template can print the interval's end. */
type Rule = (node: Node, above: readonly Node[], ends: readonly string[]) => Omit<Hit, "node"> | undefined;

const RANDOM = /^(random|uuid|uuidv4|uuidv7|gen_random_uuid|nextval)$/;
const FILE_READERS = /^(read_\w+|parquet_scan|glob)$/;

const outsideRead: Rule = (node) => {
  const reader = node.type === "TABLE_FUNCTION" ? functionName(child(node, "function") ?? {}) : "";
  const isFileName = node.type === "BASE_TABLE" && formatOfName(String(node.table_name)) !== undefined;
  if (!FILE_READERS.test(reader) && !isFileName) return undefined;
  return {
    rule: "outside-read",
    reason: `${isFileName ? `'${node.table_name}'` : `${reader}()`} reads a file that Daybook does not watch, so no interval is redone when it changes.`,
    fix: "Load it with table({ path }) or files(), and read that step.",
  };
};

const UNITS: Readonly<Record<string, string>> = {
  "1": "day",
  "24 hours": "day",
  "7 days": "week",
  "60 minutes": "hour",
};

/** A time and one unit more, spelt as `ends` has it: "2024-01-01+day". */
function sumOf(node: Node): string | undefined {
  const inner = [...walk(node)].map(([each]) => each);
  const names = inner.map(functionName);
  const texts = inner.flatMap((each) => (each.class === "CONSTANT" ? String(child(each, "literal")?.text) : []));
  const unit = `${texts.slice(1).join(" ")} ${names.find((name) => name.startsWith("to_"))?.slice(3) ?? ""}`.trim();
  const isSum = names.filter((name) => ["+", "-"].includes(name)).join() === "+";
  return isSum ? `${texts[0]}+${UNITS[unit] ?? /^1 (\w+?)s?$/.exec(unit)?.[1]}` : undefined;
}

/** The names that a value goes by outside its own SELECT's list. */
function namesOf(path: readonly Node[]): string[] {
  const at = path.findIndex((each, index) => children(path[index + 1], "select_list").includes(each));
  const place = children(path[at + 1], "select_list").indexOf(path[at] as Node);
  const listed = path
    .slice(at + 1)
    .flatMap((each) => (at < 0 ? [] : (children(each, each.aliases ? "aliases" : "column_name_alias")[place] ?? [])));
  const aliases = path.flatMap((each) => (each.class !== undefined && each.alias ? each.alias : []));
  return [...aliases, ...listed].map((name) => String(name).toLowerCase());
}

/** The end itself, perhaps cast or converted, but with nothing taken from it. */
function isEnd(node: Node | undefined, ends: readonly string[]): boolean {
  if (node === undefined) return false;
  if (ends.includes(sumOf(node) ?? "")) return true;
  const inner = [...walk(node)].map(([each]) => each);
  if (
    inner.some((each) => ["-", "+", "date_add", "date_sub"].includes(functionName(each)) || each.class === "SUBQUERY")
  )
    return false;
  return inner.some((each) => each.class === "CONSTANT" && ends.includes(String(child(each, "literal")?.text)));
}

/** The end, or a column that the statement has made of it. */
function standsForEnd(node: Node | undefined, root: Node, ends: readonly string[]): boolean {
  if (node?.class !== "COLUMN_REF") return isEnd(node, ends);
  const name = String(children(node, "column_names").at(-1)).toLowerCase();
  return [...walk(root)].some(
    ([each, above]) =>
      children(above[0], "select_list").includes(each) &&
      namesOf([each, ...above]).includes(name) &&
      ![...walk(each)].some(([part]) => part.class === "COLUMN_REF") &&
      isEnd(each, ends),
  );
}

export const INCLUSIVE_END: Omit<Hit, "node"> = {
  rule: "inclusive-end",
  reason:
    "BETWEEN and <= include the interval's end, which is the next one's start, so a row on the boundary loads twice.",
  fix: "Write `t >= start and t < end`, or let interval_rows() pick the rows.",
};

/** The greatest value that a comparison or a range lets through. */
function upperBoundOf(node: Node, above: readonly Node[]): Node | undefined {
  if (/^(ts|tstz|date)range$/.test(functionName(node))) {
    const [, upper, bounds] = children(node, "arguments").map((each) => child(each, "expression") ?? each);
    return String(child(bounds, "literal")?.text).endsWith("]") ? upper : undefined;
  }
  const sides: Record<string, string> =
    above[0]?.type === "OPERATOR_NOT"
      ? { COMPARE_GREATERTHAN: "right", COMPARE_LESSTHAN: "left" }
      : { COMPARE_LESSTHANOREQUALTO: "right", COMPARE_GREATERTHANOREQUALTO: "left" };
  return child(node, node.type === "COMPARE_BETWEEN" ? "upper" : (sides[String(node.type)] ?? ""));
}

const inclusiveEnd: Rule = (node, above, ends) =>
  standsForEnd(upperBoundOf(node, above), above.at(-1) ?? node, ends) ? INCLUSIVE_END : undefined;

const FILTERS = ["where_clause", "having", "qualify", "condition", "filter"];

/** Whether a value stands in a filter, or has an alias that does, however many aliases lie between. */
function reachesFilter(node: Node, above: readonly Node[], seen: Set<string> = new Set()): boolean {
  const path = [node, ...above];
  if (above.some((outer, at) => FILTERS.some((field) => outer[field] === path[at]))) return true;
  const fresh = namesOf(path).filter((alias) => !seen.has(alias) && seen.add(alias));
  const joinsOnIt = ([each]: [Node, readonly Node[]]): boolean =>
    each.ref_type === "NATURAL" ||
    children(each, "using_columns").some((name) => fresh.includes(String(name).toLowerCase()));
  if (fresh.length > 0 && [...walk(path.at(-1) as Node)].some(joinsOnIt)) return true;
  const isUse = (each: Node): boolean => fresh.includes(String(children(each, "column_names").at(-1)).toLowerCase());
  return (
    fresh.length > 0 &&
    [...walk(path.at(-1) as Node)].some(([each, outer]) => isUse(each) && reachesFilter(each, outer, seen))
  );
}

export function readsClock(name: string): Omit<Hit, "node"> {
  return {
    rule: "clock",
    reason: `${name} is when the SQL happens to run, so a backfill or a retry gives other rows than a run on the day.`,
    fix: "Use '{{ data_interval_end }}' or '{{ ds }}'.",
  };
}

const unrepeatable: Rule = (node, above) => {
  const name = clockIn(node) ?? functionName(node);
  if (clockIn(node) !== undefined) return { ...readsClock(name), picksRows: reachesFilter(node, above) };
  const isSample = above[0]?.sample === node && !(Number(node.seed) >= 0);
  if (!RANDOM.test(name) && !isSample) return undefined;
  return {
    rule: "random",
    reason: `${isSample ? "A sample" : `${name}()`} differs at each run, so no re-run gives the same rows.`,
    fix: "Derive it from the row, for example with md5(id).",
  };
};

const unorderedPick: Rule = (node, above) => {
  const name = functionName(node);
  const modifiers = children(node, "modifiers");
  const has = (type: RegExp): Node | undefined => modifiers.find((modifier) => type.test(String(modifier.type)));
  let pick: [string, string] | undefined;
  if (node.class === "WINDOW") {
    if (goesByPlace(node) && children(node, "orders").length + children(node, "arg_orders").length === 0)
      pick = [`${name}() with no ORDER BY`, "Add ORDER BY inside OVER (…), or use `key` and `keep`."];
  } else if (ORDERED_AGGREGATES.test(name) && children(child(node, "order_bys"), "orders").length === 0) {
    const isSorted = above.slice(0, 2).some((outer) => /^(list|array)_sort$/.test(functionName(outer)));
    if (!isSorted)
      pick = [`${name}() with no ORDER BY`, `Write ${name}(x ORDER BY …), or use min(), max() or arg_min().`];
  } else if (has(/^ORDER/) === undefined && !above.some((outer) => outer.subquery_type === "EXISTS")) {
    if (has(/^LIMIT/) !== undefined && child(child(has(/^LIMIT/), "limit"), "literal")?.text !== "0")
      pick = ["LIMIT with no ORDER BY", "Add an ORDER BY that leaves no ties."];
    else if (children(has(/^DISTINCT/), "distinct_on_targets").length > 0)
      pick = ["DISTINCT ON with no ORDER BY", "Add an ORDER BY, or use `key` and `keep`."];
  }
  return (
    pick && {
      rule: "unordered-pick",
      reason: `${pick[0]} goes by the order in which rows happen to be stored, which depends on the order of runs.`,
      fix: pick[1],
    }
  );
};

export function lintTree(tree: Node, ends: readonly string[]): Hit[] {
  return [...walk(tree)].flatMap(([node, above]) =>
    [outsideRead, inclusiveEnd, unrepeatable, unorderedPick].flatMap((rule) => {
      const hit = rule(node, above, ends);
      return hit === undefined
        ? []
        : [{ ...hit, node: hit.rule === "unordered-pick" ? (children(node, "modifiers")[0] ?? node) : node }];
    }),
  );
}
