// The sums of some rows' columns, and how a further line's figures stand to them.

/** A smaller sum may be matched by chance, as when ids run 1, 2, 3. */
const TELLING_SUM = 100;

export const isTelling = (value: number): boolean => Math.abs(value) >= TELLING_SUM || Math.abs(value % 1) > 0;

/** A field as a number by each decimal mark, which the file may not have shown yet. */
export function numbersIn(field: string): [number, number] {
  const plain = Number(field || Number.NaN);
  if (Number.isInteger(plain) && !field.includes(".")) return [plain, plain];
  const [, hours, minutes, seconds = 0] = /^(\d+):([0-5]\d)(?::([0-5]\d))?$/.exec(field) ?? [];
  const duration = Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
  if (hours !== undefined) return [duration, duration];
  const bare =
    field
      .replace(/^[A-Z]{3} | ([A-Z]{3}|kr\.?|zł|Kč)$|[\s'’%\p{Sc}]/gu, "")
      .replace("−", "-")
      .replace(/^\((.*)\)$/, "-$1") || "none";
  return [Number(bare.replaceAll(",", "")), Number(bare.replaceAll(".", "").replace(",", "."))];
}

/** One column, read by one decimal mark. */
interface Figures {
  sum: number;
  least: number;
  most: number;
  /** How many of its numbers are not 0. */
  terms: number;
}

const noFigures = (): Figures => ({ sum: 0, least: 0, most: 0, terms: 0 });

const isSame = (one: number, other: number): boolean => Math.abs(one - other) < 1e-6;

export class ColumnSums {
  rows = 0;
  private readonly columns: Figures[][] = [];
  private readonly filled: number[] = [];
  /** The columns in which a value is no number. */
  private readonly unread = new Set<number>();

  add(fields: readonly string[]): void {
    this.rows++;
    for (const [at, field] of fields.entries()) {
      this.columns[at] ??= [noFigures(), noFigures()];
      if (field === "") continue;
      this.filled[at] = (this.filled[at] ?? 0) + 1;
      const values = numbersIn(field);
      if (values.every(Number.isNaN)) this.unread.add(at);
      for (const [mark, figures] of this.columns[at].entries()) {
        const value = values[mark];
        if (!value) continue;
        figures.sum += value;
        figures.least = Math.min(figures.least, value);
        figures.most = Math.max(figures.most, value);
        figures.terms++;
      }
    }
  }

  /** The places of a line's numbers, other than 0, that pass a test against their columns. */
  placesWhere(fields: readonly string[], holds: (value: number, column: Figures) => boolean): number[] {
    return [...fields.keys()].filter((at) =>
      numbersIn(fields[at] ?? "").some((value, mark) => value && holds(value, this.columns[at]?.[mark] ?? noFigures())),
    );
  }

  private has(fields: readonly string[], holds: (value: number, column: Figures) => boolean): boolean {
    return this.placesWhere(fields, holds).length > 0;
  }

  allFill(place: number): boolean {
    return this.filled[place] === this.rows;
  }

  /** Whether a line leaves empty a column that each of these rows fills. */
  hasGapIn(fields: readonly string[]): boolean {
    return this.rows > 2 && this.filled.some((count, at) => count === this.rows && !fields[at]?.trim());
  }

  /** How many of a line's figures are the sum of a column with nothing below 0. None is, unless one is too exact for chance. */
  exactSumsIn(fields: readonly string[]): number {
    const isSum = (value: number, { sum, least, terms }: Figures): boolean =>
      least === 0 && terms > 2 && isSame(value, sum);
    return this.has(fields, (value, column) => isTelling(value) && isSum(value, column))
      ? this.placesWhere(fields, isSum).length
      : 0;
  }

  /** Whether each of a line's figures is at least the sum of its column. */
  areAllReachedIn(fields: readonly string[]): boolean {
    const reached = this.placesWhere(fields, (value, { sum }) => value + 1e-6 > sum);
    return this.isReachedIn(fields) && reached.length === this.placesWhere(fields, () => true).length;
  }

  /** Whether a line's figures are all well above the sums of their columns, as those of more rows would be. */
  fallShortOf(fields: readonly string[]): boolean {
    const counted = this.placesWhere(fields, (_, { terms }) => terms > 0).filter((at) => !this.unread.has(at));
    const near = this.placesWhere(fields, (value, { sum, least }) => least < 0 || value <= sum * 1.01 + 1);
    return counted.some((at) => isTelling(numbersIn(fields[at] ?? "")[0])) && !counted.some((at) => near.includes(at));
  }

  /** Whether some of these rows add up to all the others, as the totals of each currency do. */
  areHalvedBy(part: ColumnSums): boolean {
    return part.columns.some((marks, at) =>
      marks.some(
        ({ sum, terms }, mark) => terms > 1 && isTelling(sum) && isSame(2 * sum, this.columns[at]?.[mark]?.sum ?? 0),
      ),
    );
  }

  /** Whether a line has at least the sum of a column. */
  isReachedIn(fields: readonly string[]): boolean {
    return this.has(fields, (value, { sum }) => isTelling(value) && value + 1e-6 > sum);
  }

  /** Whether a line has a figure well above any in its column. */
  isOutdoneIn(fields: readonly string[]): boolean {
    return this.has(fields, (value, { most, terms }) => terms > 2 && value > 1.5 * most);
  }

  /** Whether a line has half of a column's sum, as a grand total has when subtotals stand among the rows. */
  hasHalfSumIn(fields: readonly string[]): boolean {
    return this.has(fields, (value, { sum, terms }) => isTelling(value) && terms > 3 && isSame(2 * value, sum));
  }

  /** Whether a line has the mean of a column whose figures differ, to the digits that it shows. */
  hasMeanIn(fields: readonly string[]): boolean {
    return this.has(
      fields,
      (value, { sum, most, terms }) =>
        terms > 1 &&
        value < most &&
        isTelling(value) &&
        Math.abs(value - sum / terms) <= (Number.isInteger(value) ? 0.5 : 0.05),
    );
  }

  /** Where a line has the sums of at least `fewest` figures. With `mayBeRounded`, a large one may be the sum before rounding. */
  sumsIn(fields: readonly string[], fewest: number, mayBeRounded: boolean = false): number[] {
    return this.placesWhere(fields, (value, { sum, terms }) => {
      const slack = Math.min(Math.abs(value) / TELLING_SUM, terms * (Number.isInteger(value) ? 0.5 : 0.05));
      const rounding = mayBeRounded ? 0.01 + (terms > 1 ? slack : 0) : 0;
      return terms >= fewest && Math.abs(value - sum) <= 0.001 + Math.abs(value) * 1e-9 + rounding;
    });
  }
}
