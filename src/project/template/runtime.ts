// What a rewritten template calls. All the text that a rendering makes passes through here, and so is bounded here.

import { present, refusal } from "../../errors.ts";
import { keepSecret } from "../../secrets.ts";
import { formatCount } from "../../text.ts";
import type { Rendering, TemplateFunction } from "./functions.ts";
import { literalOf, stringsIn, valueIn } from "./literals.ts";
import { inWrittenOrder } from "./map-order.ts";
import { framed, hasMarks, MARK, sealed, unmarked } from "./marks.ts";
import { refuseFalseText } from "./mistakes.ts";
import { growthOf, operate } from "./operations.ts";

/** The most characters that one rendering may handle. The engine's own limit counts steps, however long their texts are. */
const MOST_WORK = 30_000_000;
const MOST_AT_ONCE = 5_000_000;
/** What an operation counts for, besides its text. */
const OPERATION_WORK = 400;

function spend(rendering: Rendering, work: number): void {
  rendering.work += work;
  if (rendering.work <= MOST_WORK && work <= MOST_AT_ONCE) return;
  throw refusal(
    "limit",
    `The template makes too much text: more than ${formatCount(MOST_AT_ONCE)} characters at once, or ${formatCount(MOST_WORK)} in all.`,
    "Look for a loop that runs away, or a text that doubles.",
  );
}

/** What an `if` with no `else` gives: undefined, but no error to print. */
const NOTHING = "(1 if false)";

/** A value as it stands among text. */
function textOf(rendering: Rendering, given: unknown): string {
  // A literal has an exponent where the engine would print every digit.
  const literal = /^-?[\d.]+e/.test(String(given))
    ? rendering.evaluate(`(${given}) | string`).slice(1, -1)
    : String(given);
  if (literal === "undefined") throw refusal("bad_template", "The template is wrong: undefined value.");
  if (literal.startsWith('"')) return valueIn(literal) as string;
  // A number needs no mark, but a minus before this one would begin a comment.
  if (literal.startsWith("-")) return framed(literal);
  const isVar = Object.values(rendering.context.vars).some(
    (each) => Array.isArray(each) && literal === `[${each.join(", ")}]`,
  );
  return isVar || hasMarks(literal) ? MARK.json + unmarked(literal) + MARK.end : literal === NOTHING ? "" : literal;
}

/** Printed text that joins values to the author's own, and is one value all the same. */
function isOneValue({ context }: Rendering, text: string, followsEquals: boolean): boolean {
  if ([MARK.sealed, MARK.relation, MARK.json].some((mark) => text.includes(mark))) return false;
  const isParameter = followsEquals && context.joinsValues === "after =";
  if (!text.includes(MARK.end)) return (isParameter && /[&#]/.test(text)) || DATE.test(text);
  if (context.joinsValues !== undefined && SEPARATES_VALUES.test(text)) return false;
  return (
    isParameter ||
    (context.joinsValues === "always" && text.includes(MARK.data)) ||
    DIGITS_AND_MARKS.test(unmarked(text))
  );
}

/** The author's own text begins another parameter, or another item of a list in JSON. */
const SEPARATES_VALUES = new RegExp(`&[\\w.[\\]]+=[${MARK.data}${MARK.time}]|${MARK.end}"?, ?"?${MARK.data}`);

const DATE = /^\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?$/;

/** A date or a code, as `ds[:4] ~ '-01-01'` is. SQL would take it for a subtraction. */
const DIGITS_AND_MARKS = /^\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(Z| UTC|[+-][\d:]+)?$|^\d+([-/:]\d+)+$/;

/** A shorter piece of a secret, such as a URL's scheme, is as likely ordinary text. */
const SECRET_PIECE = new RegExp(`${MARK.data}([^${MARK.json}-${MARK.end}]{8,})`, "g");

/** What a filter makes of an environment value is as secret as that. */
function keepDerivedSecrets({ secrets }: Rendering, subject: string, result: string): void {
  const piecesIn = (literal: string): string[] =>
    stringsIn(literal).flatMap((text) => [...text.matchAll(SECRET_PIECE)].map(([, piece = ""]) => piece));
  if (secrets.size === 0 || !piecesIn(subject).every((piece) => secrets.has(piece)) || piecesIn(subject).length === 0)
    return;
  for (const piece of piecesIn(result)) {
    keepSecret(piece);
    secrets.add(piece);
  }
}

export const RUNTIME_FUNCTIONS: Record<string, TemplateFunction> = {
  _text: textOf,
  _print: (rendering, literal, followsEquals) => {
    const text = textOf(rendering, literal);
    return sealed(isOneValue(rendering, text, followsEquals === true) ? framed(unmarked(text), text) : text);
  },
  _literal: (rendering, list) => {
    spend(rendering, String(list).length);
    return literalOf(String(list).slice(1, -1));
  },
  _value: (_, literal) => valueIn(String(literal)),
  _items: (rendering, literal, loopLength) => {
    const items = valueIn(String(literal)) as unknown[];
    spend(rendering, items.length * Number(loopLength));
    return items;
  },
  _operate: (rendering, index, ...given) => {
    const operation = present(rendering.operations[Number(index)], "the operation");
    const operands = given.map(String);
    spend(rendering, OPERATION_WORK + growthOf(operation, operands));
    const evaluate = (expression: string): string => {
      spend(rendering, expression.length);
      return rendering.evaluate(expression, operation.line);
    };
    const ordered = inWrittenOrder(operation.name, operands[0] ?? "", rendering.maps, evaluate);
    if (ordered !== undefined && operation.name === "items") return ordered;
    const result = operate(operation, operands.with(0, ordered ?? operands[0] ?? ""), (expression) =>
      rendering.evaluate(expression, operation.line),
    );
    spend(rendering, result.length);
    keepDerivedSecrets(rendering, operands[0] ?? "", result);
    return result;
  },
  /** Whether the left side of an `or`, or of an `and`, is its result. */
  _decides: (rendering, literal, isOr) => {
    rendering.held = valueIn(String(literal));
    if (!isOr) refuseFalseText(String(literal));
    return rendering.evaluate(`true if (${unmarked(String(literal))}) else false`) === String(isOr);
  },
  _held: ({ held }) => held,
  _nothing: () => MARK.slot + NOTHING,
};

export const RUNTIME_FILTERS: Record<string, TemplateFunction> = {
  _hold: (rendering, text) => {
    rendering.held = text;
    return "";
  },
  _instead: (rendering, _, literal) => textOf(rendering, literal),
  _insteadValue: (_, __, literal) => valueIn(String(literal)),
};
