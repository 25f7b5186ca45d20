import { differs, type StepDiff } from "./report.ts";

const LONG_VALUE = /^(.{40}).+/su;
const SIGNS = { added: "+", removed: "-", changed: "~" };

function amount(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 12 });
}

function sampleText({ kind, row, before }: StepDiff["samples"][number]): string {
  const text = (value: unknown): string => (JSON.stringify(value) ?? "null").replace(LONG_VALUE, "$1…");
  const fields = Object.entries(row).map(([name, value]) => {
    const isChanged = before !== undefined && JSON.stringify(before[name]) !== JSON.stringify(value);
    return { isChanged, text: `${name}=${isChanged ? `${text(before[name])} -> ` : ""}${text(value)}` };
  });
  return `${SIGNS[kind]} ${fields
    .filter(({ isChanged }, at) => isChanged || at < 8)
    .map((field) => field.text)
    .join(", ")}`;
}

/** A step's headline, then its details, for the terminal and the page alike. `when` names an interval by its start. */
export function linesOf(diff: StepDiff, when: (start: string | null) => string): [string, ...string[]] {
  if (diff.error !== null) return [`fails: ${diff.error}`];
  const unbuilt =
    diff.unbuilt === 0 ? "" : `; not known for ${amount(diff.unbuilt)} of its intervals, which are not built yet`;
  if (!differs(diff)) return [unbuilt === "" ? "the same rows" : `no difference so far${unbuilt}`];
  const share = (before: number, after: number): string =>
    before === 0 ? "" : ` (${after > before ? "+" : ""}${((100 * (after - before)) / Math.abs(before)).toFixed(1)}%)`;
  const moved = diff.intervals.map(({ start, rows }) => `${when(start)} (${amount(rows)})`);
  return [
    `${amount(diff.added)} added, ${amount(diff.removed)} removed, ${amount(diff.changed)} changed${unbuilt}`,
    ...Object.entries(diff.columns).flatMap(([how, names]) =>
      names.length === 0 ? [] : `columns ${how}: ${names.join(", ")}`,
    ),
    ...diff.totals.map(
      ({ column, before, after }) => `sum of ${column}: ${amount(before)} -> ${amount(after)}${share(before, after)}`,
    ),
    ...(moved.length === 0 ? [] : [`most rows differ in: ${moved.join(", ")}`]),
    ...diff.samples.map(sampleText),
  ];
}
