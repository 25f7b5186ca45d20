// A `forEach` asks its origin once for each row of a query.

import { appendFileSync, closeSync, openSync, readSync, writeFileSync } from "node:fs";
import { cached, inParallel, listOf } from "../collections.ts";
import { failure, present } from "../errors.ts";
import { ANSWERS, type AnswerHead, type AnswerPlace, itemFieldsOf } from "../ingest/answers.ts";
import { digestOf, newHash } from "../ingest/bytes.ts";
import { LIMITS } from "../ingest/limits.ts";
import { answerReadingOf } from "../ingest/locations.ts";
import { prepare } from "../ingest/prepare.ts";
import { textOf } from "../ingest/text/encoding.ts";
import { JsonSplitter } from "../ingest/text/json-splitter.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { fieldColumnsOf } from "../project/columns.ts";
import type { Basis } from "../project/source.ts";
import { Scratch } from "../scratch.ts";
import { objectsOf, type Row } from "../sql/results.ts";
import { refuseTablesBehindItems } from "../tables/select/reach.ts";
import { Relations } from "../tables/select/relations.ts";
import type { TaskContext } from "../tables/task-context.ts";
import { clip, formatCount, plural, suggest } from "../text.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** More 404s than this, and nothing else, look like an outage. */
const MOST_ALL_ABSENT = 10;

export interface Item {
  readonly row: Row;
  readonly hash: string;
}

export interface ItemOrigin {
  /** How many are asked for at once, at most. */
  readonly concurrency: number | undefined;
  /** Writes an item's answer to a file. Gives the item's fields that were used, unless the interval was too. */
  ask(task: TaskContext, interval: Interval, item: Row, path: string): Promise<string[] | "by interval" | "not found">;
}

/** The distinct rows of an interval's `forEach`. */
export async function itemsOf(
  task: TaskContext,
  connection: Connection,
  ledger: Ledger,
  interval: Interval,
): Promise<Item[]> {
  const { step } = task;
  await connection.setZone(step.grid.zone.name);
  const sql = present(step.items, "`forEach`");
  await refuseTablesBehindItems(connection, ledger, task, sql, interval);
  const select = new Relations(connection, ledger, task).render(sql, interval);
  const result = await connection.read(`select * from (${select}) q limit ${LIMITS.items + 1}`);
  if (result.rows.length > LIMITS.items)
    throw failure("limit", `\`forEach\` gives more than ${formatCount(LIMITS.items)} rows.`, "Use shorter intervals.");
  const taken = fieldColumnsOf(answerReadingOf(step)).flatMap(itemFieldsOf);
  demandFields(
    result.columns,
    taken.map((path) => path.replace(/\..*/s, "")),
  );
  const items = objectsOf(result).map((row) => ({ row, hash: digestOf(newHash().update(JSON.stringify(row))) }));
  return [...new Map(items.map((item) => [item.hash, item])).values()];
}

export function demandFields(fields: readonly string[], used: readonly string[]): void {
  const absent = used.find((name) => !fields.includes(name));
  if (absent !== undefined)
    throw failure("no_column", `\`forEach\` gives no column "${absent}".`, suggest(absent, fields) || "Select it.");
}

/** `others` is that of whatever else the answers rest on. */
export function basisOfItems(items: readonly Item[], others: Basis | undefined): Basis {
  const hashes = [...items.map(({ hash }) => hash).sort(), ...listOf(others?.hash)];
  return { rows: items.length, hash: digestOf(newHash().update(hashes.join())), form: "items" };
}

const CHANGE_MARKER =
  /updated(?!_?by)|update_?(time|date)|modified(?!_?by)|changed_?(at|on)|^(row_?(version|revision)|etag)$/i;
/** A version such as "2.4.1" is more likely a product's than the record's. */
const COUNTER = /^(version|revision)$/i;

/** Whether an item has a field whose name says that it shows a change. Without one, to come again in another interval is the only sign. */
function showsChange(item: Row, used: readonly string[]): boolean {
  return Object.entries(item).some(
    ([name, value]) =>
      !used.includes(name) &&
      value !== null &&
      (CHANGE_MARKER.test(name) || (COUNTER.test(name) && /^\d+$/.test(String(value)))),
  );
}

/** Each on a line. JSON has line breaks only between its values. */
async function rowsIn({ step, signal }: TaskContext, path: string, scratch: Scratch): Promise<Buffer> {
  const reading = answerReadingOf(step);
  const lines: Buffer[] = [];
  const take = (text: string): void => void lines.push(Buffer.from(`${text.replace(/[\r\n]/g, " ").trim()}\n`));
  const splitter = new JsonSplitter(reading.rowsPath, take, () => undefined);
  const file = { location: path, name: "The answer", size: 0, stamp: "" };
  for (const part of (await prepare(file, { reading, scratch, signal, silence: step.options.silence })).parts)
    for await (const text of textOf(part.path, "utf-8", signal)) splitter.push(text);
  splitter.end();
  return Buffer.concat(lines);
}

