import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, posix } from "node:path";
import { inParallel } from "../collections.ts";
import { failure } from "../errors.ts";
import type { FilePattern } from "../ingest/locations.ts";
import { describePattern, locationOf, patternOfPath, recordFolderOf } from "../ingest/locations.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import { createDocument, documentText, readDocument } from "../ingest/stores/documents.ts";
import { statFile } from "../ingest/stores/local.ts";
import type { Stat } from "../ingest/stores/store.ts";
import type { Step } from "../project/step.ts";
import type { Warehouse } from "../warehouses/warehouse.ts";
import { LOOKS_AT_ONCE } from "./listing.ts";
import { copyInto, sandboxOf } from "./owners/folders.ts";
import { claimToWrite, Ownership } from "./owners/ownership.ts";
import type { Actor } from "./source.ts";

const DIGITS = 6;
const LINKS = `${"[0-9]".repeat(DIGITS)}.json`;

const REVISIONS = `revision-${LINKS}`;

function linkName(index: number): string {
  return `${String(index + 1).padStart(DIGITS, "0")}.json`;
}

async function filesIn({ glob }: FilePattern, names: string): Promise<Stat[]> {
  return (await storeOf(glob)).match(`${glob}/${names}`, new Map());
}

/** What takes the place of a chain's first links. The one with the highest number holds. */
interface Revision<Link> {
  readonly number: number;
  /** How many. */
  readonly replaces: number;
  readonly links: readonly Link[];
}

/**
 * A record beside the extracts: a folder of numbered JSON files, none of which is ever rewritten. A warehouse
 * that is not its owner reads it until it has a link to add, and from then on has a fork of its own.
 */
export class Chain<Link> {
  /** Whether its links are those of another warehouse. */
  isBorrowed = false;
  /** As it was when it was last read. */
  revision: Revision<Link> = { number: 0, replaces: 0, links: [] };
  private folder: FilePattern;
  private readonly shared: FilePattern;
  private readonly fork: FilePattern;
  private readonly step: Step;
  private readonly isLink: (value: unknown) => boolean;

  private constructor(step: Step, name: string, sandbox: string, isLink: (value: unknown) => boolean) {
    const { dir } = step.pipeline;
    this.step = step;
    this.shared = recordFolderOf(step, name);
    this.fork = patternOfPath(dir, join(sandbox, name));
    this.folder = this.shared;
    this.isLink = isLink;
  }

  static async of<Link>(
    step: Step,
    name: string,
    warehouse: Warehouse,
    isLink: (value: unknown) => boolean,
  ): Promise<Chain<Link>> {
    const chain = new Chain<Link>(step, name, await sandboxOf(step, warehouse), isLink);
    const { standing } = await Ownership.of(step, warehouse);
    if (standing !== "owner" && existsSync(locationOf(chain.fork))) chain.folder = chain.fork;
    else chain.isBorrowed = standing === "other";
    return chain;
  }

  /** As messages give it. */
  get place(): string {
    return describePattern(this.folder);
  }

  get isFork(): boolean {
    return this.folder === this.fork;
  }

  /** From now on it is the owner's chain, even if this warehouse has a fork. */
  leaveFork(): void {
    this.folder = this.shared;
  }

  /** Fails with the code `broken_record` if a link is gone or damaged. */
  async read(): Promise<Link[]> {
    // A revision is written before the links that it replaces are removed, so they are listed first.
    const all = await filesIn(this.folder, LINKS);
    const revised = (await filesIn(this.folder, REVISIONS)).at(-1);
    this.revision = (revised && (await readDocument(revised.location))) ?? { number: 0, replaces: 0, links: [] };
    const { replaces } = this.revision;
    const stats = all.filter(({ location }) => location >= this.locate(linkName(replaces)));
    const gap = stats.findIndex(({ location }, at) => location !== this.locate(linkName(replaces + at)));
    if (gap >= 0) throw this.broken(replaces + gap, "is gone");
    const links: Link[] = [];
    await inParallel([...stats.entries()], LOOKS_AT_ONCE, async ([at, stat]) => {
      links[at] = this.parse(await documentText(stat), replaces + at);
    });
    return [...this.revision.links, ...links];
  }

  /** The number of the link that follows the `count` that were read. */
  numberAfter(count: number): number {
    return count - this.revision.links.length + this.revision.replaces + 1;
  }

