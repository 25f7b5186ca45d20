// Where a file's header is, when no declared column shows it.

import type { FileReading } from "../../project/step.ts";
import { LIMITS } from "../limits.ts";
import type { Prepared } from "../prepare.ts";
import { type Cut, filledLinesOf, type Layout, LayoutFinder } from "../text/layout.ts";
import { isValue } from "./types.ts";

/** A year can head a column. Another number, or a date, is a value. */
const isNoName = (field: string): boolean => isValue(field) && !/^(19|20)\d\d$/.test(field);

const isWord = (name: string): boolean => /\p{L}/u.test(name) && !/^\d{4}-\d\d|"/.test(name);

/** Years count only where they follow one another, as a header's do. */
function namesIn({ fields }: Cut): number {
  const isYear = (name: string, at: number): boolean =>
    /^(19|20)\d\d$/.test(name) &&
    [fields[at - 1], fields[at + 1]].some((next) => Math.abs(Number(next) - Number(name)) === 1);
  return fields.filter((name, at) => isWord(name) || isYear(name, at)).length;
}

/** The first line to have as many names as any has. One whose first column has no name may have one fewer. */
async function likeliestHeader(file: Prepared, reading: FileReading): Promise<Cut | undefined> {
  const cuts = (await filledLinesOf(file, reading, LIMITS.headerRows + 1)).flat();
  const most = Math.max(1, ...cuts.map(namesIn));
  const lacksOnlyFirst = (cut: Cut): boolean => cut.fields[0] === "" && cut.fields.slice(1).every(Boolean) && most > 2;
  return cuts.find((cut) => namesIn(cut) === most || (lacksOnlyFirst(cut) && namesIn(cut) === most - 1));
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
