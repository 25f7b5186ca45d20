// Makes a template self-contained: the macros that it uses are copied in, and so are the files that it includes.
// Dependencies and a step's definition then go by one text, and an edit to a macro reaches only its users.

import { refusal, within } from "../../errors.ts";
import { suggest } from "../../text.ts";
import { type MacroLibrary, type Member, type Passage, placeIn } from "./library.ts";
import { argumentsAt, boundBy, lineAt, statementsIn, TAG, WORD, wordsOf } from "./tags.ts";

const IMPORTS = ["import", "from"];

/** The members that a passage can use, by the name that they have there: `cents`, or `money.cents`. */
type Scope = ReadonlyMap<string, Member>;

function tagsIn(text: string): string[][] {
  return (text.match(TAG) ?? []).map(wordsOf);
}

function localNames(words: readonly string[]): string[] {
  if (words[0] === "macro") return [words[1] ?? "", ...argumentsAt(words, 2).list.map(([name = ""]) => name)];
  return words[0] === "call" ? [] : boundBy(words);
}

class Inliner {
  /** Each comes after those that it uses. */
  readonly definitions: Passage[] = [];
  private readonly library: MacroLibrary;
  private readonly copies = new Map<Member, string>();

  constructor(library: MacroLibrary) {
    this.library = library;
  }

  /** A template's own text, or that of a file which it includes. `trail` has the files that led here. */
  body(passage: Passage, trail: readonly string[] = [], outer?: Scope): Passage[] {
    return this.rewrite(passage, this.scopeOf(passage, outer), trail);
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

  private scopeOf(passage: Passage | Member, outer?: Scope): Scope {
    const tags = tagsIn(passage.text);
    const members = new Map([...this.library.shared, ...(outer ?? [])]);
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
    return members;
  }

  /** The name of a member's copy. */
  private copyOf(member: Member): string {
    if (member.fault !== undefined)
      throw refusal("bad_template", placeIn(member) + member.fault, "Define it once, and put any {% if %} inside it.");
    const known = this.copies.get(member);
    if (known !== undefined) return known;
    const name = `${member.name}__${this.copies.size + 1}`;
    this.copies.set(member, name);
    const text = member.text.replace(/^(\{%[-+]?\s*\w+\s+)\w+/, `$1${name}`);
    const passages = this.rewrite({ ...member, text }, this.scopeOf(member), []);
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
      const siblings = [...scope.keys()].filter((name) => name.startsWith(`${word}.`));
      const last = siblings.length > 0 && words[at + 1] === "." ? at + 2 : at;
      const name = words.slice(at, last + 1).join("");
      const member = scope.get(name);
      if (member === undefined && last > at && word !== "macros")
        throw refusal(
          "undefined_name",
          `${place}The template uses "${name}", which is not defined.`,
          suggest(name, siblings),
        );
      if (member === undefined || (member.parameters !== undefined && words[last + 1] !== "(")) continue;
      result += tag.slice(done, index) + this.copyOf(member);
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
      else current += this.resolve(tag, scope, place);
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
