import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import { nameList } from "../sql/clauses.ts";
import { quoteText } from "../sql/text.ts";
import type { Check, CheckSettings } from "./options.ts";
import { asTemplate } from "./template/tags.ts";

function columnList(builder: string, given: string | readonly string[], prefix: string = ""): string {
  const columns = listOf(given);
  if (columns.length === 0 || columns.some((name) => typeof name !== "string" || name === ""))
    throw refusal("bad_option", `${builder}() needs a column's name.`);
  return asTemplate(nameList(columns, prefix));
}

/** A check that no new row has NULL in a column. */
export function notNull(column: string, settings: CheckSettings = {}): Check {
  return { ...settings, sql: `select * from {{ this }} t where ${columnList("notNull", [column])} is null` };
}

/** A check that each new row has one of these values in a column, or NULL. */
export function oneOf(
  column: string,
  values: readonly (string | number | boolean)[],
  settings: CheckSettings = {},
): Check {
  const isPlain = (value: unknown): boolean => ["string", "number", "boolean"].includes(typeof value);
  if (!Array.isArray(values) || values.length === 0 || !values.every(isPlain))
    throw refusal(
      "bad_option",
      "oneOf() needs a list of strings, numbers or booleans.",
      "NULL passes without being listed.",
    );
  // A quoted value takes the column's type.
  const list = asTemplate(values.map((value) => quoteText(String(value))).join(", "));
  const name = columnList("oneOf", [column]);
  return { ...settings, sql: `select ${name} from {{ this }} t where ${name} not in (${list})` };
}

/** A check that no two rows of the whole table agree in these columns. NULL equals NULL. */
export function unique(columns: string | readonly string[], settings: CheckSettings = {}): Check {
  const list = columnList("unique", columns);
  const sql = `select ${list}, count(*) as times from {{ this }} t group by ${list} having count(*) > 1`;
  return { ...settings, sql, scope: "table" };
}

/** A check that each value of a column, in the whole table, is in a column of another step's. NULL passes. */
export function references(column: string, step: string, parentColumn: string, settings: CheckSettings = {}): Check {
  const [own, theirs] = [columnList("references", [column], "t."), columnList("references", [parentColumn], "p.")];
  if (typeof step !== "string") throw refusal("bad_option", "references() needs a step's name.");
  const parent = `select 1 from {{ ref(${JSON.stringify(step)}) }} p where ${theirs} = ${own}`;
  const sql = `select ${own} from {{ this }} t where ${own} is not null and not exists (${parent})`;
  return { ...settings, sql, scope: "table" };
}
