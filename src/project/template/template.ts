import { Environment } from "minijinja-js";
import { messageOf, present, refusal, within } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import type { Mention } from "../../reads/read.ts";
import { READ_CALLS } from "../../reads/registry.ts";
import { formatCount } from "../../text.ts";
import {
  FILTERS,
  FUNCTIONS,
  MACROS,
  mention,
  type Rendering,
  type TemplateContext,
  type TemplateFunction,
  timeNamed,
} from "./functions.ts";
import { inlined } from "./inline.ts";
import { type MacroLibrary, placeIn } from "./library.ts";
import { literalOf } from "./literals.ts";
import { type Draft, draftOf, framed, unmarked } from "./marks.ts";
import { SourceMap } from "./places.ts";
import { type Gathered, rewritten } from "./rewrite.ts";
import { RUNTIME_FILTERS, RUNTIME_FUNCTIONS } from "./runtime.ts";
import { type Scan, scan, TIME_NAMES } from "./scan.ts";

const MAX_TEMPLATE_LENGTH = 1_000_000;
/** Ends a runaway loop in well under a second. */
const MAX_INSTRUCTIONS = 5_000_000;

/** `culprit` is a word of the call that failed, by which its place can be found. */
let current: (Rendering & { fault?: unknown; culprit?: string }) | undefined;
let environment: Environment | undefined;
/** Works out single operations, while `environment` is in the middle of a template. */
let calculator: Environment | undefined;

/** An exception that crosses the engine's WebAssembly leaves it unusable, so faults are carried around it. */
function guarded(name: string, action: TemplateFunction): (...args: unknown[]) => unknown {
  return (...args) => {
    const rendering = present(current, "the rendering");
    if (rendering.fault !== undefined) return "";
    try {
      return action(rendering, ...args);
    } catch (error) {
      rendering.fault ??= error;
      rendering.culprit ??= /var$/.test(name) && typeof args[0] === "string" ? unmarked(args[0]) : name;
      return "";
    }
  };
}

function newEnvironment(filters: Record<string, TemplateFunction>): Environment {
  const made = new Environment();
  made.undefinedBehavior = "strict";
  made.fuel = MAX_INSTRUCTIONS;
  for (const [name, action] of Object.entries(filters)) made.addFilter(name, guarded(name, action));
  return made;
}

function engine(): Environment {
  if (environment !== undefined) return environment;
  environment = newEnvironment(RUNTIME_FILTERS);
  for (const [name, action] of Object.entries({ ...FUNCTIONS, ...RUNTIME_FUNCTIONS }))
    environment.addGlobal(name, guarded(name, action));
  environment.addGlobal(
    "macros",
    Object.fromEntries(Object.entries(MACROS).map(([name, action]) => [name, guarded(name, action)])),
  );
  return environment;
}

function evaluate(expression: string, map: SourceMap, line: number | undefined): string {
  calculator ??= newEnvironment(FILTERS);
  // Some filters give a stream of items, which would print as its type.
  const result =
    "r | list if r is iterable and r is not string and r is not mapping and r is defined and r is not none else r";
  try {
    return literalOf(calculator.renderStr(`{% set r = ${expression} %}{{ [${result}] }}`, {}).slice(1, -1));
  } catch (error) {
    throw engineFault(
      messageOf(error).replace(/ ?\(in [^:]+:\d+\)/, line === undefined ? "" : ` (in template:${line})`),
      map,
    );
  }
}

function engineFault(error: unknown, map: SourceMap): Error {
  const [reason = ""] = messageOf(error).split("\n");
  const method = /no method named (\w+)/.exec(reason)?.[1];
  const example = method === "strftime" ? "data_interval_start | strftime('%Y')" : "map | items, or text | upper";
  const hint = method && `Values have no methods. Write it as a filter: ${example}.`;
  const [where = "", line] = / ?\(in [^:]+:(\d+)\)/.exec(reason) ?? [];
  const place = line === undefined ? undefined : map.ofLine(Number(line));
  const text = reason.replace(where, place === undefined || place.file !== undefined ? "" : ` (line ${place.line})`);
  return refusal("bad_template", `${place ? placeIn(place) : ""}The template is wrong: ${text}.`, hint);
}

/** Runs `action`, and says where `word` stands if a fault arises and that is in another file. */
function withinMacro<T>(map: SourceMap, word: string | undefined, action: () => T): T {
  const { file, line } = word === undefined ? { file: undefined, line: 0 } : map.ofWord(word);
  return file === undefined ? action() : within(`${file}:${line}`, action);
}

