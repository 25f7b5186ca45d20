// Draws a pipeline and a history as plain data. Neither this nor the oracle uses any of Daybook's code.

import { seededDraws } from "../support/random.ts";

const HOUR = 3_600_000;
const SETTINGS = [
  { zone: "UTC", start: "2024-02-27" },
  { zone: "Europe/Berlin", start: "2024-03-29" },
  { zone: "America/New_York", start: "2024-11-01" },
  { zone: "Australia/Lord_Howe", start: "2024-10-05" },
];
export const DAYS = 4;

const noons = new Map();

/** Local midnights and noons from six days before the start, found by reading the zone's clock every half hour. */
function halfDays({ zone, start }) {
  if (noons.has(zone)) return noons.get(zone);
  const clock = new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "short" });
  const all = [];
  for (let ms = Date.parse(start) - 8 * 24 * HOUR; ms < Date.parse(start) + 12 * 24 * HOUR; ms += HOUR / 2) {
    if (/ (00|12):00$/.test(clock.format(ms))) all.push({ ms, text: clock.format(ms) });
  }
  const first = all.findIndex(({ text }) => text === `${start} 00:00`);
  const at = (half) => all[first + half].ms;
  noons.set(zone, at);
  return at;
}

function drawSteps({ int, chance, pick }, span) {
  const steps = [{ name: "raw", kind: "source", span }];
  const derive = (step) => steps.push({ from: steps.at(-1).name, span, ...step });
  const keep = () => pick([undefined, "lowest", "highest"]);
  if (chance(0.4)) derive({ name: "typed", kind: "typed", type: pick(["double", "interval", "nested"]) });
  if (chance(0.65)) {
    derive({
      name: "kept",
      kind: "keyed",
      key: pick([["k"], ["k"], ["k", "ver"]]),
      keep: keep(),
      ties: pick(["any", "fail"]),
    });
    if (chance(0.2)) derive({ name: "again", kind: "keyed", key: ["ver"], keep: keep(), ties: "any" });
  }
  const rowSteps = [...steps];
  for (let count = 1 + int(3), made = 0; made < count; made++) {
    const kind = pick(["by", "by", "interval", "asOf", "past", "whole"]);
    const chained = steps.filter((step) => step.kind !== "whole" && step.kind !== "lookup");
    const from = kind === "by" || chance(0.5) ? pick([rowSteps.at(-1), pick(rowSteps)]) : pick(chained);
    const spans = kind === "by" || kind === "asOf" ? [1, 2, 4] : [1, 2, 4].filter((each) => each >= from.span);
    const usesRate = chance(0.2);
    if (usesRate && steps[0].kind !== "lookup")
      steps.unshift({ name: "rate", kind: "lookup", isExternal: chance(0.4) });
    steps.push({
      name: `r${made}`,
      kind,
      from: from.name,
      readsRows: rowSteps.includes(from),
      spans,
      span: pick(spans),
      lookback: (kind === "by" || kind === "interval") && chance(0.4) ? 1 + int(2) : 0,
      usesRate,
      usesWholeRow: chance(0.4),
      isInSecondPipeline: chance(0.25),
      // Where its factor is written: in the SQL, in a var, or in whichever of three lines is not a comment.
      factorIn: pick(["sql", "var", "comments"]),
      factor: 1,
      extra: false,
      comment: 0,
    });
  }
  const last = steps.at(-1);
  if (last.kind !== "whole" && chance(0.25))
    steps.push({ name: "out", kind: "export", from: last.name, span: last.span });
  return steps;
}

/** How the input comes. It has a generator of its own, so that a seed's history does not depend on it. */
function drawDelivery(seed, input) {
  const { chance, pick } = seededDraws(~seed);
  if (input !== "csv") return { isPaged: input === "function" && chance(0.5) };
  const timing = pick(["dated", "dated", "optional", "arrival", "arrival"]);
  return { timing, form: pick(["csv", "dressed.csv", "zip", "xlsx"]), hasCopies: chance(0.3) };
}

/**
 * Adds tables with `per` and what reads them, and puts edits to them among the history's other moves. This too has a
 * generator of its own.
 */
