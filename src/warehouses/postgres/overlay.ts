// An environment lies in its base's database, in schemas named `<name>__<schema>`.

import type { Session } from "../../drivers/postgres/session.ts";
import { refusal } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { LEDGER_SCHEMA } from "../../ledger/format.ts";
import { quoteName, quoteText, tokenize, VIEW_ALIAS } from "../../sql/text.ts";
import type { Catalog, Connection, Reach, Schemas } from "../warehouse.ts";
import { LIVE_OWNERS, UNNAMED } from "./names.ts";
import { ensureSchema, IS_MARKED } from "./schemas.ts";
import { columnDefinitionsOf } from "./views.ts";

const MAX_NAME_LENGTH = 63;

/** The function that holds a view's SQL, in the view's schema. */
function functionOf(view: string): string {
  return `${tokenize(view)[0]?.text}._daybook_view_${shortHash(view)}`;
}

/** PostgreSQL would not let the base retype or drop a table that a view reads. It keeps no such tie for a function's text. */
async function putUntiedView(session: Session, view: string, select: string): Promise<void> {
  const [body, columns] = [functionOf(view), await columnDefinitionsOf(session, select)];
  await session.run(
    `drop view if exists ${view};
     create or replace function ${body}() returns setof record language sql stable as ${quoteText(select)};
     create view ${view} as select * from ${body}() ${VIEW_ALIAS} (${columns})`,
  );
}

async function schemasLike(session: Pick<Session, "rows">, condition: string): Promise<string[]> {
  const found = await session.rows<{ name: string }>(
    `select nspname as name from pg_namespace where ${condition} order by 1`,
  );
  return found.map(({ name }) => name);
}

export async function environmentsIn(connection: Connection): Promise<string[]> {
  const ledgers = await schemasLike(connection, `nspname ~ '^[a-z]\\w*__${LEDGER_SCHEMA}$'`);
  return ledgers.map((schema) => schema.slice(0, -`__${LEDGER_SCHEMA}`.length));
}

/** The schemas of one environment. */
export class Overlay {
  readonly name: string | undefined;
  readonly prefix: string;

  /** One with no name goes by its session's `owner`, so that it can be told when its process has gone. */
  constructor(name: string | undefined, owner: string) {
    this.name = name;
    this.prefix = `${name ?? UNNAMED + owner}__`;
  }

  over(base: Schemas): Schemas {
    return {
      ledgerSchema: this.own(base.ledgerSchema),
      schemaFor: (schema): string => this.own(base.schemaFor(schema)),
    };
  }

  catalogOver(catalog: Catalog, session: Session): Catalog {
    return {
      ...catalog,
      ensureSchema: (schema): Promise<void> => ensureSchema(session, schema, true),
      putView: (view, select): Promise<void> => putUntiedView(session, view, select),
      viewIs: async (view, select): Promise<boolean> =>
        (await catalog.isOwnView(view)) && (await catalog.routineText(`_daybook_view_${shortHash(view)}`)) === select,
      reachOf: async (select, bodies): Promise<Reach> => {
        const reach = await catalog.reachOf(select, bodies);
        return { ...reach, inBase: reach.tables.filter((table) => !table.startsWith(`"${this.prefix}`)) };
      },
    };
  }

  /** Has a name with no schema mean the environment's table, if there is one. */
  async enter(session: Session): Promise<void> {
    // A policy may hide rows from another role than production's. With this, a query that it would filter fails.
    await session.rows(
      `select set_config('row_security', 'off', false) from pg_namespace where nspname = '${LEDGER_SCHEMA}' and not pg_has_role(nspowner, 'usage')`,
    );
    const found = await session.rows<{ name: string }>("select unnest(current_schemas(false))::text as name");
    const path = (found.length === 0 ? ["public"] : found.map(({ name }) => name)).flatMap((name) => [
      this.own(name),
      name,
    ]);
    await session.run(`set search_path = ${path.map(quoteName)}`);
  }

  /** Before its ledger is made. It also drops those with no name whose owner has gone. */
  async create(connection: Connection): Promise<void> {
    const orphans = await schemasLike(
      connection,
      `nspname ~ '^${UNNAMED}[0-9]+' and pg_has_role(nspowner, 'usage') and substring(nspname from '[0-9]+') not in (${LIVE_OWNERS})`,
    );
    for (const name of orphans) await connection.run(`drop schema if exists ${quoteName(name)} cascade`);
    await ensureSchema(connection, connection.schemaFor(""), true);
  }

  async drop(connection: Connection): Promise<void> {
    const schemas = await schemasLike(
      connection,
      `starts_with(nspname, ${quoteText(this.prefix)}) and (${IS_MARKED} or nspname = ${quoteText(connection.ledgerSchema)})`,
    );
    const own = `(${["", ...schemas].map(quoteText)})`;
    const [view] = await connection.rows<{ name: string }>(
      `select ev_class::regclass::text as name from pg_depend join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
       join pg_class v on v.oid = ev_class join pg_namespace vn on vn.oid = v.relnamespace
       join pg_class t on refclassid = 'pg_class'::regclass and t.oid = refobjid join pg_namespace tn on tn.oid = t.relnamespace
       where tn.nspname in ${own} and vn.nspname not in ${own} and v.relpersistence <> 't' limit 1`,
    );
    if (view !== undefined)
      throw refusal(
        "bad_option",
        `The view ${view.name} reads the environment, and would go with it.`,
        "Drop it first.",
      );
    if (schemas.length > 0) await connection.run(`drop schema ${schemas.map(quoteName)} cascade`);
  }

  /** Gives it the tables of another. Its ledger must have been made. */
  async fillFrom(other: Overlay, connection: Connection): Promise<void> {
    const tables = await connection.rows<{ owner: string; name: string }>(
      `select schemaname as owner, tablename as name from pg_tables where starts_with(schemaname, ${quoteText(other.prefix)})`,
    );
    for (const { owner, name } of tables) {
      const schema = this.prefix + owner.slice(other.prefix.length);
      const [source, target] = [owner, schema].map((each) => `${quoteName(each)}.${quoteName(name)}`);
      if (schema !== connection.ledgerSchema) await ensureSchema(connection, schema, true);
      await connection.run(
        `drop table if exists ${target};
         create table ${target} (like ${source} including indexes); insert into ${target} select * from ${source}; analyze ${target}`,
      );
    }
  }

  private own(schema: string): string {
    const room = MAX_NAME_LENGTH - this.prefix.length;
    const fits = Buffer.byteLength(schema) <= room;
    return this.prefix + (fits ? schema : shortHash(schema));
  }
}
