// A var from the command line or the environment is text. Jinja lets text stand for a number, a flag or a list, and quietly gives something else.

import { refusal } from "../../errors.ts";
import { MARK, unmarked } from "./marks.ts";
import type { Operation } from "./rewrite.ts";

/** The text of a literal that is one var's value. */
function valueIn(literal: string = ""): string | undefined {
  return literal.startsWith(`"${MARK.data}`) && literal.endsWith(`${MARK.end}"`)
    ? unmarked(literal).slice(1, -1)
    : undefined;
}

export function refuseFalseText(literal: string): void {
  if (/^(false|no|off|0)$/i.test(valueIn(literal) ?? ""))
    throw refusal(
      "bad_template",
      "A var is a text that spells false, and any text counts as true.",
      "Compare it, as in `== 'true'`, or give the var a default of true or false.",
    );
}

export function refuseTextForList(literal: string): void {
  if (valueIn(literal))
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
  if (name === "not" || around[0] === "true if") refuseFalseText(subject);
  if (name === "join") refuseTextForList(subject);
  const isMixed = /^[<>]=?$/.test(name)
    ? operands.some((each) => each.startsWith('"'))
    : /^([=!]=|\*)$/.test(name) && operands.some((each) => /^-?[\d.]+$/.test(valueIn(each) ?? ""));
  if (isMixed && operands.some((each) => /^-?\d/.test(each)))
    throw refusal(
      "bad_template",
      `\`${name}\` ${name === "*" ? "repeats a text by" : "compares a text with"} a number.`,
      "Add `| int` or `| float` to the text.",
    );
}
