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
  "Tables and views": ["SchemaOptions"],
  Indexes: ["IndexOptions"],
  SQL: ["SqlOptions"],
  Checks: ["CheckOptions"],
  Check: ["Check", "CheckSettings"],
  "Reading files": ["ReadOptions"],
  Column: ["ColumnOptions"],
  "Every source": ["SourceStepOptions"],
  Retention: ["ExpiryOptions"],
  "Expiring inputs": ["RetainedOptions"],
  "Personal data": ["PersonalOptions"],
  Extracts: ["ExtractOptions"],
  "`files`": ["FilesOptions"],
  "Per-row requests": ["ForEachOptions"],
  "`http`": ["HttpOptions"],
  Request: ["RequestOptions"],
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
  "Function context": ["RunContext", "FunctionContext"],
  "Source context": ["SourceContext"],
  "Mirror context": ["ListingContext"],
  "Sync context": ["SyncContext"],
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
  const usual = member.questionToken ? (stated ?? (type === "boolean" ? "false" : "")) : "required";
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
    const ancestors = ancestorsOf(names[0]).filter((name) => !names.includes(name));
    // A section that is linked names its own ancestors, so they are not repeated.
    const implied = new Set(ancestors.flatMap(ancestorsOf));
    const shared = new Set(ancestors.filter((name) => !implied.has(name)).map(sectionOf));
    const rows = names.flatMap((name) => declarations.get(name).members.map(rowOf));
    const own = names[0].endsWith("Context")
      ? table(
          ["Field", "Type", "Meaning"],
          rows.map((row) => row.toSpliced(2, 1)),
        )
      : table(["Option", "Type", "Default", "Meaning"], rows);
    const also = `Includes ${[...shared].map(link).join(", ")}.`;
    return [`## ${title}`, ...(shared.size > 0 ? [also] : []), ...(rows.length > 0 ? [own] : [])].join("\n\n");
  });
  const oneOf = (list) => list.map((each) => `\`"${each}"\``).join(", ");
  const types = [
    ["`duration`", 'ISO 8601: `"PT30S"`, `"PT6H"`, `"P7D"`. Days are calendar days'],
    ["`StepName`", 'A letter, then up to 47 letters, digits or underscores. In `dependsOn`, also `"pipeline.step"`'],
    ["`Timetable`", "See [Timetables](time.md#timetables)"],
    ["`ColumnType`", "See [Columns](sources.md#columns)"],
    ["`VarValue`", "A string, number, boolean, or list of strings and numbers"],
    ["`FileFormat`", oneOf(values.FILE_FORMATS)],
    ["`InputFormat`", oneOf(values.INPUT_FORMATS)],
    ["`Allowance`", oneOf(values.ALLOWANCES)],
    ["`WarningRule`", "A [rule of `check`](proving.md#check)"],
    ["`DoubtRule`", "A [rule for suspect input](sources.md#suspect-input)"],
  ];
  return [
    "# Options",
    "Paths are relative to the pipeline's file. A section that includes another takes all of that one's options too.",
    table(["Type", "Is"], types),
    ...sections,
  ];
}

function flagRow([syntax, description]) {
  const [, meaning, usual = ""] = /^(.*?)(?: \(default: (.*)\))?$/.exec(description);
  return [`\`${syntax}\``, usual, `${capital(meaning)}.`];
}

/** A flag that several commands share has one row, which names them. */
function flagRowsOf(commands) {
  const uses = new Map();
  for (const { usage, flags } of commands)
    for (const flag of flags) {
      const key = JSON.stringify(flagRow(flag));
      uses.set(key, [...(uses.get(key) ?? []), usage.split(" ")[0]]);
    }
  return [...uses].map(([key, names]) => JSON.parse(key).toSpliced(1, 0, names.join(", ")));
}

function commandsPage({ COMMANDS, COMMON_FLAGS }) {
  const commandRow = ({ usage, summary, flags }) => {
    const required = flags.filter(([, , kind]) => kind === "required").map(([syntax]) => syntax.split(" ")[0]);
    return [`\`${[usage, ...required].join(" ")}\``, `${capital(summary)}.`];
  };
  return [
    "# Commands",
    "Each is shown with its required flags. `daybook <command> --help` adds an example.",
    table(["Command", "Does"], COMMANDS.map(commandRow)),
    "## Flags of every command",
    table(["Flag", "Default", "Meaning"], COMMON_FLAGS.map(flagRow)),
    "## Other flags",
    table(["Flag", "Commands", "Default", "Meaning"], flagRowsOf(COMMANDS)),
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
