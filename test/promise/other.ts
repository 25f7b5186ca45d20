// A second warehouse in production's folder, with other vars and other origins, which does as it likes.
import { deepStrictEqual, ok } from "node:assert";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { open, pipeline, table } from "daybook";
import { seededRandom } from "../../src/collections.ts";
import { sql } from "../support/processes.mjs";
import { iso, nameInFile, pipelinesOf } from "./build.ts";

const SANDBOXES = ".daybook/sandboxes";
const REFUSALS = ["not_owner", "needs_rebuild", "loss_unnamed", "in_use", "rename_clash"];

/** What it has got through, in all histories. */
export const deeds = { fetched: 0, refused: 0, dropped: 0, followed: 0 };

/** It has a stream of its own, so a seed gives the same history with it or without. */
export class OtherWarehouse {
  /** The folders that it fetches into. */
  sandboxes = new Set();

  constructor(history) {
    this.history = history;
    this.random = seededRandom(history.seed ^ 0x1b873593);
  }

  chance = (share) => this.random() < share;

  foldersNow() {
    const folder = join(this.history.options.dir, SANDBOXES);
    return existsSync(folder) ? readdirSync(folder) : [];
  }

  /** Every file but its own. */
  filesNow() {
    const { dir } = this.history.options;
    const isOwn = (name) => [...this.sandboxes].some((id) => name.startsWith(`${SANDBOXES}/${id}`));
    const names = readdirSync(dir, { recursive: true }).filter(
      (name) => !isOwn(name) && statSync(join(dir, name)).isFile(),
    );
    return names.sort().map((name) => `${name} ${readFileSync(join(dir, name), "base64")}`);
  }

  async act(isOwned) {
    const { drawn, steps, seed, options, originUrl } = this.history;
    const [files, folders] = [this.filesNow(), this.foldersNow()];
    const origin = { get: (ms) => [{ k: 99, v: 99, ver: 0, at: iso(ms), x: "0.0" }] };
    const own = steps.map((step) => (step.factor === undefined ? step : { ...step, factor: (step.factor % 3) + 1 }));
    if (steps.some(({ kind }) => kind === "mirror"))
      await sql(
        originUrl,
        `create table if not exists live${seed}_other as select 99::${drawn.keyType} as k, 0 as ver, 99 as v`,
      );
    const all = pipelinesOf({ ...drawn, isOther: true }, own, seed, origin, originUrl);
    const drops = this.chance(0.2);
    const emptied = (spec, at) => pipeline({ ...spec, steps: { [`left${at}`]: table({ sql: "select 1 as n" }) } });
    const daybook = await open(drops ? all.map(emptied) : all, {
      dir: options.dir,
      now: options.now,
      warehouse: `${options.dir}.other.duckdb`,
      lake: undefined,
    });
    const allow = (error) => {
      ok(REFUSALS.includes(error.code), error);
      deeds.refused += Number(error.code === "not_owner");
    };
    try {
      for (const { step } of drops ? (await daybook.status()).orphans.toReversed() : [])
        await daybook.drop({ step, copies: this.chance(0.5) }).then(() => deeds.dropped++, allow);
      const rebuild = this.chance(0.3) ? nameInFile(steps[Math.floor(this.random() * steps.length)]) : undefined;
      const flags = { rebuild, refetch: this.chance(0.5), applyChanges: this.chance(0.7), allowLoss: this.chance(0.5) };
      // Whoever writes first is the owner, so it leaves out the flag only once production has.
      if (!drops) await daybook.run({ ...flags, sideEffects: isOwned && this.chance(0.7) }).catch(allow);
    } finally {
      await daybook.close();
    }
    for (const id of this.foldersNow().filter((each) => !folders.includes(each)))
      deeds.fetched += this.sandboxes.add(id).size;
    deepStrictEqual(this.filesNow(), files, "the other warehouse changed production's files");
  }
}
