import type { Session } from "../../drivers/postgres/session.ts";
import { quoteName, quoteText } from "../../sql/text.ts";

interface PlanNode {
  readonly Plans?: readonly PlanNode[];
  readonly [field: string]: unknown;
}

const nodesIn = (node: PlanNode): PlanNode[] => [node, ...(node.Plans ?? []).flatMap(nodesIn)];

export interface TimeColumn {
  /** With its table's alias, as a plan spells it. */
  readonly name: string;
  /** Its table, under that alias, if the role may read that itself. */
  readonly relation: string | null;
  readonly hasZone: boolean;
  readonly isDate: boolean;
}

export interface Plan {
  readonly conditions: readonly string[];
  readonly columns: readonly TimeColumn[];
  /** It groups or picks among rows, as a balance at the interval's end does. */
  readonly sumsUp?: boolean;
}

/** The conditions of a SELECT, and the dates and timestamps that it reads. Its plan shows them however they were spelt, and through views. */
export async function planOf(session: Session, select: string): Promise<Plan> {
  const [row] = await session.rows<Record<string, string>>(`explain (verbose, costs off, format json) ${select}\n`);
  const nodes = nodesIn(JSON.parse(row?.["QUERY PLAN"] ?? "")[0].Plan);
  const scans = nodes.flatMap(({ Schema: schema, "Relation Name": table, Alias: alias }) =>
    table === undefined
      ? []
      : `(${quoteText(`${quoteName(String(schema))}.${quoteName(String(table))}`)}::regclass, ${quoteText(String(alias))})`,
  );
  if (scans.length === 0) return { conditions: [], columns: [] };
  const columns = await session.rows<TimeColumn>(
    `select quote_ident(alias) || '.' || quote_ident(attname) as name, 
       case when has_table_privilege(id, 'select') and has_schema_privilege((select relnamespace from pg_class where oid = id), 'usage')
         then id || ' ' || quote_ident(alias) end as relation,
       'timestamptz'::regtype in (t.oid, typbasetype) as "hasZone", 'date'::regtype in (t.oid, typbasetype) as "isDate"
     from (values ${scans.join(", ")}) s (id, alias)
     join pg_attribute on attrelid = id join pg_type t on t.oid = atttypid 
     where array['date', 'timestamp', 'timestamptz']::regtype[]::oid[] && array[t.oid, typbasetype]`,
  );
  const conditions = nodes
    .flatMap((node) => Object.entries(node).flatMap(([key, text]) => (/(Cond|Filter)$/.test(key) ? String(text) : [])))
    .flatMap((text) => text.split(/ (?:AND|OR) /));
  const sumsUp = nodes.some((node) => /Aggregate|Group|Unique|Limit|WindowAgg/.test(String(node["Node Type"])));
  return { conditions, columns, sumsUp };
}
