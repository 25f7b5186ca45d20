// The engine knows nothing of marks. So each expression is rewritten to have `operations.ts` do whatever looks into a
// text, while names, lists, maps and calls hand marked text on as it is.

import { ExpressionParser, type Node } from "./expression.ts";
import { COMPUTED } from "./map-order.ts";
import { lineAt, statementsIn, TAG } from "./tags.ts";

/** A filter, a test or an operator, apart from its operands. */
export interface Operation {
  readonly name: string;
  /** The source that stands before, between and after them. */
  readonly around: readonly string[];
  readonly line: number;
}

/** What the rewriting of a template gathers for its renderings. */
export interface Gathered {
  readonly operations: Operation[];
  readonly maps: string[][];
}

class TagRewriter {
  private readonly parser: ExpressionParser;
  private readonly gathered: Gathered;
  private readonly line: number;

  constructor(body: string, gathered: Gathered, line: number) {
    this.parser = new ExpressionParser(body);
    this.gathered = gathered;
    this.line = line;
  }

  print(followsEquals: boolean): string {
    const node = this.parser.expression();
    return node.kind === "literal"
      ? this.source(node.from, node.to)
      : `_print(${this.literal(node)}, ${followsEquals})`;
  }

  /** `loopLength` is that of a loop's body, which is copied for each item. */
  statement(loopLength: number): string {
    const { parser } = this;
    const keyword = parser.tokens[parser.at++] ?? "";
    if (keyword === "if" || keyword === "elif") return `${keyword} ${this.truth(parser.expression())}`;
    if (keyword === "do") return `do ${this.value(parser.expression())}`;
    if (keyword === "filter") return `filter ${this.blockFilter("_instead")}`;
    if (keyword === "for") {
      const targets = this.upTo("in");
      const items = this.operate("list", ["", "| list"], [this.literal(parser.withoutCondition())]);
      const condition = parser.skip("if") ? `if ${this.truth(parser.expression())}` : "";
      return `for ${targets} _items(${items}, ${loopLength}) ${condition} ${this.upTo()}`;
    }
    if (keyword === "call")
      return `call ${parser.next === "(" ? this.assignments(")") : ""} ${this.value(parser.expression())}`;
    if (keyword !== "set") return `${keyword} ${this.assignments()}`;
    const target = this.upTo("=", "|");
    if (target.endsWith("|")) return `set ${target} ${this.blockFilter("_insteadValue")}`;
    return `set ${target} ${parser.next === undefined ? "" : this.value(parser.expression())}`;
  }

  /** The tokens up to the first of `last`, with that, or to the end. */
  private upTo(...last: string[]): string {
    const { parser } = this;
    const from = parser.at;
    while (parser.next !== undefined && !parser.skip(...last)) parser.at++;
    return this.source(from, parser.at);
  }

  /** Names, some of which are given a value, as in `with` and in a macro's parameters. */
  private assignments(last: string = ""): string {
    let text = "";
    while (this.parser.next !== undefined && !(last && text.endsWith(last))) {
      text += this.upTo("=", last);
      if (text.endsWith("=")) text += `${this.value(this.parser.expression())} `;
    }
    return text;
  }

  /** A filter's arguments are worked out after the filter before it has run, so they can use what that held back. */
  private blockFilter(last: string): string {
    const chain = new TagRewriter(`_held() | ${this.upTo()}`, this.gathered, this.line);
    return `_hold | ${last}(${chain.literal(chain.parser.expression())})`;
  }

  private source(from: number, to: number): string {
    return this.parser.tokens.slice(from, to).join(" ").replaceAll("\n", "\\n");
  }

  private around({ from, to, parts }: Node): string[] {
    return [...parts, undefined].map((part, at) => this.source(parts[at - 1]?.to ?? from, part?.from ?? to));
  }

  private operate(name: string, around: readonly string[], operands: readonly string[]): string {
    return `_operate(${[this.gathered.operations.push({ name, around, line: this.line }) - 1, ...operands].join(", ")})`;
  }

  /** An expression for a node's value, written out as a literal. That loses nothing on its way to JavaScript. */
  private literal(node: Node): string {
    if (node.kind !== "operation" || this.memberOf(node) !== undefined)
      return `_literal([${this.value(node)}] | string)`;
    return this.operate(
      node.name ?? "",
      this.around(node),
      node.parts.map((part) => this.literal(part)),
    );
  }

  /** `m.key` or `m['key']`, which the engine can look up itself, even if it is a macro or a loop's counter. */
  private memberOf(node: Node): { source: string; key: string } | undefined {
    const [owner, index, other] = node.parts;
    if (owner?.kind !== "name" || other !== undefined) return undefined;
    const source = this.source(node.from, node.to);
    if (node.name === "[]" && index?.kind === "literal" && index.to - index.from === 1 && !source.includes(":"))
      return { source, key: this.source(index.from, index.to) };
    return node.kind === "carrier" && node.name?.startsWith(".")
      ? { source, key: `"${node.name.slice(1)}"` }
      : undefined;
  }

