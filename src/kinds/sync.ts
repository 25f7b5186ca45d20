import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import type { FunctionContext, RetainedOptions, StepOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import { syncWriter } from "../writers/sync/send.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import { EVERY_STEP, RETAINED, templateOf } from "./shared-options.ts";

export interface SyncContext extends FunctionContext {
  /** The rows that differ from what was last sent, with values as `query` gives them. */
  // biome-ignore lint/suspicious/noExplicitAny: their columns are the user's to know.
  readonly upserts: Record<string, any>[];
  /** The keys that are gone, each an object of the key's columns. */
  // biome-ignore lint/suspicious/noExplicitAny: likewise.
  readonly deletes: Record<string, any>[];
}

export interface SyncOptions<Name extends string = string> extends StepOptions<Name>, RetainedOptions {
  /** The step whose table or view is sent. */
  readonly from: string;
  /** The column or columns that identify a row. */
  readonly key: string | readonly string[];
  /** Sends one batch. It may be given the same rows again after a failure. */
  readonly run: (context: SyncContext) => unknown;
  /** The most upserts and deletes in one call. @default 500 */
  readonly batch?: number;
  /** The folder of its record of what it has sent. @default under `.daybook/extracts/` */
  readonly saveAs?: string;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    sync: SyncOptions<Name>;
  }
}

/** Keeps a system outside equal to a table, by sending it what differs. */
export function sync<const Name extends string = never>(options: SyncOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "sync", options };
}

defineKind("sync", {
  options: is.options(
    { from: is.text, key: is.texts, run: is.action },
    { ...EVERY_STEP, ...RETAINED, batch: is.whole(1, 1_000_000), saveAs: is.text },
  ),
  kept: [],
  compile({ from, key, run, batch = 500, saveAs }, context): KindTraits {
    if (!/^[\w.-]+$/.test(from))
      throw refusal("bad_option", "`from` must be a step's name.", "To send a query, make it a view.");
    const record = templateOf(context, "saveAs", saveAs);
    if (record?.needsInterval) throw refusal("bad_option", "A sync has no intervals, so its `saveAs` cannot name one.");
    return {
      grain: "whole",
      output: "receiver",
      templates: { sql: templateOf(context, "from", `select * from {{ ref('${from}') }}`), record },
      identity: { key: listOf(key) },
      needsAll: true,
      runsFunction: true,
      writer: syncWriter({ key: listOf(key), batch, run }),
    };
  },
});
