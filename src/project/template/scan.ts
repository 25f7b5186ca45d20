import { refusal } from "../../errors.ts";
import { READ_CALLS } from "../../reads/registry.ts";
import { isSignificant, type SqlToken, tokenize } from "../../sql/text.ts";
import { suggest } from "../../text.ts";
import { ANY_MARK, MARK } from "./marks.ts";
import { boundBy, STRING, TAG, variablesOf, wordsOf } from "./tags.ts";

export const TIME_NAMES: readonly string[] = [
  "data_interval_start",
  "data_interval_end",
  "ds",
  "ds_nodash",
  "ts",
  "ts_nodash",
];
export const GLOBALS: readonly string[] = [
  ...TIME_NAMES,
  "macros",
  "var",
  "env_var",
  ...READ_CALLS.keys(),
  "this",
  "is_incremental",
];

/** What a template's text shows without being rendered, and so for every branch of it. */
export interface Scan {
  /** The names from outside that it uses. */
  readonly names: ReadonlySet<string>;
  /** Its calls whose arguments are all literal, such as `ref('a')`. */
  readonly literalCalls: readonly string[];
  /** Every interval and environment gives the same text, but for the times and values that it prints. */
  readonly isUniform: boolean;
  /** It joins, keeps or walks texts, or gives a var a type, and does not only print them. */
  readonly buildsText: boolean;
  /** The names given to `var` as literals. */
  readonly vars: readonly string[];
  /** It works out the name of a var, so `vars` may lack some. */
  readonly computesVars: boolean;
}

function variesByRun(word: string): boolean {
  return TIME_NAMES.includes(word) || word === "env_var" || /^["']interval_(start|end)["']$/.test(word);
}

const PRINTING = new Set([...TIME_NAMES, ..."var env_var macros ds_add ds_format strftime utc | . , ( ) -".split(" ")]);

/** Whether an expression only formats a value, as `data_interval_end | strftime('%Y')` does, and decides nothing by it. */
function onlyPrints(words: readonly string[]): boolean {
  return words.every((word) => PRINTING.has(word) || /^["'\d]/.test(word));
}

/** `placeOf` says where a word of the template stands, if that is in another file. `given` has further names that it may use. */
export function scan(
  source: string,
  placeOf: (word: string) => string = (): string => "",
  given: readonly string[] = [],
): Scan {
  const globals = [...GLOBALS, ...given];
  if (ANY_MARK.test(source))
    throw refusal("bad_template", "The template holds a control character.", "Save it as UTF-8 text.");
  const tags = (source.match(TAG) ?? []).map((tag) => ({ isStatement: tag.startsWith("{%"), words: wordsOf(tag) }));
  const statements = tags.filter((tag) => tag.isStatement).map((tag) => tag.words);
  const bound = new Set(statements.flatMap(boundBy));
  const used = tags.flatMap((tag) =>
    variablesOf(tag.isStatement && tag.words[0] !== "filter" ? tag.words.slice(1) : tag.words),
  );
  const code = tags.map((tag) => tag.words.join(" ")).join("\n");

  // The engine's strict mode lets `{{ typo | upper }}` through as empty text.
  for (const name of used) {
    const guarded = new RegExp(`\\b${name} (is (not )?(un)?defined|\\| default)`).test(code);
    if (!globals.includes(name) && !bound.has(name) && name !== "filter" && !guarded) {
      throw refusal(
        "undefined_name",
        `${placeOf(name)}The template uses "${name}", which is not defined.`,
        new RegExp(`\\b(${[...READ_CALLS.keys()].join("|")}) \\( ${name} [,)]`).test(code)
          ? `Put a step's name in quotes: '${name}'.`
          : suggest(
              name,
              [...globals, ...bound].filter((each) => /^\w/.test(each)),
            ),
      );
    }
  }
  const call = new RegExp(
    String.raw`\b(?:${[...READ_CALLS.keys()].join("|")}) \( (?:(?:\w+ = )?(?:\[ )?(?:${STRING}) (?:\] )?(?:, )?)+\)`,
    "g",
  );
  return {
    names: new Set(used.filter((name) => globals.includes(name))),
    literalCalls: code.match(call) ?? [],
    isUniform: tags.every(({ isStatement, words }) => !words.some(variesByRun) || (!isStatement && onlyPrints(words))),
    buildsText:
      /\bvar \( \S+ , (true|false|\d|\[)/i.test(code) ||
      tags.some(
        ({ isStatement, words }) =>
          /^(set|with|for)$/.test(words[0] ?? "") ||
          (!isStatement && /(^| )([~+{]|if|or|and|join|replace|default|d|\[ ["']\S*)( |$)/.test(words.join(" "))),
      ),
    computesVars: /\bvar \( (?!["'][^"']+["'] [,)])/.test(code),
    vars: [...code.matchAll(/\bvar \( ["']([^"']+)["']/g)].map((match) => match[1] ?? ""),
  };
}

export function plainTag(tag: string): string {
  return (
    wordsOf(tag)
      .join(" ")
      .replace(/"([^"']*)"/g, "'$1'") || tag
  );
}

const TRIMS = "\ue002";
const PRINTING_BLOCK = /\{%-?\s*(macro|filter|call|set(?![^%]*=))\b[\s\S]*?\{%-?\s*end\1\b.*?%\}/g;

/** A template's words and tags in their order, less its comments and spacing. With `seesTrims`, a `{{-` inside a string counts. */
export function essenceOf(source: string, isSql: boolean, seesTrims: boolean = true): string[] {
  const tags: string[] = [];
  // Each tag gives way to a number between two characters that SQL takes for letters.
  const text = source.replace(TAG, (tag) => {
    const [before, after] = [tag[2], tag.at(-3)].map((sign) => (isSql && seesTrims && sign === "-" ? TRIMS : ""));
    return `${before}${tag.startsWith("{#") ? "" : `\ue000${tags.push(tag) - 1}\ue001`}${after}`;
  });
  const slots = /\ue000(\d+)\ue001/g;
  const tagsIn = (part: string): string[] => [...part.matchAll(slots)].map(([, at]) => tags[Number(at)] ?? "");
  // A statement inside a comment still runs, and may end the comment, as in `{% if x %}--{% endif %}`.
  const matters = (token: SqlToken): boolean =>
    isSignificant(token) || tagsIn(token.text).some((tag) => tag.startsWith("{%") || wordsOf(tag).includes("safe"));
  const parts = isSql
    ? tokenize(text)
        .filter(matters)
        .map((token) => (token.kind === "string" ? token.text : token.text.replaceAll(TRIMS, "")))
        .filter((part) => part !== ";" && part !== "")
    : [text.trim()];
  // What a block prints may end up in a string, and a branch may open one. Spaces, `;` and `--` count there.
  const isBranch = (tag: string): boolean => /^\{%-?\s*el(se|if)\b/.test(tag);
  const opensInBranch = parts.some((part) => part.startsWith("'") && isBranch(tagsIn(part)[0] ?? ""));
  const exact = !isSql || !seesTrims ? [] : opensInBranch ? [source] : (source.match(PRINTING_BLOCK) ?? []);
  return [
    ...parts.map((part) =>
      part.replace(slots, (_, at) => `${MARK.slot}${plainTag(tags[Number(at)] ?? "")}${MARK.end}`),
    ),
    ...exact.flatMap((block) => essenceOf(block, false)),
  ];
}
