// Totals and footnotes fit the columns as well as any row does, so they are looked for where they stand: at a file's edges.

import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import { SUBTOTAL, TAIL_RECORDS } from "./count.ts";
import type { Header } from "./likeness.ts";
import { filledOf, showRow, type TextRow } from "./row.ts";

const TOTALS =
  "(?:grand[ _]|sub-? ?|zwischen)?(?:totals?|totale|totales|totais|합계|totaal|totalt|sum|summe|somme|totaux|yhteensä|celkem|toplam|összesen|summa|suma|gesamt(?:summe|ergebnis)?|razem|итого|всего|合计|合計|总计)";
const BARE_LABEL = new RegExp(`^${TOTALS}:?$`, "iu");
const TOTALS_WORD = new RegExp(String.raw`(?<![\p{L}\p{N}_])(?:${TOTALS}|all|overall)(?![\p{L}\p{N}_])`, "iu");
/** A label that no shop would have for its name. */
const SURE_LABEL = new RegExp(`(^| )${TOTALS}:?$|^${TOTALS} (for|of|to|per) `, "iu");
const AVERAGE = /^(average|avg\.?|mean|durchschnitt|mittelwert|moyenne|promedio|gemiddelde):?$/i;
const MOST_LABEL_WORDS = 10;
const FOOTNOTE =
  /^((?!re:|fwd?:)\p{L}+( \p{L}+)?:( |$)|page \d+ of \d+$|confidential\b|[*†©]|(report )?(generated|exported|printed|created|extracted) (by|on|at|from) |end of )/iu;
/** What a database's client or an old editor puts at the end. */
const SIGN_OFF = /^(\(\d+ rows?( affected)?\)|\d+ rows? selected\.?|\p{Cc})$/u;
const COUNT_LABEL = /^((row|record|line) ?count|(number of |total )?(rows|records|lines)|count|trailer):?$/i;
/** A smaller sum may be matched by chance, as when ids run 1, 2, 3. */
const TELLING_SUM = 100;
/** How near to the end a line must stand to be doubted with no word of totals in it. */
const LAST_LINES = 3;

/** Where a line has a label such as "Total" or "North Total", or -1. */
function placeOfLabel(fields: readonly string[]): number {
  return fields.findIndex(
    (field) =>
      (TOTALS_WORD.test(field) && field.trim().split(" ").length <= MOST_LABEL_WORDS) || AVERAGE.test(field.trim()),
  );
}

export const hasTotalsLabel = (fields: readonly string[]): boolean => placeOfLabel(fields) >= 0;

/** Any one row "adds up" to a next one with the same figures, so more than a word of totals needs more rows. */
const fewestRowsFor = (fields: readonly string[]): number =>
  fields.some((field) => BARE_LABEL.test(field.trim())) ? 1 : 2;

function isLoneCell(fields: readonly string[]): boolean {
  return fields.length > 1 && filledOf(fields).length === 1 && /\p{L}/u.test(fields[0] ?? "");
}

function isIndentedNote(fields: readonly string[]): boolean {
  const [lone = "", other] = filledOf(fields);
  return other === undefined && fields[0]?.trim() === "" && /^(source|notes?):/i.test(lone.trim());
}

/** It has no label, and no word but that of a unit or a currency. */
function isUnlabelled(fields: readonly string[]): boolean {
  return fields[0]?.trim() === "" && !fields.some((field) => /\p{L}{4}/u.test(field));
}

function isSignOff(fields: readonly string[]): boolean {
  return filledOf(fields).length === 1 && SIGN_OFF.test(fields[0]?.trim() ?? "");
}

/** A database's client draws one under the header. */
export const isRule = (fields: readonly string[]): boolean =>
  fields.every((field) => /^-+$/.test(field.trim())) && fields.some(({ length }) => length > 2);

const hasCountLabel = (fields: readonly string[]): boolean => COUNT_LABEL.test(fields[0]?.trim() ?? "");

