import type { Shape } from "../ledger/records.ts";
import type { Keying, Step } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";

/** A step's key, as its table spells it: names match in any letter case. */
export function keyingIn(
  { keying }: Pick<Step, "keying">,
  { foundKey }: Shape,
  columns: readonly Column[],
): Keying | undefined {
  const spelt = (name: string): string => columnNamed(columns, name)?.name ?? name;
  return (
    keying && {
      ...keying,
      columns: (foundKey ?? keying.columns).map(spelt),
      keep: keying.keep.map((rule) => ({ ...rule, column: spelt(rule.column) })),
    }
  );
}

export function byKeep({ keep }: Keying): string[] {
  return keep.map(({ column, highest }) => `${quoteName(column)} ${highest ? "desc" : "asc"} nulls last`);
}

/** The order in which a key's deliveries are preferred. It depends on the data alone. */
export function preference(keying: Keying): string {
  return [...byKeep(keying), `${INTERVAL_COLUMN} desc`].join(", ");
}
