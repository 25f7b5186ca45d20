import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import type { TextRow } from "../text/row.ts";
import type { Merge } from "./sheet.ts";

/**
 * Gives a check for each row of a sheet, in order. `columns` are the places of the declared ones.
 * A merged name is meant for every row, a merged amount for one, and a heading for none, so no one reading is right.
 */
export function mergeCheck(
  merges: readonly Merge[],
  columns: readonly number[],
  silence: Silence,
): (row: TextRow) => void {
  const declaredIn = ({ column, lastColumn }: Merge): number =>
    columns.filter((at) => at >= column && at <= lastColumn).length;
  const waiting = merges
    .map((merge) => ({ ...merge, from: declaredIn(merge) > 1 ? merge.top : merge.top + 1 }))
    .filter((merge) => declaredIn(merge) > 0 && merge.from <= merge.bottom)
    .sort((a, b) => b.from - a.from);
  return ({ line }) => {
    while ((waiting.at(-1)?.bottom ?? line) < line) waiting.pop();
    const merge = waiting.at(-1);
    if (merge !== undefined && merge.from <= line)
      raiseDoubt(
        silence,
        "merged-cells",
        `line ${line}: The cells ${merge.range} are merged, so only the first of them has a value.`,
        "Have a value written in each, or leave a heading out with `comment`. If the others are to be NULL",
      );
  };
}
