import type { Count } from "../../accounts/counts.ts";
import { sum } from "../../collections.ts";
import { formatCount, listSome, plural } from "../../text.ts";
import type { Terminal } from "../terminal.ts";
import type { Names } from "./names.ts";

const MOST_DAYS = 31;

/** Says which table lost how many rows, and on which days they arrived. */
export function showLosses(out: Terminal, names: Names, counts: readonly Count[]): void {
  for (const count of counts.filter(({ lost }) => lost > 0)) {
    const share = ((100 * count.lost) / count.arrived).toFixed(2);
    const days = count.losses.map((loss) => `${names.interval({ ...count, ...loss })} (${formatCount(loss.lost)})`);
    out.line(
      `${out.paint("red", `${names.step(count)} lost ${formatCount(count.lost)} of ${plural(count.arrived, "row")}`)} (${share}%), which arrived in: ${listSome(days, MOST_DAYS)}.`,
    );
  }
}

function deletedIn(counts: readonly Count[]): string {
  const deleted = sum(counts, (count) => count.deleted ?? 0);
  return deleted === 0 ? "" : `, ${formatCount(deleted)} deleted`;
}

/** The last line: arrived against loaded. */
export function showBalance(out: Terminal, names: Names, counts: readonly Count[]): void {
  if (counts.length === 0) {
    out.line("No new input was loaded, so there is nothing to count.");
    return;
  }
  const sources = counts.filter((count) => count.counts === "rows");
  const total = (name: "arrived" | "loaded" | "rejected" | "lost"): number => sum(sources, (count) => count[name]);
  const rejected = total("rejected") > 0 ? `, ${formatCount(total("rejected"))} rejected` : "";
  const erased = sum(sources, (count) => count.erased ?? 0);
  const rows = `${plural(total("arrived"), "row")} arrived, ${formatCount(total("loaded"))} loaded${deletedIn(sources)}${rejected}${erased > 0 ? `, ${formatCount(erased)} erased` : ""}, ${formatCount(total("lost"))} lost`;
  const keys = counts
    .filter((count) => count.counts === "keys")
    .map(
      (count) =>
        `${names.step(count)}: ${plural(count.arrived, "key")} arrived, ${formatCount(count.loaded)} loaded${deletedIn([count])}, ${formatCount(count.lost)} lost`,
    );
  const parts = [...(sources.length > 0 ? [rows] : []), ...keys];
  out.line(out.paint(counts.some(({ lost }) => lost > 0) ? "red" : "green", `${parts.join("; ")}.`));
}
