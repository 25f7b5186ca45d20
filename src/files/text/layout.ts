import type { Options } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { cached } from "../../collections.ts";
import { failure } from "../../errors.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { clip, plural } from "../../text.ts";
import { chunksOf } from "../bytes.ts";
import { LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { answersTo } from "./header.ts";

const SEPARATORS = [",", ";", "\t", "|"];

export interface Layout {
  readonly separator: string;
  /** The header's line, from 1, or 0 if there is none. */
  readonly line: number;
  readonly names: readonly string[];
  /** Nothing but a header of one line comes before the rows, so that DuckDB can read the file as it is. */
  readonly isPlain: boolean;
}

export function dialect(separator: string, trim: boolean): Options {
  return {
    delimiter: separator,
    record_delimiter: ["\r\n", "\n", "\r"],
    bom: true,
    relax_column_count: true,
    relax_quotes: true,
    trim,
  };
}

function fieldsOf(text: string, separator: string, line: number = 1): string[] {
  try {
    const [fields = []] = parseAll(text, { ...dialect(separator, true), from_line: line, to: 1 }) as string[][];
    return fields.map((field) => field.trim());
  } catch {
    return [];
  }
}

type Scorer = (names: readonly string[]) => number;

function best(layouts: Layout[], score: Scorer): Layout | undefined {
  return layouts
    .map((layout) => ({ layout, score: score(layout.names) }))
    .filter((each) => each.score > 0)
    .sort(
      (a, b) => b.score - a.score || a.layout.line - b.layout.line || b.layout.names.length - a.layout.names.length,
    )[0]?.layout;
}

async function beginningOf(file: Prepared): Promise<string> {
  for await (const chunk of chunksOf(file.path)) return chunk.toString("utf8").replace(/^\uFEFF/, "");
  return "";
}

/** Each of the first lines, as each separator would cut it. */
async function candidates(file: Prepared, separators: readonly string[]): Promise<Layout[]> {
  const text = await beginningOf(file);
  if (text.trim() === "")
    throw failure(
      "bad_file",
      "It is empty, with no header, so it may not be whole.",
      "A file with no rows still needs its header.",
    );
  const lines = text.split(/\r\n|\n|\r/, LIMITS.headerRows);
  return lines.flatMap((_, at) => {
    // A quoted name may go on over a few lines.
    const rest = lines.slice(at, at + 5).join("\n");
    return separators.map((separator) => ({
      separator,
      line: at + 1,
      names: fieldsOf(rest, separator),
      isPlain: false,
    }));
  });
}

/** Finds the separator and the header of each file: the row that names the most declared columns. */
export class LayoutFinder {
  private readonly byFirstLine = new Map<string, Layout | undefined>();
  private readonly columns: readonly DeclaredColumn[];
  private readonly separators: readonly string[];
  private readonly lacksHeader: boolean;

  constructor(reading: FileReading) {
    this.columns = reading.columns ?? [];
    this.separators = reading.separator === undefined ? SEPARATORS : [reading.separator];
    this.lacksHeader = reading.lacksHeader === true;
  }

  async find(file: Prepared): Promise<Layout> {
    if (this.lacksHeader) return this.byPosition(file);
    const firstLine = /^[^\r\n]*(?=[\r\n])/.exec(file.head)?.[0] ?? "";
    const usual = cached(this.byFirstLine, firstLine, () => this.asHeader(firstLine));
    if (usual !== undefined) return usual;
    const all = await candidates(file, this.separators);
    const found = best(all, this.score);
    if (found !== undefined)
      return { ...found, isPlain: found.line === 1 && !found.names.some((name) => name.includes("\n")) };
    throw failure(
      "bad_file",
      `None of its first ${LIMITS.headerRows} lines is a header that names a declared column. It begins: ${clip(firstLine || file.head, 120)}`,
      "Add its own names to the columns' `from`, name its `separator`, or set `header: false` if it has none.",
    );
  }

  /** With no columns declared, the header is the first row to be as full as the fullest. */
  async guess(file: Prepared): Promise<Layout | undefined> {
    if (this.lacksHeader) {
      const [widest] = await this.firstRows(file);
      return widest && { ...widest, names: widest.names.map((_, at) => `column_${at + 1}`) };
    }
    const all = await candidates(file, this.separators);
    return best(all, (names) => names.filter((name) => /\p{L}/u.test(name) && !/^\d{4}-\d\d/.test(name)).length);
  }

  /** The first row as each separator would cut it, the widest first. */
  private async firstRows(file: Prepared): Promise<Layout[]> {
    const text = (await beginningOf(file)).replace(/^\s*[\r\n]/, "");
    return (text.trim() === "" ? [] : this.separators)
      .map((separator) => ({ separator, line: 0, names: fieldsOf(text, separator), isPlain: true }))
      .sort((a, b) => b.names.length - a.names.length);
  }

  /** With no header, the separator is the one that cuts the first row into the declared columns. */
  private async byPosition(file: Prepared): Promise<Layout> {
    const names = this.columns.map(({ name }) => name);
    const least = this.columns.findLastIndex(({ optional }) => !optional) + 1;
    const rows = await this.firstRows(file);
    // A separator that cuts nothing would otherwise pass a row with too many fields for one long field.
    const fewest = names.length > 1 && (rows[0]?.names.length ?? 0) > 1 ? Math.max(2, least) : least;
    const [fit, rival] = rows.filter(
      (row) => row.names.length >= fewest && row.names.slice(names.length).join("") === "",
    );
    const width = Math.min(fit?.names.length ?? names.length, names.length);
    if (rows[0] !== undefined && fit === undefined)
      throw failure(
        "bad_file",
        `Its first row has ${plural(rows[0].names.length, "field")}, and \`columns\` declares ${names.length}.`,
        "With `header: false`, declare every field, in the file's order.",
      );
    if (width > 1 && (rival?.names.length ?? 0) >= width)
      throw failure(
        "bad_file",
        `Its separator could be "${fit?.separator}" or "${rival?.separator}".`,
        "Set `separator`.",
      );
    const separator = fit?.separator ?? ",";
    const layout = { separator, line: 0, names: names.slice(0, width), isPlain: true };
    return cached(this.byFirstLine, `${separator}${width}`, () => layout) ?? layout;
  }

  private readonly score: Scorer = (names) =>
    this.columns.filter((column) => names.some((name) => answersTo(column, name))).length;

  private asHeader(line: string): Layout | undefined {
    const layouts = this.separators.map((separator) => ({
      separator,
      line: 1,
      names: fieldsOf(line, separator),
      isPlain: true,
    }));
    const layout = best(layouts, this.score);
    if (layout === undefined || this.score(layout.names) < Math.min(2, this.columns.length)) return undefined;
    return this.columns.every((column) => column.optional || layout.names.some((name) => answersTo(column, name)))
      ? layout
      : undefined;
  }
}
