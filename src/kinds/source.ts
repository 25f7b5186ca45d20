import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { stringify } from "lossless-json";
import { failure } from "../errors.ts";
import { contextOf } from "../origins/function/context.ts";
import { callUserCode } from "../origins/function/strays.ts";
import type { ExtractOptions, RunContext, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { Execution } from "../tables/task-context.ts";
import { clip } from "../text.ts";
import type { Interval } from "../time/interval.ts";
import { loadFiles } from "../writers/files.ts";
import { defineKind } from "./kind.ts";
import { FROM_ORIGIN, KEPT_FOR_FILES, originTraits } from "./shared-options.ts";

export interface SourceOptions<Name extends string = string> extends ExtractOptions<Name> {
  /** Yields the interval's rows as objects, singly or in arrays. */
  readonly read: (context: RunContext) => AsyncIterable<object> | Iterable<object> | Promise<Iterable<object>>;
  /** Also call `read` for the opening interval. */
  readonly history?: boolean;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    source: SourceOptions<Name>;
  }
}

/** Saves the rows that a generator yields for the interval as a file, and loads that. */
export function source<const Name extends string = never>(options: SourceOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "source", options };
}

const CHUNK_LENGTH = 64 * 1024;

/** JSON would turn each of these into null or {} without a word. */
function keepValue(name: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  if (value instanceof Date && Number.isNaN(value.getTime()))
    throw failure("bad_rows", `\`read\` yielded an invalid Date as "${name}".`);
  return value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
}

function lineOf(row: unknown): string {
  if (typeof row !== "object" || row === null || Array.isArray(row)) {
    throw failure(
      "bad_rows",
      `\`read\` yielded ${clip(String(stringify(row)), 60)}, which is not a row.`,
      "Yield objects, or arrays of objects.",
    );
  }
  return `${stringify(row, keepValue)}\n`;
}

/** Saves what `read` yields as JSON Lines. The generator is asked for more only as the file takes it. */
async function saveYielded(
  execution: Execution,
  interval: Interval,
  path: string,
  { read }: SourceOptions,
): Promise<void> {
  const { signal } = execution;

  async function* lines(): AsyncGenerator<string> {
    let chunk = "";
    for await (const item of await read(contextOf(execution, interval))) {
      for (const row of Array.isArray(item) ? item : [item]) chunk += lineOf(row);
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = "";
    }
    yield chunk;
  }
  await callUserCode(execution, interval, () => pipeline(lines, createWriteStream(path), { signal }));
}

defineKind("source", {
  options: is.options({ read: is.action }, { ...FROM_ORIGIN, history: is.flag }),
  kept: KEPT_FOR_FILES,
  compile: (options, context) => ({
    ...originTraits(options, "jsonl", {}, context),
    hasHistory: options.history,
    runsFunction: true,
  }),
  fetch: saveYielded,
  perform: loadFiles,
});
