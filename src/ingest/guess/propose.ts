// Guesses the options that some files need. `init` writes them down, and a run never goes by them.

import { type DaybookError, refusal } from "../../errors.ts";
import { readingOf } from "../../project/columns.ts";
import type { ColumnOptions, ReadOptions, StepOptions } from "../../project/options.ts";
import { clip, listSome } from "../../text.ts";
import { inFile, type Preparation, type Prepared } from "../prepare.ts";
import { filledOf, showRow } from "../text/row.ts";
import { ColumnSurvey } from "./columns.ts";
import { commonStart } from "./edges.ts";
import { lackHeaders } from "./header.ts";
import { guessRowsPath, type Sample, sampleOf } from "./sample.ts";
import { provenMark } from "./types.ts";

/** The first file is read to its end if it has no more than this, so that a footer is seen among large files too. */
const FIRST_FILE_BYTES = 32 * 1024 * 1024;

const SAMPLE_FILES = 400;

/** Files spread evenly from the first to the last, enough to show how they changed over time. */
export function someOf<T>(files: readonly T[]): T[] {
  const stride = Math.ceil(files.length / SAMPLE_FILES);
  return files.filter((_, at) => at % stride === 0 || at === files.length - 1);
}

type GuessedOptions = Omit<ReadOptions, "columns"> & Pick<StepOptions, "silence">;

const SHORT_YEARS =
  " Its last two digits are taken for a year from 1969 to 2068. If the year stands first, or is older, fix `formats` or make it text.";

/** Hears of a file that cannot be read, which is then passed over. */
export type OnFault = (error: unknown) => void;

/** A step's options as far as they are guessed, with a sentence for each guess that could change a value or drop a row. */
export class Proposal {
  options: GuessedOptions = {};
  readonly survey: ColumnSurvey = new ColumnSurvey();
  private readonly reasons: string[] = [];

  guess(options: GuessedOptions, reason: string): void {
    this.options = { ...this.options, ...options };
    this.reasons.push(reason);
  }

  get columns(): Record<string, ColumnOptions> {
    return this.survey.declare(this.options.decimal ?? provenMark(this.survey.values));
  }

  get checks(): string[] {
    const columns = Object.entries(this.columns);
    const optional = columns.flatMap(([name, { optional }]) => (optional ? `"${name}"` : []));
    const gaps = `Not every file has ${listSome(optional, 8)}, so \`optional\` lets them lack it. If one is another under a new name, join the two with \`from\`.`;
    return [
      ...this.reasons,
      ...columns.flatMap(([name, { nulls, formats }]) => [
        ...(nulls ? [`In "${name}", \`nulls\` takes ${literal(nulls)} for no value.`] : []),
        ...(formats
          ? [
              `"${name}" is read as a time by the \`formats\` ${literal(formats)}.${String(formats).includes("%y") ? SHORT_YEARS : ""}`,
            ]
          : []),
      ]),
      ...this.survey.merged.map((text) => `${text} become one number. If they are codes, make its type "text".`),
      ...(optional.length > 0 ? [gaps] : []),
    ];
  }

  /** The options as TypeScript, one line each. */
  get lines(): string[] {
    const columns = Object.entries(this.columns).map(([name, options]) => {
      const long = Object.entries(options).map(([option, value]) => `${option}: ${literal(value)}`);
      return `  ${/^[a-z_]\w*$/.test(name) ? name : literal(name)}: ${long.length === 1 ? literal(options.type) : `{ ${long.join(", ")} }`},`;
    });
    return [
      ...Object.entries(this.options).map(([option, value]) => `${option}: ${literal(value)},`),
      ...(columns.length === 0 ? [] : ["columns: {", ...columns, "},"]),
    ];
  }
}

function literal(value: unknown): string {
  return Array.isArray(value) ? `[${value.map(literal).join(", ")}]` : JSON.stringify(value);
}

function guessUnits(proposal: Proposal, samples: readonly Sample[]): void {
  const found = samples.flatMap(({ file, layout, units }) => (units && layout ? { file, layout, units } : []));
  const [first] = found;
  if (first === undefined) return;
  const texts = found.map(({ file, layout, units }) =>
    file.kind === "sheet"
      ? units.fields.join(",").replace(/,+$/, "")
      : (file.head.split(/\r\n?|\n/)[units.line - 1] ?? units.fields.join(layout.separator)).trimEnd(),
  );
  const about = `${first.file.name}, line ${first.units.line}, seems to hold units or a rule (${showRow(first.units)})`;
  const [comment = ""] = texts;
  if (/^\S/.test(comment) && texts.every((text) => text === comment))
    proposal.guess({ comment }, `${about}, so \`comment\` leaves it out.`);
  else
    proposal.guess(
      { badRows: "reject" },
      `${about}, so \`badRows\` sets it aside, with any other row that does not fit.`,
    );
}

