// Finds the structure of a Jinja expression, by the engine's own grammar. The engine has checked its syntax already.

import { refusal } from "../../errors.ts";
import { STRING } from "./tags.ts";

export interface Node {
  /** A "carrier" hands its parts on as they are: a list, a map, a call or an attribute. An "operation" computes with them. */
  readonly kind: "literal" | "name" | "carrier" | "operation" | "~" | "if" | "and" | "or";
  /** For an operation: its filter or its operator. */
  readonly name?: string | undefined;
  /** Its tokens, from `from` up to `to`. */
  readonly from: number;
  readonly to: number;
  readonly parts: readonly Node[];
}

const TOKEN = new RegExp(
  String.raw`${STRING}|0[xob]\w+|\d[\d_]*(?:\.\d+)?(?:[eE][+-]?\d+)?|[\p{L}\p{N}_]+|[=!<>]=|\*\*|//|\S`,
  "gu",
);
const LITERAL = /^(["'\d]|(true|false|none)$)/i;
/** From the loosest to the tightest. */
const OPERATORS = [
  ["or"],
  ["and"],
  ["==", "!=", "<", "<=", ">", ">=", "in", "not"],
  ["+", "-"],
  ["~"],
  ["*", "/", "//", "%"],
  ["**"],
];
/** The attributes of what `groupby` gives, which is a plain list once it has been through JavaScript. */
export const GROUP_PARTS: readonly string[] = ["grouper", "list"];
const COMPARISON = 2;
const AFTER_TEST = ["and", "or", "else", "is", "if", "in", "not", "recursive"];

export class ExpressionParser {
  readonly tokens: readonly string[];
  at = 0;

  constructor(source: string) {
    this.tokens = source.match(TOKEN) ?? [];
  }

  get next(): string | undefined {
    return this.tokens[this.at];
  }

  skip(...tokens: string[]): boolean {
    const isThere = tokens.includes(this.next ?? "");
    if (isThere) this.at++;
    return isThere;
  }

  expression(): Node {
    let node = this.withoutCondition();
    while (this.skip("if"))
      node = this.node("if", node.from, [
        node,
        this.withoutCondition(),
        ...(this.skip("else") ? [this.expression()] : []),
      ]);
    return node;
  }

  /** In a `for`, an `if` that follows is the loop's own. */
  withoutCondition(level: number = 0): Node {
    const from = this.at;
    const operators = OPERATORS[level];
    if (operators === undefined) return this.filtered();
    if (level === COMPARISON && this.skip("not"))
      return this.node("operation", from, [this.withoutCondition(level)], "not");
    let node = this.withoutCondition(level + 1);
    for (let name = this.next; this.skip(...operators); name = this.next) {
      if (
        level === COMPARISON &&
        node.kind === "operation" &&
        /^[<>]=?$/.test(node.name ?? "") &&
        /^[<>]/.test(name ?? "")
      )
        throw refusal("bad_template", "Comparisons cannot be chained.", "Write `1 <= n and n <= 3`.");
      if (name === "not") this.skip("in");
      const kind = name === "~" || name === "and" || name === "or" ? name : "operation";
      node = this.node(kind, from, [node, this.withoutCondition(level + 1)], name);
    }
    return node;
  }

  private node(kind: Node["kind"], from: number, parts: readonly Node[], name?: string): Node {
    return { kind, name, from, to: this.at, parts };
  }

  private filtered(): Node {
    let node = this.signed();
    for (let isTest = this.next === "is"; this.skip("|", "is"); isTest = this.next === "is") {
      if (isTest) this.skip("not");
      const name = this.tokens[this.at++];
      const isBareArgument = isTest && /^[\w"'[{+-]/.test(this.next ?? "") && !AFTER_TEST.includes(this.next ?? "");
      const rest = this.skip("(") ? this.itemsUpTo(")") : isBareArgument ? [this.signed()] : [];
      node = this.node("operation", node.from, [node, ...rest], isTest ? "is" : name);
    }
    return node;
  }

  private signed(): Node {
    const from = this.at;
    if (!this.skip("-")) return this.postfixed();
    const operand = this.signed();
    return operand.kind === "literal" ? this.node("literal", from, []) : this.node("operation", from, [operand], "-");
  }

  private postfixed(): Node {
    for (let node = this.primary(); ; ) {
      if (this.skip("(")) node = this.node("carrier", node.from, [node, ...this.itemsUpTo(")")]);
      else if (this.skip("[")) node = this.node("operation", node.from, [node, ...this.itemsUpTo("]")], "[]");
      else if (this.skip(".")) {
        const name = this.tokens[this.at++] ?? "";
        node = this.node(GROUP_PARTS.includes(name) ? "operation" : "carrier", node.from, [node], `.${name}`);
      } else return node;
    }
  }

  private primary(): Node {
    const from = this.at++;
    const token = this.tokens[from];
    if (token === undefined)
      throw refusal("bad_template", "A tag ends inside its expression.", "Write two closing braces in it as `} }`.");
    const closing = { "(": ")", "[": "]", "{": "}" }[token];
    if (typeof closing === "string") return this.node("carrier", from, this.itemsUpTo(closing));
    while (/^["']/.test(token) && /^["']/.test(this.next ?? "")) this.at++;
    return this.node(LITERAL.test(token) ? "literal" : "name", from, []);
  }

  /** The expressions of a list, a map, a slice or some arguments, whatever stands between them. */
  private itemsUpTo(closing: string): Node[] {
    const items: Node[] = [];
    while (!this.skip(closing)) {
      if (this.tokens[this.at + 1] === "=") this.at += 2;
      else if (!this.skip(",", ":", "*", "**")) items.push(this.expression());
    }
    return items;
  }
}
