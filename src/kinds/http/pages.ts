import { appendFileSync, writeFileSync } from "node:fs";
import { DaybookError, failure, present } from "../../errors.ts";
import { digestOf, newHash } from "../../files/bytes.ts";
import { LIMITS } from "../../files/limits.ts";
import { copyFormatOf } from "../../files/locations.ts";
import { prepare } from "../../files/prepare.ts";
import { Scratch } from "../../files/scratch.ts";
import { textOf } from "../../files/text/encoding.ts";
import { JsonSplitter, parseJson } from "../../files/text/json-splitter.ts";
import { templateContext } from "../../project/step.ts";
import { asBody, asText, asUrl } from "../../project/template/escape.ts";
import type { TemplateContext } from "../../project/template/functions.ts";
import { Template } from "../../project/template/template.ts";
import { keepSecret } from "../../secrets.ts";
import { formatCount, plural } from "../../text.ts";
import type { Interval } from "../../time/interval.ts";
import type { HttpOptions, Paging } from "./options.ts";
import { firstRequest, nextLink, nextRequest, type Page, statedTotal } from "./paging.ts";
import { type Answer, fetchTo, type HttpExecution, type HttpRequest, urlFrom } from "./request.ts";

function renderJson(value: unknown, context: TemplateContext): unknown {
  if (typeof value === "string") return asText(new Template(value).render(context));
  if (Array.isArray(value)) return value.map((item) => renderJson(item, context));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, renderJson(item, context)]));
}

