/** Hiding anything shorter would garble ordinary text, and show what it is by where it stood. */
const MIN_SECRET_LENGTH = 4;

/** Each secret, with a pattern for all its spellings. The longest come first, since one may hold another. */
let secrets: { readonly value: string; readonly pattern: RegExp }[] = [];

const literal = (text: string): string =>
  text.replace(/[^\p{L}\p{N}\s]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);

const anyCase = (hex: string): string => hex.replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);

const ENTITIES: Readonly<Record<string, string>> = { "&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos" };

/** Programs differ on which characters they escape, so each one may stand as it is, or as in a URL, JSON, SQL or HTML. */
function spellingsOf(char: string): string {
  if (/[a-z0-9]/i.test(char)) return char;
  const code = char.codePointAt(0) ?? 0;
  const forms = [
    [...Buffer.from(char)].map((byte) => `%(?:25)?${anyCase(byte.toString(16).padStart(2, "0"))}`).join(""),
    char
      .split("")
      .map((unit) => `\\\\u${anyCase(unit.charCodeAt(0).toString(16).padStart(4, "0"))}`)
      .join(""),
    `&(?:#0*${code}|#x${anyCase(code.toString(16))}${char in ENTITIES ? `|${ENTITIES[char]}` : ""});`,
    ...(char === " " ? ["\\+"] : `'"`.includes(char) ? [literal(char + char)] : []),
    ...(code < 32 ? [literal(JSON.stringify(char).slice(1, -1))] : []),
    `\\\\?${literal(char)}`,
  ];
  return `(?:${forms.join("|")})`;
}

/** Past this, a pattern takes long to compile. So long a secret is hidden as it is, and as in JSON. */
const MAX_SPELT_LENGTH = 8000;

/** Records a value that must never be logged or stored. */
export function keepSecret(given: string): void {
  const value = given.trim();
  if (value.length < MIN_SECRET_LENGTH || secrets.some((secret) => secret.value === value)) return;
  const source =
    value.length > MAX_SPELT_LENGTH
      ? [value, JSON.stringify(value).slice(1, -1)].map((form) => literal(form.slice(0, MAX_SPELT_LENGTH))).join("|")
      : [...value].map(spellingsOf).join("");
  secrets = [...secrets, { value, pattern: new RegExp(source, "gu") }].sort((a, b) => b.value.length - a.value.length);
}

/** Hides the given values, by default every secret that has been read in any spelling, and any password in a URL. */
export function redact(text: string, hidden?: Iterable<string>): string {
  const given = [...(hidden ?? [])]
    .filter(({ length }) => length >= MIN_SECRET_LENGTH)
    .sort((a, b) => b.length - a.length);
  let result = text;
  for (const secret of hidden === undefined ? secrets.flatMap(({ value, pattern }) => [value, pattern]) : given)
    result = result.replaceAll(secret, "***");
  return result.includes("://") ? result.replace(/(:\/\/[^\s/:]*:)[^\s/]+@/g, "$1***@") : result;
}

/** Hides the query of each URL in what a server said, since it may be signed. */
export function redactQueries(text: string): string {
  return redact(text).replace(/((?:^|[\s"'/])[^\s"'?]*\?)[^\s"'<>=]*=[^\s"<>]*/g, "$1***");
}

/** Hides the secrets in every text of a value, however deep. */
export function redactValue<T>(value: T): T {
  if (typeof value === "string") return redact(value) as T;
  if (Array.isArray(value)) return value.map(redactValue) as T;
  if (typeof value !== "object" || value === null || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, redactValue(inner)])) as T;
}
