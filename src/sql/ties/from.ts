import { cached } from "../../collections.ts";
import { child, functionName, type Node } from "../tree.ts";
import { bindJoin } from "./joins.ts";
import { familyOf, sameList } from "./keys.ts";
import { exported, folded } from "./names.ts";
import {
  type Context,
  type Field,
  type Input,
  isDemand,
  type Joined,
  type OpenOrigin,
  type OpenUse,
  obstacleAt,
  type Relation,
  type Scope,
  spread,
  Unproven,
} from "./relation.ts";
import { visitSubqueries } from "./subqueries.ts";

/** Table functions that make rows of their arguments alone. */
const EXPANDS =
  /^(unnest|range|generate_series|jsonb?_(each|tree|array_elements|object_keys|to_record(set)?)(_text)?|regexp_(matches|split_to_table)|string_to_table)$/;

/** The column that a field of an input stands for, as the table spells it. */
export const storedNames: WeakMap<Field, string> = new WeakMap();

function bindInput({ columns, isAnchor }: Input, input: number, { uses }: Context): Relation {
  const use: OpenUse = { input };
  const fields = columns.map(({ name, type }) => {
    const origins = new Map<string, OpenOrigin>();
    const field: Field = {
      name: folded(name),
      family: familyOf(type),
      boundOf(calls): readonly OpenOrigin[] | undefined {
        const demand = isDemand(use.need) ? use.need : undefined;
        if (demand === undefined && !isAnchor) return undefined;
        // The values that it was itself asked for are nearer than its own rows'.
        if (demand?.key.fields[0] === field && sameList(demand.key.calls, calls)) return demand.from;
        return [cached(origins, JSON.stringify(calls), () => ({ use, column: name, calls }))];
      },
    };
    storedNames.set(field, name);
    return field;
  });
  return {
    fields,
    visit(need): void {
      use.need = isAnchor ? undefined : need;
      uses.push(use);
    },
  };
}

function bindNamed(node: Node, context: Context): Relation {
  const name = node.schema_name === undefined ? folded(node.table_name) : "";
  const cte = context.ctes.get(name);
  if (cte !== undefined) return cte();
  const at = context.inputs.findIndex((input) => input.name === name);
  if (at >= 0) return bindInput(context.inputs[at] as Input, at, context);
  // Under RECURSIVE, PostgreSQL lets a CTE read a later one.
  if (context.cteNames.has(name)) throw new Unproven(obstacleAt(`the name "${name}"`, node));
  // Any other table is watched, and its every change redoes the whole.
  return { fields: [spread()], visit: () => undefined };
}

function bindTable(node: Node, context: Context, outer: Scope | undefined): Relation {
  if (node.type === "BASE_TABLE") return bindNamed(node, context);
  if (node.type === "SUBQUERY") return context.bindQuery(child(child(node, "subquery"), "node"), context, outer);
  if (node.type === "EMPTY") return { fields: [], visit: () => undefined };
  const called = functionName(child(node, "function") ?? {});
  if (node.type === "EXPRESSION_LIST" || EXPANDS.test(called))
    return { fields: [spread()], visit: () => visitSubqueries(node, context, outer) };
  throw new Unproven(obstacleAt(called === "" ? `the ${node.type}` : `${called}()`, node));
}

export function bindFrom(node: Node, context: Context, outer: Scope | undefined): Joined {
  if (node.type === "JOIN") {
    const left = bindFrom(child(node, "left") ?? {}, context, outer);
    const right = bindFrom(child(node, "right") ?? {}, context, { fields: left.fields, tables: left.tables, outer });
    return bindJoin(node, left, right, context, outer);
  }
  const { fields, visit } = exported(bindTable(node, context, outer), (node.column_name_alias ?? []) as string[]);
  // A function with no alias goes by its own name.
  const name = node.alias ?? node.table_name ?? child(node, "function")?.function_name;
  return { fields, visit, all: fields, tables: new Map(name === undefined ? [] : [[folded(name), fields]]) };
}
