import { child, type Node } from "../tree.ts";
import { demandBy, distanceOf, equalitiesIn, equated, keyOfField, liesIn, sameList } from "./keys.ts";
import { folded, lookUp } from "./names.ts";
import { notePicks } from "./picks.ts";
import {
  type Context,
  type Demand,
  type Equality,
  type Field,
  isDemand,
  type Joined,
  type Key,
  type Need,
  obstacleAt,
  opaque,
  type Scope,
  Unproven,
} from "./relation.ts";
import { visitSubqueries } from "./subqueries.ts";
import type { Obstacle } from "./ties.ts";

/** Two sides, and what their join says of them. */
interface Join {
  readonly node: Node;
  readonly left: Joined;
  readonly right: Joined;
  readonly equalities: readonly Equality[];
  /** Visits the subqueries of its ON, once both sides have been. */
  readonly finish: () => void;
}

/** Inner joins that stand together, and so have no order. */
interface Group {
  readonly members: readonly { readonly side: Joined; readonly node: Node | undefined }[];
  readonly joins: readonly Join[];
}

const groups = new WeakMap<Joined, Group>();

function untiedAt(node: Node | undefined, need: Need): Obstacle {
  return isDemand(need) ? obstacleAt("the join", node) : need;
}

/** The demand spreads from one member to the rest, by the nearest equality first. */
function visitInner({ members, joins }: Group, need: Need, where: readonly Equality[]): void {
  const equalities = [...joins.flatMap((join) => join.equalities), ...where];
  const waiting = new Set(members);
  const demandOn = ({ all }: Joined): Demand | undefined =>
    isDemand(need) && liesIn(need.key, all) ? need : demandBy(equalities, all);
  const rank = (demand: Demand | undefined): number =>
    demand === undefined ? Number.MAX_VALUE : demand === need ? -1 : distanceOf(demand);
  while (waiting.size > 0) {
    const ranked = [...waiting].map((member) => ({ member, demand: demandOn(member.side) }));
    const { member, demand } = ranked.reduce((best, each) => (rank(each.demand) < rank(best.demand) ? each : best));
    member.side.visit(demand ?? untiedAt(member.node, need), equalities);
    waiting.delete(member);
  }
  for (const { finish } of joins) finish();
}

/** Whether the join makes up NULLs for a side, where a row of the other has no match. */
function isPadded({ node, left }: Join, side: Joined): boolean {
  return node.join_type === "FULL" || node.join_type === (side === left ? "RIGHT" : "LEFT");
}

/** The side whose rows decide which matter. A padded one can only if its made-up NULLs do not, and ASOF picks among the right side's. */
function leadOf(join: Join, demand: Demand): Joined | undefined {
  const lead = [join.left, join.right].find(({ all }) => liesIn(demand.key, all));
  if (lead === undefined || (isPadded(join, lead) && !demand.isStrict)) return undefined;
  return join.node.ref_type === "ASOF" && lead !== join.left ? undefined : lead;
}

/** For a COALESCE of the very keys that the sides are joined by: the part of it that each has. */
function partsOf({ left, right, equalities }: Join, { fields }: Key): (readonly Field[])[] | undefined {
  const [ours = [], theirs = []] = [left, right].map(({ all }) => fields.filter((field) => all.includes(field)));
  const is = (key: Key, part: readonly Field[]): boolean => key.calls.length === 0 && sameList(key.fields, part);
  return equalities.some(([a, b]) => is(a, ours) && is(b, theirs)) ? [ours, theirs] : undefined;
}

