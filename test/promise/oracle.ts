import { DAYS } from "./draw.ts";

// What each table must hold, from the final files alone, in plain TypeScript. `half` -1 is the opening interval.

export const W_VALUES = { integer: 5, bigint: 3_000_000_000 };

const nullLast = (a, b, sign = 1) => (a === b ? 0 : a === null ? 1 : b === null ? -1 : sign * (a - b));

/** An interval is a dump if the source has rows in it, even where a keyed model in between keeps none of them. */
function keptOf(all, { key, keep, thenHighest, deletes, snapshot, filters }, landed) {
  const rows = all
    .filter(({ half }) => !snapshot || landed.every((other) => other.half <= half))
    .filter(({ ver }) => !filters || ver !== 1);
  const better = (a, b) =>
    (keep && nullLast(a.ver, b.ver, keep === "highest" ? -1 : 1)) ||
    (thenHighest && b.v - a.v) ||
    b.half - a.half ||
    a.at - b.at ||
    nullLast(a.k, b.k) ||
    a.v - b.v ||
    nullLast(a.ver, b.ver);
  const keyOf = (row) => JSON.stringify(key.map((name) => row[name]));
  const best = new Map();
  for (const row of rows.toSorted(better)) if (!best.has(keyOf(row))) best.set(keyOf(row), row);
  return [...best.values()].filter(({ ver }) => !(deletes && ver === 2));
}

/** From a table's rows after each interval, as [half, rows] in order: each row with when it came and went. */
function versionsOf(states) {
  const contentOf = ({ half: _, ...row }) => JSON.stringify(row);
  const versions = [];
  for (const [half, rows] of states) {
    const open = versions.filter(({ to }) => to === null);
    for (const version of open) if (!rows.some((row) => contentOf(row) === version.content)) version.to = half;
    for (const row of rows)
      if (!open.some(({ content }) => content === contentOf(row)))
        versions.push({ ...row, content: contentOf(row), from: half, to: null });
  }
  return versions.map(({ k, ver, from, to }) => ({ k, ver, from, to }));
}

/** For each value of some columns in any of the inputs: the value, and each input's rows for it. */
function byValue(columns, ...inputs) {
  const idOf = (row) => JSON.stringify(Object.fromEntries(columns.map((name) => [name, row[name]])));
  return [...new Set(inputs.flat().map(idOf))].map((id) => [
    JSON.parse(id),
    ...inputs.map((rows) => rows.filter((row) => idOf(row) === id)),
  ]);
}

/** For the steps in plain SQL. `halfOf` gives the interval of a model's that holds an instant. */
function plainSqlOf(step, input, other, halfOf) {
  const totalOf = ({ ver }) => other.find((sum) => ver !== null && sum.ver === ver)?.total ?? null;
  return {
    staging: () =>
      input
        .filter(({ v }) => v % 5 !== 0)
        .map(({ k, ver, v, at, half }) => ({ id: k, ver, v: v * step.factor, at, half })),
    sums: () =>
      byValue(["ver"], input).map(([value, rows]) => ({
        ...value,
        n: rows.length,
        total: rows.reduce((total, { v }) => total + v, 0),
      })),
    joined: () => input.map((row) => ({ k: row.k, v: row.v, ver: row.ver, total: totalOf(row) })),
    ranked: () =>
      input.map(({ k, v, total }) => ({
        k,
        v,
        total,
        place: 1 + input.filter((row) => row.k === k && row.v < v).length,
      })),
    facts: () =>
      input
        .map((row) => ({ v: row.v, total: totalOf(row), half: step.isByTime ? halfOf(row.at) : row.half }))
        .filter(({ total, half }) => total !== null && half !== undefined),
  }[step.kind]?.();
}

