import { DaybookError, present, refusal, withinAsync } from "../errors.ts";
import type { StepId } from "../ledger/step-id.ts";
import { suggest } from "../text.ts";
import type { PipelineDraft } from "./compile.ts";
import { compileEarlier, linkStep, type StepDraft } from "./compile-step.ts";
import { withDumpReads } from "./dump-sources.ts";
import { refuseShrinking } from "./lifecycle.ts";
import { inDependencyOrder } from "./order.ts";
import type { Pipeline, Step, StepLookUp } from "./step.ts";
import { allNamedTables, isWrittenBy, withDirectRead } from "./table-names.ts";

/** The pipelines of one file, by name. Each is drafted when it is first needed, so that a fault in an unrelated one stops nothing. */
export type Drafts = ReadonlyMap<string, () => PipelineDraft>;

/** Links pipelines into one graph: those that are asked for, and all that they read. */
export class Linker {
  private readonly drafts: Drafts;
  private readonly linked = new Set<PipelineDraft>();
  private steps = new Map<StepId, Step>();

  constructor(drafts: Drafts) {
    this.drafts = drafts;
  }

  /** `steps` are some that the first must have, by the names that its templates would give. */
  async link(names: readonly string[], steps: readonly string[] = []): Promise<Pipeline[]> {
    const chosen = names.map((name) => present(this.drafts.get(name), "a pipeline")());
    for (const draft of chosen) this.linked.add(draft);
    for (const name of steps) this.lookUpIn(present(chosen[0], "a pipeline"))(name, "The test");
    // More are found as steps name others.
    for (let next = this.unlinked(); next.length > 0; next = this.unlinked()) {
      // All at once, so that their SQL is parsed together. The first fault in the author's order is the one to tell of.
      const links = next.map(([pipeline, draft]) =>
        withinAsync(`Pipeline "${pipeline.name}", step "${draft.name}"`, () =>
          linkStep(draft, this.lookUpIn(pipeline), pipeline.toolkit),
        ),
      );
      await Promise.allSettled(links);
      for (const link of links) {
        const step = await link;
        this.steps.set(step.id, step);
        for (const [owner] of this.ownersOfNamedTables(step)) this.linked.add(owner);
        for (const reader of step.expire === undefined ? [] : this.pipelinesNaming(step)) this.linked.add(reader);
      }
    }
    for (const step of this.steps.values()) this.steps.set(step.id, this.withDirectReads(step));
    this.steps = inDependencyOrder(this.steps);
    for (const step of this.steps.values()) this.steps.set(step.id, withDumpReads(this.steps, step));
    refuseShrinking(this.steps);
    return chosen.map((draft) => this.pipelineOf(draft));
  }

  private unlinked(): [PipelineDraft, StepDraft][] {
    return [...this.linked].flatMap((pipeline) =>
      [...pipeline.steps.values()].flatMap((draft): [PipelineDraft, StepDraft][] =>
        this.steps.has(draft.id) ? [] : [[pipeline, draft]],
      ),
    );
  }

  private pipelineOf(draft: PipelineDraft): Pipeline {
    const { toolkit, stepNamed: _, ...settings } = draft;
    const graph = this.steps;
    const lookUp: StepLookUp = (name, where) => {
      const found = this.lookUpIn(draft)(name, where);
      if (graph.has(found.id)) return found;
      throw refusal("unknown_step", `${where} names "${name}", which this pipeline does not read.`);
    };
    return {
      ...settings,
      graph,
      lookUp,
      steps: new Map(
        [...graph.values()].filter(({ id }) => id.pipeline === draft.name).map((step) => [step.name, step]),
      ),
      recompile: async (step, definition, source): Promise<Step> =>
        withDumpReads(graph, this.withDirectReads(await compileEarlier(step, definition, source, lookUp, toolkit))),
    };
  }

  private lookUpIn(own: PipelineDraft): StepLookUp {
    return (name, where): StepDraft => {
      const dot = name.lastIndexOf(".");
      const pipeline = dot < 0 ? own : this.drafts.get(name.slice(0, dot))?.();
      const step = pipeline?.stepNamed(name.slice(dot + 1));
      if (pipeline !== undefined && step !== undefined) {
        this.linked.add(pipeline);
        return step;
      }
      const known =
        dot < 0
          ? Object.keys(own.spec.steps)
          : this.soundDrafts().flatMap((each) => Object.keys(each.spec.steps).map((other) => `${each.name}.${other}`));
      throw refusal("unknown_step", `${where} names "${name}", which is not a step.`, suggest(name, known));
    };
  }

  private soundDrafts(): PipelineDraft[] {
    return [...this.drafts.values()].flatMap((draft) => {
      try {
        return draft();
      } catch (error) {
        if (error instanceof DaybookError) return [];
        throw error;
      }
    });
  }

  /** An expiry must know of readers that the command leaves out, even if they have never run. */
  private pipelinesNaming({ id }: Step): PipelineDraft[] {
    const names = ({ templates, options }: StepDraft): boolean =>
      [templates.sql?.source, templates.items?.source, ...(options.dependsOn ?? [])].some((text) =>
        text?.includes(`${id.pipeline}.${id.name}`),
      );
    return this.soundDrafts().filter(({ steps }) => [...steps.values()].some(names));
  }

  /** The steps whose tables the SQL names itself. Where two pipelines would write the same table, its own counts. */
  private ownersOfNamedTables(step: Step): [PipelineDraft, StepId][] {
    return allNamedTables(step).flatMap((table) => {
      const owners = this.soundDrafts().flatMap((pipeline) =>
        [...pipeline.steps.values()]
          .filter((each) => isWrittenBy(table, each))
          .map(({ id }): [PipelineDraft, StepId] => [pipeline, id]),
      );
      const own = owners.filter(([{ name }]) => name === step.id.pipeline);
      return own.length > 0 ? own : owners;
    });
  }

  private withDirectReads(step: Step): Step {
    const upstreams = this.ownersOfNamedTables(step).flatMap(([, id]) => this.steps.get(id) ?? []);
    return upstreams.reduce((reader, upstream) => withDirectRead(this.steps, reader, upstream), step);
  }
}
