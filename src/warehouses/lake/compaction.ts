// Which of a table's files are worth writing again.

import { sum } from "../../collections.ts";
import { TARGET_BYTES } from "./parquet.ts";
import { type DataFile, withOwnDeletes } from "./table.ts";

/** In a snapshot's summary, so that upkeep need read no manifest to find its work. */
export const NEEDS_COMPACTION = "daybook.needs-compaction";

const SMALL_BYTES = TARGET_BYTES / 16;
const FEWEST_SMALL_FILES = 16;
/** A file of some size is written again once this share of its rows is deleted. */
const MOST_DELETED = 0.3;

/** Groups of files that are each to become one. They keep the order in which they were written, which is mostly that of time. */
export function groupsToRewrite(files: readonly DataFile[]): DataFile[][] {
  const isSmall = ({ file }: DataFile): boolean => file.bytes < SMALL_BYTES;
  const isWorn = (each: DataFile): boolean =>
    sum(withOwnDeletes(each).slice(1), ({ rows }) => rows) > MOST_DELETED * each.file.rows;
  const small = files.filter(isSmall);
  const groups: DataFile[][] = [];
  let room = 0;
  for (const each of small.length < FEWEST_SMALL_FILES ? [] : small) {
    if (each.file.bytes > room) {
      groups.push([]);
      room = TARGET_BYTES;
    }
    groups.at(-1)?.push(each);
    room -= each.file.bytes;
  }
  return [
    ...groups.filter(({ length }) => length > 1),
    ...files.filter((each) => !isSmall(each) && isWorn(each)).map((each) => [each]),
  ];
}
