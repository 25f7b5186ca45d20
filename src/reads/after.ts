import { directRead } from "./direct.ts";
import type { ReadKind } from "./read.ts";

/** For a step's table that is watched, such as its rejects. It only has that step go first. */
export const afterRead: ReadKind = {
  how: "after",
  behaviour: (read) => ({ ...directRead.behaviour(read), reopens: async () => [] }),
};
