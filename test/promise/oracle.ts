import { DAYS } from "./draw.ts";

// What each table must hold, from the final files alone, in plain TypeScript. `half` -1 is the opening interval.

const nullLast = (a, b, sign = 1) => (a === b ? 0 : a === null ? 1 : b === null ? -1 : sign * (a - b));

function keptOf(rows, keep) {
  const better = (a, b) =>
    (keep && nullLast(a.ver, b.ver, keep === "highest" ? -1 : 1)) ||
    b.half - a.half ||
    a.at - b.at ||
    a.v - b.v ||
    nullLast(a.ver, b.ver);
  const best = new Map();
  for (const row of rows.toSorted(better)) if (!best.has(row.k)) best.set(row.k, row);
  return [...best.values()];
}

export function expectedTables({ at }, steps, files, rate) {
  const tables = {};
  const named = Object.fromEntries(steps.map((step) => [step.name, step]));
  const summary = (step, rows, half, carried = 0) => ({
    half,
    n: rows.length,
    v: rows.reduce((total, row) => total + row.v, 0) * step.factor * (step.usesRate ? rate : 1) + carried,
    ...(step.extra ? { extra: 1 } : {}),
  });

  for (const step of steps) {
    const input = tables[step.from];
    if (step.kind === "lookup") tables[step.name] = [{ v: rate }];
    else if (step.kind === "source")
      tables[step.name] = [...files].flatMap(([half, rows]) => rows.map((row) => ({ ...row, half })));
    else if (step.kind === "keyed") tables[step.name] = keptOf(input, step.keep);
    else if (step.kind === "whole") tables[step.name] = [summary(step, input, undefined)];
    else {
      const upstream = named[step.from];
      const rowsFor = (start, end) => {
        const from = start - 2 * step.lookback;
        if (step.kind === "by") return input.filter((row) => (start < 0 || row.at >= at(from)) && row.at < at(end));
        if (step.kind !== "asOf")
          return input.filter((row) => (start < 0 ? row.half < 0 : row.half >= Math.max(0, from) && row.half < end));
        const hasEnded = (row) => row.half < 0 || row.half + upstream.span <= end;
        return upstream.kind === "keyed" ? keptOf(tables.raw.filter(hasEnded), upstream.keep) : input.filter(hasEnded);
      };
      const opening = step.kind === "asOf" ? [] : rowsFor(-1, 0);
      const own = opening.length > 0 ? [summary(step, opening, -1)] : [];
      for (let half = 0; half < 2 * DAYS; half += step.span) {
        const carried = step.kind === "past" ? own.reduce((total, row) => total + row.v, 0) : 0;
        own.push(summary(step, rowsFor(half, half + step.span), half, carried));
      }
      tables[step.name] = own;
    }
  }
  return tables;
}
