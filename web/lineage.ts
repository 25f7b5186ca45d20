import { type Edge, Graph, layout } from "@dagrejs/dagre";
import type { PipelineSummary, StepSummary } from "../src/server/api/shapes.ts";

/** A box is as wide as its texts, in a typeface whose letters all have one width. */
export function boxOf({ step, pipeline }: Node): { width: number; height: number } {
  return { width: Math.ceil(20 + Math.max(7.9 * step.name.length, 6.7 * (pipeline.length + 19))), height: 46 };
}

/** A step among those of all pipelines. */
export interface Node {
  /** `pipeline.step`. */
  readonly id: string;
  readonly pipeline: string;
  readonly step: StepSummary;
  /** The ids of the steps that it reads. */
  readonly inputs: readonly string[];
}

export function nodesOf(pipelines: readonly PipelineSummary[]): Node[] {
  return pipelines.flatMap(({ name, steps }) =>
    steps.map((step) => ({
      id: `${name}.${step.name}`,
      pipeline: name,
      step,
      inputs: step.reads.map((read) => (read.includes(".") ? read : `${name}.${read}`)),
    })),
  );
}

/** One step, with all that it reads and all that reads it, to some depth. */
export function lineageOf(nodes: readonly Node[], id: string, depth: number): Node[] {
  const reach = (next: (from: ReadonlySet<string>) => string[]): string[] => {
    let found = new Set([id]);
    for (let size = 0, left = depth; left > 0 && found.size > size; left--)
      [size, found] = [found.size, new Set([...found, ...next(found)])];
    return [...found];
  };
  const ids = new Set([
    ...reach((from) => nodes.flatMap((node) => (from.has(node.id) ? node.inputs : []))),
    ...reach((from) => nodes.flatMap((node) => (node.inputs.some((input) => from.has(input)) ? node.id : []))),
  ]);
  return nodes.filter((node) => ids.has(node.id));
}

export interface Layout {
  readonly width: number;
  readonly height: number;
  /** Each box's top left corner. */
  readonly corners: ReadonlyMap<string, Point>;
  readonly edges: readonly (readonly Point[])[];
}

export interface Point {
  readonly x: number;
  readonly y: number;
}

export function layOut(nodes: readonly Node[]): Layout {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: 14, ranksep: 44, marginx: 12, marginy: 12 });
  for (const node of nodes) graph.setNode(node.id, boxOf(node));
  for (const { id, inputs } of nodes)
    for (const input of inputs) if (graph.hasNode(input)) graph.setEdge(input, id, {});
  layout(graph);
  const cornerOf = ({ x, y, width, height }: Point & ReturnType<typeof boxOf>): Point => ({
    x: x - width / 2,
    y: y - height / 2,
  });
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    corners: new Map(nodes.map(({ id }) => [id, cornerOf(graph.node(id))])),
    edges: graph.edges().map((edge: Edge) => graph.edge(edge).points),
  };
}
