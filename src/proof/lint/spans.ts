import { withAncestors } from "../../project/graph.ts";
import { asTableAdvice, columnNameOf, nodesOf, sumsUpByKey } from "../../project/spans.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { child, functionName, type Node, walk } from "../../sql/tree.ts";
import type { Draft } from "./finding.ts";

const TIME_FUNCTIONS = /^(date_?trunc|time_bucket|strftime|to_char|to_date|make_date|date|date_bin)$/;
/** Where a column's type cannot be known without data, its name is the clue. */
const TIME_WORDS = /(^|_)(at|on|ts|ds|dt|date|day|hour|minute|week|month|year|time|timestamp|tstamp|period)($|_)/;

/** Whether a selected column is, or is made from, a time. `nodes` are all of the SQL's, so aliases can be followed. */
function holdsTime(name: string, nodes: readonly Node[], times: ReadonlySet<string>): boolean {
  const names = new Set([name.toLowerCase()]);
  for (const each of names) {
    if (times.has(each) || TIME_WORDS.test(each)) return true;
    const parts = nodes.filter(({ alias }) => String(alias).toLowerCase() === each).flatMap((node) => [...walk(node)]);
    for (const [part] of parts) {
      const isDate = /\d{4}-?\d\d-?\d\d/.test(String(child(part, "literal")?.text));
      const isCast = part.class === "CAST" && /"(date|timestamp\w*)"/i.test(JSON.stringify({ ...part, child: null }));
      if (isDate || isCast || TIME_FUNCTIONS.test(functionName(part))) return true;
      names.add(columnNameOf(part));
    }
  }
  return false;
}

/** A keyed model that aggregates by a key with no time in it: each interval's part of a key would replace the last. */
export function lintSpans(pipeline: Pipeline, step: Step): Draft[] {
  const { keying } = step;
  if (keying === undefined || !sumsUpByKey(step)) return [];
  const declared = [...withAncestors(pipeline, [step])].flatMap(({ time, reads, reading }) => [
    ...[time, ...reads.map(({ by }) => by)].flatMap((name) => name ?? []),
    ...(reading?.columns ?? []).flatMap(({ name, type }) => (type === "date" || type === "timestamp" ? name : [])),
  ]);
  const times = new Set(declared.map((name) => name.toLowerCase()));
  const nodes = nodesOf(step);
  if (keying.columns.some((name) => holdsTime(name, nodes, times))) return [];
  return [
    {
      rule: "spans-intervals",
      severity: "warning",
      place: step.sqlFile ?? "sql",
      message: `It aggregates one interval at a time, by a key with no time in it (${keying.columns.join(", ")}). Where a key's rows span intervals, the last interval's part replaces the others. ${asTableAdvice(step)}`,
    },
  ];
}
