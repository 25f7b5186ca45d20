import type { ReadBehaviour, ReadKind } from "./read.ts";
import { wholeRead } from "./whole.ts";

/** A view whose inputs the reader follows itself. Only a change to the view's own SQL or columns reopens it. */
export const throughRead: ReadKind = {
  how: "through",
  behaviour(read): ReadBehaviour {
    const whole = wholeRead.behaviour(read);
    return { ...whole, reopens: async (change, readers) => (change.isPassedOn ? [] : whole.reopens(change, readers)) };
  },
};
