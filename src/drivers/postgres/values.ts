import { exactNumber, parseJsonExactly } from "../../sql/results.ts";

function asInstant(given: string): string {
  // West of Greenwich the opening interval starts in 1 BC, which ISO 8601 calls the year 0.
  const text = given.replace(/^0001(.*) BC$/, "0000$1");
  const [, wall, fraction = "", offset = ""] =
    /^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(\.\d+)?([+-][\d:]+)$/.exec(text) ?? [];
  if (wall === undefined) return text;
  const [hours = 0, minutes = 0, seconds = 0] = offset.slice(1).split(":").map(Number);
  const offsetMs = (offset.startsWith("-") ? -1000 : 1000) * (hours * 3600 + minutes * 60 + seconds);
  return `${new Date(Date.parse(`${wall.replace(" ", "T")}Z`) - offsetMs).toISOString().slice(0, 19)}${fraction}Z`;
}

function asFloat(text: string): number | string {
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

/** By type id. Whatever is not here stays as PostgreSQL's text. */
const PARSERS: Record<number, (text: string) => unknown> = {
  16: (text) => text === "t",
  20: exactNumber,
  21: Number,
  23: Number,
  114: parseJsonExactly,
  700: asFloat,
  701: asFloat,
  1114: (text) => text.replace(" ", "T"),
  1184: asInstant,
  1700: exactNumber,
  3802: parseJsonExactly,
};

/** Gives a user's query the same JSON values as DuckDB would. */
export const RESULT_TYPES = { getTypeParser: (type: number): ((text: string) => unknown) => PARSERS[type] ?? String };
