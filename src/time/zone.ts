import { bisect, cached } from "../collections.ts";
import { refusal } from "../errors.ts";
import { suggest } from "../text.ts";
import { DAY_MS } from "./interval.ts";

interface DayOffsets {
  readonly before: number;
  readonly after: number;
  readonly changeMs: number;
}

/** A zone's offsets from `changes[0]` until `untilMs`. */
export interface ZoneRules {
  readonly changes: readonly { readonly atMs: number; readonly offsetMs: number }[];
  readonly untilMs: number;
}

/** A time zone. A "wall" time is what its clocks show, held as the UTC instant that reads the same. */
export class Zone {
  readonly name: string;
  private readonly format: Intl.DateTimeFormat | undefined;
  private readonly days = new Map<number, DayOffsets>();

  private rules: ZoneRules | undefined;

  constructor(name: string) {
    this.name = name;
    if (name !== "UTC") this.format = new Intl.DateTimeFormat("en-US", { timeZone: name, timeZoneName: "longOffset" });
  }

  /** Whether it still goes by Node's rules alone. */
  get needsRules(): boolean {
    return this.format !== undefined && this.rules === undefined;
  }

  /** Goes by these rules, as far as they reach, in place of Node's. Those differ from one version of Node to the next. */
  adopt(rules: ZoneRules): void {
    this.rules = rules;
    this.days.clear();
  }

  /** Instants that show whether another source has the same offsets over a range: each day, and both sides of each change. */
  probesIn(startMs: number, endMs: number): number[] {
    const probes = [startMs, endMs];
    for (let dayMs = Math.floor(startMs / DAY_MS) * DAY_MS; dayMs < endMs; dayMs += DAY_MS) {
      const { before, after, changeMs } = this.offsetsOn(dayMs);
      probes.push(dayMs, ...(before === after ? [] : [changeMs - 1000, changeMs]));
    }
    return probes.filter((ms) => ms >= startMs && ms <= endMs).sort((a, b) => a - b);
  }

  offsetMs(instantMs: number): number {
    if (this.format === undefined) return 0;
    const day = Math.floor(instantMs / DAY_MS);
    const offsets = cached(this.days, day, () => this.offsetsOn(day * DAY_MS));
    return instantMs < offsets.changeMs ? offsets.before : offsets.after;
  }

  wallMs(instantMs: number): number {
    return instantMs + this.offsetMs(instantMs);
  }

  /** The offsets in force well before and well after a wall time. They differ only near a clock change. */
  offsetsAround(wallMs: number): [number, number] {
    return [this.offsetMs(wallMs - 2 * DAY_MS), this.offsetMs(wallMs + 2 * DAY_MS)];
  }

  /**
   * The instants that a wall time names, in order. New York's 01:30 on 2024-11-03 names two.
   * Its 02:30 on 2024-03-10 never happened, and moves forward by the gap's length to 03:30.
   */
  instantsOf(wallMs: number): [number] | [number, number] {
    const [before, after] = this.offsetsAround(wallMs);
    if (before === after || this.offsetMs(wallMs - after) !== after) return [wallMs - before];
    return this.offsetMs(wallMs - before) === before ? [wallMs - before, wallMs - after] : [wallMs - after];
  }

  /** The later reading of a repeated wall time, which is also the one that SQL takes. */
  instantOf(wallMs: number): number {
    const [first, second] = this.instantsOf(wallMs);
    return second ?? first;
  }

  private offsetsOn(dayMs: number): DayOffsets {
    const before = this.lookUp(dayMs);
    const after = this.lookUp(dayMs + DAY_MS);
    const seconds = before === after ? 0 : bisect(86_400, (second) => this.lookUp(dayMs + second * 1000) !== before);
    return { before, after, changeMs: dayMs + seconds * 1000 };
  }

  private lookUp(instantMs: number): number {
    const { changes = [], untilMs = 0 } = this.rules ?? {};
    const latest = changes[bisect(changes.length, (at) => (changes[at]?.atMs ?? 0) > instantMs) - 1];
    if (latest !== undefined && instantMs < untilMs) return latest.offsetMs;
    const match = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(this.format?.format(instantMs) ?? "");
    if (match === null) return 0;
    const seconds = Number(match[2]) * 3600 + Number(match[3]) * 60 + Number(match[4] ?? 0);
    return (match[1] === "-" ? -seconds : seconds) * 1000;
  }
}

const zones = new Map<string, Zone>();

export function zoneNamed(name: string): Zone {
  return cached(zones, name, () => {
    try {
      // Newer Node takes "+02:00" as a zone, and SQL engines read its sign the other way round.
      if (/^[+-]/.test(name)) throw new RangeError(name);
      return new Zone(name);
    } catch {
      const hint = suggest(name, Intl.supportedValuesOf("timeZone"));
      throw refusal(
        "unknown_timezone",
        `"${name}" is not a time zone.`,
        hint.startsWith("Did") ? hint : 'Use an IANA name, such as "Europe/Berlin" or "UTC".',
      );
    }
  });
}
