import type { ReadKind } from "./read.ts";
import { wholeRead } from "./whole.ts";

/**
 * SQL that names a step's table itself. Any change there reopens it. It waits for nothing, since the table may be loaded
 * by other means in this warehouse.
 */
export const directRead: ReadKind = {
  how: "direct",
  behaviour: (read) => ({ ...wholeRead.behaviour(read), needs: () => "nothing" }),
};
