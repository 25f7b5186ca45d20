// Applies a filter, a test or an operator to marked text, and decides what each part of the result is.

import { refusal } from "../../errors.ts";
import { GROUP_PARTS } from "./expression.ts";
import { stringsIn, withStrings } from "./literals.ts";
import { framed, hasMarks, MARK, piecesOf, trusted, unmarked, withMarksOf } from "./marks.ts";
import { comparably, refuseMistakenText } from "./mistakes.ts";
import type { Operation } from "./rewrite.ts";

/** Has the engine work out an expression, and gives its value as a literal. */
export type Evaluate = (expression: string) => string;

/** These leave each part of a text where it is. */
const PIECEWISE = "+ * join replace trim upper lower title capitalize indent string default d".split(" ");
/** These pick among their subject's items, and put no argument into the result. */
const PICKING = "[] select reject selectattr rejectattr sort unique min max attr split".split(" ");
/** These make one new value of all that they are given. */
const CONVERTING = "pprint urlencode escape e strftime ds ds_nodash ts ts_nodash utc".split(" ");

const isValue = (text: string): boolean =>
  piecesOf(text)?.every((piece) => typeof piece === "object" && "text" in piece) === true;

/** How long an operation's result may be, at the most, if that can be far more than its operands are. */
export function growthOf({ name }: Operation, operands: readonly string[]): number {
  const [subject = "", ...rest] = operands;
  const numbers = operands.map(Number).filter((each) => !Number.isNaN(each));
  const times = numbers.reduce((most, each) => Math.max(most, each), 1);
  if (name === "*") return numbers.length === operands.length ? 0 : times * operands.join("").length;
  if (["indent", "batch", "slice", "tojson"].includes(name)) return times * subject.length;
  if (name === "replace") return subject.split(stringsIn(rest[0] ?? "")[0] ?? "").length * (rest[1]?.length ?? 0);
  return name === "join" || name === "map"
    ? subject.split(name === "join" && subject.startsWith("[") ? "," : "").length * rest.join("").length * times
    : 0;
}

/** For a filter that only trims a text, cuts it up or changes its case: its result, with the text's marks in their places. */
function remarked(name: string, subject: string, plain: string): string | undefined {
  const [text = ""] = stringsIn(subject);
  const own = unmarked(text);
  if (!subject.startsWith('"') || text.includes(MARK.relation)) return undefined;
  if (["title", "capitalize"].includes(name) && stringsIn(plain)[0]?.length === own.length)
    return withStrings(plain, (result) => withMarksOf(text, result, 0));
  if (name !== "trim" && name !== "split") return undefined;
  let done = 0;
  return withStrings(plain, (part) => {
    const from = own.indexOf(part, done);
    done = from + part.length;
    return withoutEmptyValues(withMarksOf(text, part, from));
  });
}

/** A replacement with a pair of quotes is SQL that its author puts between the parts of a value, as in `replace(",", "','")`. */
function withOwnQuotes([text = "", sought = "", replacement = ""]: readonly string[], plain: string): string {
  let from = 0;
  const parts = unmarked(text)
    .split(unmarked(sought))
    .map((part) => {
      const marked = withMarksOf(text, part, from);
      from += part.length + unmarked(sought).length;
      return withoutEmptyValues(marked);
    });
  return withStrings(plain, () => parts.join(replacement));
}

const EMPTY_VALUE = new RegExp(`[${MARK.json}-${MARK.time}][${MARK.sealed}${MARK.end}]`, "g");
const withoutEmptyValues = (text: string): string => text.replace(EMPTY_VALUE, "");

/** Operands and result are literals. */
export function operate({ name, around }: Operation, given: readonly string[], evaluate: Evaluate): string {
  const operands = comparably({ name, around }, given);
  const [subject = ""] = operands;
  if (name === "safe" || (name === "map" && operands[1] === '"safe"')) return trusted(subject);
  refuseMistakenText({ name, around }, operands);
  // A definition that was stored in format 2 has this on its macros' values.
  if (name === "_as_value") return subject;
  if (name.startsWith(".") && subject.startsWith("["))
    return evaluate(`${subject}[${GROUP_PARTS.indexOf(name.slice(1))}]`);
  const apply = (literals: readonly string[]): string =>
    evaluate(around.reduce((text, after, at) => `${text} (${literals[at - 1]}) ${after}`));
  const plain = apply(operands.map(unmarked));
  // Numbers carry no mark, and SQL would subtract these.
  if (name === "join" && !subject.includes('"') && /^"\d+(-\d+)+"$/.test(plain))
    return withStrings(plain, (text) => framed(text));
  const picks = PICKING.includes(name);
  if (!plain.includes('"') || !(picks ? hasMarks(subject) : operands.some(hasMarks))) return plain;

  if (name === "tojson") return withStrings(plain, (text) => MARK.json + text + MARK.end);
  if (
    name === "replace" &&
    operands.length === 3 &&
    /^[^']*('[^']*'[^']*)+$/.test(operands[2] ?? "") &&
    isValue(stringsIn(subject)[0] ?? "") &&
    subject.startsWith('"')
  )
    return withOwnQuotes(
      operands.map((each) => stringsIn(each)[0] ?? ""),
      plain,
    );
  const isMixed = !stringsIn(subject).every(isValue);
  const inPlace = isMixed ? remarked(name, subject, plain) : undefined;
  if (inPlace !== undefined) return inPlace;

  const isText = subject.startsWith('"');
  const converts = CONVERTING.includes(name);
  const filter = name === "map" ? (stringsIn(operands[1] ?? "")[0] ?? "") : name;
  if (PIECEWISE.includes(filter) || !(isText || converts || name === "map")) {
    // The marks are in their right places if they made no other difference.
    const marked = attempt(() =>
      apply(
        operands.map((each, at) =>
          at > 0 && (picks || (filter === "replace" && at === (name === "map" ? 2 : 1))) ? unmarked(each) : each,
        ),
      ),
    );
    const isWhole = marked !== undefined && stringsIn(marked).every((text) => piecesOf(text) !== undefined);
    if (isWhole && (unmarked(marked) === plain || (filter === "trim" && marked.includes(MARK.relation)))) return marked;
  }

  const own = stringsIn(subject);
  const items = /^d(efault)?$/.test(name) ? operands.flatMap(stringsIn) : isText || converts ? [] : own;
  // Where the author and a var have the same text, it is taken for the var's.
  const known = new Map(
    items.toSorted((a, b) => Number(hasMarks(a)) - Number(hasMarks(b))).map((item) => [unmarked(item), item]),
  );
  return withStrings(plain, (text) => {
    if (known.has(text)) return known.get(text) as string;
    // Letters and digits beside a value, as in `("0" ~ var("n"))[-2:]`, are no SQL.
    const isWord = (each: string): boolean =>
      piecesOf(each)?.every((piece) => (typeof piece === "string" ? /^[\w:-]*$/.test(piece) : "text" in piece)) ===
      true;
    if (converts || own.every(isValue) || (isText && own.every(isWord))) return framed(text, operands.join());
    throw refusal(
      "unsafe_value",
      `\`${name}\` cannot keep a value, or a table, apart from the text that it is joined to.`,
      "Apply it to each before they are joined.",
    );
  });
}

/** Marks can make an operand unfit, as a number that is written as text. */
function attempt(action: () => string): string | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