function enter(rendering: Rendering, map: SourceMap, action: () => string): string {
  const active: typeof current = { ...rendering };
  current = active;
  try {
    const output = action();
    if (active.fault === undefined) return output;
  } catch (error) {
    active.fault ??= engineFault(error, map);
  } finally {
    current = undefined;
  }
  const { fault, culprit } = active;
  return withinMacro(map, culprit, () => {
    throw fault;
  });
}

export interface Rendered extends Draft {
  readonly varsUsed: ReadonlySet<string>;
  readonly secrets: ReadonlySet<string>;
}

/** A Jinja template. Rendering gives a draft, which `escape.ts` finishes for SQL, a URL, a path or a shell. */
export class Template {
  /** With the macros that it uses copied in. */
  readonly source: string;
  readonly map: SourceMap;
  readonly scan: Scan;
  private readonly id: string;
  private readonly gathered: Gathered;

  /** The names that it uses from `TemplateContext.given`. */
  private readonly given: readonly string[];

  constructor(written: string, library?: MacroLibrary, given: readonly string[] = []) {
    const isInlined = library !== undefined && written.length <= MAX_TEMPLATE_LENGTH;
    this.map = new SourceMap(isInlined ? inlined(written, library) : [{ text: written, file: undefined, line: 1 }]);
    const source = this.map.text;
    if (source.length > MAX_TEMPLATE_LENGTH) {
      throw refusal(
        "bad_template",
        `The template is longer than ${formatCount(MAX_TEMPLATE_LENGTH)} characters.`,
        "Split it into steps.",
      );
    }
    this.source = source;
    this.scan = scan(source, (word) => placeIn(this.map.ofWord(word)), given);
    this.given = given.filter((name) => this.scan.names.has(name));
    this.id = shortHash(source);
    // As the author wrote it first, so that a fault of syntax is told in those terms. The engine multiplies
    // constants as it compiles, with no bound on a text that it repeats, so it is given divisions.
    this.compile(source.replace(/([^\s(,*]\s*)\*(?!\*)/g, "$1/"));
    const { text, ...gathered } = rewritten(source);
    this.gathered = gathered;
    this.compile(text);
  }

  private compile(text: string): void {
    try {
      engine().addTemplate(this.id, text);
    } catch (error) {
      throw engineFault(error, this.map);
    }
  }

  private begin(context: TemplateContext): Rendering {
    const { gathered, map } = this;
    const state = { mentions: [], varsUsed: new Set<string>(), secrets: new Set<string>(), work: 0 };
    return { ...state, ...gathered, context, evaluate: (expression, line): string => evaluate(expression, map, line) };
  }

  render(context: TemplateContext): Rendered {
    const rendering = this.begin(context);
    // Nothing can stand in for a row that is not known yet.
    if (context.isTrial && this.given.some((name) => context.given?.[name] === undefined))
      return { text: "", values: [], varsUsed: new Set(this.scan.vars), secrets: rendering.secrets };
    const globals: Record<string, unknown> = { ...context.given };
    for (const name of this.scan.names) {
      if (name === "this") globals.this = mention(rendering, { call: "this" });
      else if (TIME_NAMES.includes(name)) globals[name] = framed(timeNamed(name, context), "");
    }
    const output = enter(rendering, this.map, () => engine().renderTemplate(this.id, globals));
    return {
      ...draftOf(output, rendering.mentions, context.relation),
      varsUsed: rendering.varsUsed,
      secrets: rendering.secrets,
    };
  }

  /** The tables that it names in any branch, as far as its text shows. */
  literalMentions(context: TemplateContext): Mention[] {
    const rendering = this.begin(context);
    for (const call of this.scan.literalCalls) enter(rendering, this.map, () => engine().evalExpr(call, {}));
    return this.scan.names.has("this") ? [...rendering.mentions, { call: "this" }] : rendering.mentions;
  }

  /** Runs `action`, which is about a word of the template. A fault in it names the macro's file, if the word is in one. */
  about<T>(word: string | undefined, action: () => T): T {
    return withinMacro(this.map, word, action);
  }

  /** Whether it cannot be rendered for a whole table. */
  get needsInterval(): boolean {
    return this.usesTime || [...this.scan.names].some((name) => READ_CALLS.get(name)?.needsInterval);
  }

  /** Whether its text names the interval at all. */
  get usesTime(): boolean {
    return (
      TIME_NAMES.some((name) => this.scan.names.has(name)) ||
      this.scan.vars.some((name) => /^interval_(start|end)$/.test(name))
    );
  }
}

/** Renders an option's text. */
export function renderSource(source: string, context: TemplateContext): Rendered {
  return new Template(source, context.library, Object.keys(context.given ?? {})).render(context);
}
