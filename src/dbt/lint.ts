import { bisect } from "../collections.ts";
import { lineAt } from "../project/template/tags.ts";
import type { Finding } from "../proof/lint/finding.ts";
import { type Condition, conditionsIn, readsOwnRows, wordsOfSql } from "./conditions.ts";
import {
  type DbtNode,
  type DbtProject,
  fileTextOf,
  hasKnownAdapter,
  isIncremental,
  nodesOf,
  pathOf,
  uniqueKeyOf,
} from "./manifest.ts";
import { type Sketch, sketchOf } from "./sketch.ts";

interface Hit {
  readonly rule: "high-water-mark" | "fixed-lookback" | "clock" | "no-key";
  /** Where it stands in the sketch. Absent for a matter of the model's config. */
  readonly offset?: number;
  readonly message: string;
}

/** The strategies that replace whole batches or partitions, and so need no key. */
const REPLACING = ["microbatch", "insert_overwrite", "replace_where"];

const BY_INTERVAL = `Pick the rows by the run's own interval, on a column that says when each arrived: where arrived_at >= '{{ var("interval_start") }}' and arrived_at < '{{ var("interval_end") }}'.`;
const IN_DAYBOOK = "In Daybook, select from {{ interval_rows('<step>') }}.";

function hitsOf(condition: Condition, isOnlyIncremental: boolean): Hit[] {
  const { offset, column, usesMark, usesClock, reachesBack, usesSpanOfVar } = condition;
  const value = column === undefined ? "value" : `"${column.replaceAll('"', "")}"`;
  const hits: [Hit["rule"], boolean, string][] = [
    [
      "high-water-mark",
      usesMark && !reachesBack,
      `It takes only rows above the highest ${value} in its own table. A row that comes later with a lower one is lost, and so is a whole day that is run after a newer day.`,
    ],
    [
      "fixed-lookback",
      reachesBack && (usesMark || usesClock || (usesSpanOfVar && isOnlyIncremental)),
      "It reaches back by a fixed length. A row that comes later than that is lost, and so is a day that fails for longer.",
    ],
    [
      "clock",
      usesClock,
      "It picks rows by the time at which it happens to run. The rows of a day on which no run succeeds are lost, since a retry or a backfill loads another day's.",
    ],
  ];
  return hits.flatMap(([rule, applies, reason]) =>
    applies ? { rule, offset, message: `${reason} ${BY_INTERVAL} ${IN_DAYBOOK}` } : [],
  );
}

function microbatchHits({ config }: DbtNode): Hit[] {
  if (config.incremental_strategy !== "microbatch") return [];
  const message = `Each run redoes only the last ${Number(config.lookback ?? 1) + 1} batches of one ${config.batch_size}. A row whose "${config.event_time}" is older than that when it comes is lost. Batch by a column that says when each row arrived. In Daybook, {{ interval_rows('<step>', by='${config.event_time}') }} redoes a late row's own interval, however late.`;
  return [{ rule: "fixed-lookback", message }];
}

/** `readsOwn` says that the model looks at its own table. */
function keyHits(node: DbtNode, conditions: readonly Condition[], readsOwn: boolean): Hit[] {
  const { config } = node;
  const strategy = config.incremental_strategy ?? "";
  const hasKey = uniqueKeyOf(node).length > 0;
  const deletesFirst = config["pre-hook"]?.some(({ sql }) => /\b(delete|truncate)\b/i.test(sql ?? ""));
  const marks = conditions.filter(({ usesMark }) => usesMark);
  // With no mark, its own table serves to leave out what is loaded, as in `id not in (select id from this)`.
  const skipsLoaded =
    marks.length === 0 ? readsOwn : marks.every(({ operator, reachesBack }) => operator.length === 1 && !reachesBack);
  if (REPLACING.includes(strategy) || (hasKey && strategy !== "append") || deletesFirst || skipsLoaded) return [];
  const cause = hasKey ? "The append strategy ignores its unique_key" : "It has no unique_key";
  const message = `${cause}, so a row that two runs pick is doubled, as when a day is run again. Set unique_key, with incremental_strategy='delete+insert' or 'merge'. In Daybook, a model's run replaces its own interval's rows.`;
  return [{ rule: "no-key", message }];
}

function placeOf(project: DbtProject, node: DbtNode, { origins }: Sketch, offset: number | undefined): string {
  const path = pathOf(project, node);
  const origin =
    offset === undefined ? undefined : origins[bisect(origins.length, (at) => (origins[at]?.from ?? 0) > offset) - 1];
  if (origin === undefined) return path;
  // The manifest leaves out the blank lines that a file begins with.
  const [blank = ""] = /^\s*/.exec(fileTextOf(project, node) ?? "") ?? [];
  const line = lineAt(blank + (node.raw_code ?? ""), blank.length + origin.offset);
  return `${path}:${line}${origin.macro === undefined ? "" : `, in ${origin.macro}()`}`;
}

function lintModel(project: DbtProject, node: DbtNode): Finding[] {
  const isStandard = hasKnownAdapter(project);
  const sketch = sketchOf(project, node, true);
  const words = wordsOfSql(sketch.sql, isStandard);
  const key = uniqueKeyOf(node).map((name) => name.toLowerCase());
  const conditions = conditionsIn(words, key);
  const always = conditionsIn(wordsOfSql(sketchOf(project, node, false).sql, isStandard), key).map(({ text }) => text);

  const hits = [
    ...conditions.flatMap((condition) => hitsOf(condition, !always.includes(condition.text))),
    ...microbatchHits(node),
    ...keyHits(node, conditions, readsOwnRows(words)),
  ];
  return hits
    .filter(({ rule }, at) => hits.findIndex((hit) => hit.rule === rule) === at)
    .map(({ rule, offset, message }) => ({
      pipeline: node.package_name,
      step: node.name,
      rule,
      severity: "warning",
      place: placeOf(project, node, sketch, offset),
      message,
    }));
}

export function incrementalModelsOf(project: DbtProject): DbtNode[] {
  return nodesOf(project, "model").filter(isIncremental);
}

/** The ways in which a project's incremental models lose or double rows. A table or a view is built whole, and cannot. */
export function lintDbt(project: DbtProject): Finding[] {
  return incrementalModelsOf(project).flatMap((node) => (node.language === "python" ? [] : lintModel(project, node)));
}
