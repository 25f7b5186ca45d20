// Turns a sheet's XML into a file with one line of JSON for each row that holds anything.

import { appendFileSync, writeFileSync } from "node:fs";
import { failure } from "../../errors.ts";
import type { GrowthLimit } from "../bytes.ts";
import { formatBytes, LIMITS } from "../limits.ts";
import type { Member } from "../zip.ts";
import { type Calendar, dateCell, type NumberStyle, numberCell, type SheetCell } from "./cells.ts";
import { type Attributes, RichText, unescapeCodes, visitXml } from "./xml.ts";

export interface SheetContext extends Calendar {
  readonly styles: readonly NumberStyle[];
  readonly texts: readonly string[];
  /** Its writer worked out no formula, and asks whoever opens it to. Such writers put 0 for each result. */
  readonly isUncalculated: boolean;
  readonly limit: GrowthLimit;
  readonly signal: AbortSignal | undefined;
}

/** A row's number, then each cell that is not empty with its column's index. */
export type StoredRow = [line: number, ...cells: [number, SheetCell][]];

const UNSAVED: SheetCell = { text: "=", is: "unsaved formula" };
const MOST_COLUMNS = 16_384;
const FLUSH_LENGTH = 1_000_000;

/** "AB12" is in column 27, counting from 0. */
function columnOf(reference: string): number {
  return (
    [...reference.replace(/[^a-z]/gi, "").toUpperCase()].reduce(
      (index, letter) => index * 26 + letter.charCodeAt(0) - 64,
      0,
    ) - 1
  );
}

/** Whether a formula is one such as `SUM(B2:B9)`, in column B. */
function sumsColumn(formula: string, column: number): boolean {
  const [, from = "", to] =
    /^(?:SUM|AVERAGE|SUBTOTAL)\((?:\d+,)?([A-Z]+)\d+:([A-Z]+)\d+\)$/.exec(formula.replaceAll("$", "")) ?? [];
  // A table's own row of totals names its column.
  return /^SUBTOTAL\(1\d\d,\w*\[[^\]]+\]\)$/.test(formula) || (from === to && columnOf(from) === column);
}

function cellOf(
  { t: type, s: style }: Attributes,
  stored: string | undefined,
  hasFormula: boolean,
  context: SheetContext,
): SheetCell | undefined {
  if (stored === undefined || (stored.trim() === "" && type !== "str" && type !== "inlineStr"))
    return hasFormula ? UNSAVED : undefined;
  if (hasFormula && context.isUncalculated && stored.trim() === "0") return UNSAVED;
  if (type === "s") {
    const text = context.texts[Number(stored)];
    if (text === undefined) throw new Error(`a cell names text ${stored}, which is not there`);
    return { text };
  }
  if (type === "b") return { text: ["1", "true"].includes(stored) ? "TRUE" : "FALSE" };
  if (type === "d") return /^\d{4}-/.test(stored) ? dateCell(stored) : { text: stored };
  if (type === "str") return { text: unescapeCodes(stored) };
  if (type === "e") return { text: stored, is: "error" };
  if (type === "inlineStr") return { text: stored };
  return numberCell(stored.trim(), context.styles[Number(style ?? 0)] ?? "number", context);
}

/** Cells that are merged into one. Only the first has the value. */
export interface Merge {
  readonly range: string;
  readonly column: number;
  readonly lastColumn: number;
  readonly top: number;
  readonly bottom: number;
}

function mergeOf(range: string = ""): Merge {
  const [, left = "", top, right = "", bottom] = /^([A-Z]+)(\d+):([A-Z]+)(\d+)$/i.exec(range) ?? [];
  return { range, column: columnOf(left), lastColumn: columnOf(right), top: Number(top), bottom: Number(bottom) };
}

/** With `most`, it stops after about that many rows. Gives how many it wrote. */
export async function writeSheet(
  part: Member,
  context: SheetContext,
  to: string,
  most: number = Number.POSITIVE_INFINITY,
): Promise<{ rows: number; merges: Merge[] }> {
  const { limit, signal } = context;
  const inline = new RichText();
  let row: StoredRow = [0];
  let column = -1;
  const merges: Merge[] = [];
  let cell: Attributes = {};
  let stored: string | undefined;
  let formula: string | undefined;
  let inside: "v" | "f" | undefined;
  let [pending, rowLength, rows] = ["", 0, 0];

  const open = (tag: string, attributes: Attributes): void => {
    if (tag === "c") {
      column = attributes.r === undefined ? column + 1 : columnOf(attributes.r);
      [cell, stored, formula] = [attributes, undefined, undefined];
    } else if (tag === "v") [inside, stored] = [tag, ""];
    else if (tag === "row") [row, column, rowLength] = [[Number(attributes.r) || row[0] + 1], -1, 0];
    else if (tag === "f") [inside, formula] = [tag, ""];
    else if (tag === "mergeCell") merges.push(mergeOf(attributes.ref));
    else inline.turn(tag, true);
  };
  const endCell = (): void => {
    const found = cellOf(cell, stored, formula !== undefined, context);
    if (found === undefined || found.text === "") return;
    if (!(column >= 0 && column < MOST_COLUMNS)) throw new Error(`there is no cell ${cell.r}`);
    rowLength += found.text.length;
    if (rowLength > LIMITS.rowBytes)
      throw failure("limit", `line ${row[0]}: The row is longer than ${formatBytes(LIMITS.rowBytes)}.`);
    // Many cells can name one long text, so the sheet's own size does not bound this.
    if (cell.t === "s") limit.spend(found.text.length);
    row.push([column, formula && sumsColumn(formula, column) ? { ...found, sumsColumn: true } : found]);
  };
  const endRow = (): void => {
    if (row.length === 1) return;
    rows++;
    pending += `${JSON.stringify(row)}\n`;
    if (pending.length < FLUSH_LENGTH) return;
    appendFileSync(to, pending);
    pending = "";
  };
  const close = (tag: string): void => {
    if (tag === inside) inside = undefined;
    else if (tag === "c") endCell();
    else if (tag === "row") endRow();
    else if (tag === "is") stored = inline.take();
    else inline.turn(tag, false);
  };
  const text = (chunk: string): void => {
    if (inside === "v") stored += chunk;
    else if (inside === "f") formula += chunk;
    else inline.add(chunk);
  };
  writeFileSync(to, "");
  await visitXml(part, { open, close, text, isDone: () => rows >= most }, signal);
  appendFileSync(to, pending);
  return { rows, merges };
}