function copyAnswers(places: readonly AnswerPlace[], to: string): void {
  const [out, files] = [openSync(to, "w"), new Map<string, number>()];
  try {
    writeFileSync(out, ANSWERS);
    for (const { path, start, bytes } of places) {
      const answer = Buffer.allocUnsafe(bytes);
      readSync(
        cached(files, path, () => openSync(path, "r")),
        answer,
        0,
        bytes,
        start,
      );
      writeFileSync(out, answer);
    }
  } finally {
    for (const file of [out, ...files.values()]) closeSync(file);
  }
}

/** Asks for the items whose answers are not known, and writes those of all to `path`. */
export async function askForEach(
  task: TaskContext,
  interval: Interval,
  origin: ItemOrigin,
  items: readonly Item[],
  store: AnswerFile,
  path: string,
): Promise<void> {
  const owed = items.filter((item) => store.find(store.keyOf(item)) === undefined);
  const startedMs = performance.now();
  const absent: AnswerHead[] = [];
  let done = 0;
  const ask = async (item: Item, scratch: Scratch): Promise<void> => {
    task.signal.throwIfAborted();
    const answer = scratch.path();
    const used = await origin.ask(task, interval, item.row, answer);
    const rows = used === "not found" ? Buffer.alloc(0) : await rowsIn(task, answer, scratch);
    const isForAny = (Array.isArray(used) && showsChange(item.row, used)) || undefined;
    const head = { key: store.keyOf(item), item: item.row, bytes: rows.length, isForAny };
    if (used === "not found") absent.push(head);
    else store.add(head, rows);
    task.progress?.(++done, owed.length, performance.now() - startedMs);
  };
  const atOnce = Math.min(task.concurrency ?? origin.concurrency ?? 1, origin.concurrency ?? Number.POSITIVE_INFINITY);
  await inParallel(owed, atOnce, (item) =>
    Scratch.during((scratch) => ask(item, scratch)).catch((error: unknown) => {
      if (error instanceof Error && !task.signal.aborted)
        error.message = `For the item ${clip(JSON.stringify(item.row), 200)}: ${error.message}`;
      throw error;
    }),
  );
  const notFound = absent.length;
  if (notFound === owed.length && notFound > MOST_ALL_ABSENT && !task.allowLoss)
    throw failure(
      "would_lose_rows",
      `The API answered 404 for all ${formatCount(notFound)} items that it was asked for, so nothing was saved.`,
      "Check the URL and the API. If they really are gone, pass --allow-loss.",
    );
  for (const head of absent) store.add(head, Buffer.alloc(0));
  task.output.log(`Asked for ${formatCount(owed.length)} of ${plural(items.length, "item")}.`);
  if (notFound > 0)
    task.note(`"${task.step.name}" skipped ${plural(notFound, "item")} that the API answered with 404.`);
  const inOrder = items.toSorted((a, b) => (a.hash < b.hash ? -1 : 1));
  copyAnswers(
    inOrder.map((item) => present(store.find(store.keyOf(item)), "an item's answer")),
    path,
  );
}

/** Answers that are appended to one file as they come. */
export class AnswerFile {
  protected readonly places: Map<string, AnswerPlace> = new Map();
  private readonly path: string;
  private size = 0;

  constructor(path: string) {
    this.path = path;
  }

  keyOf({ hash }: Item): string {
    return hash;
  }

  find(key: string): AnswerPlace | undefined {
    return this.places.get(key);
  }

  add(head: AnswerHead, rows: Buffer): void {
    const { path } = this;
    const answer = Buffer.concat([Buffer.from(`${JSON.stringify(head)}\n`), rows]);
    if (this.size === 0) writeFileSync(path, ANSWERS);
    this.size ||= ANSWERS.length;
    appendFileSync(path, answer);
    this.places.set(head.key, { key: head.key, path, start: this.size, bytes: answer.length });
    this.size += answer.length;
  }
}

/** As `Origin.fetch`: it asks for every item, and keeps nothing. */
export async function askForAll(
  task: TaskContext,
  interval: Interval,
  origin: ItemOrigin,
  path: string,
): Promise<void> {
  const items = await task.warehouse.use({ write: false, signal: task.signal }, async (connection) =>
    itemsOf(task, connection, await task.store.refresh(connection), interval),
  );
  await Scratch.during((scratch) => askForEach(task, interval, origin, items, new AnswerFile(scratch.path()), path));
}
