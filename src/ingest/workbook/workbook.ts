// Finds a workbook's sheet and what its cells refer to.

import { posix } from "node:path";
import { sum } from "../../collections.ts";
import { failure } from "../../errors.ts";
import type { Scratch } from "../../scratch.ts";
import { listSome } from "../../text.ts";
import type { GrowthLimit } from "../bytes.ts";
import { formatBytes, LIMITS } from "../limits.ts";
import { matching } from "../stores/glob.ts";
import type { Member } from "../zip.ts";
import { type NumberStyle, styleOf } from "./cells.ts";
import { type Merge, writeSheet } from "./sheet.ts";
import { type Attributes, RichText, visitXml } from "./xml.ts";

interface Relation {
  readonly id: string | undefined;
  readonly type: string;
  readonly part: Member | undefined;
}

class Workbook {
  private readonly parts: ReadonlyMap<string, Member>;
  private readonly limit: GrowthLimit;
  private readonly signal: AbortSignal | undefined;
  private bytes = 0;

  constructor(members: readonly Member[], limit: GrowthLimit, signal: AbortSignal | undefined) {
    this.parts = new Map(members.map((member) => [member.name.toLowerCase(), member]));
    this.limit = limit;
    this.signal = signal;
  }

  /** Counts parts against the limits, before any of them is unpacked. */
  admit(...parts: (Member | undefined)[]): void {
    const size = sum(parts, (part) => part?.size ?? 0);
    this.bytes += size;
    if (this.bytes > LIMITS.workbookBytes)
      throw failure(
        "limit",
        `Its sheet unpacks to more than ${formatBytes(LIMITS.workbookBytes)}.`,
        "Save the sheet as CSV.",
      );
    this.limit.spend(size);
  }

  /** The tags of a small part, each with its parent's name. */
  async tagsOf(
    part: Member | undefined,
  ): Promise<{ tag: string; parent: string | undefined; attributes: Attributes }[]> {
    const found: Awaited<ReturnType<Workbook["tagsOf"]>> = [];
    const open: string[] = [];
    if (part === undefined) return found;
    this.admit(part);
    const onOpen = (tag: string, attributes: Attributes): void => {
      if (WANTED_TAGS.has(tag)) found.push({ tag, parent: open.at(-1), attributes });
      open.push(tag);
    };
    await visitXml(part, { open: onOpen, close: () => void open.pop() }, this.signal);
    return found;
  }

  async relationsOf(name: string): Promise<Relation[]> {
    const folder = posix.dirname(`/${name}`);
    const partAt = (path: string): Member | undefined =>
      this.parts.get(posix.resolve(folder, path).slice(1).toLowerCase());
    return (await this.tagsOf(partAt(`_rels/${posix.basename(name)}.rels`))).map(({ attributes }) => ({
      id: attributes.Id,
      type: posix.basename(attributes.Type ?? ""),
      part: partAt(attributes.Target ?? ""),
    }));
  }

  async stylesIn(part: Member | undefined): Promise<NumberStyle[]> {
    const tags = await this.tagsOf(part);
    const within = (parent: string): Attributes[] =>
      tags.filter((each) => each.parent === parent).map(({ attributes }) => attributes);
    const codes = new Map(within("numFmts").map(({ numFmtId, formatCode }) => [numFmtId, formatCode]));
    return within("cellXfs").map(({ numFmtId }) => styleOf(Number(numFmtId ?? 0), codes.get(numFmtId)));
  }

  async textsIn(part: Member | undefined): Promise<string[]> {
    const texts: string[] = [];
    const rich = new RichText();
    const close = (tag: string): void => {
      if (tag === "si") texts.push(rich.take());
      else rich.turn(tag, false);
    };
    if (part !== undefined)
      await visitXml(part, { open: (tag) => rich.turn(tag, true), text: (text) => rich.add(text), close }, this.signal);
    return texts;
  }
}

const WANTED_TAGS = new Set(["Relationship", "sheet", "workbookPr", "fileVersion", "calcPr", "numFmt", "xf"]);

