// A write passes the causes at its root on to the entries that it makes stale, so each later write knows where it began.

import { groupBy, sum } from "../collections.ts";
import { MAX_ROOTS, type Mark } from "./causes.ts";
import type { RootCause } from "./records.ts";
import type { Transaction } from "./transaction.ts";

/** Those that are first are kept. */
export function mergeRoots(roots: readonly RootCause[]): RootCause[] {
  const same = groupBy(roots, ({ pipeline, step, startMs, kind, file }) =>
    [pipeline, step, startMs, kind, file].join(),
  );
  return [...same.values()].slice(0, MAX_ROOTS).map(([first]) => first as RootCause);
}

/** `rootsOf` gives the roots of a write's interval, by its start. A mark that names none of those has `all`. */
export function passOnRoots(
  transaction: Transaction,
  marks: readonly Mark[],
  all: readonly RootCause[],
  rootsOf: (startMs: number) => readonly RootCause[] | undefined = (): undefined => undefined,
): void {
  for (const { id, startMs, causes } of marks) {
    const entry = transaction.entry(id, startMs);
    if (entry === undefined || (entry.roots?.length ?? 0) >= MAX_ROOTS) continue;
    const own = [...groupBy(causes, (cause) => cause.startMs)].flatMap(([at, same]) => {
      const roots = rootsOf(at) ?? [];
      const isLate = roots.length === 1 && same.every(({ kind }) => kind === "late");
      return roots.map(
        (root): RootCause =>
          isLate && ["file", "extract"].includes(root.kind)
            ? { ...root, kind: "late", rows: sum(same, ({ added }) => added) }
            : root,
      );
    });
    transaction.put(id, { ...entry, roots: mergeRoots([...(entry.roots ?? []), ...(own.length === 0 ? all : own)]) });
  }
}
