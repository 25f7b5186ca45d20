import type { JSX } from "preact";
import type { StepSummary } from "../src/server/api/shapes.ts";
import { SIGNS } from "./parts.tsx";

const BOX = { width: 132, height: 44, gapX: 30, gapY: 14 };
const URGENT = ["failed", "missing", "blocked", "running", "stale", "waiting", "pending", "outdated"] as const;

/** The steps, each to the right of those that it reads. They come in that order. */
export function Graph({ steps }: { steps: readonly StepSummary[] }): JSX.Element {
  const places = new Map<string, { column: number; x: number; y: number }>();
  const heights: number[] = [];
  const own = steps.map(({ name }) => name);
  const others = [...new Set(steps.flatMap(({ reads }) => reads))].filter((name) => !own.includes(name));
  for (const { name, reads } of [...others.map((other) => ({ name: other, reads: [] })), ...steps]) {
    const column = Math.max(-1, ...reads.map((read) => places.get(read)?.column ?? 0)) + 1;
    const row = heights[column] ?? 0;
    heights[column] = row + 1;
    places.set(name, { column, x: 1 + column * (BOX.width + BOX.gapX), y: 1 + row * (BOX.height + BOX.gapY) });
  }
  const at = (name: string): { x: number; y: number } => places.get(name) ?? { x: 0, y: 0 };
  const edge = (from: string, to: string): string => {
    const [x1, y1, x2, y2] = [at(from).x + BOX.width, at(from).y + BOX.height / 2, at(to).x, at(to).y + BOX.height / 2];
    return `M${x1},${y1} C${x1 + 20},${y1} ${x2 - 20},${y2} ${x2},${y2} m-6,-4 l6,4 l-6,4`;
  };
  const box = (name: string, look: string, caption: string): JSX.Element => (
    <g key={name} class={look} transform={`translate(${at(name).x} ${at(name).y})`}>
      <title>{`${name}: ${caption}`}</title>
      <rect width={BOX.width} height={BOX.height} rx="7" />
      <text x="10" y="19" class="name">
        {name.length > 15 ? `${name.slice(0, 14)}…` : name}
      </text>
      <text x="10" y="35">
        {caption}
      </text>
    </g>
  );
  const [width, height] = [
    heights.length * (BOX.width + BOX.gapX) - BOX.gapX + 2,
    Math.max(...heights) * (BOX.height + BOX.gapY) - BOX.gapY + 2,
  ];
  return (
    <figure class="card">
      <figcaption>
        <h2>Steps</h2>
      </figcaption>
      <svg
        class="graph"
        viewBox={`0 0 ${width} ${height}`}
        width={width}
        role="img"
        aria-label="Which step reads which"
      >
        {steps.flatMap(({ name, reads }) => reads.map((read) => <path key={`${read} ${name}`} d={edge(read, name)} />))}
        {others.map((name) => box(name, "skipped", "another pipeline"))}
        {steps.map(({ name, kind, states }) => {
          const state = URGENT.find((each) => states[each]) ?? "done";
          return box(name, state, `${SIGNS[state]} ${state}, ${kind}`);
        })}
      </svg>
    </figure>
  );
}
