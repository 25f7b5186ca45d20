import { silenceOption } from "../../project/doubts.ts";
import { quoteText } from "../../sql/text.ts";

/** Working columns of staged rows. */
export const FILE = "_daybook_file";
export const LINE = "_daybook_line";
/** Why a row does not fit, where its reader could already tell. */
export const FAULT = "_daybook_fault";
export const PROBLEM = "_daybook_problem";

/** Stands in for a value that can be read two ways. No text file holds a NUL. */
export const AMBIGUOUS = "chr(0)";

export function matches(value: string, pattern: string): string {
  return `regexp_full_match(${value}, ${quoteText(pattern)})`;
}

/** SQL for a value that each row takes from its file. `values` has one for every file of the batch, in order. */
export function perFile(values: readonly string[]): string {
  return new Set(values).size === 1 ? (values[0] as string) : `([${values.join(", ")}])[${FILE} + 1]`;
}

export function inFiles(files: readonly number[]): string {
  return files.length === 0 ? "false" : `${FILE} in (${files.join(", ")})`;
}

/** The instant of a timestamp with no zone. NULL for a time that the zone's clocks skipped. */
export function instantIn(zone: string, wall: string): string {
  // Zone arithmetic is slow, and UTC needs none but for infinity, which has no epoch.
  if (zone === "UTC") return `coalesce(make_timestamptz(epoch_us(${wall})), timezone('UTC', ${wall}))`;
  const instant = `timezone(${quoteText(zone)}, ${wall})`;
  return `case when timezone(${quoteText(zone)}, ${instant}) = ${wall} then ${instant} end`;
}

/** Whether the zone's clocks had shown an instant's time once before, just as they went back. */
export function isRepeatedTime(zone: string, instant: string): string {
  const wall = (minutes: number): string => `timezone(${quoteText(zone)}, ${instant} - to_minutes(${minutes}))`;
  // Lord Howe's go back by half an hour.
  return `case when ${wall(60)} > ${wall(0)} - to_minutes(60) then ${wall(0)} in (${wall(60)}, ${wall(30)}) else false end`;
}

/** Starts the reason for a value that could be read two ways, which no `badRows` may pass over. */
export const AMBIGUOUS_REASON = "ambiguous: ";

export const SHOWN_TWICE: string = `which the clocks showed twice. Have it written in UTC, or with its offset. To take the later time, set ${silenceOption("repeated-hour")} on the step.`;
