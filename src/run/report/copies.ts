import { groupBy } from "../../collections.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Step } from "../../project/step.ts";
import { awaitsFiles } from "../../project/step.ts";
import { listSome, plural } from "../../text.ts";

/** Names loaded files that have the same bytes, until the step says what is to be done with those. */
export function describeCopies(ledger: Ledger, step: Step): string[] {
  if (!awaitsFiles(step) || step.copies !== undefined) return [];
  const { stretches, loose } = ledger.entriesOf(step.id);
  const packed = stretches.filter(({ record }) => step.byArrival || (record.files?.most ?? 0) > 1);
  const byInterval = [...packed.flatMap((stretch) => stretch.entries()), ...loose.values()].map(
    (entry) => entry.built?.files ?? [],
  );
  const twins = (step.byArrival ? [byInterval.flat()] : byInterval.filter((files) => files.length > 1)).flatMap(
    (files) =>
      [
        ...groupBy(
          files.filter(({ isEmpty, isCopy }) => !isEmpty && !isCopy),
          ({ hash }) => hash,
        ).values(),
      ].filter((same) => same.length > 1),
  );
  const [first] = twins;
  if (first === undefined) return [];
  const more = twins.length > 1 ? `, as do ${plural(twins.length - 1, "more set")} of files` : "";
  return [
    `"${step.name}" has loaded ${listSome(
      first.map(({ name }) => name),
      3,
    )}, which hold the same bytes${more}. Set \`copies: "once"\` to load such files once, or "all" if each counts.`,
  ];
}
