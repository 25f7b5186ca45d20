import { shortHash } from "../hash.ts";
import type { Shape } from "../ledger/records.ts";
import { StepId, storedName } from "../ledger/step-id.ts";
import type { Step } from "../project/step.ts";
import { rowList } from "../sql/clauses.ts";
import { type Column, DELETED } from "../sql/column.ts";
import { quoteName } from "../sql/text.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { earlierDumpsOf } from "./dumps.ts";

/** The quoted names of a step's tables. Those of a rebuild in progress are all in the ledger's schema. */
export interface Tables {
  readonly main: string;
  /** For a keyed table: each interval's best delivery of a key, where that is not the row kept. */
  readonly superseded: string | undefined;
  /** Whether `superseded` has the column `DELETED`. */
  readonly marksDeletes: boolean;
  /** Whether `superseded` has versions, as `dumps.ts` lays them out, in place of deliveries. */
  readonly hasVersions?: boolean;
  readonly rejects: string;
  /** For a table with `per`: the values whose rows have changed since it was built. */
  readonly due: string;
  /** What the writes to its inputs have recorded for `StepRecord.tracking`, and for its `checking`. */
  readonly tracking: string;
  readonly checking: string;
}

/** Where a step's rows lie, apart from who it is: the id that its tables are named after, which also says if they are a rebuild's. */
function tableRefOf(id: StepId, { storedAs = id.name }: Shape): StepId {
  const { live, rebuild } = StepId.of(id.pipeline, storedAs);
  return id.isRebuild ? rebuild : live;
}

export function tablesOf(connection: Connection, given: StepId, shape: Shape): Tables {
  const id = tableRefOf(given, shape);
  const step = id.name;
  const { ledgerSchema, schemaFor } = (shape.isBorrowed && connection.base) || connection;
  const hidden = (role: string): string =>
    `${ledgerSchema}.${quoteName(`${step.slice(0, 36)}_${shortHash(`${id.pipeline}/${storedName(id)}`).slice(0, 8)}_${role}`)}`;
  const visible = (name: string): string => `${quoteName(schemaFor(shape.schema))}.${quoteName(name)}`;
  return {
    main: shape.table ?? (id.isRebuild ? hidden("next") : visible(step)),
    superseded: shape.key === "" ? undefined : hidden("others"),
    marksDeletes: shape.deletes !== undefined,
    hasVersions: shape.hasVersions === true,
    due: hidden("due"),
    tracking: hidden("changes"),
    checking: hidden("to_check"),
    rejects: id.isRebuild ? hidden("rejects") : visible(`${step}_rejects`),
  };
}

/** A quoted table's name in `Connection.catalog`. */
export function catalogName(table: string): string {
  return table.replaceAll('"', "").toLowerCase();
}

/** For a keyed table: a relation of the deliveries that are not in the table itself, with an alias. */
export function setAsideOf({ superseded = "", hasVersions }: Tables, columns: readonly Column[]): string {
  return `${hasVersions ? `(${earlierDumpsOf(superseded, columns)})` : superseded} _daybook_aside`;
}

/** Every row that the intervals delivered, kept or not. Where keys can be deleted, each has `DELETED` too. */
export function deliveriesOf(tables: Tables, columns: readonly Column[], where: string): string {
  const select = (table: string, isDeleted: string): string =>
    `select ${rowList(columns)}${tables.marksDeletes ? `, ${isDeleted} as ${DELETED.name}` : ""} from ${table} where ${where}`;
  const kept = select(tables.main, "false");
  return tables.superseded === undefined
    ? kept
    : `${kept} union all ${select(setAsideOf(tables, columns), DELETED.name)}`;
}

/** Where a step's rows go: its own tables, or those of its rebuild. */
export interface Target {
  readonly step: Step;
  readonly id: StepId;
}