  /** Puts `links` in place of the `count` that were read. Gives false if another writer has revised it since. */
  async revise(count: number, links: readonly Link[]): Promise<boolean> {
    const revision = { number: this.revision.number + 1, replaces: this.numberAfter(count) - 1, links };
    return createDocument(this.locate(`revision-${linkName(revision.number - 1)}`), revision);
  }

  /** Removes the links and the revisions that the one which was last read has replaced. */
  async removeReplaced(): Promise<void> {
    const { number, replaces } = this.revision;
    const replaced = [
      ...(await filesIn(this.folder, LINKS)).filter(({ location }) => location < this.locate(linkName(replaces))),
      ...(await filesIn(this.folder, REVISIONS)).filter(
        ({ location }) => number > 0 && location < this.locate(`revision-${linkName(number - 1)}`),
      ),
    ];
    for (const { location } of replaced) await (await storeOf(location)).remove(location);
  }

  /** The files that its links may name, by their names. A fork has those of the chain that it came from too. */
  async files(glob: string): Promise<Map<string, Stat>> {
    const stats: Stat[][] = [];
    for (const folder of new Set([this.shared, this.folder])) stats.push(await filesIn(folder, glob));
    return new Map(stats.flat().map((stat) => [posix.basename(stat.location), stat]));
  }

  /** Where a new file goes. */
  locate(name: string): string {
    return `${locationOf(this.folder)}/${name}`;
  }

  show(location: string): string {
    return (location.startsWith(locationOf(this.fork)) ? this.fork : this.shared).show(location);
  }

  /** Before anything is added after `links`: claims the chain, or forks it there. */
  async readyToGrow(links: readonly Link[], actor: Actor): Promise<void> {
    if ((await claimToWrite(this.step, actor)) || this.isFork) return;
    const folder = locationOf(this.fork);
    mkdirSync(dirname(folder), { recursive: true });
    const aside = mkdtempSync(join(dirname(folder), ".fork-"));
    const { revision } = this;
    if (revision.number > 0)
      writeFileSync(join(aside, `revision-${linkName(revision.number - 1)}`), JSON.stringify(revision));
    for (const [at, link] of [...links.entries()].slice(revision.links.length))
      writeFileSync(join(aside, linkName(this.numberAfter(at) - 1)), `${JSON.stringify(link)}\n`);
    if (existsSync(folder)) rmSync(aside, { recursive: true });
    else renameSync(aside, folder);
    this.folder = this.fork;
  }

  /** Adds a link after the `count` that were read. Gives false if another writer has done so since. */
  append(count: number, link: Link): Promise<boolean> {
    return createDocument(this.locate(linkName(this.numberAfter(count) - 1)), link);
  }

  private parse(text: string, index: number): Link {
    try {
      const link = JSON.parse(text);
      if (this.isLink(link)) return link;
    } catch {
      // It is as damaged as one of the wrong shape.
    }
    throw this.broken(index, "is damaged");
  }

  private broken(index: number, what: string): Error {
    return failure("broken_record", `${this.show(this.locate(linkName(index)))} ${what}`);
  }
}

/** Makes a fork the chain itself, unless the chain has grown in another way, or a link that it would gain does not belong. */
export async function takeInFork<Link>(
  step: Step,
  name: string,
  sandbox: string,
  belongs: (link: Link) => boolean = () => true,
): Promise<void> {
  const [fork, shared] = [join(sandbox, name), recordFolderOf(step, name)];
  if (!existsSync(fork) || (await filesIn(shared, REVISIONS)).length > 0) return;
  const names = readdirSync(fork, { recursive: true, encoding: "utf8" }).filter((each) => statFile(join(fork, each)));
  if (names.some((each) => each.startsWith("revision-"))) return;
  const links = names.filter((each) => /^\d+\.json$/.test(each)).sort();
  const known = await filesIn(shared, LINKS);
  for (const [at, stat] of known.slice(0, links.length).entries())
    if ((await documentText(stat)) !== readFileSync(join(fork, linkName(at)), "utf8")) return;
  const gained = links.slice(known.length);
  if (!gained.every((each) => belongs(JSON.parse(readFileSync(join(fork, each), "utf8"))))) return;
  for (const each of [...names.filter((other) => !links.includes(other)), ...gained])
    await copyInto(`${locationOf(shared)}/${each}`, join(fork, each));
  rmSync(fork, { recursive: true });
}
