import { foreseeingRenames } from "../engine/prepare/renames.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { present } from "../errors.ts";
import { definitionsInUse } from "../plan/edits.ts";
import { isForwardOnly } from "../plan/own-state.ts";
import { lookUpFor, stepWithId, withAncestors } from "../project/graph.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { Binder, type Binding } from "../proof/bind.ts";
import { refuseErrors } from "../proof/lint/lint.ts";
import type { Workspace } from "./workspace.ts";

/** Binds every step of the workspace, and those that they read. `earlier` picks the steps whose stored definitions are bound too. */
export async function bindAll(
  { deployments, warehouse }: Workspace,
  earlier: (step: Step) => boolean,
  explains: boolean = false,
): Promise<Binding & { edited: Set<Step> }> {
  const snapshots: LiveSnapshot[] = [];
  for (const deployment of deployments) snapshots.push(new LiveSnapshot(await foreseeingRenames(deployment)));
  for (const snapshot of snapshots) await snapshot.refresh();
  return warehouse.use({ write: false }, async (connection) => {
    const binder = new Binder(connection, explains);
    const edited = new Set<Step>();
    for (const step of snapshots[0]?.pipeline.graph.values() ?? []) {
      const snapshot =
        snapshots.find(({ pipeline }) => pipeline.name === step.id.pipeline) ??
        snapshots.find(({ ledger }) => ledger.records.has(step.id)) ??
        snapshots[0];
      const { pipeline, ledger } = present(snapshot, "a pipeline");
      const own = pipeline.name === step.id.pipeline;
      await binder.bind(own ? pipeline : viewFrom(pipeline, step), ledger, step);
      const others = definitionsInUse(ledger, step.id).filter((definition) => definition !== step.definition);
      if (others.length > 0) edited.add(step);
      for (const [definition, each] of (own &&
        others.length > 0 &&
        earlier(step) &&
        (await snapshot?.earlierOf(step))) ||
        [])
        if (others.includes(definition) && !(each instanceof Error)) await binder.bind(pipeline, ledger, each);
    }
    return { unbound: binder.unbound, unchecked: binder.unchecked, notes: binder.notes, inputs: binder.inputs, edited };
  });
}

/** The graph as a step of another pipeline names it. */
export function viewFrom(pipeline: Pipeline, { id }: Step): Pipeline {
  return {
    ...pipeline,
    lookUp: lookUpFor(pipeline.lookUp, id.pipeline),
  };
}

/**
 * Refuses edits that would leave SQL unbound, before anything is written. A step that stays as it was built, being forward-only
 * or not among `asked`, must bind by its stored definitions too.
 */
export async function refuseUnbound(workspace: Workspace, asked: readonly string[] | undefined): Promise<void> {
  const stays = (step: Step): boolean => isForwardOnly(step) || asked?.includes(step.name) === false;
  const { unbound, edited } = await bindAll(workspace, stays);
  const [pipeline] = workspace.pipelines;
  const follows = (step: Step): boolean =>
    [...withAncestors(pipeline, [stepWithId(pipeline, step.id)])].some(
      (each) => edited.has(each) && (asked?.includes(each.name) ?? true),
    );
  refuseErrors(unbound.flatMap(({ step, finding }) => (follows(step) ? finding : [])));
}
