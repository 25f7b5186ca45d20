import { failure } from "../../errors.ts";
import { formatBytes, LIMITS } from "../limits.ts";
import { parseJson } from "./json-values.ts";

/** A whole document, less its rows. */
export interface JsonDocument {
  /** Absent where the document is itself a row. */
  readonly envelope: unknown;
  /** Whether it had an array at `rowsPath`. */
  readonly hasRows: boolean;
  readonly line: number;
}

/**
 * Cuts JSON of any size into the text of its rows, holding one row at a time. The rows are the items of the array
 * at `rowsPath`. With no path they are the items of a top-level array, or the top-level objects, as in JSON Lines.
 */
export class JsonSplitter {
  documents = 0;
  private readonly rowsPath: string | undefined;
  private readonly take: (text: string, line: number) => void;
  private readonly onDocument: (document: JsonDocument) => void;
  /** For each container that is open outside the rows, its current key or index. */
  private readonly keys: (string | number)[] = [];
  private depth = 0;
  /** The depth inside the array of rows, while that is open; 0 inside a top-level row. */
  private rowsDepth: number | undefined;
  private rowsSeen = false;
  private afterComma = false;
  private inString = false;
  private escaped = false;
  private outer = "";
  private row = "";
  private line = 1;
  private rowLine = 1;
  private documentLine = 1;

  constructor(
    rowsPath: string | undefined,
    take: (text: string, line: number) => void,
    onDocument: (document: JsonDocument) => void,
  ) {
    this.onDocument = onDocument;
    this.rowsPath = rowsPath;
    this.take = take;
  }

  push(chunk: string): void {
    let from = 0;
    const gather = (to: number): void => {
      if (this.rowsDepth === undefined) this.outer += chunk.slice(from, to);
      else this.row += chunk.slice(from, to);
      from = to;
    };
    for (let at = 0; at < chunk.length; at++) {
      const char = chunk[at] as string;
      if (char === "\n") this.line++;
      if (this.inString) {
        this.inString = this.escaped || char !== '"';
        this.escaped = !this.escaped && char === "\\";
      } else if (this.depth === 0 && char !== "{" && char !== "[") {
        if (char.trim() !== "") throw this.fault(`"${char}" stands where an object or an array should begin`);
        from = at + 1;
      } else if (char === '"') this.inString = true;
      else if (char === "{" || char === "[") {
        const isRows = this.open(char);
        if (isRows && char === "[") gather(at + 1);
        if (isRows) this.beginRows(char === "[" ? this.depth : 0);
      } else if (this.depth === this.rowsDepth && (char === "," || char === "]")) {
        gather(at);
        this.endRow(char === ",");
        if (char === ",") from = at + 1;
        else this.close(() => gather(at + 1));
      } else if (char === "}" || char === "]") this.close(() => gather(at + 1));
      else if (this.rowsDepth === undefined && (char === ":" || char === ",")) {
        gather(at);
        this.advance(char);
      }
    }
    gather(chunk.length);
    if (Math.max(this.row.length, this.outer.length) > LIMITS.rowBytes) {
      throw failure(
        "limit",
        `line ${this.rowLine}: One row is longer than ${formatBytes(LIMITS.rowBytes)}.`,
        "If the rows are in an array inside it, name that in `rowsPath`.",
      );
    }
  }

  end(): void {
    if (this.depth > 0) throw this.fault("It ends in the middle of a value, so it is cut");
  }

  /** Says whether this bracket begins rows. */
  private open(bracket: string): boolean {
    if (++this.depth > LIMITS.jsonDepth)
      throw failure("limit", `line ${this.line}: It is nested more than ${LIMITS.jsonDepth} deep.`);
    if (this.depth === 1) this.documentLine = this.line;
    if (this.rowsDepth !== undefined) return false;
    const isRows =
      this.rowsPath === undefined ? this.depth === 1 : bracket === "[" && this.keys.join(".") === this.rowsPath;
    this.keys.push(bracket === "[" ? 0 : "");
    return isRows;
  }

  private beginRows(depth: number): void {
    this.rowsDepth = depth;
    this.rowsSeen = true;
    this.afterComma = false;
    this.rowLine = this.line;
  }

  private advance(separator: string): void {
    const last = this.keys.length - 1;
    const key = this.keys[last];
    if (typeof key === "number") this.keys[last] = key + 1;
    else if (separator === ":") {
      const literal = /[{,]\s*("(?:[^"\\]|\\.)*")\s*$/.exec(this.outer.slice(-1024))?.[1];
      this.keys[last] = literal === undefined ? "" : String(parseJson(literal, this.line).value);
    }
  }

  private endRow(hasNext: boolean): void {
    const text = this.row.trimStart();
    const skipped = this.row.slice(0, this.row.length - text.length);
    if (text !== "") this.take(text.trimEnd(), this.rowLine + skipped.split("\n").length - 1);
    else if (hasNext || this.afterComma) throw this.fault("A comma has no value beside it");
    this.row = "";
    this.rowLine = this.line;
    this.afterComma = hasNext;
    if (!hasNext) this.rowsDepth = undefined;
  }

  private close(gather: () => void): void {
    if (this.depth === this.rowsDepth) throw this.fault("A bracket closes what was never opened");
    this.depth--;
    if (this.rowsDepth === undefined) this.keys.pop();
    if (this.depth > 0) return;
    gather();
    const isRow = this.rowsDepth === 0;
    if (isRow) {
      this.keys.pop();
      this.endRow(false);
    }
    const envelope = isRow ? undefined : parseJson(this.outer, this.documentLine).value;
    this.onDocument({ envelope, hasRows: this.rowsSeen, line: this.documentLine });
    this.documents++;
    this.outer = "";
    this.rowsSeen = false;
  }

  private fault(reason: string): Error {
    return failure(
      "bad_file",
      `line ${this.line}: This is not whole JSON. ${reason}.`,
      "Replace it with a whole, valid copy.",
    );
  }
}
