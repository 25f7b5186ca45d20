import { cached, groupBy } from "../collections.ts";
import { type DaybookError, refusal } from "../errors.ts";
import type { FoundFile } from "../plan/inputs.ts";
import { looseName } from "../project/columns.ts";
import type { ColumnOptions } from "../project/options.ts";
import type { FileReading, Step } from "../project/step.ts";
import { guessType } from "./guess.ts";
import { inFile, type Prepared, prepare } from "./prepare.ts";
import { Remarks } from "./remarks.ts";
import type { Scratch } from "./scratch.ts";
import { readRows } from "./text/csv.ts";
import { numberRepeats } from "./text/header.ts";
import { readJsonObjects } from "./text/json.ts";
import type { JsonObject } from "./text/json-values.ts";
import { isJsonObject } from "./text/json-values.ts";
import { LayoutFinder } from "./text/layout.ts";
import type { TextRow } from "./text/row.ts";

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

interface Field {
  readonly name: string;
  readonly value: string | null;
  readonly isNested?: boolean;
}

/** Takes one row. */
type See = (fields: readonly Field[]) => void;

function flatten(row: JsonObject, prefix: string): Field[] {
  return Object.entries(row).flatMap(([key, value]) => {
    const name = prefix + key;
    if (isJsonObject(value) && name.split(".").length < MAX_NESTING) return flatten(value, `${name}.`);
    const isNested = isJsonObject(value) || Array.isArray(value);
    return { name, value: value === null || isNested ? null : String(value), isNested };
  });
}

/** The longest array of objects in a document that is all there is in its file. */
async function guessRowsPath(file: Prepared): Promise<string | undefined> {
  if (file.kind !== "json" || !file.head.trimStart().startsWith("{")) return undefined;
  const documents: JsonObject[] = [];
  await readJsonObjects(file, undefined, undefined, ({ value }) => documents.push(value) < 2);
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
  if (file.kind !== "csv" && file.kind !== "sheet") {
    return readJsonObjects(file, rowsPath, undefined, ({ value }) => {
      see(flatten(value, ""));
      return ++rows < SAMPLE_ROWS;
    });
  }
  const layout = await new LayoutFinder(reading).guess(file);
  if (layout === undefined) return;
  const names = numberRepeats(layout.header.names);
  const take = ({ fields }: Pick<TextRow, "fields">): void =>
    see(names.flatMap((name, at) => (name === "" ? [] : { name, value: fields[at]?.trim() || null })));
  take({ fields: [] });
  await readRows(file, layout, { reading, most: SAMPLE_ROWS }, { take, remark: () => undefined });
}

function absorb(target: Seen, other: Seen): void {
  for (const name of other.names) target.names.add(name);
  for (const file of other.files) target.files.add(file);
  for (const value of other.values) target.values.add(value);
  target.isNested ||= other.isNested;
}

/** "Lat" for "Latitude": one name begins the other, and no file has both. */
function mergeRenamed(columns: Map<string, Seen>): void {
  const letters = (name: string): string => name.replace(/[^\p{L}\p{N}]/gu, "");
  const fileCount = new Set([...columns.values()].flatMap((seen) => [...seen.files])).size;
  for (const [short, seen] of columns) {
    if (seen.files.size === fileCount) continue;
    const longer = [...columns].filter(
      ([long, other]) =>
        long !== short &&
        letters(long).startsWith(letters(short)) &&
        ![...seen.files].some((file) => other.files.has(file)),
    );
    const target = longer[0]?.[1];
    if (letters(short).length < 3 || longer.length !== 1 || target === undefined) continue;
    absorb(target, seen);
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

/** Hears of a file that cannot be read, which is then passed over. */
export type OnFault = (error: unknown) => void;

const rethrow: OnFault = (error) => {
  throw error;
};

/** Readies files spread evenly from the first to the last, enough to show how they changed over time. */
export async function prepareSome(
  files: readonly FoundFile[],
  reading: FileReading,
  scratch: Scratch,
  onFault: OnFault = rethrow,
): Promise<Prepared[]> {
  const stride = Math.ceil(files.length / SAMPLE_FILES);
  const prepared: Prepared[] = [];
  const work = { reading, scratch, remarks: new Remarks() };
  for (const file of files.filter((_, at) => at % stride === 0 || at === files.length - 1))
    await prepare(file, work).then(({ parts }) => prepared.push(...parts), onFault);
  return prepared;
}

/** Works out a declaration from the first rows of each file. It is a suggestion, and never used to load. */
export async function inferColumns(
  files: readonly Prepared[],
  reading: FileReading,
  onFault: OnFault = rethrow,
): Promise<Inferred> {
  const texts = files.filter((file) => file.kind !== "parquet");
  let { rowsPath } = reading;
  // A file that cannot be read is told of below.
  for (const file of texts.slice(0, 3)) rowsPath ??= await guessRowsPath(file).catch(() => undefined);
  const bySpelling = new Map<string, Seen>();
  /** Loose names that stand for two fields of one row, as "t" and "T" do. */
  const shared = new Set<string>();
  for (const file of texts) {
    const rows: (readonly Field[])[] = [];
    const isRead = await inFile(file, () => sample(file, reading, rowsPath, (fields) => rows.push(fields))).then(
      () => true,
      onFault,
    );
    for (const fields of isRead ? rows : []) {
      const before = bySpelling.size;
      for (const { name, value, isNested = false } of fields) {
        const seen = cached(bySpelling, name, () => ({
          names: new Set([name]),
          files: new Set<Prepared>(),
          values: new Set<string>(),
          isNested,
        }));
        seen.files.add(file);
        seen.isNested ||= isNested;
        if (value !== null && seen.values.size < 50 * SAMPLE_ROWS) seen.values.add(value);
      }
      if (bySpelling.size === before && file.kind === "csv") continue;
      for (const [loose, same] of groupBy(fields, ({ name }) => looseName(name)))
        if (same.length > 1) shared.add(loose);
    }
  }
  const found = new Map<string, Seen>();
  for (const [name, seen] of bySpelling) {
    const key = shared.has(looseName(name)) ? `${looseName(name)} ${name}` : looseName(name);
    absorb(
      cached(found, key, () => seen),
      seen,
    );
  }
  if (!reading.lacksHeader) mergeRenamed(found);
  const fileCount = new Set([...found.values()].flatMap((seen) => [...seen.files])).size;
  const leafOf = (seen: Seen): string => snakeCase([...seen.names][0]?.split(/\.(?=\S)/).at(-1) ?? "");
  const byLeaf = groupBy(found.values(), leafOf);
  const columns: Record<string, ColumnOptions> = {};
  for (const seen of found.values()) {
    const isUnique = byLeaf.get(leafOf(seen))?.length === 1;
    let name = isUnique ? leafOf(seen) : snakeCase([...seen.names][0] ?? "");
    while (Object.hasOwn(columns, name) || name === "interval_start") name += "_";
    const from = [...seen.names].filter(
      (other) => looseName(other) !== looseName(name) || shared.has(looseName(other)),
    );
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
