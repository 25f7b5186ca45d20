import { lookUpFor, withAncestors } from "../../project/graph.ts";
import { hasTable, type Pipeline, type Step } from "../../project/step.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { Relations, sqlOf } from "../../tables/select/relations.ts";
import { TableStore } from "../../tables/store.ts";
import { shortHash } from "../../text.ts";
import { ALL_TIME } from "../../time/interval.ts";

/** The first pipeline, then the others and those that they read, with only the steps that write tables. `inOneSchema` drops their own schemas. */
export function tablesOnly(given: readonly [Pipeline, ...Pipeline[]], inOneSchema: boolean): [Pipeline, ...Pipeline[]] {
  const [pipeline] = given;
  const needed = withAncestors(
    pipeline,
    given.flatMap(({ steps }) => [...steps.values()]),
  );
  const kept = [...pipeline.graph.values()].filter((step) => needed.has(step) && hasTable(step));
  const storedNameOf = ({ id }: Step): string | undefined =>
    id.pipeline === pipeline.name ? undefined : `_${shortHash(id.pipeline).slice(0, 5)}_${id.name}`;
  const pruned = kept.map(
    (step): Step => ({
      ...step,
      ...(inOneSchema && { schema: undefined, storedAs: storedNameOf(step) }),
      reads: step.reads.filter((read) => kept.some(({ id }) => id === read.from)),
    }),
  );
  const graph = new Map(pruned.map((step) => [step.id, step]));
  const part = (name: string): Pipeline => {
    const own = pruned.filter(({ id }) => id.pipeline === name);
    return {
      ...(given.find((each) => each.name === name) ?? { ...pipeline, lookUp: lookUpFor(pipeline.lookUp, name) }),
      ...own[0]?.pipeline,
      graph,
      steps: new Map(own.map((step) => [step.name, step])),
    };
  };
  const others = new Set(pruned.map(({ id }) => id.pipeline).filter((name) => name !== pipeline.name));
  return [part(pipeline.name), ...[...others].map(part)];
}

/** A view names the tables that it reads, and in scratch they may be elsewhere. So it is made again, if it has been made. */
export function remakeView(deployment: Deployment, step: Step): Promise<void> {
  return transact(deployment, async (transaction, connection) => {
    if (transaction.record(step.id)?.select === undefined) return;
    const relations = new Relations(connection, transaction, { pipeline: deployment.pipeline, step, id: step.id });
    await new TableStore(connection, transaction).putView(step.id, relations.render(sqlOf(step), ALL_TIME));
  });
}
