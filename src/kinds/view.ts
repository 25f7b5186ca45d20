import { commit, type Outcome } from "../engine/commit/results.ts";
import { refusal } from "../errors.ts";
import { ranCause } from "../ledger/causes.ts";
import type { Cell } from "../plan/planner.ts";
import type { CheckOptions, SchemaOptions, SqlOptions, StepOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { StepTraits } from "../project/step.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import { markReaders, subscribersOf } from "../reads/subscribers.ts";
import { runChecks } from "../tables/select/checks.ts";
import { Relations, sqlOf } from "../tables/select/relations.ts";
import { TableStore } from "../tables/store.ts";
import type { Execution } from "../tables/task-context.ts";
import { ALL_TIME } from "../time/interval.ts";
import { defineKind } from "./kind.ts";
import { checksOf, exactlyOne, KEPT_FOR_SQL, SELECTING, sqlTemplateOf } from "./shared-options.ts";

export interface ViewOptions<Name extends string = string>
  extends StepOptions<Name>,
    SchemaOptions,
    SqlOptions,
    CheckOptions {}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    view: ViewOptions<Name>;
  }
}

/** A view in the warehouse over other steps' tables, which it reads with `ref`. It stores no rows. */
export function view<const Name extends string = never>(options: ViewOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "view", options };
}

/** It runs again whenever an input changes, and that is how the change reaches its own readers. */
function makeView(execution: Execution, cells: readonly Cell[]): Promise<void> {
  const { step, id, warehouse, signal } = execution;
  return warehouse.use({ write: true, signal }, async (connection) => {
    await connection.setZone(step.grid.zone.name);
    await commit(execution, connection, cells, async (transaction) => {
      const relations = new Relations(connection, transaction, execution);
      const select = relations.render(sqlOf(step), ALL_TIME);
      await new TableStore(connection, transaction).putView(id, select);
      const warnings = await runChecks(connection, relations, step, ALL_TIME, select);
      await markReaders(
        transaction,
        subscribersOf(transaction, id),
        changeOfIntervals([{ ...ranCause(step.name, ALL_TIME), kind: "rows", isRough: true }]),
      );
      return (): Outcome => ({ rows: 0, warnings });
    });
  });
}

defineKind("view", {
  options: is.options({}, { ...SELECTING, schema: is.identifier }),
  kept: KEPT_FOR_SQL,
  compile(options, context): StepTraits {
    exactlyOne(options, ["sql", "file"]);
    const sql = sqlTemplateOf(options, context);
    if (sql?.scan.names.has("env_var"))
      throw refusal(
        "bad_template",
        "A view cannot use env_var(), since the warehouse would store its value.",
        "Use var() for a value that is no secret.",
      );
    return {
      grain: "whole",
      output: "view",
      templates: { sql, checks: checksOf(options, context) },
      sqlFile: options.file,
    };
  },
  perform: makeView,
});
