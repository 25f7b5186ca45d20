import { cached } from "../../collections.ts";
import { failure } from "../../errors.ts";
import { fieldColumnsOf } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { clip, plural } from "../../text.ts";
import { chunksOf } from "../bytes.ts";
import { LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { sheetRows } from "../workbook/rows.ts";
import { Dialect } from "./dialect.ts";
import { ColumnMatcher } from "./header.ts";
import { Header, isBlank } from "./likeness.ts";
import type { TextRow } from "./row.ts";

const SEPARATORS = [",", ";", "\t", "|"];

export interface Layout {
  readonly separator: string;
  /** The header's line, from 1, or 0 if there is none. */
  readonly line: number;
  /** How many bytes come before that line. */
  readonly offset: number;
  readonly header: Header;
  /** The lines above the header, but for comments. */
  readonly titles: readonly TextRow[];
  readonly comments: number;
  /** Nothing but a header of one line comes before the rows, so that DuckDB can read the file as it is. */
  readonly isPlain: boolean;
}

/** One of a file's first lines, as one separator cuts it. */
interface Cut extends TextRow {
  readonly separator: string;
  readonly offset: number;
}

export function isComment(text: string | undefined, { comment }: FileReading): boolean {
  return comment !== undefined && text?.trimStart().startsWith(comment) === true;
}

async function beginningOf(file: Prepared): Promise<string> {
  for await (const chunk of chunksOf(file.path)) return chunk.toString("utf8");
  return "";
}

/** Finds the separator and the header of each file: the row that names the most declared columns. */
export class LayoutFinder {
  readonly matcher: ColumnMatcher;
  private readonly byFirstLine = new Map<string, Layout | undefined>();
  private readonly reading: FileReading;
  private readonly columns: readonly DeclaredColumn[];
  private readonly dialects: readonly Dialect[];

  constructor(reading: FileReading) {
    this.reading = reading;
    this.matcher = new ColumnMatcher(reading.columns ?? []);
    this.columns = fieldColumnsOf(reading);
    this.dialects = (reading.separator === undefined ? SEPARATORS : [reading.separator]).map(
      (each) => new Dialect(reading, each),
    );
  }

  async find(file: Prepared): Promise<Layout> {
    if (this.reading.lacksHeader) return this.byPosition(file);
    const firstLine = /^[^\r\n]*(?=[\r\n])/.exec(file.head)?.[0] ?? "";
    const usual = cached(this.byFirstLine, firstLine, () => this.asHeader(firstLine));
    if (usual !== undefined) return usual;
    const found = await this.bestHeader(file, (names) => this.matcher.among(names).size, this.columns.length);
    if (found !== undefined) return found;
    const [first] = (await this.firstCuts(file, 1)).flat();
    throw failure(
      "bad_file",
      `None of its first ${LIMITS.headerRows} lines is a header that names a declared column. It begins: ${clip(first?.fields.join(first.separator) || file.head, 120)}`,
      `Add its own names to the columns' \`from\`, name its \`${file.kind === "sheet" ? "sheet" : "separator"}\`, or set \`header: false\` if it has none.`,
    );
  }

  /** With no columns declared, the header is the first row to be as full as the fullest. */
  async guess(file: Prepared): Promise<Layout | undefined> {
    if (!this.reading.lacksHeader)
      return this.bestHeader(
        file,
        (names) => names.filter((name) => /\p{L}/u.test(name) && !/^\d{4}-\d\d|"/.test(name)).length,
      );
    const lines = await this.firstCuts(file, 5);
    // A decimal comma cuts a line too, but not each line alike, and not round its quotes.
    const fitness = ({ separator, fields }: Cut): number =>
      lines
        .flat()
        .every(
          (cut) =>
            cut.separator !== separator ||
            (cut.fields.length === fields.length && !cut.fields.some((field) => /^"|;"/.test(field))),
        )
        ? fields.length * (separator === "," || fields.length === 1 ? 1 : 1000)
        : 0;
    const [best] = (lines[0] ?? []).toSorted((a, b) => fitness(b) - fitness(a) || b.fields.length - a.fields.length);
    return (
      best &&
      this.headless(
        best.separator,
        best.fields.map((_, at) => `column_${at + 1}`),
      )
    );
  }

  /** The first lines, each as every separator would cut it. A comment has no cuts. */
  private async *linesOf(file: Prepared): AsyncGenerator<Cut[]> {
    if (file.kind === "sheet") {
      for await (const row of sheetRows(file.path, 0))
        yield isComment(row.fields[0], this.reading)
          ? []
          : [{ line: row.line, fields: row.fields.map((field) => field.trim()), separator: ",", offset: 0 }];
      return;
    }
    const lines = (await beginningOf(file)).split(/(?<=\n|\r(?!\n))/);
    let offset = 0;
    for (const [at, text] of lines.entries()) {
      // A quoted name may go on over a few lines.
      const rest = lines.slice(at, at + 5).join("");
      yield isComment(text, this.reading)
        ? []
        : this.dialects.map((dialect) => ({
            line: at + 1,
            fields: dialect.firstRowOf(rest),
            separator: dialect.separator,
            offset,
          }));
      offset += Buffer.byteLength(text);
    }
  }

  /** The first `count` lines that hold anything. */
  private async firstCuts(file: Prepared, count: number): Promise<Cut[][]> {
    const lines: Cut[][] = [];
    for await (const cuts of this.linesOf(file)) {
      if (cuts.some(({ fields }) => !isBlank(fields))) lines.push(cuts);
      if (lines.length === count) break;
    }
    return lines;
  }

  private async bestHeader(
    file: Prepared,
    score: (names: readonly string[]) => number,
    highest?: number,
  ): Promise<Layout | undefined> {
    const seen: Cut[] = [];
    let best: Cut | undefined;
    let [bestScore, count, comments, commentsAbove] = [0, 0, 0, 0];
    for await (const cuts of this.linesOf(file)) {
      for (const cut of cuts.toSorted((a, b) => b.fields.length - a.fields.length)) {
        const own = score(cut.fields);
        if (own > bestScore) [best, bestScore, commentsAbove] = [cut, own, comments];
      }
      if (cuts.length === 0) comments++;
      seen.push(...cuts);
      if (bestScore === highest || ++count - comments === LIMITS.headerRows) break;
    }
    if (
      count < LIMITS.headerRows &&
      seen.every(
        ({ fields }) => (fields.length === 1 && isBlank(fields)) || (fields.length === 0 && file.head.trim() === ""),
      )
    )
      throw failure(
        "bad_file",
        "It is empty, with no header, so it may not be whole.",
        "A file with no rows still needs its header.",
      );
    if (best === undefined) return undefined;
    const { separator, line, offset, fields } = best;
    const header = new Header(fields, this.matcher, this.reading);
    const titles = seen.filter((cut) => cut.separator === separator && cut.line < line);
    return {
      separator,
      line,
      offset,
      header,
      titles,
      comments: commentsAbove,
      isPlain: line === 1 && !fields.some((name) => /[\r\n]/.test(name)),
    };
  }

  private headless(separator: string, names: readonly string[]): Layout {
    return {
      separator,
      line: 0,
      offset: 0,
      header: new Header(names, this.matcher, this.reading),
      titles: [],
      comments: 0,
      isPlain: true,
    };
  }

  /** With no header, the separator is the one that cuts the first row into the declared columns. */
  private async byPosition(file: Prepared): Promise<Layout> {
    const names = this.columns.map(({ name }) => name);
    if (file.kind === "sheet") return this.headless(",", names);
    const least = this.columns.findLastIndex(({ optional }) => !optional) + 1;
    const rows = ((await this.firstCuts(file, 1))[0] ?? []).toSorted((a, b) => b.fields.length - a.fields.length);
    // A separator that cuts nothing would otherwise pass a row with too many fields for one long field.
    const fewest = names.length > 1 && (rows[0]?.fields.length ?? 0) > 1 ? Math.max(2, least) : least;
    const [fit, rival] = rows.filter(({ fields }) => fields.length >= fewest && isBlank(fields.slice(names.length)));
    const width = Math.min(fit?.fields.length ?? names.length, names.length);
    if (rows[0] !== undefined && fit === undefined)
      throw failure(
        "bad_file",
        `Its first row has ${plural(rows[0].fields.length, "field")}, and \`columns\` declares ${names.length}.`,
        "With `header: false`, declare every field, in the file's order.",
      );
    if (width > 1 && (rival?.fields.length ?? 0) >= width)
      throw failure(
        "bad_file",
        `Its separator could be "${fit?.separator}" or "${rival?.separator}".`,
        "Set `separator`.",
      );
    const separator = fit?.separator ?? ",";
    return cached(this.byFirstLine, `${separator}${width}`, () =>
      this.headless(separator, names.slice(0, width)),
    ) as Layout;
  }

  /** The usual case: the first line names every column that a file must have. */
  private asHeader(line: string): Layout | undefined {
    const [best] = this.dialects
      .map((dialect) => ({ separator: dialect.separator, names: dialect.firstRowOf(line) }))
      .map((cut) => ({ ...cut, found: this.matcher.among(cut.names) }))
      .sort((a, b) => b.found.size - a.found.size || b.names.length - a.names.length);
    if (best === undefined || best.found.size < Math.min(2, this.columns.length)) return undefined;
    if (!this.columns.every((column) => column.optional || best.found.has(column))) return undefined;
    return { ...this.headless(best.separator, best.names), line: 1 };
  }
}