/** `reads` has what a mirror's origin held at each read, as [half, rows]. `factorOf` gives the factor that a step has for one of its intervals. */
export function expectedTables({ at, reads }, steps, files, rate, factorOf = (step) => step.factor) {
  const tables = {};
  const named = Object.fromEntries(steps.map((step) => [step.name, step]));
  const hasW = [...files.values()].some(({ w }) => w !== undefined);
  const worth = (step, row) => row.v + (row.isTwin ? 1000 : 0) + (step.usesWholeRow && "w" in row ? 70_000 : 0);
  const summary = (step, rows, half, carried = 0) => ({
    half,
    n: rows.length,
    v:
      rows.reduce((total, row) => total + worth(step, row), 0) * factorOf(step, half) * (step.usesRate ? rate : 1) +
      carried,
    ...(step.extra ? { extra: 1 } : {}),
  });

  const deliveredTo = ({ from, isPlain }) =>
    isPlain ? tables[from].map(({ k, ver, half }) => ({ k, ver, half })) : tables[from];
  const statesOf = (step) => {
    if (step.kind === "mirror") return [...new Map(reads)];
    const halves = [...new Set(tables.raw.map(({ half }) => half))].sort((a, b) => a - b);
    return halves.map((last) => [
      last,
      keptOf(
        deliveredTo(step).filter(({ half }) => half <= last),
        step,
        tables.raw.filter(({ half }) => half <= last),
      ),
    ]);
  };

  for (const step of steps) {
    const input = tables[step.from];
    const halves = Array.from({ length: (2 * DAYS) / step.span }, (_, index) => index * step.span);
    const halfOf = (ms) => (ms < at(0) ? -1 : halves.find((half) => ms < at(half + step.span)));
    const plain = plainSqlOf(step, input, tables[step.other], halfOf);
    if (plain !== undefined) tables[step.name] = plain;
    else if (step.kind === "lookup") tables[step.name] = [{ v: rate }];
    else if (step.kind === "source")
      tables[step.name] = [...files].flatMap(([half, { rows, w }]) =>
        rows.map((row) => ({ ...row, half, ...(hasW && { w: W_VALUES[w] ?? null }) })),
      );
    else if (step.kind === "typed") tables[step.name] = input.map(({ w: _, ...row }) => row);
    else if (step.kind === "export") tables[step.name] = input.filter(({ half }) => half >= 0);
    else if (step.kind === "keyed") tables[step.name] = keptOf(deliveredTo(step), step, tables.raw);
    else if (step.kind === "mirror") tables[step.name] = reads.at(-1)[1];
    else if (step.kind === "versions") tables[step.name] = versionsOf(statesOf(named[step.from]));
    else if (step.kind === "view" || step.kind === "fixedExport") tables[step.name] = input;
    else if (step.kind === "shifted")
      tables[step.name] = input
        .filter(({ v }) => v % 2)
        .map(({ k, ver, at: ms, half }) => ({ k, next_ver: ver === null ? null : ver + 1, at: ms, half }));
    else if (step.kind === "per") {
      const others = tables.shifted.map((row) => ({ ...row, ver: row.next_ver }));
      tables[step.name] = byValue(step.per, input, others).map(([value, own, theirs]) => ({
        ...value,
        ...summary(step, own, undefined),
        m: theirs.length,
        at: Math.min(...[...own, ...theirs].map((row) => row.at)),
      }));
    } else if (step.kind === "chained")
      tables[step.name] = byValue(["m"], input).flatMap(([value, rows]) =>
        rows.filter(({ n }) => n > 0).map(({ v }) => ({ ...value, v, peers: rows.length })),
      );
    else if (step.kind === "whole") tables[step.name] = [summary(step, input, undefined)];
    else {
      const upstream = named[step.from];
      const rowsFor = (start, end) => {
        const from = start - 2 * step.lookback;
        if (step.kind === "by") return input.filter((row) => (start < 0 || row.at >= at(from)) && row.at < at(end));
        if (step.kind !== "asOf")
          return input.filter((row) => (start < 0 ? row.half < 0 : row.half >= Math.max(0, from) && row.half < end));
        const hasEnded = (row) => row.half < 0 || row.half + upstream.span <= end;
        if (upstream.kind === "mirror") return reads.findLast(([half]) => hasEnded({ half }))?.[1] ?? [];
        return upstream.kind === "keyed"
          ? keptOf(tables[upstream.from].filter(hasEnded), upstream, tables.raw.filter(hasEnded))
          : input.filter(hasEnded);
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
