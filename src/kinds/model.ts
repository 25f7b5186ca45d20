import * as z from "zod/mini";
import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import type {
  CheckOptions,
  ExpiryOptions,
  IndexOptions,
  IsoDuration,
  PersonalOptions,
  RetainedOptions,
  SchemaOptions,
  SqlOptions,
  StepOptions,
  StepSpec,
} from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { Keying, StepTraits } from "../project/step.ts";
import { isSignificant, quoteName, tokenize } from "../sql/text.ts";
import { SELECT_WRITER } from "../writers/select.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import {
  checksOf,
  EXPIRING,
  exactlyOne,
  KEPT_FOR_SQL,
  PERSONAL,
  RETAINED,
  SELECTING,
  STORED,
  sqlTemplateOf,
} from "./shared-options.ts";

type KeepRule = { readonly lowest: string } | { readonly highest: string };

export interface ModelOptions<Name extends string = string>
  extends StepOptions<Name>,
    SchemaOptions,
    IndexOptions,
    SqlOptions,
    CheckOptions,
    ExpiryOptions,
    RetainedOptions,
    PersonalOptions {
  /** The unique key: the table deduplicates or upserts by these columns. NULL equals NULL. */
  readonly key?: string | readonly string[];
  /**
   * Which of a key's rows is kept. NULL comes last. In a list, each rule settles the ties of those before it.
   * @default the later interval's
   */
  readonly keep?: KeepRule | readonly KeepRule[];
  /** Whether rows that differ and still tie fail the interval, or their content decides. @default "fail" */
  readonly ties?: "fail" | "any";
  /** A condition on the row, in SQL. A key whose kept row meets it is deleted: it is not in the table, and is not lost. */
  readonly deletedWhen?: string;
  /** Each interval in which its source has rows has the whole set, as a nightly dump does. The table is the latest one's rows. */
  readonly snapshot?: boolean;
  /** A column whose values must lie inside the interval. */
  readonly time?: string;
  /** A source of which every key must be here. `key` is SQL on the source's rows, for a derived key. */
  readonly accountsFor?: Name | { readonly step: Name; readonly key?: string | readonly string[] };
  /** `{{ this }}` shows earlier intervals. They run in order, and a change makes later ones stale. */
  readonly dependsOnPast?: boolean;
  /** `false` says that it has no opening interval: rows from before `start` serve only its `lookback`. @default true */
  readonly opening?: boolean;
  /** The first run this long after an interval's end seals it: neither data nor edits change its rows, until `daybook reopen`. */
  readonly freeze?: IsoDuration;
  /** Its SQL is Trino's, and runs on the cluster that `--trino` names. It needs a lake, and no `key`. */
  readonly engine?: "trino";
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    model: ModelOptions<Name>;
  }
}

/** Writes one SELECT's result for the interval into a table. */
export function model<const Name extends string = never>(options: ModelOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "model", options };
}

function checkModel(options: ModelOptions): void {
  exactlyOne(options, ["sql", "file"]);
  const { key, keep, ties, accountsFor, deletedWhen, snapshot, dependsOnPast } = options;
  for (const rule of listOf(keep)) exactlyOne(rule, ["lowest", "highest"], "`keep`");
  if (key === undefined && (keep ?? ties ?? accountsFor ?? deletedWhen ?? (snapshot || undefined)) !== undefined) {
    throw refusal(
      "bad_option",
      "`keep`, `ties`, `accountsFor`, `deletedWhen` and `snapshot` need a `key`.",
      "Name the column that identifies a row.",
    );
  }
  if (key !== undefined && options.engine !== undefined)
    throw refusal("bad_option", "`engine` cannot go with `key`.", "Put the key on a model that reads this one.");
  if (key !== undefined && dependsOnPast === true) {
    throw refusal(
      "bad_option",
      "`dependsOnPast` cannot go with `key`: a later row could displace one of the past.",
      "Put the key on a model that reads this one.",
    );
  }
}

/** The condition less its comments and spacing, so that an edit to those rebuilds nothing. */
function conditionOf(given: string): string {
  const tokens = tokenize(given);
  if (!tokens.some(isSignificant) || tokens.some(({ text }) => text === ";") || /\{[{%]/.test(given))
    throw refusal(
      "bad_option",
      "`deletedWhen` must be one condition in plain SQL.",
      `Write one such as "op = 'D'". A template can go in the model's SQL.`,
    );
  return tokens
    .map((token, at) =>
      isSignificant(token) ? token.text : at > 0 && isSignificant(tokens[at - 1] ?? token) ? " " : "",
    )
    .join("")
    .trim();
}

function keyingOf({ key, keep, ties, deletedWhen, snapshot }: ModelOptions): Keying | undefined {
  if (key === undefined) return undefined;
  return {
    columns: listOf(key),
    keep: listOf(keep).map((rule) => {
      const { lowest, highest = "" } = rule as { lowest?: string; highest?: string };
      return { column: lowest ?? highest, highest: lowest === undefined };
    }),
    anyTie: ties === "any",
    deletedWhen: deletedWhen && conditionOf(deletedWhen),
    isSnapshot: snapshot || undefined,
  };
}

function accountsOf({ accountsFor, key }: ModelOptions): StepTraits["accountsFor"] {
  if (accountsFor === undefined) return undefined;
  const given = typeof accountsFor === "string" ? { step: accountsFor } : accountsFor;
  const keySql = given.key === undefined ? listOf(key).map(quoteName) : listOf(given.key);
  if (keySql.length !== listOf(key).length)
    throw refusal("bad_option", "`accountsFor.key` needs one expression for each column of `key`.");
  return { step: given.step, keySql };
}

const KEEP_RULE = is.options({}, { lowest: is.text, highest: is.text });

defineKind("model", {
  options: is.options(
    {},
    {
      ...SELECTING,
      ...STORED,
      ...PERSONAL,
      ...EXPIRING,
      ...RETAINED,
      freeze: is.duration,
      key: is.texts,
      keep: z.union(
        [KEEP_RULE, z.array(KEEP_RULE).check(z.minLength(1, "must not be empty."))],
        "must be { lowest } or { highest }, or a list of those.",
      ),
      ties: is.oneOf("fail", "any"),
      deletedWhen: is.text,
      snapshot: is.flag,
      time: is.text,
      accountsFor: z.union(
        [is.text, is.options({ step: is.text }, { key: is.texts })],
        "must be a step's name, or { step, key }.",
      ),
      dependsOnPast: is.flag,
      opening: is.flag,
      engine: is.oneOf("trino"),
    },
  ),
  kept: [...KEPT_FOR_SQL, "time", "ties", "dependsOnPast", "engine"],
  compile(options, context): KindTraits {
    checkModel(options);
    return {
      grain: "interval",
      output: "table",
      writer: SELECT_WRITER,
      templates: { sql: sqlTemplateOf(options, context), checks: checksOf(options, context) },
      sqlFile: options.file,
      engine: options.engine,
      time: options.time,
      keying: keyingOf(options),
      accountsFor: accountsOf(options),
      readsOwnPast: options.dependsOnPast,
      lacksOpening: options.opening === false || undefined,
    };
  },
});
