// Makes sure that an answer is what it should be, since a saved copy is not asked for again.

import { copyFileSync, readFileSync } from "node:fs";
import { MIMEType } from "node:util";
import { stringify } from "lossless-json";
import { DaybookError, failure, present } from "../../errors.ts";
import { copyFormatOf } from "../../files/locations.ts";
import { prepare } from "../../files/prepare.ts";
import { Remarks } from "../../files/remarks.ts";
import { Scratch } from "../../files/scratch.ts";
import { lacksEncoding, textOf, transcode } from "../../files/text/encoding.ts";
import { ColumnMatcher } from "../../files/text/header.ts";
import { JsonSplitter } from "../../files/text/json-splitter.ts";
import { parseJson, valueAt } from "../../files/text/json-values.ts";
import { fieldColumnsOf } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import { clip } from "../../text.ts";
import { complaintIn } from "./envelope.ts";
import type { Answer, HttpExecution } from "./request.ts";

const MOST_ERROR_BYTES = 64 * 1024;

/** One page of an API's answer. */
export interface Page {
  readonly answer: Answer;
  /** The document without its rows. */
  readonly envelope: unknown;
  readonly rows: number;
  readonly lastRow: unknown;
  /** It has not even an empty array of rows: it is a 204, or its rows are null or left out. */
  readonly isBare: boolean;
}

function mediaTypeOf({ headers }: Answer): MIMEType | undefined {
  try {
    return new MIMEType(headers.get("content-type") ?? "");
  } catch {
    return undefined;
  }
}

/** A label that names no encoding, such as "binary", says nothing. */
function charsetOf(answer: Answer): string | undefined {
  const label = mediaTypeOf(answer)?.params.get("charset") ?? "";
  try {
    return new TextDecoder(label) && label;
  } catch {
    return undefined;
  }
}

/**
 * A copy has no headers, so text in the stated charset is saved as UTF-8. Many servers state Latin-1 whatever they
 * send, so bytes that show their own encoding are left as they are.
 */
async function applyCharset({ step, signal }: HttpExecution, path: string, answer: Answer): Promise<void> {
  const charset = charsetOf(answer);
  if (!charset || /^(utf-?8|(us-)?ascii)$/i.test(charset) || step.reading?.encoding !== undefined) return;
  if (!(await lacksEncoding(path, signal))) return;
  await Scratch.during(async (scratch) => {
    const plain = scratch.path();
    await transcode(path, charset, plain, signal);
    copyFileSync(plain, path);
  });
}

/** With no `rowsPath`, a lone object is a row if it has the declared columns. Otherwise it is the API's word on the request. */
function isRow(object: unknown, reading: FileReading): boolean {
  const columns = fieldColumnsOf(reading);
  const named = new ColumnMatcher(columns).among(Object.keys(object ?? {}));
  const has = (column: DeclaredColumn): boolean =>
    named.has(column) || [column.name, ...column.from].some((path) => valueAt(object, path) !== undefined);
  return columns.some(has) && columns.every((column) => column.optional || has(column));
}

/** What a lone row has beside its declared columns, which is all the envelope that it has. */
function undeclaredPart(row: unknown, reading: FileReading): unknown {
  const columns = fieldColumnsOf(reading);
  const matcher = new ColumnMatcher(columns);
  const isDeclared = (key: string): boolean =>
    matcher.named(key).length > 0 || columns.some(({ from }) => from.some((path) => path.startsWith(`${key}.`)));
  return Object.fromEntries(Object.entries(row ?? {}).filter(([key]) => !isDeclared(key)));
}

function refuseComplaint({ step, options, note }: HttpExecution, envelope: unknown, hasRows: boolean): void {
  const complaint = complaintIn(envelope, options.failOn);
  if (complaint === undefined) return;
  if (complaint.isMild && hasRows) note(`"${step.name}": an answer has rows, and beside them ${complaint.text}.`);
  else
    throw failure(
      "api_error",
      `it reports an error: ${complaint.text}.`,
      "Nothing was saved. If that is no error, list the fields that are in `failOn`.",
    );
}

