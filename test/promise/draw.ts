// Draws a pipeline and a history as plain data. Neither this nor the oracle uses any of Daybook's code.

const HOUR = 3_600_000;
const SETTINGS = [
  { zone: "UTC", start: "2024-02-27" },
  { zone: "Europe/Berlin", start: "2024-03-29" },
  { zone: "America/New_York", start: "2024-11-01" },
  { zone: "Australia/Lord_Howe", start: "2024-10-05" },
];
export const DAYS = 4;

function generator(seed) {
  let state = Math.imul(seed + 1, 2654435761) >>> 0 || 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  for (let warm = 0; warm < 8; warm++) next();
  const int = (count) => Math.floor(next() * count);
  return { int, chance: (share) => next() < share, pick: (items) => items[int(items.length)] };
}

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

/** Time is counted in half days from the start. A step's `span` is the half days in one of its intervals. */
export function draw(seed) {
  const { int, chance, pick } = generator(seed);
  const setting = pick(SETTINGS);
  const at = halfDays(setting);
  const span = pick([1, 2, 2]);
  const hasHistory = chance(0.3);
  const steps = [{ name: "raw", kind: "source", span }];
  if (chance(0.75))
    steps.push({ name: "kept", kind: "keyed", from: "raw", span, keep: pick([undefined, "lowest", "highest"]) });
  const rowSteps = [...steps];
  for (let count = 1 + int(3), made = 0; made < count; made++) {
    const kind = pick(["by", "by", "interval", "asOf", "past", "whole"]);
    const chained = steps.filter((step) => step.kind !== "whole" && step.kind !== "lookup");
    const from = kind === "by" || chance(0.5) ? pick([rowSteps.at(-1), pick(rowSteps)]) : pick(chained);
    const spans = kind === "by" || kind === "asOf" ? [1, 2, 4] : [1, 2, 4].filter((each) => each >= from.span);
    const lookback = (kind === "by" || kind === "interval") && chance(0.4) ? 1 + int(2) : 0;
    const usesRate = chance(0.2);
    if (usesRate && !steps.some((step) => step.kind === "lookup")) steps.unshift({ name: "rate", kind: "lookup" });
    steps.push({
      name: `r${made}`,
      kind,
      from: from.name,
      span: pick(spans),
      lookback,
      usesRate,
      factor: 1,
      extra: false,
    });
  }

  const rowsFor = (half) =>
    Array.from({ length: pick([0, 1, 2, 2, 3, 4]) }, () => ({
      k: chance(0.1) ? null : int(5),
      v: 1 + int(99),
      ver: chance(0.15) ? null : int(3),
      // On a boundary, just before one or just after, from days earlier to a little ahead.
      at: at(Math.max(-3, half - pick([0, 0, 1, 2, 4, 6, -1]))) + pick([0, -1, 1, 3 * HOUR]),
    }));
  const slots = [...(hasHistory ? [-1] : []), ...Array.from({ length: (2 * DAYS) / span }, (_, index) => index * span)];
  const files = new Map();
  const land = (half) => {
    const old = files.get(half);
    const [fresh] = [...rowsFor(half), { k: 0, v: 7, ver: 1, at: at(half) }];
    const edited =
      old &&
      pick([
        [...old, fresh],
        old.slice(1),
        old.map((row, index) => (index === 0 ? { ...row, at: fresh.at } : row)),
        old,
        rowsFor(half),
      ]);
    files.set(half, edited ?? rowsFor(half));
    return { op: "land", half, rows: files.get(half) };
  };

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
    };
  };
  const edit = () => {
    const step = pick(steps.filter((each) => each.kind !== "source" && each.kind !== "lookup"));
    const change =
      step.kind === "keyed"
        ? { keep: pick([undefined, "lowest", "highest"]) }
        : pick([{ factor: 1 + int(3) }, { extra: chance(0.6) }, { lookback: step.lookback && int(3) }]);
    return { op: "edit", step: step.name, change };
  };
  for (let rounds = 1 + int(3), round = 0; round < rounds; round++) {
    if (chance(0.15)) ops.push({ op: "skip", nowHalf });
    ops.push(command(chance(0.6)));
    for (let count = 1 + int(2); count > 0; count--) ops.push(land(pick(slots)));
    if (chance(0.2)) ops.push(edit());
    if (chance(0.2)) ops.push({ op: "rate", value: 1 + int(4) });
    nowHalf = Math.min(8, nowHalf + int(4));
  }
  ops.push(...slots.filter((half) => !files.has(half)).map(land));
  return { ...setting, at, hasHistory, steps, ops, keyType: pick(["integer", "text"]) };
}
