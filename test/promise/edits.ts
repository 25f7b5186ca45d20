// An edit of each option of each kind. `was` and `now` are laid over the kind's own options, and `moves` says that rows must differ.
// `isUnforeseen` says that diff would need the origin, and `flags` are what the edit asks for besides --apply-changes.

import { daily } from "daybook";
import { sheetsWith } from "../support/workbook.ts";
import { zipOf } from "../support/zip.ts";

const to = (now, rest = {}) => ({ now, ...rest });
const moving = (now, rest = {}) => ({ now, moves: true, ...rest });
const TEXT = { id: "integer", v: "text" };
const rowsOf = (day) => `id,v,seen\n${day},a${day},2024-01-0${day} 12:00\n${day + 10},b,2024-01-0${day} 13:00\n`;
/** An edit that reads the same file another way. */
const reading = (content, was, now, ending = "csv") =>
  moving(now, { was: { columns: TEXT, ...was }, content, ending, needsText: true });

export const DEFAULT_INPUT = { content: rowsOf, ending: "csv" };
const COLUMNS = { id: "integer", v: "text", seen: "timestamp" };
const FROM_BASE = "select id, v, seen from {{ interval_rows('base') }}";
const WHOLE = "select id, v from {{ ref('base') }}";
const IN_WINDOW = "from things where seen >= '{{ data_interval_start }}' and seen < '{{ data_interval_end }}'";

export const ORIGIN = `create table things (id int primary key, v text, seen timestamptz, naive timestamp);
  insert into things select d + 3, 'v' || d, t, t from generate_series(-2, 2) d, lateral (select timestamp '2024-01-01 12:00' + d * interval '1 day' as t) x;
  create table others as select id, upper(v) as v, seen, naive from things; alter table others add primary key (id)`;

/** Each kind's options before an edit, given where its input is. */
export const BASES = {
  files: ({ ending }) => ({ path: `in/{{ ds }}.${ending}`, columns: COLUMNS }),
  http: ({ ending, api }) => ({ url: `${api}/in/{{ ds }}.${ending}`, format: ending, columns: COLUMNS }),
  source: () => ({ read: ({ ds }) => [{ id: Number(ds.at(-1)), v: "a", seen: `${ds} 12:00` }], columns: COLUMNS }),
  database: ({ origin }) => ({ url: origin, sql: `select id, v, seen, naive ${IN_WINDOW}` }),
  mirror: ({ origin }) => ({ url: origin, table: "things" }),
  model: () => ({ sql: FROM_BASE }),
  table: ({ ending, needsText }) =>
    needsText ? { path: `in/2024-01-01.${ending}`, columns: COLUMNS } : { sql: WHOLE },
  view: () => ({ sql: WHOLE }),
  external: () => ({ table: "raw.one" }),
  exportFile: () => ({
    sql: "select id, '=' || v as v from {{ interval_rows('base') }} order by 1",
    path: "out/{{ ds }}.csv",
  }),
  task: () => ({ run: () => {} }),
  sync: () => ({ from: "base", key: "id", run: () => {} }),
  shell: () => ({ command: "mkdir -p out; echo $WORD > out/{{ ds }}.csv", env: { WORD: "a" }, onChange: "rebuild" }),
};

const ITEMS = "select id from {{ interval_rows('base') }}";
const OF_ITEM = { id: { type: "integer", from: "$item.id" }, v: "text" };
const eachOfApi = {
  was: ({ api }) => ({
    url: `${api}/one.json?id={{ item.id }}`,
    format: "json",
    columns: OF_ITEM,
    forEach: `${ITEMS} where id < 10`,
  }),
  files: { "one.json": '[{ "v": "a" }]' },
  isUnforeseen: true,
};
const listed = {
  url: undefined,
  table: undefined,
  key: "id",
  columns: TEXT,
  read: ({ since }) => [{ id: 1, v: `${since > 0}` }],
};

/** `warehouses/lake/engines.test.ts` makes this edit. */
const NEEDS_TRINO = { isTestedApart: true };

