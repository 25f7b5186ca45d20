import { present } from "../errors.ts";
import { withDescendants } from "../project/graph.ts";
import type { ExtractOptions, SqlOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import { type Step, templateContext } from "../project/step.ts";
import { asUrl } from "../project/template/escape.ts";
import { sqlOf } from "../tables/select/relations.ts";
import type { TaskContext } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import { exactlyOne, FROM_ORIGIN, KEPT_FOR_FILES, originTraits, sqlTemplateOf, templateOf } from "./shared-options.ts";

export interface DatabaseOptions<Name extends string = string> extends ExtractOptions<Name>, SqlOptions {
  /** A `postgres://` or `mysql://` URL, as a template: "{{ env_var('ORDERS_URL') }}". */
  readonly url: string;
  /** Also run the SQL for the opening interval, which starts in the year 1. */
  readonly history?: boolean;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    database: DatabaseOptions<Name>;
  }
}

/** Saves the interval's rows from a PostgreSQL or MySQL database as a file, and loads that. */
export function database<const Name extends string = never>(options: DatabaseOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "database", options };
}

/** The URL of a step's database. */
export function addressOf(step: Step, interval: Interval): string {
  return asUrl(present(step.templates.address, "the URL").render(templateContext(step, interval)));
}

async function fetch({ step, pipeline, signal }: TaskContext, interval: Interval, path: string): Promise<void> {
  const url = addressOf(step, interval);
  const isDump = withDescendants(pipeline, [step]).some(({ keying }) => keying !== undefined);
  const query = {
    from: sqlOf(step).template.render(templateContext(step, interval)),
    zone: step.grid.zone.name,
    untilMs: interval.endMs,
    bounds: { interval, rowsZone: step.reading?.timezone ?? "UTC", isDump },
    silence: step.options.silence,
  };
  return (await import("../origins/database.ts")).saveQuery(url, query, path, signal);
}

defineKind("database", {
  options: is.options({ url: is.text }, { ...FROM_ORIGIN, sql: is.text, file: is.text, history: is.flag }),
  kept: [...KEPT_FOR_FILES, "sql", "file"],
  compile(options, context): KindTraits {
    exactlyOne(options, ["sql", "file"]);
    const templates = { sql: sqlTemplateOf(options, context), address: templateOf(context, "url", options.url) };
    const question = { sql: templates.sql, templates: [templates.address] };
    return {
      ...originTraits(options, { format: "parquet", question, savesOnlyWhatLoads: true, fetch }, templates, context),
      sqlFile: options.file,
    };
  },
});
