import type { JSX } from "preact";
import { groupBy } from "../src/collections.ts";
import type { Overview } from "../src/server/api/shapes.ts";
import { formatLength } from "../src/time/duration.ts";
import { inPageWords, Notice } from "./parts.tsx";
import type { Polled } from "./poll.ts";

const ago = (ms: number): string => `${formatLength(Math.max(1000, ms))} ago`;

/** Why what is shown may be out of date, with its age. */
export function doubtsOf({ overview, error, isSilent, ageMs }: Polled): string[] {
  const fault =
    error?.message ?? (isSilent ? "The server does not answer. Is `daybook serve` stopped, or very busy?" : undefined);
  if (fault !== undefined) {
    const oldestMs =
      ageMs +
      1000 * Math.max(0, ...(overview?.pipelines ?? []).flatMap((each) => (each.problem ? each.ageSeconds : [])));
    return [overview === undefined ? fault : `${fault} What is shown is from ${ago(oldestMs)}.`];
  }
  const stopped = overview?.pipelines.filter(({ problem, stall }) => problem ?? stall) ?? [];
  return [
    ...groupBy(stopped, ({ problem, stall }) =>
      problem ? `cannot run: ${inPageWords(problem)}` : `may be stuck: ${stall}`,
    ),
  ].map(
    ([why, own]) =>
      `${own.map(({ name }) => `"${name}"`).join(", ")} ${why} What is shown is from ${ago(1000 * Math.max(...own.map(({ ageSeconds }) => ageSeconds)))}.`,
  );
}

function cautionsOf({ pipelines, loadError, publishError }: Overview): string[] {
  const paused = pipelines.filter((each) => each.paused).map(({ name }) => `"${name}"`);
  return [
    ...(loadError === null ? [] : [`The last edit does not load, so the version before it runs on. ${loadError}`]),
    ...(publishError === null ? [] : [`The published copy is out of date: ${publishError}`]),
    ...pipelines
      .filter(({ isWaiting, problem, stall }) => isWaiting && problem === null && stall === null)
      .map(
        ({ name, ageSeconds }) =>
          `"${name}" is busy with a long step, or waits for the warehouse. What is shown is from ${ago(1000 * ageSeconds)}.`,
      ),
    ...(paused.length === 0
      ? []
      : [
          `${paused.join(", ")} ${paused.length === 1 ? "is" : "are"} paused: nothing runs there but what you start, and its problems are not alerted.`,
        ]),
  ];
}

/** What holds for every view. */
export function Notices({ polled }: { polled: Polled }): JSX.Element {
  return (
    <div class="notices">
      <Notice>{doubtsOf(polled).join("\n")}</Notice>
      <Notice tone="warn">{polled.overview && cautionsOf(polled.overview).join("\n")}</Notice>
    </div>
  );
}
