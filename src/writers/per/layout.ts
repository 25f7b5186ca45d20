import { failure, present } from "../../errors.ts";
import type { Step } from "../../project/step.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { hasExactEquality, widen } from "../../sql/types.ts";
import { type Relations, sqlOf } from "../../tables/select/relations.ts";
import { stageSelects } from "../../tables/staged.ts";
import { perColumnsIn } from "../../tables/stored.ts";
import { ALL_TIME } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { ValueSource } from "./batches.ts";

/** The columns of a table with `per`, as its SQL and its inputs are now. */
export interface PerLayout {
  /** Those of `per`, in the types that hold every input's values. */
  readonly per: readonly Column[];
  /** Those that the SQL selects. */
  readonly selected: readonly Column[];
  /** The table's: any of `per` that the SQL does not select, and then those that it does. */
  readonly columns: readonly Column[];
  /** What it reads with `rows_per`. An input of a check alone brings no values of its own. */
  readonly inputs: readonly (ValueSource & { readonly step: string; readonly isIndirect: boolean })[];
}

function typeOfValues(name: string, at: number, inputs: PerLayout["inputs"]): string {
  const types = inputs.map(({ columns }) => columns[at]?.type ?? "");
  const type = widen(types);
  const hint = "Cast it in a model before this step.";
  if (type === undefined) {
    const each = inputs.map(({ step }, index) => `${types[index]} in "${step}"`);
    throw failure("type_conflict", `The values of "${name}" have no type in common: ${each.join(", ")}.`, hint);
  }
  if (hasExactEquality(type) || /^(FLOAT|DOUBLE|ENUM\(.*\))$/s.test(type)) return type;
  throw failure(
    "type_conflict",
    `\`per\` cannot go by "${name}": values of ${type} can be equal and yet not the same.`,
    hint,
  );
}

export async function layoutPer(connection: Connection, relations: Relations, step: Step): Promise<PerLayout> {
  const select = relations.render(sqlOf(step), ALL_TIME);
  const inputs = step.reads.flatMap(({ from, per, isIndirect = false }) => {
    if (per === undefined) return [];
    const { tables, columns } = present(relations.stored(from), "the input's table");
    return { step: from.name, table: tables.main, columns: perColumnsIn(from.name, columns, per), isIndirect };
  });
  const { columns: selected } = await stageSelects(connection, [[ALL_TIME, select]], "no rows");
  const per = present(step.per, "the step's per").map((name, at) => ({ name, type: typeOfValues(name, at, inputs) }));
  for (const { name, type } of per) {
    const own = columnNamed(selected, name)?.type ?? type;
    if (widen([own, type]) === undefined)
      throw failure(
        "type_conflict",
        `The SQL selects "${name}" as ${own}, and its values are ${type}.`,
        "Leave it out, and Daybook adds it; or give the column another name.",
      );
  }
  return { per, selected, columns: [...per.filter(({ name }) => !columnNamed(selected, name)), ...selected], inputs };
}