function requestFor({ step }: HttpExecution, options: HttpOptions, interval: Interval): HttpRequest {
  const context = templateContext(step, interval);
  const url = urlFrom(asUrl(new Template(options.url).render(context)));
  const headers = new Headers();
  for (const [name, source] of Object.entries(options.headers ?? {})) {
    const value = asText(new Template(source).render(context)).trim();
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name) || /[^\t\x20-\x7e\x80-\xff]/.test(value)) {
      throw failure(
        "unsafe_value",
        `The header "${name}" holds a line break, or another character that no header can.`,
      );
    }
    if (/auth|key|token|secret|cookie/i.test(name)) keepSecret(value.replace(/^\w+ /, ""));
    headers.set(name, value);
  }
  if (url.username !== "") {
    const credentials = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString("base64");
    keepSecret(credentials);
    headers.set("authorization", `Basic ${credentials}`);
    Object.assign(url, { username: "", password: "" });
  }
  const given = options.body;
  const body =
    typeof given === "string"
      ? asBody(new Template(given).render(context))
      : given && JSON.stringify(renderJson(given, context));
  if (body !== undefined && !headers.has("content-type")) {
    headers.set("content-type", /^\s*[[{]/.test(body) ? "application/json" : "application/x-www-form-urlencoded");
  }
  return { url, origin: url.origin, method: options.method ?? (body === undefined ? "GET" : "POST"), headers, body };
}

/** The text around the rows of a saved copy, so that `rowsPath` finds them there as it would in one page. */
function frameOf(execution: HttpExecution): [string, string, string] {
  const keys = execution.step.reading?.rowsPath?.split(".") ?? [];
  if (keys.length === 0 && copyFormatOf(execution.step) === "jsonl") return ["", "\n", "\n"];
  return [`${keys.map((key) => `{${JSON.stringify(key)}:`).join("")}[`, ",\n", `]${"}".repeat(keys.length)}\n`];
}

/** Makes sure that an answer is what it should be, since a saved copy is not asked for again. */
async function examine(
  execution: HttpExecution,
  path: string,
  answer: Answer,
  take: (row: string) => void,
): Promise<Page> {
  const { step, signal } = execution;
  const reading = present(step.reading, "the step's reading");
  const format = copyFormatOf(step);
  const name = `The answer from ${answer.url}`;
  if (answer.headers.get("content-type")?.includes("text/html") && !format.startsWith("json")) {
    throw failure("bad_answer", `${name} is a web page, not ${format}.`, "Nothing was saved.");
  }
  if (!format.startsWith("json") || answer.status === 204) return { answer, envelope: undefined, rows: 0 };
  let rows = 0;
  const splitter = new JsonSplitter(reading.rowsPath, (text, line) => {
    parseJson(text, line);
    rows++;
    take(text);
  });
  try {
    await Scratch.during(async (scratch) => {
      const file = await prepare(
        { location: path, name: "", size: answer.bytes, stamp: "" },
        { ...reading, format },
        scratch,
        signal,
      );
      for await (const text of textOf(file.path, "utf-8", signal)) splitter.push(text);
    });
    splitter.end();
    if (splitter.documents === 0 && format === "json") throw failure("bad_file", "It is empty.");
  } catch (error) {
    if (!(error instanceof DaybookError)) throw error;
    throw failure(
      error.code,
      `${name}, ${error.message.replace(/^: /, "")}`,
      "Nothing was saved. If the API answers in another format, set `format`.",
    );
  }
  return { answer, envelope: splitter.envelope, rows };
}

async function saveOnePage(
  execution: HttpExecution,
  request: HttpRequest,
  path: string,
  mostBytes: number,
): Promise<void> {
  const { answer } = await fetchTo(execution, request, path, mostBytes, (got) =>
    examine(execution, path, got, () => undefined),
  );
  if (nextLink(answer.headers) !== undefined) {
    throw failure(
      "paging",
      "The answer has a Link to a next page, so it is only the first.",
      "Set paging: { link: true }. Nothing was saved.",
    );
  }
  const [open, , close] = frameOf(execution);
  if (answer.status === 204 && copyFormatOf(execution.step).startsWith("json")) writeFileSync(path, open + close);
}

async function saveAllPages(
  execution: HttpExecution,
  base: HttpRequest,
  paging: Paging,
  path: string,
  mostBytes: number,
  pagePath: string,
): Promise<void> {
  const stop = (reason: string): Error =>
    failure("paging", `${reason}, so the interval is not whole.`, "Nothing was saved.");
  const [open, between, close] = frameOf(execution);
  const soFar: { pages: number; rows: number; total: number | undefined } = { pages: 0, rows: 0, total: undefined };
  const seen = new Set<string>();
  let bytes = 0;
  let pending = open;
  writeFileSync(path, "");
  for (let request: HttpRequest | undefined = firstRequest(base, paging); request !== undefined; ) {
    if (seen.size === seen.add(`${request.url} ${request.body}`).size)
      throw stop(`The API leads back to a page that it already gave (${request.url})`);
    if (++soFar.pages > (paging.maxPages ?? LIMITS.pages))
      throw stop(`There are more than ${formatCount(soFar.pages - 1)} pages, which is \`paging.maxPages\``);
    const hash = newHash();
    const take = (row: string): void => {
      hash.update(row);
      pending += (soFar.rows++ > 0 ? between : "") + row;
      if (pending.length < 1_000_000) return;
      appendFileSync(path, pending);
      pending = "";
    };
    const page: Page = await fetchTo(execution, request, pagePath, mostBytes - bytes, (answer) =>
      examine(execution, pagePath, answer, take),
    );
    bytes += page.answer.bytes;
    if (page.rows > 0 && seen.size === seen.add(digestOf(hash)).size)
      throw stop(`Page ${soFar.pages} repeats an earlier one`);
    const total = soFar.pages > 1 && page.rows === 0 ? soFar.total : statedTotal(paging, page);
    if (soFar.pages > 1 && total !== soFar.total)
      throw stop(`The stated total changed from ${soFar.total} to ${total} between pages`);
    soFar.total = total;
    request = nextRequest(base, paging, page, soFar);
  }
  if (soFar.total !== undefined && soFar.total !== soFar.rows)
    throw stop(`The API states ${plural(soFar.total, "row")}, and its pages held ${formatCount(soFar.rows)}`);
  appendFileSync(path, pending + close);
}

/** Saves an interval's answer at `path`: one page as it came, or the rows of many as one document. */
export async function savePages(execution: HttpExecution, interval: Interval, path: string): Promise<void> {
  const { options } = execution;
  const request = requestFor(execution, options, interval);
  const { paging, maxBytes = LIMITS.responseBytes } = options;
  if (paging === undefined) return saveOnePage(execution, request, path, maxBytes);
  if (!copyFormatOf(execution.step).startsWith("json"))
    throw failure("paging", "Only JSON answers can be paged.", "For other formats, write a source({ read }).");
  await Scratch.during((scratch) => saveAllPages(execution, request, paging, path, maxBytes, scratch.path()));
}
