// What a record of arrivals stores.

import type { Extract } from "./deliveries.ts";

export interface Arrival {
  readonly name: string;
  /** As it was then. A move keeps the size and time in it. */
  readonly stamp: string;
  /** It is no new file, but this one under another name. */
  readonly was?: string | undefined;
  /** For a later delivery, whose `name` has a number: the name that it came under. */
  readonly cameAs?: string | undefined;
  readonly extract?: Extract | undefined;
}

export const pathOf = ({ name, cameAs }: Arrival): string => cameAs ?? name;

/** Where a look was made: the path as messages give it, and a hash of the environment's values in it. */
export interface Sought {
  readonly glob: string;
  readonly environment?: string | undefined;
}

/** What one look at the folder found that was new. */
export interface Link {
  /** The start of the newest interval that was due, or null for the opening one. */
  readonly interval: string | null;
  readonly files: readonly Arrival[];
  readonly sought?: Sought | undefined;
}

export function isLink(value: unknown): boolean {
  const { interval, files } = (value ?? {}) as Link;
  return (
    (interval === null || !Number.isNaN(Date.parse(interval))) &&
    files.every(({ name, stamp }) => typeof name === "string" && typeof stamp === "string")
  );
}
