// A var from the command line or the environment is text. Jinja lets text stand for a number, a flag or a list, and quietly gives something else.

import { refusal } from "../../errors.ts";
import { itemsIn } from "./literals.ts";
import { MARK, unmarked } from "./marks.ts";
import type { Operation } from "./rewrite.ts";

/** The text of a literal that is one var's value. */
function varTextIn(literal: string = ""): string | undefined {
  return literal.startsWith(`"${MARK.data}`) && literal.endsWith(`${MARK.end}"`)
    ? unmarked(literal).slice(1, -1)
    : undefined;
}

export function refuseFalseText(literal: string): void {
  if (/^([Ff]alse|FALSE|[Nn]o|[Oo]ff|OFF|0)$/.test(varTextIn(literal) ?? ""))
    throw refusal(
      "bad_template",
      "A var is a text that spells false, and any text counts as true.",
      "Compare it, as in `== 'true'`, or give the var a default of true or false.",
    );
}

function refuseTextForList(literal: string): void {
  if (varTextIn(literal))
    throw refusal(
      "bad_template",
      "A var is a text, and would be gone through letter by letter.",
      "Add `| split(',')` to it.",
    );
}

/** Operands are literals. */
export function refuseMistakenText(
  { name, around }: Pick<Operation, "name" | "around">,
  operands: readonly string[],
): void {
  const [subject = ""] = operands;
  if (name === "not" || name === "bool" || around[0] === "true if") refuseFalseText(subject);
  if (["list", "join", "map", "sort", "unique", "select", "reject"].includes(name)) refuseTextForList(subject);
  const sorts = ["min", "max", "sort"].includes(name) && subject.startsWith("[");
  const texts = (sorts ? itemsIn(subject) : operands).flatMap((each) => varTextIn(each) ?? []);
  const figures = texts.filter((text) => /^-?[\d.]+$/.test(text));
  const isOrder = /^[<>]=?$/.test(name);
  const hasText = isOrder ? operands.some((each) => each.startsWith('"')) : name === "*" && figures.length > 0;
  // Digits of one length, as in two dates, are in order as text too.
  const areMisordered = (isOrder || sorts) && new Set(figures.map(({ length }) => length)).size > 1;
  if (
    (hasText && operands.some((each) => /^-?\d/.test(each))) ||
    areMisordered ||
    (name === "+" && figures.length === 2)
  )
    throw refusal(
      "bad_template",
      `\`${name}\` ${{ "*": "repeats a text by a number", "+": "joins two texts of digits" }[name] ?? "compares a text with a number"}.`,
      "Add `| int` or `| float` to the text. To join texts, use `~`.",
    );
}

const SCALAR = /^(-?\d+(\.\d+)?|true|false)$/i;

/** Whether a var is text depends on how it was given, so beside a number or a flag, a text equals what it spells. */
export function comparably(
  { name, around }: Pick<Operation, "name" | "around">,
  operands: readonly string[],
): readonly string[] {
  const [subject = "", other = ""] = operands;
  if (name === "[]")
    return subject.startsWith("{") && SCALAR.test(other) && subject.includes(`"${other}":`)
      ? [subject, `"${other}"`]
      : operands;
  const isList = /^(not )?in$/.test(around[1] ?? "") && other.startsWith("[");
  if (!isList && !/^[=!]=$/.test(name)) return operands;
  const others = isList ? itemsIn(other) : [other];
  if (![subject, ...others].some((each) => SCALAR.test(each))) return operands;
  const [first = "", ...rest] = [subject, ...others].map((each) => {
    const text = unmarked(each).slice(1, -1);
    return each.startsWith('"') && SCALAR.test(text) ? text.toLowerCase().replace(/^0+(?=\d)/, "") : each;
  });
  return [first, isList ? `[${rest.join(", ")}]` : rest.join()];
}
