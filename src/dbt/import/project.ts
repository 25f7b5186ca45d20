import { groupBy } from "../../collections.ts";
import { listSome } from "../../text.ts";
import { COMPILE, type DbtProject, editedSince } from "../manifest.ts";
import { Call, type Code, Commented, print, SPREAD } from "./code.ts";
import { Names } from "./names.ts";
import { withOutrightTables } from "./outright.ts";
import { duckFileOf, proofOf } from "./proof.ts";
import { demandReadiness, SCHEMA } from "./readiness.ts";
import { type LeftOut, type Renamed, select } from "./selection.ts";
import { type Files, stepsOf, type Written } from "./steps.ts";
import { checksFor } from "./tests.ts";

export interface Imported {
  /** The text of pipeline.ts. */
  readonly pipeline: string;
  /** The other files, by their paths. */
  readonly files: Files;
  readonly steps: number;
  readonly checks: number;
  readonly leftOut: readonly LeftOut[];
  readonly renamed: readonly Renamed[];
  readonly doubts: readonly string[];
  /** The commands that prove it, as words. */
  readonly proof: readonly (readonly string[])[];
  readonly duckFile: string | undefined;
}

/** With more steps than this, each folder gets a file of its own. */
const MOST_IN_ONE_FILE = 30;

function moduleOf(code: Code, imports: readonly string[] = []): string {
  const used = new Set<string>();
  const body = print(code, used);
  const head = [`import { ${[...used].sort().join(", ")} } from "daybook";`, ...imports];
  return `${head.join("\n")}\n\nexport default ${body};\n`;
}

function stepsIn(written: readonly Written[]): Record<string, Code> {
  return Object.assign({}, ...written.map(({ steps }) => steps));
}

/** The text of pipeline.ts, and of the files that it imports. */
function modulesOf(name: string, start: string, written: readonly Written[]): { pipeline: string; modules: Files } {
  const folders = groupBy(written, ({ folder }) => folder);
  const isSplit = written.length > MOST_IN_ONE_FILE && folders.size > 1;
  const names = new Names();
  const parts = [...(isSplit ? folders : [])].map(([folder, own]) => ({
    name: names.take(`${folder.split("/").at(-1)}Steps`, `${folder}Steps`),
    file: `${folder}/steps.ts`,
    text: moduleOf(stepsIn(own)),
  }));
  const code = new Call("pipeline", {
    name: name.slice(0, 64),
    timetable: new Commented(
      ['Its zone is also the one that the SQL runs in. If dbt ran in another, give it: { timezone: "Europe/Berlin" }.'],
      new Call("daily"),
    ),
    start: new Commented(
      ["Only steps that load by interval go by this. A table is built whenever its inputs change."],
      start,
    ),
    schema: SCHEMA,
    steps: isSplit ? Object.fromEntries(parts.map((part) => [part.name, SPREAD])) : stepsIn(written),
  });
  const imports = parts.map(
    (part) => `import ${part.name} from ${JSON.stringify(`./${part.file.replace(/ts$/, "js")}`)};`,
  );
  return {
    pipeline: moduleOf(code, imports),
    modules: Object.fromEntries(parts.map(({ file, text }) => [file, text])),
  };
}

/** A dbt project as one of Daybook's, whose pipeline begins on the date `start`. It writes nothing. */
export async function importProject(given: DbtProject, start: string): Promise<Imported> {
  demandReadiness(given);
  const project = await withOutrightTables(given);
  const selection = select(project);
  const members = [...selection.members.values()];
  const checks = checksFor(project, selection);
  const around = { project, selection, names: new Names(members.map(({ step }) => step.toLowerCase())) };
  const written = members
    .map((member) => ({ step: member.step, ...stepsOf(around, member, checks.byStep.get(member.step)) }))
    .sort((a, b) => (a.folder === b.folder ? 0 : a.folder < b.folder ? -1 : 1));
  const { pipeline, modules } = modulesOf(project.metadata.project_name, start, written);
  const edited = editedSince(project);
  const doubts = [...new Set(written.flatMap((each) => each.doubts ?? []))].map((doubt) => {
    const steps = written.filter((each) => each.doubts?.includes(doubt)).map(({ step }) => step);
    return `${listSome(steps, 20)}: ${doubt}`;
  });
  if (edited.length > 0)
    doubts.push(
      `${listSome(edited)} changed after dbt wrote the manifest. This has the older SQL: run \`${COMPILE}\` for the new.`,
    );
  return {
    pipeline,
    files: Object.assign({}, modules, ...written.map(({ files }) => files), checks.files),
    steps: Object.keys(stepsIn(written)).length,
    checks: [...checks.byStep.values()].flatMap(Object.keys).length,
    leftOut: [...selection.leftOut, ...checks.leftOut],
    renamed: selection.renamed,
    doubts,
    proof: proofOf(project, selection),
    duckFile: duckFileOf(project, selection),
  };
}
