// A workbook stores dates and times as numbers. Only a cell's format tells them apart.

import { DAY_MS } from "../../time/interval.ts";

export interface Cell {
  /** What a text column gets. */
  readonly text: string;
  /** A number or a date that the workbook stores as one, so that its spelling is beyond doubt. */
  readonly is?: "number" | "date" | "unsaved formula";
  /** For a number: the same with every digit, where that differs from `text`. */
  readonly exact?: string | undefined;
}

export type NumberStyle = "number" | "date" | "clock" | "elapsed" | { readonly padTo: number };

/** ECMA-376's built-in formats, with those of its East Asian and Thai locales. */
function builtInStyle(id: number): NumberStyle {
  const within = (...ranges: [number, number][]): boolean => ranges.some(([from, to]) => id >= from && id <= to);
  if (id === 46 || id === 79) return "elapsed";
  if (within([18, 21], [32, 33], [45, 47], [75, 76], [78, 80])) return "clock";
  return within([14, 22], [27, 36], [50, 58], [71, 81]) ? "date" : "number";
}

export function styleOf(id: number, code: string | undefined): NumberStyle {
  if (code === undefined) return builtInStyle(id);
  if (/^0{2,}$/.test(code)) return { padTo: code.length };
  const bare = code.replace(/"[^"]*"|[\\_*]./g, "");
  if (/\[(h+|m+|s+)\]/i.test(bare)) return "elapsed";
  const letters = bare.replace(/\[[^\]]*\]|general|AM\/PM/gi, "");
  if (/[dy]/i.test(letters)) return "date";
  return /[hs]/i.test(letters) ? "clock" : /m/i.test(letters) ? "date" : "number";
}

/** A spreadsheet shows 15 digits. The rest, as in 0.30000000000000004, is what binary fractions leave. */
const SHOWN_DIGITS = 15;
const LAST_DAY = 2_958_465;

function clockOf(ms: number): string {
  const rest = new Date(Math.abs(ms)).toISOString().slice(13, 23).replace(".000", "");
  return `${ms < 0 ? "-" : ""}${String(Math.floor(Math.abs(ms) / 3_600_000)).padStart(2, "0")}${rest}`;
}

export function dateCell(iso: string): Cell {
  return { text: iso.replace(/Z$/, "").replace(/\.0+$/, "").replace("T00:00:00", "").replace("T", " "), is: "date" };
}

/** How a workbook counts days. */
export interface Calendar {
  readonly from1904: boolean;
  /** Excel counts a 29 February 1900, which never was. LibreOffice does not. */
  readonly hasFalseLeapDay: boolean;
}

export function numberCell(stored: string, style: NumberStyle, { from1904, hasFalseLeapDay }: Calendar): Cell {
  const value = Number(stored);
  if (!Number.isFinite(value)) return { text: stored };
  if (style !== "number" && typeof style === "string" && Math.abs(value) <= LAST_DAY) {
    // To the millisecond, which is all that a spreadsheet keeps: 08:00 is stored as a hair less.
    const ms = Math.round(value * DAY_MS);
    if (style === "elapsed" || (style === "clock" && Math.abs(value) < 1)) return { text: clockOf(ms) };
    const isEarly = hasFalseLeapDay && value >= 1 && value < 60;
    const epochMs = from1904 ? Date.UTC(1904, 0, 1) : Date.UTC(1899, 11, isEarly ? 31 : 30);
    return dateCell(new Date(epochMs + ms).toISOString());
  }
  const exact = /^-?\d+$/.test(stored) ? stored : String(value);
  const shown = /^-?\d+$/.test(exact) ? exact : String(Number(value.toPrecision(SHOWN_DIGITS)));
  const text = typeof style === "object" && /^\d+$/.test(shown) ? shown.padStart(style.padTo, "0") : shown;
  return { text, is: "number", exact: text === exact ? undefined : exact };
}