/** Outer, semi, anti and ASOF joins. Once one side's rows are known, only those of the other that match them matter. */
function visitDirected(join: Join, need: Need, where: readonly Equality[]): void {
  const { node, left, right, equalities } = join;
  const lead = isDemand(need) ? leadOf(join, need) : undefined;
  const parts = isDemand(need) && lead === undefined ? partsOf(join, need.key) : undefined;
  const untied = untiedAt(child(node, "right"), need);
  if (isDemand(need) && parts !== undefined) {
    for (const [at, side] of [left, right].entries())
      side.visit({ ...need, key: { ...need.key, fields: parts[at] ?? [] } });
  } else {
    const first = lead ?? (node.join_type === "RIGHT" && node.ref_type !== "ASOF" ? right : left);
    const second = first === left ? right : left;
    first.visit(lead === undefined ? untied : need, isPadded(join, first) ? [] : where);
    // With no demand, a row that matches nothing matters too, if the join keeps it.
    const keepsUnmatched = lead === undefined && isPadded(join, first);
    second.visit((keepsUnmatched ? undefined : demandBy(equalities, second.all)) ?? untied);
  }
  join.finish();
}

/** The columns that a join shows once USING has merged some, and the equalities that it makes. */
function merged(node: Node, left: Joined, right: Joined, { grammar }: Context): [Field[], Equality[]] {
  const names = ((node.using_columns ?? []) as string[]).map(folded);
  let fields = [...left.fields, ...right.fields];
  const equalities: Equality[] = [];
  const made = names.map((name, at): Field => {
    const [ours, theirs] = [left, right].map((side) => lookUp([name], side));
    if (ours === undefined || theirs === undefined) throw new Unproven(obstacleAt("the USING", node));
    const own = equated(keyOfField(ours), keyOfField(theirs));
    // ASOF takes its last column for an inequality.
    const isEquality = node.ref_type !== "ASOF" || at < names.length - 1;
    if (isEquality) equalities.push(...own);
    const kept = node.join_type === "FULL" ? [ours, theirs] : [node.join_type === "RIGHT" ? theirs : ours];
    const merges = kept.flatMap((each) => each.merges ?? each);
    const field = own.length > 0 && isEquality ? { ...opaque(name), family: ours.family, merges } : opaque(name);
    fields = fields.flatMap((each) => (each === theirs ? [] : each === ours ? field : each));
    return field;
  });
  // PostgreSQL puts them first, and DuckDB leaves them where the left side has them.
  return [grammar === "postgres" ? [...new Set([...made, ...fields])] : fields, equalities];
}

export function bindJoin(node: Node, left: Joined, right: Joined, context: Context, outer: Scope | undefined): Joined {
  const [type, form] = [String(node.join_type), String(node.ref_type)];
  if (!/^(REGULAR|CROSS|ASOF)$/.test(form) || !/^(INNER|LEFT|RIGHT|FULL|SEMI|ANTI)$/.test(type))
    throw new Unproven(obstacleAt(`the ${form === "REGULAR" ? type : form} join`, node));
  if ([...right.tables.keys()].some((name) => left.tables.has(name)))
    throw new Unproven(obstacleAt("two tables of one name", node));
  const tables = new Map([...left.tables, ...right.tables]);
  const scope = { fields: [...left.fields, ...right.fields], tables, outer };
  const [fields, ofUsing] = merged(node, left, right, context);
  const join: Join = {
    node,
    left,
    right,
    equalities: [...equalitiesIn(child(node, "condition"), scope), ...ofUsing],
    finish: () => visitSubqueries(node.condition, context, scope),
  };
  const shown = /SEMI|ANTI/.test(type) ? left : { fields, tables };
  const own = { fields: shown.fields, tables: shown.tables, all: [...left.all, ...right.all] };
  if (type !== "INNER" || form === "ASOF") {
    const visit: Joined["visit"] = (need, where) => {
      notePicks(context, [node], need);
      right.visit(need, where);
    };
    const directed = form === "ASOF" ? { ...join, right: { ...right, visit } } : join;
    return { ...own, visit: (need, where = []) => visitDirected(directed, need, where) };
  }
  const sides = [left, right].map(
    (side): Group =>
      groups.get(side) ?? { members: [{ side, node: child(node, side === left ? "left" : "right") }], joins: [] },
  );
  const group = {
    members: sides.flatMap(({ members }) => members),
    joins: [join, ...sides.flatMap(({ joins }) => joins)],
  };
  const joined: Joined = { ...own, visit: (need, where = []) => visitInner(group, need, where) };
  groups.set(joined, group);
  return joined;
}
