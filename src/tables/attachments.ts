import { refusal } from "../errors.ts";
import type { StepRecord } from "../ledger/records.ts";
import { keyColumnsOf, shapeOf } from "../plan/edits.ts";
import { hasTable, isView, type Step } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import type { Attachment, Connection } from "../warehouses/warehouse.ts";
import { catalogName, tablesOf } from "./names.ts";

/** A table as it is, and the columns that it is to have. With none, it is to be dropped. */
export interface Alteration {
  readonly table: string;
  readonly from: readonly Column[];
  readonly to: readonly Column[] | undefined;
  readonly keepsRows?: boolean;
}

type Holder = Pick<StepRecord, "shape" | "declared">;

function isDaybooks(
  { isOwn, isComment, grantees, dropUnnamed, columns }: Attachment,
  { shape, declared }: Holder,
): boolean {
  if (isComment) return declared?.comments.includes(columns[0] ?? "") === true;
  if (grantees !== undefined) return grantees.every((role) => declared?.grantees.includes(role));
  const isWithin = (own: readonly string[]): boolean => columns.every((name) => own.includes(name.toLowerCase()));
  return (
    isOwn === true || (dropUnnamed !== undefined && (isWithin([INTERVAL_COLUMN]) || isWithin(keyColumnsOf(shape))))
  );
}

/** What is on a table: Daybook's own indexes, views, comments and grants, and the users' things. */
export async function attachmentsOn(
  connection: Connection,
  table: string,
  holder: Holder,
): Promise<{ own: Attachment[]; users: Attachment[] }> {
  const all = await connection.catalog.attachmentsOf(table);
  return {
    own: all.filter((each) => isDaybooks(each, holder)),
    users: all.filter((each) => !isDaybooks(each, holder)),
  };
}

/** What users put on a table must survive. This refuses an alteration that would take any of it away. */
export function refuseLosing(attachments: readonly Attachment[], { table, from, to, keepsRows }: Alteration): void {
  for (const { what, columns, survivesRetyping, followsDeletes } of attachments) {
    const fateOf = ({ name, type }: Column): string[] => {
      const next = columnNamed(to ?? [], name);
      if (next === undefined) return [`lose its column "${name}"`];
      return next.type === type || survivesRetyping ? [] : [`change "${name}" to ${next.type}`];
    };
    const [fate = followsDeletes && !keepsRows ? "be emptied and refilled" : undefined] =
      to === undefined ? ["be dropped"] : from.filter(({ name }) => columns.includes(name)).flatMap(fateOf);
    if (fate === undefined) continue;
    throw refusal(
      "table_in_use",
      `The table ${catalogName(table)} must ${fate}, and ${what} would not survive that. It was left as it was.`,
      "Drop that, run again, and then put it back.",
    );
  }
}

/** The same for a rebuild that is still to be done, so that it is refused before its work. */
export async function refuseRebuildLosing(
  connection: Connection,
  step: Step,
  record: StepRecord,
  columns: readonly Column[] | undefined,
): Promise<void> {
  if (record.columns === undefined || (record.shape.table ?? step.source?.table) !== undefined) return;
  const table = tablesOf(connection, step.id, record.shape).main;
  const { users } = await attachmentsOn(connection, table, record);
  const stays =
    hasTable(step) &&
    isView(step) === (record.shape.holds === "view") &&
    (connection.dialect.movesTables || tablesOf(connection, step.id, shapeOf(step)).main === table);
  refuseLosing(users, { table, from: record.columns, to: stays ? (columns ?? record.columns) : undefined });
}
