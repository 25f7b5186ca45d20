// A rough rendering of a dbt model, to see what its SQL is like. Only dbt can really run its Jinja, which calls Python
// and the warehouse. So the project's macros are expanded, `is_incremental()` is decided, every other branch is kept,
// and a word stands in for whatever is not known.

import { runsOf } from "../collections.ts";
import { argumentsAt, matchArguments, TAG, wordsOf } from "../project/template/tags.ts";
import { type DbtNode, type DbtProject, ownMacrosOf } from "./manifest.ts";

export const STAND_INS = { own: "_dbt_this", table: "_dbt_table", value: "_dbt_value", clock: "_dbt_clock" } as const;
const [YES, NO] = ["_dbt_true", "_dbt_false"];

/** Macros that call each other can make text without end. */
const MAX_EXPANSIONS = 2000;
const MAX_VALUE_LENGTH = 200_000;

const CLOCK_CALLS = /^(run_started_at|now|utcnow|today)$/;
const QUERY_CALLS = /^(run_query|load_result|get_columns_in_relation)$/;
const OPERATORS = /^(and|or|not|in|is|else|none|None)$/;

export interface Sketch {
  readonly sql: string;
  /** Where in the model's own text each part of `sql` comes from, in order. */
  readonly origins: readonly { readonly from: number; readonly offset: number; readonly macro: string | undefined }[];
  /** What it takes from outside the project's text: var, env_var, a clock or a query. */
  readonly inputs: ReadonlySet<string>;
}

type Names = Map<string, string>;

/** An open `if`, `for`, `set` or `call`. */
interface Block {
  /** Whether the present branch is taken. Absent if that is not known. */
  holds: boolean | undefined;
  /** An earlier branch was surely taken. */
  isSettled: boolean;
  /** The name that its text goes to, in place of the output. */
  readonly into?: string;
  text: string;
}

function splitAt(words: readonly string[], separator: string): string[][] {
  let depth = 0;
  const marked = words.map((word) => {
    depth += Number(word === "(") - Number(word === ")");
    return depth === 0 && word === separator ? undefined : word;
  });
  return runsOf(marked, (_, next) => next !== undefined).map((run) => run.filter((word) => word !== undefined));
}

function unquoted(word: string = ""): string {
  return word.slice(1, -1).replace(/\\(.)/gs, (_, char) => (char === "n" ? " " : char));
}

class Sketcher {
  readonly inputs = new Set<string>();
  /** The outermost macro that the model's present tag has called. */
  called: string | undefined;
  private readonly project: DbtProject;
  private readonly macros: readonly DbtProject["macros"][string][];
  private readonly isIncremental: boolean;
  private readonly open: string[] = [];
  private expansions = 0;

  constructor(project: DbtProject, isIncremental: boolean) {
    this.project = project;
    this.isIncremental = isIncremental;
    this.macros = ownMacrosOf(project);
  }

