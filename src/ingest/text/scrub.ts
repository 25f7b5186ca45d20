// Writes a text file again without some of its rows, and with others blanked. The rest stay as they came.

import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { stringify } from "lossless-json";
import type { DeclaredColumn } from "../../project/step.ts";
import { ANSWERS, type AnswerHead, answersIn, itemFieldsOf } from "../answers.ts";
import type { Preparation, Prepared } from "../prepare.ts";
import { lineBreaksIn } from "./csv.ts";
import { textOf } from "./encoding.ts";
import { ColumnMatcher } from "./header.ts";
import { JsonSplitter } from "./json-splitter.ts";
import { isJsonObject, type JsonObject, parseJson, valueAt } from "./json-values.ts";
import { LayoutFinder } from "./layout.ts";
import { readRows } from "./rows.ts";
import { RowsFile } from "./rows-file.ts";

/** By a row's place in the file, from 0: whether it is removed. If not, it is blanked. */
type Erased = ReadonlyMap<number, boolean>;

export interface Scrubbing extends Preparation {
  readonly erased: Erased;
  readonly blank: readonly DeclaredColumn[];
  /** The declared fields of the rows that are removed, as NULL. It is filled as a file is written, and what it has before goes into the first row. */
  readonly gone: JsonObject;
}

function nullAt(root: unknown, path: string): void {
  if (typeof root !== "object" || root === null) return;
  const holder = root as JsonObject;
  if (Object.hasOwn(holder, path)) holder[path] = null;
  for (const { index } of path.matchAll(/\./g)) nullAt(valueAt(holder, path.slice(0, index)), path.slice(index + 1));
}

/** The places of the fields that the columns which stay are read from. Any other may tell of the person too. */
export function keptAmong(
  names: readonly string[],
  { reading: { columns = [] }, blank }: Pick<Scrubbing, "reading" | "blank">,
): Set<number> {
  const positions = new ColumnMatcher(columns).positionsIn(names);
  const isRootOf = (name: string, column: DeclaredColumn): boolean =>
    [column.name, ...column.from].some((path) => path.startsWith(`${name}.`));
  const stays = (name: string, place: number): boolean =>
    columns.some((column, at) => !blank.includes(column) && (positions[at] === place || isRootOf(name, column)));
  return new Set([...names.keys()].filter((place) => stays(names[place] ?? "", place)));
}

/** Of a nested value, only what some paths lead to. */
function reachedBy(paths: readonly string[], value: unknown): unknown {
  if (!isJsonObject(value) && !Array.isArray(value)) return null;
  const kept = Object.entries(value).map(([key, inner]): [string, unknown] => [key, keptOf(paths, key, inner)]);
  return Array.isArray(value) ? kept.map(([, inner]) => inner) : Object.fromEntries(kept);
}

function keptOf(paths: readonly string[], key: string, value: unknown): unknown {
  const rest = paths.flatMap((path) => (path.startsWith(`${key}.`) ? path.slice(key.length + 1) : []));
  return paths.includes(key) ? value : rest.length === 0 ? null : reachedBy(rest, value);
}

function blankedJson(text: string, work: Scrubbing): string {
  const row = parseJson(text, 1).value as JsonObject;
  const keys = Object.keys(row);
  const { columns = [] } = work.reading;
  const staying = columns.filter((column) => !work.blank.includes(column));
  const whole = new ColumnMatcher(columns)
    .positionsIn(keys)
    .filter((_, at) => staying.includes(columns[at] as DeclaredColumn));
  const paths = staying.flatMap(({ name, from }) => [name, ...from]);
  for (const [at, key] of keys.entries()) if (!whole.includes(at)) row[key] = keptOf(paths, key, row[key]);
  for (const { name, from } of work.blank)
    for (const path of [name, ...from].filter((each) => each.includes("."))) nullAt(row, path);
  return stringify(row) ?? "";
}

function noteFields(text: string, { reading: { columns = [] }, gone }: Scrubbing): void {
  const row = parseJson(text, 1).value as JsonObject;
  const keys = Object.keys(row);
  const paths = columns.flatMap(({ name, from }) => [name, ...from]).filter((path) => valueAt(row, path) !== undefined);
  for (const name of [...new ColumnMatcher(columns).positionsIn(keys).flatMap((at) => keys[at ?? -1] ?? []), ...paths])
    gone[name] = null;
}