export interface SheetRequest {
  /** A name or a glob. With none, it is the first visible sheet. */
  readonly name: string | undefined;
  readonly scratch: Scratch;
  readonly limit: GrowthLimit;
  readonly signal?: AbortSignal | undefined;
}

interface Sheet {
  readonly name: string;
  readonly isHidden: boolean;
  readonly part: Member;
}

/** A sheet in a file that `sheetRows` reads. */
interface Extracted {
  readonly name: string;
  readonly path: string;
  readonly merges: readonly Merge[];
}

/** A wildcard passes over hidden sheets, as it does over hidden files. */
function sheetsNamed(sheets: readonly Sheet[], name: string): Sheet[] {
  const folded = (text: string): string => text.normalize().trim().toLowerCase();
  const named = sheets.find((each) => each.name === name) ?? sheets.find((each) => folded(each.name) === folded(name));
  const found = named
    ? [named]
    : sheets.filter((each) => !each.isHidden && matching([folded(each.name)], folded(name)).length > 0);
  if (found.length > 0) return found;
  const all = listSome(
    sheets.map((each) => `"${each.name}"`),
    20,
  );
  throw failure("bad_file", `It has no sheet "${name}". It has ${all}.`, "Name one in `sheet`.");
}

/** Extracts the sheets that are asked for. If none is, it also extracts the first rows of the others that have any. */
export async function extractSheets(
  members: readonly Member[],
  { name, scratch, limit, signal }: SheetRequest,
): Promise<{ chosen: Extracted[]; others: Extracted[] }> {
  const book = new Workbook(members, limit, signal);
  const main = (await book.relationsOf("")).find(({ type }) => type === "officeDocument")?.part;
  const tags = main?.name.endsWith(".xml") ? await book.tagsOf(main) : [];
  const relations = await book.relationsOf(main?.name ?? "");
  const sheets = tags.flatMap(({ tag, attributes }) => {
    const id = Object.entries(attributes).find(([key]) => key.endsWith(":id"))?.[1];
    const part = relations.find((each) => each.id === id && each.type === "worksheet")?.part;
    return tag === "sheet" && part !== undefined
      ? { name: attributes.name ?? "", isHidden: /hidden/i.test(attributes.state ?? ""), part }
      : [];
  });
  if (sheets.length === 0)
    throw failure("bad_file", "It is an Office file with no sheet in the .xlsx format.", "Save it as .xlsx or CSV.");

  const [first = sheets[0] as Sheet, ...rest] = sheets.filter(({ isHidden }) => !isHidden);
  const chosen = name === undefined ? [first] : sheetsNamed(sheets, name);

  const partOf = (type: string): Member | undefined => relations.find((each) => each.type === type)?.part;
  const attributesOf = (tag: string): Attributes => tags.find((each) => each.tag === tag)?.attributes ?? {};
  const isSet = (flag: string): boolean =>
    tags.some(({ attributes }) => ["1", "true"].includes(attributes[flag] ?? ""));
  book.admit(...chosen.map(({ part }) => part), partOf("sharedStrings"));
  const context = {
    styles: await book.stylesIn(partOf("styles")),
    texts: await book.textsIn(partOf("sharedStrings")),
    from1904: isSet("date1904"),
    hasFalseLeapDay: attributesOf("fileVersion").appName !== "Calc",
    isUncalculated: isSet("fullCalcOnLoad"),
    limit,
    signal,
  };
  const extract = async (some: readonly Sheet[], most?: number): Promise<Extracted[]> => {
    const found: Extracted[] = [];
    for (const sheet of some) {
      const path = scratch.path();
      const { rows, merges } = await writeSheet(sheet.part, context, path, most);
      if (rows > 0 || most === undefined) found.push({ name: sheet.name, path, merges });
    }
    return found;
  };
  return {
    chosen: await extract(chosen),
    others: await extract(name === undefined ? rest : [], LIMITS.headerRows + 1),
  };
}
