// Works out how some files are read: it guesses, tries the guess with the real reader, and mends what that shows.

import { chunks } from "../../collections.ts";
import { codeOf, DaybookError, explain } from "../../errors.ts";
import { commonStart } from "../../ingest/guess/edges.ts";
import { type OnFault, Proposal, propose, someOf } from "../../ingest/guess/propose.ts";
import { sampleOf } from "../../ingest/guess/sample.ts";
import { provenMark } from "../../ingest/guess/types.ts";
import { type Prepared, prepare } from "../../ingest/prepare.ts";
import { probe } from "../../ingest/probe.ts";
import { textOf } from "../../ingest/text/encoding.ts";
import { tryReading } from "../../ingest/typing/trial.ts";
import { looseName, readingOf } from "../../project/columns.ts";
import { Doubt } from "../../project/doubts.ts";
import type { FoundFile } from "../../project/source.ts";
import { escapeGlob } from "../../project/template/escape.ts";
import { Scratch } from "../../scratch.ts";
import { listSome } from "../../text.ts";

const MOST_TRIALS = 6;

async function guessEncoding(proposal: Proposal, { name, location: path }: FoundFile): Promise<void> {
  const { start, count } = await probe({ name, path }, readingOf({}), undefined);
  // In UTF-16 every other byte of plain text is zero.
  const zero = count === undefined ? -1 : start.subarray(0, 2).indexOf(0);
  const encoding = ["utf-16be", "utf-16le"][zero] ?? "windows-1252";
  let word: string | undefined;
  for await (const text of count === undefined || zero >= 0 ? [] : textOf(path, encoding, undefined)) {
    word = /[\p{L}]{0,20}[^\0-\x7f][\p{L}]{0,20}/u.exec(text)?.[0];
    if (word !== undefined) break;
  }
  const shown = word === undefined ? "" : `, in which it has "${word}"`;
  proposal.guess(
    { encoding },
    `${name} is not UTF-8, so \`encoding\` is ${encoding}${shown}. If its letters come out wrong, name another.`,
  );
}

/** Of a workbook with several sheets, takes the one with the largest table, and any with the same header. */
async function guessSheet(proposal: Proposal, parts: readonly Prepared[], scratch: Scratch): Promise<void> {
  const books = parts.filter(({ otherSheets }) => otherSheets?.length);
  const names: string[] = [];
  const alike = new Set<string>();
  for (const book of books) {
    const sizes = new Map<string, number>();
    const headers = new Map<string, string[]>();
    for (const sheet of [book, ...(book.otherSheets ?? [])]) {
      const { rows, layout } = await sampleOf(sheet, { reading: readingOf({}), scratch }, false);
      headers.set(sheet.sheet ?? "", layout?.header.names.map(looseName) ?? []);
      sizes.set(sheet.sheet ?? "", Math.min(rows.length, 50) * (layout?.header.width ?? 0));
    }
    names.push([...sizes].sort((a, b) => b[1] - a[1])[0]?.[0] ?? "");
    const largest = headers.get(names.at(-1) ?? "") ?? [];
    // A later sheet may have a column more.
    const same = [...headers].filter(
      ([, header]) =>
        header.filter((name) => largest.includes(name)).length === Math.min(header.length, largest.length) &&
        Math.min(header.length, largest.length) * 2 > Math.max(header.length, largest.length),
    );
    if (same.length > 1) for (const [name] of same) alike.add(name);
  }
  const [book] = books;
  if (book === undefined) return;
  const all = listSome(
    [book, ...(book.otherSheets ?? [])].map(({ sheet }) => `"${sheet}"`),
    10,
  );
  if (alike.size > 0) {
    const isEvery = books
      .flatMap((each) => [each, ...(each.otherSheets ?? [])])
      .every(({ sheet = "" }) => alike.has(sheet));
    const sheet = isEvery
      ? "*"
      : `{${[...new Set([...alike, ...names])].map((name) => escapeGlob(name).replaceAll(",", "?")).join(",")}}`;
    proposal.guess(
      { sheet },
      `${book.name} has the sheets ${all}, and \`sheet\` takes each that has the largest table's header.`,
    );
    return;
  }
  const isDated = new Set(names).size > 1 || /\d\d[-. ]?\d\d/.test(names[0] ?? "");
  const sheet = isDated ? `${escapeGlob(commonStart(names))}*` : names[0];
  proposal.guess(
    { sheet },
    `${book.name} has the sheets ${all}, and \`sheet\` takes only "${sheet}", which has the largest table.`,
  );
}

