// Where text came from travels inside the text itself, so it holds through every `set`, loop, map and macro.

import { present, refusal } from "../../errors.ts";
import type { Mention } from "../../reads/read.ts";

/** Control characters, which no template or value may hold. Text outside any frame is the author's. */
export const MARK = {
  /** Opens a frame round a list of values, or the JSON that `tojson` has made of some. */
  json: "\0",
  /** Opens a frame round a var or an environment value. */
  data: "\u0001",
  /** Opens one round text that is made from the interval alone. */
  time: "\u0002",
  /** Closes a frame that has been printed, and so is beyond the reach of `safe`. */
  sealed: "\u0003",
  /** Stands before one character, which numbers a table. */
  relation: "\u0004",
  end: "\u0005",
  /** In a draft, a value's place. While rendering, it begins a number that JavaScript could not carry. */
  slot: "\u0006",
} as const;

export const ANY_MARK: RegExp = new RegExp(`[${MARK.json}-${MARK.slot}]`);
const MARKS = `${MARK.json}-${MARK.end}`;
const FRAME_MARKS = new RegExp(`[${MARKS}]`, "g");
const OPENING = new RegExp(`^[${MARK.json}-${MARK.time}]$`);
const UNSEALED = new RegExp(`[${MARK.json}-${MARK.time}]([^${MARKS}]*)${MARK.end}`, "g");
const PIECE = new RegExp(`${MARK.relation}.|[${MARKS}]|[^${MARKS}]+`, "gsu");
/** A plane of Unicode that no change of case and no likely `replace` touches. */
const FIRST_RELATION = 0xf0000;

export interface Value {
  readonly text: string;
  /** Made from the interval alone, by a format that the author wrote. */
  readonly isTime: boolean;
  readonly isJson: boolean;
}

/** A rendered template before escaping: the author's text, with a slot for each value. */
export interface Draft {
  readonly text: string;
  readonly values: readonly Value[];
}

export const unmarked = (text: string): string => text.replace(FRAME_MARKS, "");

export const hasMarks = (text: string): boolean => text.search(FRAME_MARKS) >= 0;

/** `text` as a value. It is a time if no var has gone into `sources`. */
export function framed(text: string, sources: string = MARK.data): string {
  return (holdsData(sources) ? MARK.data : MARK.time) + text + MARK.end;
}

const holdsData = (text: string): boolean => text.includes(MARK.data) || text.includes(MARK.json);

/** The marks of `marked` round other text, which takes the place of its own from `from` on. The rest of its own goes. */
export function withMarksOf(marked: string, text: string, from: number): string {
  let at = -from;
  return marked.replace(PIECE, (piece) => {
    const { length } = unmarked(piece);
    at += length;
    return hasMarks(piece) ? piece : text.slice(Math.max(0, at - length), Math.max(0, at));
  });
}

export const sealed = (text: string): string => text.replaceAll(MARK.end, MARK.sealed);

/** What `safe` does: values that have not been printed yet become the author's own text. */
export const trusted = (text: string): string => text.replace(UNSEALED, "$1");

export const relationMark = (index: number): string => MARK.relation + String.fromCodePoint(FIRST_RELATION + index);

type Piece = string | Value | { readonly relation: number };

/** The author's text, the values and the tables of some text, in order. Absent if a frame is broken. */
export function piecesOf(text: string): Piece[] | undefined {
  const pieces: Piece[] = [];
  let [depth, inside] = [0, ""];
  for (const piece of text.match(PIECE) ?? []) {
    if (OPENING.test(piece)) depth++;
    const isRelation = piece.startsWith(MARK.relation);
    if (depth === 0 && isRelation) pieces.push({ relation: (piece.codePointAt(1) ?? 0) - FIRST_RELATION });
    else if (depth === 0 && !hasMarks(piece)) pieces.push(piece);
    else if (depth === 0 || isRelation) return undefined;
    else inside += piece;
    if ((piece !== MARK.end && piece !== MARK.sealed) || --depth > 0) continue;
    pieces.push({ text: unmarked(inside), isTime: !holdsData(inside), isJson: inside.startsWith(MARK.json) });
    inside = "";
  }
  return depth === 0 ? pieces : undefined;
}

/** Sets a rendering's values aside, and has `relation` give the SQL for each table. */
export function draftOf(
  output: string,
  mentions: readonly Mention[],
  relation: ((mention: Mention) => string) | undefined,
): Draft {
  const values: Value[] = [];
  // It would take the place of the next value.
  if (output.includes(MARK.slot))
    throw refusal("bad_template", "The template is wrong: a number cannot be printed there.");
  const parts = present(piecesOf(output), "the end of a value").map((piece) => {
    if (typeof piece === "string") return piece;
    if ("text" in piece) return values.push(piece) && MARK.slot;
    const what = present(mentions[piece.relation], "a table's mention");
    if (relation === undefined)
      throw refusal("bad_template", `\`${what.call}\` stands for a table, so it can only be used in SQL.`);
    return relation(what);
  });
  return { text: parts.join(""), values };
}
