// Follows ties upwards, from the rows that changed to the values that are due. It needs only the tables as they are now: of
// several changed uses, the one nearest to the key has an unchanged path above it.

import { cached, listOf } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { Use } from "../../sql/ties/ties.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { among, sqlOfTerm, VALUE } from "./filters.ts";
import type { Site } from "./flatten.ts";

/** Where changes lead: SELECTs of the key's values, and of each anchor's rows by its place among the sites. */
export interface Reached {
  readonly values: string[];
  readonly anchors: Map<number, string[]>;
}

/** `changedAt` gives a SELECT with the tied columns of the rows that came or went, if any did. Every use of those must be tied. */
export async function followTies(
  connection: Connection,
  sites: readonly Pick<Site, "columns" | "rows" | "isAnchor">[],
  uses: readonly Use[],
  changedAt: (site: number) => string | undefined,
): Promise<Reached> {
  const reached: Reached = { values: [], anchors: new Map() };
  const affected = uses.map(({ input }) => listOf(changedAt(input)).slice());
  for (const [at, use] of [...uses.entries()].reverse()) {
    const rows = affected[at] ?? [];
    if (rows.length === 0) continue;
    const tie = present(use.tie, "a changed input's tie");
    const all = rows.map((select) => `select ${sqlOfTerm(tie)} as ${VALUE} from (${select}) r`).join(" union all ");
    const values = `select distinct ${VALUE} from (${all}) a${tie.isStrict ? ` where ${VALUE} is not null` : ""}`;
    const others = tie.from.filter((origin) => origin !== "due");
    const temp = `_daybook_reached_${at}`;
    if (others.length > 0 && (await connection.createTemp(temp, values)) === 0) continue;
    if (others.length < tie.from.length) reached.values.push(others.length > 0 ? `select * from ${temp}` : values);
    for (const origin of others) {
      const { input } = present(uses[origin.use], "a use");
      const site = present(sites[input], "a use's input");
      const joined = site.rows(among(connection.dialect, origin, site.columns, temp).holds);
      (site.isAnchor ? cached(reached.anchors, input, () => []) : affected[origin.use])?.push(joined);
    }
  }
  return reached;
}
