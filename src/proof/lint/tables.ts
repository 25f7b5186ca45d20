import { formatOfName } from "../../ingest/endings.ts";
import { TRIAL_RELATION } from "../../project/analysis.ts";
import { nameIn } from "../../project/graph.ts";
import { isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { isTableOf, namedTables } from "../../project/table-names.ts";
import { directRead } from "../../reads/direct.ts";
import type { TableName } from "../../sql/facts.ts";
import { catalogName } from "../../tables/names.ts";
import type { Draft } from "./finding.ts";

const SYSTEM_TABLE = /^(pg|duckdb|sqlite)_|^information_schema$/;

function lintTable(pipeline: Pipeline, step: Step, table: TableName): Omit<Draft, "place"> | undefined {
  const { schema, name, written, isGuess } = table;
  const steps = [...pipeline.steps.values(), ...pipeline.graph.values()];
  const isOwnName = (each: Step): boolean =>
    each.id.pipeline === pipeline.name && isTableOf({ ...table, schema: schema ?? each.schema?.toLowerCase() }, each);
  const owner = steps.find((each) => isOwnName(each) || isTableOf(table, each));
  if (owner !== undefined && owner.id.pipeline === pipeline.name && !isGuess) {
    const message = `The SQL names the table "${written}" directly, so Daybook would not know to wait for it, or to redo this when it changes. Write {{ interval_rows('${written}') }}, or {{ ref('${written}') }} in a table() step.`;
    return { rule: "direct-table", severity: "error", message };
  }
  const full = schema === undefined ? name : `${schema}.${name}`;
  const warn = (message: string): Omit<Draft, "place"> => ({ rule: "outside-read", severity: "warning", message });
  if (owner !== undefined) {
    const isTracked = step.reads.some((read) => read.from === owner.id && read.how === directRead.how);
    const effect = isTracked
      ? "waits for none of its intervals, and is redone whole whenever it changes"
      : "is not redone when it changes";
    const call = isWhole(owner) || isWhole(step) ? "ref" : "interval_rows";
    return warn(
      `The SQL names the table "${full}" directly, so it ${effect}. Write {{ ${call}('${nameIn(pipeline.name, owner.id)}') }}.`,
    );
  }
  const isFile = formatOfName(written) !== undefined;
  if (isGuess || isFile || name === TRIAL_RELATION || SYSTEM_TABLE.test(schema ?? name)) return undefined;
  const watcher = steps.find((each) => each.source?.table !== undefined && catalogName(each.source.table) === full);
  const fix = watcher
    ? `Write {{ ref('${nameIn(pipeline.name, watcher.id)}') }}.`
    : `Add a step ${name}: external({ table: "${full}" }), and write {{ ref('${name}') }}.`;
  return warn(`The SQL names the table "${full}", which no step owns, so nothing is redone when it changes. ${fix}`);
}

/** Every table that SQL names itself is a read that Daybook cannot follow as it should. */
export function lintTables(
  pipeline: Pipeline,
  step: Step,
  tables: readonly TableName[],
  placeAt: (offset: number) => string,
): Draft[] {
  return tables.flatMap((table) => {
    const draft = lintTable(pipeline, step, table);
    return draft === undefined ? [] : { ...draft, place: placeAt(table.offset) };
  });
}

/** The same warnings, as a run gives them. */
export function untrackedReads(pipeline: Pipeline): string[] {
  const steps = [...pipeline.steps.values()].filter(({ options }) => !options.silence?.includes("outside-read"));
  const warnings = steps.flatMap((step) =>
    lintTables(pipeline, step, namedTables(step), () => "").map(({ message }) => `"${step.name}": ${message}`),
  );
  return [...new Set(warnings)];
}
