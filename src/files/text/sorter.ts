// Every line is a row, unless something shows that it is a title, a header, a blank or the footer.

import { failure } from "../../errors.ts";
import { clip, plural } from "../../text.ts";
import { LIMITS } from "../limits.ts";
import type { Remark } from "../remarks.ts";
import type { Layout } from "./layout.ts";
import { filledOf, type Header, isBlank } from "./likeness.ts";
import type { TextRow } from "./row.ts";

/** Where a file's lines go. */
export interface RowSink {
  readonly take: (row: TextRow) => void;
  readonly remark: (remark: Remark) => void;
}

/** How many lines were no rows, by what they were. Blank lines and the header are not counted. */
export type LeftOut = Record<"title" | "comment" | "repeated header" | "footer line", number>;

const shown = ({ fields }: TextRow): string => clip(filledOf(fields).join(", "), 120);

function secondHeader(row: TextRow, firstLine: number): Error {
  return failure(
    "bad_file",
    `line ${row.line}: This is a second header, unlike the one on line ${firstLine}: ${shown(row)}`,
    "Split the file there, so that each part has one header.",
  );
}

/** Sorts the lines of one file. */
export class RowSorter {
  readonly leftOut: LeftOut = { title: 0, comment: 0, "repeated header": 0, "footer line": 0 };
  private readonly layout: Layout;
  private readonly header: Header;
  private readonly footer: string | undefined;
  private readonly sink: RowSink;
  /** The rows from one that begins like the footer, until more rows show that it was data. */
  private readonly held: TextRow[] = [];
  private hasFooter = false;
  private lastLine: number;

  constructor(layout: Layout, footer: string | undefined, sink: RowSink) {
    this.layout = layout;
    this.header = layout.header;
    this.footer = footer;
    this.lastLine = layout.line;
    this.sink = sink;
    this.leftOut.comment = layout.comments;
    this.checkTitles(layout.titles.filter(({ fields }) => !isBlank(fields)));
  }

  /** Takes a line below the header. */
  add(row: TextRow): void {
    if (isBlank(row.fields)) return;
    const kind = this.layout.line === 0 ? undefined : this.header.kindOf(row.fields);
    // Below the footer, a line that repeats some of the names heads a summary.
    if (kind === "other" && this.held.length === 0 && !this.beginsFooter(row))
      throw secondHeader(row, this.layout.line);
    if (kind === "same") {
      this.endPart();
      this.leftOut["repeated header"]++;
      return;
    }
    const begins = this.beginsFooter(row);
    if (begins || this.held.length >= LIMITS.footerRows) this.release();
    if (begins || this.held.length > 0) this.held.push(row);
    else this.take(row);
  }

  /** At the file's end. */
  finish(): void {
    this.dropFooter();
    if (this.footer === undefined || this.hasFooter) return;
    throw failure(
      "bad_file",
      `None of its last ${LIMITS.footerRows} rows begins with "${this.footer}", so it may be cut.`,
      "Replace it with a whole copy, or mend the step's `footer`.",
    );
  }

  private beginsFooter({ fields }: TextRow): boolean {
    return this.footer !== undefined && filledOf(fields)[0]?.trim().startsWith(this.footer) === true;
  }

  private take(row: TextRow): void {
    const { names } = this.header;
    this.hasFooter = false;
    // A sheet's rows have no number of fields to go by.
    if (row.cells === undefined && !this.header.hasWidthOf(row.fields)) {
      throw failure(
        "bad_file",
        `line ${row.line}: The row has ${plural(row.fields.length, "field")}, and the ${this.layout.line === 0 ? "first" : "header"} has ${names.length}: ${clip(row.fields.join(this.layout.separator), 120)}`,
        'The file may be cut, or a value may hold a separator without quotes. For totals under the data, set `footer`; for remarks among it, `comment`; for \\" inside quotes, `escape`.',
      );
    }
    if (
      row.cells !== undefined &&
      this.header.width > 1 &&
      row.line > this.lastLine + 1 &&
      filledOf(row.fields).length === 1 &&
      !isBlank(row.fields.slice(0, 1))
    )
      this.sink.remark({
        topic: "note",
        text: `line ${row.line}: A lone cell below a gap is loaded as a row. If it is a note, set \`footer\` or \`comment\`: ${shown(row)}`,
      });
    this.lastLine = row.line;
    this.sink.take(row);
  }

