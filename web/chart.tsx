import type { ComponentChildren, JSX } from "preact";
import { sum } from "../src/collections.ts";
import type { PipelineSummary, RowsByDay, StepDetail } from "../src/server/api/shapes.ts";
import { useApi } from "./api.ts";
import { clockTime, count, secondsText } from "./parts.tsx";

const [WIDTH, HEIGHT] = [600, 100];

function Plot({ label, children }: { label: string; children: ComponentChildren }): JSX.Element {
  return (
    <svg class="chart" viewBox={`0 0 ${WIDTH} ${HEIGHT}`} preserveAspectRatio="none" role="img" aria-label={label}>
      {children}
    </svg>
  );
}

/** A source's rows for each day of a year. What arrived shows only where it is more than what loaded. */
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
  const days = data?.days ?? [];
  const most = Math.max(1, ...days.map(({ arrived, loaded }) => Math.max(arrived, loaded)));
  const slot = WIDTH / Math.max(14, days.length);
  const bar = (at: number, rows: number, kind: string): JSX.Element => (
    <rect
      class={kind}
      x={at * slot}
      width={slot * 0.78}
      y={HEIGHT * (1 - rows / most)}
      height={(HEIGHT * rows) / most}
    />
  );
  const total = (name: "arrived" | "loaded" | "rejected"): string => count(sum(days, (day) => day[name]));
  return (
    <figure class="card">
      <figcaption>
        <h2>Rows of {step}</h2>
        <span class="quiet">
          <i class="key arrived" /> {total("arrived")} arrived <i class="key loaded" /> {total("loaded")} loaded{" "}
          <i class="key rejected" /> {total("rejected")} rejected
        </span>
      </figcaption>
      <Plot label={`Rows of ${step} for each day of ${year}`}>
        {days.map(({ day, arrived, loaded, rejected }, at) => (
          <g key={day}>
            <title>{`${day}: ${count(arrived)} arrived, ${count(loaded)} loaded, ${count(rejected)} rejected`}</title>
            {bar(at, arrived, "arrived")}
            {bar(at, loaded + rejected, "rejected")}
            {bar(at, loaded, "loaded")}
          </g>
        ))}
      </Plot>
      <p class="axis quiet">
        <span>{error?.message ?? days[0]?.day ?? "Nothing has arrived."}</span>
        <span>{days.length > 0 && `up to ${count(most, "row")} a day`}</span>
        <span>{days.at(-1)?.day}</span>
      </p>
    </figure>
  );
}

/** How long each of a step's latest commits took. */
export function Durations({ runs }: { runs: StepDetail["runs"] }): JSX.Element {
  // The intervals of a grouped commit each carry the time of the whole group.
  const commits = [
    ...new Map(runs.map((run) => [`${run.at.slice(0, 19)} ${run.state} ${run.seconds.toFixed(1)}`, run])),
  ];
  const most = Math.max(0.001, ...runs.map(({ seconds }) => seconds));
  const slot = WIDTH / Math.max(14, commits.length);
  return (
    <figure class="card">
      <figcaption>
        <h2>Time taken</h2>
        <span class="quiet">its latest runs</span>
      </figcaption>
      <Plot label="The time that each run took">
        {commits.map(([key, { at, state, seconds }], place) => {
          const height = Math.max(2, (HEIGHT * seconds) / most);
          return (
            <rect
              key={key}
              class={`run ${state}`}
              x={place * slot}
              width={slot * 0.78}
              y={HEIGHT - height}
              height={height}
            >
              <title>{`${clockTime(at)}: ${state} in ${secondsText(seconds)}`}</title>
            </rect>
          );
        })}
      </Plot>
      <p class="axis quiet">
        <span>{runs[0] === undefined ? "No run is logged." : clockTime(runs[0].at)}</span>
        <span>{runs.length > 0 && `up to ${secondsText(most)}`}</span>
      </p>
    </figure>
  );
}
