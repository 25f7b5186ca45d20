import type { Session } from "../../drivers/postgres/session.ts";
import { namesAfterFrom, wordsIn } from "../../sql/facts.ts";
import { quoteName, quoteText, tokenize } from "../../sql/text.ts";
import type { Reach } from "../warehouse.ts";

const TRIAL = "pg_temp._daybook_reach";
const WORKS_OUT_TABLE = /^(?=.*\bexecute\b).*\b(from|join)\s+[\w."]*(%[\d$]*[is]|'\s*(\|\||,))/is;
const READS_MANY_TABLES = /\b(schema|database)_to_xml/i;

/** A function's body is only text to PostgreSQL until it runs, so its tables are found by their names. */
function namedIn(bodies: readonly string[]): string {
  const tests = bodies.flatMap((body) => {
    const paths = body.toLowerCase().match(/(?<=search_path).*/g) ?? [];
    const schemas = ["", ...paths.flatMap((path) => path.match(/[\p{L}\p{N}_]+/gu) ?? [])].map(quoteText);
    return namesAfterFrom(body).map(({ schema, name }) => {
      const place =
        schema === undefined
          ? `(pg_table_is_visible(c.oid) or lower(nspname) in (${schemas}))`
          : `lower(nspname) = ${quoteText(schema)}`;
      return `lower(relname) = ${quoteText(name)} and ${place}`;
    });
  });
  return `select c.oid from pg_class c join pg_namespace n on n.oid = relnamespace where ${tests.join(" or ") || "false"}`;
}

/** A view is watched as itself, since the role may have no right to its tables. */
export async function reachInPostgres(session: Session, select: string, bodies: readonly string[]): Promise<Reach> {
  const beneath = (view: string): string =>
    `select refobjid from pg_rewrite r join pg_depend d on classid = 'pg_rewrite'::regclass and objid = r.oid
     where ev_class = ${view} and refclassid = 'pg_class'::regclass and refobjid <> ev_class`;
  await session.run(`create or replace view ${TRIAL} as select 1 as one from (${select}) q`);
  // Functions such as crosstab() and query_to_xml() take a query as text.
  const queries = tokenize(select).flatMap(({ kind, text }) =>
    kind === "string" && /^\W*(select|with|table)\s/i.test(text) ? text : [],
  );
  const found = await session.rows<{ owner: string; name: string; watchable: boolean }>(
    `with recursive named (id) as (${beneath(`'${TRIAL}'::regclass`)} union ${namedIn([...bodies, ...queries])}),
       reached (id) as (select id from named union select refobjid from reached join pg_class v on v.oid = id and relkind = 'v', lateral (${beneath("id")}) b)
     select nspname as owner, relname as name, id in (select id from named) and has_any_column_privilege(id, 'select') as watchable
     from reached join pg_class c on c.oid = id join pg_namespace n on n.oid = relnamespace
     where relkind in ('r', 'p', 'v', 'm', 'f') and nspname !~ '^(pg_|information_schema$)'`,
  );
  await session.run(`drop view ${TRIAL}`);
  const quoted = ({ owner, name }: { owner: string; name: string }): string => `${quoteName(owner)}.${quoteName(name)}`;
  return {
    tables: found.map(quoted),
    watchable: found.filter(({ watchable }) => watchable).map(quoted),
    inBase: [],
    // A constant of the type regclass is among the view's dependencies.
    isPartial:
      [select, ...bodies].some((sql) => READS_MANY_TABLES.test(sql)) ||
      bodies.some((body) => WORKS_OUT_TABLE.test(body) && !/\bregclass\b/i.test(body)),
    fileReaders: [select, ...bodies].flatMap((sql) =>
      [...wordsIn(sql)].filter((word) => /^pg_(read_(binary_)?file|ls_dir)$/.test(word)),
    ),
  };
}
