// TypeScript as a person would lay it out.

const WIDTH = 120;

/** A call of one of Daybook's functions. */
export class Call {
  readonly name: string;
  readonly args: readonly Code[];

  constructor(name: string, ...args: Code[]) {
    this.name = name;
    this.args = args.filter((each) => each !== undefined);
  }
}

/** A value with lines of comment above its key. */
export class Commented {
  readonly lines: readonly string[];
  readonly code: Code;

  constructor(lines: readonly string[], code: Code) {
    this.lines = lines;
    this.code = code;
  }
}

/** Spreads the object that its key names. */
export const SPREAD = null;

export type Code =
  | string
  | number
  | boolean
  | undefined
  | typeof SPREAD
  | Call
  | Commented
  | readonly Code[]
  | { readonly [key: string]: Code };

function stringOf(text: string): string {
  const isPlain = !/[\n"]/.test(text) || /[^\P{Cc}\n]/u.test(text);
  return isPlain ? JSON.stringify(text) : `\`${text.replace(/\\|`|\$\{/g, "\\$&")}\``;
}

/** `used` collects the functions that it calls. `taken` is how much of its first line is not its own. */
export function print(code: Code, used: Set<string>, indent: string = "", taken: number = 0): string {
  if (typeof code === "string") return stringOf(code);
  if (typeof code !== "object" || code === null) return String(code);
  if (code instanceof Commented) return print(code.code, used, indent, taken);
  if (code instanceof Call) {
    used.add(code.name);
    return `${code.name}(${code.args.map((each) => print(each, used, indent, taken + code.name.length + 2)).join(", ")})`;
  }
  const inner = `${indent}  `;
  const isList = Array.isArray(code);
  const items = Object.entries(code).flatMap(([key, value]: [string, Code]) => {
    if (value === undefined) return [];
    if (value === SPREAD) return `...${key}`;
    const comments = value instanceof Commented ? value.lines : [];
    const name = isList ? "" : `${/^[A-Za-z_]\w*$/.test(key) ? key : JSON.stringify(key)}: `;
    const above = comments.map((line) => `// ${line.replace(/\s+/g, " ")}\n${inner}`).join("");
    return `${above}${name}${print(value, used, inner, name.length)}`;
  });
  const line = isList ? `[${items.join(", ")}]` : `{ ${items.join(", ")} }`;
  if (!line.includes("\n") && indent.length + taken + line.length < WIDTH) return line;
  return `${isList ? "[" : "{"}\n${items.map((item) => `${inner}${item},\n`).join("")}${indent}${isList ? "]" : "}"}`;
}
