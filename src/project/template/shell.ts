// Puts values into a shell command. They travel in variables, which a shell never reads as code, and which `ps` does not show.

import { refusal } from "../../errors.ts";
import { type Draft, MARK } from "./marks.ts";

/** What a place in a command is inside of. "(" is also the command itself, "case" is where `)` closes nothing, and "<<" a here-document. */
type Inside = "(" | "case" | "((" | "`" | '"' | "'" | "<<" | "<<'";

interface HereDocument {
  readonly end: string;
  readonly isQuoted: boolean;
  readonly dropsTabs: boolean;
}

const HERE_DOCUMENT = /<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()])+)/y;

const CASE = /(?<=(?:^|[\n;&|({]|\b(?:then|do|else))\s*)case\s/y;
const ESAC = /(?<=[\s;])esac\b/y;

function isWordAt(text: string, at: number, word: RegExp): boolean {
  word.lastIndex = at;
  return (text[at] === "c" || text[at] === "e") && word.test(text);
}

/** What each slot of a command is inside of. */
function placesOfSlots(text: string, outermost: Inside = "("): Inside[] {
  const places: Inside[] = [];
  const stack: Inside[] = [outermost];
  const awaited: HereDocument[] = [];
  for (let at = 0; at < text.length; at++) {
    const [char, top] = [text[at], stack.at(-1) as Inside];
    const isText = top === '"' || top === "<<";
    if (char === MARK.slot) places.push(top === "case" ? "(" : top);
    else if (top === "'" || top === "<<'") {
      if (char === top) stack.pop();
    } else if (char === "\\") {
      if (text[++at] === MARK.slot)
        throw misplaced("A value cannot follow a backslash in a command.", "Write \\\\ for the backslash.");
    } else if (char === "$" && text[at + 1] === MARK.slot)
      throw misplaced("A value cannot follow a $ in a command.", "Write \\$ for the dollar sign.");
    else if (char === top && (char === '"' || char === "`")) stack.pop();
    else if (char === "`") stack.push(char);
    else if (char === "(" && (!isText || text[at - 1] === "$"))
      stack.push(top === "((" || text.startsWith("$((", at - 1) ? "((" : "(");
    else if (isText) continue;
    else if (isWordAt(text, at, CASE)) stack.push("case");
    else if (top === "case" ? isWordAt(text, at, ESAC) : char === ")" && stack.length > 1) stack.pop();
    else if (char === '"' || char === "'") stack.push(char);
    else if (top === "((") continue;
    else if (char === "#" && /^[\s;&|(]?$/.test(text[at - 1] ?? "")) {
      const comment = /.*/.exec(text.slice(at))?.[0] ?? "";
      places.push(...placesOfSlots(comment, "<<'").map((): Inside => '"'));
      at += comment.length - 1;
    } else if (text.startsWith("<<", at)) {
      HERE_DOCUMENT.lastIndex = at;
      const [whole = "<<", dash, word] = HERE_DOCUMENT.exec(text) ?? [];
      if (word?.includes(MARK.slot)) throw misplaced("A value cannot end a here-document.", "Write the word out.");
      if (word !== undefined)
        awaited.push({ end: word.replace(/['"\\]/g, ""), isQuoted: /['"\\]/.test(word), dropsTabs: dash === "-" });
      at += whole.length - 1;
    } else if (char === "\n") {
      for (const { end, isQuoted, dropsTabs } of awaited.splice(0)) {
        const lines = text.slice(at + 1).split("\n");
        const count = lines.findIndex((line) => (dropsTabs ? line.replace(/^\t+/, "") : line) === end);
        const body = lines.slice(0, count < 0 ? undefined : count + 1).join("\n");
        places.push(...placesOfSlots(body, isQuoted ? "<<'" : "<<"));
        at += body.length + 1;
      }
    }
  }
  return places;
}

function misplaced(message: string, hint: string): Error {
  return refusal("unsafe_value", message, hint);
}

export function asShell({ text, values }: Draft): { command: string; env: Record<string, string> } {
  const env: Record<string, string> = {};
  const places = placesOfSlots(text);
  let next = 0;
  const command = text.replaceAll(MARK.slot, (_, at: number) => {
    const [{ text: value = "", isTime = false } = {}, inside] = [values[next], places[next++]];
    const followsVariable = inside !== "<<'" && /\$\w+$/.test(text.slice(Math.max(0, at - 200), at));
    if (isTime && !followsVariable && (inside === "<<'" ? /^\d[\w+:./ -]*$/ : /^[\w+:./-]+$/).test(value)) return value;
    if (inside === "<<'")
      throw misplaced(
        "A value cannot go in a here-document whose first word is in quotes, since a shell puts no variable into that.",
        "Write <<EOF in place of <<'EOF'.",
      );
    // A shell would read anything else there as an expression.
    if (inside === "((" && !/^-?\d+$/.test(value))
      throw misplaced("A value inside $(( )) must be a whole number.", "Check the value.");
    const name = `DAYBOOK_VALUE_${Object.keys(env).length + 1}`;
    env[name] = value;
    if (inside === "'") return `'"\${${name}}"'`;
    return inside === "(" || inside === "`" ? `"\${${name}}"` : `\${${name}}`;
  });
  return { command, env };
}
