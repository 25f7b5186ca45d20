// Whether a line that stands where no row should could be one all the same, and whether one among the rows is a header.

import { failure } from "../../errors.ts";
import { isNumeric, isTime, looseName, nullsOf } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { formatCount } from "../../text.ts";
import { LIMITS } from "../limits.ts";
import type { ColumnMatcher } from "./header.ts";
import { filledOf, isBlank } from "./row.ts";

const NUMBER = /^[+\-−]?[\d.,'’\s]*\d[.,]?(e[+-]?\d+)?$/i;
const TIME = /^(\p{L}+[.,]? )*\d+[-/., ]+\p{L}*[-/., ]*\d|^\d{5}/u;

/** A file's header, with what it tells of the lines around it. */
export class Header {
  readonly names: readonly string[];
  /** The fewest fields that a row can have. */
  readonly width: number;
  /** The places of numbers and dates. */
  readonly typed: ReadonlyMap<number, DeclaredColumn>;
  private readonly matcher: ColumnMatcher;
  private readonly reading: FileReading;
  private readonly looseNames: ReadonlySet<string>;

  constructor(names: readonly string[], matcher: ColumnMatcher, reading: FileReading) {
    if (names.length > LIMITS.columns) {
      const message = `It has ${formatCount(names.length)} columns, and a file may have ${formatCount(LIMITS.columns)}.`;
      throw failure("limit", message, "Check `separator`, or have it written with fewer columns.");
    }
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

  /** For each number or date of a line that has a value: whether it looks like one. */
  fitsOf(fields: readonly string[]): boolean[] {
    return [...this.typed].flatMap(([at, column]) => {
      const value = fields[at]?.trim() ?? "";
      if (value === "" || nullsOf(column, this.reading).includes(value)) return [];
      return (isTime(column) ? TIME : NUMBER).test(value);
    });
  }

  /** A label with a colon, a line far narrower than the rows, and one with no value that fits its column are certainly none. */
  couldBeRow(fields: readonly string[]): boolean {
    const filled = filledOf(fields);
    if (filled[0]?.trim().endsWith(":")) return false;
    const fits = this.fitsOf(fields);
    // The writer may have gained a column since.
    const isShortRow = fields.length * 2 > this.width && fits.includes(true) && !fits.includes(false);
    if (!this.hasWidthOf(fields))
      return filled.length > 1 && (isShortRow || filled.every((field) => NUMBER.test(field.trim())));
    const isFull =
      filled.length >= this.width && [...this.typed.keys()].some((at) => /^\P{L}*\d\P{L}*$/u.test(fields[at] ?? ""));
    if (fits.length > 0)
      return isFull || (fits.includes(true) && (fits[0] === true || fits.filter(Boolean).length > 1));
    return filled.length >= Math.max(2, (2 * (this.looseNames.size - this.typed.size)) / 3);
  }

  /** It is no note by its label or its values, though it is too short or sparse to be sure of as a row. */
  couldBePartOfRow(fields: readonly string[]): boolean {
    const filled = filledOf(fields);
    return filled.length > 1 && !filled[0]?.includes(":") && !this.fitsOf(fields).includes(false);
  }

  /** How many different names, of this header or of declared columns, a line has. */
  namesIn(fields: readonly string[]): number {
    return new Set(fields.filter((field) => /\p{L}/u.test(field) && this.isName(field)).map(looseName)).size;
  }

  /** What kind of header a line among the rows is, if it is one. */
  kindOf(given: readonly string[]): "same" | "other" | undefined {
    // Nearly every row is settled here, by its first fields.
    if (!given.some((field, at) => at < 3 && !/^[\d\s.,:+-]*$/.test(field) && this.isName(field))) return undefined;
    const fields = given.map((field) => field.replace(/^\uFEFF"?|"$/g, "").trim());
    const [named, filled] = [this.namesIn(fields), filledOf(fields).length];
    const isSame = Array.from({ length: Math.max(fields.length, this.width) }).every(
      (_, at) => looseName(fields[at] ?? "") === looseName(this.names[at] ?? ""),
    );
    // Under a header of one text column, its name may well be a value.
    if (isSame) return filled > 1 || this.failsAsRow ? "same" : undefined;
    if (named < 2) return undefined;
    if (!this.hasWidthOf(fields) || this.fitsOf(fields).includes(false))
      return named * 2 >= filled ? "other" : undefined;
    // A row may have a few names for values, and nothing else.
    const isSparse = named < this.looseNames.size && looseName(fields[0] ?? "") !== looseName(this.names[0] ?? "");
    return named === filled && !isSparse ? "other" : undefined;
  }

  private isName(field: string): boolean {
    const name = field.replace(/^\uFEFF"?|"$/g, "");
    return this.looseNames.has(looseName(name)) || this.matcher.named(name).length > 0;
  }
}
