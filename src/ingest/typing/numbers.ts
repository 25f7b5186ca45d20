import type { Duck } from "../../drivers/duckdb/duck.ts";
import type { ColumnType } from "../../project/options.ts";
import { quoteText } from "../../sql/text.ts";
import { EXPONENT, PLAIN_NUMBER } from "../spellings.ts";
import { AMBIGUOUS, inFiles, matches } from "./sql.ts";

const SPACING = "' \u00a0\u202f\u2009’";

function spelling(mark: string, group: string): string {
  const groups = `[${group}${SPACING}]`;
  const grouped = String.raw`[1-9]\d{0,2}(${groups}\d{3})+|[1-9]\d?(${groups}\d\d)+${groups}\d{3}`;
  return String.raw`[+\-−]?((\d+|${grouped})([${mark}]\d*)?|[${mark}]\d+)${EXPONENT}`;
}

/** An exponent of three digits is beyond every exact type. */
const SCIENTIFIC = String.raw`[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?0*\d\d?`;
/** Excel saves a number of twelve digits or more to CSV as it shows it, in at most six. */
export const ROUNDED_CODE: string = String.raw`\d\.\d{1,5}E\+(1[1-9]|[2-9]\d)`;
const WRITE_OUT = "_daybook_write_out";

const WITH_POINT = spelling(".", ",");
const WITH_COMMA = spelling(",", ".");

/** SQL that counts a column's evidence for each decimal mark. `1,234` and `1.234` fit both, and are counted apart. */
export function markEvidence(value: string): Record<"point" | "comma" | "grouped" | "likelyPoint", string> {
  const [point, comma] = [matches(value, WITH_POINT), matches(value, WITH_COMMA)];
  return {
    point: `count_if(${point} and not ${comma})`,
    comma: `count_if(${comma} and not ${point})`,
    grouped: `count_if(${point} and not ${comma} and contains(${value}, ','))`,
    likelyPoint: `count_if(${point} and ${comma} and contains(${value}, '.'))`,
  };
}

/** Which files write a decimal comma, and in which `1,234` or `1.234` cannot be told. */
export interface Marks {
  readonly comma: readonly number[];
  readonly unsureOfComma: readonly number[];
  readonly unsureOfPoint: readonly number[];
  /** No number in them proves the point. In a type of fewer than three places, `1.200` then as likely has a point that groups. */
  readonly unproven: readonly number[];
  /** Only other columns prove the comma. In a type of three places or more, `52.520` may then be a coordinate. */
  readonly borrowed: readonly number[];
}

const hasFewPlaces = (type: ColumnType): boolean => /int|,[0-2]\)/.test(type);

/** SQL for whether a plain number has three places, in a type that has fewer. */
export function mayBeGrouped(value: string, type: ColumnType): string {
  return hasFewPlaces(type) ? `(${value} like '%.__0')` : "false";
}

/** Rewrites a number as `PLAIN_NUMBER`. What is no number stays as it is, and fails its cast. */
export function plainNumber(value: string, marks: Marks, type: ColumnType): string {
  const unsureOfPoint = [...marks.unsureOfPoint, ...(hasFewPlaces(type) ? marks.unproven : marks.borrowed)];
  const without = (group: string): string => `translate(${value}, ${quoteText(`−${group}${SPACING}`)}, '-')`;
  const fitsBoth = `${matches(value, WITH_POINT)} and ${matches(value, WITH_COMMA)}`;
  const unsure = `(${inFiles(marks.unsureOfComma)} and contains(${value}, ',') or ${inFiles(unsureOfPoint)} and contains(${value}, '.'))`;
  return `case when ${unsure} and ${fitsBoth} then ${AMBIGUOUS}
    when ${inFiles(marks.comma)} then
      case when ${matches(value, WITH_COMMA)} then replace(${without(".")}, ',', '.') when contains(${value}, '.') then '' else ${value} end
    when ${matches(value, WITH_POINT)} then ${without(",")} else ${value} end`;
}

/** NULL unless the type holds the value exactly: DuckDB's own cast would round 2.75 into an integer. */
export function castNumber(value: string, type: ColumnType): string {
  const double = `try_cast(${value} as double)`;
  if (type === "double") {
    return `case when ${matches(value, PLAIN_NUMBER)} then case when isfinite(${double}) then ${double} end
      when ${matches(value, "(?i)[+-]?(nan|inf|infinity)")} then ${double} end`;
  }
  const scale = /,(\d+)\)/.exec(type)?.[1];
  const fits =
    scale === undefined ? String.raw`[+-]?\d+(\.0*)?` : String.raw`[+-]?(\d+(\.\d{0,${scale}}0*)?|\.\d{0,${scale}}0*)`;
  return `case when ${matches(value, fits)} and ${value} <> '.' then try_cast(${value} as ${type})
    when ${matches(value, SCIENTIFIC)} and not ${matches(value, ROUNDED_CODE)} then try_cast(nullif(regexp_extract(${WRITE_OUT}(${value}), ${quoteText(`^${fits}$`)}), '') as ${type}) end`;
}

/** Moves the point by the exponent. DuckDB's own cast would round, and a double would lose digits. */
function writtenOut(text: string): string {
  const [, sign, whole = "", fraction = "", exponent] = /^([+-]?)(\d*)\.?(\d*)e(.+)$/i.exec(text) ?? [];
  const point = whole.length + Number(exponent);
  const digits = "0".repeat(Math.max(0, 1 - point)) + (whole + fraction).padEnd(point, "0");
  return `${sign}${digits.slice(0, Math.max(1, point))}.${digits.slice(Math.max(1, point))}0`;
}

/** Readies `duck` for the SQL of `castNumber`. */
export function defineNumberFunctions(duck: Duck): void {
  duck.defineFunction(WRITE_OUT, (text) => (new RegExp(`^${SCIENTIFIC}$`).test(text) ? writtenOut(text) : ""));
}
