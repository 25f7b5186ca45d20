// What `erase` is given. No message quotes it, since any part may be a person's identifier.

import { createReadStream } from "node:fs";
import { codeOf, refusal } from "../../errors.ts";
import { formatBytes } from "../../ingest/limits.ts";
import { markedEncoding } from "../../ingest/text/encoding.ts";
import type { Identifier } from "../../lifecycle/erased-list.ts";
import type { Step } from "../../project/step.ts";
import { formatCount } from "../../text.ts";
import type { Cancellable } from "../options.ts";

export interface EraseOptions extends Cancellable {
  /** By the kind of identifier, as in { customer: 2, email: ["ann@x.test"] }. */
  readonly people?: Readonly<Record<string, string | number | readonly (string | number)[]>> | undefined;
  /** A file with a `kind=value` on each line. */
  readonly fromFile?: string | undefined;
  /** Does it. Without this it only says what it would do. */
  readonly yes?: boolean | undefined;
  /** Goes on even if that takes most of a table's rows. */
  readonly allowLoss?: boolean | undefined;
}

const LIMIT = { people: 1_000_000, bytes: 100_000_000, length: 1000 };

function identifierAt(place: string, kind: string, given: unknown, kinds: readonly string[]): Identifier {
  const value = typeof given === "string" || Number.isSafeInteger(given) ? String(given).trim() : "";
  if (!kinds.includes(kind))
    throw refusal(
      "unknown_kind",
      `${place} has a kind of identifier that no step declares.`,
      kinds.length === 0
        ? 'Give a source an option such as personal: { email: "lower(email)" }.'
        : `Write kind=value, with one of: ${kinds.join(", ")}.`,
    );
  if (value === "" || value.length > LIMIT.length || /\p{Cc}|\p{Cs}|^"[^"]*"$/u.test(value))
    throw refusal(
      "bad_option",
      `${place} has a "${kind}" that is empty, is in quotes, or is not one line of up to ${LIMIT.length} characters.`,
      "Nothing was erased.",
    );
  return { kind, value };
}

function parsePair(place: string, pair: string, kinds: readonly string[]): Identifier {
  const [kind = "", ...rest] = pair.split("=");
  if (
    rest.slice(0, -1).some((part) =>
      kinds.includes(
        part
          .split(/[\s,;]/)
          .slice(1)
          .at(-1) ?? "",
      ),
    )
  )
    throw refusal(
      "bad_option",
      `${place} has more than one kind=value.`,
      "Give each its own argument, or its own line.",
    );
  return identifierAt(place, kind.trim(), rest.join("="), kinds);
}

async function linesOfFile(path: string): Promise<string[]> {
  const bytes = await createReadStream(path, { end: LIMIT.bytes })
    .toArray()
    .then(Buffer.concat, (error: unknown) => {
      throw refusal("bad_option", `--from-file cannot be read (${codeOf(error)}).`);
    });
  if (bytes.length > LIMIT.bytes)
    throw refusal("limit", `--from-file is larger than ${formatBytes(LIMIT.bytes)}.`, "Split it.");
  try {
    return new TextDecoder(markedEncoding(bytes), { fatal: true }).decode(bytes).split(/\r\n|\r|\n/);
  } catch {
    throw refusal("bad_option", "--from-file is not UTF-8 text.", "Save it as UTF-8.");
  }
}

/** `pairs` are those of the command line. */
export async function identifiersIn(
  { people = {}, fromFile }: EraseOptions,
  pairs: readonly string[],
  steps: readonly Step[],
): Promise<Identifier[]> {
  const kinds = [
    ...new Set(steps.flatMap(({ personal }) => personal?.identifiers.map(({ kind }) => kind) ?? [])),
  ].sort();
  const lines = fromFile === undefined ? [] : await linesOfFile(fromFile);
  const all = [
    ...pairs.map((pair, at) => parsePair(`Argument ${at + 1}`, pair, kinds)),
    ...Object.entries(people).flatMap(([kind, given]) =>
      (Array.isArray(given) ? given : [given]).map((value) => identifierAt("`people`", kind, value, kinds)),
    ),
    ...lines.flatMap((line, at) => (line.trim() === "" ? [] : parsePair(`Line ${at + 1} of --from-file`, line, kinds))),
  ];
  if (all.length === 0)
    throw refusal("bad_option", "Nobody is named.", "Give kind=value, or --from-file with one of those on each line.");
  if (all.length > LIMIT.people)
    throw refusal("limit", `One erasure takes at most ${formatCount(LIMIT.people)} identifiers.`, "Split it.");
  return all;
}
