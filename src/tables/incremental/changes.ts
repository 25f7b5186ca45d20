// The table in which writes to a step's inputs record what changed. A row names its input, and has that input's tied columns.

import type { Tracking } from "../../ledger/records.ts";
import type { Column } from "../../sql/column.ts";
import { quoteName } from "../../sql/text.ts";

export const INPUT = "_daybook_input";

export function changedColumnsOf({ inputs }: Tracking, input: number): Column[] {
  return (inputs[input]?.columns ?? []).map(({ type }, at) => ({ name: `input_${input}_${at}`, type }));
}

export function columnsOfChanges(tracking: Tracking): Column[] {
  return [
    { name: INPUT, type: "INTEGER" },
    ...tracking.inputs.flatMap((_, input) => changedColumnsOf(tracking, input)),
  ];
}

/** A SELECT of what is recorded of one input, under its own columns' names. */
export function changesOf(table: string, tracking: Tracking, input: number): string {
  const names = tracking.inputs[input]?.columns ?? [];
  const list = changedColumnsOf(tracking, input).map(
    ({ name }, at) => `${name} as ${quoteName(names[at]?.name ?? "")}`,
  );
  return `select ${[INPUT, ...list].join(", ")} from ${table} where ${INPUT} = ${input}`;
}
