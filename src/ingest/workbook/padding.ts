// A code such as 02134 is often stored as a number, with a format that puts its zeros back.

const TOKEN = /"[^"]*"|\[[^\]]*\]|[\\_*].|./gs;

/** A format's sections, for positive numbers, negative ones, zero and text, each as its tokens. */
function sectionsOf(code: string): string[][] {
  const sections: string[][] = [[]];
  for (const token of code.match(TOKEN) ?? []) {
    if (token === ";") sections.push([]);
    else sections.at(-1)?.push(token);
  }
  return sections;
}

/** The fewest digits that a section shows before its point. */
function zerosIn(section: readonly string[]): number {
  const end = section.findIndex((token) => /^[.eE]$/.test(token));
  return section.slice(0, end < 0 ? undefined : end).filter((token) => token === "0").length;
}

export function hasPadding(code: string): boolean {
  // A zero may also stand before places that pad nothing, or as plain text: `0# ##` or `"0"#`.
  return sectionsOf(code).some(
    (section) => zerosIn(section) > 1 || /^(0[^.]*#|("0+"|\\0).*[#0])/.test(section.join("")),
  );
}

/** A whole number as its format shows it. Absent if that pads it, and does more than put its digits among plain text. */
export function padded(whole: string, code: string): string | undefined {
  const sections = sectionsOf(code);
  const [first = []] = sections;
  const digits = [...whole.replace("-", "")];
  const isSimple =
    !first.some((token) => /^([.,%?@*eE]|\[[<>=$])/.test(token)) && (sections.length === 1 || Number(whole) > 0);
  if (!isSimple) return sections.some((section) => zerosIn(section) > digits.length) ? undefined : whole;
  const leftmost = first.findIndex((token) => token === "0" || token === "#");
  const shown = first.reduceRight((text, token, at) => {
    if (token !== "0" && token !== "#") return token.replace(/^\[.*|^_.|^\\|^"|(?<!^\\)"$/gs, "") + text;
    return (digits.splice(at === leftmost ? 0 : -1).join("") || token.replace("#", "")) + text;
  }, "");
  return whole.startsWith("-") ? `-${shown}` : shown;
}
