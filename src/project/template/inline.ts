// Makes a template self-contained: the macros that it uses are copied in, and so are the files that it includes.
// Escaping, dependencies and a step's definition then go by one text, and an edit to a macro reaches only its users.

import { refusal, within } from "../../errors.ts";
import { suggest } from "../../text.ts";
import { Flow, HOLDS, matchArguments } from "./flow.ts";
import { type MacroLibrary, type Member, type Passage, placeIn } from "./library.ts";
import { AS_VALUE, isTimeName } from "./scan.ts";
import { argumentsAt, boundBy, lineAt, statementsIn, TAG, variablesOf, WORD, wordsOf } from "./tags.ts";

const IMPORTS = ["import", "from"];

/** What the names in a passage stand for. */
interface Scope {
  /** By the name that they have here: `cents`, or `money.cents`. */
  readonly members: ReadonlyMap<string, Member>;
  readonly flow: Flow;
  /** Whether a name that holds the author's text prints as SQL. In a template that uses vars itself, it prints as a value. */
  readonly trustsText: boolean;
}

function tagsIn(text: string): string[][] {
  return (text.match(TAG) ?? []).map(wordsOf);
}

function localNames(words: readonly string[]): string[] {
  if (words[0] === "macro") return [words[1] ?? "", ...argumentsAt(words, 2).list.map(([name = ""]) => name)];
  return words[0] === "call" ? [] : boundBy(words);
}

/** The filter that says whether a tag prints SQL or a value, where the scan could not tell by itself. */
function filterFor(words: readonly string[], { flow, trustsText }: Scope, place: string): string | undefined {
  if (words.at(-1) === "safe") return undefined;
  const holds = flow.of(words);
  if (holds === HOLDS.value) return variablesOf(words).every(isTimeName) ? undefined : AS_VALUE;
  if (holds === HOLDS.code || holds === 0) return holds === HOLDS.code || trustsText ? "safe" : undefined;
  throw refusal(
    "unsafe_value",
    `${place}A value is joined to a macro's output, or to a table, inside one {{ }}.`,
    "Print each in a {{ }} of its own.",
  );
}

class Inliner {
  /** Each comes after those that it uses. */
  readonly definitions: Passage[] = [];
  private readonly library: MacroLibrary;
  private readonly held = new Map<Member, number>();
  private readonly copies = new Map<string, string>();

  constructor(library: MacroLibrary) {
    this.library = library;
  }

  /** A template's own text, or that of a file which it includes. `trail` has the files that led here. */
  body(passage: Passage, trail: readonly string[] = [], outer?: Scope): Passage[] {
    return this.rewrite(passage, this.scopeOf(passage, new Map(), outer), trail);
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
    return statementsIn(text).flatMap(({ words: [keyword = "", name, , ...rest], index, isConditional }) => {
      if (!IMPORTS.includes(keyword)) return [];
      const place = placeIn({ file, line: line + lineAt(text, index) - 1 });
      if (isConditional)
        throw refusal(
          "bad_template",
          `${place}An import cannot stand inside {% if %} or {% for %}.`,
          "Import each file under a name of its own.",
        );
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

  private scopeOf(passage: Passage | Member, given: ReadonlyMap<string, number>, outer?: Scope): Scope {
    const tags = tagsIn(passage.text);
    const members = new Map([...this.library.shared, ...(outer?.members ?? [])]);
    const isMember = "name" in passage;
    if (isMember) for (const member of this.library.membersOf(passage.file)) members.set(member.name, member);
    const whole = isMember ? { file: passage.file, line: 1, text: this.library.textOf(passage.file) } : passage;
    for (const [name, member] of this.importsIn(whole)) members.set(name, member);
    for (const [keyword, name = ""] of isMember ? tags.slice(1) : [])
      if (keyword === "set" && members.get(name)?.parameters === undefined && members.has(name))
        throw refusal(
          "bad_template",
          `${placeIn(passage)}"${name}" is set both in this macro and outside it.`,
          "Rename one of them.",
        );
    // A macro may call itself, and a name that the passage binds hides a member.
    for (const name of tags.flatMap(localNames).slice(isMember ? 1 : 0)) members.delete(name);
    const flow = new Flow(tags, given, {
      isMacro: (name): boolean => members.get(name)?.parameters !== undefined || outer?.flow.isMacro(name) === true,
      holds: (name): number => this.heldBy(members.get(name)) | (outer?.flow.holds(name) ?? 0),
    });
    // The caller would not know that its namespace now holds a value.
    const leak = tags.find((words) => words[0] === "set" && words[2] === "." && flow.of(words.slice(5)) & HOLDS.value);
    if (isMember && leak !== undefined && !tags.some((words) => words.includes("namespace")))
      throw refusal("unsafe_value", `${placeIn(passage)}A macro cannot put a value in its caller's namespace.`);
    const usesVars = tags.some((words) => words.includes("var") || words.includes("env_var"));
    return { members, flow, trustsText: isMember || (!usesVars && outer?.trustsText !== false) };
  }

  /** What a `set` at the top of a file holds. */
  private heldBy(member: Member | undefined): number {
    if (member === undefined || member.parameters !== undefined) return 0;
    if (!this.held.has(member))
      this.held.set(member, 0).set(member, this.scopeOf(member, new Map()).flow.of(wordsOf(member.text).slice(3)));
    return this.held.get(member) ?? 0;
  }

  /** The name of the copy of a member for calls in which its parameters hold these things. */
  private copyOf(member: Member, given: readonly [string, number][]): string {
    if (member.fault !== undefined)
      throw refusal("bad_template", placeIn(member) + member.fault, "Define it once, and put any {% if %} inside it.");
    const key = JSON.stringify([member.file, member.line, member.name, given]);
    const known = this.copies.get(key);
    if (known !== undefined) return known;
    const name = `${member.name}__${this.copies.size + 1}`;
    this.copies.set(key, name);
    const text = member.text.replace(/^(\{%[-+]?\s*\w+\s+)\w+/, `$1${name}`);
    const passages = this.rewrite({ ...member, text }, this.scopeOf(member, new Map(given)), []);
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
      const given = matchArguments(member.parameters ?? [], argumentsAt(words, last + 1).list)
        .map(([parameter, expression]): [string, number] => [parameter, scope.flow.of(expression)])
        .filter(([, holds]) => holds !== 0);
      result += tag.slice(done, index) + this.copyOf(member, given);
      done = (found[last]?.index ?? 0) + (words[last]?.length ?? 0);
    }
    return result + tag.slice(done);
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
        const filter = tag.startsWith("{{") ? filterFor(words, scope, place) : undefined;
        current += filter ? resolved.replace(/^(\{\{[-+]?)([\s\S]*?)([-+]?\}\})$/, `$1 ($2) | ${filter} $3`) : resolved;
      }
    }
    return [...passages, { text: current + text.slice(done), file, line }];
  }
}

/** The passages that make up a template once it is self-contained. One that needs nothing comes back as it is. */
export function inlined(source: string, library: MacroLibrary): Passage[] {
  const own = { text: source, file: undefined, line: 1 };
  const tags = tagsIn(source);
  const locals = tags.flatMap(localNames);
  const callsShared = (words: string[]): boolean =>
    words.some((word, at) => library.shared.has(word) && !locals.includes(word) && words[at + 1] === "(");
  if (!tags.some((words) => [...IMPORTS, "include"].includes(words[0] ?? "") || callsShared(words))) return [own];
  const inliner = new Inliner(library);
  const body = inliner.body(own);
  return [...inliner.definitions, ...body];
}
