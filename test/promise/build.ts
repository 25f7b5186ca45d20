// Turns what was drawn into Daybook's pipelines, and into the files that they read.
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import {
  cronInterval,
  daily,
  every,
  exportFile,
  external,
  files,
  http,
  mirror,
  model,
  pipeline,
  source,
  table,
  view,
} from "daybook";
import { textCell, workbookWith } from "../support/workbook.ts";
import { zipOf } from "../support/zip.ts";
import { W_VALUES } from "./oracle.ts";

export const iso = (ms) => new Date(ms).toISOString();
export const stamp = (ms) => iso(ms).replace(/[-:]|\..*/g, "");

/** Pairs that an engine's `hash()` or `=` takes for the same. `mark` is in the text of the second alone. */
const TWINS = {
  text: { values: ["SKU-0000-BIN-004", "SKU-0009-BIN-009"], mark: "9" },
  double: { values: ["0.0", "-0.0"], mark: "-", cast: "cast(x as double precision)" },
  interval: { values: ["30 days", "1 month"], mark: "mon", cast: "cast(x as interval)" },
  nested: { values: ["0.0", "-0.0"], mark: "-", cast: "array[1, cast(x as double precision)]" },
};
export const twinsOf = (steps) => TWINS[steps.find(({ kind }) => kind === "typed")?.type ?? "text"];

/** The row that the source's check refuses. */
const BAD_V = -1;

function rowsOf({ rows, failsCheck }, { steps, at }) {
  const all = failsCheck ? [...rows, { k: 7, v: BAD_V, ver: 0, at: at(0) }] : rows;
  return all.map(({ k, v, ver, at: ms, isTwin }) => ({
    k,
    v,
    ver,
    at: iso(ms),
    x: twinsOf(steps).values[isTwin ? 1 : 0],
  }));
}

const writer = DuckDBInstance.create().then((instance) => instance.connect());

async function writeParquet(path, rows, { w }, keyType) {
  const types = { k: keyType, v: "integer", ver: "integer", at: "timestamptz", x: "text", ...(w && { w }) };
  const select = (row) =>
    `select ${Object.entries(types).map(([name, type]) => `${row[name] == null ? "null" : `'${row[name]}'`}::${type} as "${name}"`)}`;
  const selects = [`${select({})} where false`, ...rows.map((row) => select({ ...row, w: W_VALUES[w] }))];
  await (await writer).run(`copy (${selects.join(" union all ")}) to '${path}'`);
}

/** The same lines in each form that a file can take. */
const FORMS = {
  csv: (header, lines) => [header, ...lines, ""].map(String).join("\n"),
  "dressed.csv": (header, lines) =>
    FORMS.csv("Export\n\n# made today", [header, ...lines.flatMap((line) => [line, header]), "Total,1"]),
  zip: (header, lines) =>
    zipOf({ "a.csv": FORMS.csv(header, lines.slice(0, 1)), "b/c.csv": FORMS.csv(header, lines.slice(1)) }),
  xlsx: (header, lines) =>
    workbookWith(
      [header, ...lines].map((line) =>
        line
          .map((value) => (typeof value === "number" ? `<x:c><x:v>${value}</x:v></x:c>` : textCell(value ?? "")))
          .join(""),
      ),
    ),
};

/** A file's path in the project, less its ending. */
export const pathOf = ({ at, timing }, half) =>
  half >= 0 ? `in/${stamp(at(half))}` : timing === "arrival" ? "in/history" : "history";

function writeText(base, rows, file, { form, hasCopies }, half) {
  // The last column tells apart the bytes of files that are not meant as copies.
  const lines =
    file &&
    [...rows.map(Object.values), ...Array(file.rejects ?? 0).fill([1, "many", 1, null, "a"])].map((line) => [
      ...line,
      half,
    ]);
  const content = file && FORMS[form](["k", "v", "ver", "at", "x", "slot"], lines);
  for (const [path, isWanted] of [
    [`${base}.${form}`, file],
    [`${base} (1).${form}`, file && hasCopies && rows.length % 2],
  ])
    if (isWanted) writeFileSync(path, content);
    else rmSync(path, { force: true });
}

/** Writes an interval's input, or with no `file` removes it. An origin's rows go in `origin`, by the interval's start. */
export async function putInput(drawn, dir, origin, half, file) {
  const base = join(dir, pathOf(drawn, half));
  const rows = file && rowsOf(file, drawn);
  if (drawn.input === "function") origin.set(drawn.at(half), rows);
  else if (drawn.input === "csv") writeText(base, rows, file, drawn, half);
  else if (file === undefined) rmSync(`${base}.parquet`, { force: true });
  else await writeParquet(`${base}.parquet`, rows, file, drawn.keyType);
}

/** Every history's origin, as one API that gives two rows a page. */
const origins = new Map();
const api = createServer((request, response) => {
  const [, seed, start, at] = /^\/(\d+)\/(\d+)(?:\?cursor=(\d+))?/.exec(request.url).map((part) => Number(part ?? 0));
  const rows = origins.get(seed).get(start * 1000);
  if (rows === undefined) response.end(JSON.stringify({ error: "not there yet" }));
  else response.end(JSON.stringify({ data: rows.slice(at, at + 2), next: at + 2 < rows.length ? at + 2 : null }));
});
await once(api.listen(0, "127.0.0.1").unref(), "listening");

