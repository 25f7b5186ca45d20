// A sealed interval follows no correction. Where its step has no `personal`, a column that is named as its source's may tell.

import { groupBy, listOf } from "../../collections.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { hasValuesSql } from "../../ingest/erasure.ts";
import type { Identifier } from "../../lifecycle/erased-list.ts";
import { Search, type Traces } from "../../lifecycle/search.ts";
import { hasSealedRows, type Seal } from "../../plan/fates.ts";
import { silenceOption } from "../../project/doubts.ts";
import { withAncestors } from "../../project/graph.ts";
import { isDerived, type Personal, type Step } from "../../project/step.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { wordsIn } from "../../sql/facts.ts";
import { storedOf } from "../../tables/stored.ts";

function wordsOf(personals: readonly Personal[], kind: string): string[] {
  return personals.flatMap(({ identifiers }) =>
    identifiers.flatMap((each) => (each.kind === kind ? [...wordsIn(each.sql)] : [])),
  );
}

/** With the columns that are named after a blanked one too, as "customer_name" is. */
function widened(personal: Personal, columns: readonly Column[]): Personal {
  const alike = columns.filter(({ name }) =>
    personal.blank.some((each) => name.toLowerCase().includes(each.toLowerCase())),
  );
  return { ...personal, blank: [...personal.blank, ...alike.map(({ name }) => name)] };
}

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
    .filter(([{ id }, above]) => above.length > 0 && hasSealedRows(ledger, id));
}

/** Sealed models whose `personal` goes by a column that some of their rows were saved without. */
function unmatchable({ pipeline, ledger, fates }: LiveSnapshot, kind: string): Step[] {
  return [...pipeline.steps.values()].filter(({ id, personal, options }) => {
    const { seals = {}, layouts = [] } = fates.get(id) ?? {};
    const needed = wordsOf(listOf(personal), kind).filter((word) =>
      columnNamed(ledger.record(id)?.columns ?? [], word),
    );
    const lacks = ({ rows, layout }: Seal): boolean =>
      rows > 0 && needed.some((word) => !columnNamed(layouts[layout]?.columns ?? [], word));
    return !options.silence?.includes("erased-kinds") && Object.values(seals).some(lacks);
  });
}

export async function inSealed(
  snapshot: LiveSnapshot,
  people: readonly Identifier[],
  signal: AbortSignal | undefined,
): Promise<Traces> {
  const traces: Traces = { left: [], unsure: [] };
  const byKind = groupBy(people, (each) => each.kind);
  for (const kind of byKind.keys())
    for (const { name } of unmatchable(snapshot, kind))
      traces.left.push(
        `the rows of "${name}" that were sealed before it had its "${kind}", which cannot be matched. Reopen them, or set ${silenceOption("erased-kinds")} if they name nobody`,
      );
  for (const [kind, own] of byKind)
    for (const [step, above] of unguarded(snapshot, kind)) {
      const search = new Search(
        own.map(({ value }) => value),
        true,
      );
      const names = new Set([kind, `${kind}_id`, ...wordsOf(above, kind)]);
      traces.unsure.push(`the sealed rows of "${step.name}", which lacks \`personal.${kind}\``);
      await snapshot.deployment.warehouse.use({ write: false, signal }, async (connection) => {
        const stored = storedOf(connection, snapshot.ledger, step.id);
        if (stored === undefined) return;
        const { columns, tables } = stored;
        const rows = `(select * from ${tables.main} t where ${above.map((personal) => hasValuesSql(widened(personal, columns), columns)).join(" or ")}) t`;
        for (const column of columns.filter(({ name }) => names.has(name.toLowerCase())))
          if (await search.isInTable(connection, rows, [column]))
            traces.left.push(
              `the sealed rows of "${step.name}", by the column "${column.name}". Give it \`personal.${kind}\`${above.every(({ blank }) => blank.length > 0) ? " and `blank`" : ""}, or ${silenceOption("erased-kinds")} if that names nobody`,
            );
      });
    }
  return traces;
}
