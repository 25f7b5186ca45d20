import { AS_VALUE } from "./scan.ts";
// Makes a template self-contained: the macros that it uses are copied in, and so are the files that it includes.
// Escaping, dependencies and a step's definition then go by one text, and an edit to a macro reaches only its users.

import { refusal, within } from "../../errors.ts";
import { suggest } from "../../text.ts";
import { type MacroLibrary, type Member, type Passage, placeIn } from "./library.ts";
import { TIME_NAMES } from "./scan.ts";
import { argumentsAt, boundBy, lineAt, TAG, variablesOf, WORD, wordsOf } from "./tags.ts";

/** Words by which a value may come from outside the author's text. A namespace can be given one anywhere. */
const FROM_OUTSIDE = [
  "var",
  "env_var",
  "namespace",
  "caller",
  "previtem",
  "nextitem",
  "varargs",
  "kwargs",
  "macros",
  ...TIME_NAMES,
];
const IMPORTS = ["import", "from"];

/** What the names in a passage stand for. */
interface Scope {
  /** By the name that they have here: `cents`, or `money.cents`. */
  readonly members: ReadonlyMap<string, Member>;
  /** Local names whose values may come from outside. */
  readonly outside: ReadonlySet<string>;
  /** In a macro, what the author passed as text is printed as SQL, whatever vars the template uses elsewhere. */
  readonly isMacro: boolean;
}

function statementsIn(text: string): string[][] {
  return (text.match(TAG) ?? []).filter((tag) => tag.startsWith("{%")).map(wordsOf);
}

function isFromOutside(words: readonly string[], outside: ReadonlySet<string>): boolean {
  return words.some((word) => FROM_OUTSIDE.includes(word) || outside.has(word));
}

/** `given`, and every name that the statements could pass such a value on to. */
function namesFromOutside(statements: readonly string[][], given: readonly string[], isMember: boolean): Set<string> {
  const outside = new Set(given);
  const bindings = statements.flatMap((words, at) => {
    if (words[0] !== "macro") return [{ names: boundBy(words), words, isUnknown: words[0] === "call" }];
    // The calls of a macro that is defined in place are not followed.
    const isInPlace = at > 0 || !isMember;
    return argumentsAt(words, 2).list.map((each) => ({
      names: each.slice(0, 1),
      words: each.slice(1),
      isUnknown: isInPlace,
    }));
  });
  for (let size = -1; size !== outside.size; ) {
    size = outside.size;
    for (const { names, words, isUnknown } of bindings)
      if (isUnknown || isFromOutside(words, outside))
        for (const name of names.filter((each) => /^[A-Za-z_]/.test(each))) outside.add(name);
  }
  return outside;
}

class Inliner {
  /** Each comes after those that it uses. */
  readonly definitions: Passage[] = [];
  private readonly library: MacroLibrary;
  private readonly copies = new Map<string, string>();

  constructor(library: MacroLibrary) {
    this.library = library;
  }

  /** A template's own text, or that of a file which it includes. `trail` has the files that led here. */
  body(passage: Passage, trail: readonly string[] = [], outer?: Scope): Passage[] {
    const scope = this.scopeOf(passage, [], outer);
    return this.rewrite(passage, { ...scope, isMacro: outer?.isMacro ?? false }, trail);
  }

