// Writes the manual's pages of options and commands, from the options' types and comments and the table of commands.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createJiti } from "jiti";
import ts from "typescript";

const ROOT = join(import.meta.dirname, "..");
const NOTICE = "<!-- Made from the code by `npm run reference`. Edit the code, not this page. -->";

/** The page's sections in order, each with the interfaces whose own members it lists. */
const SECTIONS = {
  "`pipeline`": ["PipelineOptions"],
  Timetables: ["TimetableOptions"],
  "Every step": ["StepOptions"],
  "Its table or view": ["SchemaOptions"],
  Indexes: ["IndexOptions"],
  SQL: ["SqlOptions"],
  Checks: ["CheckOptions"],
  "One check": ["Check", "CheckSettings"],
  "Reading files": ["ReadOptions"],
  "One column": ["ColumnOptions"],
  "Every source": ["SourceStepOptions"],
  Expiry: ["ExpiryOptions"],
  "Reading what expires": ["RetainedOptions"],
  "Personal data": ["PersonalOptions"],
  Extracts: ["ExtractOptions"],
  "`files`": ["FilesOptions"],
  "One request for each row": ["ForEachOptions"],
  "`http`": ["HttpOptions"],
  "A request": ["RequestOptions"],
  Paging: ["Paging"],
  OAuth: ["ClientCredentials"],
  "`database`": ["DatabaseOptions"],
  "`source`": ["SourceOptions"],
  "`mirror`": ["MirrorOptions", "ListingOptions"],
  "`model`": ["ModelOptions"],
  "`table`": ["TableOptions"],
  "`view`": ["ViewOptions"],
  "`external`": ["ExternalOptions"],
  "`exportFile`": ["ExportOptions"],
  "`task`": ["TaskOptions"],
  "`shell`": ["ShellOptions"],
  "Tasks and commands": ["WholeOptions"],
  "`sync`": ["SyncOptions"],
  "What a function is given": ["RunContext", "FunctionContext"],
  "What a source is given": ["SourceContext"],
  "What a mirror is given": ["ListingContext"],
  "What a sync is given": ["SyncContext"],
  "`open`": ["OpenOptions", "ProjectOptions"],
};

