// Where a file's header is, when no declared column shows it.

import { groupBy } from "../../collections.ts";
import type { FileReading } from "../../project/step.ts";
import { LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { type Cut, filledLinesOf, type Layout, LayoutFinder } from "../text/layout.ts";
import { isValue } from "./types.ts";

/** A year can head a column. Another number, or a date, is a value. */
const isNoName = (field: string): boolean => isValue(field) && !/^(19|20)\d\d$/.test(field);

const isWord = (name: string): boolean => /\p{L}/u.test(name) && !/^\d{4}-\d\d|"/.test(name);

/** Years count only where they stand side by side, as a header's do. */
function namesIn({ fields }: Cut): number {
  const isYear = (at: number): boolean => /^(19|20)\d\d$/.test(fields[at] ?? "");
  return fields.filter((name, at) => isWord(name) || (isYear(at) && (isYear(at - 1) || isYear(at + 1)))).length;
}

/** The lines by the separator that cuts most of them into the same number of fields. Another may stand in a text. */
function evenestCuts(cuts: readonly Cut[]): Cut[] {
  const sameWidth = groupBy(
    cuts.filter(({ fields }) => fields.length > 1),
    ({ separator, fields }) => `${separator}${fields.length}`,
  );
  // Decimal commas cut every row alike too, but no header.
  const [best] = [...sameWidth.values()]
    .filter((same) => same.some((cut) => namesIn(cut) > 1))
    .sort((a, b) => b.length - a.length);
  return cuts.filter(({ separator }) => separator === (best?.[0]?.separator ?? separator));
}

/** The first line to have as many names as any has. One whose first column has no name may have one fewer. */
async function likeliestHeader(file: Prepared, reading: FileReading): Promise<Cut | undefined> {
  const cuts = evenestCuts((await filledLinesOf(file, reading, LIMITS.headerRows + 1)).flat());
  const most = Math.max(1, ...cuts.map(namesIn));
  const lacksOnlyFirst = (cut: Cut): boolean => cut.fields[0] === "" && cut.fields.slice(1).every(Boolean) && most > 2;
  let at = cuts.findIndex((cut) => namesIn(cut) === most || (lacksOnlyFirst(cut) && namesIn(cut) === most - 1));
  // Among rows of text, the one with most words need not be the header. That is the first of their kind.
  const isOfText = (cut: Cut | undefined): boolean =>
    cut !== undefined && namesIn(cut) >= Math.max(2, most - 1) && !cut.fields.some(isValue);
  const isAmongText = cuts[at + 1] === undefined || isOfText(cuts[at + 1]);
  while (isAmongText && isOfText(cuts[at - 1]) && cuts[at - 1]?.line === (cuts[at]?.line ?? 0) - 1) at--;
  return cuts[at];
}

/** The first line by the separator that cuts the first few alike. A decimal comma cuts them too, but not round their quotes. */
async function firstRowOf(file: Prepared, reading: FileReading): Promise<Cut | undefined> {
  const lines = await filledLinesOf(file, reading, 5);
  const fitness = ({ separator, fields }: Cut): number => {
    const own = lines.flat().filter((cut) => cut.separator === separator);
    const isEven = own.every(
      (cut) => cut.fields.length === fields.length && !cut.fields.some((field) => /^"|;"/.test(field)),
    );
    return isEven ? fields.length * (separator === "," || fields.length === 1 ? 1 : 1000) : 0;
  };
  return lines[0]?.toSorted((a, b) => fitness(b) - fitness(a))[0];
}

export async function guessLayout(file: Prepared, reading: FileReading): Promise<Layout | undefined> {
  const finder = new LayoutFinder(reading);
  const cut = await (reading.lacksHeader ? firstRowOf : likeliestHeader)(file, reading);
  if (cut === undefined || !reading.lacksHeader) return cut && finder.layoutAt(cut);
  return finder.layoutAt({ ...cut, line: 0, offset: 0, fields: cut.fields.map((_, at) => `column_${at + 1}`) });
}

/** Whether in each file the line that looks most like a header holds values, and is not the same in all. */
export async function lackHeaders(files: readonly Prepared[], reading: FileReading): Promise<boolean> {
  const headers = new Set<string>();
  for (const file of files) {
    const header = await likeliestHeader(file, reading);
    const first = header?.line === 1 ? ((await firstRowOf(file, reading))?.fields ?? []) : [];
    const beginsWithValues = first.some(isNoName) && first.filter(isNoName).length * 2 >= first.filter(Boolean).length;
    if (header !== undefined && !header.fields.some(isNoName) && !beginsWithValues) return false;
    headers.add(header?.fields.join() ?? file.name);
  }
  return files.length === 1 || headers.size > 1;
}
