// The rules that stop a run, for SQL that has no parse tree, such as that with PostgreSQL's own operators.

import { factsOfText } from "../../sql/facts.ts";
import { isSignificant, tokenize } from "../../sql/text.ts";
import { type Hit, INCLUSIVE_END, readsClock } from "./sql-rules.ts";

/** What may stand round a time, and leave it the same. */
const OPENS = String.raw`(\( |(cast|date|timestamp|timestamptz|with|without|time|zone) )*`;
const CLOSES = String.raw`( \)| : :| (as|date|timestamp|timestamptz|with|without|at|time|zone|'[^']*'))*`;
const UP_TO_END = new RegExp(
  String.raw`(< = |\bbetween\b((?! and ).)* and )${OPENS}END(?!${CLOSES} -)|END${CLOSES} (> =|, '[[(]\]')`,
);

/** `ends` has the ways in which a template can print the interval's end. */
export function lintText(sql: string, ends: readonly string[]): Omit<Hit, "node">[] {
  const words = tokenize(sql)
    .filter(isSignificant)
    .map(({ kind, text }) => (kind === "string" && ends.includes(text.slice(1, -1)) ? "END" : text.toLowerCase()));
  const filters = words.join(" ").match(/ (where|having|on) .*/s)?.[0] ?? "";
  return [
    ...(UP_TO_END.test(filters) ? [INCLUSIVE_END] : []),
    ...(factsOfText(filters).readsClock ? [{ ...readsClock("The clock's time"), picksRows: true }] : []),
  ];
}
