// Whether a line that stands where no row should is a row all the same, and whether one among the rows is a header.

import { isNumeric, isTime, looseName, nullsOf } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import type { ColumnMatcher } from "./header.ts";

const NUMBER = /^[+\-−]?[\d.,'’\s]*\d[.,]?(e[+-]?\d+)?$/i;
const TIME = /\d[-/. ]+\p{L}*[-/., ]*\d|^\d{8}/u;

/**
 * A line is "sure" to be a row if it fits the header and begins with a number or a date. One that begins with a label, as
 * "Balance,100" does, is only "likely". With little to go by, it is "possible".
 */
export type Likeness = "sure" | "likely" | "possible" | "unlike";

export const isBlank = (fields: readonly string[]): boolean => fields.every((field) => field.trim() === "");

export const filledOf = (fields: readonly string[]): string[] => fields.filter((field) => field.trim() !== "");

function isAllNumbers(fields: readonly string[]): boolean {
  const filled = filledOf(fields);
  return filled.length > 1 && filled.every((field) => NUMBER.test(field.trim()));
}

/** A file's header, with what it tells of the lines around it. */
export class Header {
  readonly names: readonly string[];
  /** The fewest fields that a row can have. */
  readonly width: number;
  private readonly matcher: ColumnMatcher;
  private readonly reading: FileReading;
  /** The places of numbers and dates. */
  private readonly typed: ReadonlyMap<number, DeclaredColumn>;
  private readonly looseNames: ReadonlySet<string>;

  constructor(names: readonly string[], matcher: ColumnMatcher, reading: FileReading) {
    this.names = names;
    this.width = names.findLastIndex((name) => name !== "") + 1;
    this.matcher = matcher;
    this.reading = reading;
    this.typed = new Map(
      matcher.positionsIn(names).flatMap((place, at) => {
        const column = matcher.columns[at] as DeclaredColumn;
        return place >= 0 && (isNumeric(column) || isTime(column)) ? [[place, column]] : [];
      }),
    );
    this.looseNames = new Set(filledOf(names).map(looseName));
  }

  /** Whether a header among the rows would fail as a row, since a name is no number or date. */
  get failsAsRow(): boolean {
    return [...this.typed.keys()].some((at) => /\p{L}/u.test(this.names[at] ?? ""));
  }

  hasWidthOf(fields: readonly string[]): boolean {
    return fields.length >= this.width && isBlank(fields.slice(this.names.length));
  }

  likenessOf(fields: readonly string[]): Likeness {
    if (!this.hasWidthOf(fields)) return isAllNumbers(fields) ? "possible" : "unlike";
    const typed = [...this.typed].filter(
      ([at, column]) => ![...nullsOf(column, this.reading), ""].includes(fields[at]?.trim() ?? ""),
    );
    const first = fields.findIndex((field) => field.trim() !== "");
    const unfit = typed.filter(([at, column]) => !(isTime(column) ? TIME : NUMBER).test(fields[at]?.trim() ?? ""));
    // It may be a row with one bad value.
    if (unfit.length > 0)
      return unfit.length === 1 && typed.length > 1 && unfit[0]?.[0] !== first ? "possible" : "unlike";
    const filled = filledOf(fields).length;
    const named = filledOf(this.names).length;
    if (typed.length === 0)
      return filled >= Math.max(named - this.typed.size, Math.min(2, named)) ? "possible" : "unlike";
    if (filled < Math.min(2, named) || filled * 2 < named) return "possible";
    return this.typed.has(first) ? "sure" : "likely";
  }

  /** Whether all of `fields` are this header's names, or those of declared columns. */
  covers(fields: readonly string[]): boolean {
    return filledOf(fields).every((field) => this.isName(field));
  }

  /** What kind of header a line among the rows is, if it is one. */
  kindOf(given: readonly string[]): "same" | "other" | undefined {
    // Nearly every row is settled here, by its first fields.
    if (!given.some((field, at) => at < 3 && !/^[\d\s.,:+-]*$/.test(field) && this.isName(field))) return undefined;
    const fields = given.map((field) => field.replace(/^\uFEFF"?|"$/g, "").trim());
    const named = filledOf(fields).filter((field) => this.isName(field));
    // Under a header of one text column, its name may well be a value.
    if (new Set(named.map(looseName)).size < 2 && !(this.failsAsRow && named.length === this.looseNames.size))
      return undefined;
    const isSame = Array.from({ length: Math.max(fields.length, this.width) }).every(
      (_, at) => looseName(fields[at] ?? "") === looseName(this.names[at] ?? ""),
    );
    // A header of years or other numbers could be a row of them.
    if (!named.some((field) => /\p{L}/u.test(field))) return undefined;
    if (isSame) return "same";
    const isUnfit =
      !this.hasWidthOf(fields) ||
      [...this.typed.keys()].some((at) => /\p{L}/u.test(fields[at] ?? "") && this.likenessOf(fields) === "unlike");
    // A row may have a few names for values, and nothing else.
    const isSparse =
      named.length < this.looseNames.size && looseName(fields[0] ?? "") !== looseName(this.names[0] ?? "");
    return (named.length === filledOf(fields).length && !isSparse) ||
      (isUnfit && named.length * 2 >= filledOf(fields).length)
      ? "other"
      : undefined;
  }

  private isName(field: string): boolean {
    const name = field.replace(/^\uFEFF"?|"$/g, "");
    return this.looseNames.has(looseName(name)) || this.matcher.named(name).length > 0;
  }
}
