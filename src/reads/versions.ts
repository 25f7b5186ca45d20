import { markHistory } from "./marks.ts";
import type { ReadKind } from "./read.ts";

/** `versions('step')`: each row that a keyed table has held. Like `ref`, it sums up what is there. */
export const versionsRead: ReadKind = {
  how: "versions",
  call: { name: "versions", parameters: ["step"], needsInterval: false, needsKey: true },
  behaviour: () => ({
    extent: "table",
    // A delivery that is set aside now may have been a version in its time.
    followsDeliveries: true,
    needs: () => "table",
    select: (table) => table.versions(),
    reopens: async (change, readers) => markHistory(readers, change.deliveries, () => true),
  }),
};
