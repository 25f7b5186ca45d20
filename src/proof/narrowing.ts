// What `check` says of each input of a table in plain SQL, from the columns alone.

import { groupBy } from "../collections.ts";
import type { Tracking } from "../ledger/records.ts";
import type { Step } from "../project/step.ts";
import { writtenName } from "../reads/registry.ts";
import type { Column } from "../sql/column.ts";
import { isTied } from "../sql/ties/ties.ts";
import { rankedKeys, withOtherSites } from "../tables/incremental/choice.ts";
import { NO_ONE_KEY, TURNED_OFF } from "../tables/incremental/due.ts";
import type { FlatSql } from "../tables/incremental/flatten.ts";
import { analyseFlat, keysIn, whyWhole } from "../tables/incremental/tracking.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** What a change to one input of a table redoes. */
export interface InputReach {
  readonly pipeline: string;
  readonly step: string;
  readonly input: string;
  /** The columns whose values it redoes. Until the table has rows, the choice among several is provisional. It has none if the whole is redone. */
  readonly keys: readonly string[];
  /** What makes it redo the whole. */
  readonly obstacle: string | null;
}

/** `tracking` has the keys that the table's rows have shown to be best, if it has been built. */
export async function reachOfInputs(
  connection: Connection,
  step: Step,
  flat: FlatSql,
  columns: readonly Column[],
  tracking: Tracking | undefined,
): Promise<InputReach[]> {
  const analysed = await analyseFlat(connection, flat, columns);
  const keys = tracking?.queries[flat.basis]?.keys ?? withOtherSites([], rankedKeys(keysIn(analysed)));
  return [...groupBy(flat.sites.entries(), ([, { read }]) => writtenName(read))].map(([input, sites]) => {
    const why = step.isIncremental
      ? sites.map(([at]) => whyWhole(analysed, step.id, keys, at)).find(Boolean)
      : TURNED_OFF;
    const tied = why === undefined ? keys.filter((key) => sites.every(([at]) => isTied(key, at))) : [];
    const obstacle = why ?? (tied.length === 0 ? NO_ONE_KEY : null);
    return { pipeline: step.pipeline.name, step: step.name, input, keys: tied.map(({ column }) => column), obstacle };
  });
}
