import { quoteText } from "../../sql/text.ts";
import type { ZoneRules } from "../../time/zone.ts";
import type { Duck } from "./duck.ts";

const [FROM_SECONDS, UNTIL_SECONDS] = [Date.UTC(1980, 0) / 1000, Date.UTC(2060, 0) / 1000];
const STRIDE_SECONDS = 2 * 86_400;

/** Finds each change of a zone's offset to within two days, then to the hour, then to the minute. */
export async function zoneRulesIn(duck: Duck, zone: string): Promise<ZoneRules> {
  const offsetAt = (seconds: string): string =>
    `(epoch(timezone(${quoteText(zone)}, to_timestamp(${seconds}))) - (${seconds}))`;
  const narrow = (from: string, step: number, steps: number): string =>
    `select s + ${step} * (min(i) - 1) as s, before from ${from}, range(1, ${steps + 1}) r (i) where ${offsetAt(`s + ${step} * i`)} <> before group by ${from}.s, before`;
  const changes = await duck.rows<ZoneRules["changes"][number]>(
    `with days as (select s, ${offsetAt("s")} as before from range(${FROM_SECONDS}, ${UNTIL_SECONDS}, ${STRIDE_SECONDS}) r (s) qualify lead(before) over (order by s) <> before),
       hours as (${narrow("days", 3600, 48)}), minutes as (${narrow("hours", 60, 60)})
     select s * 1000 as "atMs", ${offsetAt("s")} * 1000 as "offsetMs" from (select s + 60 as s from minutes union all select ${FROM_SECONDS}) order by 1`,
  );
  return { changes, untilMs: (UNTIL_SECONDS - STRIDE_SECONDS) * 1000 };
}
