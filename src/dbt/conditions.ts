// The comparisons by which a sketch picks rows. It may be in any warehouse's SQL, so it is read by words and parentheses.

import { CLOCKS } from "../proof/lint/sql-rules.ts";
import { isSignificant, tokenize } from "../sql/text.ts";
import { STAND_INS } from "./sketch.ts";

interface Word {
  /** In lower case. */
  readonly text: string;
  readonly offset: number;
}

/** A word, or what stands in a pair of parentheses. */
type Item = Word | Item[];

export interface Condition {
  /** Its words, joined. */
  readonly text: string;
  readonly offset: number;
  /** The column that is compared, if that is plain. */
  readonly column: string | undefined;
  readonly operator: string;
  /** It compares with the highest value in the model's own table. */
  readonly usesMark: boolean;
  readonly usesClock: boolean;
  /** It takes something off its bound. */
  readonly reachesBack: boolean;
  /** It has both a var and a length of time. */
  readonly usesSpanOfVar: boolean;
}

const CLAUSES = /^(select|from|join|on|where|group|having|qualify|window|order|limit|union|except|intersect)$/;
const FILTERS = /^(on|where|having|qualify)$/;
const JOINTS = /^(and|or|when|then|else)$/;
const COMPARISONS = /^([<>]=?|=|between)$/;
const OTHER_CLOCKS =
  /^(sysdate|systimestamp|get(utc)?date|sys(utc)?datetime|current_datetime|curdate|current_timestamp_\w+)$/;
/** Strings and comments. Many warehouses escape a quote with a backslash, and begin a comment with `//` or `#`. */
const FOREIGN_TEXT = /'(?:[^'\\]|\\[\s\S])*'|"[^"]*"|--.*|\/\*[\s\S]*?\*\/|(?:\/\/|#).*/g;

