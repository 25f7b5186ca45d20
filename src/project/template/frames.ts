import { present, refusal } from "../../errors.ts";
import type { Draft, Value } from "./escape.ts";
import type { Rendering } from "./functions.ts";
import { ANY_MARK, MARK } from "./scan.ts";

// A rendering has a frame of marks around each printed value. This takes them off, and sets the values aside.

const FRAME = new RegExp(`([${MARK.data}-${MARK.relation}])([^${MARK.data}-${MARK.end}]*)${MARK.end}`, "g");
const FRAME_EDGE = new RegExp(`[${MARK.data}-${MARK.end}]`, "g");

/** `{{ macro() ~ var('x') }}` would pass a value off as the macro's own text. */
export function refuseValuesAmongCode(output: string, { context, varsUsed, secrets }: Rendering): void {
  const values = [...[...varsUsed].flatMap((name) => context.vars[name] ?? []), ...secrets]
    .map(String)
    .filter((value) => /\W/.test(value));
  const open: { mark: string; text: string; hasFrames: boolean }[] = [];
  for (const part of values.length === 0 ? [] : output.split(new RegExp(`(${FRAME_EDGE.source})`))) {
    const top = open.at(-1);
    if (part === MARK.end) {
      open.pop();
      if (top?.mark === MARK.data && top.hasFrames && values.some((value) => top.text.includes(value)))
        throw refusal(
          "unsafe_value",
          "A value is joined to a macro's output, or to a table, inside one {{ }}.",
          "Print each in a {{ }} of its own.",
        );
    } else if (ANY_MARK.test(part)) {
      if (top) top.hasFrames = true;
      open.push({ mark: part, text: "", hasFrames: false });
    } else if (top) top.text += part;
  }
}

/** A frame around other frames is a macro's output, whose own text is the author's. */
export function draftOf(output: string, { context, mentions }: Rendering): Draft {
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
