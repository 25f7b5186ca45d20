// Finds what a name stands for. One that either engine might take for something else stands for nothing.

import { type Field, isDemand, type Need, opaque, type Relation, type Scope, spread } from "./relation.ts";

/** Both engines fold only these letters. */
export function folded(name: unknown): string {
  return String(name).replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

function only<T>(items: readonly T[]): T | undefined {
  return items.length === 1 ? items[0] : undefined;
}

export function lookUp(path: readonly string[], scope: Scope): Field | undefined {
  const [name, table, schema] = path.map(folded).reverse();
  if (name === undefined || schema !== undefined) return undefined;
  const found: Field[] = [];
  // A subquery in FROM sees its neighbours in DuckDB and not in PostgreSQL, so an outer name must be the only one in sight.
  for (let at: Scope | undefined = scope; at !== undefined; at = at.outer) {
    const fields = table === undefined ? at.fields : (at.tables.get(table) ?? []);
    const own = fields.filter((field) => field.name === name);
    if (at === scope && own.length > 0) return only(own);
    const mayBeStruct = table !== undefined && at.fields.some((field) => (field.name ?? table) === table);
    const mayBeAlias = table === undefined && at.aliases?.has(name);
    if (mayBeStruct || mayBeAlias || fields.some((field) => field.name === undefined)) return undefined;
    found.push(...own);
  }
  return only(found);
}

/** Where names are repeated, DuckDB adds a number to the later ones, which may push others aside. */
function namesOutside(fields: readonly Field[], aliases: readonly string[]): (string | undefined)[] {
  const names = fields.map((field, at) => (aliases[at] === undefined ? field.name : folded(aliases[at])));
  const repeated = names.filter((name, at) => name !== undefined && names.indexOf(name) < at);
  const isUnclear = (name: string): boolean =>
    repeated.includes(name) || (repeated.length > 0 && /[_:]\d+$/.test(name));
  return names.map((name) => (name === undefined || isUnclear(name) ? undefined : name));
}

/** A subquery or a CTE, with the names that its columns have outside it. */
export function exported(relation: Relation, aliases: readonly string[]): Relation {
  const first = relation.fields.findIndex(({ isSpread }) => isSpread);
  // Past a spread, neither a column's place is known, nor whether its name is taken.
  const known = first < 0 ? relation.fields : relation.fields.slice(0, first);
  const names = namesOutside(known, aliases);
  const inner = new Map(known.map((field, at): [Field, Field] => [{ ...field, name: names[at] }, field]));
  const rest = first < 0 ? [] : [...aliases.slice(first).map((name) => opaque(folded(name))), spread()];
  return {
    fields: [...inner.keys(), ...rest],
    visit(need: Need): void {
      const field = isDemand(need) ? inner.get(only(need.key.fields) as Field) : undefined;
      if (!isDemand(need)) relation.visit(need);
      else
        relation.visit(
          field === undefined ? { what: "a COALESCE" } : { ...need, key: { ...need.key, fields: [field] } },
        );
    },
  };
}
