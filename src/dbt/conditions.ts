// The comparisons by which a sketch picks rows. It may be in any warehouse's SQL, so it is read by words and parentheses.

import { CLOCKS } from "../sql/facts.ts";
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
const COMPARISONS = /^([<>]=?|=|between|in)$/;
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

/** Leaves out the later arguments of COALESCE, such as the -1 that stands for the mark of an empty table. */
function withoutFallbacks(items: readonly Item[]): Item[] {
  return items.map((item, at) => {
    if (!Array.isArray(item)) return item;
    const comma = /^(coalesce|ifnull|nvl|isnull)$/.test(textOf(items[at - 1])) ? item.map(textOf).indexOf(",") : -1;
    return withoutFallbacks(comma < 0 ? item : item.slice(0, comma));
  });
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

export function readsClock(words: readonly Word[]): boolean {
  return hasClock(nested(words));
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

/** `key` is the model's. The highest value of each key is no mark, since it passes over only that key's older versions. */
function boundsIn(items: readonly Item[], key: readonly string[]): Bound[] {
  const own = new Set<string>([STAND_INS.own]);
  return [...groupsIn(items)].flatMap(({ group, names }) => {
    const top = group.map(textOf);
    if (top[0] !== "select" && top[0] !== "with") return [];
    const from = top.indexOf("from");
    const table = group.slice(from + 1, from + 6).filter((_, at) => at === 0 || top[from + at] === ".");
    const readsOwn = from > 0 && flat(table).some((word) => own.has(word));
    const selected = group.slice(top.indexOf("select"), from < 0 ? undefined : from);
    const takesFirst = flat(group).includes("desc") && top.some((word) => /^(limit|top|fetch)$/.test(word));
    const isByKey = key.length > 0 && key.every((name) => top.includes(name)) && /=|group by/.test(top.join(" "));
    const isMark = readsOwn && !isByKey && (flat(selected).includes("max") || takesFirst);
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

/** Whether it looks at its own rows, and not only at their highest value. */
export function readsOwnRows(words: readonly Word[]): boolean {
  const items = nested(words);
  const count = (item: Item): number => flat(item).filter((word) => word === STAND_INS.own).length;
  const marks = boundsIn(items, []).filter(({ isMark }) => isMark);
  return count(items) > count(marks.map(({ group }) => group));
}

export function conditionsIn(words: readonly Word[], key: readonly string[]): Condition[] {
  const items = withoutFallbacks(nested(words));
  const bounds = boundsIn(items, key);
  return [...filterParts(items, "")].flatMap(({ clause, part }) => {
    const at = part.findIndex((item) => COMPARISONS.test(textOf(item)));
    const operator = part[at];
    if (operator === undefined || Array.isArray(operator)) return [];
    const own = flat(part);
    const used = bounds.filter(({ group, names }) => contains(part, group) || names.some((name) => own.includes(name)));
    const whole = [part, ...used.map(({ group }) => group)];
    const all = flat(whole);
    const column = [textOf(part[at - 1]), textOf(part.at(-1))].find((text) => /^(?!_dbt_)["a-z_]/.test(text));
    const isOrdering = !/^(=|in)$/.test(operator.text);
    const reachesBack = all.some((word) => /^(-$|'-|(date|timestamp|datetime)_?sub$|subtract[a-z]+$)/.test(word));
    // `t <= now()` only keeps out rows from the future, and a join up to today picks no batch.
    const isCeiling = operator.text.startsWith("<") && !hasClock(part.slice(0, at));
    const mayPick = !isCeiling && (clause !== "on" || reachesBack);
    const hasSpan = /\b(interval|timedelta|date_?(add|sub))\b|- \d/.test(all.join(" "));
    return {
      text: own.join(" "),
      offset: operator.offset,
      column,
      operator: operator.text,
      usesMark: isOrdering && (used.some(({ isMark }) => isMark) || all.includes("_dbt_max_partition")),
      usesClock: mayPick && hasClock(whole),
      reachesBack,
      // One day back from a var is most likely the run's own interval.
      usesSpanOfVar: all.includes(STAND_INS.value) && hasSpan && !all.some((word) => /^'?-?1( \w+)?'?$/.test(word)),
    };
  });
}
