// Steps that could tell a shared transaction from their own. In one the clock stands still, a local setting lasts, another
// connection sees none of its rows, and a deferred constraint is not yet checked. SQL that Daybook has not seen, such as a trigger's, may depend on any of these.

import type { Pipeline, Step } from "../../project/step.ts";
import { CLOCKS, wordsIn } from "../../sql/facts.ts";
import { quoteName } from "../../sql/text.ts";
import type { Routines } from "../../warehouses/warehouse.ts";

/** Settings, sequences, which do not roll back, and what names or locks the transaction itself. */
const OF_SESSION =
  /^(set_config|statement_timeout|(next|curr|set|last)val|setseed|txid_\w+|pg_current_\w+|pg_(try_)?advisory_\w+|current_transaction_id|[xc]m(in|ax))$/i;

export interface Unseen {
  /** The words of each name whose SQL Daybook has not seen. */
  readonly names: readonly (readonly string[])[];
  readonly hasTriggers: boolean;
}

export function unseenIn({ names, hasTriggers }: Routines): Unseen {
  return { names: [...new Set(names)].map((name) => [...wordsIn(quoteName(name))]), hasTriggers };
}

export function needsOwnCommit(graph: Pipeline["graph"], step: Step, unseen: Unseen): boolean {
  if (unseen.hasTriggers) return true;
  const upstream = step.reads.flatMap(({ from }) => graph.get(from) ?? []);
  const words = new Set([
    ...[step.sql, ...step.checks].flatMap((sql) => [...(sql?.facts.words ?? [])]),
    ...wordsIn(upstream.map(({ source }) => source?.table ?? "").join(" ")),
  ]);
  return (
    [...words].some((word) => CLOCKS.test(word.toLowerCase()) || OF_SESSION.test(word)) ||
    unseen.names.some((name) => name.every((word) => words.has(word))) ||
    upstream.some((each) => each.output === "view" && needsOwnCommit(graph, each, unseen))
  );
}
