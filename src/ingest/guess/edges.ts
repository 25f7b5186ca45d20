// Which of a table's first and last lines are no data: a row of units, totals, or notes.

import { areSums, hasTotalsLabel, isRule } from "../text/edges.ts";
import { filledOf, type TextRow } from "../text/row.ts";
import { ColumnSums } from "../text/sums.ts";
import { isNullWord, isValue } from "./types.ts";

/** How many of a file's last lines may be totals and notes. */
const MOST_NOTES = 12;

const isWord = (field: string | undefined): boolean =>
  Boolean(field) && !isValue(field ?? "") && !isNullWord(field ?? "");

/** The places at which most of the rows that have anything have a number or a date. */
function typedPlaces(rows: readonly TextRow[]): number[] {
  const some = rows.slice(0, 200);
  const count = (at: number, holds: (field: string) => boolean): number =>
    some.filter(({ fields }) => holds(fields[at] ?? "")).length;
  return [...(some[0]?.fields.keys() ?? [])].filter((at) => count(at, isValue) > count(at, isWord));
}

/** Whether the first row is a rule, or has no value, and words wherever it has anything above the others' numbers. */
export function beginsWithUnits([first, ...rest]: readonly TextRow[]): boolean {
  if (isRule(first?.fields ?? [])) return true;
  const units = typedPlaces(rest).flatMap((at) => first?.fields[at] || []);
  const isMostlyTyped = units.length * 2 >= filledOf(first?.fields ?? []).length;
  // Beside a name, a word such as "pending" is a row's own.
  const isUnit = (field: string): boolean => /^[([]|[/%°]|^\P{Lu}{1,3}$|^(USD|EUR|GBP)$/u.test(field);
  const isBare = units.length === filledOf(first?.fields ?? []).length;
  return units.some(isWord) && (isBare || units.some(isUnit)) && isMostlyTyped && !first?.fields.some(isValue);
}

/** How many of the last rows are totals and notes. */
export function countNotes(rows: readonly TextRow[], width: number): number {
  const typed = typedPlaces(rows.filter(({ fields }) => fields.some(isValue) && !hasTotalsLabel(fields)));
  const sumsAbove = (at: number): ColumnSums => {
    const sums = new ColumnSums();
    for (const { fields } of rows.slice(0, at)) if (!hasTotalsLabel(fields)) sums.add(fields);
    return sums;
  };
  const isNote = ({ fields, isAfterGap }: TextRow, at: number): boolean => {
    const isMisfit = fields.length < width || typed.some((place) => isWord(fields[place]));
    const sums = sumsAbove(at);
    if (hasTotalsLabel(fields) && (isMisfit || isAfterGap || areSums(sums, fields))) return true;
    if (isWord(fields[0]) && sums.hasGapIn(fields) && sums.exactSumsIn(fields) > 0) return true;
    const [lone = "", other] = filledOf(fields);
    if (width < 2 || other !== undefined || isValue(lone)) return false;
    return (
      isMisfit || isAfterGap === true || /^[*†©]|:( |$)/.test(lone) || (typed.length > 0 && lone.split(" ").length > 3)
    );
  };
  let count = 0;
  for (let at = rows.length - 1; at >= Math.max(1, rows.length - MOST_NOTES); at--) {
    const row = rows[at] as TextRow;
    if (isNote(row, at)) count = rows.length - at;
    // A short line is a note if one above it is.
    else if (filledOf(row.fields).length > 1) break;
  }
  return count;
}

/** How some lines all begin, less any figures, which will differ from file to file. */
export function commonStart(texts: readonly string[]): string {
  const [first = ""] = texts;
  const differs = [...first].findIndex((_, at) => !texts.every((text) => text.startsWith(first.slice(0, at + 1))));
  return (differs < 0 ? first : first.slice(0, differs)).replace(/\d.*/s, "").trimEnd();
}