function addSpanning(seed, steps, ops) {
  const { int, chance, pick } = seededDraws(seed ^ 0x5bd1e995);
  const [source, ...derived] = steps.filter(({ kind }) => ["source", "typed", "keyed"].includes(kind));
  for (const step of derived) step.thenHighest = step.kind === "keyed" && chance(0.3);
  if (chance(0.4)) return;
  const add = (step) => steps.push({ factor: 1, comment: 0, isInSecondPipeline: chance(0.2), ...step });
  const edit = (step, change) => ops.splice(int(ops.length + 1), 0, { op: "edit", step, change });
  add({ name: "shifted", kind: "shifted", from: "raw", span: source.span });
  add({
    name: "p0",
    kind: "per",
    from: pick([source, ...derived]).name,
    per: pick([["k"], ["ver"], ["k", "ver"]]),
    usesRate: steps[0].kind === "lookup" && chance(0.5),
    failsSome: chance(0.4),
    isElsewhere: chance(0.3),
  });
  edit("p0", { isElsewhere: false });
  if (chance(0.3)) edit("p0", { factor: 2 });
  if (chance(0.15)) edit("p0", { per: pick([["k"], ["k", "ver"]]) });
  if (chance(0.6)) add({ name: "p1", kind: "chained", from: "p0" });
  const summary = { factorIn: "sql", lookback: 0 };
  if (chance(0.6)) add({ ...summary, name: "p2", kind: "by", from: "p0", span: pick([1, 2, 4]) });
  if (chance(0.4)) {
    add({ name: "seen", kind: "view", from: "p0" });
    add({ ...summary, name: "p3", kind: "whole", from: "seen" });
    if (chance(0.5)) add({ name: "fixed", kind: "fixedExport", from: "p3" });
  }
}

/** Adds deletes, dumps, versions and a mirror, with a generator of their own. */
function addChanging(seed, steps, ops) {
  const { int, chance, pick } = seededDraws(seed ^ 0x27d4eb2f);
  const { span } = steps.find(({ kind }) => kind === "source");
  const add = (step) =>
    steps.push({ span, factor: 1, comment: 0, factorIn: "sql", lookback: 0, isInSecondPipeline: chance(0.2), ...step });
  const at = (op) => ops.splice(int(ops.length + 1), 0, op);
  const rule = () => ({ deletes: chance(0.5), snapshot: chance(0.3) });
  // Its rows have so few columns that they often come again unchanged.
  if (chance(0.4))
    add({
      name: "plain",
      kind: "keyed",
      from: "raw",
      isPlain: true,
      // So that its SQL may leave nothing of a dump.
      filters: seed % 2 === 0,
      key: ["k"],
      ties: "any",
      keep: pick([undefined, "highest"]),
    });
  for (const step of steps.filter(({ kind }) => kind === "keyed")) {
    if (step.isPlain || chance(0.5)) Object.assign(step, rule());
    if (chance(0.1)) at({ op: "edit", step: step.name, change: rule() });
    if (step.isPlain || chance(0.3)) add({ name: `${step.name}_versions`, kind: "versions", from: step.name });
  }
  if (chance(0.75)) return;
  add({ name: "live", kind: "mirror", hasHistory: chance(0.5) });
  if (chance(0.7)) add({ name: "live_then", kind: "asOf", from: "live", span: pick([1, 2, 4]) });
  if (chance(0.7)) add({ name: "live_versions", kind: "versions", from: "live" });
  for (let count = 3 + int(5); count > 0; count--) {
    const rows = [null, 1, 2, 3].filter(() => chance(0.7)).map((k) => ({ k, ver: pick([null, 0, 0]), v: int(2) }));
    at({ op: "origin", rows });
  }
}

