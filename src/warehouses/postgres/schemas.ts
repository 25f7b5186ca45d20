// A name such as `stg__shop` may be anyone's, so an environment's schemas are known by their comment.

import type { Session } from "../../drivers/postgres/session.ts";
import { refusal } from "../../errors.ts";
import { quoteName, quoteText } from "../../sql/text.ts";

const MARK = "A Daybook environment's";

/** A condition on a row of `pg_namespace`. */
export const IS_MARKED: string = `obj_description(oid, 'pg_namespace') is not distinct from ${quoteText(MARK)}`;

export async function ensureSchema(
  session: Pick<Session, "rows" | "run">,
  schema: string,
  isInEnvironment: boolean,
): Promise<void> {
  // Looked for first, since `if not exists` still asks for the right to create.
  const [found] = await session.rows<{ marked: boolean }>(
    `select ${IS_MARKED} as marked from pg_namespace where nspname = ${quoteText(schema)}`,
  );
  if (found === undefined) {
    await session.run(`create schema if not exists ${quoteName(schema)}`);
    if (isInEnvironment) await session.run(`comment on schema ${quoteName(schema)} is ${quoteText(MARK)}`);
  } else if (found.marked !== isInEnvironment)
    throw refusal(
      "name_clash",
      `The schema ${schema} is there already, and is ${isInEnvironment ? "no" : "an"} environment's.`,
      isInEnvironment ? "Give the environment another name." : "Drop that environment, or choose another `schema`.",
    );
}
