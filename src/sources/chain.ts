import { readFileSync } from "node:fs";
import { inParallel } from "../collections.ts";
import { failure } from "../errors.ts";
import { describePattern, type FilePattern, locationOf } from "../ingest/locations.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import { Scratch } from "../scratch.ts";

const DIGITS = 6;
const READS_AT_ONCE = 8;

/** By location. A link never changes, so a scheduler need read each only once. */
const known = new Map<string, { stamp: string; link: unknown }>();

/** A record beside the saved copies that only grows: a folder of numbered JSON files, none of which is ever rewritten. */
export class Chain<Link> {
  private readonly folder: FilePattern;
  private readonly isLink: (value: unknown) => boolean;

  constructor(folder: FilePattern, isLink: (value: unknown) => boolean) {
    this.folder = folder;
    this.isLink = isLink;
  }

  /** As messages give it. */
  get place(): string {
    return describePattern(this.folder);
  }

  /** Fails with the code `broken_record` if a link is gone or damaged. */
  async read(): Promise<Link[]> {
    const store = await storeOf(this.folder.glob);
    const stats = await store.match(`${this.folder.glob}/${"[0-9]".repeat(DIGITS)}.json`, new Map());
    const gap = stats.findIndex(({ location }, at) => location !== this.locationAt(at));
    if (gap >= 0) throw this.broken(gap, "is gone");
    const links: Link[] = [];
    await inParallel([...stats.entries()], READS_AT_ONCE, async ([at, { location, stamp }]) => {
      if (known.get(location)?.stamp !== stamp) {
        const text = await Scratch.during(async (scratch) =>
          readFileSync(await store.localCopy(location, () => scratch.path(), undefined), "utf8"),
        );
        known.set(location, { stamp, link: this.parse(text, at) });
      }
      links[at] = known.get(location)?.link as Link;
    });
    return links;
  }

  /** Adds a link after the `count` that were read. Gives false if another writer has done so since. */
  async append(count: number, link: Link): Promise<boolean> {
    return (await storeOf(this.folder.glob)).create(this.locationAt(count), `${JSON.stringify(link)}\n`);
  }

  private locationAt(index: number): string {
    return `${locationOf(this.folder)}/${String(index + 1).padStart(DIGITS, "0")}.json`;
  }

  private parse(text: string, index: number): unknown {
    try {
      const link = JSON.parse(text);
      if (this.isLink(link)) return link;
    } catch {
      // It is as damaged as one of the wrong shape.
    }
    throw this.broken(index, "is damaged");
  }

  private broken(index: number, what: string): Error {
    return failure("broken_record", `${this.folder.show(this.locationAt(index))} ${what}`);
  }
}