  private noteMap({ from, parts }: Node): void {
    const { tokens } = this.parser;
    const keys = parts.filter((_, at) => at % 2 === 0);
    if (tokens[from] === "dict" && tokens[from + 1] === "(" && parts[0]?.kind === "name")
      this.gathered.maps.push(
        parts.flatMap((part) =>
          tokens[part.from - 1] === "=" && part.from > from ? `"${tokens[part.from - 2]}"` : [],
        ),
      );
    else if (tokens[from] === "{" && parts[0]?.from === from + 1)
      this.gathered.maps.push(keys.map((key) => (key.kind === "literal" ? this.source(key.from, key.to) : COMPUTED)));
  }

  private truth(node: Node): string {
    const isYesOrNo = node.kind === "operation" && /^(is|not|in|[=!<>]=?)$/.test(node.name ?? "");
    return `_value(${isYesOrNo ? this.literal(node) : this.operate("is", ["true if", "else false"], [this.literal(node)])})`;
  }

  private value(node: Node): string {
    const [first, second, third] = node.parts as [Node, Node, Node?];
    // JavaScript would drop its point, as it passes through `var`.
    if (node.kind === "literal" && /^\d+\.0+$/.test(this.source(node.from, node.to)))
      return `_value("${this.source(node.from, node.to)}")`;
    const member = this.memberOf(node);
    // A key that was made of a var has marks, and only an operation finds that.
    if (
      member !== undefined &&
      (node.name === "[]" || this.parser.tokens[node.to] !== "(") &&
      !/^"\d/.test(member.key)
    ) {
      const sought = this.operate("[]", ["", "[", "]"], [this.literal(first), `_literal([${member.key}] | string)`]);
      return `(${member.source} if ${member.source} is defined else _value(${sought}))`;
    }
    switch (node.kind) {
      case "operation":
        return `_value(${this.literal(node)})`;
      case "~":
        return `(_text(${this.literal(first)}) ~ _text(${this.literal(second)}))`;
      case "if":
        return `(${this.value(first)} if ${this.truth(second)} else ${third ? this.value(third) : "_nothing()"})`;
      case "or":
      case "and":
        return `(_held() if _decides(${this.literal(first)}, ${node.kind === "or"}) else ${this.value(second)})`;
      default:
        this.noteMap(node);
        return this.around(node).reduce((text, after, at) => text + this.value(node.parts[at - 1] as Node) + after);
    }
  }
}

/** The length of each loop's body, by where its `for` tag stands. */
function loopLengthsIn(source: string): Map<number, number> {
  const [open, lengths] = [[] as number[], new Map<number, number>()];
  for (const { words, index } of statementsIn(source)) {
    if (words[0] === "for") open.push(index);
    const start = words[0] === "endfor" ? open.pop() : undefined;
    if (start !== undefined) lengths.set(start, index - start);
  }
  return lengths;
}

/** Gives each turn of a loop a scope of its own, as Jinja does. The engine would carry a `set` over to the next. */
function scoped(statement: string, blocks: string[]): string {
  const [keyword = ""] = statement.split(" ");
  if (keyword === "for" || keyword === "if") blocks.push(keyword);
  if (keyword === "for") return `${statement} %}{% with`;
  const endsTurn = (keyword === "else" || keyword === "endfor") && blocks.at(-1) === "for";
  if (endsTurn) blocks[blocks.length - 1] = "else";
  if (keyword === "endfor" || keyword === "endif") blocks.pop();
  return endsTurn ? `endwith %}{% ${statement}` : statement;
}

/** Each tag keeps its lines, so that the engine's messages still name the right one. */
export function rewritten(source: string): Gathered & { text: string } {
  const gathered: Gathered = { operations: [], maps: [] };
  const loopLengths = loopLengthsIn(source);
  const blocks: string[] = [];
  let [line, done] = [1, 0];
  const text = source.replace(TAG, (tag: string, index: number) => {
    line += lineAt(source.slice(done, index), index) - 1;
    done = index;
    const [, open = "", body = "", close] = /^(\{[{%][-+]?)([\s\S]*?)([-+]?[%}]\})$/.exec(tag) ?? [];
    if (close === undefined || /^\{%[-+]?\s*raw\b/.test(tag)) return tag;
    const rewriter = new TagRewriter(body, gathered, line);
    const own = open.startsWith("{{")
      ? rewriter.print(source[index - 1] === "=")
      : rewriter.statement(loopLengths.get(index) ?? 0);
    return `${open} ${scoped(own, blocks)} ${body.replace(/[^\n]/g, "")}${close}`;
  });
  return { text, ...gathered };
}
