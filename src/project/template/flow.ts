// Follows what each name of a template may hold, so that what it prints is escaped as what it is.

import { READ_CALLS } from "../../reads/registry.ts";
import { TIME_NAMES } from "./scan.ts";
import { argumentsAt, boundBy } from "./tags.ts";

/** Flags for what an expression may be made of. With neither, it is text that the author wrote. */
export const HOLDS = {
  /** Something from outside: a var, the environment or a time. */
  value: 1,
  /** A table, or a macro's output, in which any values are already marked. */
  code: 2,
} as const;

const SOURCES = ["var", "env_var", "macros", "varargs", "kwargs", ...TIME_NAMES];

/** What is known of the names that a passage does not bind. A member of an import goes by `alias.name`. */
export interface Surroundings {
  isMacro(name: string): boolean;
  holds(name: string): number;
}

/** Where the condition of `a if condition else b` ends. It picks a side, and is no part of the result. */
function endOfCondition(words: readonly string[], from: number): number {
  let at = from;
  for (let depth = 0; at < words.length; at++) {
    const word = words[at] as string;
    depth += Number("([{".includes(word)) - Number(")]}".includes(word));
    if (depth < 0 || (depth === 0 && (word === "else" || word === ","))) break;
  }
  return at;
}

/** Each parameter with the argument that a call gives it. */
export function matchArguments(parameters: readonly string[], list: readonly string[][]): [string, string[]][] {
  return list.flatMap((words, at): [string, string[]][] => {
    const names = words[0] === "*" || words[0] === "**" ? parameters : [words[1] === "=" ? words[0] : parameters[at]];
    return names.flatMap((name): [string, string[]][] => (name === undefined ? [] : [[name, words]]));
  });
}

/** What the names of one passage hold. The order of its tags is ignored, so a name holds all that it is ever given. */
export class Flow implements Surroundings {
  private readonly names: Map<string, number>;
  /** The macros that the passage defines, with their parameters. */
  private readonly macros = new Map<string, string[]>();
  private readonly outer: Surroundings;

  /** `tags` are the words of its tags. `given` has what its parameters hold, if it is a macro. */
  constructor(tags: readonly string[][], given: ReadonlyMap<string, number>, outer: Surroundings) {
    this.names = new Map(given);
    this.outer = outer;
    for (const words of tags.filter(([keyword]) => keyword === "macro"))
      this.macros.set(
        words[1] ?? "",
        argumentsAt(words, 2).list.map(([name = ""]) => name),
      );
    const namespaces = tags.filter((words) => words.includes("namespace")).flatMap(boundBy);
    const bindings = tags.flatMap((words) => this.bindingsIn(words, namespaces));
    for (let hasGrown = true; hasGrown; ) {
      hasGrown = false;
      for (const [name, words] of bindings) {
        const holds = (this.names.get(name) ?? 0) | this.of(words);
        hasGrown ||= holds !== this.names.get(name);
        this.names.set(name, holds);
      }
    }
  }

  isMacro(name: string): boolean {
    return this.macros.has(name) || this.outer.isMacro(name);
  }

  holds(name: string): number {
    return (this.names.get(name) ?? 0) | this.outer.holds(name);
  }

  /** What an expression holds. */
  of(words: readonly string[]): number {
    let holds = 0;
    for (let at = 0; at < words.length; at++) {
      const word = words[at] as string;
      const dotted = words.slice(at, at + 3).join("");
      const open = at + (this.isMacro(dotted) ? 3 : 1);
      const givesCode = open > at + 1 || this.isMacro(word) || READ_CALLS.has(word) || word === "caller";
      if (word === "if") at = endOfCondition(words, at + 1);
      else if (words[at - 1] === "." || words[at + 1] === "=") continue;
      else if (givesCode && words[open] === "(") [holds, at] = [holds | HOLDS.code, argumentsAt(words, open).end];
      else if (word === "this") holds |= HOLDS.code;
      else if (SOURCES.includes(word)) holds |= HOLDS.value;
      else if (word !== "loop" || /item$/.test(dotted)) holds |= this.holds(word) | this.holds(dotted);
    }
    return holds;
  }

  /** The names that a tag gives something to, each with the expression. */
  private bindingsIn(words: readonly string[], namespaces: readonly string[]): [string, readonly string[]][] {
    const [keyword] = words;
    const each = (names: readonly string[], expression: readonly string[]): [string, readonly string[]][] =>
      names.map((name) => [name, expression]);
    if (keyword === "macro") return argumentsAt(words, 2).list.map(([name = "", ...rest]) => [name, rest]);
    const passed = words.flatMap((word, at) =>
      words[at + 1] === "(" ? matchArguments(this.macros.get(word) ?? [], argumentsAt(words, at + 1).list) : [],
    );
    // What a macro hands to the body of a call is not followed, and so counts as a value.
    if (keyword === "call")
      return [...passed, ...each(words[1] === "(" ? argumentsAt(words, 1).list.flat() : [], ["var"])];
    if (keyword === "for")
      return [...passed, ...each([...boundBy(words), "loop"], words.slice(words.indexOf("in") + 1))];
    if (keyword !== "set" && keyword !== "with") return passed;
    // A `set` with a body holds what that prints. One of an attribute may reach any namespace.
    const expression = words.includes("=") ? words.slice(words.indexOf("=") + 1) : ["this"];
    return [...passed, ...each([...boundBy(words), ...(words[2] === "." ? namespaces : [])], expression)];
  }
}
