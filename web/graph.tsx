import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Overview } from "../src/server/api/shapes.ts";
import type { Ask } from "./action.tsx";
import { JobList } from "./jobs.tsx";
import { boxOf, layOut, lineageOf, type Node, nodesOf, type Point } from "./lineage.ts";
import { inPageWords } from "./parts.tsx";
import { lookOf, ProblemList, problemsAmong } from "./problems.tsx";
import { hrefOf, type Route } from "./route.ts";

/** It opens no smaller than `readable`, even if not all of it then fits. */
const SCALE = { least: 0.05, readable: 0.75, most: 2 };

interface Camera extends Point {
  readonly scale: number;
}

function edgePath(points: readonly Point[]): string {
  const [first, ...rest] = points;
  const curves = rest.map(({ x, y }, at) => {
    const next = rest[at + 1];
    return next === undefined ? `L${x},${y}` : `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
  });
  return `M${first?.x},${first?.y} ${curves.join(" ")}`;
}

function Box({
  node,
  corner,
  isChosen,
  onFocus,
}: {
  node: Node;
  corner: Point;
  isChosen: boolean;
  onFocus: () => void;
}): JSX.Element {
  const { pipeline, step } = node;
  const { tone, sign, label } = lookOf(step);
  return (
    <a
      href={hrefOf({ view: "step", pipeline, step: step.name })}
      class={tone}
      aria-label={`${node.id}: ${label}`}
      aria-current={isChosen}
      onFocus={(event): void => void (event.currentTarget.matches(":focus-visible") && onFocus())}
    >
      <g transform={`translate(${corner.x} ${corner.y})`}>
        <title>
          {[`${node.id}: ${step.kind}, ${label}`, ...step.problems.map(({ reason }) => inPageWords(reason))].join("\n")}
        </title>
        <rect {...boxOf(node)} rx="7" />
        <text x="10" y="19" class="name">
          {step.name}
        </text>
        <text x="10" y="36">{`${sign} ${label} · ${pipeline}`}</text>
      </g>
    </a>
  );
}

/** Which step reads which. Drag to pan, and use the wheel or the buttons to zoom. */
export function Graph({
  nodes,
  chosen,
  isTall,
}: {
  nodes: readonly Node[];
  chosen?: string | undefined;
  isTall?: boolean;
}): JSX.Element {
  const shape = nodes.map(({ id, inputs }) => `${id} ${inputs}`).join();
  const laid = useMemo(() => layOut(nodes), [shape]);
  const svg = useRef<SVGSVGElement>(null);
  const dragged = useRef(0);
  const [camera, setCamera] = useState<Camera>({ x: 0, y: 0, scale: 1 });
  const frame = (): DOMRect => svg.current?.getBoundingClientRect() ?? new DOMRect();
  const centreOf = (node: Node | undefined): Point => {
    const corner = laid.corners.get(node?.id ?? "");
    return node && corner
      ? { x: corner.x + boxOf(node).width / 2, y: corner.y + boxOf(node).height / 2 }
      : { x: 0, y: 0 };
  };
  /** For the keyboard: the browser cannot scroll to a box that is out of view. */
  const reveal = (node: Node): void =>
    setCamera(({ x, y, scale }) => {
      const [centre, box] = [centreOf(node), boxOf(node)];
      const shift = (offset: number, middle: number, size: number, room: number): number =>
        Math.abs(offset + middle * scale - room / 2) <= (room - size * scale) / 2 ? offset : room / 2 - middle * scale;
      return {
        scale,
        x: shift(x, centre.x, box.width, frame().width),
        y: shift(y, centre.y, box.height, frame().height),
      };
    });
  const frameAll = (least: number): void => {
    const { width, height } = frame();
    const scale = Math.max(least, Math.min(1, width / laid.width, height / laid.height));
    const centre = centreOf(nodes.find(({ id }) => id === chosen) ?? nodes[0]);
    // What fits is centred. Otherwise the chosen step is, as far as the edges allow.
    const place = (room: number, size: number, middle: number): number =>
      size * scale <= room
        ? (room - size * scale) / 2
        : Math.min(0, Math.max(room - size * scale, room / 2 - middle * scale));
    setCamera({
      scale,
      x: place(width, laid.width, centre.x),
      y: place(height, laid.height, centre.y),
    });
  };
  useLayoutEffect(() => frameAll(SCALE.readable), [laid, chosen]);
  const zoom = (factor: number, about: Point = { x: frame().width / 2, y: frame().height / 2 }): void =>
    setCamera(({ x, y, scale: before }) => {
      const scale = Math.min(SCALE.most, Math.max(SCALE.least, before * factor));
      return { scale, x: about.x - ((about.x - x) * scale) / before, y: about.y - ((about.y - y) * scale) / before };
    });
  const onWheel = (event: WheelEvent): void => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), { x: event.clientX - frame().x, y: event.clientY - frame().y });
  };
  const onPointerMove = ({ buttons, movementX, movementY }: PointerEvent): void => {
    if (buttons !== 1) return;
    dragged.current += Math.abs(movementX) + Math.abs(movementY);
    setCamera(({ x, y, scale }) => ({ scale, x: x + movementX, y: y + movementY }));
  };
  // A drag that ends on a box is no click on it.
  const onClickCapture = (event: MouseEvent): void =>
    void (dragged.current > 4 && event.detail > 0 && event.preventDefault());
  return (
    <div class={isTall ? "graph tall" : "graph"}>
      <svg
        ref={svg}
        aria-label="Which step reads which"
        onWheel={onWheel}
        onPointerDown={(): number => (dragged.current = 0)}
        onPointerMove={onPointerMove}
        onClickCapture={onClickCapture}
        onDragStart={(event): void => event.preventDefault()}
      >
        <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto">
          <path d="M0,0 L8,4 L0,8" />
        </marker>
        <g transform={`translate(${camera.x} ${camera.y}) scale(${camera.scale})`}>
          {laid.edges.map(edgePath).map((path) => (
            <path key={path} d={path} marker-end="url(#arrow)" />
          ))}
          {nodes.map((node) => (
            <Box
              key={node.id}
              node={node}
              corner={laid.corners.get(node.id) ?? { x: 0, y: 0 }}
              isChosen={node.id === chosen}
              onFocus={(): void => reveal(node)}
            />
          ))}
        </g>
      </svg>
      <span class="buttons">
        <button type="button" aria-label="Zoom in" onClick={(): void => zoom(1.4)}>
          +
        </button>
        <button type="button" aria-label="Zoom out" onClick={(): void => zoom(1 / 1.4)}>
          −
        </button>
        <button type="button" onClick={(): void => frameAll(SCALE.least)}>
          Fit
        </button>
      </span>
    </div>
  );
}

/** All the pipelines' steps, or one step's inputs and readers. */
export function GraphPage({
  overview: { pipelines, jobs },
  route,
  ask,
}: {
  overview: Overview;
  route: Route;
  ask: Ask;
}): JSX.Element {
  const nodes = nodesOf(pipelines);
  const chosen = nodes.find(({ id }) => id === `${route.pipeline}.${route.step}`);
  const shown = chosen ? lineageOf(nodes, chosen.id, nodes.length) : nodes;
  const problems = problemsAmong(shown);
  const choose = (id: string): void => {
    const node = nodes.find((each) => each.id === id);
    location.hash = hrefOf({ view: "graph", pipeline: node?.pipeline, step: node?.step.name });
  };
  return (
    <main class="wide">
      <header>
        <h1>Graph</h1>
        <select
          aria-label="Show"
          value={chosen?.id ?? ""}
          onChange={(event): void => choose(event.currentTarget.value)}
        >
          <option value="">All {nodes.length} steps</option>
          {nodes.map(({ id }) => (
            <option key={id} value={id}>
              {id}
            </option>
          ))}
        </select>
        {chosen && <span class="quiet">with all that it reads, and all that reads it</span>}
      </header>
      <JobList jobs={jobs} pipelines={pipelines} />
      <section class="card">
        <Graph nodes={shown} chosen={chosen?.id} isTall />
      </section>
      {problems.length > 0 && (
        <section class="card">
          <h2>Problems</h2>
          <ProblemList problems={problems} base={{ view: "step" }} ask={ask} />
        </section>
      )}
    </main>
  );
}
