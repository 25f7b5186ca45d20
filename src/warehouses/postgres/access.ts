import { groupBy } from "../../collections.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import { shortHash } from "../../hash.ts";
import { nameList } from "../../sql/clauses.ts";
import { quoteName, quoteText, tokenize } from "../../sql/text.ts";
import type { TableAccess } from "../warehouse.ts";

/** Begins the name of an index that a step declares. */
export const DECLARED_INDEX = "_daybook_index_";

/** For a row of `aclexplode`. */
export const GRANTEE = "case when grantee = 0 then 'public' else pg_get_userbyid(grantee)::text end";

interface Found {
  readonly table: string;
  readonly id: string;
  readonly kind: "reader" | "user" | "index" | "table";
  readonly name: string;
}

function changesTo({ table, grantees, formerGrantees, indexes }: TableAccess, found: readonly Found[]): string[] {
  const namesOf = (kind: Found["kind"]): string[] => found.flatMap((each) => (each.kind === kind ? each.name : []));
  const [readers, users, indexed] = [namesOf("reader"), namesOf("user"), namesOf("index")];
  const schema = tokenize(table)[0]?.text;
  // The table's number keeps the name unique in its schema, through any rename.
  const wanted = new Map(
    (indexes ?? []).map((columns) => [
      `${DECLARED_INDEX}${shortHash(JSON.stringify(columns))}_${found[0]?.id}`,
      columns,
    ]),
  );
  const lacking = (have: readonly string[]): string[] => grantees.filter((role) => !have.includes(role)).map(quoteName);
  const gone = formerGrantees.filter((role) => !grantees.includes(role) && readers.includes(role));
  return [
    ...gone.map((role) => `revoke select on ${table} from ${quoteName(role)}`),
    ...lacking(readers).map((role) => `grant select on ${table} to ${role}`),
    ...lacking(users.includes("public") ? grantees : users).map((role) => `grant usage on schema ${schema} to ${role}`),
    ...indexed
      .filter((name) => indexes !== undefined && !wanted.has(name))
      .map((name) => `drop index ${schema}.${quoteName(name)}`),
    ...[...wanted].flatMap(([name, columns]) =>
      indexed.includes(name) ? [] : `create index ${name} on ${table} (${nameList(columns)})`,
    ),
  ];
}

export async function accessChanges(session: Session, wanted: readonly TableAccess[]): Promise<Map<string, string[]>> {
  const found = await session.rows<Found>(
    `select t as "table", c.oid::text as id, f.* from unnest(array[${wanted.map(({ table }) => quoteText(table))}]::text[]) t
     join pg_class c on c.oid = to_regclass(t) join pg_namespace n on n.oid = relnamespace, lateral (
       select 'table' as kind, '' as name
       union all select 'reader', ${GRANTEE} from aclexplode(relacl) where privilege_type = 'SELECT'
       union all select 'user', ${GRANTEE} from aclexplode(nspacl) where privilege_type = 'USAGE'
       union all select 'index', i.relname::text from pg_index join pg_class i on i.oid = indexrelid
         where indrelid = c.oid and starts_with(i.relname, '${DECLARED_INDEX}')) f`,
  );
  const byTable = groupBy(found, ({ table }) => table);
  return new Map(
    wanted.flatMap((each) =>
      byTable.has(each.table) ? [[each.table, changesTo(each, byTable.get(each.table) ?? [])]] : [],
    ),
  );
}
