// Every line is a row, unless it is certainly a title, a header, a blank or the footer. A line that could be either fails.

import { failure } from "../../errors.ts";
import { type DoubtRule, raiseDoubt, type Silence } from "../../project/doubts.ts";
import { clip, plural } from "../../text.ts";
import { LIMITS } from "../limits.ts";
import { EdgeWatch } from "./edges.ts";
import type { Layout } from "./layout.ts";
import type { Header } from "./likeness.ts";
import { filledOf, isBlank, showRow, type TextRow } from "./row.ts";

/** How many lines were no rows, by what they were. Blank lines and the header are not counted. */
export type LeftOut = Record<"title" | "comment" | "repeated header" | "footer line" | "side note", number>;

function secondHeader(row: TextRow, firstLine: number): Error {
  return failure(
    "bad_file",
    `line ${row.line}: This is a second header, unlike the one on line ${firstLine}: ${showRow(row)}.`,
    "Split the file there, so that each part has one header.",
  );
}

/** A line's first cell, less the figures that differ from one export to the next. */
function startOf({ fields }: TextRow): string {
  return (filledOf(fields)[0] ?? "").replace(/\d+/g, "0").trim();
}

/** Sorts the lines of one file. */
export class RowSorter {
  readonly leftOut: LeftOut = { title: 0, comment: 0, "repeated header": 0, "footer line": 0, "side note": 0 };
  rows = 0;
  private readonly layout: Layout;
  private readonly header: Header;
  private readonly footer: string | undefined;
  private readonly silence: Silence;
  private readonly sink: (row: TextRow) => void;
  private edges: EdgeWatch;
  /** The lines from one that begins like the footer, until more rows show that it was data. */
  private readonly held: TextRow[] = [];
  /** The last lines, while each begins as one of the titles does. They are titles too if a header comes next. */
  private readonly likeTitles: TextRow[] = [];
  private readonly titleStarts: ReadonlySet<string>;
  private hasFooter = false;
  private firstRow: TextRow | undefined;

  constructor(layout: Layout, footer: string | undefined, silence: Silence, sink: (row: TextRow) => void) {
    this.layout = layout;
    this.header = layout.header;
    this.footer = footer;
    this.silence = silence;
    this.sink = sink;
    this.edges = new EdgeWatch(layout.header, footer !== undefined);
    this.leftOut.comment = layout.comments;
    const titles = layout.titles.filter(({ fields }) => !isBlank(fields));
    this.titleStarts = new Set(titles.map(startOf).filter((start) => /\p{L}/u.test(start)));
    this.dropTitles(titles);
  }

  /** Takes a line below the header that is not blank. */
  add(row: TextRow): void {
    if (this.layout.line > 0 && this.header.kindOf(row.fields) === "same") {
      // Files that were joined end to end each bring their titles, their header and their footer.
      this.dropLaterTitles();
      this.dropFooter();
      this.edges.finish(this.silence);
      if (this.hasFooter) this.edges = new EdgeWatch(this.header, true);
      else this.edges.beginPart(row);
      this.hasFooter = false;
      this.firstRow = undefined;
      this.leftOut["repeated header"]++;
      return;
    }
    if (this.titleStarts.size > 0 && this.titleStarts.has(startOf(row))) {
      if (this.likeTitles.push(row) > this.layout.titles.length) this.sort(this.likeTitles.shift() as TextRow);
    } else for (const each of [...this.likeTitles.splice(0), row]) this.sort(each);
  }

  private sort(row: TextRow): void {
    const begins = this.afterLabel(row) !== undefined;
    if (begins || this.held.length >= LIMITS.footerRows) this.release();
    if (begins || this.held.length > 0) this.held.push(row);
    else this.take(row);
  }

  /** At the file's end. */
  finish(): void {
    for (const row of this.likeTitles.splice(0)) this.sort(row);
    this.dropFooter();
    if (this.footer !== undefined && !this.hasFooter)
      throw failure(
        "bad_file",
        `None of its last ${LIMITS.footerRows} rows begins with "${this.footer}", so it may be cut.`,
        "Replace it with a whole copy, or fix the step's `footer`.",
      );
    this.edges.finish(this.silence);
  }

  private doubt(rule: DoubtRule, row: TextRow, what: string, fix: string): void {
    raiseDoubt(this.silence, rule, `line ${row.line}: ${what}: ${showRow(row)}.`, fix);
  }

  /** What follows the footer's label in a line's first cell, if it begins with that. */
  private afterLabel({ fields }: TextRow): string | undefined {
    const first = this.footer === undefined ? undefined : filledOf(fields)[0]?.trim();
    return first?.startsWith(this.footer as string) ? first.slice(this.footer?.length) : undefined;
  }