async function readJson(
  execution: HttpExecution,
  path: string,
  answer: Answer,
  take: (row: string) => void,
): Promise<Page> {
  const { step, options, signal } = execution;
  const reading = { ...present(step.reading, "the step's reading"), format: copyFormatOf(step) };
  const { rowsPath } = reading;
  const page: { -readonly [Name in keyof Page]: Page[Name] } = {
    answer,
    envelope: undefined,
    rows: 0,
    lastRow: undefined,
    isBare: true,
  };
  // Go's encoder gives a bare null for a list with nothing in it.
  const isNull = answer.bytes < 10 && readFileSync(path, "utf8").trim() === "null";
  if (answer.status === 204 || (isNull && (options.paging || options.rowsOptional))) return page;
  const takeRow = (text: string, line: number): void => {
    page.lastRow = parseJson(text, line).value;
    page.rows++;
    take(text);
  };
  const splitter = new JsonSplitter(rowsPath, takeRow, ({ envelope, hasRows }) => {
    page.envelope = envelope;
    page.isBare &&= !hasRows;
    refuseComplaint(execution, envelope, page.rows > 0);
    const found = valueAt(envelope, rowsPath ?? "");
    if (hasRows || (found === null && options.paging) || (options.rowsOptional && (found ?? null) === null)) return;
    throw failure(
      "bad_file",
      `it has no array at "${rowsPath}": ${clip(redact(stringify(envelope) ?? ""), 200)}`,
      "Nothing was saved. Check `rowsPath`. If the API leaves it out when there are no rows, set `rowsOptional: true`.",
    );
  });
  await Scratch.during(async (scratch) => {
    const file = { location: path, name: "", size: answer.bytes, stamp: "" };
    const { parts } = await prepare(file, { reading, scratch, signal, remarks: new Remarks() });
    for (const part of parts) for await (const text of textOf(part.path, "utf-8", signal)) splitter.push(text);
  });
  splitter.end();
  if (splitter.documents === 0 && reading.format === "json") throw failure("bad_file", "It is empty.");
  const isLoneObject = splitter.documents === 1 && page.envelope === undefined;
  if (!isLoneObject) return page;
  const hasRow = options.failOn === undefined && isRow(page.lastRow, reading);
  refuseComplaint(execution, hasRow ? undeclaredPart(page.lastRow, reading) : page.lastRow, hasRow);
  return page;
}

/** Looks at an answer that has been written to `path`, and gives `take` the text of each row if it is JSON. */
export async function examine(
  execution: HttpExecution,
  path: string,
  answer: Answer,
  take: (row: string) => void,
): Promise<Page> {
  const format = copyFormatOf(execution.step);
  try {
    await applyCharset(execution, path, answer);
    if (format.startsWith("json")) return await readJson(execution, path, answer, take);
    const isBare = answer.status === 204;
    const type = isBare ? "" : (mediaTypeOf(answer)?.essence ?? "");
    if (type === "text/html") throw failure("bad_answer", `it is a web page, not ${format}.`, "Nothing was saved.");
    // An API that sends CSV still words its errors as JSON.
    const text = answer.bytes < MOST_ERROR_BYTES ? readFileSync(path, "utf8") : "";
    if (/^\s*\{\s*"[\s\S]*\}\s*$/.test(text) && type.endsWith("json"))
      refuseComplaint(execution, parseJson(text, 1).value, false);
    return { answer, envelope: undefined, rows: 0, lastRow: undefined, isBare };
  } catch (error) {
    if (!(error instanceof DaybookError)) throw error;
    throw failure(
      error.code,
      `The answer from ${answer.url}: ${error.message.replace(/^[:,] /, "")}`,
      error.hint?.startsWith("Nothing")
        ? error.hint
        : "Nothing was saved. If the API answers in another format, set `format`.",
    );
  }
}
