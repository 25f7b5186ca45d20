// What Daybook's own things are called in a PostgreSQL database.

/** The first key of Daybook's advisory locks: "dayb" in ASCII. */
export const LOCKS = 0x64617962;

/** A SELECT of the owners whose sessions are still there. */
export const LIVE_OWNERS: string = `select objid::text as owner from pg_locks where locktype = 'advisory' and classid = ${LOCKS} and objsubid = 2 and granted`;

/** How the schemas of an environment with no name begin. Its owner comes next. */
export const UNNAMED = "_daybook_scratch_";

/** A database that has this schema is a lake's. */
export const LAKE_SCHEMA = "_daybook_lake";