/** Adds a chain of tables in plain SQL over a staging view, and a model that joins its interval to one of them. */
function addPlainSql(seed, steps, ops) {
  const { int, chance, pick } = seededDraws(seed ^ 0x165667b1);
  if (chance(0.35)) return;
  const rows = steps.filter(({ kind, isPlain }) => ["source", "typed", "keyed"].includes(kind) && !isPlain);
  const add = (step) => steps.push({ factor: 1, comment: 0, isInSecondPipeline: chance(0.15), ...step });
  const at = (step, change) => ops.splice(int(ops.length + 1), 0, { op: "edit", step, change });
  const { span } = rows[0];
  add({ name: "staged", kind: "staging", from: pick(rows).name });
  add({ name: "sums", kind: "sums", from: "staged" });
  add({ name: "joined", kind: "joined", from: "raw", other: "sums" });
  if (chance(0.6)) add({ name: "ranked", kind: "ranked", from: "joined" });
  if (chance(0.6)) add({ name: "facts", kind: "facts", from: "staged", other: "sums", span, isByTime: chance(0.5) });
  if (chance(0.25)) at("staged", { factor: 2 });
  if (chance(0.2)) at(pick(["staged", "sums", "joined"]), { isRenamed: true });
  if (chance(0.15)) at("sums", { isWhole: true });
  if (chance(0.1)) at("sums", { isWhole: false });
}

/** Renames steps at any point of the history. Gives an edit to be previewed at its end, if there is one. */
function addRenamesAndPreview(seed, steps, ops, { timing }) {
  const { int, chance, pick } = seededDraws(seed + 19_000_019);
  // The test reads the record of arrivals under the source's first name.
  const renamable = steps.filter(({ kind }) => kind !== "lookup" && !(kind === "source" && timing === "arrival"));
  for (let count = pick([0, 0, 1, 2]); count > 0; count--)
    ops.splice(int(ops.length + 1), 0, { op: "edit", step: pick(renamable).name, change: { isRenamed: true } });
  const step = pick(steps.filter(({ kind, factor }) => kind === "keyed" || factor !== undefined));
  const change =
    step.kind === "keyed"
      ? { keep: pick(["lowest", "highest"]), ties: "any" }
      : { factor: 1 + int(3), extra: chance(0.3) };
  return chance(0.3) ? { step: step.name, change } : undefined;
}

