import { cached } from "../../collections.ts";
import { failure } from "../../errors.ts";
import { fieldColumnsOf } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { clip, plural } from "../../text.ts";
import { chunksOf } from "../bytes.ts";
import { LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { SEPARATORS } from "../spellings.ts";
import { sheetRows } from "../workbook/rows.ts";
import { CsvDialect } from "./dialect.ts";
import { ColumnMatcher } from "./header.ts";
import { Header } from "./likeness.ts";
import { filledOf, isBlank, type TextRow } from "./row.ts";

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
export interface Cut extends TextRow {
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

/** A file's first lines, each as every separator would cut it. A comment has no cuts. */
async function* firstLinesOf(file: Prepared, reading: FileReading): AsyncGenerator<Cut[]> {
  if (file.kind === "sheet") {
    for await (const { line, fields } of sheetRows(file.path, 0))
      yield isComment(fields.join(","), reading)
        ? []
        : [{ line, fields: fields.map((field) => field.trim()), separator: ",", offset: 0 }];
    return;
  }
  const lines = (await beginningOf(file)).split(/(?<=\n|\r(?!\n))/);
  let offset = 0;
  for (const [at, text] of lines.entries()) {
    // A quoted name may go on over a few lines.
    const rest = lines.slice(at, at + 5).join("");
    yield isComment(text, reading) ? [] : cutsOf(rest, reading).map((cut) => ({ ...cut, line: at + 1, offset }));
    offset += Buffer.byteLength(text);
  }
}

/** The first row of `text` by each separator, with the most fields first. */
function cutsOf(text: string, reading: FileReading): Pick<Cut, "separator" | "fields">[] {
  return (reading.separator === undefined ? SEPARATORS : [reading.separator])
    .map((separator) => ({ separator, fields: new CsvDialect(reading, separator).firstRowOf(text) }))
    .sort((a, b) => b.fields.length - a.fields.length);
}

/** The first `count` lines that hold anything. */
export async function filledLinesOf(file: Prepared, reading: FileReading, count: number): Promise<Cut[][]> {
  const lines: Cut[][] = [];
  for await (const cuts of firstLinesOf(file, reading)) {
    if (cuts.some(({ fields }) => !isBlank(fields))) lines.push(cuts);
    if (lines.length === count) break;
  }
  return lines;
}

/** Finds the separator and the header of each file: the row that names the most declared columns. */
export class LayoutFinder {
  readonly matcher: ColumnMatcher;
  private readonly byFirstLine = new Map<string, Layout | undefined>();
  private readonly reading: FileReading;
  private readonly columns: readonly DeclaredColumn[];

  constructor(reading: FileReading) {
    this.reading = reading;
    this.matcher = new ColumnMatcher(reading.columns ?? []);
    this.columns = fieldColumnsOf(reading);
  }

  async find(file: Prepared): Promise<Layout> {
    if (this.reading.lacksHeader) return this.byPosition(file);
    const firstLine = /^[^\r\n]*(?=[\r\n])/.exec(file.head)?.[0] ?? "";
    const found = cached(this.byFirstLine, firstLine, () => this.asHeader(firstLine)) ?? (await this.search(file));
    if (found !== undefined) return found;
    const [first] = (await filledLinesOf(file, this.reading, 1)).flat();
    if (first === undefined && file.head.trim() === "")
      throw failure(
        "bad_file",
        "It is empty, with no header, so it may not be whole.",
        "A file with no rows still needs its header.",
      );
    throw failure(
      "bad_file",
      `No header that names a declared column is in its first ${LIMITS.headerRows + 1} lines. It begins: ${clip(first?.fields.join(first.separator) || file.head, 120)}`,
      `Add its own names to the columns' \`from\`, name its \`${file.kind === "sheet" ? "sheet" : "separator"}\`, or set \`header: false\` if it has none.`,
    );
  }

  /** Whether a sheet that is not read may have rows of the same table as one that is. */
  async mayGoOnIn(other: Prepared, { header, line }: Layout): Promise<boolean> {
    const lines = (await filledLinesOf(other, this.reading, 5)).flat();
    const first = lines.find(({ fields }) => filledOf(fields).length > 1) ?? lines[0];
    if (first === undefined) return false;
    const own = await this.search(other);
    const namedBy = ({ names }: Header): number => this.matcher.among(names).size;
    // One with fewer columns, and not all that a row needs, is a summary.
    const isSummary =
      own !== undefined &&
      own.header.width < header.width &&
      this.columns.some((column) => !column.optional && !this.matcher.among(own.header.names).has(column));
    if (line > 0 && own !== undefined && !isSummary && namedBy(own.header) * 2 > namedBy(header)) return true;
    // Its header may have other names, above rows that are just like these.
    const isAlike = ({ fields }: Cut): boolean => {
      const fits = header.fitsOf(fields);
      return filledOf(fields).length === header.width && fits.length === header.typed.size && !fits.includes(false);
    };
    if (header.width > 2 && lines.some(isAlike)) return true;
    return (line === 0 || header.typed.size > 0) && header.couldBeRow(first.fields);
  }

  layoutAt({ separator, line, offset, fields }: Cut): Layout {
    const header = new Header(fields, this.matcher, this.reading);
    const isPlain = line <= 1 && !fields.some((name) => /[\r\n]/.test(name));
    return { separator, line, offset, header, titles: [], comments: 0, isPlain };
  }

  private async search(file: Prepared): Promise<Layout | undefined> {
    const seen: Cut[] = [];
    let best: { cut: Cut; named: number; comments: number } | undefined;
    let [rows, comments] = [0, 0];
    for await (const cuts of firstLinesOf(file, this.reading)) {
      for (const cut of cuts) {
        const named = this.matcher.among(cut.fields).size;
        if (named > (best?.named ?? 0)) best = { cut, named, comments };
      }
      seen.push(...cuts);
      if (cuts.length === 0) comments++;
      else if (best?.named === this.columns.length || rows++ === LIMITS.headerRows) break;
    }
    if (best === undefined) return undefined;
    const { cut } = best;
    const titles = seen.filter(({ separator, line }) => separator === cut.separator && line < cut.line);
    return { ...this.layoutAt(cut), titles, comments: best.comments };
  }

  /** With no header, the separator is the one that cuts the first row into the declared columns. */
  private async byPosition(file: Prepared): Promise<Layout> {
    const names = this.columns.map(({ name }) => name);
    const least = this.columns.findLastIndex(({ optional }) => !optional) + 1;
    const [rows = []] = await filledLinesOf(file, this.reading, 1);
    if (names.length > 1 && rows.some(({ fields }) => this.matcher.among(fields).size === names.length))
      throw failure("bad_file", "Its first row has the columns' own names.", "Leave out `header: false`.");
    if (file.kind === "sheet") return this.layoutAt({ separator: ",", line: 0, offset: 0, fields: names });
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
      this.layoutAt({ separator, line: 0, offset: 0, fields: names.slice(0, width) }),
    ) as Layout;
  }

  /** The usual case: the first line names every column that a file must have. */
  private asHeader(line: string): Layout | undefined {
    const [best] = cutsOf(line, this.reading)
      .map((cut) => ({ ...cut, found: this.matcher.among(cut.fields) }))
      .sort((a, b) => b.found.size - a.found.size);
    if (best === undefined || best.found.size < Math.min(2, this.columns.length)) return undefined;
    if (!this.columns.every((column) => column.optional || best.found.has(column))) return undefined;
    return this.layoutAt({ ...best, line: 1, offset: 0 });
  }
}
