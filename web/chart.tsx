import type { JSX } from "preact";
import { sum } from "../src/collections.ts";
import type { PipelineSummary, RowsByDay } from "../src/server/api/shapes.ts";
import { useApi } from "./api.ts";
import { count } from "./parts.tsx";

const [WIDTH, HEIGHT] = [600, 100];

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
        <h2>Arrived and loaded: {step}</h2>
        <span class="quiet">
          <i class="key arrived" /> {total("arrived")} arrived <i class="key loaded" /> {total("loaded")} loaded{" "}
          <i class="key rejected" /> {total("rejected")} rejected
        </span>
      </figcaption>
      <svg
        class="chart"
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Rows of ${step} for each day of ${year}`}
      >
        {days.map(({ day, arrived, loaded, rejected }, at) => (
          <g key={day}>
            <title>{`${day}: ${count(arrived)} arrived, ${count(loaded)} loaded, ${count(rejected)} rejected`}</title>
            {bar(at, arrived, "arrived")}
            {bar(at, loaded + rejected, "rejected")}
            {bar(at, loaded, "loaded")}
          </g>
        ))}
      </svg>
      <p class="axis quiet">
        <span>{error?.message ?? days[0]?.day ?? "Nothing has arrived."}</span>
        <span>{days.length > 0 && `up to ${count(most, "row")} a day`}</span>
        <span>{days.at(-1)?.day}</span>
      </p>
    </figure>
  );
}
