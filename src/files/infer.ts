import { LosslessNumber } from "lossless-json";
import { cached } from "../collections.ts";
import { type DaybookError, refusal } from "../errors.ts";
import type { FoundFile } from "../plan/inputs.ts";
import { looseName } from "../project/columns.ts";
import type { ColumnOptions } from "../project/options.ts";
import type { FileReading, Step } from "../project/step.ts";
import { guessType } from "./guess.ts";
import { inFile, type Prepared, prepare } from "./prepare.ts";
import type { Scratch } from "./scratch.ts";
import { readCsvRows } from "./text/csv.ts";
import { numberRepeats } from "./text/header.ts";
import { isJsonObject, type JsonObject, readJsonObjects } from "./text/json.ts";
import { LayoutFinder } from "./text/layout.ts";

const SAMPLE_FILES = 400;
const SAMPLE_ROWS = 2000;
const MAX_NESTING = 3;

/** What the files show of one column. */
interface Seen {
  /** Its spellings, as names or dotted paths. */
  readonly names: Set<string>;
  readonly files: Set<Prepared>;
  readonly values: Set<string>;
  isNested: boolean;
}

export interface Inferred {
  readonly rowsPath: string | undefined;
  readonly columns: Record<string, ColumnOptions>;
}

type See = (name: string, value: string | null, isNested?: boolean) => void;

function flatten(row: JsonObject, prefix: string, see: See): void {
  for (const [key, value] of Object.entries(row)) {
    const path = prefix + key;
    if (isJsonObject(value) && path.split(".").length < MAX_NESTING) flatten(value, `${path}.`, see);
    else if (value === null || typeof value !== "object" || value instanceof LosslessNumber)
      see(path, value === null ? null : String(value));
    else see(path, null, true);
  }
}

/** The longest array of objects in a document that is all there is in its file. */
async function guessRowsPath(file: Prepared): Promise<string | undefined> {
  if (file.kind !== "json" || !file.head.trimStart().startsWith("{")) return undefined;
  const documents: JsonObject[] = [];
  await readJsonObjects(file, undefined, undefined, (row) => documents.push(row) < 2);
  const arraysIn = (value: unknown, path: string): [string, number][] => {
    if (Array.isArray(value)) return value.every(isJsonObject) ? [[path, value.length]] : [];
    return isJsonObject(value)
      ? Object.entries(value).flatMap(([key, inner]) => arraysIn(inner, path === "" ? key : `${path}.${key}`))
      : [];
  };
  return documents.length === 1 ? arraysIn(documents[0], "").sort((a, b) => b[1] - a[1])[0]?.[0] : undefined;
}

async function sample(file: Prepared, reading: FileReading, rowsPath: string | undefined, see: See): Promise<void> {
  let rows = 0;
  if (file.kind !== "csv") {
    return readJsonObjects(file, rowsPath, undefined, (row) => {
      flatten(row, "", see);
      return ++rows < SAMPLE_ROWS;
    });
  }
  const layout = await new LayoutFinder(reading).guess(file);
  if (layout === undefined) return;
  const names = numberRepeats(layout.names);
  const seeAll = (fields: readonly string[]): void => {
    for (const [at, name] of names.entries()) if (name !== "") see(name, fields[at]?.trim() || null);
  };
  seeAll([]);
  await readCsvRows(file, layout, { trim: true, footer: reading.footer, most: SAMPLE_ROWS }, seeAll);
}

/** "Lat" for "Latitude": one name begins the other, and no file has both. */
function mergeRenamed(columns: Map<string, Seen>): void {
  const letters = (name: string): string => name.replace(/[^\p{L}\p{N}]/gu, "");
  for (const [short, seen] of columns) {
    const longer = [...columns].filter(
      ([long, other]) =>
        long !== short &&
        letters(long).startsWith(letters(short)) &&
        ![...seen.files].some((file) => other.files.has(file)),
    );
    const target = longer[0]?.[1];
    if (letters(short).length < 3 || longer.length !== 1 || target === undefined) continue;
    for (const name of seen.names) target.names.add(name);
    for (const file of seen.files) target.files.add(file);
    for (const value of seen.values) target.values.add(value);
    columns.delete(short);
  }
}

