import { listOf } from "../collections.ts";
import type { StepId } from "../ledger/step-id.ts";
import { afterRead } from "../reads/after.ts";
import { directRead } from "../reads/direct.ts";
import { readFrom, sameRead } from "../reads/registry.ts";
import type { TableName } from "../sql/facts.ts";
import { TRIAL_RELATION } from "./analysis.ts";
import { withAncestors } from "./graph.ts";
import { checksOfScope, hasTable, ownsTable, type Step } from "./step.ts";

const DEFAULT_SCHEMAS = ["main", "public"];

/** Whether a name in SQL is that of the table which a step writes. */
export function isTableOf(
  { schema, name }: Pick<TableName, "schema" | "name">,
  step: Pick<Step, "output" | "source" | "name" | "schema">,
): boolean {
  if (!ownsTable(step) || step.name.toLowerCase() !== name) return false;
  const own = step.schema?.toLowerCase();
  return own === undefined ? schema === undefined || DEFAULT_SCHEMAS.includes(schema) : schema === own;
}

/** The tables that a step's SQL names itself, as against through a template's function. An origin's are its own. */
export function namedTables({ sql, origin }: Step): TableName[] {
  return origin === undefined ? (sql?.facts.tables ?? []).filter(({ name }) => name !== TRIAL_RELATION) : [];
}

/** Whether it is that of a step's table, or of its rejects. */
export function isWrittenBy(
  table: Pick<TableName, "schema" | "name">,
  step: Parameters<typeof isTableOf>[1] & Pick<Step, "reading">,
): boolean {
  return (
    isTableOf(table, step) ||
    (step.reading?.rejects === true && isTableOf(table, { ...step, name: `${step.name}_rejects` }))
  );
}

/** The table whose rows a step reads where they lie. */
export function tableInPlace({ source }: Step): Pick<TableName, "schema" | "name">[] {
  const [name, schema] = source?.table?.replaceAll('"', "").toLowerCase().split(".").reverse() ?? [];
  return name === undefined ? [] : [{ name, schema }];
}

/** Every table that a step names, in any of its SQL or as its source. */
export function allNamedTables(step: Step): Pick<TableName, "schema" | "name">[] {
  const others = [...checksOfScope(step, "rows"), ...listOf(step.condition)].flatMap(({ facts }) => facts.tables);
  return [...namedTables(step), ...others.filter(({ name }) => name !== TRIAL_RELATION), ...tableInPlace(step)];
}

/** The step with a read of a step whose table it names, unless that would close a cycle. */
export function withDirectRead(graph: ReadonlyMap<StepId, Step>, step: Step, upstream: Step): Step {
  const isCycle = [...withAncestors({ graph }, [upstream])].some(({ id }) => id === step.id);
  const pipeline = upstream.id.pipeline === step.id.pipeline ? undefined : upstream.id.pipeline;
  const isMarked = hasTable(step) && namedTables(step).some((table) => isTableOf(table, upstream));
  const how = isMarked ? { how: directRead.how } : { how: afterRead.how, isIndirect: true };
  const read = readFrom({ step: upstream.name, pipeline, ...how }, step.id, step.grid.zone);
  return isCycle || step.reads.some((known) => sameRead(known, read))
    ? step
    : { ...step, reads: [...step.reads, read] };
}
