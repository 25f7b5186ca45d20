import { messageOf, refusal } from "../errors.ts";
import { formatInstant, type Interval } from "../time/interval.ts";
import type { Zone } from "../time/zone.ts";
import type { Connection } from "../warehouses/warehouse.ts";

function formatOffset(ms: number): string {
  return `UTC${ms < 0 ? "-" : "+"}${new Date(Math.abs(ms)).toISOString().slice(11, 16)}`;
}

/** If the warehouse had other offsets, SQL would put rows in other days than Daybook's intervals do. */
export async function refuseOtherZoneRules(
  connection: Connection,
  label: string,
  zone: Zone,
  range: Interval,
): Promise<void> {
  const refuse = (why: string): Error =>
    refusal(
      "zone_rules",
      `Daybook and ${label} disagree about the time zone ${zone.name}: ${why}.`,
      "Upgrade whichever has the older zone data: Daybook, or PostgreSQL and its machine's tzdata package. Nothing was written.",
    );
  const seconds = zone.probesIn(range.startMs, range.endMs).map((ms) => `(${Math.floor(ms / 1000)})`);
  const offsets = await connection
    .rows<{ s: number; shift: number }>(
      `select s, cast(extract(epoch from timezone(${connection.dialect.zoneSql(zone.name)}, to_timestamp(s))) - s as integer) as shift
       from (values ${seconds.join(", ")}) v (s) order by s`,
    )
    .catch((error: unknown) => {
      throw /time ?zone/i.test(messageOf(error)) ? refuse("the warehouse does not know it") : error;
    });
  const other = offsets.find(({ s, shift }) => shift * 1000 !== zone.offsetMs(s * 1000));
  if (other === undefined) return;
  const atMs = other.s * 1000;
  throw refuse(
    `at ${formatInstant(atMs)} it is ${formatOffset(zone.offsetMs(atMs))} to Daybook, and ${formatOffset(other.shift * 1000)} there`,
  );
}