function snakeCase(name: string): string {
  return (
    name
      .replace(/(\p{Ll})(\p{Lu})/gu, "$1_$2")
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "_")
      .replace(/^_|_$/g, "") || "column"
  );
}

/** Readies files spread evenly from the first to the last, enough to show how they changed over time. */
export async function prepareSome(
  files: readonly FoundFile[],
  reading: FileReading,
  scratch: Scratch,
): Promise<Prepared[]> {
  const stride = Math.ceil(files.length / SAMPLE_FILES);
  const prepared: Prepared[] = [];
  for (const [at, file] of files.entries())
    if (at % stride === 0 || at === files.length - 1) prepared.push(await prepare(file, reading, scratch));
  return prepared;
}

/** Works out a declaration from the first rows of each file. It is a suggestion, and never used to load. */
export async function inferColumns(files: readonly Prepared[], reading: FileReading): Promise<Inferred> {
  const texts = files.filter((file) => file.kind !== "parquet");
  const rowsPath =
    reading.rowsPath ?? (texts[0] && (await inFile(texts[0], () => guessRowsPath(texts[0] as Prepared))));
  const found = new Map<string, Seen>();
  for (const file of texts) {
    const see: See = (name, value, isNested = false) => {
      const seen = cached(found, looseName(name), () => ({
        names: new Set<string>(),
        files: new Set<Prepared>(),
        values: new Set<string>(),
        isNested,
      }));
      seen.names.add(name);
      seen.files.add(file);
      seen.isNested ||= isNested;
      if (value !== null && seen.values.size < 50 * SAMPLE_ROWS) seen.values.add(value);
    };
    await inFile(file, () => sample(file, reading, rowsPath, see));
  }
  if (!reading.lacksHeader) mergeRenamed(found);
  const fileCount = new Set([...found.values()].flatMap((seen) => [...seen.files])).size;
  const leafOf = (seen: Seen): string => snakeCase([...seen.names][0]?.split(/\.(?=\S)/).at(-1) ?? "");
  const columns: Record<string, ColumnOptions> = {};
  for (const seen of found.values()) {
    const isUnique = [...found.values()].filter((other) => leafOf(other) === leafOf(seen)).length === 1;
    let name = isUnique ? leafOf(seen) : snakeCase([...seen.names][0] ?? "");
    while (Object.hasOwn(columns, name) || name === "interval_start") name += "_";
    const from = [...seen.names].filter((other) => looseName(other) !== looseName(name));
    columns[name] = {
      ...(seen.isNested ? { type: "json" } : guessType(name, [...seen.values])),
      ...(from.length > 0 ? { from } : {}),
      ...(seen.files.size < fileCount ? { optional: true } : {}),
    };
  }
  return { rowsPath, columns };
}

/** The options as TypeScript, one line each. */
export function declarationOf({ rowsPath, columns }: Inferred): string[] {
  const literal = (value: unknown): string =>
    Array.isArray(value) ? `[${value.map(literal).join(", ")}]` : JSON.stringify(value);
  const lines = Object.entries(columns).map(([name, options]) => {
    const long = Object.entries(options).map(([option, value]) => `${option}: ${literal(value)}`);
    return `  ${/^[a-z_]\w*$/.test(name) ? name : literal(name)}: ${long.length === 1 ? literal(options.type) : `{ ${long.join(", ")} }`},`;
  });
  const hasGaps = Object.values(columns).some(({ optional }) => optional);
  const advice = hasGaps
    ? ["// An optional column is not in every file. If it is another one renamed, join the two with `from`."]
    : [];
  return [
    ...(rowsPath === undefined ? [] : [`rowsPath: ${literal(rowsPath)},`]),
    ...advice,
    "columns: {",
    ...lines,
    "},",
  ];
}

export async function columnsNeeded(step: Step, files: readonly Prepared[]): Promise<DaybookError> {
  const inferred = await inferColumns(files, step.reading as FileReading);
  return refusal(
    "columns_needed",
    `Step "${step.name}" needs \`columns\`: types guessed from whichever file came first would depend on the order of runs.`,
    `From the files that exist, this fits. Check it, and paste it into the step:\n\n${declarationOf(inferred).join("\n")}`,
  );
}
