// Which steps have tables of their own in an environment, and which it borrows from its base.

import { checksMetBy, unmetChecks } from "../engine/checks/new-checks.ts";
import { refusal } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { holdsWork } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { awaitsRebuild, definitionsInUse, historyOf, shapeOf } from "../plan/edits.ts";
import { lookUpFor } from "../project/graph.ts";
import { checksOfScope, hasTable, type Pipeline, type Step } from "../project/step.ts";
import { isWrittenBy, tableInPlace } from "../project/table-names.ts";
import { upstreamOf } from "../reads/registry.ts";
import { asksOtherwise } from "../sources/asking.ts";

export type Pipelines = readonly [Pipeline, ...Pipeline[]];

/** Whether the ledger goes by another definition: it has not seen this one, or has built by a later one since. */
export function isRedefined({ id, definition }: Step, ledger: Ledger): boolean {
  const seen = Object.keys(ledger.record(id)?.subscriptions ?? {});
  const inUse = definitionsInUse(ledger, id);
  if (!inUse.includes(definition)) return seen.at(-1) !== definition;
  if (inUse.length < 2) return !seen.includes(definition);
  const built = ledger.entriesOf(id).values().filter(holdsWork);
  return built.sort((a, b) => b.startMs - a.startMs)[0]?.built?.definition !== definition;
}

/** Whether an earlier `start`, another `history`, or a later `end` than one that was reached, gives it intervals that the ledger would never load. */
export function gainsIntervals(step: Step, ledger: Ledger): boolean {
  const { id, grid } = step;
  const { startMs, limitMs, history } = ledger.record(id)?.span ?? {};
  if (startMs === undefined) return false;
  if (grid.at(0).startMs < startMs || (step.hasHistory && historyOf(step) !== history)) return true;
  if (limitMs === undefined || grid.limitMs <= limitMs) return false;
  return holdsWork(ledger.entry(id, grid.at(Math.max(0, grid.indexOf(limitMs - 1))).startMs));
}

export function hasNewCheck(step: Step, ledger: Ledger): boolean {
  const { checked, tableChecks } = ledger.record(step.id) ?? {};
  return (
    unmetChecks(ledger, step.id, step).length > 0 ||
    checksMetBy(ledger, step.id, step).some((version) => checked?.includes(version) === false) ||
    checksOfScope(step, "table").some(({ version }) => !tableChecks?.includes(version))
  );
}

/** Whether the base's table cannot stand for the step as its file has it. */
export function isEdited(step: Step, base: Ledger): boolean {
  const record = base.record(step.id);
  if (record === undefined || isRedefined(step, base) || gainsIntervals(step, base)) return true;
  // An origin is not asked for the sake of a new name.
  const isElsewhere = record.shape.storedAs !== undefined || record.shape.schema !== shapeOf(step).schema;
  if (step.source === undefined && (isElsewhere || !base.hasWork(step.id))) return true;
  return hasNewCheck(step, base) || awaitsRebuild(step, base) || asksOtherwise(step, base);
}

/** What a step and its checks read, and what the definitions that built it in `ledger` do. */
function inputsOf({ id, reads, checks }: Step, ledger: Ledger | undefined): StepId[] {
  const stored = Object.values(ledger?.record(id)?.subscriptions ?? {}).flatMap((each) => each.reads);
  return [
    ...[...reads, ...checks.flatMap((check) => check.reads)].map(({ from }) => from),
    ...stored.map((read) => upstreamOf(read, id)),
  ];
}

/** The given steps, and all that they need. */
export function withInputs({ graph }: Pipeline, steps: Iterable<Step>, ledger?: Ledger): Set<Step> {
  const found = new Set(steps);
  for (const step of found)
    for (const input of inputsOf(step, ledger).flatMap((id) => graph.get(id) ?? [])) found.add(input);
  return found;
}

/** The steps with tables that `isChosen` picks, and those whose rows may follow from theirs. A source's do not. */
export function withReaders({ graph }: Pipeline, isChosen: (step: Step) => boolean, ledger?: Ledger): Set<StepId> {
  const steps = [...graph.values()].filter(hasTable);
  const found = new Set(steps.filter(isChosen).map(({ id }) => id));
  const readers = steps
    .filter(({ source }) => source === undefined)
    .map((step) => [step.id, inputsOf(step, ledger)] as const);
  for (const id of found) for (const [reader, inputs] of readers) if (inputs.includes(id)) found.add(reader);
  return found;
}

/** Such a step names its table outright, and so would go on reading the base's. */
export function refuseTablesInPlace({ graph }: Pipeline, own: ReadonlySet<StepId>): void {
  for (const step of graph.values()) {
    for (const table of tableInPlace(step)) {
      const writer = [...graph.values()].find((each) => own.has(each.id) && isWrittenBy(table, each));
      if (writer === undefined) continue;
      throw refusal(
        "direct-table",
        `"${step.name}" names the table of "${writer.name}", and so would not see the rows that it has in an environment.`,
        `Have its readers read {{ ref('${writer.id.pipeline}.${writer.name}') }}.`,
      );
    }
  }
}

/**
 * The pipelines as an environment runs them, followed by those that they read: with nothing that acts outside the warehouse, and
 * with the steps that are not `own` in the graph alone. With no `own`, all are. `adapt` is applied to each that is.
 */
export function overlaid(
  given: Pipelines,
  own?: ReadonlySet<StepId>,
  adapt: (step: Step) => Step = (step): Step => step,
): Pipelines {
  const [first] = given;
  const kept = new Map([...first.graph].filter(([, step]) => hasTable(step)));
  const needed = new Set(
    [
      ...withInputs(
        first,
        given.flatMap(({ steps }) => [...steps.values()]),
      ),
    ].map(({ id }) => id),
  );
  const graph = new Map<StepId, Step>();
  for (const [id, step] of kept)
    graph.set(id, {
      ...(own?.has(id) === false ? { ...step, isBorrowed: true } : adapt(step)),
      reads: step.reads.filter(({ from }) => kept.has(from)),
    });
  const part = (name: string): Pipeline => {
    const steps = [...graph.values()].filter(({ id }) => id.pipeline === name);
    const whole = given.find((each) => each.name === name) ?? { ...first, lookUp: lookUpFor(first.lookUp, name) };
    const { notify: _, ...spec } = whole.spec;
    return {
      ...whole,
      ...steps[0]?.pipeline,
      spec,
      graph,
      steps: new Map(
        steps.filter(({ id, isBorrowed }) => needed.has(id) && !isBorrowed).map((step) => [step.name, step]),
      ),
    };
  };
  const others = new Set([...given.map(({ name }) => name), ...[...graph.keys()].map(({ pipeline }) => pipeline)]);
  return [part(first.name), ...[...others].slice(1).map(part)];
}
