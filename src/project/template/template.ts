import { Environment } from "minijinja-js";
import { messageOf, present, refusal } from "../../errors.ts";
import type { Mention } from "../../reads/read.ts";
import { READ_CALLS } from "../../reads/registry.ts";
import { formatCount, shortHash } from "../../text.ts";
import type { Draft, Value } from "./escape.ts";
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
import { MARK, type Scan, scan, TIME_NAMES } from "./scan.ts";

const MAX_TEMPLATE_LENGTH = 1_000_000;
/** Ends a runaway loop in well under a second. */
const MAX_INSTRUCTIONS = 2_000_000;

let current: (Rendering & { fault?: unknown }) | undefined;
let environment: Environment | undefined;

/** An exception that crosses the engine's WebAssembly leaves it unusable, so faults are carried around it. */
function guarded(action: TemplateFunction): (...args: unknown[]) => unknown {
  return (...args) => {
    const rendering = present(current, "the rendering");
    try {
      return action(rendering, ...args);
    } catch (error) {
      rendering.fault ??= error;
      return "";
    }
  };
}

function engine(): Environment {
  if (environment !== undefined) return environment;
  environment = new Environment();
  environment.undefinedBehavior = "strict";
  environment.fuel = MAX_INSTRUCTIONS;
  for (const [name, action] of Object.entries(FILTERS)) environment.addFilter(name, guarded(action));
  for (const [name, action] of Object.entries(FUNCTIONS)) environment.addGlobal(name, guarded(action));
  environment.addGlobal(
    "macros",
    Object.fromEntries(Object.entries(MACROS).map(([name, action]) => [name, guarded(action)])),
  );
  return environment;
}

function engineFault(error: unknown): Error {
  const [reason = ""] = messageOf(error).split("\n");
  const hint = /no method named strftime/.test(reason)
    ? "Write it as a filter: data_interval_start | strftime('%Y')."
    : undefined;
  return refusal("bad_template", `The template is wrong: ${reason.replace(/\(in [^:]+:(\d+)\)/, "(line $1)")}.`, hint);
}

function enter(rendering: Rendering, action: () => string): string {
  const active: typeof current = { ...rendering };
  current = active;
  try {
    const output = action();
    if (active.fault === undefined) return output;
  } catch (error) {
    active.fault ??= engineFault(error);
  } finally {
    current = undefined;
  }
  throw active.fault;
}

const FRAME = new RegExp(`([${MARK.data}-${MARK.relation}])([^${MARK.data}-${MARK.end}]*)${MARK.end}`, "g");
const FRAME_EDGE = new RegExp(`[${MARK.data}-${MARK.end}]`, "g");

/** A frame around other frames is a macro's output, whose own text is the author's. */
function draftOf(output: string, { context, mentions }: Rendering): Draft {
  const values: Value[] = [];
  const text = output.replace(FRAME, (_, mark: string, body: string) => {
    if (mark === MARK.trusted) return body;
    if (mark !== MARK.relation) {
      values.push({ text: body, isTime: mark === MARK.time });
      return MARK.slot;
    }
    const what = present(mentions[Number(body)], "a table's mention");
    if (context.relation === undefined)
      throw refusal("bad_template", `\`${what.call}\` stands for a table, so it can only be used in SQL.`);
    return context.relation(what);
  });
  return { text: text.replace(FRAME_EDGE, ""), values };
}

export interface Rendered extends Draft {
  readonly varsUsed: ReadonlySet<string>;
  readonly secrets: ReadonlySet<string>;
}

/** A Jinja template. Rendering gives a draft, which `escape.ts` finishes for SQL, a URL, a path or a shell. */
export class Template {
  readonly source: string;
  readonly scan: Scan;
  private readonly id: string;

  constructor(source: string) {
    if (source.length > MAX_TEMPLATE_LENGTH) {
      throw refusal(
        "bad_template",
        `The template is longer than ${formatCount(MAX_TEMPLATE_LENGTH)} characters.`,
        "Split it into steps.",
      );
    }
    this.source = source;
    this.scan = scan(source);
    this.id = shortHash(source);
    try {
      engine().addTemplate(this.id, this.scan.marked);
    } catch (error) {
      throw engineFault(error);
    }
  }

  render(context: TemplateContext): Rendered {
    const rendering: Rendering = { context, mentions: [], varsUsed: new Set(), secrets: new Set() };
    const globals: Record<string, string> = {};
    for (const name of this.scan.names) {
      if (name === "this") globals.this = mention(rendering, { call: "this" });
      else if (TIME_NAMES.includes(name)) globals[name] = timeNamed(name, context);
    }
    const output = enter(rendering, () => engine().renderTemplate(this.id, globals));
    return { ...draftOf(output, rendering), varsUsed: rendering.varsUsed, secrets: rendering.secrets };
  }

  /** The tables that it names in any branch, as far as its text shows. */
  literalMentions(context: TemplateContext): Mention[] {
    const rendering: Rendering = { context, mentions: [], varsUsed: new Set(), secrets: new Set() };
    for (const call of this.scan.literalCalls) enter(rendering, () => engine().evalExpr(call, {}));
    return this.scan.names.has("this") ? [...rendering.mentions, { call: "this" }] : rendering.mentions;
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
