// Which rows are those of people who have been erased. Only hashes of their identifiers are known, so each row's are hashed too.

import { createHash } from "node:crypto";
import { FatalError, refusal } from "../errors.ts";
import { asFatal, describeFault } from "../faults.ts";
import type { Personal } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import type { Dialect } from "../sql/dialect.ts";
import { wordsIn } from "../sql/facts.ts";
import { quoteName, quoteText } from "../sql/text.ts";
import { shapeOfType } from "../sql/types.ts";

/** A step's way to tell whose a row is, with a list of people. */
export interface Erasure extends Personal {
  /** That of the list. */
  readonly number: number;
  readonly salt: string;
  /** A local file with a hash on each line. */
  readonly path: string;
  /** For a saved file: a row of theirs counts even if `blank` has nothing left to change, since its undeclared fields are to go too. */
  readonly isThorough?: true | undefined;
}

/** Rows that an erasure is to be held against. */
export interface Suspects {
  readonly dialect: Dialect;
  readonly describe: (select: string) => Promise<Column[]>;
  /** What follows FROM. */
  readonly from: string;
  /** A SELECT of the list's hashes. */
  readonly hashes: string;
}

const HASH_DIGITS = 32;

export function hashOfIdentifier(salt: string, kind: string, value: string): string {
  return createHash("sha256").update(`${salt}${kind}=${value}`).digest("hex").slice(0, HASH_DIGITS);
}

/** A person is the same whatever scale their number has, and whatever spaces stand around their text. */
function plainText(text: string, type: string): string {
  if (/^(DECIMAL|DOUBLE|FLOAT|numeric)/.test(type)) return `regexp_replace(${text}, '[.]0+$', '')`;
  if (type === "JSON") return `trim(${text}, '" ')`;
  // To trim every value would cost half as much as to hash it.
  return /INT|UUID/.test(type)
    ? text
    : `case when ${text} like ' %' or ${text} like '% ' then trim(${text}, ' ') else ${text} end`;
}

/** SQL for each of a row's identifiers, as text. */
export async function identifiersOf(
  { identifiers }: Personal,
  { describe, from }: Pick<Suspects, "describe" | "from">,
): Promise<{ kind: string; text: string; isNumber: boolean }[]> {
  const texts = [];
  for (const { kind, sql } of identifiers) {
    const fault = (why: string): Error =>
      refusal(
        "bad_sql",
        `\`personal.${kind}\` ${why}`,
        "It goes by the step's own columns, and gives one text or number. For several, give a list.",
      );
    const [{ type = "" } = {}] = await describe(`select (${sql}\n) as c from ${from}`).catch((error: unknown) => {
      throw asFatal(error) instanceof FatalError
        ? error
        : fault(`cannot be worked out: ${describeFault(error).split("\n")[0]}`);
    });
    if (shapeOfType(type).is !== "scalar" || type === "BOOLEAN") throw fault(`gives ${type}.`);
    texts.push({
      kind,
      text: plainText(`cast((${sql}\n) as varchar)`, type),
      isNumber: /INT|^(DECIMAL|DOUBLE|FLOAT|numeric)/.test(type),
    });
  }
  return texts;
}

/** The condition that a row is one of theirs. */
export async function isErasedSql(erasure: Erasure, suspects: Suspects): Promise<string> {
  const { dialect, hashes } = suspects;
  const tests = (await identifiersOf(erasure, suspects)).map(
    ({ kind, text }) =>
      `left(${dialect.sha256(`${quoteText(`${erasure.salt}${kind}=`)} || ${text}`)}, ${HASH_DIGITS}) in (${hashes})`,
  );
  return `coalesce(${tests.join(" or ")}, false)`;
}

/** Those of some columns that `blank` names. */
export function blankedAmong<T extends Pick<Column, "name">>({ blank }: Personal, columns: readonly T[]): T[] {
  return blank.flatMap((name) => columnNamed(columns, name) ?? []);
}

/** The condition that erasure would change a row of theirs. */
export function hasValuesSql(personal: Personal, columns: readonly Column[]): string {
  if (personal.blank.length === 0) return "true";
  return `(${
    blankedAmong(personal, columns)
      .map(({ name }) => `${quoteName(name)} is not null`)
      .join(" or ") || "false"
  })`;
}

/** For files that bring their own columns, of which an old one may lack some: a NULL for each other word of the identifiers' SQL. */
export function absentColumnsSql({ identifiers }: Personal, columns: readonly Pick<Column, "name">[]): string {
  const words = new Set(identifiers.flatMap(({ sql }) => [...wordsIn(sql)]));
  return [...words]
    .filter((word) => !columnNamed(columns, word))
    .map((word) => `, cast(null as varchar) as ${quoteName(word)}`)
    .join("");
}
