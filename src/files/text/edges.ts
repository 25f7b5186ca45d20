// Totals and footnotes fit the columns as well as any row does, so they are looked for where they stand: at a file's edges.

import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import { TAIL_RECORDS } from "./count.ts";
import type { Header } from "./likeness.ts";
import { filledOf, showRow, type TextRow } from "./row.ts";

const TOTALS_LABEL =
  /^(grand |sub-? ?)?(totals?|totale|totaal|totalt|sum|summe|summa|suma|gesamt(summe|ergebnis)?|razem|итого|合计|合計|总计)(?![\p{L}\p{N}_])/iu;
const FOOTNOTE = /^(\p{L}+( \p{L}+)?:( |$)|[*†©])/u;
/** A smaller sum may be matched by chance, as when ids run 1, 2, 3. */
const TELLING_SUM = 100;

export function hasTotalsLabel(fields: readonly string[]): boolean {
  return TOTALS_LABEL.test(filledOf(fields)[0]?.trim() ?? "");
}

function isLoneCell(fields: readonly string[]): boolean {
  return fields.length > 1 && filledOf(fields).length === 1 && /\p{L}/u.test(fields[0] ?? "");
}

function isAllNumbers(fields: readonly string[]): boolean {
  return fields[0]?.trim() === "" && !fields.some((field) => /\p{L}/u.test(field));
}

/** Whether a line at a file's edge needs `EdgeWatch`, and so the row-by-row reader. */
export function isOddEdge(fields: readonly string[]): boolean {
  return hasTotalsLabel(fields) || isLoneCell(fields) || isAllNumbers(fields);
}

/** A field as a number by each decimal mark, which the file may not have shown yet. */
function numbersIn(field: string): [number, number] {
  const plain = Number(field || Number.NaN);
  if (Number.isInteger(plain) && !field.includes(".")) return [plain, plain];
  const bare = field.replace(/[\s'’$€£¥]/g, "").replace("−", "-") || "none";
  return [Number(bare.replaceAll(",", "")), Number(bare.replaceAll(".", "").replace(",", "."))];
}

/** The sums of some rows' columns. */
export class ColumnSums {
  rows = 0;
  private readonly sums: [number, number][] = [];

  add(fields: readonly string[]): void {
    this.rows++;
    for (const [at, field] of fields.entries()) {
      const [byPoint, byComma] = numbersIn(field);
      this.sums[at] ??= [0, 0];
      this.sums[at][0] += byPoint || 0;
      this.sums[at][1] += byComma || 0;
    }
  }

  /** Whether a line's numbers are these sums. */
  areIn(fields: readonly string[]): boolean {
    const numbers = fields.map(numbersIn).flatMap((own, at) => (own.some(Boolean) ? { own, sums: this.sums[at] } : []));
    const matched = numbers.filter(({ own, sums }) =>
      own.some((value, mark) => Math.abs(value - (sums?.[mark] ?? 0)) <= 0.011 + Math.abs(value) * 1e-9 && value !== 0),
    );
    return (
      matched.length * 2 > numbers.length ||
      matched.some(({ own }) => Math.abs(own[0]) >= TELLING_SUM || !Number.isInteger(own[0]))
    );
  }
}

/** Watches the rows of one file go by, and fails if its first or last ones are no data. */
export class EdgeWatch {
  private readonly header: Header;
  private readonly all = new ColumnSums();
  private sinceTotals = new ColumnSums();
  private count = 0;
  private labelledFirst: TextRow | undefined;
  private totals: { row: TextRow; count: number } | undefined;
  private footnote: TextRow | undefined;
  private wasAfterGap = false;

  constructor(header: Header) {
    this.header = header;
  }

  /** Whether a line holds the sums of the rows so far, or of those since the last totals. */
  addsUp({ fields }: TextRow): boolean {
    return this.all.areIn(fields) || this.sinceTotals.areIn(fields);
  }

  see(row: TextRow, isAfterGap: boolean): void {
    const { fields } = row;
    this.count++;
    // A label where a number or a date belongs is a bad value already.
    const isLabelled = hasTotalsLabel(fields) && !this.header.typed.has(fields.findIndex((field) => field.trim()));
    const isUnlabelled = this.header.names[0] !== "" && this.all.rows > 2 && isAllNumbers(fields);
    if (isLabelled && this.count === 1) this.labelledFirst = row;
    else if ((isLabelled || isUnlabelled) && this.addsUp(row)) {
      this.totals = { row, count: this.count };
      this.sinceTotals = new ColumnSums();
    } else for (const sums of [this.all, this.sinceTotals]) sums.add(fields);

    if (this.header.width < 2 || this.header.typed.has(0) || !isLoneCell(fields)) this.footnote = undefined;
    // Some writers put a blank line after every row.
    else if ((isAfterGap && !this.wasAfterGap && this.count > 1) || FOOTNOTE.test(fields[0]?.trim() ?? ""))
      this.footnote ??= row;
    this.wasAfterGap = isAfterGap;
  }

  finish(silence: Silence): void {
    const { labelledFirst, totals, footnote } = this;
    const first =
      labelledFirst && this.all.rows > 1 && this.all.areIn(labelledFirst.fields) ? labelledFirst : undefined;
    const summary = totals !== undefined && this.count - totals.count < TAIL_RECORDS ? totals.row : first;
    const option = summary !== first && summary && hasTotalsLabel(summary.fields) ? "footer" : "comment";
    if (summary !== undefined)
      raiseDoubt(
        silence,
        "totals",
        `line ${summary.line}: It holds the sums of other rows, and would count them twice: ${showRow(summary)}.`,
        `Give how it begins as \`${option}\`. If it is a row`,
      );
    if (footnote !== undefined)
      raiseDoubt(
        silence,
        "footnotes",
        `line ${footnote.line}: A lone cell ends the file, as a footnote would: ${showRow(footnote)}.`,
        "Give how it begins as `footer`. If it is a row",
      );
  }
}