/** Types that a reader knows better by another name, or in full. */
const PLAINER = [
  [/^\{ readonly \[Step in.*/s, "Record<string, Step>"],
  [/readonly | \| undefined/g, ""],
  [/Readonly<(.*)>/g, "$1"],
  [/IsoDuration/g, "duration"],
  [/\bName\b/g, "StepName"],
  [/KeepRule \| KeepRule\[\]/g, "{ lowest: string } | { highest: string }, or a list of them"],
  [/Yielded/g, "rows"],
  [/ListingRequest/g, "object"],
  [/HeaderValues/g, "Record<string, string>"],
];

const table = (head, rows) =>
  [head, head.map(() => "---"), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`)
    .join("\n");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const link = (title) => `[${title}](#${title.toLowerCase().replaceAll("`", "").replaceAll(" ", "-")})`;
const sectionOf = (name) => Object.keys(SECTIONS).find((title) => SECTIONS[title].includes(name));
/** Markdown would take the stars of a glob for emphasis. */
const prose = (text) => text.replace(/\s+/g, " ").replace(/"([^" ]*[*_{][^"]*)"/g, '`"$1"`');

function declarationsByName() {
  const paths = readdirSync(join(ROOT, "src"), { recursive: true }).filter((path) => path.endsWith(".ts"));
  const statements = paths
    .filter((path) => /^(project|kinds|origins|api|time)\//.test(path))
    .flatMap((path) => {
      const text = readFileSync(join(ROOT, "src", path), "utf8");
      return [...ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true).statements];
    });
  return new Map(statements.filter(ts.isInterfaceDeclaration).map((each) => [each.name.text, each]));
}

function rowOf(member) {
  const name = member.name.getText();
  const [doc] = member.jsDoc ?? [];
  if (doc?.comment === undefined) throw new Error(`The option "${name}" has no comment to go in the reference.`);
  const type = PLAINER.reduce((text, [form, plain]) => text.replace(form, plain), member.type.getText());
  const stated = doc.tags?.find(({ tagName }) => tagName.text === "default")?.comment;
  const usual = member.questionToken ? (stated ?? (type === "boolean" ? "false" : "none")) : "required";
  const details = [...type.matchAll(/[A-Z]\w+/g)].flatMap(([word]) => sectionOf(word) ?? []);
  const see = details.map((title) => ` See ${link(title)}.`).join("");
  return [`\`${name}\``, `\`${type.replace(/\s+/g, " ")}\``, usual, prose(doc.comment) + see];
}

function optionsPage(values) {
  const declarations = declarationsByName();
  const ancestorsOf = (name) =>
    (declarations.get(name).heritageClauses?.[0].types ?? [])
      .map(({ expression }) => expression.text)
      .flatMap((parent) => [...ancestorsOf(parent), parent]);
  const sections = Object.entries(SECTIONS).map(([title, names]) => {
    const shared = ancestorsOf(names[0]).filter((name) => !names.includes(name));
    const rows = names.flatMap((name) => declarations.get(name).members.map(rowOf));
    const own =
      names[0] === "RunContext"
        ? table(
            ["Field", "Type", "Meaning"],
            rows.map((row) => row.toSpliced(2, 1)),
          )
        : table(["Option", "Type", "Default", "Meaning"], rows);
    const also = `It ${rows.length > 0 ? "also " : ""}takes the options under ${shared.map((name) => link(sectionOf(name))).join(", ")}.`;
    return [`## ${title}`, ...(rows.length > 0 ? [own] : []), ...(shared.length > 0 ? [also] : [])].join("\n\n");
  });
  const oneOf = (list) => `One of ${list.map((each) => `\`"${each}"\``).join(", ")}.`;
  const types = [
    ["`duration`", 'An ISO 8601 duration: `"PT30S"`, `"PT30M"`, `"PT6H"` or `"P7D"`. Days are calendar days.'],
    ["`StepName`", 'The name of a step. In `dependsOn`, `"pipeline.step"` names one of another pipeline.'],
    ["`Step`", "What `files()`, `model()` or another of the functions below returns."],
    ["`Timetable`", "What `daily()` or another [timetable](time.md#timetables) returns."],
    ["`ColumnType`", "One of the [types of a column](sources.md#columns)."],
    ["`VarValue`", "A string, a number, a boolean, or a list of strings and numbers."],
    ["`FileFormat`", oneOf(values.FILE_FORMATS)],
    ["`InputFormat`", oneOf(values.INPUT_FORMATS)],
    ["`Allowance`", oneOf(values.ALLOWANCES)],
    ["`WarningRule`", "The name of one of [the warnings of `check`](proving.md#check)."],
    ["`DoubtRule`", "The name of one of [the doubts about an input](sources.md#doubts)."],
  ];
  return [
    "# Options",
    "Every option of a pipeline and its steps. Paths are relative to the pipeline's file. A step's name is a letter, and then up to 47 letters, digits or underscores.",
    table(["Type", "Is"], types),
    ...sections,
  ];
}

function flagsTable(flags) {
  const rows = flags.map(([syntax, description, kind]) => {
    const [, meaning, usual] = /^(.*?)(?: \(default: (.*)\))?$/.exec(description);
    const unset = kind === "required" ? kind : syntax.includes(" ") ? "none" : "off";
    return [`\`${syntax}\``, usual ?? unset, `${capital(meaning)}.`];
  });
  return table(["Flag", "Default", "Meaning"], rows);
}

function commandsPage({ COMMANDS, COMMON_FLAGS }) {
  return [
    "# Commands",
    "`daybook <command> --help` prints the same. [The reference](reference.md) has the exit codes and the JSON.",
    "## Flags of every command",
    flagsTable(COMMON_FLAGS),
    ...COMMANDS.flatMap(({ usage, summary, example, flags }) => [
      `## \`${usage}\``,
      `${capital(summary)}.`,
      `\`\`\`sh\n${example}\n\`\`\``,
      flagsTable(flags),
    ]),
  ];
}

/** The text of each page, by its path. */
export async function generatedPages() {
  const jiti = createJiti(import.meta.url);
  const page = (parts) => `${[NOTICE, ...parts].join("\n\n")}\n`;
  return {
    "docs/options.md": page(optionsPage(await jiti.import("../src/project/options.ts"))),
    "docs/commands.md": page(commandsPage(await jiti.import("../src/cli/commands.ts"))),
  };
}

if (process.argv[1] === import.meta.filename)
  for (const [path, text] of Object.entries(await generatedPages())) writeFileSync(join(ROOT, path), text);