const SHARED = {
  // What these do to rows goes by their records, and is drawn in lifecycle.test.ts.
  expire: to({ expire: "P9999D" }),
  freeze: to({ freeze: "P9999D" }),
  overRetained: to({ overRetained: true }),
  personal: to({ personal: { customer: "id" } }, { needsText: true }),
  blank: to({ blank: ["v"] }, { was: { personal: { customer: "id" } }, needsText: true }),
  was: to({ was: "never" }),
  description: to({ description: "Things" }),
  tags: to({ tags: ["some"] }),
  descriptions: to({ descriptions: { id: "Its number" } }),
  grants: to({ grants: { select: ["public"] } }),
  indexes: to({ indexes: [["id"]] }),
  dependsOn: to({ dependsOn: ["base"] }),
  retries: to({ retries: 2 }),
  retryDelay: to({ retryDelay: "PT2S" }),
  timeout: to({ timeout: "PT1H" }),
  timetable: to({ timetable: daily() }),
  start: to({ start: "2024-01-01" }, { was: { start: "2024-01-02" } }),
  version: to({ version: 2 }),
  onChange: to({ onChange: "forward-only" }),
  silence: to({ silence: ["clock"] }),
  checks: to({ checks: { some: "select * from {{ this }} where id is null" } }),
  schema: to({ schema: "elsewhere" }),
  time: to({ time: "seen" }),
  recheck: to({ recheck: "P1D" }),
  refresh: to({ refresh: "P1D", silence: ["window-on-updates"] }),
  retention: to({ retention: "P30D" }),
  concurrency: to({ concurrency: 2 }),
  saveAs: to({ saveAs: "saved/{{ ds }}.csv" }),
  complete: to({ complete: true }),

  columns: moving({ columns: { ...COLUMNS, id: "text" } }, { needsText: true }),
  timezone: moving({ timezone: "Asia/Tokyo" }, { needsText: true }),
  format: reading(
    (day) => `{"v":"a${day}"}\n`,
    { columns: { v: "text" }, format: "csv", header: false, quote: false, separator: "|" },
    { format: "jsonl", header: undefined, quote: undefined, separator: undefined },
  ),
  rowsPath: reading(
    (day) => `{"a":[{"id":${day},"v":"a"}],"b":[{"id":${day},"v":"b"}]}`,
    { rowsPath: "a" },
    { rowsPath: "b" },
    "json",
  ),
  separator: reading(
    (day) => `${day},a;b\n`,
    { columns: { a: "text", v: "text" }, header: false, separator: "," },
    { separator: ";" },
  ),
  quote: reading((day) => `id,v\n${day},'a'\n`, {}, { quote: "'" }),
  escape: reading((day) => `id,v\n${day},a\\\\b\n`, {}, { escape: "\\" }),
  comment: reading((day) => `v,id\n# a,${day}\nb,${day}\n`, {}, { comment: "#" }),
  sheet: reading(
    (day) =>
      sheetsWith({
        a: [
          ["id", "v"],
          [day, "a"],
        ],
        b: [
          ["id", "v"],
          [day, "b"],
        ],
      }),
    { sheet: "a" },
    { sheet: "b" },
    "xlsx",
  ),
  member: reading(
    (day) => zipOf({ "a.csv": `id,v\n${day},a\n`, "b.csv": `id,v\n${day},b\n` }),
    { member: "a.csv" },
    { member: "b.csv" },
    "zip",
  ),
  header: reading((day) => `v\na${day}\n`, { columns: { v: "text" } }, { header: false }),
  footer: reading(
    (day) => `v,w\na,${day}\nEnd,\n`,
    { columns: { v: "text", w: "text" }, silence: ["footnotes"] },
    { footer: "End" },
  ),
  encoding: reading(
    (day) => Buffer.from(`id,v\n${day},\xe9\n`, "latin1"),
    { encoding: "windows-1252" },
    { encoding: "windows-1251" },
  ),
  decimal: reading(
    (day) => `id;v\n${day};1,234\n`,
    { columns: { id: "integer", v: "double" }, decimal: "." },
    { decimal: "," },
  ),
  nulls: reading((day) => `id,v\n${day},NA\n`, {}, { nulls: ["NA"] }),
  trim: reading((day) => `id,v\n${day}, a \n`, {}, { trim: false }),
  badRows: to({ badRows: "reject" }, { needsText: true }),
  copies: to({ copies: "once" }, { needsText: true }),
};