  /** Files that were joined end to end each bring their header, and their footer. But a page's last row may only begin like one. */
  private endPart(): void {
    const [first] = this.held;
    const rest =
      filledOf(first?.fields ?? [])[0]
        ?.trim()
        .slice(this.footer?.length) ?? "";
    if (first !== undefined && !/^:?$/.test(rest) && this.header.likenessOf(first.fields) !== "unlike") {
      if (/^\p{L}/u.test(rest)) this.release();
      else this.doubt([first], "where a footer would", "footer");
    }
    this.dropFooter();
  }

  /** What was held is data, since it is not at the end. */
  private release(): void {
    const [first] = this.held;
    if (first !== undefined && filledOf(first.fields)[0]?.trim().replace(/:$/, "") === this.footer) {
      const text = `line ${first.line}: It begins like the footer, and is loaded as a row since it is not at the end: ${shown(first)}`;
      this.sink.remark({ topic: "subtotal", text });
    }
    for (const row of this.held.splice(0)) {
      if (this.layout.line > 0 && this.header.kindOf(row.fields) === "other") throw secondHeader(row, this.layout.line);
      this.take(row);
    }
  }

  private dropFooter(): void {
    const [first, ...below] = this.held.splice(0);
    if (first === undefined) return;
    this.hasFooter = true;
    this.leftOut["footer line"] += 1 + below.length;
    const place = `below the footer on line ${first.line}`;
    // A footer of labels has its figures on the one line below it.
    const isSummary =
      below.length === 1 && filledOf(first.fields).length > 1 && !first.fields.some((field) => /\d/.test(field));
    const sure = isSummary ? undefined : below.find(({ fields }) => this.header.likenessOf(fields) === "sure");
    if (sure !== undefined)
      throw failure(
        "bad_file",
        `line ${sure.line}: A row stands ${place}: ${shown(sure)}`,
        "The file may be cut, or be two files in one. Mend it, or the step's `footer`.",
      );
    this.doubt(below, place, "footer");
  }

  private checkTitles(titles: readonly TextRow[]): void {
    const { header, layout } = this;
    this.leftOut.title = titles.length;
    const [last] = titles.slice(-1);
    // An earlier header with rows of its own: the writer gained a column, and began again.
    const earlier = titles.find(
      ({ fields }) => header.covers(fields) && filledOf(fields).length >= Math.min(2, header.width - 1),
    );
    const hasRows = (title: TextRow): boolean =>
      titles.some(
        (row) =>
          row.line > title.line &&
          row.fields.length >= filledOf(title.fields).length &&
          filledOf(row.fields).length <= filledOf(title.fields).length &&
          !header.covers(row.fields),
      );
    // One line of values under some labels, and then a gap, is how a statement names its account.
    const isCaption = earlier === titles.at(-2) && (last?.line ?? 0) < layout.line - 1;
    if (earlier !== undefined && hasRows(earlier) && !isCaption)
      throw secondHeader({ line: layout.line, fields: header.names }, earlier.line);
    // Labels and their values, as a bank puts above a statement, end in a colon or stand apart from the header.
    const likely = titles.filter(
      ({ fields }) => header.likenessOf(fields) === "likely" && !filledOf(fields)[0]?.endsWith(":"),
    );
    const isBlock = likely.length > 1 && likely.at(-1) === last && last?.line === layout.line - 1;
    const sure = titles.find(({ fields }) => header.likenessOf(fields) === "sure") ?? (isBlock ? likely[0] : undefined);
    const place = `above the header on line ${layout.line}`;
    if (sure !== undefined)
      throw failure(
        "bad_file",
        `line ${sure.line}: A row stands ${place}: ${shown(sure)}`,
        "Move the header to the top. If this is a title, give how it begins as `comment`.",
      );
    this.doubt(titles, place, "titles");
    const rival = titles.find(
      ({ fields }) =>
        header.kindOf(fields) !== undefined || filledOf(fields).filter((field) => header.covers([field])).length > 1,
    );
    if (rival !== undefined && rival !== last)
      this.sink.remark({
        topic: "titles",
        text: `line ${rival.line}: It looks like the header of another table, which is left out as it stands ${place}: ${shown(rival)}`,
      });
  }

  private doubt(rows: readonly TextRow[], place: string, topic: string): void {
    const alike = rows.filter(({ fields }) => this.header.likenessOf(fields) !== "unlike");
    const [first] = alike;
    if (first === undefined) return;
    const others = alike.length > 1 ? `, as ${alike.length === 2 ? "is 1 more" : `are ${alike.length - 1} more`}` : "";
    this.sink.remark({
      topic,
      text: `line ${first.line}: It could be a row, and is left out as it stands ${place}${others}: ${shown(first)}`,
    });
  }
}