function sourceOf({ input, hasHistory, keyType, isPaged, timing, form, hasCopies, isOther }, timetable, origin, seed) {
  const common = { timetable, checks: { sane: `select * from {{ this }} where v = ${BAD_V}` } };
  const columns = { k: keyType, v: "integer", ver: "integer", at: "timestamp", x: "text" };
  const read = ({ start }) => origin.get(start.getTime()) ?? Promise.reject(new Error("not there yet"));
  if (isPaged) {
    const id = 2 * seed + (isOther ? 1 : 0);
    origins.set(id, origin);
    const url = `http://127.0.0.1:${api.address().port}/${id}/{{ data_interval_start | strftime('%s') }}`;
    return http({ ...common, columns, url, rowsPath: "data", paging: { cursor: "next" } });
  }
  if (input === "function") return source({ ...common, columns, read });
  const ending = input === "csv" ? `*.${form}` : ".parquet";
  return files({
    ...common,
    ...(timing === "arrival"
      ? { path: `in/${ending}`, byArrival: true, reusedNames: "correction", history: hasHistory }
      : { path: `in/{{ ts_nodash }}${ending}`, ...(hasHistory && { history: `history${ending}` }) }),
    ...(input === "csv" && { columns, badRows: "reject" }),
    ...(form === "dressed.csv" && { footer: "Total", comment: "#" }),
    ...(timing === "optional" && { optionalOn: "any" }),
    ...(hasCopies && { copies: "once" }),
  });
}

function summarySql(step, nameOf, { mark }) {
  const from = nameOf(step.from);
  const lookback = step.lookback ? `, lookback='P${step.lookback}D'` : "";
  const call = {
    by: `interval_rows('${from}', by='at'${lookback})`,
    asOf: `rows_as_of('${from}')`,
    whole: `ref('${from}')`,
  }[step.kind];
  const twin = step.readsRows ? ` + case when cast(x as text) like '%${mark}%' then 1000 else 0 end` : "";
  const wholeRow = step.usesWholeRow ? ` + case when cast(to_json(t) as text) like '%"w"%' then 70000 else 0 end` : "";
  const lines = [1, 2, 3].map((each) => `\n${each === step.factor ? "" : "-- "}{{ var('is_${each}') }}`);
  const factor = { sql: step.factor, var: `{{ var('${step.name}') }}`, comments: `${lines.join("")}\n` }[step.factorIn];
  const rate = step.usesRate ? ` * (select v from {{ ref('${nameOf("rate")}') }})` : "";
  const past =
    step.kind === "past" ? "{% if is_incremental() %} + (select coalesce(sum(v), 0) from {{ this }}) {% endif %}" : "";
  return `/* version ${step.comment} */ select count(*) as n, ${step.extra ? "1 as extra, " : ""}
    cast(coalesce(sum(v${twin}${wholeRow}), 0) * ${factor}${rate}${past} as bigint) as v
    from {{ ${call ?? `interval_rows('${from}'${lookback})`} }} t`;
}

/** Where the factor of the table with `per` is written. */
export const macrosOf = (steps) =>
  `{% macro times(sum) %}{{ sum }} * ${steps.find(({ kind }) => kind === "per")?.factor ?? 1}{% endmacro %}`;

function perTable(step, nameOf, { mark }, seed) {
  const by = JSON.stringify(step.per.map((name) => (name === "ver" ? "next_ver" : name)));
  const rate = step.usesRate ? ` * (select v from {{ ref('${nameOf("rate")}') }})` : "";
  return table({
    per: step.per,
    sql: `select n, m, ${step.extra ? "1 as extra, " : ""}cast({{ times('coalesce(a.v, 0)') }}${rate} as bigint) as v, least(a."at", b."at") as "at"
      from (select count(*) as n, sum(v + case when cast(x as text) like '%${mark}%' then 1000 else 0 end) as v, min("at") as "at"
            from {{ rows_per('${nameOf(step.from)}') }} t) a,
           (select count(*) as m, min("at") as "at" from {{ rows_per('${nameOf("shifted")}', by=${by}) }} t) b`,
    ...(step.failsSome && { checks: { sane: "select * from {{ this }} t where n = 3" } }),
    ...(step.isElsewhere && { schema: `t${seed}` }),
  });
}

function plainSql(step, nameOf, timetable) {
  const [from, other] = [step.from, step.other].map((name) => name && `{{ ref('${nameOf(name)}') }}`);
  const window = `{{ interval_rows('${nameOf(step.from)}'${step.isByTime ? ", by='seen'" : ""}) }}`;
  return {
    staging: () =>
      view({
        sql: `with s as (select * from ${from} t) select k as id, ver, v * ${step.factor} as v, "at" as seen from s where v % 5 <> 0`,
      }),
    sums: () =>
      table({
        sql: `select ver, count(*) as n, cast(sum(v) as bigint) as total from ${from} s group by 1`,
        incremental: !step.isWhole,
      }),
    joined: () => table({ sql: `select r.k, r.v, r.ver, s.total from ${from} r left join ${other} s using (ver)` }),
    ranked: () => table({ sql: `select k, v, total, rank() over (partition by k order by v) as place from ${from} j` }),
    facts: () => model({ timetable, sql: `select f.v, s.total from ${window} f join ${other} s on s.ver = f.ver` }),
  }[step.kind]?.();
}