/** Whether the records at a file's edges need `EdgeWatch`, and so the row-by-row reader. */
export function hasOddEdge<T>(records: readonly T[], fieldsOf: (record: T) => readonly string[]): boolean {
  const [first, last = []] = [records[0], records.at(-1)].map((record) =>
    record === undefined ? [] : fieldsOf(record),
  );
  if (isRule(first ?? [])) return true;
  if (first?.some((field, at) => field !== "" && !last[at]?.trim())) {
    // The sum of a column is no less than that of the records at hand.
    const sums = new ColumnSums();
    for (const record of records.slice(0, -1)) sums.add(fieldsOf(record));
    if (sums.hasGapIn(last) && sums.isReachedIn(last)) return true;
  }
  return records.some((record, at) => {
    const isLast = at >= records.length - LAST_LINES;
    if (!isLast && !TOTALS_WORD.test(String(record))) return false;
    const fields = fieldsOf(record);
    return (
      hasTotalsLabel(fields) ||
      (isLast && [isLoneCell, isIndentedNote, isUnlabelled, isSignOff, hasCountLabel].some((is) => is(fields)))
    );
  });
}

/** A field as a number by each decimal mark, which the file may not have shown yet. */
function numbersIn(field: string): [number, number] {
  const plain = Number(field || Number.NaN);
  if (Number.isInteger(plain) && !field.includes(".")) return [plain, plain];
  const [, hours, minutes, seconds = 0] = /^(\d+):([0-5]\d)(?::([0-5]\d))?$/.exec(field) ?? [];
  const duration = Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
  if (hours !== undefined) return [duration, duration];
  const bare =
    field
      .replace(/^[A-Z]{3} | [A-Z]{3}$|[\s'’$€£¥%]/g, "")
      .replace("−", "-")
      .replace(/^\((.*)\)$/, "-$1") || "none";
  return [Number(bare.replaceAll(",", "")), Number(bare.replaceAll(".", "").replace(",", "."))];
}

/** The sums of some rows' columns. */
export class ColumnSums {
  rows = 0;
  private readonly sums: [number, number][] = [];
  private readonly filled: number[] = [];
  private readonly negative: boolean[] = [];

  add(fields: readonly string[]): void {
    this.rows++;
    for (const [at, field] of fields.entries()) {
      const [byPoint, byComma] = numbersIn(field);
      if (field !== "") this.filled[at] = (this.filled[at] ?? 0) + 1;
      if (byPoint < 0 || byComma < 0) this.negative[at] = true;
      this.sums[at] ??= [0, 0];
      this.sums[at][0] += byPoint || 0;
      this.sums[at][1] += byComma || 0;
    }
  }

  /** Whether a line leaves empty a column that each of these rows fills. */
  hasGapIn(fields: readonly string[]): boolean {
    return this.rows > 2 && this.filled.some((count, at) => count === this.rows && !fields[at]?.trim());
  }

  /** Whether one of a line's numbers is the sum of a column with none below 0, and too exact to be so by chance. */
  hasExactSumIn(fields: readonly string[]): boolean {
    return fields.some((field, at) =>
      numbersIn(field).some(
        (value, mark) =>
          isTelling(value) && !this.negative[at] && Math.abs(value - (this.sums[at]?.[mark] ?? 0)) < 1e-6,
      ),
    );
  }

  /** Whether a line's number is half of its column's sum, as a grand total is when subtotals stand among the rows. */
  areTwice(fields: readonly string[]): boolean {
    return (
      this.rows > 3 &&
      !this.areIn(fields) &&
      fields.some((field, at) =>
        numbersIn(field).some(
          (value, mark) => isTelling(value) && Math.abs(2 * value - (this.sums[at]?.[mark] ?? 0)) < 1e-6,
        ),
      )
    );
  }

  /** Whether one of a line's numbers is at least the sum of its column. */
  isReachedIn(fields: readonly string[]): boolean {
    return fields.some((field, at) =>
      numbersIn(field).some((value, mark) => isTelling(value) && value + 1e-6 > (this.sums[at]?.[mark] ?? 0)),
    );
  }

  /** Whether one of a line's numbers is the mean of its column, to the digits that it shows. */
  hasMeanIn(fields: readonly string[]): boolean {
    return fields.some((field, at) =>
      numbersIn(field).some(
        (value, mark) =>
          value !== 0 &&
          Math.abs(value - (this.sums[at]?.[mark] ?? 0) / this.rows) <= (Number.isInteger(value) ? 0.5 : 0.05),
      ),
    );
  }

  /** Whether a line's numbers are these sums. With `mayBeRounded`, a large one may be the sum of figures before rounding. */
  areIn(fields: readonly string[], mayBeRounded: boolean = false): boolean {
    const slack = (value: number): number =>
      mayBeRounded ? Math.min(Math.abs(value) / TELLING_SUM, this.rows * (Number.isInteger(value) ? 0.5 : 0.05)) : 0;
    const numbers = fields.map(numbersIn).flatMap((own, at) => (own.some(Boolean) ? { own, at } : []));
    const matched = numbers.filter(({ own, at }) =>
      own.some(
        (value, mark) =>
          Math.abs(value - (this.sums[at]?.[mark] ?? 0)) <= 0.011 + Math.abs(value) * 1e-9 + slack(value) &&
          value !== 0,
      ),
    );
    if (matched.some(({ own }) => isTelling(own[0]))) return true;
    // Totals may hold averages beside their sums. What stands before their label is an id.
    const place = placeOfLabel(fields);
    if (place < 0) return matched.length * 2 > numbers.length;
    return SURE_LABEL.test(fields[place]?.trim() ?? "") && matched.some(({ at }) => at > place);
  }
}

const isTelling = (value: number): boolean => Math.abs(value) >= TELLING_SUM || Math.abs(value % 1) > 0;

/** Watches the rows of one file go by, and fails if its first or last ones are no data. */
export class EdgeWatch {
  private readonly header: Header;
  private readonly hasFooter: boolean;
  private readonly all = new ColumnSums();
  private sinceTotals = new ColumnSums();
  private readonly belowFirst = new ColumnSums();
  private count = 0;
  private labelledFirst: TextRow | undefined;
  /** The last totals, and the number of rows from which they no longer stand at the end. */
  private totals: { row: TextRow; until: number } | undefined;
  /** The last row, if it has the shape of totals under a label of any kind. */
  private unnamedTotals: TextRow | undefined;
  private rule: TextRow | undefined;
  private footnote: TextRow | undefined;
  private wasAfterGap = false;

  /** A file with a footer is a report, and may have totals anywhere. */
  constructor(header: Header, hasFooter: boolean) {
    this.header = header;
    this.hasFooter = hasFooter;
  }

  /** Whether a line holds the sums of the rows so far, or of those since the last totals. */
  addsUp({ fields }: TextRow): boolean {
    const fewest = fewestRowsFor(fields);
    return [this.all, this.sinceTotals].some(
      (sums) => sums.rows >= fewest && sums.areIn(fields, fewest === 1 && sums.rows > 1),
    );
  }

  see(row: TextRow, isAfterGap: boolean): void {
    const { fields } = row;
    const { header, all } = this;
    this.count++;
    // A label where a number or a date belongs is a bad value already.
    const place = placeOfLabel(fields);
    const isLabelled = place >= 0 && !header.typed.has(place);
    const isBare =
      header.names[0] !== "" &&
      isUnlabelled(fields) &&
      (all.rows > 2 || fields.some((field) => isTelling(numbersIn(field)[0])));
    if (isLabelled && this.count === 1) this.labelledFirst = row;
    else if (this.count > 1 && this.labelledFirst !== undefined) this.belowFirst.add(fields);
    const isGrand = isLabelled && /^grand totals?:?$/i.test(fields[place]?.trim() ?? "");
    // Totals of distinct things, or of more rows than are shown, are no sums.
    const label = isLabelled && placeOfLabel(filledOf(fields)) === 0 ? (fields[place]?.trim() ?? "") : "";
    const isSparse = (BARE_LABEL.test(label) || AVERAGE.test(label)) && all.hasGapIn(fields);
    const isMean = AVERAGE.test(label) && all.rows > 1 && all.hasMeanIn(fields);
    const isAverage = isLabelled && AVERAGE.test(fields[place]?.trim() ?? "");
    if (isGrand || isSparse || isMean || (!isAverage && (isLabelled || isBare) && this.addsUp(row))) {
      const isAnywhere = isLabelled && (this.hasFooter || SUBTOTAL.test(fields[place] ?? ""));
      const until = isAnywhere ? Number.POSITIVE_INFINITY : this.count + (isLabelled ? TAIL_RECORDS : LAST_LINES);
      // A footer begins at the totals that an average follows.
      const follows = AVERAGE.test(label) && this.count < (this.totals?.until ?? 0);
      if (until >= (this.totals?.until ?? 0) && !follows) this.totals = { row, until };
      this.sinceTotals = new ColumnSums();
    } else {
      this.unnamedTotals = all.hasGapIn(fields) && all.hasExactSumIn(fields) ? row : undefined;
      for (const sums of [all, this.sinceTotals]) sums.add(fields);
    }
    if (this.count === 1 && isRule(fields)) this.rule = row;

    const statesCount =
      hasCountLabel(fields) && filledOf(fields).slice(1).join() === String(this.count - 1) && this.count > 2;
    if (isSignOff(fields) || statesCount || isIndentedNote(fields)) this.footnote ??= row;
    else if (header.width < 2 || header.typed.has(0) || !isLoneCell(fields)) this.footnote = undefined;
    // Some writers put a blank line after every row.
    else if ((isAfterGap && !this.wasAfterGap && this.count > 1) || FOOTNOTE.test(fields[0]?.trim() ?? ""))
      this.footnote ??= row;
    this.wasAfterGap = isAfterGap;
  }

  /** A footer's totals were made apart from the rows, so they can be held against them. */
  checkFooter(footer: TextRow, silence: Silence): void {
    if (this.all.areTwice(footer.fields))
      raiseDoubt(
        silence,
        "totals",
        `line ${footer.line}: The rows add up to twice this footer, so some of them are subtotals: ${showRow(footer)}.`,
        "Have the file written without them, or leave them out with `comment`. If each is a row",
      );
  }

  private get totalsAtTop(): TextRow | undefined {
    const { labelledFirst: row, belowFirst } = this;
    return row && belowFirst.rows > 1 && belowFirst.areIn(row.fields) ? row : undefined;
  }

  finish(silence: Silence): void {
    const { totals, footnote } = this;
    const last = totals !== undefined && this.count < totals.until ? totals.row : this.unnamedTotals;
    const summary = last ?? this.totalsAtTop;
    const isFooter =
      last !== undefined &&
      (last === this.unnamedTotals ? /\p{L}/u.test(last.fields[0] ?? "") : placeOfLabel(filledOf(last.fields)) === 0);
    if (summary !== undefined)
      raiseDoubt(
        silence,
        "totals",
        `line ${summary.line}: It sums up other rows, and would count them twice: ${showRow(summary)}.`,
        `${isFooter ? "Give how it begins as `footer`" : "Have the file written without it"}. If it is a row`,
      );
    if (this.rule !== undefined)
      raiseDoubt(
        silence,
        "footnotes",
        `line ${this.rule.line}: It is a rule under the header: ${showRow(this.rule)}.`,
        "Give how it begins as `comment`. If it is a row",
      );
    if (footnote !== undefined)
      raiseDoubt(
        silence,
        "footnotes",
        `line ${footnote.line}: It ends the file as a footnote would: ${showRow(footnote)}.`,
        "Give how it begins as `footer`. If it is a row",
      );
  }
}