/** A file without its `footer` fails, so notes that only some files have are left out as comments. */
function guessFooter(proposal: Proposal, samples: readonly Sample[]): void {
  const whole = samples.filter(({ isWhole, rows }) => isWhole && rows.length > 1);
  const noted = whole.flatMap(({ file, note, layout }) => (note ? { file, note, layout } : []));
  const [first] = noted;
  const start = commonStart(noted.map(({ note }) => filledOf(note.fields)[0] ?? ""));
  if (first === undefined || start === "") return;
  const about = `${first.file.name}, line ${first.note.line}, seems to be totals or a note (${showRow(first.note)})`;
  const label = clip(start, 40).replace(/(?<=:).*|…$/, "");
  if (noted.length === whole.length)
    proposal.guess({ footer: label }, `${about}, so \`footer\` leaves it out, with all that follows it.`);
  else if (proposal.options.comment === undefined) {
    // With its separator, "Total" does not take a row named "Total Wine".
    const isCell = noted.every(({ note }) => note.fields.length > 1 && note.fields[0] === label);
    const comment = isCell ? label + first.layout?.separator : label;
    if (!proposal.survey.values.some((value) => value.startsWith(comment)))
      proposal.guess({ comment }, `${about}, so \`comment\` leaves out each line that begins so.`);
  }
}

function tellOfHeaders(proposal: Proposal, samples: readonly Sample[]): void {
  const unnamed = samples.find(({ hasUnnamedValues }) => hasUnnamedValues);
  if (unnamed !== undefined)
    proposal.guess(
      {},
      `${unnamed.file.name} has values in a column with no name, which is left out. To load it, name it in the file.`,
    );
  const headers = samples.flatMap(({ file, layout }) =>
    layout?.line ? { file, names: layout.header.names.join(", ") } : [],
  );
  const [first] = headers;
  const isRepeated = new Set(headers.map(({ names }) => names)).size < headers.length;
  // One year may be a row's value. Several are a header.
  const typed = Object.entries(proposal.columns).filter(([, { type }]) => type !== "text");
  const isUnclear = typed.every(([name]) => /^\d+$/.test(name)) && !/\d{4}, \d{4}/.test(first?.names ?? "");
  if (first !== undefined && !isRepeated && isUnclear)
    proposal.guess(
      {},
      `${first.file.name} may have no header, and "${clip(first.names, 80)}" is taken for one. If that is a row, set \`header: false\`.`,
    );
}

/** Adds to a proposal what the files' own lines show. `work.reading` has what is known already. */
export async function propose(
  proposal: Proposal,
  files: readonly Prepared[],
  work: Preparation,
  onFault: OnFault,
): Promise<void> {
  const tables = files.filter(({ kind, head }) => kind === "sheet" || (kind === "csv" && head.trim() !== ""));
  if (!work.reading.lacksHeader && tables.length > 0 && (await lackHeaders(tables, work.reading)))
    proposal.guess(
      { header: false },
      "The files seem to have no header, so `header` is false. Rename the columns, but keep their order.",
    );
  let rowsPath: string | undefined;
  // A file that cannot be read is told of below.
  if (work.reading.rowsPath === undefined)
    for (const file of files.slice(0, 3)) rowsPath ??= await guessRowsPath(file).catch(() => undefined);
  if (rowsPath !== undefined)
    proposal.guess(
      { rowsPath },
      `The rows seem to be the array "${rowsPath}", so \`rowsPath\` leaves out the rest of each document.`,
    );

  const { lacksHeader = work.reading.lacksHeader } = readingOf(proposal.options);
  const reading = { ...work.reading, lacksHeader, rowsPath: rowsPath ?? work.reading.rowsPath };
  const samples: Sample[] = [];
  for (const [at, file] of files.filter(({ kind }) => kind !== "parquet").entries()) {
    const sample = await inFile(file, () =>
      sampleOf(file, { ...work, reading }, at === 0 && file.size <= FIRST_FILE_BYTES),
    ).catch(onFault);
    if (sample === undefined) continue;
    for (const row of sample.rows) proposal.survey.see(file, row);
    samples.push({ ...sample, rows: sample.rows.slice(0, 2) });
  }
  const titled = samples.find(({ layout }) => (layout?.line ?? 0) > 1);
  if (titled !== undefined)
    proposal.guess(
      {},
      `In ${titled.file.name}, line ${titled.layout?.line} seems to be the header, so all above it is left out.`,
    );
  tellOfHeaders(proposal, samples);
  const grouped = provenMark(proposal.survey.values)
    ? undefined
    : proposal.survey.values.find((value) => /^[1-9]\d{0,2}\.\d00$/.test(value));
  if (grouped !== undefined && samples.some(({ layout }) => layout?.separator !== ";"))
    proposal.guess({}, `${grouped} is read as a fraction. If its point groups thousands, set \`decimal: ","\`.`);
  const listed =
    provenMark(proposal.survey.values) === ","
      ? proposal.survey.values.find((value) => /^\d+,\d+$/.test(value))
      : undefined;
  if (listed !== undefined && samples.some(({ layout }) => layout?.separator !== ";"))
    proposal.guess(
      {},
      `${listed} is read as a number with a decimal comma. If such values are lists, make their type "text".`,
    );
  guessUnits(proposal, samples);
  if (reading.footer === undefined) guessFooter(proposal, samples);
}

export async function columnsNeeded(
  step: string,
  files: readonly Prepared[],
  work: Preparation,
): Promise<DaybookError> {
  const proposal = new Proposal();
  await propose(proposal, files, work, (error) => {
    throw error;
  });
  const lines = [...proposal.checks.map((check) => `// check: ${check.replace(/\s+/g, " ")}`), ...proposal.lines];
  return refusal(
    "columns_needed",
    `Step "${step}" needs \`columns\`: types guessed from whichever file came first would depend on the order of runs.`,
    `From the files that exist, this fits. Check it, and paste it into the step:\n\n${lines.join("\n")}`,
  );
}
