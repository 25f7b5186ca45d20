import type { ComponentChildren, JSX } from "preact";
import { sum } from "../src/collections.ts";
import type { PipelineSummary, RowsByDay, StepDetail } from "../src/server/api/shapes.ts";
import { useApi } from "./api.ts";
import { count, Name, Pending, secondsText } from "./parts.tsx";
import { useTimes } from "./times.ts";

const [WIDTH, HEIGHT] = [600, 100];
const WIDEST_BAR = 48;

interface Bar {
  readonly label: string;
  readonly title: string;
  /** From the bottom up: each part's class, and its size. */
  readonly parts: readonly (readonly [string, number])[];
}

interface PlotProps {
  readonly title: ComponentChildren;
  readonly label: string;
  readonly caption: ComponentChildren;
  readonly bars: readonly Bar[];
  /** The tallest bar's size, in words. */
  readonly scale: (most: number) => string;
  readonly empty: string;
}

/** Stacked bars, spread over the whole axis, so that the labels at its ends are those of the first and the last. */
function Plot({ title, label, caption, bars, scale, empty }: PlotProps): JSX.Element {
  const most = Math.max(0, ...bars.map(({ parts }) => sum(parts, ([, size]) => size)));
  const width = Math.min(WIDEST_BAR, (0.78 * WIDTH) / bars.length);
  const heightOf = (size: number): number => (size === 0 ? 0 : Math.max(1.5, (HEIGHT * size) / most));
  const xOf = (at: number): number => (bars.length === 1 ? 0 : (at * (WIDTH - width)) / (bars.length - 1));
  return (
    <figure class="card">
      <figcaption>
        <h2>{title}</h2>
        <span class="quiet">{caption}</span>
      </figcaption>
      <svg class="chart" viewBox={`0 0 ${WIDTH} ${HEIGHT}`} preserveAspectRatio="none" role="img" aria-label={label}>
        {bars.map(({ title: text, parts }, at) => (
          <g key={`${bars.length - at}`}>
            <title>{text}</title>
            {parts.map(([kind, size], level) => (
              <rect
                key={kind}
                class={kind}
                x={xOf(at)}
                width={width}
                height={heightOf(size)}
                y={HEIGHT - sum(parts.slice(0, level + 1), ([, each]) => heightOf(each))}
              />
            ))}
          </g>
        ))}
      </svg>
      <p class="axis quiet">
        <span>{bars[0]?.label ?? empty}</span>
        <span>{bars.length > 0 && `up to ${scale(most)}`}</span>
        <span>{bars.length > 1 && bars.at(-1)?.label}</span>
      </p>
    </figure>
  );
}

function Key({ kind, children }: { kind: string; children: string }): JSX.Element {
  return (
    <span class="keyed">
      <i class={`key ${kind}`} /> {children}{" "}
    </span>
  );
}

type Day = RowsByDay["days"][number];

/** A step's rows for each day of a year: loaded and not, or for a keyed table added, changed and deleted. */
export function Chart({
  pipeline,
  step,
  year,
}: {
  pipeline: PipelineSummary;
  step: string;
  year: string;
}): JSX.Element {
  const { data, error } = useApi<RowsByDay>(
    `pipelines/${pipeline.name}/steps/${step}/rows?from=${year}-01-01&to=${year}-12-31`,
    pipeline.revision,
  );
  if (data === undefined || error !== undefined)
    return (
      <figure class="card">
        <Pending error={error} />
      </figure>
    );
  const { days, tableRows } = data;
  const partsOf = (day: Day): [string, number][] => {
    const { added, changed = 0, deleted = 0, loaded, rejected, erased, lost } = day;
    if (added !== undefined) return Object.entries({ added, changed, deleted, lost });
    return Object.entries({
      [tableRows === null ? "written" : "loaded"]: loaded,
      rejected,
      erased,
      lost,
    });
  };
  const isTold = ([kind, size]: readonly [string, number], at: number): boolean =>
    at === 0 || size > 0 || kind === "changed" || kind === "deleted";
  const bars = days.map((day) => {
    const parts = partsOf(day);
    return {
      label: day.day,
      parts,
      title: `${day.day}: ${parts
        .filter(isTold)
        .map(([kind, size]) => `${count(size)} ${kind}`)
        .join(", ")}`,
    };
  });
  const totals = (bars[0]?.parts ?? []).map(
    ([kind], at) => [kind, sum(bars, ({ parts }) => parts[at]?.[1] ?? 0)] as const,
  );
  return (
    <Plot
      title={
        <>
          Rows of <Name>{step}</Name>
        </>
      }
      label={`Rows of ${step} for each day of ${year}`}
      caption={
        <>
          {tableRows !== null && <b>{count(tableRows, "row")} in the table. </b>}
          In {year}:{" "}
          {totals.filter(isTold).map(([kind, size]) => (
            <Key key={kind} kind={kind}>{`${count(size)} ${kind}`}</Key>
          ))}
        </>
      }
      bars={bars}
      scale={(most): string => `${count(most, "row")} a day`}
      empty="No interval is due."
    />
  );
}

/** For a step with no intervals: its rows after each write, and how many of them were redone. A sync's are what it sent. */
export function Writes({ writes, isSync }: { writes: StepDetail["writes"]; isSync: boolean }): JSX.Element {
  const times = useTimes();
  const describe = ({ rows, redone, due }: StepDetail["writes"][number]): string =>
    isSync ? `sent ${due}` : `${count(rows, "row")}, ${redone >= rows ? "all" : count(redone)} redone`;
  const last = writes.at(-1);
  return (
    <Plot
      title={isSync ? "Rows sent" : "Rows"}
      label="The rows of each write"
      caption={
        last && (
          <>
            <b>Last write: {describe(last)}. </b>
            {!isSync && <Key kind="redone">redone</Key>}
            {!isSync && <Key kind="kept">left as they were</Key>}
          </>
        )
      }
      bars={writes.map((write) => ({
        label: times.clock(write.at),
        title: `${times.clock(write.at)}: ${describe(write)}`,
        parts: Object.entries({
          kept: Math.max(0, write.rows - write.redone),
          redone: Math.min(write.rows, write.redone),
        }),
      }))}
      scale={(most): string => count(most, "row")}
      empty="No write is logged."
    />
  );
}

/** How long each of a step's latest commits took. */
export function Durations({ runs }: { runs: StepDetail["runs"] }): JSX.Element {
  const times = useTimes();
  // The intervals of a grouped commit each carry the time of the whole group.
  const commits = new Map(runs.map((run) => [`${run.at.slice(0, 19)} ${run.state} ${run.seconds.toFixed(1)}`, run]));
  return (
    <Plot
      title="Time taken"
      label="The time that each run took"
      caption="its latest runs"
      bars={[...commits.values()].map(({ at, state, seconds }) => ({
        label: times.clock(at),
        title: `${times.clock(at)}: ${state} in ${secondsText(seconds)}`,
        parts: [[`run ${state}`, Math.max(0.001, seconds)]],
      }))}
      scale={secondsText}
      empty="No run is logged."
    />
  );
}
