// `freeze`, `expire` and `personal`, and which readers an expiry reaches.

import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Read } from "../reads/read.ts";
import { throughRead } from "../reads/through.ts";
import { columnNamed } from "../sql/columns.ts";
import { isSignificant, tokenize } from "../sql/text.ts";
import { suggest } from "../text.ts";
import { nameIn, stepWithId } from "./graph.ts";
import type { ExpiryOptions, IsoDuration, PersonalOptions, PipelineSpec, RetainedOptions } from "./options.ts";
import {
  actsOutside,
  isView,
  isWhole,
  type Lifecycle,
  type Personal,
  type Pipeline,
  type Step,
  type StepTraits,
} from "./step.ts";
import type { MacroLibrary } from "./template/library.ts";
import { Template } from "./template/template.ts";

type Graph = Pick<Pipeline, "graph">;
type Options = ExpiryOptions & RetainedOptions & PersonalOptions & { readonly freeze?: IsoDuration };

const KIND_OF_IDENTIFIER = /^[A-Za-z]\w{0,47}$/;

export function recordsTemplateOf({ records }: PipelineSpec, library: MacroLibrary): Template | undefined {
  const template = records === undefined ? undefined : new Template(records, library);
  if (template?.needsInterval) throw refusal("bad_option", "It is one folder, so it cannot name the interval.");
  return template;
}

function personalOf({ personal, blank = [] }: Options, { reading, time, keying }: StepTraits): Personal | undefined {
  const identifiers = Object.entries(personal ?? {}).flatMap(([kind, given]) =>
    listOf(given).map((sql) => ({ kind, sql })),
  );
  if (identifiers.length === 0) {
    if (personal === undefined && blank.length === 0) return undefined;
    throw refusal(
      "bad_option",
      "`personal` names no identifier.",
      'Give one, such as personal: { email: "lower(email)" }.',
    );
  }
  for (const { kind, sql } of identifiers) {
    const tokens = tokenize(sql);
    if (!KIND_OF_IDENTIFIER.test(kind))
      throw refusal(
        "bad_option",
        `\`personal\` has the kind "${kind}".`,
        "Give it a letter, then letters, digits or underscores.",
      );
    if (!tokens.some(isSignificant) || tokens.some(({ text }) => text === ";") || /\{[{%]/.test(sql))
      throw refusal(
        "bad_option",
        `\`personal.${kind}\` must be one expression in plain SQL.`,
        'Write one such as "lower(email)".',
      );
  }
  const known = reading?.columns;
  const unknown = known && blank.find((name) => !columnNamed(known, name));
  if (known && unknown !== undefined)
    throw refusal(
      "bad_option",
      `\`blank\` names "${unknown}", which is not a declared column.`,
      suggest(
        unknown,
        known.map(({ name }) => name),
      ),
    );
  refuseBlanking(blank, [...listOf(time), ...(keying?.columns ?? [])]);
  return { identifiers, blank };
}

export function refuseBlanking(blank: readonly string[], needed: readonly string[]): void {
  const name = blank.find((each) => needed.some((other) => other.toLowerCase() === each.toLowerCase()));
  if (name !== undefined)
    throw refusal(
      "bad_option",
      `\`blank\` names "${name}", which a row needs as its key or its \`time\`.`,
      "Leave out `blank`, so that the row is removed.",
    );
}

export function lifecycleOf(given: object, traits: StepTraits): Lifecycle {
  const options = given as Options;
  const { freeze, expire, overRetained } = options;
  if (freeze !== undefined && traits.keying !== undefined)
    throw refusal(
      "bad_option",
      "`freeze` cannot go with `key`: a later row would displace a sealed one.",
      "Put `freeze` on a model that reads this one.",
    );
  return { freeze, expire, overRetained, personal: personalOf(options, traits) };
}

/** Whether an expiry takes only its old versions, since its source gives it nothing but changes. */
export function expiresVersions({ keying }: StepTraits): boolean {
  return keying?.isFromSource === true;
}

/** Whether the reader's work rests on the rows of a read. A task or a function may query what it only depends on. */
export function usesRows(reader: Step, read: Read): boolean {
  if (!read.isIndirect) return true;
  return !isWhole(reader) && read.extent === "window" && (actsOutside(reader) || reader.origin?.follows === true);
}

/** A step's reads of rows, with those of the views that it reads whole in their place. */
export function readsOfRows(graph: Graph, reader: Step, reads: readonly Read[] = reader.reads): Read[] {
  return reads
    .filter((read) => usesRows(reader, read) && read.how !== throughRead.how)
    .flatMap((read) => {
      const upstream = stepWithId(graph, read.from);
      return isView(upstream) ? readsOfRows(graph, upstream) : read;
    });
}

/** Whether a read asks for rows that the step's expiry may take. */
export function isExposed(read: Read, upstream: Step): boolean {
  const keepsCurrent =
    expiresVersions(upstream) ||
    (upstream.keying?.isSnapshot === true && (read.extent === "table" || read.by !== undefined));
  return !keepsCurrent || read.followsDeliveries === true;
}

/** Whether a read takes in all of a step's past, so that no seal can spare its reader. */
export function takesAll(read: Read, upstream: Step): boolean {
  return read.extent === "table" || (read.extent === "history" && !expiresVersions(upstream));
}

function wouldShrink(step: Step, { from, isOwnPast }: Read, isDirect: boolean): Error {
  const { id } = step;
  const name = `"${nameIn(id.pipeline, from)}"`;
  const [what, fix] = isOwnPast
    ? ["needs its own past, which expires", "Put `expire` on what it reads, and not on it"]
    : isDirect
      ? [
          `reads all of ${name}, whose old rows expire`,
          "To keep the past, sum each interval in a model, with interval_rows(), and read that",
        ]
      : [
          `reads ${name}, which is over retained rows`,
          "To keep the past, read the step that expires itself, with interval_rows()",
        ];
  return refusal(
    "over_retained",
    `Pipeline "${id.pipeline}", step "${id.name}": It ${what}, so it would shrink as they go.`,
    `${fix}. If it is meant to shrink, set \`overRetained: true\`${isWhole(step) ? "" : ", with `freeze` to keep its past intervals"}.`,
  );
}

/** A step whose rows would shrink with an expiry must say that this is meant. */
export function refuseShrinking(graph: Pipeline["graph"]): void {
  /** Those that shrink with what they read. Their readers' intervals are redone, and not sealed. */
  const following = new Set<StepId>();
  if (![...graph.values()].some(({ expire }) => expire !== undefined)) return;
  for (const step of [...graph.values()].filter((each) => !isView(each))) {
    for (const read of readsOfRows({ graph }, step)) {
      const upstream = stepWithId({ graph }, read.from);
      const expires = upstream.expire !== undefined && isExposed(read, upstream);
      if (!expires && !following.has(upstream.id)) continue;
      if (expires && !takesAll(read, upstream) && !(step.overRetained && isWhole(step))) continue;
      // What is made whole of a table that shrinks means just what that does.
      if (step.overRetained || (!expires && isWhole(step))) following.add(step.id);
      else throw wouldShrink(step, read, expires);
    }
  }
}
