import { present } from "../errors.ts";
import type { Step } from "../project/step.ts";
import type { Read } from "../reads/read.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { quoteName } from "../sql/text.ts";
import type { StoredTable } from "../tables/stored.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** A model's `by` read of its source, if that is its only read of it. A row may then load in another interval than it came in. */
export function readByValue(model: Step): Read | undefined {
  const reads = model.reads.filter((read) => read.step === model.accountsFor?.step);
  return reads.every((read) => read.by !== undefined) ? reads[0] : undefined;
}

/** A model's key columns as its table spells them. */
export function keyOf(model: Step, stored: Pick<StoredTable, "columns"> | undefined): Column[] {
  return present(model.keying, "the model's key").columns.map(
    (name) => columnNamed(stored?.columns ?? [], name) ?? { name, type: "VARCHAR" },
  );
}

/** SQL that gives a source's row the model's key, under the model's names and types. */
export function keyFromSource(connection: Connection, model: Step, key: readonly Column[]): string {
  const { keySql } = present(model.accountsFor, "accountsFor");
  return key
    .map(({ name, type }, at) => `cast((${keySql[at]}\n) as ${connection.dialect.typeSql(type)}) as ${quoteName(name)}`)
    .join(", ");
}
