import picomatch from "picomatch";
import { bisect } from "../../collections.ts";
import { inputFormatOfName } from "../endings.ts";

/** The part of a glob before its first wildcard, with escapes removed. */
export function literalPrefix(glob: string): string {
  return (/^(?:[^\\*?[{]|\\.)*/s.exec(glob)?.[0] ?? "").replace(/\\(.)/gs, "$1");
}

export function hasWildcard(glob: string): boolean {
  return /[*?[{]/.test(glob.replace(/\\./gs, ""));
}

/** The names in a sorted list that match a glob. Names that start with a dot match only by name. */
export function matching(sortedNames: readonly string[], glob: string): string[] {
  const prefix = literalPrefix(glob);
  // Parentheses, as in "report (1).csv", are no part of a glob.
  const plain = glob.replace(/\\.|[()|!+@]/gs, (found) => (found.length === 1 ? `\\${found}` : found));
  // Many systems write an ending in capitals.
  const anyCase = plain.replace(/(?<=\*[^/]*)(\.[a-z]+)+$/, (ending) =>
    ending.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`),
  );
  const isMatch = picomatch(anyCase, { noextglob: true, windows: false });
  const found: string[] = [];
  for (
    let at = bisect(sortedNames.length, (index) => (sortedNames[index] as string) >= prefix);
    sortedNames[at]?.startsWith(prefix);
    at++
  ) {
    const name = sortedNames[at] as string;
    if (isMatch(name)) found.push(name);
  }
  return found;
}

/** How uploads in progress and backups are named. */
const UNFINISHED = /\.\w+(\.(part|partial|filepart|crdownload|uploading|tmp|bak|swp)|~|\._COPYING_)$/i;

/** Whether a match of `glob` may hold rows. What writers leave behind does not, unless the glob spells it out. */
export function isData(location: string, glob: string): boolean {
  if (/(^|\/)(_SUCCESS|_committed_[^/]*|_started_[^/]*|~\$[^/]*)$|\.duckdb(\.wal|\.wait)?$/.test(location))
    return false;
  if (/(^|\/)_temporary\//.test(location) && !glob.includes("_temporary/")) return false;
  const name = location.slice(location.lastIndexOf("/") + 1);
  const asked = glob.slice(glob.lastIndexOf("/") + 1);
  if (UNFINISHED.test(name) && !UNFINISHED.test(asked)) return false;
  return !/^[_.]/.test(name) || /^[_.]|\.[\w{},]+$/.test(asked) || inputFormatOfName(name) !== undefined;
}
