import type { SourceRules } from "../project/source.ts";
import { listInputs } from "./listing.ts";
import type { Source } from "./source.ts";

/** Files that others deliver, each at a path that names its interval. */
export function fileSource(rules: Pick<SourceRules, "grace" | "recheck" | "isOptionalAt"> = {}): Source {
  return { ...rules, list: listInputs };
}
