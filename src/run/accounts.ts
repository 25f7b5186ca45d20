import { present } from "../errors.ts";
import type { Read, Step } from "../pipeline/model.ts";
import { quoteName } from "../pipeline/sql-text.ts";
import { columnNamed } from "../plan/edits.ts";
import type { Column } from "../plan/ledger.ts";
import type { Stored } from "../steps/relations.ts";
import type { Connection } from "../warehouse/warehouse.ts";

/** The read by which a model takes its source's rows by value, so that a row's interval there is not the one it came in. */
export function readByValue(model: Step): Read | undefined {
  const reads = model.reads.filter((read) => read.step === model.accountsFor?.step);
  return reads.every((read) => read.how === "by") ? reads[0] : undefined;
}

/** A model's key columns as its table spells them. */
export function keyOf(model: Step, stored: Pick<Stored, "columns"> | undefined): Column[] {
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