/** Time is counted in half days from the start. A step's `span` is the half days in one of its intervals. */
export function draw(seed) {
  const random = seededDraws(seed);
  const { int, chance, pick } = random;
  const setting = pick(SETTINGS);
  const at = halfDays(setting);
  const span = pick([1, 2, 2]);
  const input = pick(["csv", "csv", "parquet", "parquet", "function"]);
  const hasHistory = input !== "function" && chance(0.3);
  const steps = drawSteps(random, span);
  const delivery = drawDelivery(seed, input);
  // Files that arrive together may well have the same key.
  for (const step of delivery.timing === "arrival" ? steps : []) step.ties &&= "any";
  const summaries = steps.filter((step) => step.factor !== undefined);

  let serial = 0;
  const rowAt = (half) => ({
    k: chance(0.1) ? null : int(5),
    v: ++serial,
    ver: chance(0.15) ? null : int(3),
    // On a boundary, just before one or just after, from days earlier to a little ahead.
    at: at(Math.max(-3, half - pick([0, 0, 1, 2, 4, 6, -1]))) + pick([0, -1, 1, 3 * HOUR]),
    // Which of two values it has that are easily taken for each other.
    isTwin: chance(0.3),
  });
  const rowsFor = (half) => Array.from({ length: pick([0, 1, 2, 2, 3, 4]) }, () => rowAt(half));
  const slots = [...(hasHistory ? [-1] : []), ...Array.from({ length: (2 * DAYS) / span }, (_, index) => index * span)];
  const files = new Map();
  const landed = (half, file) => ({ op: "land", half, file: files.set(half, file).get(half) });
  const failsTies = steps.some((step) => step.ties === "fail");
  /** The same file, with nothing in it that would fail its interval. */
  const mended = ({ rows, ...file }) => ({
    ...file,
    failsCheck: false,
    rows: rows.filter((row, index) => !failsTies || rows.findIndex(({ k }) => k === row.k) === index),
  });
  const land = (half) => {
    const old = files.get(half);
    const first = (change) => old.rows.map((row, index) => (index === 0 ? { ...row, ...change(row) } : row));
    const twinned = () => ({ ...old, rows: first(({ isTwin }) => ({ isTwin: !isTwin })) });
    if (old && chance(0.3)) return landed(half, twinned());
    const edits = old
      ? [[...old.rows, rowAt(half)], old.rows.slice(1), first(() => ({ at: rowAt(half).at })), old.rows]
      : [];
    const file = {
      rows: pick([...edits, rowsFor(half)]),
      // The type of a further column, if it has that.
      w: input === "parquet" && chance(0.25) ? pick(["integer", "bigint"]) : undefined,
      rejects: input === "csv" && chance(0.15) ? 1 : 0,
      failsCheck: chance(0.06),
    };
    return landed(half, chance(0.8) ? { ...mended(file), failsCheck: file.failsCheck } : file);
  };
  const mendAll = () =>
    [...files]
      .filter(([, file]) => file.failsCheck || mended(file).rows.length < file.rows.length)
      .map(([half, file]) => landed(half, mended(file)));

  const ops = slots.filter(() => chance(0.75)).map(land);
  let nowHalf = pick([4, 6, 8, 8]);
  const command = (isWhole) => {
    const from = int(2 * DAYS);
    const range = isWhole ? {} : { from, to: from + 1 + int(2 * DAYS - from), force: chance(0.2) };
    const only = !isWhole && chance(0.3) ? { step: pick(steps).name, follow: chance(0.5) } : {};
    return {
      op: "run",
      nowHalf,
      ...range,
      ...only,
      order: pick(["oldest", "newest", "random"]),
      seed: int(1000),
      batch: pick([1, 2, undefined, undefined, undefined]),
      applyChanges: chance(0.3),
      allowLoss: chance(0.5),
      refetch: chance(0.5),
      sideEffects: chance(0.85),
      pipeline: only.step === undefined && chance(0.2) ? pick(["first", "second"]) : undefined,
      crash: chance(0.2) ? { afterCommits: int(4), delayMs: int(40) } : undefined,
    };
  };
  const edit = () => {
    const step = pick([...steps.filter(({ kind }) => kind === "keyed"), ...summaries]);
    if (step.kind === "keyed")
      return { op: "edit", step: step.name, change: { keep: pick([undefined, "lowest", "highest"]) } };
    const isRead = steps.some(({ from }) => from === step.name);
    const factor = { factor: 1 + int(3) };
    const changes = [
      factor,
      factor,
      { extra: chance(0.6) },
      { lookback: step.lookback && int(3) },
      { comment: 1 + int(9) },
    ];
    return { op: "edit", step: step.name, change: pick(isRead ? changes : [...changes, { span: pick(step.spans) }]) };
  };
  const removed = new Set();
  for (let rounds = 1 + int(3), round = 0; round < rounds; round++) {
    if (chance(0.15)) ops.push({ op: "skip", nowHalf });
    ops.push(command(chance(0.6)));
    for (let count = 1 + int(2); count > 0; count--) ops.push(land(pick(slots)));
    if (chance(0.3)) ops.push(edit());
    if (chance(0.2)) ops.push({ op: "rate", value: 1 + int(4) });
    const gone = pick(slots);
    if (chance(0.12) && removed.add(gone)) ops.push({ op: "remove", half: gone });
    nowHalf = Math.min(8, nowHalf + int(4));
  }
  const staysEmpty = (half) => delivery.timing === "optional" && half >= 0 && !files.has(half);
  for (const half of slots.filter((each) => !staysEmpty(each)))
    if (!files.has(half) || removed.has(half)) ops.push(files.has(half) ? landed(half, files.get(half)) : land(half));
  ops.push(...mendAll());

  // Once all has caught up: an edit that nobody applies, and a late row that redoes intervals all the same.
  const half = pick(slots);
  const late = { ...files.get(half), rows: [...(files.get(half)?.rows ?? []), { ...rowAt(half), k: 9 }] };
  const unapplied = chance(0.3) ? { step: pick(summaries).name, half, file: late } : undefined;
  const keyType = pick(["integer", "text"]);
  addSpanning(seed, steps, ops);
  addChanging(seed, steps, ops);
  const previewed = addRenamesAndPreview(seed, steps, ops, delivery);
  addPlainSql(seed, steps, ops);
  return { ...setting, ...delivery, previewed, at, input, hasHistory, steps, ops, unapplied, keyType };
}
