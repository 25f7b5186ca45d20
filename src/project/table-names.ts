import type { StepId } from "../ledger/step-id.ts";
import { directRead } from "../reads/direct.ts";
import { readFrom, sameRead } from "../reads/registry.ts";
import type { TableName } from "../sql/facts.ts";
import { TRIAL_RELATION } from "./analysis.ts";
import { withAncestors } from "./graph.ts";
import { ownsTable, type Step } from "./step.ts";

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

/** The step with a read of `upstream`'s whole table, unless that would close a cycle. */
export function withDirectRead(graph: ReadonlyMap<StepId, Step>, step: Step, upstream: Step): Step {
  const isCycle = [...withAncestors({ graph }, [upstream])].some(({ id }) => id === step.id);
  const pipeline = upstream.id.pipeline === step.id.pipeline ? undefined : upstream.id.pipeline;
  const read = readFrom({ step: upstream.name, pipeline, how: directRead.how }, step.id, step.grid.zone);
  return isCycle || step.reads.some((known) => sameRead(known, read))
    ? step
    : { ...step, reads: [...step.reads, read] };
}
