// Input that may well give a wrong table fails, until the step says that it is meant.

import { DaybookError } from "../errors.ts";

export const DOUBT_RULES = [
  "titles",
  "footer",
  "totals",
  "footnotes",
  "comments",
  "merged-cells",
  "renamed-fields",
  "lone-object",
  "multiline-fields",
  "unnamed-column",
  "valid-utf8",
  "cut-characters",
  "nanoseconds",
  "repeated-hour",
  "next-page",
  "repeated-rows",
  "tied-rows",
  "other-origin",
  "post-redirect",
  "row-security",
  "standby-lag",
  "open-transactions",
  "no-snapshot",
  "zoneless-bounds",
  "partial-bounds",
  "view-zone",
  "column-types",
  "partial-snapshot",
  "two-dumps",
  "most-keys",
  "before-first-read",
  "sealed-columns",
  "sealed-grants",
  "erased-kinds",
  "erased-list",
  "erased-rows",
] as const;
/** A reason to doubt an input, which fails its interval. */
export type DoubtRule = (typeof DOUBT_RULES)[number];

/** The rules that a step has turned off. */
export type Silence = readonly string[] | undefined;

export function silenceOption(rule: DoubtRule): string {
  return `silence: ["${rule}"]`;
}

export class Doubt extends DaybookError {
  readonly rule: DoubtRule;

  /** `fix` ends in the case in which the input is right, such as "If it is a title". */
  constructor(rule: DoubtRule, message: string, fix: string) {
    super({ code: "doubtful_input", message, hint: `${fix}, set ${silenceOption(rule)} on the step.` });
    this.rule = rule;
  }
}

export function raiseDoubt(silence: Silence, rule: DoubtRule, message: string, fix: string): void {
  if (!silence?.includes(rule)) throw new Doubt(rule, message, fix);
}
