import { refusal } from "../errors.ts";
import type { CheckOptions, SchemaOptions, SqlOptions, StepOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import { VIEW_WRITER } from "../writers/view.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import { checksOf, exactlyOne, KEPT_FOR_SQL, PLACED, SELECTING, sqlTemplateOf } from "./shared-options.ts";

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

defineKind("view", {
  options: is.options({}, { ...SELECTING, ...PLACED }),
  kept: KEPT_FOR_SQL,
  compile(options, context): KindTraits {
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
      writer: VIEW_WRITER,
      templates: { sql, checks: checksOf(options, context) },
      sqlFile: options.file,
    };
  },
});
