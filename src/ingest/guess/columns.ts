import { cached, groupBy } from "../../collections.ts";
import { looseName } from "../../project/columns.ts";
import type { ColumnOptions } from "../../project/options.ts";
import type { Prepared } from "../prepare.ts";
import { guessType } from "./types.ts";

const MOST_VALUES = 100_000;

/** One value of a row, under its name or dotted path in the file. */
export interface Field {
  readonly name: string;
  readonly value: string | null;
  readonly isNested?: boolean;
}

/** What the files show of one column. */
interface Seen {
  readonly names: Set<string>;
  readonly files: Set<Prepared>;
  readonly values: Set<string>;
  isNested: boolean;
}

function snakeCase(name: string): string {
  return (
    name
      .replace(/(\p{Ll})(\p{Lu})/gu, "$1_$2")
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "_")
      .replace(/^_|_$/g, "") || "column"
  );
}

/** Gathers the columns of some files' rows. Names that differ only as `looseName` allows are one column, and no others are. */
export class ColumnSurvey {
  /** As of the last declaration: for each column of numbers, two values that differ only as text. */
  merged: string[] = [];
  private readonly bySpelling = new Map<string, Seen>();
  /** Loose names that stand for two fields of one row, as "t" and "T" do. */
  private readonly shared = new Set<string>();
  private readonly files = new Set<Prepared>();
  /** By declared name: values from beyond the sample that did not fit. */
  private readonly misfits = new Map<string, Set<string>>();

  see(file: Prepared, fields: readonly Field[]): void {
    const before = this.bySpelling.size;
    this.files.add(file);
    for (const { name, value, isNested = false } of fields) {
      const seen = cached(this.bySpelling, name, () => ({
        names: new Set([name]),
        files: new Set<Prepared>(),
        values: new Set<string>(),
        isNested,
      }));
      seen.files.add(file);
      seen.isNested ||= isNested;
      if (value !== null && seen.values.size < MOST_VALUES) seen.values.add(value);
    }
    if (this.bySpelling.size === before && file.kind === "csv") return;
    for (const [loose, same] of groupBy(fields, ({ name }) => looseName(name)))
      if (same.length > 1) this.shared.add(loose);
  }

  /** Takes in a row that did not fit the declaration. */
  seeMisfit(row: Readonly<Record<string, string | null>>): void {
    for (const [name, value] of Object.entries(row))
      if (value !== null) cached(this.misfits, name, () => new Set()).add(value);
  }

  get values(): string[] {
    return [...this.bySpelling.values()].flatMap(({ values }) => [...values]);
  }

  declare(mark: string | undefined): Record<string, ColumnOptions> {
    const keyOf = (name: string): string =>
      this.shared.has(looseName(name)) ? `${looseName(name)} ${name}` : looseName(name);
    const found = [...groupBy(this.bySpelling, ([name]) => keyOf(name)).values()].map(
      (same): Seen => ({
        names: new Set(same.map(([name]) => name)),
        files: new Set(same.flatMap(([, { files }]) => [...files])),
        values: new Set(same.flatMap(([, { values }]) => [...values])),
        isNested: same.some(([, { isNested }]) => isNested),
      }),
    );
    const leafOf = (seen: Seen): string => snakeCase([...seen.names][0]?.split(/\.(?=\S)/).at(-1) ?? "");
    const byLeaf = groupBy(found, leafOf);
    const columns: Record<string, ColumnOptions> = {};
    this.merged = [];
    for (const seen of found) {
      const isUnique = byLeaf.get(leafOf(seen))?.length === 1;
      let name = isUnique ? leafOf(seen) : snakeCase([...seen.names][0] ?? "");
      while (Object.hasOwn(columns, name) || name === "interval_start") name += "_";
      const from = [...seen.names].filter(
        (other) => looseName(other) !== looseName(name) || this.shared.has(looseName(other)),
      );
      const values = [...new Set([...seen.values, ...(this.misfits.get(name) ?? [])])];
      columns[name] = {
        ...(seen.isNested ? { type: "json" } : guessType(name, values, mark)),
        ...(from.length > 0 ? { from } : {}),
        ...(seen.files.size < this.files.size ? { optional: true } : {}),
      };
      const fractions = /^(decimal|double)/.test(columns[name]?.type ?? "")
        ? values.filter((value) => /^\d+\.\d+$/.test(value))
        : [];
      const [one, other] = [...groupBy(fractions, Number).values()].find((same) => same.length > 1) ?? [];
      if (other !== undefined) this.merged.push(`In "${name}", ${one} and ${other}`);
    }
    return columns;
  }
}