/** The SQL's words. `isStandard` says that it quotes and comments as PostgreSQL and DuckDB do. */
export function wordsOfSql(sql: string, isStandard: boolean): Word[] {
  const standard = isStandard
    ? sql
    : sql.replace(FOREIGN_TEXT, (text) =>
        /^(\/\/|#)/.test(text) ? " ".repeat(text.length) : text.replace(/\\[\s\S]/g, "  "),
      );
  const words: Word[] = [];
  let offset = 0;
  // A date that a template printed is no subtraction.
  for (const token of tokenize(standard.replace(/(\d{4})-(\d\d)-(\d\d)/g, "$1_$2_$3"))) {
    const last = words.at(-1);
    const isJoined = last !== undefined && last.offset + last.text.length === offset;
    if (isJoined && /^([<>!]=|<>|=>|->>?)$/.test(last.text + token.text))
      words[words.length - 1] = { ...last, text: last.text + token.text };
    else if (isSignificant(token)) words.push({ text: token.text.toLowerCase(), offset });
    offset += token.text.length;
  }
  return words;
}

function nested(words: readonly Word[]): Item[] {
  const stack: Item[][] = [[]];
  for (const word of words) {
    const group: Item[] = [];
    if (word.text !== ")") stack.at(-1)?.push(word.text === "(" ? group : word);
    if (word.text === "(") stack.push(group);
    else if (word.text === ")" && stack.length > 1) stack.pop();
  }
  return stack[0] ?? [];
}

function textOf(item: Item | undefined): string {
  return item === undefined || Array.isArray(item) ? "" : item.text;
}

function flat(item: Item): string[] {
  return Array.isArray(item) ? item.flatMap(flat) : [item.text];
}

function hasClock(items: readonly Item[]): boolean {
  return items.some((item, at) => {
    if (Array.isArray(item)) return hasClock(item);
    const { text } = item;
    // A column may be called `now` or `today`.
    const isCall = Array.isArray(items[at + 1]) || !/^(now|today)$/.test(text);
    return text === STAND_INS.clock || OTHER_CLOCKS.test(text) || (CLOCKS.test(text) && isCall);
  });
}

/** Every pair of parentheses, with the names that it is given: `name as (…)` and `(…) as name`. */
function* groupsIn(items: readonly Item[]): Generator<{ group: Item[]; names: string[] }> {
  for (const [at, group] of items.entries()) {
    if (!Array.isArray(group)) continue;
    yield* groupsIn(group);
    const [before, after] = [textOf(items[at - 1]), textOf(items[at + 1])];
    const name = before === "as" ? textOf(items[at - 2]) : after === "as" ? textOf(items[at + 2]) : after;
    yield { group, names: /^["\w]/.test(name) && !CLAUSES.test(name) && !JOINTS.test(name) ? [name] : [] };
  }
}

/** A SELECT that gives a bound: the highest value in the model's own table, or a time from the clock. */
interface Bound {
  readonly group: Item[];
  readonly isMark: boolean;
  /** By which a condition may refer to it: its own name, and its columns'. */
  readonly names: readonly string[];
}

function boundsIn(items: readonly Item[]): Bound[] {
  const own = new Set<string>([STAND_INS.own]);
  return [...groupsIn(items)].flatMap(({ group, names }) => {
    if (textOf(group[0]) !== "select") return [];
    const from = group.findIndex((item) => textOf(item) === "from");
    const readsOwn = from > 0 && flat(group[from + 1] ?? []).some((word) => own.has(word));
    const selected = from < 0 ? group : group.slice(0, from);
    const takesFirst = flat(group).includes("desc") && group.some((item) => /^(limit|top|fetch)$/.test(textOf(item)));
    const isMark = readsOwn && (flat(selected).includes("max") || takesFirst);
    if (readsOwn) for (const name of names) own.add(name);
    const columns = selected.flatMap((item, at) =>
      (textOf(selected[at - 1]) === "as" || Array.isArray(selected[at - 1])) && /^(?!as$)["\w]/.test(textOf(item))
        ? textOf(item)
        : [],
    );
    return isMark || (from < 0 && hasClock(group)) ? { group, isMark, names: [...names, ...columns] } : [];
  });
}

/** The parts of each WHERE, HAVING, QUALIFY and ON, between their ANDs and ORs. */
function* filterParts(items: readonly Item[], outer: string): Generator<{ clause: string; part: Item[] }> {
  let [clause, part, isBetween]: [string, Item[], boolean] = [outer, [], false];
  for (const [at, item] of [...items, { text: "select", offset: 0 }].entries()) {
    const text = textOf(item);
    if (Array.isArray(item) && !/^(filter|over)$/.test(textOf(items[at - 1]))) yield* filterParts(item, clause);
    if (!CLAUSES.test(text) && (!JOINTS.test(text) || isBetween)) {
      part.push(item);
      isBetween = text === "between" || (isBetween && text !== "and");
      continue;
    }
    if (FILTERS.test(clause)) yield { clause, part };
    [clause, part] = [CLAUSES.test(text) ? text : clause, []];
  }
}

function contains(items: readonly Item[], group: Item[]): boolean {
  return items.some((item) => item === group || (Array.isArray(item) && contains(item, group)));
}

export function conditionsIn(words: readonly Word[]): Condition[] {
  const items = nested(words);
  const bounds = boundsIn(items);
  return [...filterParts(items, "")].flatMap(({ clause, part }) => {
    const at = part.findIndex((item) => COMPARISONS.test(textOf(item)));
    const operator = part[at];
    if (operator === undefined || Array.isArray(operator)) return [];
    const own = flat(part);
    const used = bounds.filter(({ group, names }) => contains(part, group) || names.some((name) => own.includes(name)));
    const whole = [part, ...used.map(({ group }) => group)];
    const all = flat(whole);
    const column = [textOf(part[at - 1]), textOf(part.at(-1))].find((text) => /^(?!_dbt_)["a-z_]/.test(text));
    return {
      text: own.join(" "),
      offset: operator.offset,
      column,
      operator: operator.text,
      usesMark: operator.text !== "=" && (used.some(({ isMark }) => isMark) || all.includes("_dbt_max_partition")),
      // A join on `coalesce(valid_to, current_date)` picks no batch.
      usesClock: clause !== "on" && hasClock(whole),
      reachesBack: all.some((word) => /^(-$|'-|(date|timestamp|datetime)_?sub$|subtract[a-z]+$)/.test(word)),
      usesSpanOfVar:
        all.includes(STAND_INS.value) && all.some((word) => /^(interval|timedelta|date_?(add|sub))$/.test(word)),
    };
  });
}
