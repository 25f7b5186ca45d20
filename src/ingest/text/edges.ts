// Totals and footnotes fit the columns as well as any row does, so they are looked for where they stand: at a file's edges.

import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import { SUBTOTAL, TAIL_RECORDS } from "./count.ts";
import type { Header } from "./likeness.ts";
import { filledOf, showRow, type TextRow } from "./row.ts";
import { ColumnSums, isTelling, numbersIn } from "./sums.ts";

const TOTALS =
  "(?:grand[ _]?|sub-? ?|zwischen)?(?:totals?|totale|totales|totais|합계|totaal|totalt|sum|(?:tages|wochen|monats|jahres|end)?summe|somme|totaux|yhteensä|celkem|toplam|összesen|summa|suma|insgesamt|gesamt(?:summe|ergebnis|betrag)?|razem|итого|всего|合计|合計|总计|総計)";
const BARE_LABEL = new RegExp(`^${TOTALS}:?$`, "iu");
const TOTALS_WORD = new RegExp(
  String.raw`(?<![\p{L}\p{N}_])(?:${TOTALS}|overall|all(?!\s+\S+\s))(?![\p{L}\p{N}_])`,
  "iu",
);
/** A label that no shop would have for its name. */
const SURE_LABEL = new RegExp(`(^| )${TOTALS}:?$|^${TOTALS} (for|of|to|per) `, "iu");
const AVERAGE = /^(average|avg\.?|mean|durchschnitt|mittelwert|moyenne|promedio|gemiddelde):?$/i;
const MOST_LABEL_WORDS = 10;
const FOOTNOTE =
  /^(\p{L}+( \p{L}+)?:$|(\p{L}+ )?(sources?|notes?|n\.?b\.?|legend|disclaimer|remarks?|filters?|quelle|hinweis|fuente|fonte|nota|bron):|page \d+ of \d+$|confidential\W+\w|copyright |eof$|no (data|records|results|rows) (available|found)|exported data limited|\* |[†©]|(report )?(generated|exported|printed|created|extracted) (by|on|at|from) |end of )/iu;
/** What a database's client or an old editor puts at the end. */
const SIGN_OFF = /^(\(\d+ rows?( affected)?\)|\d+ rows? selected\.?|\p{Cc})$/u;
const COUNT_LABEL = /^((row|record|line) ?count|(number of |total )?(rows|records|lines)|count|trailer):?$/i;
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

