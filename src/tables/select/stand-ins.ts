import { cached } from "../../collections.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { shapeOf } from "../../plan/edits.ts";
import { stepWithId } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import type { Column } from "../../sql/column.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { StoredTable } from "../stored.ts";
import { Relations } from "./relations.ts";
import type { OpenView } from "./views.ts";

/** Each step stands as a table of no rows, so that SQL can be bound to columns which are not stored yet. */
export class EmptyRelations extends Relations {
  private readonly tables = new Map<StepId, string>();
  private readonly known: Pick<ReadonlyMap<StepId, readonly Column[]>, "get">;

  constructor(
    connection: Connection,
    ledger: Ledger,
    pipeline: Pipeline,
    step: Step,
    known: Pick<ReadonlyMap<StepId, readonly Column[]>, "get">,
  ) {
    super(connection, ledger, { pipeline, step, id: step.id });
    this.known = known;
  }

  override stored(id: StepId): StoredTable | undefined {
    const columns = this.known.get(id);
    if (columns === undefined) return undefined;
    const main = cached(this.tables, id, () => `_daybook_empty_${this.tables.size}`);
    const shape = { ...shapeOf(stepWithId(this.pipeline, id)), foundKey: this.ledger.record(id)?.shape.foundKey };
    return {
      columns,
      shape,
      tables: {
        main,
        superseded: shape.key === "" ? undefined : main,
        marksDeletes: false,
        rejects: "",
        due: "",
        tracking: "",
        checking: "",
      },
    };
  }

  /** A rendered SELECT, behind the tables that it names. */
  complete({ typeSql, instant }: Dialect, select: string): string {
    const tables = [...this.tables].map(([id, name]) => {
      const list = (this.known.get(id) ?? []).map(
        (column) => `cast(null as ${typeSql(column.type)}) as ${quoteName(column.name)}`,
      );
      return `${name} as (select ${[...list, `${instant(0)} as ${INTERVAL_COLUMN}`].join(", ")} where false)`;
    });
    return tables.length === 0 ? select : `with ${tables.join(", ")} select * from (${select}) q`;
  }
}

/** The same for steps as their file has them now, whatever has been built. */
export class EditedRelations extends EmptyRelations {
  override viewOf(id: StepId): OpenView | undefined {
    return this.opened(id, stepWithId(this.pipeline, id));
  }
}