  private take(row: TextRow): void {
    const { header, layout } = this;
    if (row.cells !== undefined && isBlank(row.fields.filter((_, at) => header.names[at]))) {
      this.leftOut["side note"]++;
      return;
    }
    if (layout.line > 0 && header.kindOf(row.fields) === "other") throw secondHeader(row, layout.line);
    if (layout.line > 0 && header.width === 1 && row.fields[0]?.replace(/^\uFEFF/, "") === header.names[0])
      this.doubt("titles", row, "It could be a value, or the header again", "Split the file there. If it is a value");
    // A sheet's rows have no number of fields to go by.
    if (row.cells === undefined && !header.hasWidthOf(row.fields)) {
      throw failure(
        "bad_file",
        `line ${row.line}: The row has ${plural(row.fields.length, "field")}, and the ${layout.line === 0 ? "first" : "header"} has ${header.names.length}: ${clip(row.fields.join(layout.separator), 120)}`,
        'The file may be cut, or a value may hold a separator without quotes. For totals under the data, set `footer`; for remarks among it, `comment`; for \\" inside quotes, `escape`.',
      );
    }
    if (row.cells === undefined && row.fields.length > header.width && !isBlank(row.fields.slice(header.width)))
      this.doubt(
        "unnamed-column",
        row,
        "It has a value past the last column that the header names, so a value may hold a separator without quotes",
        "Fix the file. If that value is to be left out",
      );
    if (row.cells === undefined) this.checkWidth(row);
    this.hasFooter = false;
    this.rows++;
    this.edges.see(row, row.isAfterGap === true);
    this.sink(row);
  }

  /** Some writers end every row with a separator. Where only some rows have a field too many, their values may have shifted. */
  private checkWidth(row: TextRow): void {
    const widthOf = ({ fields }: TextRow): number => Math.max(fields.length, this.header.names.length);
    this.firstRow ??= row;
    if (widthOf(row) !== widthOf(this.firstRow))
      this.doubt(
        "unnamed-column",
        widthOf(row) > widthOf(this.firstRow) ? row : this.firstRow,
        "It has more fields than the header and other rows, so a value may hold a separator without quotes",
        "Fix the file. If it only ends in a stray separator",
      );
  }

  /** What was held is data, since it is not at the end. */
  private release(): void {
    const [first] = this.held;
    if (first !== undefined && /^:?$/.test(this.afterLabel(first) ?? "") && !this.header.typed.has(0))
      this.doubt("totals", first, "It begins like the footer, and is not at the end", "Remove it. If it is a row");
    for (const row of this.held.splice(0)) this.take(row);
  }

  private dropFooter(): void {
    const [first, ...below] = this.held;
    if (first === undefined) return;
    const rest = this.afterLabel(first) ?? "";
    if (!/^s?(:|$)/.test(rest) && this.header.couldBeRow(first.fields) && !this.edges.addsUp(first)) {
      // "TotalEnergies" is no "Total".
      if (/^\p{L}/u.test(rest)) {
        this.release();
        return;
      }
      this.doubt(
        "footer",
        first,
        "It could be a row or the footer",
        "Give `footer` more of its label. If it is the footer",
      );
    }
    this.edges.checkFooter(first, this.silence);
    const row = below.find(({ fields }) => this.header.couldBeRow(fields) || this.header.couldBePartOfRow(fields));
    if (row !== undefined)
      this.doubt(
        "footer",
        row,
        `It could be a row, and stands below the footer on line ${first.line}`,
        "The file may be cut, or be two files in one. If all that follows the footer is to be left out",
      );
    this.hasFooter = true;
    this.leftOut["footer line"] += this.held.splice(0).length;
  }

  /** A line is surely a title only if it could be no row. */
  private dropLaterTitles(): void {
    const titles = this.layout.titles.filter(({ fields }) => !isBlank(fields));
    const isShapedAs = (row: TextRow, title: TextRow): boolean =>
      startOf(row) === startOf(title) && filledOf(row.fields).length === filledOf(title.fields).length;
    for (const row of this.likeTitles.splice(0)) {
      if (!titles.some((title) => isShapedAs(row, title))) this.sort(row);
      else {
        if (this.header.couldBeRow(row.fields))
          this.doubt(
            "titles",
            row,
            "It could be a row, or the title of the next part",
            "Split the file there. If it is a title",
          );
        this.leftOut.title++;
      }
    }
  }

  private dropTitles(titles: readonly TextRow[]): void {
    const { header, layout } = this;
    this.leftOut.title = titles.length;
    // The writer gained a column and began again, or there are two tables.
    const earlier = titles
      .slice(0, -1)
      .find(
        ({ fields }) =>
          header.namesIn(fields) >= Math.max(1, Math.min(2, header.width - 1), filledOf(fields).length / 2),
      );
    const row = earlier ?? titles.find(({ fields }) => header.couldBeRow(fields));
    if (row !== undefined)
      this.doubt(
        "titles",
        row,
        `It could be ${earlier ? "a header with rows of its own" : "a row"}, and stands above the header on line ${layout.line}`,
        "Give the file one header, at its top. If all that stands above the header is to be left out",
      );
  }
}