/** Readies the files by the options so far. A file that calls for another has all done again. */
async function prepareAll(
  files: readonly FoundFile[],
  proposal: Proposal,
  scratch: Scratch,
  onFault: OnFault,
): Promise<Prepared[]> {
  const parts: Prepared[] = [];
  for (const file of files) {
    try {
      parts.push(...(await prepare(file, { reading: readingOf(proposal.options), scratch })).parts);
    } catch (error) {
      if (codeOf(error) !== "bad_encoding" || proposal.options.encoding !== undefined) onFault(error);
      else return guessEncoding(proposal, file).then(() => prepareAll(files, proposal, scratch, onFault));
    }
  }
  if (proposal.options.sheet === undefined) {
    await guessSheet(proposal, parts, scratch);
    if (proposal.options.sheet !== undefined) return prepareAll(files, proposal, scratch, onFault);
  }
  return parts;
}

/** Changes a proposal so that a fault of its trial goes, if a guess can do that. */
function mend(proposal: Proposal, fault: DaybookError, hasSemicolons: boolean): void {
  const { silence = [], decimal } = proposal.options;
  if (fault instanceof Doubt && ["titles", "footer"].includes(fault.rule) && !silence.includes(fault.rule))
    proposal.guess({ silence: [...silence, fault.rule] }, `${fault.message} \`silence\` leaves it out.`);
  if (fault.code === "ambiguous_value" && fault.message.includes("decimal") && decimal === undefined) {
    const mark = provenMark(proposal.survey.values) ?? (hasSemicolons ? "," : ".");
    proposal.guess(
      { decimal: mark },
      `A number such as 1${mark}234 is read as a fraction, since \`decimal\` is "${mark}".`,
    );
  }
}

/** Loads the files as a run would, and gives each one's fault. */
async function faultsOf(
  files: readonly FoundFile[],
  proposal: Proposal,
  onMisfit?: (row: Record<string, string | null>) => void,
): Promise<DaybookError[]> {
  const { columns, options } = proposal;
  const badRows = onMisfit ? "reject" : options.badRows;
  const reading = readingOf({ ...options, badRows, columns: Object.keys(columns).length > 0 ? columns : undefined });
  const attempt = async (some: readonly FoundFile[]): Promise<DaybookError[]> => {
    try {
      for (const row of await tryReading(reading, options.silence, some)) onMisfit?.(row);
      return [];
    } catch (error) {
      if (!(error instanceof DaybookError)) throw error;
      if (some.length === 1) return [error];
      const faults: DaybookError[] = [];
      for (const part of chunks(some, Math.ceil(some.length / 8))) faults.push(...(await attempt(part)));
      return faults;
    }
  };
  return attempt(files);
}

/** The options for some files, and the faults of those that still fail with them. */
export function proposeReading(all: readonly FoundFile[]): Promise<{ proposal: Proposal; faults: string[] }> {
  return Scratch.during(async (scratch) => {
    const files = someOf(all);
    const proposal = new Proposal();
    const unread: DaybookError[] = [];
    const onFault: OnFault = (error) => {
      if (!(error instanceof DaybookError)) throw error;
      unread.push(error);
    };
    const parts = await prepareAll(files, proposal, scratch, onFault);
    await propose(proposal, parts, { reading: readingOf(proposal.options), scratch }, onFault);
    const isParquet = parts.length > 0 && parts.every(({ kind }) => kind === "parquet");
    if (!isParquet && Object.keys(proposal.columns).length === 0)
      throw unread[0] ?? new DaybookError({ code: "no_files", message: `${files[0]?.name} has no column.` }, 2);

    const hasSemicolons = parts.some(({ count }) => count?.separator === ";");
    for (let trials = 0; !isParquet && trials < MOST_TRIALS; trials++) {
      const before = proposal.lines.join();
      let isSound = true;
      const faults = await faultsOf(files, proposal, (row) => {
        isSound = false;
        if (proposal.options.badRows === undefined) proposal.survey.seeMisfit(row);
      });
      if (isSound && faults.length === 0) return { proposal, faults: [] };
      for (const fault of faults) mend(proposal, fault, hasSemicolons);
      if (proposal.lines.join() === before) break;
    }
    return { proposal, faults: (await faultsOf(files, proposal)).map(explain) };
  });
}
