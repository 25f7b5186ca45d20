// The one pass that Node makes over a file's bytes before anything loads them.

import type { InputFormat } from "../project/options.ts";
import type { FileReading } from "../project/step.ts";
import { chunksOf, digestOf, newHash } from "./bytes.ts";
import { formatOfName } from "./endings.ts";
import { likelySeparator, type RecordCount, RecordCounter } from "./text/count.ts";
import { Utf8Check } from "./text/encoding.ts";

/** With the rest of the first line, enough for a header, and small enough to hold for every file of a batch. */
const HEAD_BYTES = 4096;
const CTRL_Z = 0x1a;

/** A file's bytes say how it is packed, whatever its name says. */
const SIGNATURES = [
  ["1f8b", "gzip"],
  ["504b0304", "zip"],
  ["504b0506", "zip"],
  ["d0cf11e0", "xls"],
  ["5041523115", "parquet"],
] as const;

export interface Probe {
  readonly kind: (typeof SIGNATURES)[number][1] | "csv" | "json" | "jsonl";
  /** Its first bytes. */
  readonly start: Buffer;
  /** Those as text. */
  readonly head: string;
  readonly hash: string;
  readonly utf8: Utf8Check;
  /** Where the Ctrl-Z stands with which DOS and some exports end a text, if there is one. */
  readonly endMarkAt: number | undefined;
  /** Absent unless it is text. */
  readonly count: RecordCount | undefined;
}

function kindOf(start: Buffer, head: string, named: InputFormat | undefined): Probe["kind"] {
  const signed = SIGNATURES.find(([hex]) => start.toString("hex", 0, 8).startsWith(hex))?.[1];
  if (signed !== undefined) return signed;
  if (named === "parquet" || named === "json" || named === "jsonl") return named;
  return named !== "csv" && named !== "tsv" && /^\s*[[{]/.test(head) ? "json" : "csv";
}

export async function probe(
  { name, path }: { readonly name: string; readonly path: string },
  reading: FileReading,
  signal: AbortSignal | undefined,
): Promise<Probe> {
  const named = reading.format === undefined || reading.format === "zip" ? formatOfName(name) : reading.format;
  const begin = (chunk: Buffer): Pick<Probe, "kind" | "start" | "head"> & { counter?: RecordCounter } => {
    const start = chunk.subarray(0, Math.max(HEAD_BYTES, chunk.indexOf("\n") + 1));
    const head = start.toString().replace(/^\uFEFF/, "");
    const kind = kindOf(start, head, named);
    if (kind.startsWith("json")) return { kind, start, head, counter: new RecordCounter("", false) };
    if (kind !== "csv") return { kind, start, head: "" };
    const separator = reading.separator ?? likelySeparator(head);
    return { kind, start, head, counter: new RecordCounter(separator, reading.quote !== false) };
  };
  const [hash, utf8] = [newHash(), new Utf8Check()];
  let found: ReturnType<typeof begin> | undefined;
  let [size, endMarkAt]: [number, number | undefined] = [0, undefined];
  for await (const chunk of chunksOf(path, signal)) {
    found ??= begin(chunk);
    hash.update(chunk);
    if (found.counter === undefined) continue;
    size += chunk.length;
    endMarkAt = chunk.at(-1) === CTRL_Z ? size - 1 : undefined;
    utf8.see(chunk);
    found.counter.see(chunk);
  }
  const { counter, ...rest } = found ?? begin(Buffer.alloc(0));
  return { ...rest, hash: digestOf(hash), utf8, endMarkAt, count: counter?.finish() };
}
