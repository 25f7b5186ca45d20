import { groupBy } from "../../collections.ts";
import { LOOK_UP_INDEX } from "../../drivers/postgres/dialect.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import { fromPostgres } from "../../drivers/postgres/types.ts";
import type { Column } from "../../sql/column.ts";
import { quoteText } from "../../sql/text.ts";
import { type Attachment, type Catalog, emptyTablesAmong, type TableList, tableListOf } from "../warehouse.ts";
import { accessChanges, DECLARED_INDEX, GRANTEE } from "./access.ts";
import { reachInPostgres } from "./reach.ts";
import { ensureSchema } from "./schemas.ts";
import { isOwnView, liftsOfViews, putView, viewIs } from "./views.ts";

interface Found {
  readonly what: string;
  readonly name: string | null;
  /** ALTER COLUMN … TYPE is refused because of it. */
  readonly pins: boolean;
  readonly unnamed: string | null;
}

async function attachmentsInPostgres(session: Session, table: string): Promise<Attachment[]> {
  const id = `to_regclass(${quoteText(table)})`;
  const found = await session.rows<Found>(
    `select regexp_replace(pg_describe_object(d.classid, d.objid, 0), '^rule _RETURN on ', '') as what, a.attname as name,
       d.classid in ('pg_rewrite'::regclass, 'pg_policy'::regclass, 'pg_trigger'::regclass) as pins,
       (select i.indexrelid::regclass::text from pg_index i join pg_class c on c.oid = i.indexrelid
        where d.classid = 'pg_class'::regclass and i.indexrelid = d.objid and c.relname ~ '_idx[0-9]*$' 
          and (starts_with(c.relname, (select left(relname, 20) from pg_class where oid = i.indrelid))
            or strpos(c.relname, (select '_' || attname || '_' from pg_attribute where attrelid = i.indrelid and attnum = i.indkey[0])) > 0)
          and 0 = all (i.indoption) and obj_description(c.oid, 'pg_class') is null
          and not i.indisunique and i.indexprs is null and i.indpred is null) as unnamed
     from pg_depend d left join pg_attribute a on a.attrelid = d.refobjid and a.attnum = d.refobjsubid
     where d.refclassid = 'pg_class'::regclass and d.refobjid = ${id} and d.deptype <> 'i'
       and not exists (select from pg_rewrite r where d.classid = 'pg_rewrite'::regclass and r.oid = d.objid and r.ev_class = d.refobjid and r.rulename = '_RETURN')
     union all select 'comment on ' || coalesce('"' || attname || '"', 'it'), attname, false, null
       from pg_description left join pg_attribute on attrelid = objoid and attnum = objsubid where objoid = ${id}
     union all select 'grant on "' || attname || '"', attname, false, null from pg_attribute where attrelid = ${id} and attacl is not null and not attisdropped
     union all select 'settings of "' || attname || '"', attname, false, null from pg_attribute
       where attrelid = ${id} and attnum > 0 and not attisdropped and (attnotnull or attstattarget >= 0 or attoptions is not null)
     union all select 'grants on it', null, false, null from pg_class where oid = ${id} and relacl is not null`,
  );
  const cascades = await session.rows<{ what: string }>(
    `select pg_describe_object('pg_constraint'::regclass, oid, 0) as what from pg_constraint where confrelid = ${id} and confdeltype in ('c', 'n', 'd')`,
  );
  const lookUps = await session.rows<{ what: string; name: string }>(
    `select pg_describe_object('pg_class'::regclass, c.oid, 0) as what, c.oid::regclass::text as name
     from pg_index join pg_class c on c.oid = indexrelid where indrelid = ${id} and relname ~ '^(${LOOK_UP_INDEX}|${DECLARED_INDEX})'`,
  );
  const grantees = await session.rows<{ name: string }>(
    `select ${GRANTEE} as name from pg_class, aclexplode(relacl) where oid = ${id} and grantee <> relowner`,
  );
  const lifts = new Map(await liftsOfViews(session, table));
  for (const { what, name } of lookUps) lifts.set(what, { off: `drop index ${name}`, on: "" });
  return [...groupBy(found, ({ what }) => what)].map(([what, own]) => ({
    isOwn: lifts.has(what),
    lift: lifts.get(what),
    what: `the ${what}`,
    columns: own.flatMap(({ name }) => name ?? []),
    isComment: what.startsWith("comment on "),
    grantees: what === "grants on it" ? grantees.map(({ name }) => name) : undefined,
    followsDeletes: cascades.some((each) => each.what === what),
    survivesRetyping: !own.some(({ pins }) => pins),
    dropUnnamed: own[0]?.unnamed ? `drop index ${own[0].unnamed}` : undefined,
  }));
}

/** The operators, aggregates and types with casts that users made, each with the functions of theirs that it calls. */
const CALLERS = `(select name, p.oid, proname, provolatile from (
    select oprname as name, oprcode as called from pg_operator where oid >= 16384
    union all select typname, castfunc from pg_cast c join pg_type t on t.oid in (castsource, casttarget) where c.oid >= 16384 and t.oid >= 16384
    union all select proname, unnest(array[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn])
    from pg_aggregate join pg_proc on oid = aggfnoid where oid >= 16384) c
  join pg_proc p on p.oid = called and p.oid >= 16384
  where not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'e')) callers`;

