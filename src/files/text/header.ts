import { failure } from "../../errors.ts";
import { looseName } from "../../project/columns.ts";
import type { DeclaredColumn } from "../../project/step.ts";
import { clip, listSome } from "../../text.ts";

export function answersTo(column: DeclaredColumn, name: string): boolean {
  const loose = looseName(name);
  return (
    looseName(column.name) === loose ||
    column.from.some((other) => [other, other.replace(/#\d+$/, "")].some((each) => looseName(each) === loose))
  );
}

/** Tells a header's repeated names apart, as "Amount#1" and "Amount#2". */
export function numberRepeats(names: readonly string[]): string[] {
  const loose = names.map(looseName);
  return names.map((name, at) => {
    const own = loose[at] as string;
    if (own === "" || loose.indexOf(own) === loose.lastIndexOf(own)) return name;
    return `${name}#${loose.slice(0, at + 1).filter((other) => other === own).length}`;
  });
}

export function ambiguity(column: DeclaredColumn, names: readonly string[]): Error {
  return failure(
    "bad_file",
    `The column "${column.name}" could be any of ${listSome(names.map((name) => `"${name}"`))}.`,
    new Set(names).size < names.length
      ? `Say which in its \`from\`: "${names[0]}#1" is the first, and "${names[0]}#2" the second.`
      : "Give the exact name in its `from`, or rename one in the file.",
  );
}

export function absentColumn(column: DeclaredColumn, names: readonly string[], otherFix: string = ""): Error {
  return failure(
    "bad_file",
    `It has no column "${column.name}". It has ${listSome(
      names.map((name) => `"${clip(name, 40)}"`),
      25,
    )}.`,
    `${otherFix}If it was renamed, add the name to the column's \`from\`; if files may lack it, set \`optional: true\`.`,
  );
}

/** Where a declared column is among a file's names: -1 if nowhere. */
export function positionOf(column: DeclaredColumn, names: readonly string[]): number {
  const found = names.flatMap((name, at) => (answersTo(column, name) ? [at] : []));
  const numbered = column.from.filter((name) => /#\d+$/.test(name)).map(looseName);
  if (numbered.length > 0) {
    const nth = numberRepeats(names).findIndex((name) => numbered.includes(looseName(name)));
    if (nth >= 0) return nth;
    // The second "Amount" is not the only one.
    if (found.some((at) => numbered.some((name) => name.replace(/#(?!1$)\d+$/, "") === looseName(names[at] as string))))
      return -1;
  }
  const exact = found.filter((at) => column.from.includes(names[at] as string));
  if (found.length > 1 && exact.length !== 1)
    throw ambiguity(
      column,
      found.map((at) => names[at] as string),
    );
  return exact[0] ?? found[0] ?? -1;
}

export interface HeaderMatch {
  /** For each declared column, its place in the file, or -1. */
  readonly positions: readonly number[];
  readonly undeclared: readonly string[];
}

export function matchHeader(columns: readonly DeclaredColumn[], names: readonly string[]): HeaderMatch {
  const positions = columns.map((column) => positionOf(column, names));
  const absent = columns.find((column, at) => positions[at] === -1 && !column.optional);
  if (absent !== undefined) throw absentColumn(absent, names);
  return { positions, undeclared: names.filter((name, at) => name !== "" && !positions.includes(at)) };
}
