import { groupBy, seededRandom } from "../../collections.ts";
import { DAY_MS, formatInstant, HOUR_MS } from "../../time/interval.ts";

const SEED = 7;
const EVENTS_A_DAY = 2980;
/** Far enough back that events are arriving ten days late when September begins. */
const FIRST_MS = Date.parse("2026-08-20");
const SEPTEMBER_MS = Date.parse("2026-09-01");
/** The study's last way fires on 1 October, and lands that day's file. */
const END_MS = Date.parse("2026-10-02");

/** The study's rates. */
const RATES = { hoursLate: 0.022, daysLate: 0.003, twice: 0.008 };
const KINDS = ["page_view", "page_view", "page_view", "search", "search", "export", "invite"];

interface IntervalFiles {
  readonly line: string;
  readonly receivedMs: number;
}

function* deliveries(): Generator<IntervalFiles> {
  const random = seededRandom(SEED);
  const between = (least: number, most: number): number =>
    Math.floor((least + random() * (most - least)) / 1000) * 1000;
  for (let id = 1; id <= ((END_MS - FIRST_MS) / DAY_MS) * EVENTS_A_DAY; id++) {
    const eventMs = between(FIRST_MS, END_MS);
    const luck = random();
    const [least, most] =
      luck < RATES.daysLate
        ? [3 * DAY_MS, 10 * DAY_MS]
        : luck < RATES.daysLate + RATES.hoursLate
          ? [HOUR_MS, 72 * HOUR_MS]
          : [1000, 120_000];
    const firstMs = eventMs + between(least, most);
    const event = `e${id},${1 + Math.floor(random() * 5000)},${KINDS[Math.floor(random() * KINDS.length)]},${formatInstant(eventMs)}`;
    for (const receivedMs of random() < RATES.twice ? [firstMs, firstMs + between(1000, 600_000)] : [firstMs]) {
      if (receivedMs < END_MS) yield { line: `${event},${formatInstant(receivedMs)}\n`, receivedMs };
    }
  }
}

/** The demo's input, the same every time: the history, and a file for each later day of arrival. */
export function eventFiles(): Record<string, string> {
  const sorted = [...deliveries()].sort((a, b) => a.receivedMs - b.receivedMs);
  const byFile = groupBy(sorted, ({ receivedMs }) =>
    receivedMs < SEPTEMBER_MS ? "history.csv" : `landing/${formatInstant(receivedMs).slice(0, 10)}.csv`,
  );
  return Object.fromEntries(
    [...byFile].map(([name, rows]) => [
      name,
      `event_id,user_id,kind,event_at,received_at\n${rows.map(({ line }) => line).join("")}`,
    ]),
  );
}
