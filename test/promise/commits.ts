// Draws which tasks share a commit, and a failure or a kill in the middle of one.
import { seededRandom } from "../../src/collections.ts";
import { SHARED_COMMIT } from "../../src/engine/commit/shared.ts";
import { Transaction } from "../../src/ledger/transaction.ts";

/** How often a drawn fault has struck a transaction that held another step's writes too. */
export const struck = { failure: 0, kill: 0 };

/** It has a stream of its own, so a seed gives the same history with it or without. A lake shares no commit, so there any may be killed. */
export function drawCommits(seed, isLake) {
  const random = seededRandom(~seed);
  const pick = (list) => list[Math.floor(random() * list.length)];

  /** Runs a command. With `kill`, which must end it, a fault may strike once some interval's rows are in. */
  return async function during(command, kill) {
    const [limits, { settle }] = [{ ...SHARED_COMMIT }, Transaction.prototype];
    Object.assign(SHARED_COMMIT, { mostMs: Number.POSITIVE_INFINITY, mostBatches: pick([1, 2, 3, 5, 50, 50]) });
    const fault = kill && pick([isLake ? "kill" : "failure", "kill", undefined]);
    let left = Math.floor(random() * 6);
    Transaction.prototype.settle = function (id, entry) {
      settle.call(this, id, entry);
      if (
        !fault ||
        entry.state !== "done" ||
        (!isLake && this.attempts.every(({ step }) => step === id.name)) ||
        left-- !== 0
      )
        return;
      struck[fault]++;
      if (fault === "failure") throw new Error("a drawn failure");
      kill();
    };
    try {
      return await command();
    } finally {
      Transaction.prototype.settle = settle;
      Object.assign(SHARED_COMMIT, limits);
    }
  };
}
