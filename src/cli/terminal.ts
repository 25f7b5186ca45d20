import { stripVTControlCharacters } from "node:util";
import type { State } from "../plan/own-state.ts";

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 };
export type Colour = keyof typeof CODES;

export const STATE_LOOKS: Record<State, { readonly mark: string; readonly colour: Colour }> = {
  done: { mark: "■", colour: "green" },
  pending: { mark: "·", colour: "dim" },
  waiting: { mark: "w", colour: "cyan" },
  running: { mark: "▶", colour: "blue" },
  missing: { mark: "?", colour: "red" },
  failed: { mark: "✗", colour: "red" },
  blocked: { mark: "b", colour: "yellow" },
  stale: { mark: "~", colour: "yellow" },
  outdated: { mark: "o", colour: "magenta" },
  skipped: { mark: "-", colour: "dim" },
  expired: { mark: "x", colour: "dim" },
};

/** Text from files and servers must not be able to drive the terminal. */
export function printable(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]/gu, "\ufffd");
}

/** Where a command's words go. */
export class Terminal {
  readonly isInteractive: boolean;
  private readonly stream: NodeJS.WriteStream;
  private readonly write: (text: string) => boolean;
  private readonly hasColour: boolean;

  constructor(stream: NodeJS.WriteStream) {
    this.stream = stream;
    this.write = stream.write.bind(stream);
    this.isInteractive = stream.isTTY === true && process.env.TERM !== "dumb";
    this.hasColour = this.isInteractive && !process.env.NO_COLOR;
  }

  get width(): number {
    return this.stream.columns || 100;
  }

  warn(text: string): void {
    this.line(`${this.paint("yellow", "warning:")} ${text}`);
  }

  paint(colour: Colour, text: string): string {
    return this.hasColour ? `\u001b[${CODES[colour]}m${text}\u001b[0m` : text;
  }

  raw(text: string): void {
    this.write(text);
  }

  line(text: string = ""): void {
    this.write(`${text}\n`);
  }

  /** Columns line up, and those in `numeric` to the right. The first row is the heading. */
  table(
    rows: readonly (readonly string[])[],
    numeric: (column: number) => boolean,
    colourOf?: (row: number, column: number) => Colour | undefined,
  ): void {
    const widths = (rows[0] ?? []).map((_, column) =>
      rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
    );
    for (const [at, row] of rows.entries()) {
      const cells = row.map((cell, column) => {
        const width = widths[column] ?? 0;
        const padded = numeric(column) ? cell.padStart(width) : column === row.length - 1 ? cell : cell.padEnd(width);
        const colour = at === 0 ? "bold" : colourOf?.(at - 1, column);
        return colour === undefined ? padded : this.paint(colour, padded);
      });
      this.line(cells.join("  "));
    }
  }

  /** Resolves once all that was written has left the process. */
  flushed(): Promise<void> {
    return new Promise((resolve) => (this.write as NodeJS.WriteStream["write"])("", () => resolve()));
  }
}

/** A word that a shell will take as it is. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
