// Edits whose effect a diff cannot show. It names them, so that it never passes one for no change.

import { gainsIntervals, hasNewCheck, isRedefined } from "../../environments/steps.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { StepId } from "../../ledger/step-id.ts";
import { awaitedBy, awaitsRebuild, keepsHistory, shapeOf } from "../../plan/edits.ts";
import { hasTable, ownsTable, type Pipeline, type Step } from "../../project/step.ts";
import { asksOtherwise } from "../../sources/asking.ts";
import { codeHashOf } from "../../sources/owners/access.ts";
import { rolesOf } from "../../tables/shut-out.ts";
import { plural } from "../../text.ts";
import type { StepDiff } from "./report.ts";

export const TRY_IT = "Try it with `daybook run --env <name>`.";

/** Those that not even an environment shows. */
export function unjudgedOutside(steps: readonly Step[], ledger: Ledger): string[] {
  return steps.flatMap((step) => {
    const span = ledger.record(step.id)?.span;
    if (span !== undefined && span.awaited !== awaitedBy(step))
      return `"${step.name}" has another \`marker\` or \`optionalOn\`. Which intervals then load or are missing was not judged.`;
    return !hasTable(step) && isRedefined(step, ledger)
      ? `"${step.name}" is new or edited, and was not judged, as it acts outside the warehouse.`
      : [];
  });
}

/** A function's text is no part of its step's definition, as a helper or a library may change as well. */
export function editedFunctions(steps: readonly Step[], ledger: Ledger): string[] {
  const isEdited = (step: Step): boolean => (ledger.record(step.id)?.code ?? codeHashOf(step)) !== codeHashOf(step);
  return steps
    .filter((step) => isEdited(step) && !isRedefined(step, ledger))
    .map(
      ({ name }) =>
        `The function of "${name}" is edited, which was not judged, and will hold only for what it does from now on. To redo its past, change its \`version\`.`,
    );
}

/** An environment shows such an edit in all of a step's history. */
export function forwardOnlyAmong(steps: readonly Step[], ledger: Ledger): string[] {
  return steps
    .filter((step) => hasTable(step) && keepsHistory(step) && ledger.hasWork(step.id) && isRedefined(step, ledger))
    .map(
      ({ name }) =>
        `The edit of "${name}" is forward-only, so applying it leaves its history, and what comes of that, as it is.`,
    );
}

export function sealedAmong(diffs: readonly StepDiff[], ledger: Ledger): string[] {
  return diffs.flatMap(({ pipeline, step }) => {
    const sealed = ledger
      .entriesOf(StepId.of(pipeline, step))
      .values()
      .filter(({ built }) => built?.seal && built.rows > 0);
    return sealed.length === 0
      ? []
      : `"${step}" has ${plural(sealed.length, "sealed interval")}, which no edit reaches until it is reopened.`;
  });
}

/** Queries outside Daybook go by a table's name. */
export function movedTables(steps: readonly Step[], ledger: Ledger): string[] {
  return steps.filter(ownsTable).flatMap((step) => {
    const { schema, storedAs } = ledger.record(step.id)?.shape ?? shapeOf(step);
    return [
      ...(storedAs === undefined ? [] : [`The table "${storedAs}" is renamed to "${step.name}".`]),
      ...(schema === shapeOf(step).schema ? [] : [`The table "${step.name}" moves to another schema.`]),
    ];
  });
}

/** Who may read a table is no part of its rows, and matters to a review as much. */
export function editedGrants(pipeline: Pipeline, steps: readonly Step[], ledger: Ledger): string[] {
  return steps.filter(ownsTable).flatMap((step) => {
    const [before, after] = [ledger.record(step.id)?.declared?.grantees ?? [], rolesOf(pipeline, step)];
    const changes = [
      ...after.filter((role) => !before.includes(role)).map((role) => `"${role}" gains SELECT`),
      ...before.filter((role) => !after.includes(role)).map((role) => `"${role}" loses SELECT`),
    ];
    return changes.length === 0 ? [] : `The grants of "${step.name}" change: ${changes.join(", ")}.`;
  });
}

/** Those that only an origin or a later run can show, as one in an environment does. */
export function unjudgedTables(steps: readonly Step[], ledger: Ledger): string[] {
  return steps.filter(hasTable).flatMap((step) => {
    if (!ledger.hasWork(step.id))
      return step.origin === undefined
        ? []
        : `"${step.name}" was not judged, as its origin has not been asked yet. ${TRY_IT}`;
    if (step.extracts === undefined && asksOtherwise(step, ledger))
      return `"${step.name}" asks its origin otherwise than before. That was not judged, as it holds from its next read. ${TRY_IT}`;
    if (step.items !== undefined && awaitsRebuild(step, ledger))
      return `"${step.name}" is edited. Any other items that it would ask for were not judged. ${TRY_IT}`;
    if (gainsIntervals(step, ledger))
      return `"${step.name}" gains intervals by its start, its end or its history, and those were not judged. ${TRY_IT}`;
    if (hasNewCheck(step, ledger) && !awaitsRebuild(step, ledger))
      return `"${step.name}" has a new check, which was not judged. ${TRY_IT}`;
    return keepsHistory(step) && isRedefined(step, ledger)
      ? `"${step.name}" is edited, and was not judged, as its history stays as it was built. ${TRY_IT}`
      : [];
  });
}

export function unselectedInputs(edited: readonly Step[]): string[] {
  return edited.map(
    ({ name }) => `The input "${name}" is edited, and was not judged, as it is not selected. Add --step ${name}.`,
  );
}

/** A source is not loaded again for an edit of what it waits for, even by way of an export or a task, or of what its checks read. */
export function unjudgedSources({ graph }: Pipeline, steps: readonly Step[], own: (id: StepId) => boolean): string[] {
  const outside = new Set<StepId>();
  const isReached = ({ reads }: Pick<Step, "reads">): boolean =>
    reads.some(({ from }) => own(from) || outside.has(from));
  for (let size = -1; size < outside.size; ) {
    size = outside.size;
    for (const step of graph.values()) if (!hasTable(step) && isReached(step)) outside.add(step.id);
  }
  return steps.flatMap((step) => {
    if (step.source === undefined || own(step.id)) return [];
    const notes = step.checks
      .filter(isReached)
      .map(
        ({ name }) =>
          `The check "${name}" of "${step.name}" reads a table that the edit may change, and was not judged.`,
      );
    return notes.length === 0 && isReached(step)
      ? `"${step.name}" waits for a table that the edit may change. Neither it nor its readers were judged for that.`
      : notes;
  });
}

export function removedSteps({ name, graph }: Pipeline, ledger: Ledger): string[] {
  return [...ledger.records.keys()].flatMap((id) =>
    id.pipeline !== name || id.isRebuild || graph.has(id) || !ledger.hasWork(id)
      ? []
      : `"${id.name}" is not in the file, so it is no longer kept up to date.`,
  );
}
