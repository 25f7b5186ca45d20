import { child, children, type Node } from "../tree.ts";
import { united } from "./keys.ts";
import { exported, folded } from "./names.ts";
import { notePicks } from "./picks.ts";
import {
  type Context,
  type Field,
  isDemand,
  obstacleAt,
  type Relation,
  type Scope,
  spread,
  Unproven,
} from "./relation.ts";
import { bindSelect, type Selected } from "./select.ts";
import { nodesOfLevel, visitSubqueries } from "./subqueries.ts";

/** A column of a set operation, with the one that each branch gives it. */
interface Combined extends Field {
  readonly branches: readonly (Selected | undefined)[];
}

function combined(name: string | undefined, branches: Combined["branches"]): Combined {
  const families = new Set(branches.flatMap((field) => (field === undefined || field.isNull ? [] : [field.family])));
  return {
    name,
    branches,
    family: families.size === 1 ? [...families][0] : undefined,
    boundOf: (calls) => united(branches.map((field) => field?.boundOf(calls))),
  };
}

function fieldsOfBranches(node: Node, branches: readonly Relation[]): Field[] {
  const isByName = node.setop_type === "UNION_BY_NAME";
  const names = branches.map(({ fields }) => fields.map(({ name }) => name));
  const isUnclear =
    branches.some(({ fields }) => fields.some(({ isSpread }) => isSpread)) ||
    (isByName && names.some((own) => own.includes(undefined) || new Set(own).size < own.length));
  if (node.type === "RECURSIVE_CTE_NODE" || isUnclear) return [spread()];
  return (isByName ? [...new Set(names.flat())] : (names[0] ?? [])).map((name, at) =>
    combined(
      name,
      branches.map(({ fields }) => (isByName ? fields.find((field) => field.name === name) : fields[at])),
    ),
  );
}

/** A tie passes to each branch, if they agree on the column's type. It never enters a recursion. */
function bindSetOperation(node: Node, context: Context, outer: Scope | undefined): Relation {
  const { children: _, left, right, cte_map: __, ...expressions } = node;
  const parts = left === undefined ? children(node, "children") : [left as Node, right as Node];
  const branches = parts.map((part) => context.bindQuery(part, context, outer));
  return {
    fields: fieldsOfBranches(node, branches),
    visit(need): void {
      for (const [at, { visit }] of branches.entries()) {
        const field = isDemand(need) ? (need.key.fields[0] as Combined).branches[at] : undefined;
        if (!isDemand(need)) visit(need);
        else visit(field ? { ...need, key: { ...need.key, fields: [field] } } : obstacleAt("the UNION", parts[at]));
      }
      notePicks(context, nodesOfLevel(expressions), need);
      visitSubqueries(expressions, context, undefined);
    },
  };
}

/** Each use of a CTE is bound by itself, and sees only those before it. */
function withCtes(node: Node, given: Context, outer: Scope | undefined): Context {
  let context = given;
  const define = (name: unknown, bind: () => Relation): void => {
    context = { ...context, ctes: new Map([...context.ctes, [folded(name), bind]]) };
  };
  for (const cte of children(child(node, "cte_map"), "map")) {
    const [before, value] = [context, child(cte, "value")];
    define(cte.key, () =>
      exported(before.bindQuery(child(value, "query_node"), before, outer), (value?.aliases ?? []) as string[]),
    );
  }
  if (node.type === "RECURSIVE_CTE_NODE") define(node.cte_name, () => ({ fields: [spread()], visit: () => undefined }));
  return context;
}

export function bindQuery(node: Node = {}, given: Context, outer: Scope | undefined): Relation {
  if (!/^(SELECT|SET_OPERATION|RECURSIVE_CTE)_NODE$/.test(String(node.type)))
    throw new Unproven(obstacleAt("the query", node));
  const bind = node.type === "SELECT_NODE" ? bindSelect : bindSetOperation;
  const { fields, visit } = bind(node, withCtes(node, given, outer), outer);
  const limit = children(node, "modifiers").find(({ type }) => !/^(ORDER|DISTINCT)_MODIFIER$/.test(String(type)));
  return {
    fields,
    visit: (need) => visit(limit !== undefined && isDemand(need) ? obstacleAt("the LIMIT", limit) : need),
  };
}
