import { cached } from "../../collections.ts";
import type { Column } from "../column.ts";
import { child, children, type Node } from "../tree.ts";
import { floatsIn } from "./floats.ts";
import { storedNames } from "./from.ts";
import { familyOf, TRUNCATED_DATE } from "./keys.ts";
import { folded } from "./names.ts";
import { bindQuery } from "./query.ts";
import { cteNamesIn, refusalInPostgres, refusalInTree } from "./refusals.ts";
import {
  type Context,
  type Field,
  type Grammar,
  type Input,
  isDemand,
  type Need,
  type OpenUse,
  Unproven,
} from "./relation.ts";
import type { Obstacle, TiedKey, Use } from "./ties.ts";

/** CTEs that each use the last twice would double the work at every step. */
const MOST_QUERIES = 2000;
/** Keys stand early in a list, and each costs a pass over the SQL. */
const MOST_KEYS = 32;

/** A SELECT, with all that the rules need to know of it. */
export interface Statement {
  readonly sql: string;
  readonly tree: Node;
  readonly grammar: Grammar;
  readonly inputs: readonly Input[];
  /** Those of its functions that the engine does not promise to be the same for the same row. */
  readonly unsafe: ReadonlySet<string>;
}

function closed({ input, need }: OpenUse, uses: readonly OpenUse[]): Use {
  if (!isDemand(need)) return { input, obstacle: need };
  const { key, from, isStrict } = need;
  const column = storedNames.get(key.fields[0] as Field) as string;
  const origins = from.map((origin) => (origin === "due" ? origin : { ...origin, use: uses.indexOf(origin.use) }));
  return { input, tie: { column, calls: key.calls, from: origins, isStrict } };
}

const floats = new WeakMap<Node, Context["mayBeFloat"]>();

interface Pass {
  readonly uses: Use[];
  readonly sharedPick: Obstacle | undefined;
}

/** Goes through the statement once. `needOf` says which of its rows matter, given its columns. */
function usesOf({ tree, grammar, inputs }: Statement, needOf: (fields: readonly Field[]) => Need): Pass {
  let queries = 0;
  const context: Context = {
    grammar,
    inputs,
    ctes: new Map(),
    cteNames: new Set(cteNamesIn(tree)),
    uses: [],
    sharedPicks: [],
    mayBeFloat: (expression) => cached(floats, tree, () => floatsIn(tree, inputs, grammar))(expression),
    bindQuery(...given): ReturnType<Context["bindQuery"]> {
      if (++queries > MOST_QUERIES) throw new Unproven({ what: "the size of its SQL" });
      return bindQuery(...given);
    },
  };
  const { fields, visit } = context.bindQuery(child(children(tree, "statements")[0], "node"), context, undefined);
  visit(needOf(fields));
  return { uses: context.uses.map((use) => closed(use, context.uses)), sharedPick: context.sharedPicks[0] };
}

function proving<T>(statement: Statement, prove: () => T): T | Obstacle {
  const { sql, tree, inputs, grammar, unsafe } = statement;
  try {
    return (
      refusalInTree(tree, unsafe) ??
      (grammar === "postgres" ? refusalInPostgres(sql, tree, inputs) : undefined) ??
      prove()
    );
  } catch (error) {
    if (error instanceof Unproven) return error.obstacle;
    throw error;
  }
}

/** The engine has the last word on a column. If the rules took it for another, they have misread the SQL. */
function demandOn(fields: readonly Field[], columns: readonly Column[], at: number): Need {
  const [field, column] = [fields[at], columns[at] as Column];
  const known = fields.findIndex(({ isSpread }) => isSpread);
  if (known < 0 && fields.length !== columns.length) throw new Unproven({ what: "its list of columns" });
  const family = familyOf(column.type);
  const isAlike = field?.family === family || (field?.family === TRUNCATED_DATE && /^timestamp/.test(family ?? ""));
  if (
    field?.family === undefined ||
    (known >= 0 && at >= known) ||
    !isAlike ||
    (field.name ?? folded(column.name)) !== folded(column.name)
  )
    return { what: "" };
  return { key: { fields: [field], calls: [], family: field.family }, from: ["due"], isStrict: false };
}

/** How the uses are tied to each column that could be a key, given the columns as the engine has them. Some may tie none. */
export function keysOf(statement: Statement, columns: readonly Column[]): TiedKey[] | Obstacle {
  return proving(statement, () => {
    const keys: TiedKey[] = [];
    for (const [at, { name, type }] of columns.entries()) {
      if (familyOf(type) === undefined || keys.length === MOST_KEYS) continue;
      let isKey = false;
      const { uses, sharedPick } = usesOf(statement, (fields) => {
        const need = demandOn(fields, columns, at);
        isKey = isDemand(need);
        return need;
      });
      const untied = (use: Use): Use => (sharedPick && use.tie ? { input: use.input, obstacle: sharedPick } : use);
      if (isKey) keys.push({ column: name, uses: uses.map(untied) });
    }
    return keys;
  });
}

/** How the uses are tied to the rows of the anchors. Each interval makes its own picks, even in a rebuild. */
export function tiesToAnchors(statement: Statement): Use[] | Obstacle {
  return proving(
    statement,
    () => usesOf(statement, () => ({ what: "a join that does not lead to the interval's rows" })).uses,
  );
}
