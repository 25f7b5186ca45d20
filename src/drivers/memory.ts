// How much memory DuckDB may take. It is one setting for the process, as the memory is the process's.

import { totalmem } from "node:os";
import { refusal } from "../errors.ts";

const UNITS: Readonly<Record<string, number>> = {
  MB: 1e6,
  GB: 1e9,
  TB: 1e12,
  MIB: 2 ** 20,
  GIB: 2 ** 30,
  TIB: 2 ** 40,
};
/** DuckDB cannot read a CSV file in less. */
const LEAST_BYTES = 128e6;
/** The rest is for Node, and for what DuckDB does not count. */
const DEFAULT_SHARE = 0.6;

let givenBytes: number | undefined;
let usualBytes: number | undefined;
let sharers = 1;

/** `undefined` leaves the limit as it is. */
export function limitMemory(size: string | undefined): void {
  if (size === undefined) return;
  const [, amount, unit = ""] = /^\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*$/i.exec(String(size)) ?? [];
  const bytes = Math.floor(Number(amount) * (UNITS[unit.toUpperCase()] ?? Number.NaN));
  if (!(bytes >= LEAST_BYTES && Number.isSafeInteger(bytes)))
    throw refusal(
      "bad_option",
      `--memory-limit cannot be "${size}".`,
      "Give a size of at least 128MB, such as 512MB or 2GB.",
    );
  givenBytes = bytes;
}

/** For a process in which so many instances of DuckDB may be busy at once. */
export function shareMemory(count: number): void {
  sharers = count;
}

export function memoryLimitBytes(): number {
  usualBytes ??= Math.floor(
    DEFAULT_SHARE * Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY),
  );
  const bytes = givenBytes ?? usualBytes;
  return Math.max(Math.min(bytes, LEAST_BYTES), Math.floor(bytes / sharers));
}
