import { cached, groupBy } from "../../collections.ts";
import { failure } from "../../errors.ts";
import { looseName } from "../../project/columns.ts";
import { type DeclaredColumn, holdsFileName } from "../../project/step.ts";
import { clip, listSome } from "../../text.ts";

/** Where each loose name stands among `names`. */
function placesOf(names: readonly string[]): Map<string, number[]> {
  return groupBy(names.keys(), (at) => looseName(names[at] as string));
}

/** Tells a header's repeated names apart, as "Amount#1" and "Amount#2". */
export function numberRepeats(names: readonly string[]): string[] {
  const numbered = [...names];
  for (const [loose, places] of placesOf(names))
    if (loose !== "" && places.length > 1)
      for (const [count, at] of places.entries()) numbered[at] = `${names[at]}#${count + 1}`;
  return numbered;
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

function looseNamesOf(column: DeclaredColumn): string[] {
  if (holdsFileName(column)) return [];
  return [
    ...new Set([column.name, ...column.from.flatMap((name) => [name, name.replace(/#\d+$/, "")])].map(looseName)),
  ];
}

/** Matches the names in files to declared columns, in time that grows only with their number. */
export class ColumnMatcher {
  readonly columns: readonly DeclaredColumn[];
  private readonly byLooseName = new Map<string, DeclaredColumn[]>();
  private readonly looseNames: readonly string[][];

  constructor(columns: readonly DeclaredColumn[]) {
    this.columns = columns;
    this.looseNames = columns.map(looseNamesOf);
    for (const [at, column] of columns.entries())
      for (const loose of this.looseNames[at] ?? []) cached(this.byLooseName, loose, () => []).push(column);
  }

  /** The columns that answer to a name. */
  named(name: string): readonly DeclaredColumn[] {
    return this.byLooseName.get(looseName(name)) ?? [];
  }

  /** The columns that answer to any of `names`. */
  among(names: readonly string[]): Set<DeclaredColumn> {
    return new Set(names.flatMap((name) => this.named(name)));
  }

  /** For each column, its place among `names`, or -1. */
  positionsIn(names: readonly string[]): number[] {
    const places = placesOf(names);
    return this.columns.map((column, at) => {
      const found = (this.looseNames[at] ?? []).flatMap((loose) => places.get(loose) ?? []).sort((a, b) => a - b);
      return this.pick(
        column,
        names,
        found.filter((place) => !this.isAnothers(column, names[place] as string)),
      );
    });
  }

  /** With `from: "t"` on one column and `from: "T"` on another, the spelling tells them apart. */
  private isAnothers(column: DeclaredColumn, name: string): boolean {
    const isSpeltOut = (each: DeclaredColumn): boolean => each.from.includes(name);
    return (
      !isSpeltOut(column) &&
      column.from.some((own) => looseName(own) === looseName(name)) &&
      this.named(name).some(isSpeltOut)
    );
  }

  private pick(column: DeclaredColumn, names: readonly string[], found: readonly number[]): number {
    const nameAt = (at: number): string => names[at] as string;
    const numbered = column.from.filter((name) => /#\d+$/.test(name)).map(looseName);
    if (numbered.length > 0) {
      const nth = numberRepeats(found.map(nameAt)).findIndex((name) => numbered.includes(looseName(name)));
      if (nth >= 0) return found[nth] as number;
      // The second "Amount" is not the only one.
      if (found.some((at) => numbered.some((name) => name.replace(/#(?!1$)\d+$/, "") === looseName(nameAt(at)))))
        return -1;
    }
    const exact = found.filter((at) => column.from.includes(nameAt(at)));
    if (found.length > 1 && exact.length !== 1) throw ambiguity(column, found.map(nameAt));
    return exact[0] ?? found[0] ?? -1;
  }

  /** Fails if a column that files must have is not among `names`. */
  match(names: readonly string[]): HeaderMatch {
    const positions = this.positionsIn(names);
    const absent = this.columns.find(
      (column, at) => positions[at] === -1 && !column.optional && !holdsFileName(column),
    );
    if (absent !== undefined) throw absentColumn(absent, names);
    const taken = new Set(positions);
    return { positions, undeclared: names.filter((name, at) => name !== "" && !taken.has(at)) };
  }
}

export interface HeaderMatch {
  /** For each declared column, its place in the file, or -1. */
  readonly positions: readonly number[];
  readonly undeclared: readonly string[];
}
