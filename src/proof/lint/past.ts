// Reads by time of a step that cannot answer for its past.

import { present } from "../../errors.ts";
import { TRIAL_RELATION } from "../../project/analysis.ts";
import { intervalStepsBeneath, nameIn, stepWithId, withAncestors } from "../../project/graph.ts";
import { AS_TABLE, BY_VERSIONS } from "../../project/reads.ts";
import { isDerived, isView, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { directRead } from "../../reads/direct.ts";
import type { Read } from "../../reads/read.ts";
import { upstreamOf } from "../../reads/registry.ts";
import { throughRead } from "../../reads/through.ts";
import { wholeRead } from "../../reads/whole.ts";
import type { Draft } from "./finding.ts";

function readsOfSql({ reads }: Step): Read[] {
  return reads.filter(({ isIndirect, isOwnPast }) => !isIndirect && !isOwnPast);
}

/** One that is made of versions has its past in its rows. */
function tableOverIntervals(pipeline: Pipeline, { from, how }: Read): Step | undefined {
  const input = stepWithId(pipeline, from);
  if (how !== wholeRead.how || !isWhole(input) || intervalStepsBeneath(pipeline, input).length === 0) return undefined;
  const wholes = [...withAncestors(pipeline, [input])].filter(isWhole);
  return wholes.some(({ reads }) => reads.some(({ followsDeliveries }) => followsDeliveries)) ? undefined : input;
}

/** A keyed step (or for a keyed model, a table that intervals feed) whose current rows a model reads, itself or through other models, views and tables. */
function keyedBeneath(pipeline: Pipeline, step: Step, seen: Set<Step> = new Set()): Step | undefined {
  const isTable = isWhole(step) && !isView(step);
  if ((!isDerived(step) && !isView(step) && !isTable) || seen.has(step)) return undefined;
  seen.add(step);
  const inputs = readsOfSql(step)
    .filter(
      ({ how, extent, followsDeliveries }) =>
        extent !== "history" && how !== throughRead.how && !(isWhole(step) && followsDeliveries),
    )
    .map(({ from }) => stepWithId(pipeline, from));
  return (
    inputs.find(({ keying }) => keying !== undefined) ??
    (step.keying === undefined
      ? undefined
      : readsOfSql(step).flatMap((read) => tableOverIntervals(pipeline, read) ?? [])[0]) ??
    inputs.map((input) => keyedBeneath(pipeline, input, seen)).find(Boolean)
  );
}

/** When a key changes, its row leaves the interval that brought it, and so leaves every model of that interval too. */
export function lintNoPast(pipeline: Pipeline, step: Step): Draft[] {
  return readsOfSql(step).flatMap(({ from, followsDeliveries, extent }): Draft[] => {
    const model = stepWithId(pipeline, from);
    const keyed = followsDeliveries && (isView(model) || !isWhole(model)) ? keyedBeneath(pipeline, model) : undefined;
    if (keyed === undefined) return [];
    const [name, input] = [model, keyed].map(({ id }) => nameIn(pipeline.name, id));
    const fix = isWhole(keyed)
      ? `Leave "${input}" out of that model, and join it in this step.`
      : extent !== "history" && readsOfSql(model).length > 1
        ? `Read versions('${input}') in this step, and join the rest to that.`
        : `Write "${name}", and any step between the two, as a view() that reads each of its inputs with ref(), which passes time through.`;
    const message = `It reads ${extent === "history" ? "rows_as_of" : "versions"}('${name}'), but that model has only the current rows of "${input}", and so no past of its own. ${fix}`;
    return [{ rule: "no-past", severity: "error", place: step.sqlFile ?? "sql", message }];
  });
}

/** Time passes only through a view's `ref`s. A step's table that it reaches otherwise would be read as it is now. */
export function lintUndatedInputs(pipeline: Pipeline, step: Step): Draft[] {
  return readsOfSql(step).flatMap(({ from, how }): Draft[] => {
    const view = stepWithId(pipeline, from);
    const namesMore = view.sql?.facts.tables.some(({ name }) => name !== TRIAL_RELATION);
    const input = (how === throughRead.how && namesMore ? view.reads : [])
      .filter((read) => read.isIndirect || read.how === directRead.how)
      .map((read) => stepWithId(pipeline, read.from))
      .find((each) => !isWhole(each) || intervalStepsBeneath(pipeline, each).length > 0);
    if (input === undefined) return [];
    const [name, table] = [view, input].map(({ id }) => nameIn(pipeline.name, id));
    const message = `It reads the past of the view "${name}", which would give it the current rows of "${table}". Have the view read that with ref().`;
    return [{ rule: "no-past", severity: "error", place: step.sqlFile ?? "sql", message }];
  });
}

/** A view can be read by interval or by version only if it gives each row by itself. */
export function lintViewShapes(pipeline: Pipeline, step: Step): Draft[] {
  return [...step.reads, ...step.checks.flatMap(({ reads }) => reads)].flatMap(({ via }): Draft[] => {
    let view = via && stepWithId(pipeline, upstreamOf(via, step.id));
    while (view?.body?.isRowWise) view = stepWithId(pipeline, present(view.reads[0], "a view's read").from);
    if (view === undefined || !isView(view)) return [];
    const message = `It reads the view "${nameIn(pipeline.name, view.id)}" by interval or by version, and that does more than project and filter one input, or may use a whole row or a column's position. A column with the name of a table's alias counts as that. ${isWhole(step) ? BY_VERSIONS : AS_TABLE}`;
    return [{ rule: "view-shape", severity: "error", place: step.sqlFile ?? "sql", message }];
  });
}