/** Only the rows are kept, since what stood around them may name the person too. */
export async function scrubJson({ path, kind }: Prepared, to: string, work: Scrubbing): Promise<void> {
  const { reading, erased, signal } = work;
  const out = new RowsFile({ ...reading, format: kind === "jsonl" ? kind : "json" }, to);
  let [place, padding] = [0, Object.keys(work.gone)];
  const take = (text: string): void => {
    const isRemoved = erased.get(place++);
    if (isRemoved) return void noteFields(text, work);
    const row = isRemoved === undefined ? text : blankedJson(text, work);
    out.add(
      padding.length === 0 ? row : (stringify({ ...work.gone, ...(parseJson(row, 1).value as JsonObject) }) ?? ""),
    );
    padding = [];
  };
  const splitter = new JsonSplitter(reading.rowsPath, take, () => undefined);
  for await (const text of textOf(path, "utf-8", signal)) splitter.push(text);
  splitter.end();
  out.close();
}

/** With their ends. */
async function* linesIn(path: string, signal: AbortSignal | undefined): AsyncGenerator<string> {
  let rest = "";
  for await (const text of textOf(path, "utf-8", signal)) {
    const lines = (rest + text).split(/(?<=\n|\r(?!\n))/);
    rest = lines.pop() ?? "";
    yield* lines;
  }
  if (rest !== "") yield rest;
}

export async function scrubCsv(file: Prepared, to: string, work: Scrubbing): Promise<void> {
  const { reading, erased, signal } = work;
  const layout = await new LayoutFinder(reading).find(file);
  const { quote = '"' } = reading;
  const kept = keptAmong(layout.header.names, work);
  const spelt = (field: string, at: number): string =>
    !kept.has(at) || field === ""
      ? ""
      : quote
        ? quote + field.replaceAll(quote, (reading.escape ?? quote) + quote) + quote
        : field;
  /** What takes the place of each line that changes. */
  const changed = new Map<number, string>();
  let place = 0;
  await readRows(file, layout, work, ({ line, fields }) => {
    const isRemoved = erased.get(place++);
    if (isRemoved === undefined) return;
    for (let more = lineBreaksIn(fields); more > 0; more--) changed.set(line + more, "");
    changed.set(
      line,
      isRemoved ? "" : `${fields.map(spelt).join(layout.separator)}${/\r\n|\r|\n/.exec(file.head)?.[0] ?? "\n"}`,
    );
  });
  async function* lines(): AsyncGenerator<string> {
    // It has been decoded, and a byte order mark keeps `encoding` from being applied to it again.
    if (reading.encoding !== undefined) yield "\uFEFF";
    let number = 0;
    for await (const line of linesIn(file.path, signal)) yield changed.get(++number) ?? line;
  }
  await pipeline(lines, createWriteStream(to));
}

/** For the extract of a `forEach`. An answer that loses all its rows goes with its item. */
export async function scrubAnswers(path: string, to: string, work: Scrubbing): Promise<void> {
  let place = 0;
  const scrubbed = (head: AnswerHead, rows: readonly string[]): string => {
    const fates = rows.map(() => work.erased.get(place++));
    if (rows.length > 0 && fates.every(Boolean)) return "";
    const body = rows
      .map((row, at) => (fates[at] ? "" : `${fates[at] === undefined ? row : blankedJson(row, work)}\n`))
      .join("");
    if (fates.includes(false)) for (const field of work.blank.flatMap(itemFieldsOf)) nullAt(head.item, field);
    return `${JSON.stringify({ ...head, bytes: Buffer.byteLength(body) })}\n${body}`;
  };
  async function* answers(): AsyncGenerator<string> {
    yield ANSWERS;
    for (const answer of answersIn(path)) {
      const bytes = await createReadStream(path, {
        start: answer.start,
        end: answer.start + answer.bytes - 1,
      }).toArray();
      const [head = "", ...rows] = String(Buffer.concat(bytes)).split("\n").slice(0, -1);
      yield scrubbed(JSON.parse(head), rows);
    }
  }
  await pipeline(answers, createWriteStream(to));
}
