// A sealed interval follows no correction. Where its step has no `personal`, a column that is named as its source's may tell.

import { groupBy, listOf } from "../../collections.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { hasValuesSql } from "../../ingest/erasure.ts";
import type { Identifier } from "../../lifecycle/erased-list.ts";
import { Search, type Traces } from "../../lifecycle/search.ts";
import { silenceOption } from "../../project/doubts.ts";
import { withAncestors } from "../../project/graph.ts";
import { isDerived, type Personal, type Step } from "../../project/step.ts";
import { wordsIn } from "../../sql/facts.ts";
import { storedOf } from "../../tables/stored.ts";

/** The sealed models that people's rows reach by a kind of identifier which they lack, each with the `personal` that it came by. */
function unguarded({ pipeline, ledger }: LiveSnapshot, kind: string): [Step, Personal[]][] {
  const hasKind = (personal: Personal | undefined): boolean =>
    personal?.identifiers.some((each) => each.kind === kind) === true;
  return [...pipeline.steps.values()]
    .filter((step) => isDerived(step) && !hasKind(step.personal) && !step.options.silence?.includes("erased-kinds"))
    .map((step): [Step, Personal[]] => [
      step,
      [...withAncestors(pipeline, [step])].flatMap(({ personal }) => listOf(personal)).filter(hasKind),
    ])
    .filter(
      ([{ id }, above]) =>
        above.length > 0 &&
        ledger
          .entriesOf(id)
          .values()
          .some(({ built }) => built?.seal),
    );
}

export async function inSealed(
  snapshot: LiveSnapshot,
  people: readonly Identifier[],
  signal: AbortSignal | undefined,
): Promise<Traces> {
  const traces: Traces = { left: [], unsure: [] };
  for (const [kind, own] of groupBy(people, (each) => each.kind))
    for (const [step, above] of unguarded(snapshot, kind)) {
      const search = new Search(
        own.map(({ value }) => value),
        true,
      );
      const words = above.flatMap(({ identifiers }) =>
        identifiers.flatMap((each) => (each.kind === kind ? [...wordsIn(each.sql)] : [])),
      );
      const names = new Set([kind, `${kind}_id`, ...words]);
      traces.unsure.push(`the sealed rows of "${step.name}", which lacks \`personal.${kind}\``);
      await snapshot.deployment.warehouse.use({ write: false, signal }, async (connection) => {
        const stored = storedOf(connection, snapshot.ledger, step.id);
        if (stored === undefined) return;
        const { columns, tables } = stored;
        const rows = `(select * from ${tables.main} t where ${above.map((personal) => hasValuesSql(personal, columns)).join(" or ")}) t`;
        for (const column of columns.filter(({ name }) => names.has(name.toLowerCase())))
          if (await search.isInTable(connection, rows, [column]))
            traces.left.push(
              `the sealed rows of "${step.name}", by the column "${column.name}". Give it \`personal.${kind}\`, or ${silenceOption("erased-kinds")} if that names nobody`,
            );
      });
    }
  return traces;
}
