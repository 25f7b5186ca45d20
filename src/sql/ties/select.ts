import { child, children, functionName, type Node } from "../tree.ts";
import { bindFrom } from "./from.ts";
import {
  boundOfKey,
  conjunctsOf,
  demandBy,
  equalitiesIn,
  familyOfCast,
  keyOf,
  keyOfField,
  liesIn,
  sameKey,
} from "./keys.ts";
import { folded } from "./names.ts";
import { notePicks } from "./picks.ts";
import {
  type Context,
  type Demand,
  type Family,
  type Field,
  isDemand,
  type Key,
  type Need,
  obstacleAt,
  type Relation,
  type Scope,
  spread,
} from "./relation.ts";
import { nodesOfLevel, visitSubqueries } from "./subqueries.ts";
import type { Obstacle } from "./ties.ts";

/** One column of a SELECT's list. */
export interface Selected extends Field {
  /** Present if a tie passes through it. */
  readonly key?: Key | undefined;
  /** It is a bare NULL, which takes any type. */
  readonly isNull?: boolean;
  readonly node?: Node;
}

function selectedAs(name: string | undefined, key: Key | undefined, node: Node): Selected {
  return { name, key, node, family: key?.family, boundOf: (calls) => boundOfKey(key, calls) };
}

/** That of a constant or a cast, which ties nothing, but may stand in a UNION beside a column that does. */
function familyOfValue(node: Node): Family | undefined {
  const literal = child(node.class === "CAST" ? child(node, "child") : node, "literal");
  // Text may keep the collation of what it was cast from.
  if (node.class === "CAST") return familyOfCast(node) === "text" && !literal ? undefined : familyOfCast(node);
  if (literal?.kind === "STRING") return "text";
  return literal?.kind === "INTEGER" && String(literal.text).length < 18 ? "bigint" : undefined;
}

function starOf(star: Node, scope: Scope): Selected[] {
  const fields = star.relation_name === undefined ? scope.fields : scope.tables.get(folded(star.relation_name));
  const excluded = ((star.exclude_list ?? []) as string[]).map(folded);
  const replaced = new Map(children(star, "replace_list").map((each) => [folded(each.key), child(each, "value")]));
  const goesByNames = excluded.length + replaced.size > 0;
  const isPlain = !(star.columns || star.expr || star.rename_list || star.qualified_exclude_list);
  if (fields === undefined || !isPlain || (goesByNames && fields.some(({ name }) => name === undefined)))
    return [spread()];
  return fields.flatMap((field) => {
    const { name = "" } = field;
    if (excluded.includes(name)) return [];
    const key = replaced.has(name) ? keyOf(replaced.get(name), scope) : keyOfField(field);
    return field.isSpread ? spread() : selectedAs(field.name, key, star);
  });
}

function selectedBy(node: Node, scope: Scope, { grammar }: Context): Selected[] {
  if (node.class === "STAR") return starOf(node, scope);
  // DuckDB makes several columns of `max(columns(*))` and of an unnested struct, and names `(s).k` after its field.
  const mayUnnest = grammar === "duckdb" && /^un(nest|list)$/.test(functionName(node));
  const isField = node.alias === undefined && /EXTRACT/i.test(`${node.type} ${functionName(node)}`);
  if (mayUnnest || isField || [...nodesOfLevel(node)].some((inner) => inner.class === "STAR")) return [spread()];
  const name = node.alias ?? children(node, "column_names").at(-1);
  const own = selectedAs(name === undefined ? undefined : folded(name), keyOf(node, scope), node);
  return [
    { ...own, family: own.family ?? familyOfValue(node), isNull: child(node, "literal")?.kind === "NULL_LITERAL" },
  ];
}

/** Whether rows that agree on an expression agree on a key. DISTINCT ON also sees the names that an engine makes up for columns. */
function fixes(
  expression: Node,
  key: Key,
  scope: Scope,
  selected: readonly Selected[],
  seesMadeNames: boolean,
): boolean {
  const hasBareName = [...nodesOfLevel(expression)].some((node) => children(node, "column_names").length === 1);
  if (hasBareName && selected.some(({ name, isSpread }) => isSpread || (seesMadeNames && name === undefined)))
    return false;
  const named = (node: Node): Selected[] => {
    const [name, ...others] = children(node, "column_names");
    return others.length > 0 || name === undefined ? [] : selected.filter((each) => each.name === folded(name));
  };
  // Where a name is both a column's and another's alias, the engines and the clauses differ on which it means.
  const isShadowed = [...nodesOfLevel(expression)].some((node) =>
    named(node).some((each) => !sameKey(each.key, keyOf(node, scope))),
  );
  const [alias, ...others] = named(expression);
  const isOnlyAlias =
    alias !== undefined &&
    others.length === 0 &&
    scope.outer === undefined &&
    scope.fields.every(({ name }) => name !== undefined && name !== alias.name);
  const own = isOnlyAlias ? alias.key : isShadowed ? undefined : keyOf(expression, scope);
  return own !== undefined && sameKey(own, { ...key, calls: key.calls.slice(0, own.calls.length) });
}

/**
 * What mixes the rows of several values of a key. Filters, DISTINCT and GROUP BY do not: the engine has checked that a column
 * outside any aggregate is the same throughout a group.
 */
function mixerOf(
  node: Node,
  expressions: unknown,
  isFixedBy: (expression: Node, isDistinct: boolean) => boolean,
): Obstacle | undefined {
  if (children(node, "group_sets").length > 1) return obstacleAt("the ROLLUP", children(node, "group_expressions")[0]);
  for (const inner of nodesOfLevel(expressions)) {
    if (inner.class === "WINDOW" && !children(inner, "partitions").some((each) => isFixedBy(each, false)))
      return obstacleAt("the window", inner);
    if (inner.distinct_on_targets && !children(inner, "distinct_on_targets").some((each) => isFixedBy(each, true)))
      return obstacleAt("the DISTINCT ON", inner);
  }
  return undefined;
}

export function bindSelect(node: Node, context: Context, outer: Scope | undefined): Relation {
  const { from_table: _, cte_map: __, ...expressions } = node;
  const from = bindFrom(child(node, "from_table") ?? {}, context, outer);
  const list = children(node, "select_list");
  const aliases = new Set(list.flatMap(({ alias }) => (alias === undefined ? [] : folded(alias))));
  const scope: Scope = { fields: from.fields, tables: from.tables, aliases, outer };
  const fields = list.flatMap((each) => selectedBy(each, scope, context));

  const passed = (demand: Demand): Need => {
    const field = demand.key.fields[0] as Selected;
    if (field.key === undefined || !liesIn(field.key, from.all)) return obstacleAt("the expression", field.node);
    const key = { ...demand.key, fields: field.key.fields, calls: [...field.key.calls, ...demand.key.calls] };
    return (
      mixerOf(node, expressions, (each, isDistinct) => fixes(each, key, scope, fields, isDistinct)) ?? {
        ...demand,
        key,
      }
    );
  };
  return {
    fields,
    visit(given): void {
      const need = isDemand(given) ? passed(given) : given;
      const where = child(node, "where_clause");
      const equalities = equalitiesIn(where, scope);
      // WHERE comes before all that could mix rows, so an equality with an outer query's row ties whatever follows.
      const own = isDemand(need) ? need : (demandBy(equalities, from.all) ?? need);
      notePicks(context, nodesOfLevel(expressions), own);
      from.visit(own, equalities);
      visitSubqueries(expressions, context, scope, conjunctsOf(where));
    },
  };
}