  private fileNamed(place: string, word: string | undefined): string {
    if (!/^["']/.test(word ?? ""))
      throw refusal("bad_template", `${place}A file to import or include must be named in quotes.`);
    const file = this.library.pathOf(word?.slice(1, -1) ?? "");
    if (place === "") this.library.textOf(file);
    else within(place.slice(0, -2), () => this.library.textOf(file));
    return file;
  }

  /** The members that a text's `import` and `from` tags bring in. */
  private importsIn({ text, file, line }: Passage): [string, Member][] {
    return [...text.matchAll(TAG)].flatMap(({ 0: tag, index }) => {
      const [keyword = "", name, , ...rest] = tag.startsWith("{%") ? wordsOf(tag) : [];
      if (!IMPORTS.includes(keyword)) return [];
      const place = placeIn({ file, line: line + lineAt(text, index) - 1 });
      const from = this.fileNamed(place, name);
      const members = this.library.membersOf(from);
      if (keyword === "import") return members.map((member): [string, Member] => [`${rest[0]}.${member.name}`, member]);
      const wanted = rest
        .join(" ")
        .replace(/ with(out)? context$/, "")
        .split(" , ");
      return wanted.map((each): [string, Member] => {
        const [own = "", alias = own] = each.split(" as ");
        const member = members.findLast((known) => known.name === own);
        if (member !== undefined) return [alias, member];
        throw refusal(
          "undefined_name",
          `${place}${from} has no macro "${own}".`,
          suggest(
            own,
            members.map((known) => known.name),
          ),
        );
      });
    });
  }

  private scopeOf(passage: Passage | Member, given: readonly string[], outer?: Scope): Scope {
    const statements = statementsIn(passage.text);
    const members = new Map([...this.library.shared, ...(outer?.members ?? [])]);
    const isMember = "name" in passage;
    if (isMember) for (const member of this.library.membersOf(passage.file)) members.set(member.name, member);
    const whole = isMember ? { file: passage.file, line: 1, text: this.library.textOf(passage.file) } : passage;
    for (const [name, member] of this.importsIn(whole)) members.set(name, member);
    const localNames = (words: string[]): string[] =>
      words[0] === "macro"
        ? [words[1] ?? "", ...argumentsAt(words, 2).list.map(([name = ""]) => name)]
        : words[0] === "call"
          ? []
          : boundBy(words);
    // A macro may call itself, and a name that the passage binds hides a member.
    for (const name of statements.flatMap(localNames).slice(isMember ? 1 : 0)) members.delete(name);
    const sets = [...members].flatMap(([name, member]) => (this.holdsOutsideValue(member) ? name.split(".") : []));
    const outside = namesFromOutside(statements, [...given, ...sets, ...(outer?.outside ?? [])], isMember);
    return { members, outside, isMacro: isMember };
  }

  /** Only a `set` of plain literals is known to hold the author's own text. */
  private holdsOutsideValue({ parameters, text }: Member): boolean {
    const words = wordsOf(text).slice(3);
    return parameters === undefined && variablesOf(words).length > 0;
  }

  /** The name of the copy of a member for calls in which these parameters may come from outside. */
  private copyOf(member: Member, outside: readonly string[]): string {
    const key = JSON.stringify([member.file, member.line, member.name, outside]);
    const known = this.copies.get(key);
    if (known !== undefined) return known;
    const name = `${member.name}__${this.copies.size + 1}`;
    this.copies.set(key, name);
    const text = member.text.replace(/^(\{%[-+]?\s*\w+\s+)\w+/, `$1${name}`);
    const passages = this.rewrite({ ...member, text }, this.scopeOf(member, outside), []);
    this.definitions.push(...passages);
    return name;
  }

  /** A tag with each member that it names replaced by a copy's name. */
  private resolve(tag: string, scope: Scope, place: string): string {
    const found = [...tag.matchAll(WORD)];
    const words = found.map(([word]) => word);
    let [result, done] = ["", 0];
    for (const [at, { 0: word, index }] of found.entries()) {
      if (index < done || [".", "|", "is"].includes(words[at - 1] ?? "") || words[at + 1] === "=") continue;
      const siblings = [...scope.members.keys()].filter((name) => name.startsWith(`${word}.`));
      const last = siblings.length > 0 && words[at + 1] === "." ? at + 2 : at;
      const name = words.slice(at, last + 1).join("");
      const member = scope.members.get(name);
      if (member === undefined && last > at && word !== "macros")
        throw refusal(
          "undefined_name",
          `${place}The template uses "${name}", which is not defined.`,
          suggest(name, siblings),
        );
      if (member === undefined || (member.parameters !== undefined && words[last + 1] !== "(")) continue;
      const outside = (member.parameters === undefined ? [] : argumentsAt(words, last + 1).list).flatMap(
        (each, position) => {
          if (!isFromOutside(each, scope.outside)) return [];
          return each[0] === "*"
            ? (member.parameters ?? [])
            : ((each[1] === "=" ? each[0] : member.parameters?.[position]) ?? []);
        },
      );
      result += tag.slice(done, index) + this.copyOf(member, outside.sort());
      done = (found[last]?.index ?? 0) + (words[last]?.length ?? 0);
    }
    return result + tag.slice(done);
  }

  /** The filter that says whether what a macro prints is the author's text or a value, unless the scan can tell by itself. */
  private filterFor(words: readonly string[], { outside }: Scope): string | undefined {
    const isCall =
      [...this.copies.values(), "caller"].includes(words[0] ?? "") && argumentsAt(words, 1).end === words.length - 1;
    if (words.at(-1) === "safe") return undefined;
    if (isCall || !isFromOutside(words, outside)) return "safe";
    return words.some((word) => outside.has(word)) ? AS_VALUE : undefined;
  }

  private rewrite(passage: Passage, scope: Scope, trail: readonly string[]): Passage[] {
    const { text, file } = passage;
    const passages: Passage[] = [];
    let [current, line, done] = ["", passage.line, 0];
    for (const { 0: tag, index } of text.matchAll(TAG)) {
      const words = wordsOf(tag);
      const lineOf = (offset: number): number => passage.line + lineAt(text, offset) - 1;
      const keyword = tag.startsWith("{%") ? (words[0] ?? "") : "";
      const place = file === undefined ? "" : placeIn({ file, line: lineOf(index) });
      // What stands in for a tag that is taken out keeps its lines, and its control of white space.
      const [left, right] = [tag[2] === "-" ? "-" : "", tag.at(-3) === "-" ? "-" : ""];
      current += text.slice(done, index);
      done = index + tag.length;
      if (IMPORTS.includes(keyword)) current += `{#${left} ${tag.replace(/[^\n]/g, "")} ${right}#}`;
      else if (keyword === "include") {
        const included = this.fileNamed(place, words[1]);
        if (trail.includes(included)) throw refusal("cycle", `${place}${included} includes itself.`);
        const own = { text: this.library.textOf(included).replace(/\n$/, ""), file: included, line: 1 };
        passages.push(
          { text: `${current}{%${left} with %}`, file, line },
          ...this.body(own, [...trail, included], scope),
        );
        [current, line] = [`{% endwith ${right}%}`, lineOf(done)];
      } else if (words.length === 0) current += tag;
      else {
        const resolved = this.resolve(tag, scope, place);
        const filter = scope.isMacro && tag.startsWith("{{") ? this.filterFor(wordsOf(resolved), scope) : undefined;
        current += filter ? resolved.replace(/^(\{\{[-+]?)([\s\S]*?)([-+]?\}\})$/, `$1 ($2) | ${filter} $3`) : resolved;
      }
    }
    return [...passages, { text: current + text.slice(done), file, line }];
  }
}

/** The passages that make up a template once it is self-contained. One that needs nothing comes back as it is. */
export function inlined(source: string, library: MacroLibrary): Passage[] {
  const own = { text: source, file: undefined, line: 1 };
  if (library.shared.size === 0 && !/\{%[-+]?\s*(import|from|include)\b/.test(source)) return [own];
  const inliner = new Inliner(library);
  const body = inliner.body(own);
  return [...inliner.definitions, ...body];
}
