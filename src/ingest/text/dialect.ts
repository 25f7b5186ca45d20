import type { Options } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import type { FileReading } from "../../project/step.ts";

/** How one CSV file is written. */
export class CsvDialect {
  readonly separator: string;
  readonly quote: string | false;
  private readonly reading: FileReading;
  /** The characters that `escape` makes plain. Before any other it stands for itself, as in `C:\temp` and `\N`. */
  private readonly escapable: readonly string[];
  private readonly escaped: RegExp | undefined;

  constructor(reading: FileReading, separator: string) {
    this.reading = reading;
    this.separator = separator;
    this.quote = reading.quote ?? '"';
    const { escape: mark } = reading;
    this.escapable =
      mark === undefined ? [] : [mark, separator, "\r\n", "\n", "\r", ...(this.quote ? [this.quote] : [])];
    const literal = (text: string): string => text.replace(/[^\w\s]/g, "\\$&");
    this.escaped =
      mark === undefined ? undefined : new RegExp(`${literal(mark)}(${this.escapable.map(literal).join("|")})`, "g");
  }

  options(trim: boolean): Options {
    return {
      delimiter: this.separator,
      record_delimiter: ["\r\n", "\n", "\r"],
      quote: this.quote,
      escape: this.quote,
      comment: this.reading.comment,
      comment_no_infix: true,
      bom: true,
      relax_column_count: true,
      relax_quotes: true,
      trim,
    };
  }

  /** Hides escaped characters behind a NUL, which no text file holds. The parser's own `escape` works only inside quotes, and drops itself before any letter. */
  mask(text: string): string {
    return this.escaped === undefined
      ? text
      : text.replace(this.escaped, (_, plain) => `\0${String.fromCharCode(1 + this.escapable.indexOf(plain))}`);
  }

  unmask(fields: string[]): string[] {
    if (this.escaped === undefined) return fields;
    return fields.map((field) => field.replace(/\0(.)/gs, (_, code) => this.escapable[code.charCodeAt(0) - 1] ?? ""));
  }

  /** The first row of `text`, or nothing if it does not parse. */
  firstRowOf(text: string): string[] {
    try {
      const [fields = []] = parseAll(this.mask(text), { ...this.options(true), to: 1 }) as string[][];
      return this.unmask(fields).map((field) => field.trim());
    } catch {
      return [];
    }
  }
}