  /** Calls `print` with each piece of the output, and the offset in `source` that it comes from. */
  render(source: string, names: Names, print: (text: string, offset: number) => void): void {
    const blocks: Block[] = [];
    const isTaken = (): boolean => blocks.every(({ holds }) => holds !== false);
    const emit = (text: string, offset: number): void => {
      const capture = blocks.findLast(({ into }) => into !== undefined);
      if (capture === undefined) print(text, offset);
      else capture.text += text;
    };
    // In a branch that may not be taken, the name may as well keep what it held.
    const bind = (name: string, value: string, adds: boolean = blocks.some(({ holds }) => !holds)): void =>
      void names.set(
        name,
        `${adds && names.has(name) ? `${names.get(name)} ` : ""}${value}`.slice(0, MAX_VALUE_LENGTH),
      );
    let done = 0;
    for (const { 0: tag, index } of source.matchAll(TAG)) {
      if (isTaken()) emit(source.slice(done, index), done);
      done = index + tag.length;
      const words = wordsOf(tag);
      const [keyword = "", name = ""] = words;
      const after = (word: string): string => this.valueOf(words.slice(words.indexOf(word) + 1), names);
      const top = blocks.at(-1);
      if (!tag.startsWith("{%") || (keyword === "do" && name === "return")) {
        const value = isTaken() ? this.valueOf(words.slice(keyword === "do" ? 1 : 0), names) : "";
        // A query or a clock that is printed inside quotes must not be taken for mere text.
        emit(source[index - 1] === "'" && value.includes("_dbt_") ? `'${value}'` : value, index);
      } else if (keyword === "if") {
        const holds = this.truthOf(words.slice(1), names);
        blocks.push({ holds, isSettled: holds === true, text: "" });
      } else if (top !== undefined && (keyword === "elif" || keyword === "else")) {
        const holds = keyword === "else" ? true : this.truthOf(words.slice(1), names);
        top.holds = top.isSettled ? false : top.holds === undefined && holds ? undefined : holds;
        top.isSettled ||= holds === true;
      } else if (keyword === "for") {
        blocks.push({ holds: undefined, isSettled: false, text: "" });
        if (isTaken()) bind(name, after("in"), false);
      } else if (keyword === "call" || (keyword === "set" && !words.includes("="))) {
        const into = keyword === "set" ? name : unquoted(words.find((word) => /^["']/.test(word)));
        blocks.push({ holds: true, isSettled: true, into, text: "" });
      } else if (/^end(if|for|set|call)$/.test(keyword)) {
        blocks.pop();
        if (top?.into !== undefined && isTaken()) bind(top.into, top.text);
      } else if (keyword === "set" && isTaken()) bind(name, after("="), words[2] === "." || undefined);
      else if (keyword === "do" && words[2] === "." && isTaken()) bind(name, after(words[3] ?? ""), true);
    }
    emit(source.slice(done), done);
  }

  /** Absent if the condition depends on more than `is_incremental()`. */
  private truthOf(words: readonly string[], names: Names): boolean | undefined {
    const atom = (part: readonly string[]): boolean | undefined => {
      const value = this.valueOf(part, names).replace(/[\s()]/g, "");
      return value === YES || value === NO ? (value === YES) !== (part[0] === "not") : undefined;
    };
    const all = (parts: (boolean | undefined)[], decisive: boolean): boolean | undefined =>
      parts.includes(decisive) ? decisive : parts.includes(undefined) ? undefined : !decisive;
    return all(
      splitAt(words, "or").map((part) => all(splitAt(part, "and").map(atom), false)),
      true,
    );
  }

  /** An expression as the text that it might print. Attributes, subscripts and filters pass their subject on. */
  private valueOf(words: readonly string[], names: Names): string {
    // An argument may begin with its name.
    if (words[1] === "=") return this.valueOf(words.slice(2), names);
    const [chosen = [], choice, ...more] = splitAt(words, "if");
    const [condition = [], other = []] = splitAt(choice ?? [], "else");
    const holds = choice === undefined || more.length > 0 ? undefined : this.truthOf(condition, names);
    if (holds !== undefined) return this.valueOf(holds ? chosen : other, names);
    let result = "";
    for (let at = 0; at < words.length; at++) {
      const word = words[at] as string;
      if (word === "if") at = words.includes("else", at) ? words.indexOf("else", at) : words.length;
      else if (/^["']/.test(word)) result += unquoted(word);
      else if (word === "[" && /[\w)\]]$/.test(words[at - 1] ?? "")) at = argumentsAt(words, at).end;
      else if (word === "." || word === "|") {
        const { list, end } = words[at + 2] === "(" ? argumentsAt(words, at + 2) : { list: [], end: at + 1 };
        if (words[at + 1] === "format")
          for (const each of list) result = result.replace(/\{\w*\}|%s/, () => this.valueOf(each, names));
        at = end;
      } else if (/^[A-Za-z_]/.test(word) && !OPERATORS.test(word)) {
        const { value, end } = this.nameAt(words, at, names);
        [result, at] = [result + value, end];
      } else if (/^(\d|[-(),]$)/.test(word)) result += word;
    }
    return result;
  }

  /** The value of the name or call that begins at `at`, and where it ends. */
  private nameAt(words: readonly string[], at: number, names: Names): { value: string; end: number } {
    const first = words[at] as string;
    if (first === "this" || names.has(first)) return { value: names.get(first) ?? STAND_INS.own, end: at };
    let last = at;
    while (words[last + 1] === "." && !CLOCK_CALLS.test(words[last] ?? "")) last += 2;
    let name = words[last] ?? "";
    let call = words[last + 1] === "(" ? argumentsAt(words, last + 1) : undefined;
    let candidates = [name];
    if (name === "dispatch" && call !== undefined && words[call.end + 1] === "(") {
      name = unquoted(call.list[0]?.at(-1));
      candidates = [`${this.project.metadata.adapter_type}__${name}`, `default__${name}`];
      call = argumentsAt(words, call.end + 1);
    }
    const end = call?.end ?? last;
    const expansion = call && this.expand(candidates, last > at ? first : undefined, call.list, names);
    return { value: expansion ?? this.builtIn(name, call?.list, names), end };
  }

  private builtIn(name: string, list: readonly string[][] | undefined, names: Names): string {
    if (CLOCK_CALLS.test(name) || QUERY_CALLS.test(name) || /^((env_)?var|invocation_id)$/.test(name))
      this.inputs.add(name);
    if (CLOCK_CALLS.test(name)) return STAND_INS.clock;
    if (list === undefined || /^(env_)?var$/.test(name)) return STAND_INS.value;
    if (name === "is_incremental") return this.isIncremental ? YES : NO;
    if (name === "ref" || name === "source") return STAND_INS.table;
    if (["config", "log", "print"].includes(name)) return "";
    const given = list.map((each) => this.valueOf(each, names)).join(", ");
    if (name === "load_result") return `(${names.get(given) ?? ""}\n)`;
    if (name.endsWith("_relation")) return given.includes(STAND_INS.own) ? STAND_INS.own : STAND_INS.table;
    return name === "return" ? given : `${name}(${given}\n)`;
  }

  /** The output of the first of these macros that the project or its packages have. */
  private expand(
    candidates: readonly string[],
    owner: string | undefined,
    list: readonly string[][],
    outer: Names,
  ): string | undefined {
    const found = candidates.flatMap((name) => this.macros.filter((macro) => macro.name === name));
    const macro = found.find((each) => each.package_name === (owner ?? this.project.metadata.project_name)) ?? found[0];
    // A project's own ref() or is_incremental() is a wrapper, and means what dbt's does.
    if (macro === undefined || /^(ref|source|is_incremental)$/.test(macro.name)) return undefined;
    if (this.open.includes(macro.macro_sql) || ++this.expansions > MAX_EXPANSIONS) return STAND_INS.value;
    this.called ??= macro.name;
    const header = macro.macro_sql.match(TAG)?.[0] ?? "";
    const parameters = argumentsAt(wordsOf(header), 2).list;
    const names: Names = new Map(parameters.map(([name = "", , ...usual]) => [name, this.valueOf(usual, new Map())]));
    for (const [name, words] of matchArguments([...names.keys()], list)) names.set(name, this.valueOf(words, outer));
    let output = "";
    this.open.push(macro.macro_sql);
    this.render(macro.macro_sql, names, (text) => {
      output += text;
    });
    this.open.pop();
    // The new line ends a comment that the macro's last line may hold.
    return `${output.slice(0, MAX_VALUE_LENGTH).trim()}${output.includes("--") ? "\n" : ""}`;
  }
}

/** A model's SQL as a later run would have it, or as its first would. */
export function sketchOf(project: DbtProject, node: DbtNode, isIncremental: boolean): Sketch {
  const sketcher = new Sketcher(project, isIncremental);
  const source = node.raw_code ?? "";
  const origins: Sketch["origins"][number][] = [];
  let sql = "";
  sketcher.render(source, new Map(), (text, offset) => {
    const isVerbatim = source.startsWith(text, offset);
    for (const { index } of isVerbatim ? text.matchAll(/^/gm) : [{ index: 0 }])
      origins.push({
        from: sql.length + index,
        offset: offset + index,
        macro: isVerbatim ? undefined : sketcher.called,
      });
    sketcher.called = undefined;
    sql += text;
  });
  return { sql, origins, inputs: sketcher.inputs };
}
