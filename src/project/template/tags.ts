// Jinja's tags, and the words in them.

const BUILT_IN = new Set(
  "and or not in is if else true false none True False None recursive loop caller range dict namespace varargs kwargs".split(
    " ",
  ),
);

export const STRING: string = String.raw`"(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\[\s\S])*'`;
export const TAG: RegExp = new RegExp(
  String.raw`\{#[\s\S]*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}[\s\S]*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{\{(?:${STRING}|[^"'])*?\}\}|\{%(?:${STRING}|[^"'])*?%\}`,
  "g",
);
export const WORD: RegExp = new RegExp(String.raw`${STRING}|\d[\w.]*|\w+|[=!<>]=|\S`, "g");

export function wordsOf(tag: string): string[] {
  if (tag.startsWith("{#") || /^\{%[-+]?\s*raw\b/.test(tag)) return [];
  return tag.replace(/^\{[{%][-+]?|[-+]?[%}]\}$/g, "").match(WORD) ?? [];
}

export function boundBy(words: readonly string[]): string[] {
  const [keyword = ""] = words;
  if (keyword === "macro" || keyword === "call") return words.slice(1);
  if (keyword === "with") return words.filter((_, at) => words[at + 1] === "=");
  const stop = words.indexOf(keyword === "for" ? "in" : "=");
  return keyword === "for" || keyword === "set" ? words.slice(1, stop < 0 ? 2 : stop) : [];
}

export function variablesOf(words: readonly string[]): string[] {
  return words.filter((word, at) => {
    const before = words[at - 1] ?? "";
    const isMember = [".", "|", "is", "filter"].includes(before) || (before === "not" && words[at - 2] === "is");
    return /^[A-Za-z_]/.test(word) && !BUILT_IN.has(word) && !isMember && words[at + 1] !== "=";
  });
}

/** The arguments of the call whose opening parenthesis is at `open`, each as its words, and where the call ends. */
export function argumentsAt(words: readonly string[], open: number): { list: string[][]; end: number } {
  const list: string[][] = [[]];
  let end = open + 1;
  for (let depth = 0; end < words.length && (depth > 0 || !")]".includes(words[end] as string)); end++) {
    const word = words[end] as string;
    depth += Number("([{".includes(word)) - Number(")]}".includes(word));
    if (word === "," && depth === 0) list.push([]);
    else list.at(-1)?.push(word);
  }
  return { list: list.filter((each) => each.length > 0), end };
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

export interface Statement {
  readonly words: string[];
  readonly index: number;
  readonly end: number;
  /** It stands inside an `if` or a `for`. */
  readonly isConditional: boolean;
}

/** A text's `{% %}` tags. */
export function statementsIn(text: string): Statement[] {
  let depth = 0;
  return [...text.matchAll(TAG)].flatMap(({ 0: tag, index }) => {
    const words = tag.startsWith("{%") ? wordsOf(tag) : [];
    depth += Number(/^(if|for)$/.test(words[0] ?? "")) - Number(/^end(if|for)$/.test(words[0] ?? ""));
    return words.length === 0 ? [] : { words, index, end: index + tag.length, isConditional: depth > 0 };
  });
}

/** SQL as a template that gives just that, so that a name or a value with braces in it stays text. */
export function asTemplate(sql: string): string {
  return sql.replace(/\{[{%#]/g, '{{ "$&" }}');
}

/** Each parameter with the argument that a call gives it. */
export function matchArguments(parameters: readonly string[], list: readonly string[][]): [string, string[]][] {
  return list.flatMap((words, at): [string, string[]][] => {
    const names = words[0] === "*" || words[0] === "**" ? parameters : [words[1] === "=" ? words[0] : parameters[at]];
    return names.flatMap((name): [string, string[]][] => (name === undefined ? [] : [[name, words]]));
  });
}