const fromFile = (sql) => moving({ sql: undefined, file: "s.sql" }, { files: { "s.sql": sql } });
const twice = { "in/2024-01-01.b.csv": rowsOf(1) };
const keyed = {
  was: { sql: "select id % 10 as id, v, seen from {{ interval_rows('base') }}", key: "id", keep: { lowest: "seen" } },
};
const byName = { path: "in/*.csv", byArrival: true };

const OWN = {
  files: {
    path: moving(
      { path: "other/{{ ds }}.csv" },
      {
        flags: { allowLoss: true },
        files: Object.fromEntries([1, 2, 3].map((day) => [`other/2024-01-0${day}.csv`, rowsOf(day + 1)])),
      },
    ),
    copies: moving({ copies: "once" }, { was: { path: "in/{{ ds }}*.csv", copies: "all" }, files: twice }),
    history: moving({ history: "old/*.csv" }, { files: { "old/a.csv": "id,v,seen\n99,z,2023-01-01 00:00\n" } }),
    marker: to({ marker: "_SUCCESS" }, { files: { "in/_SUCCESS": "" } }),
    grace: to({ grace: "PT1H" }),
    byArrival: to(byName, { isUnforeseen: true }),
    saveAs: to({ saveAs: ".daybook/extracts/p/s" }, { was: byName }),
    optionalOn: to({ optionalOn: "any" }),
    reusedNames: to({ reusedNames: "correction" }, { was: byName }),
  },
  http: {
    url: moving(({ api }) => ({ url: `${api}/in/{{ ds }}.csv?upper` }), { isUnforeseen: true }),
    method: moving({ method: "POST" }, { isUnforeseen: true }),
    headers: moving({ headers: { "x-case": "upper" } }, { isUnforeseen: true }),
    body: moving({ body: "upper" }, { was: { body: "lower", method: "POST" }, isUnforeseen: true }),
    auth: to({ auth: () => ({ authorization: "Bearer a" }) }),
    format: { ...SHARED.format, flags: { refetch: true }, isUnforeseen: true },
    paging: to({ paging: false }),
    rowsOptional: { ...SHARED.rowsPath, now: { rowsOptional: true }, moves: false },
    failOn: to({ failOn: [] }),
    rate: to({ rate: 1000 }),
    forEach: moving({ forEach: ITEMS }, eachOfApi),
    history: to({ history: true }, eachOfApi),
    notFound: to({ notFound: "skip" }, eachOfApi),
    maxBytes: to({ maxBytes: 100_000 }),
    independent: to({ independent: true }),
  },
  source: {
    read: moving({ read: ({ ds }) => [{ id: 7, v: ds, seen: null }], version: 2 }, { isUnforeseen: true }),
    forEach: moving({ forEach: ITEMS, columns: OF_ITEM }, { isUnforeseen: true }),
    saveAs: to({ saveAs: "saved/{{ ds }}.jsonl" }),
    history: to(
      { history: true },
      {
        was: { read: ({ start }) => [{ id: start.getUTCFullYear(), v: "a", seen: null }] },
        moves: true,
        isUnforeseen: true,
      },
    ),
    independent: to({ independent: true }),
  },
  database: {
    independent: to({ independent: true }),
    url: to(({ origin }) => ({ url: `${origin}?application_name=other` })),
    sql: moving({ sql: `select id, upper(v) as v, seen, naive ${IN_WINDOW}` }, { isUnforeseen: true }),
    file: { ...fromFile(`select id + 1 as id, v, seen, naive ${IN_WINDOW}`), isUnforeseen: true },
    saveAs: to({ saveAs: "saved/{{ ds }}.parquet" }),
    history: moving({ history: true }, { isUnforeseen: true }),
    timezone: moving({ timezone: "Asia/Tokyo" }),
  },
  // A chain is the only record of the past, so an edit of what is read holds from the next read.
  mirror: {
    independent: to({ independent: true }),
    url: to(({ origin }) => ({ url: `${origin}?application_name=other` })),
    table: to({ table: "others" }),
    sql: to({ table: undefined, sql: "select * from others", key: "id" }),
    file: {
      ...fromFile("select * from others"),
      was: { table: undefined, sql: "select * from things", key: "id" },
      moves: false,
    },
    key: to({ key: "id" }),
    http: to(({ api }) => ({ read: undefined, http: { url: `${api}/one.json` } }), { was: listed }),
    read: to({ read: () => [] }, { was: listed }),
    overlap: to({ overlap: "P1D" }, { was: listed }),
    fullEvery: to({ fullEvery: "P1D" }, { was: listed }),
    exclude: to({ exclude: ["naive"] }),
    columns: moving({ columns: { id: "text" } }),
    history: to({ history: true }),
    saveAs: to({ saveAs: ".daybook/extracts/p/s" }),
    timezone: to({ timezone: "Asia/Tokyo" }),
  },
  model: {
    engine: NEEDS_TRINO,
    sql: moving({ sql: `${FROM_BASE} where id > 10` }),
    file: fromFile(`${FROM_BASE} where id < 10`),
    key: moving({ key: "v" }),
    keep: moving({ keep: { highest: "seen" } }, keyed),
    ties: to({ ties: "any" }, keyed),
    deletedWhen: moving({ deletedWhen: "v = 'a2'" }, keyed),
    snapshot: moving({ snapshot: true }, keyed),
    accountsFor: to({ accountsFor: "base" }, { was: { key: "id" } }),
    dependsOnPast: to({ dependsOnPast: true }),
    opening: moving(
      { opening: false },
      { was: { sql: "select id, v, seen from {{ interval_rows('base', by='seen') }}", start: "2024-01-02" } },
    ),
  },
  table: {
    engine: NEEDS_TRINO,
    sql: moving({ sql: `${WHOLE} where id > 10` }),
    file: fromFile(`${WHOLE} where id < 10`),
    path: moving({ path: "in/2024-01-02.csv" }, { needsText: true, flags: { allowLoss: true } }),
    copies: moving(
      { copies: "once" },
      { was: { path: "in/2024-01-01*.csv", copies: "all" }, files: twice, needsText: true },
    ),
    incremental: to({ incremental: false }),
    per: moving({ per: "v" }, { was: { sql: "select max(id) as id from {{ rows_per('base') }}", per: "id" } }),
  },
  view: { sql: moving({ sql: `${WHOLE} where id > 10` }), file: fromFile(`${WHOLE} where id < 10`) },
  external: { table: moving({ table: "raw.two" }) },
  exportFile: {
    sql: moving({ sql: `${FROM_BASE} order by 1` }),
    file: fromFile(`${FROM_BASE} order by 1 desc`),
    path: moving({ path: "out/{{ ds }}.jsonl" }),
    format: moving({ format: "tsv" }),
    escapeFormulas: moving({ escapeFormulas: false }),
    complete: to({ complete: false }, { was: { sql: `${WHOLE} order by 1`, path: "out/all.csv" } }),
  },
  task: { run: to({ run: () => 1 }), whole: to({ whole: true }) },
  sync: {
    from: to({ from: "p.base" }),
    key: to({ key: ["id", "v"] }, { flags: { rebuild: ["s"] } }),
    run: to({ run: () => 1 }),
    batch: to({ batch: 1 }),
    saveAs: to({ saveAs: ".daybook/extracts/p/s" }),
  },
  shell: {
    whole: moving({ whole: true, command: "mkdir -p out; echo all > out/all.csv" }),
    command: moving({ command: "echo c > out/{{ ds }}.csv; true" }, { files: { "out/.keep": "" } }),
    env: moving({ env: { WORD: "b" } }),
  },
};

export const hasOwnEdit = (kind, option) => OWN[kind]?.[option] !== undefined;

/** Absent if nobody has written one. A kind that writes its own extracts has no text for such an edit to read otherwise. */
export function editOf(kind, option) {
  const edit = OWN[kind]?.[option] ?? SHARED[option];
  const isInert = edit?.content !== undefined && ["source", "database"].includes(kind);
  return isInert ? { now: { [option]: edit.now[option] }, mayBeRefused: true } : edit;
}
