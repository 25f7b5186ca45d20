// What the analysis of a SELECT finds. Pick one of its columns, the key. Each use of an input is then tied to the key, to a
// column of another use, or to nothing. The rules in this folder prove one claim: two databases that agree on the rows which
// the ties lead to give the same rows for those values of the key.

/** A column under some calls, innermost first. Each is SQL with `?` for its argument, never fails, and gives NULL for NULL. */
export interface Term {
  readonly column: string;
  readonly calls: readonly string[];
}

/** Where values come from: they are the key's due ones, or a term's among the rows that matter of an earlier use. */
export type Origin = "due" | (Term & { readonly use: number });

/** Only the rows whose term has one of some values matter. */
export interface Tie extends Term {
  readonly from: readonly Origin[];
  /** A row in which the term is NULL never matters. Otherwise it does while NULL is due. */
  readonly isStrict: boolean;
}

/** What keeps a tie from passing, in words, and where that stands in the SQL, in bytes. */
export interface Obstacle {
  readonly what: string;
  readonly offset?: number | undefined;
}

/** One place where the SQL reads an input. An input inside a CTE has one for each use of that. */
export interface Use {
  readonly input: number;
  readonly tie?: Tie | undefined;
  readonly obstacle?: Obstacle | undefined;
}

/** A column by which a SELECT's rows can be redone. A use comes after those that it is tied to, but for anchors. */
export interface TiedKey {
  readonly column: string;
  readonly uses: readonly Use[];
}

export function isTied({ uses }: TiedKey, input: number): boolean {
  return uses.every((use) => use.input !== input || use.tie !== undefined);
}
