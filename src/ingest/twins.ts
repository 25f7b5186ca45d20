// Files with the same content, as when one was downloaded twice or also came compressed.

import { groupBy } from "../collections.ts";
import { failure } from "../errors.ts";
import type { FileRecord } from "../ledger/records.ts";
import { listSome } from "../text.ts";

interface Content {
  readonly name: string;
  readonly hash: string;
}

/** The sets of files that have the same content. */
export function twinsAmong<T extends Content>(files: readonly T[]): T[][] {
  return [...groupBy(files, ({ hash }) => hash).values()].filter((same) => same.length > 1);
}

export function describeTwins(same: readonly Content[]): string {
  return `${listSome(
    same.map(({ name }) => name),
    3,
  )} hold the same bytes`;
}

export const TWINS_HINT = 'Set `copies: "once"` to load such files once, or "all" if each counts.';

/** `files` all have rows. */
export function refuseTwins(files: readonly Content[]): void {
  const [same] = twinsAmong(files);
  if (same !== undefined)
    throw failure("copies", `${describeTwins(same)}, so their rows would load twice.`, TWINS_HINT);
}

export function withoutTwins<T extends Content>(files: readonly T[]): T[] {
  return [...groupBy(files, ({ hash }) => hash).values()].map(([first]) => first as T);
}

export function sameRows(same: readonly Content[]): Error {
  const names = listSome(
    same.map(({ name }) => name),
    3,
  );
  return failure(
    "copies",
    `${names} hold the same rows in the declared columns, so those would load twice.`,
    'Move all but the first out of `path`, or set `copies: "all"` if each counts.',
  );
}

export const givesRows = ({ isEmpty, isCopy }: FileRecord): boolean => !isEmpty && !isCopy;
