// The parts of a SELECT, as the rules see them.

import type { Column } from "../column.ts";
import type { Dialect } from "../dialect.ts";
import { type Node, offsetOf } from "../tree.ts";
import type { Obstacle, Term } from "./ties.ts";

/** Types among which equal values are the same value. Others tie nothing: `'01' = 1`, and `-0.0 = 0.0`. */
export type Family = string;

/** A use of an input, while the rules go through the SQL. */
export interface OpenUse {
  readonly input: number;
  need?: Need;
}

export type OpenOrigin = "due" | (Term & { readonly use: OpenUse });

/** A column of a relation. */
export interface Field {
  /** In lower case. Absent if it is not known for certain. */
  readonly name: string | undefined;
  readonly family?: Family | undefined;
  /** It stands for an unknown number of columns. */
  readonly isSpread?: boolean | undefined;
  /** For a column of USING: those whose first value it takes. */
  readonly merges?: readonly Field[] | undefined;
  /** Origins that hold all its values under some calls, but NULL, in the rows that matter. Absent while none are known. */
  boundOf(calls: readonly string[]): readonly OpenOrigin[] | undefined;
}

/** The first of some fields that is not NULL, under some calls. */
export interface Key {
  readonly fields: readonly Field[];
  readonly calls: readonly string[];
  readonly family: Family;
}

/** Only the rows whose key has one of some values matter. */
export interface Demand {
  readonly key: Key;
  readonly from: readonly OpenOrigin[];
  readonly isStrict: boolean;
}

/** Which of a relation's rows matter. Behind an obstacle, they all do. */
export type Need = Demand | Obstacle;

export function isDemand(need: Need | undefined): need is Demand {
  return need !== undefined && "key" in need;
}

/** Two keys that are equal, and not NULL, in each row that matters. The first is the known one. */
export type Equality = readonly [Key, Key];

export interface Relation {
  readonly fields: readonly Field[];
  /** Passes a need down to the uses in it. It is called once. */
  visit(need: Need): void;
}

/** The names that an expression can see. */
export interface Scope {
  readonly fields: readonly Field[];
  readonly tables: ReadonlyMap<string, readonly Field[]>;
  /** Those that its SELECT gives to its own columns. */
  readonly aliases?: ReadonlySet<string> | undefined;
  readonly outer?: Scope | undefined;
}

/** What stands in FROM. */
export interface Joined extends Relation, Pick<Scope, "tables"> {
  /** Every field of every table in it, even those that USING or a semi join hides. */
  readonly all: readonly Field[];
  /** `where` has the equalities that its rows must meet to matter. */
  visit(need: Need, where?: readonly Equality[]): void;
}

/** A table that the SQL reads under a name of Daybook's. */
export interface Input {
  readonly name: string;
  /** Those that must tie nothing have no type. */
  readonly columns: readonly Column[];
  /** Its rows are given, as an interval's are, so others can be tied to them. */
  readonly isAnchor?: boolean | undefined;
}

export type Grammar = Dialect["grammar"];

export interface Context {
  readonly grammar: Grammar;
  readonly inputs: readonly Input[];
  /** Binds each CTE that is in sight afresh, by its name. */
  readonly ctes: ReadonlyMap<string, () => Relation>;
  /** In the order of their visits. */
  readonly uses: OpenUse[];
  /** Picks whose outcome bears on several values of the key. With any, it is no key. */
  readonly sharedPicks: Obstacle[];
  mayBeFloat(expression: Node): boolean;
  /** The names of all the statement's CTEs. */
  readonly cteNames: ReadonlySet<string>;
  bindQuery(node: Node | undefined, context: Context, outer: Scope | undefined): Relation;
}

/** No part of the SQL can be trusted to be as the rules would take it. */
export class Unproven extends Error {
  readonly obstacle: Obstacle;

  constructor(obstacle: Obstacle) {
    super(obstacle.what);
    this.obstacle = obstacle;
  }
}

export function obstacleAt(what: string, node: Node | undefined): Obstacle {
  return { what, offset: node && offsetOf(node) };
}

export function opaque(name?: string): Field {
  return { name, boundOf: () => undefined };
}

export function spread(): Field {
  return { ...opaque(), isSpread: true };
}
