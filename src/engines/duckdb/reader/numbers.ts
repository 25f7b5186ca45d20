import { EXPONENT, PLAIN_NUMBER } from "../../../files/spellings.ts";
import type { ColumnType } from "../../../project/options.ts";
import { quoteText } from "../../../sql/text.ts";
import { AMBIGUOUS, inFiles, matches } from "./sql.ts";

const SPACING = "' \u00a0\u202f\u2009’";

function spelling(mark: string, group: string): string {
  const groups = `[${group}${SPACING}]`;
  const grouped = String.raw`[1-9]\d{0,2}(${groups}\d{3})+|[1-9]\d?(${groups}\d\d)+${groups}\d{3}`;
  return String.raw`[+\-−]?((\d+|${grouped})([${mark}]\d*)?|[${mark}]\d+)${EXPONENT}`;
}

const WITH_POINT = spelling(".", ",");
const WITH_COMMA = spelling(",", ".");

/** SQL that counts a column's evidence for each decimal mark. `1,234` and `1.234` fit both, and are counted apart. */
export function markEvidence(value: string): { point: string; comma: string; likelyPoint: string } {
  const [point, comma] = [matches(value, WITH_POINT), matches(value, WITH_COMMA)];
  return {
    point: `count(*) filter (${point} and not ${comma})`,
    comma: `count(*) filter (${comma} and not ${point})`,
    likelyPoint: `count(*) filter (${point} and ${comma} and contains(${value}, '.'))`,
  };
}

/** Which files write a decimal comma, and in which `1,234` or `1.234` cannot be told. */
export interface Marks {
  readonly comma: readonly number[];
  readonly unsureOfComma: readonly number[];
  readonly unsureOfPoint: readonly number[];
}

/** Rewrites a number as `PLAIN_NUMBER`. What is no number stays as it is, and fails its cast. */
export function plainNumber(value: string, marks: Marks): string {
  const without = (group: string): string => `translate(${value}, ${quoteText(`−${group}${SPACING}`)}, '-')`;
  const fitsBoth = `${matches(value, WITH_POINT)} and ${matches(value, WITH_COMMA)}`;
  const unsure = `(${inFiles(marks.unsureOfComma)} and contains(${value}, ',') or ${inFiles(marks.unsureOfPoint)} and contains(${value}, '.'))`;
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
  const cast = `try_cast(${value} as ${type})`;
  if (scale === undefined) return `case when ${matches(value, String.raw`[+-]?\d+(\.0*)?`)} then ${cast} end`;
  return `case when ${matches(value, String.raw`[+-]?(\d+(\.\d{0,${scale}}0*)?|\.\d{0,${scale}}0*)`)} and ${value} <> '.' then ${cast}
    when ${matches(value, String.raw`[+-]?\d(\.\d{1,14})?[eE][+-]?\d+`)} and ${cast}::varchar::double = ${double} then ${cast} end`;
}
