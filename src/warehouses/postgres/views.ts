// PostgreSQL lets nothing that a view reads be retyped or dropped, and lets a view only gain columns.

import type { Session } from "../../drivers/postgres/session.ts";
import { refusal } from "../../errors.ts";
import { quoteText, VIEW_ALIAS } from "../../sql/text.ts";
import type { Attachment } from "../warehouse.ts";

const TRIAL = "pg_temp._daybook_trial_view";

interface View {
  /** The start of a statement that gives it another SELECT, and keeps its options. */
  readonly replace: string;
  readonly definition: string;
  /** NULLs under its columns' names and types, each followed by a comma. */
  readonly nulls: string;
}

const COLUMN_TYPE =
  "format_type(atttypid, atttypmod) || case when attcollation = 0 then '' else ' collate ' || attcollation::regcollation::text end";

const VIEW_FIELDS = `'create or replace view ' || v.oid::regclass::text || coalesce(' with (' || array_to_string(v.reloptions, ', ') || ')', '') || ' as ' as replace,
  pg_get_viewdef(v.oid) as definition,
  (select string_agg('null::' || ${COLUMN_TYPE} || ' as ' || quote_ident(attname) || ',', '' order by attnum) from pg_attribute where attrelid = v.oid and attnum > 0) as nulls`;

/**
 * For each of Daybook's views that read a table, by its description: how to take it off the table and put it back. Meanwhile
 * it keeps its columns and whatever is on it. If its SQL no longer fits, reading it is an error until its step has run.
 */
export async function liftsOfViews(session: Session, table: string): Promise<[string, Attachment["lift"]][]> {
  const id = `to_regclass(${quoteText(table)})`;
  const views = await session.rows<View & { what: string }>(
    `select pg_describe_object('pg_class'::regclass, v.oid, 0) as what, ${VIEW_FIELDS} from pg_class v
     where v.relkind = 'v' and v.oid <> ${id} and v.oid in (
       select ev_class from pg_depend d join pg_rewrite r on r.oid = d.objid where d.classid = 'pg_rewrite'::regclass and d.refobjid = ${id})`,
  );
  const fails =
    "current_setting('a table that this view reads has changed, and Daybook has yet to make it again') = ''";
  return views
    .filter(({ definition }) => definition.includes(VIEW_ALIAS))
    .map(({ what, replace, definition, nulls }) => [
      what,
      {
        off: `${replace} select ${nulls.slice(0, -1)} from (select 1) ${VIEW_ALIAS} where ${fails}`,
        on: `do ${quoteText(`begin execute ${quoteText(replace + definition)}; exception when others then null; end`)}`,
      },
    ]);
}

async function viewNamed(session: Session, name: string): Promise<View | undefined> {
  const [view] = await session.rows<View>(
    `select ${VIEW_FIELDS} from pg_class v where v.oid = to_regclass(${quoteText(name)})`,
  );
  return view;
}

async function trialView(session: Session, select: string): Promise<View | undefined> {
  await session.run(`create view ${TRIAL} as select * from (${select}) ${VIEW_ALIAS}`);
  const view = await viewNamed(session, TRIAL);
  await session.run(`drop view ${TRIAL}`);
  return view;
}

export async function isOwnView(session: Session, view: string): Promise<boolean> {
  return (await viewNamed(session, view))?.definition?.includes(VIEW_ALIAS) === true;
}

export async function viewIs(session: Session, view: string, select: string): Promise<boolean> {
  // A standby, or a role with no right to temporary tables, cannot make the trial either.
  const trial = await trialView(session, select).catch(() => undefined);
  return trial === undefined || trial.definition === (await viewNamed(session, view))?.definition;
}

/** For a row of `aclexplode`, as SQL names it. */
const ROLE = "case when grantee = 0 then 'public' else grantee::regrole::text end";

/** Drops a view and makes it again, with its grants. */
async function remake(
  session: Session,
  view: string,
  create: string,
  attachments: readonly Attachment[],
): Promise<void> {
  const lost = attachments.find(({ isOwn, what }) => !isOwn && what !== "the grants on it");
  if (lost !== undefined)
    throw refusal(
      "table_in_use",
      `The view ${view.replaceAll('"', "")} must have other columns, and ${lost.what} would not survive that. It was left as it was.`,
      "Drop that, run again, and then put it back.",
    );
  const grants = await session.rows<{ sql: string }>(
    `select 'grant ' || privilege_type || ' on ' || ${quoteText(view)} || ' to ' || ${ROLE}
       || case when is_grantable then ' with grant option' else '' end as sql
     from pg_class, aclexplode(relacl) where oid = to_regclass(${quoteText(view)})`,
  );
  const lifts = attachments.flatMap(({ lift }) => lift ?? []);
  await session.run([...lifts.map(({ off }) => off), `drop view ${view}`, create].join(";\n"));
  // Default privileges would let back in a role that was shut out.
  const revocations = await session.rows<{ sql: string }>(
    `select distinct 'revoke all on ' || ${quoteText(view)} || ' from ' || ${ROLE} as sql
     from pg_class, aclexplode(relacl) where oid = to_regclass(${quoteText(view)}) and grantee <> relowner`,
  );
  for (const statement of [...[...revocations, ...grants].map(({ sql }) => sql), ...lifts.map(({ on }) => on)])
    await session.run(statement);
}

export async function putView(
  session: Session,
  view: string,
  select: string,
  attachments: () => Promise<Attachment[]>,
): Promise<void> {
  const body = `select * from (${select}) ${VIEW_ALIAS}`;
  const old = await viewNamed(session, view);
  if (old === undefined) return void (await session.run(`create view ${view} as ${body}`));
  const next = await trialView(session, select);
  // Replacing it would wait for every query that is reading it.
  if (next?.definition === old.definition) return;
  if (next?.nulls.startsWith(old.nulls)) await session.run(old.replace + body);
  else await remake(session, view, old.replace + body, await attachments());
}

/** A SELECT's columns, as the list that follows a function which returns records. */
export async function columnDefinitionsOf(session: Session, select: string): Promise<string> {
  await session.run(`create view ${TRIAL} as select * from (${select}) ${VIEW_ALIAS}`);
  const columns = await session.rows<{ sql: string }>(
    `select quote_ident(attname) || ' ' || ${COLUMN_TYPE} as sql from pg_attribute where attrelid = '${TRIAL}'::regclass and attnum > 0 order by attnum`,
  );
  await session.run(`drop view ${TRIAL}`);
  return columns.map(({ sql }) => sql).join(", ");
}
