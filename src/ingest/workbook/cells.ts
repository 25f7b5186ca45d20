// A workbook stores dates and times as numbers. Only a cell's format tells them apart.

import { isNumeric, isTime } from "../../project/columns.ts";
import type { DeclaredColumn } from "../../project/step.ts";
import { DAY_MS } from "../../time/interval.ts";
import { EXCEL_SERIAL } from "../spellings.ts";
import { hasPadding, padded } from "./padding.ts";

export interface SheetCell {
  /** What a text column gets. */
  readonly text: string;
  /** A number or a date that the workbook stores as one, so that its spelling is beyond doubt. The others have no value. */
  readonly is?: "number" | "date" | "error" | "unsaved formula";
  /** For a number whose format pads it: the same without that. */
  readonly plain?: string | undefined;
  /** For a number: the same with every digit, where that differs. */
  readonly exact?: string | undefined;
  /** A format that pads it in a way that `text` does not show. */
  readonly format?: string | undefined;
  /** Its formula sums up cells of its own column. */
  readonly sumsColumn?: true | undefined;
  /** For a number in a workbook that counts days from 1904. */
  readonly from1904?: true | undefined;
}

export type NumberStyle = "number" | "date" | "clock" | "elapsed" | { readonly padding: string };

/** ECMA-376's built-in formats, with those of its East Asian and Thai locales. */
function builtInStyle(id: number): NumberStyle {
  const within = (...ranges: [number, number][]): boolean => ranges.some(([from, to]) => id >= from && id <= to);
  if (id === 46 || id === 79) return "elapsed";
  if (within([18, 21], [32, 33], [45, 47], [75, 76], [78, 80])) return "clock";
  return within([14, 22], [27, 36], [50, 58], [71, 81]) ? "date" : "number";
}

export function styleOf(id: number, code: string | undefined): NumberStyle {
  if (code === undefined) return builtInStyle(id);
  const bare = code.replace(/"[^"]*"|[\\_*]./g, "");
  if (/\[(h+|m+|s+)\]/i.test(bare)) return "elapsed";
  const letters = bare.replace(/\[[^\]]*\]|general|AM\/PM/gi, "");
  if (/[dy]/i.test(letters)) return "date";
  if (/[hsm]/i.test(letters)) return /[hs]/i.test(letters) ? "clock" : "date";
  return hasPadding(code) ? { padding: code } : "number";
}

const SHOWN_DIGITS = 15;
const DAYS_TO_1904 = 1462;
/** Below this, a number that is shown as a time of day is a duration, and no day in 1900. */
const MOST_CLOCK_DAYS = 366;
const LAST_DAY = 2_958_465;

function clockOf(ms: number): string {
  const rest = new Date(Math.abs(ms)).toISOString().slice(13, 23).replace(".000", "");
  return `${ms < 0 ? "-" : ""}${String(Math.floor(Math.abs(ms) / 3_600_000)).padStart(2, "0")}${rest}`;
}

/** Takes off what binary fractions leave, as in 0.30000000000000004. A number that really has 16 digits keeps them. */
function withoutNoise(exact: string): string {
  const shown = Number(exact).toPrecision(SHOWN_DIGITS);
  return /\.\d{6}/.test(exact) && /00(e|$)/.test(shown) ? String(Number(shown)) : exact;
}

export function dateCell(given: string): SheetCell {
  const [, whole, fraction] = /^(.*T\d\d:\d\d:\d\d)(\.\d{7,})Z?$/.exec(given) ?? [];
  // That many digits come from a binary fraction of a day: 08:00 is written as a hair less.
  const ms = Date.parse(`${whole}Z`) + Math.round(Number(fraction) * 1000);
  const iso = Number.isNaN(ms) ? given : new Date(ms).toISOString();
  return {
    text: iso
      .replace(/Z$/, "")
      .replace(/\.0+$/, "")
      .replace(/T00:00:00$/, "")
      .replace("T", " "),
    is: "date",
  };
}

/** How a workbook counts days. */
export interface Calendar {
  readonly from1904: boolean;
  /** Excel counts a 29 February 1900, which never was. LibreOffice does not. */
  readonly hasFalseLeapDay: boolean;
}

export function numberCell(stored: string, style: NumberStyle, { from1904, hasFalseLeapDay }: Calendar): SheetCell {
  const value = Number(stored);
  if (!Number.isFinite(value)) return { text: stored };
  if (style !== "number" && typeof style === "string" && Math.abs(value) <= LAST_DAY) {
    // To the millisecond, which is all that a spreadsheet keeps: 08:00 is stored as a hair less.
    const ms = Math.round(value * DAY_MS);
    if (style === "elapsed" || (style === "clock" && Math.abs(value) < MOST_CLOCK_DAYS)) return { text: clockOf(ms) };
    const isEarly = hasFalseLeapDay && value >= 1 && value < 60;
    const epochMs = from1904 ? Date.UTC(1904, 0, 1) : Date.UTC(1899, 11, isEarly ? 31 : 30);
    return dateCell(new Date(epochMs + ms).toISOString());
  }
  const exact = /^-?\d+$/.test(stored) ? stored : String(value);
  const plain = withoutNoise(exact);
  const cell: SheetCell = {
    text: plain,
    is: "number",
    exact: plain === exact ? undefined : exact,
    from1904: from1904 || undefined,
  };
  if (typeof style === "string" || !/^-?\d+$/.test(plain)) return cell;
  const text = padded(plain, style.padding);
  return text === undefined ? { ...cell, format: style.padding } : { ...cell, text, plain };
}

/** A cell's number or date, if the column is of that kind. It then needs no guess at its spelling. */
export function nativeOf(cell: SheetCell | undefined, column: DeclaredColumn): string | undefined {
  if (cell?.is === "date") return isTime(column) ? cell.text : undefined;
  if (cell?.is !== "number") return undefined;
  const plain = cell.plain ?? cell.text;
  if (cell.from1904 && column.formats.includes(EXCEL_SERIAL))
    return numberCell(String(Number(plain) + DAYS_TO_1904), "date", { from1904: false, hasFalseLeapDay: false }).text;
  if (!isNumeric(column)) return undefined;
  if (column.type === "double") return cell.exact ?? plain;
  // One amount less another leaves noise far above its sixteenth digit: 1234.56 - 1234.5 is 0.05999999999994543.
  return /\.\d{0,6}(0{6}|9{6})\d{3,}$/.test(plain) && plain.length > SHOWN_DIGITS && /,[0-6]\)$/.test(column.type)
    ? String(Number(Number(plain).toFixed(6)))
    : plain;
}

/** Why a cell has no value for a column, if it has none. */
export function faultOfCell(cell: SheetCell | undefined, { name, type }: DeclaredColumn): string | undefined {
  if (cell?.is === "error") return `column "${name}" holds "${cell.text}", which is a spreadsheet's error.`;
  if (cell?.is === "unsaved formula")
    return `column "${name}" holds a formula whose result was not saved. Open the workbook in a spreadsheet program, have it calculate, and save it.`;
  if (cell?.format === undefined || type !== "text") return undefined;
  return `column "${name}" holds ${cell.text}, which its format ${cell.format} shows with zeros in front. Have it saved as text, or declare a number.`;
}