/** Where a line's only cell stands, if that is a text, or -1. */
function placeOfLoneCell(fields: readonly string[]): number {
  return fields.length > 1 && filledOf(fields).length === 1 ? fields.findIndex((field) => /\p{L}/u.test(field)) : -1;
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

/** The number in a first cell such as "3 rows". */
const countedIn = (fields: readonly string[]): number =>
  Number(/^(\d+) (rows|records)$/i.exec(fields[0]?.trim() ?? "")?.[1]);

function statedCount(fields: readonly string[]): number | undefined {
  const figure = filledOf(fields).slice(1).join();
  return hasCountLabel(fields) && /^\d+$/.test(figure) ? Number(figure) : undefined;
}

const beginsAsNote = (fields: readonly string[]): boolean =>
  FOOTNOTE.test(`${fields[0]?.trim()} `) || FOOTNOTE.test(fields[0]?.trim() ?? "");

/** Whether the records at a file's edges need `EdgeWatch`, and so the row-by-row reader. */
export function hasOddEdge<T>(records: readonly T[], fieldsOf: (record: T) => readonly string[]): boolean {
  const [first, last = []] = [records[0], records.at(-1)].map((record) =>
    record === undefined ? [] : fieldsOf(record),
  );
  if (isRule(first ?? [])) return true;
  if (!/\d/.test(last[0] ?? "")) {
    // The sum of a column is no less than that of the records at hand.
    const sums = new ColumnSums();
    for (const record of records.slice(0, -1)) sums.add(fieldsOf(record));
    if (sums.hasGapIn(last) ? sums.isReachedIn(last) : sums.rows > 2 && sums.areAllReachedIn(last)) return true;
  }
  return records.some((record, at) => {
    const isLast = at >= records.length - LAST_LINES;
    if (!isLast && !TOTALS_WORD.test(String(record))) return false;
    const fields = fieldsOf(record);
    return (
      hasTotalsLabel(fields) ||
      (isLast &&
        (placeOfLoneCell(fields) >= 0 ||
          countedIn(fields) > 0 ||
          [isUnlabelled, isSignOff, hasCountLabel, beginsAsNote].some((is) => is(fields))))
    );
  });
}

/** Whether a line's numbers are the sums of some rows. */
export function areSums(sums: ColumnSums, fields: readonly string[]): boolean {
  const place = placeOfLabel(fields);
  const label = fields[place]?.trim() ?? "";
  const isBare = BARE_LABEL.test(label);
  const matched = sums.sumsIn(fields, 2, isBare || (SURE_LABEL.test(label) && sums.rows > 3));
  if (matched.some((at) => isTelling(numbersIn(fields[at] ?? "")[0]))) return true;
  // What stands before the label is an id.
  const countOf = (places: readonly number[]): number => places.filter((at) => at > place).length;
  const numbers = countOf(sums.placesWhere(fields, () => true));
  // Totals may hold averages beside their sums. Any one row "adds up" to a next one with the same year.
  if (isBare) return countOf(matched) > 0 || (numbers > 0 && countOf(sums.sumsIn(fields, 1)) === numbers);
  // A shop such as "Total Wine" seldom has just the sum of four others.
  const sure = place < 0 || SURE_LABEL.test(label) ? matched : sums.sumsIn(fields, 4);
  return countOf(sure) * 2 > numbers;
}

/** Watches the rows of one file go by, and fails if its first or last ones are no data. */
export class EdgeWatch {
  private readonly header: Header;
  private readonly hasFooter: boolean;
  private readonly all = new ColumnSums();
  private sinceTotals = new ColumnSums();
  private readonly belowFirst = new ColumnSums();
  /** The rows below the last repeated header, where no footer stood above that. */
  private part: { readonly header: TextRow; readonly sums: ColumnSums } | undefined;
  private count = 0;
  private labelledFirst: TextRow | undefined;
  /** The last totals, and the number of rows from which they no longer stand at the end. */
  private totals: { row: TextRow; until: number } | undefined;
  /** The last row, if it has the shape of totals under a label of any kind. */
  private unnamedTotals: TextRow | undefined;
  /** The last rows, if they all have one label of totals. */
  private labelled: { readonly first: TextRow; readonly label: string; readonly sums: ColumnSums } | undefined;
  private rule: TextRow | undefined;
  private footnote: TextRow | undefined;
  private wasAfterGap = false;

  /** A file with a footer is a report, and may have totals anywhere. */
  constructor(header: Header, hasFooter: boolean) {
    this.header = header;
    this.hasFooter = hasFooter;
  }

  /** Whether a line that begins like the footer holds the sums of the rows. */
  addsUp({ fields }: TextRow): boolean {
    return [this.all, this.sinceTotals].some((sums) => areSums(sums, fields) || sums.sumsIn(fields, 2).length > 0);
  }

  beginPart(header: TextRow): void {
    if (this.count > 0) this.part = { header, sums: new ColumnSums() };
  }

  see(row: TextRow, isAfterGap: boolean): void {
    // What stands beside a sheet's table is no part of its rows.
    const fields = row.fields.slice(0, this.header.width);
    this.count++;
    this.part?.sums.add(fields);
    this.seeTotals(row, fields, isAfterGap && !this.wasAfterGap);
    this.seeNotes(row, fields, isAfterGap);
  }

  private seeTotals(row: TextRow, fields: readonly string[], isSetOff: boolean): void {
    const { header, all } = this;
    // A label where a number or a date belongs is a bad value already.
    const place = placeOfLabel(fields);
    const isLabelled = place >= 0 && !header.typed.has(place);
    const isBare =
      header.names[0] !== "" &&
      isUnlabelled(fields) &&
      all.allFill(0) &&
      fields.some((field) => isTelling(numbersIn(field)[0]));
    if (isLabelled && this.count === 1) this.labelledFirst = row;
    else if (this.count > 1 && this.labelledFirst !== undefined) this.belowFirst.add(fields);
    const isGrand = isLabelled && /^grand totals?:?$/i.test(fields[place]?.trim() ?? "");
    // Totals of distinct things, or of more rows than are shown, are no sums.
    const label = isLabelled && placeOfLabel(filledOf(fields)) === 0 ? (fields[place]?.trim() ?? "") : "";
    const kind = label.replace(/ \(?[A-Z]{3}\)?$/, "");
    const isSparse =
      BARE_LABEL.test(label) &&
      (label.endsWith(":") || (all.isOutdoneIn(fields) && (all.hasGapIn(fields) || all.areAllReachedIn(fields))));
    const isMean = AVERAGE.test(label) && all.hasMeanIn(fields);
    const isAverage = isLabelled && AVERAGE.test(fields[place]?.trim() ?? "");
    const isWorkedOut = row.cells?.some((cell, at) => cell?.sumsColumn && header.typed.has(at)) === true;
    if (
      isWorkedOut ||
      isGrand ||
      isSparse ||
      isMean ||
      (!isAverage && (isLabelled || isBare) && (areSums(all, fields) || areSums(this.sinceTotals, fields)))
    ) {
      const isAnywhere = isWorkedOut || (isLabelled && (this.hasFooter || SUBTOTAL.test(fields[place] ?? "")));
      const until = isAnywhere ? Number.POSITIVE_INFINITY : this.count + (isLabelled ? TAIL_RECORDS : 1);
      // A footer begins at the totals that an average follows.
      const follows = AVERAGE.test(label) && this.count < (this.totals?.until ?? 0);
      if (until >= (this.totals?.until ?? 0) && !follows) this.totals = { row, until };
      this.sinceTotals = new ColumnSums();
    } else {
      // A figure in its first cell makes that an id.
      const exact = /\d/.test(fields[0] ?? "") ? 0 : all.exactSumsIn(fields);
      this.unnamedTotals = exact > (isSetOff || all.hasGapIn(fields) ? 0 : 1) ? row : undefined;
      if (this.labelled?.label !== kind)
        this.labelled = SURE_LABEL.test(kind) ? { first: row, label: kind, sums: new ColumnSums() } : undefined;
      this.labelled?.sums.add(fields);
      for (const sums of [all, this.sinceTotals]) sums.add(fields);
    }
  }

  private seeNotes(row: TextRow, fields: readonly string[], isAfterGap: boolean): void {
    const { header } = this;
    if (this.count === 1 && isRule(fields)) this.rule = row;
    const stated = statedCount(fields);
    const statesCount =
      this.count > 2 && (/^count/i.test(fields[0] ?? "") ? stated === this.count - 1 : stated !== undefined);
    // Some writers put a blank line after every row.
    const isSetOff = isAfterGap && !this.wasAfterGap && this.count > 1;
    const lone = placeOfLoneCell(fields);
    if (isSignOff(fields) || statesCount || countedIn(fields) === this.count - 1 || (isSetOff && beginsAsNote(fields)))
      this.footnote ??= row;
    else if (header.width < 2 || lone < 0 || header.typed.has(lone)) this.footnote = undefined;
    else if (isSetOff || FOOTNOTE.test(fields[lone]?.trim() ?? "")) this.footnote ??= row;
    this.wasAfterGap = isAfterGap;
  }

  /** A footer's totals were made apart from the rows, so they can be held against them. */
  checkFooter(footer: TextRow, silence: Silence): void {
    const stated = statedCount(footer.fields) ?? 0;
    // It may count the header and itself.
    if (stated > this.count + 2)
      raiseDoubt(
        silence,
        "footer",
        `line ${footer.line}: It states more rows than the ${this.count} above it, so the file may be cut: ${showRow(footer)}.`,
        "Replace it with a whole copy. If that is no count of its rows",
      );
    if (hasTotalsLabel(footer.fields) && this.all.fallShortOf(footer.fields))
      raiseDoubt(
        silence,
        "footer",
        `line ${footer.line}: The rows add up to less than this footer, so some may be missing: ${showRow(footer)}.`,
        "Replace it with a whole copy. If it sums up more than this file",
      );
    if (this.part && areSums(this.part.sums, footer.fields) && !areSums(this.all, footer.fields))
      raiseDoubt(
        silence,
        "footer",
        `line ${this.part.header.line}: The rows above this header have no footer, as those below it have, so they may be cut.`,
        "Replace it with a whole copy. If they are whole",
      );
    if (this.all.hasHalfSumIn(footer.fields) && !areSums(this.all, footer.fields))
      raiseDoubt(
        silence,
        "totals",
        `line ${footer.line}: The rows add up to twice this footer, so some of them are subtotals: ${showRow(footer)}.`,
        "Have the file written without them, or leave them out with `comment`. If each is a row",
      );
  }

  private get totalsAtTop(): TextRow | undefined {
    const { labelledFirst: row, belowFirst } = this;
    return row && belowFirst.rows > 1 && areSums(belowFirst, row.fields) ? row : undefined;
  }

  finish(silence: Silence): void {
    const { totals, footnote, labelled } = this;
    const inParts = labelled && this.all.areHalvedBy(labelled.sums) ? labelled.first : undefined;
    const last = totals !== undefined && this.count < totals.until ? totals.row : (this.unnamedTotals ?? inParts);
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
