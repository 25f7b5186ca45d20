// The options of a mirror whose origin is an API's listing or a function.

import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import { answeredIn } from "../origins/answering.ts";
import { saveYielded, type Yielded } from "../origins/function/rows.ts";
import type { HttpSettings, RequestOptions } from "../origins/http/options.ts";
import { isCopyColumn } from "../origins/mirror/copy.ts";
import type { List } from "../origins/mirror/listing.ts";
import type { MirrorOrigin } from "../origins/mirror/origin.ts";
import { readingOf } from "../project/columns.ts";
import type { CompileContext } from "../project/kind.ts";
import type { IsoDuration, ReadOptions, RunContext, StepOptions } from "../project/options.ts";
import { type StepTraits, templateContext } from "../project/step.ts";
import { framed } from "../project/template/marks.ts";
import type { Mirroring } from "../sources/mirror/read.ts";
import { suggest } from "../text.ts";
import { ALL_TIME, formatInstant } from "../time/interval.ts";
import { compileRequest } from "./request-options.ts";
import { giving } from "./shared-options.ts";

export interface ListingContext extends RunContext {
  /** Only what changed from this time on is wanted. It is 1970 for a whole read. A function that never looks at it is always read whole. A read has no interval, so `ds` is an error, and `start` and `end` span all time. */
  readonly since: Date;
}

/** How to ask for a listing, and how to read its answer. */
export type ListingRequest = HttpSettings & Omit<ReadOptions, "columns" | "timezone" | "badRows" | "copies">;

export interface ListingOptions {
  /** An API's listing: the options of a request, and those that read its answer, such as `rowsPath`. Its templates may use `since`. */
  readonly http?: ListingRequest;
  /** Yields the records as objects, singly or in arrays. */
  readonly read?: (context: ListingContext) => Yielded;
  /** How long before the start of the last read `since` is. @default "PT1H" */
  readonly overlap?: IsoDuration;
  /** With `since`, how often everything is read. Only such a read deletes. @default "P7D" */
  readonly fullEvery?: IsoDuration;
}

type Options = ListingOptions &
  StepOptions &
  Pick<ReadOptions, "columns" | "timezone"> & { readonly key?: string | readonly string[] };

/** The traits that depend on what a mirror reads. */
export interface MirrorParts
  extends Pick<StepTraits, "templates" | "sqlFile" | "runsFunction" | "retriesItself" | "warnings"> {
  readonly mirroring: Mirroring;
}

function listOfApi(options: HttpSettings, usesSince: boolean): List {
  return async (task, sinceMs, path) => {
    const { savePages } = await import("../origins/http/pages.ts");
    const context = { ...templateContext(task.step, ALL_TIME), given: { since: framed(formatInstant(sinceMs), "") } };
    return { usesSince, ...(await savePages({ ...task, options }, context, path)) };
  };
}

function listOfFunction(read: (context: ListingContext) => Yielded): List {
  return async (task, sinceMs, path) => {
    // To copy the context looks at `since` too, so that counts only in a project whose code names it.
    const isNamed = /\bsince\b/.test(task.pipeline.code + read);
    let usesSince = false;
    const get = (): Date => {
      usesSince = isNamed;
      return new Date(isNamed ? sinceMs : 0);
    };
    // What it does not yield is deleted, so it must not be led to yield one interval's.
    await saveYielded(task, ALL_TIME, path, (context) =>
      read(Object.defineProperty(context, "since", { get, enumerable: true }) as ListingContext),
    );
    return { usesSince };
  };
}

function keyOf({ key, columns }: Options): string[] {
  if (key === undefined || columns === undefined)
    throw refusal("bad_option", "A mirror of a listing needs `key` and `columns`.");
  const own = Object.keys(columns).find((name) => isCopyColumn({ name }));
  if (own !== undefined)
    throw refusal("bad_option", `The column name "${own}" is one that a mirror uses itself.`, "Give it another.");
  const absent = listOf(key).find((name) => !Object.hasOwn(columns, name));
  if (absent === undefined) return [...listOf(key)];
  throw refusal(
    "bad_option",
    `\`key\` names "${absent}", which is not in \`columns\`.`,
    suggest(absent, Object.keys(columns)),
  );
}

export function compileListing(options: Options, context: CompileContext): MirrorParts {
  const { http, read, columns, timezone, overlap = "PT1H", fullEvery = "P7D" } = options;
  const key = keyOf(options);
  const request = http && compileRequest(http, giving(context, "since"));
  const templates = [...(request?.defining ?? []), ...(request?.access ?? [])];
  const usesSince = templates.some(({ scan }) => scan.names.has("since"));
  if (http !== undefined && !usesSince && (options.overlap ?? options.fullEvery) !== undefined)
    throw refusal("bad_option", "`overlap` and `fullEvery` need {{ since }} in the request.");
  const reading = readingOf({ ...http, ...(columns && { columns }), ...(timezone && { timezone }) });
  const asAnswered = answeredIn(http?.format ?? request?.format ?? "jsonl", reading);
  const origin: MirrorOrigin = {
    async read([asked]): ReturnType<MirrorOrigin["read"]> {
      const { compareListing } = await import("../origins/mirror/listing.ts");
      const list =
        read === undefined ? listOfApi({ ...options, ...(http as RequestOptions) }, usesSince) : listOfFunction(read);
      return [compareListing({ ...asked, task: asAnswered(asked.task) }, key, list)];
    },
  };
  const mayUseSince = usesSince || read !== undefined;
  return {
    mirroring: {
      origin,
      question: request?.question ?? {},
      ...(mayUseSince && { since: { overlap, fullEvery, options: [reading, key] } }),
    },
    templates: { access: templates },
    runsFunction: read !== undefined,
    retriesItself: http !== undefined,
    warnings: request?.warnings ?? [],
  };
}
