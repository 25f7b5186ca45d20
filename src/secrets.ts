/** Hiding anything shorter would garble ordinary text, and show what it is by where it stood. */
const MIN_SECRET_LENGTH = 4;

const secrets = new Set<string>();

/** Records a value that must never be logged or stored. */
export function keepSecret(value: string): void {
  if (value.length < MIN_SECRET_LENGTH || secrets.has(value)) return;
  const escaped = [
    encodeURIComponent(value),
    new URLSearchParams([["", value]]).toString().slice(1),
    value.replaceAll("'", "''"),
    // As PHP writes JSON.
    value.replaceAll("/", "\\/"),
  ];
  for (const form of [value, ...escaped, JSON.stringify(value).slice(1, -1)]) secrets.add(form);
}

/** Hides the given values, by default every secret that has been read, and any password in a URL. */
export function redact(text: string, hidden: Iterable<string> = secrets): string {
  let result = text;
  for (const secret of [...hidden].sort((a, b) => b.length - a.length)) {
    if (secret.length >= MIN_SECRET_LENGTH) result = result.replaceAll(secret, "***");
  }
  return result.includes("://") ? result.replace(/(:\/\/[^\s/:@]*:)[^\s/]+@/g, "$1***@") : result;
}
