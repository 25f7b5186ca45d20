// Every time on the page is in one zone, which the top bar names. An interval goes by its step's own, and says so where that is another.
import { type Context, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { PipelineSummary, StepSummary } from "../src/server/api/shapes.ts";
import { offsetIfRepeated, strftime } from "../src/time/format.ts";
import { zoneNamed } from "../src/time/zone.ts";

export const PageZone: Context<string> = createContext("UTC");

/** The zones that the page offers. The first is its default: that of the pipelines, if they have only one. */
export function zonesOf(pipelines: readonly PipelineSummary[]): [string, ...string[]] {
  const own = new Set(pipelines.map(({ timezone }) => timezone));
  const [usual = "UTC"] = own.size === 1 ? own : [];
  const ofSteps = pipelines.flatMap(({ steps }) => steps.map(({ timezone }) => timezone));
  const others = new Set([...own, ...ofSteps, "UTC", Intl.DateTimeFormat().resolvedOptions().timeZone]);
  return [usual, ...[...others].filter((zone) => zone !== usual)];
}

function format(instant: string | number, pattern: string, name: string): string {
  const [ms, zone] = [new Date(instant).getTime(), zoneNamed(name)];
  return strftime(ms, pattern, zone) + (pattern === "%F" ? "" : offsetIfRepeated(ms, zone));
}

export function dayOf(instant: string | number, zone: string): string {
  return format(instant, "%F", zone);
}

/** The time of day at which an interval starts. */
export function hourOf(instant: string, zone: string): string {
  return format(instant, instant.endsWith(":00Z") ? "%H:%M" : "%T", zone);
}

/** A step, or as much as is known of one that has gone. */
export type Timed = Pick<StepSummary, "timezone" | "isInDays" | "isWhole"> & { readonly kind?: string };

export interface Times {
  readonly zone: string;
  /** When something happened. */
  readonly clock: (instant: string) => string;
  /** The same without the seconds, or at midnight the date alone. */
  readonly moment: (instant: string) => string;
  /** The interval that has this start, or those from it to the one that starts at `last`. */
  readonly interval: (step: Timed | undefined, start: string | null, last?: string | null) => string;
  /** An action's range, whose `to` is a day that it includes, or an instant that it does not. */
  readonly range: (step: Timed, from: string, to: string) => string;
}

export function useTimes(): Times {
  const zone = useContext(PageZone);
  const labelled = (text: string, { timezone }: Timed): string => (timezone === zone ? text : `${text} (${timezone})`);
  const span = (first: string, last: string): string => (first === last ? first : `${first} to ${last}`);
  const nameOf = ({ timezone, isInDays, isWhole, kind = "table" }: Timed, start: string | null): string => {
    if (start === null || start === "opening") return isWhole ? `whole ${kind}` : "before the start";
    return isInDays ? dayOf(start, timezone) : `${dayOf(start, timezone)} ${hourOf(start, timezone)}`;
  };
  return {
    zone,
    clock: (instant) => format(instant, "%F %T", zone),
    moment: (instant) => `${dayOf(instant, zone)} ${hourOf(instant, zone)}`.replace(/ 00:00$/, ""),
    interval(step = { timezone: zone, isInDays: false, isWhole: false }, start, last = start): string {
      const text = span(nameOf(step, start), nameOf(step, last));
      return /\d/.test(text) ? labelled(text, step) : text;
    },
    range(step, from, to): string {
      const isInstant = (bound: string): boolean => /T.*Z$/.test(bound) && !Number.isNaN(Date.parse(bound));
      if (!isInstant(from) || !isInstant(to)) return span(from, to);
      const last = step.isInDays ? dayOf(Date.parse(to) - 1, step.timezone) : nameOf(step, to);
      const first = nameOf(step, from);
      return labelled(span(first, step.isInDays ? last : last.replace(first.slice(0, 11), "")), step);
    },
  };
}
