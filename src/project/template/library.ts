import { cached } from "../../collections.ts";
import { refusal } from "../../errors.ts";
import { GLOBALS } from "./scan.ts";
import { argumentsAt, lineAt, type Statement, statementsIn } from "./tags.ts";

/** Some of a template's text, and where it begins. `file` is absent for the template's own. */
export interface Passage {
  readonly text: string;
  readonly file: string | undefined;
  readonly line: number;
}

/** A macro, or a `set` outside any macro. */
export interface Member extends Passage {
  readonly name: string;
  readonly file: string;
  /** Absent for a `set`. */
  readonly parameters: readonly string[] | undefined;
  /** Why it cannot be used. Members are found without running the file, so none may depend on that. */
  readonly fault: string | undefined;
}

export function placeIn({ file, line }: Pick<Passage, "file" | "line">): string {
  return file === undefined ? "" : `${file}:${line}: `;
}

function membersIn(file: string, text: string): Member[] {
  const members: Member[] = [];
  const open: Statement[] = [];
  for (const statement of statementsIn(text)) {
    const { words } = statement;
    if (words[0] === "macro") open.push(statement);
    const isSet = words[0] === "set" && words[2] === "=";
    const start = words[0] === "endmacro" ? open.pop() : isSet ? statement : undefined;
    if (start === undefined || open.length > 0) continue;
    const name = start.words[1] ?? "";
    const isRepeated = members.some((member) => member.name === name);
    members.push({
      name,
      fault: start.isConditional
        ? `"${name}" is defined inside {% if %} or {% for %}.`
        : isRepeated
          ? `"${name}" is defined twice.`
          : undefined,
      parameters: isSet ? undefined : argumentsAt(start.words, 2).list.map(([name = ""]) => name),
      text: text.slice(start.index, statement.end),
      file,
      line: lineAt(text, start.index),
    });
  }
  const [unclosed] = open;
  if (unclosed === undefined) return members;
  const place = placeIn({ file, line: lineAt(text, unclosed.index) });
  throw refusal("bad_template", `${place}The macro "${unclosed.words[1]}" has no {% endmacro %}.`);
}

/** The files that a pipeline's templates can take macros and text from. */
export class MacroLibrary {
  /** Each file that has been read, by its path from the pipeline's folder. */
  readonly texts: Map<string, string> = new Map();
  /** The macros that every template knows. */
  readonly shared: Map<string, Member> = new Map();
  private readonly members = new Map<string, Member[]>();
  private readonly sharedFiles: readonly string[];
  private readonly readText: (path: string) => string;

  constructor(sharedFiles: readonly string[], readText: (path: string) => string) {
    this.sharedFiles = sharedFiles;
    this.readText = readText;
    for (const macro of sharedFiles.flatMap((file) => this.membersOf(file))) {
      if (macro.parameters === undefined) continue;
      const other = this.shared.get(macro.name);
      const owner = other === undefined ? GLOBALS.includes(macro.name) && "Daybook" : `${other.file}:${other.line}`;
      if (owner)
        throw refusal(
          "name_clash",
          `${placeIn(macro)}"${macro.name}" is already defined by ${owner}.`,
          "Rename this macro.",
        );
      this.shared.set(macro.name, macro);
    }
  }

  /** A file is named by its path from the pipeline's folder. One of `macros` may also go by the end of its path. */
  pathOf(name: string): string {
    const near = this.sharedFiles.filter((file) =>
      [name, `${name}.sql`].some((each) => `/${file}`.endsWith(`/${each}`)),
    );
    return near.length === 1 ? (near[0] as string) : name;
  }

  textOf(file: string): string {
    return cached(this.texts, file, () => this.readText(file));
  }

  membersOf(file: string): Member[] {
    return cached(this.members, file, () => membersIn(file, this.textOf(file)));
  }
}
