// The first rows of a file, and its last, with nothing declared.

import type { Preparation, Prepared } from "../prepare.ts";
import { readLines } from "../text/csv.ts";
import { numberRepeats } from "../text/header.ts";
import { readJsonObjects } from "../text/json.ts";
import { isJsonObject, type JsonObject } from "../text/json-values.ts";
import type { Layout } from "../text/layout.ts";
import type { TextRow } from "../text/row.ts";
import type { Field } from "./columns.ts";
import { beginsWithUnits, countNotes } from "./edges.ts";
import { guessLayout } from "./header.ts";

const SAMPLE_ROWS = 2000;
/** A file up to this size is read to its end, where its totals would be. */
const WHOLE_BYTES = 2 * 1024 * 1024;
const MAX_NESTING = 3;

export interface Sample {
  readonly file: Prepared;
  readonly rows: readonly (readonly Field[])[];
  readonly layout?: Layout;
  /** The line under the header, if it seems to hold units. */
  readonly units?: TextRow | undefined;
  /** The first of the totals and notes at its end. */
  readonly note?: TextRow | undefined;
  readonly hasUnnamedValues?: boolean;
  /** Its end was seen. */
  readonly isWhole?: boolean;
}

function flatten(row: JsonObject, prefix: string): Field[] {
  return Object.entries(row).flatMap(([key, value]) => {
    const name = prefix + key;
    if (isJsonObject(value) && name.split(".").length < MAX_NESTING) return flatten(value, `${name}.`);
    const isNested = isJsonObject(value) || Array.isArray(value);
    return { name, value: value === null || isNested ? null : String(value), isNested };
  });
}

/** The longest array of objects in a document that is all there is in its file. */
export async function guessRowsPath(file: Prepared): Promise<string | undefined> {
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

/** Past the sample, it takes only the rows that bring a new key. */
async function sampleJson(file: Prepared, { reading }: Preparation, isWhole: boolean): Promise<Sample> {
  const rows: Field[][] = [];
  const names = new Set<string>();
  await readJsonObjects(file, reading.rowsPath, undefined, ({ value }) => {
    const fields = flatten(value, "");
    if (rows.length < SAMPLE_ROWS || fields.some(({ name }) => !names.has(name))) rows.push(fields);
    for (const { name } of fields) names.add(name);
    return rows.length < SAMPLE_ROWS * (isWhole ? 2 : 1);
  });
  return { file, rows };
}

/** With `toEnd`, a large file is read whole too. */
export async function sampleOf(file: Prepared, work: Preparation, toEnd: boolean): Promise<Sample> {
  const isWhole = toEnd || file.size <= WHOLE_BYTES;
  if (file.kind !== "csv" && file.kind !== "sheet") return sampleJson(file, work, isWhole);
  const layout = await guessLayout(file, work.reading);
  if (layout === undefined) return { file, rows: [] };
  const { header } = layout;
  const lines: TextRow[] = [];
  // Whether a quoted field hides rows is told by the trial, which knows the types.
  await readLines(
    file,
    layout,
    { ...work, silence: ["multiline-fields"], most: isWhole ? undefined : SAMPLE_ROWS },
    (row) => {
      if (layout.line === 0 || header.kindOf(row.fields) !== "same")
        lines.push({ ...row, fields: row.fields.map((field) => field.trim()) });
    },
  );
  const units = layout.line > 0 && beginsWithUnits(lines) ? lines.shift() : undefined;
  const [note] = isWhole ? lines.splice(lines.length - countNotes(lines, header.width)) : [];
  const names = numberRepeats(header.names);
  const fieldsOf = (fields: readonly string[]): Field[] =>
    names.flatMap((name, at) => (name === "" ? [] : { name, value: fields[at] || null }));
  // A value that does not fit shows in the trial. A code that loses its zero does not.
  const rest = lines.slice(SAMPLE_ROWS);
  const coded = names.flatMap((_, at) => rest.find(({ fields }) => /^0\d+$/.test(fields[at] ?? "")) ?? []);
  const rows = [[], ...[...lines.slice(0, SAMPLE_ROWS), ...coded].map(({ fields }) => fields)].map(fieldsOf);
  const hasUnnamedValues = lines.some(({ fields }) => names.some((name, at) => name === "" && fields[at]));
  return { file, rows, layout, units, note, hasUnnamedValues, isWhole };
}