export const lookUpTable = () => table({ path: "rate.csv", columns: { v: "integer" } });

/** One pipeline, or two that read each other. */
export const nameInFile = ({ name, isRenamed }) => (isRenamed ? `new_${name}` : name);

const withEarlierName = ({ name, isRenamed }, spec) =>
  isRenamed ? { ...spec, options: { ...spec.options, was: name } } : spec;

export function pipelinesOf(drawn, steps, seed, origin, originUrl) {
  const timezone = drawn.zone;
  const timetables = {
    1: cronInterval("0 0,12 * * *", { timezone }),
    2: daily({ timezone }),
    4: every("P2D", { timezone }),
  };
  const homeOf = (step) => (step.isInSecondPipeline ? `second${seed}` : `first${seed}`);
  const stepOf = (step) => {
    const { kind, key, ties, keep } = step;
    const timetable = timetables[step.span];
    const nameOf = (name) => {
      const other = steps.find((each) => each.name === name);
      return homeOf(other) === homeOf(step) ? nameInFile(other) : `${homeOf(other)}.${nameInFile(other)}`;
    };
    if (kind === "lookup") return step.isExternal ? external({ table: `other${seed}.rate` }) : lookUpTable();
    if (kind === "source") return sourceOf(drawn, timetable, origin, seed);
    if (kind === "mirror")
      return mirror({
        timetable,
        url: originUrl,
        table: `live${seed}${drawn.isOther ? "_other" : ""}`,
        key: "k",
        history: step.hasHistory,
        saveAs: "live",
      });
    const plain = plainSql(step, nameOf, timetable);
    if (plain !== undefined) return plain;
    const rows = `{{ interval_rows('${nameOf(step.from)}') }}`;
    if (kind === "versions")
      return table({
        sql: `select k, ver, _valid_from as "from", _valid_to as "to" from {{ versions('${nameOf(step.from)}') }}`,
        silence: ["no-past"],
      });
    if (kind === "per") return perTable(step, nameOf, twinsOf(steps), seed);
    if (kind === "shifted")
      return model({ timetable, sql: `select k, ver + 1 as next_ver, "at" from ${rows} where v % 2 = 1` });
    if (kind === "chained")
      return table({
        per: "m",
        sql: `select v, peers from (select *, count(*) over () as peers from {{ rows_per('${nameOf(step.from)}') }} t) c where n > 0`,
      });
    if (kind === "view") return view({ sql: `select * from {{ ref('${nameOf(step.from)}') }}` });
    if (kind === "fixedExport")
      return exportFile({ sql: `select n, v from {{ ref('${nameOf(step.from)}') }}`, path: "fixed.csv" });
    if (kind === "typed")
      return model({ timetable, sql: `select k, v, ver, "at", ${twinsOf(steps).cast} as x from ${rows}` });
    if (kind === "export")
      return exportFile({ timetable, sql: `select n, v from ${rows}`, path: "out/{{ ts_nodash }}.csv" });
    if (kind === "keyed") {
      const rules = [keep && { [keep]: "ver" }, step.thenHighest && { highest: "v" }].filter(Boolean);
      const accounts = step.name === "kept" && { accountsFor: nameOf("raw") };
      return model({
        timetable,
        sql: `select ${step.isPlain ? "k, ver" : "*"} from ${rows} t${step.filters ? " where ver is distinct from 1" : ""}`,
        snapshot: step.snapshot,
        // The oracle takes a dump as it comes.
        silence: ["partial-snapshot", "two-dumps"],
        ...(step.deletes && { deletedWhen: "ver = 2" }),
        key,
        ties,
        ...accounts,
        ...(rules.length > 0 && { keep: rules }),
      });
    }
    const sql = summarySql(step, nameOf, twinsOf(steps));
    return kind === "whole"
      ? table({ sql })
      : model({
          sql,
          timetable,
          silence: ["before-first-read", "no-past"],
          ...(kind === "past" && { dependsOnPast: true }),
        });
  };
  const vars = {
    is_1: 1,
    is_2: 2,
    is_3: 3,
    ...Object.fromEntries(steps.map(({ name, factor = 0 }) => [name, factor])),
  };
  return [...new Set(steps.map(homeOf))].map((name) =>
    pipeline({
      name,
      vars,
      macros: "macros.sql",
      schema: `s${seed}`,
      timetable: timetables[2],
      start: drawn.start,
      steps: Object.fromEntries(
        steps
          .filter((step) => homeOf(step) === name)
          .map((step) => [nameInFile(step), withEarlierName(step, stepOf(step))]),
      ),
    }),
  );
}