export function catalogOf(session: Session): Catalog {
  return {
    ensureSchema: (schema): Promise<void> => ensureSchema(session, schema, false),
    async routines(): ReturnType<Catalog["routines"]> {
      // Objects that come with the server have numbers below 16,384.
      const found = await session.rows<{ name: string }>(
        `select proname as name from pg_proc where oid >= 16384 union all select name from ${CALLERS}
         union all select relname from pg_class where relkind in ('v', 'f') and oid >= 16384 union all select typname from pg_type where typtype = 'e'`,
      );
      const triggers = await session.rows(
        `select 1 from pg_trigger join pg_class c on c.oid = tgrelid
         where (tginitdeferred or not tgisinternal) and has_table_privilege(c.oid, 'insert') limit 1`,
      );
      return { names: found.map(({ name }) => name), hasTriggers: triggers.length > 0 };
    },
    async routineText(name): Promise<string> {
      const found = await session.rows<{ sql: string }>(
        `select concat_ws(E';\\n', coalesce(pg_get_function_sqlbody(oid), prosrc), pg_get_expr(proargdefaults, 0), nullif(proisstrict, false)::text, array_to_string(proconfig, E'\\n')) as sql from pg_proc where oid >= 16384 and lower(proname) = ${quoteText(name)}
         union all select proname from ${CALLERS} where lower(name) = ${quoteText(name)}
         union all select md5(array_agg(enumlabel order by enumsortorder)::text) from pg_enum join pg_type t on t.oid = enumtypid where lower(typname) = ${quoteText(name)} group by t.oid order by 1`,
      );
      return found.map(({ sql }) => sql).join("\n");
    },
    async unsafeAmong(functions): Promise<Set<string>> {
      // Most of the server's own stable functions only go by the zone, which is the step's.
      const found = await session.rows<{ name: string }>(
        `select lower(proname) as name from pg_proc where lower(proname) in (${["", ...functions].map(quoteText)})
         and (provolatile = 'v' or provolatile = 's' and (oid >= 16384 or pronargs = 0 or proname ~ '^(pg_|current_|txid_|has_|to_reg)|_to_xml|_description$'))
         union select lower(name) from ${CALLERS} where provolatile <> 'i'`,
      );
      return new Set(found.map(({ name }) => name));
    },
    async readableColumns(table): Promise<Column[]> {
      const rows = await session.rows<Column>(
        `select attname as name, format_type(atttypid, atttypmod) as type from pg_attribute where attrelid = to_regclass(${quoteText(table)})
         and attnum > 0 and not attisdropped and has_column_privilege(attrelid, attnum, 'select') order by attnum`,
      );
      return rows.map(({ name, type }) => ({ name, type: fromPostgres(type) }));
    },
    reachOf: (select, bodies) => reachInPostgres(session, select, bodies),
    async tables(): Promise<TableList> {
      const rows = await session.rows<Column & { owner: string }>(
        `select lower(nspname || '.' || relname) as owner, attname as name, format_type(atttypid, atttypmod) as type
         from pg_attribute join pg_class c on c.oid = attrelid join pg_namespace n on n.oid = relnamespace
         where relkind in ('r', 'p', 'v', 'm', 'f') and attnum > 0 and not attisdropped and nspname !~ '^(pg_|information_schema$)' order by attnum`,
      );
      return tableListOf(rows.map((row) => ({ ...row, type: fromPostgres(row.type) })));
    },
    async emptyAmong(tables): Promise<string[]> {
      // TRUNCATE zeroes a table's pages at once, and DELETE its live rows a moment later.
      const likely = await session.rows<{ name: string }>(
        `select name from unnest(array[${tables.map(quoteText)}]::text[]) name join pg_class c on c.oid = to_regclass(name)
         where (relpages = 0 or pg_stat_get_live_tuples(c.oid) = 0) and has_table_privilege(c.oid, 'select') and not row_security_active(c.oid)
           and c.oid not in (select relation from pg_locks where locktype = 'relation' and mode = 'AccessExclusiveLock')`,
      );
      return emptyTablesAmong(
        (sql) => session.rows(sql),
        likely.map(({ name }) => name),
      );
    },
    comments: () =>
      session.rows(
        `select '"' || nspname || '"."' || relname || '"' as "table", coalesce(attname, '') as "column", description as text
         from pg_description join pg_class c on c.oid = objoid and classoid = 'pg_class'::regclass join pg_namespace n on n.oid = relnamespace
         left join pg_attribute on attrelid = objoid and attnum = objsubid where objoid >= 16384`,
      ),
    accessChanges: (wanted) => accessChanges(session, wanted),
    attachmentsOf: (table) => attachmentsInPostgres(session, table),
    isOwnView: (view) => isOwnView(session, view),
    viewIs: (view, select) => viewIs(session, view, select),
    putView: (view, select) => putView(session, view, select, () => attachmentsInPostgres(session, view)),
  };
}
