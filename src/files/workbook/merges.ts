import { groupBy } from "../../collections.ts";
import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import type { TextRow } from "../text/row.ts";
import type { Merge } from "./sheet.ts";

/**
 * Gives a check for each row of a sheet, in order. `columns` are the places of the declared ones.
 * A merged name is meant for every row and a merged amount for one, so neither filling it down nor leaving it is always right.
 */
export function mergeCheck(
  merges: readonly Merge[],
  columns: readonly number[],
  silence: Silence,
): (row: TextRow) => void {
  const byTop = groupBy(
    merges.filter(({ column }) => columns.includes(column)),
    ({ top }) => top,
  );
  let longest: Merge | undefined;
  return ({ line, fields }) => {
    if (longest !== undefined && line <= longest.bottom)
      raiseDoubt(
        silence,
        "merged-cells",
        `line ${line}: The cells ${longest.range} are merged, so only the first of those rows has a value there.`,
        "Have the value written in each row. If the others are to be NULL",
      );
    for (const merge of byTop.get(line) ?? [])
      if (fields[merge.column] && merge.bottom > (longest?.bottom ?? 0)) longest = merge;
  };
}
