// A developer who keeps one edit in an environment over production, and runs it now and then.
import { deepStrictEqual } from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { open } from "daybook";
import { macrosOf, pipelinesOf } from "./build.ts";
import { deeds } from "./other.ts";

export class Developer {
  constructor(history) {
    this.history = history;
    const editable = history.steps.filter(({ factor, kind }) => factor !== undefined && !/export/i.test(kind));
    this.edited = editable[history.seed % editable.length]?.name;
  }

  /** With `isLast`, production has caught up, so the environment must equal a clean rebuild of the edited file. */
  async act(isLast) {
    const { history } = this;
    const { drawn, seed, options, other } = history;
    const steps = history.steps.map((step) =>
      step.name === this.edited ? { ...step, factor: (step.factor % 3) + 1 } : step,
    );
    writeFileSync(join(options.dir, "edited.sql"), macrosOf(steps));
    const all = pipelinesOf(drawn, steps, seed, history.origin, history.originUrl);
    const versions = () => history.daybook.query("select * from _daybook.pipelines order by 1").catch(() => []);
    const [files, folders, before] = [other.filesNow(), other.foldersNow(), await versions()];
    const daybook = await open(
      all.map((spec) => ({ ...spec, macros: "edited.sql" })),
      { ...options, onEvent: undefined, env: `e${seed}` },
    );
    try {
      let report = await daybook.run({ allowLoss: !isLast }).catch((error) => {
        if (isLast || !["no_base", "loss_unnamed"].includes(error.code)) throw error;
      });
      deeds.followed += Number(
        report?.work.some(({ reason }) => /rows that it reads changed|arrived late/.test(reason)) ?? 0,
      );
      if (isLast) {
        // A source of its own asks before it follows a loss that production has allowed.
        const losing = report.work.filter(({ error }) => /--allow-loss/.test(error)).map(({ step }) => step);
        if (losing.length > 0) {
          await daybook.run({ allowLoss: true, step: losing });
          report = await daybook.run();
        }
        deepStrictEqual(
          report.work.filter(({ state }) => state !== "done"),
          [],
        );
        await history.compare(undefined, daybook, steps);
        await daybook.env({ drop: `e${seed}` });
      }
    } finally {
      await daybook.close();
    }
    for (const id of other.foldersNow().filter((each) => !folders.includes(each))) other.sandboxes.add(id);
    deepStrictEqual([other.filesNow(), await versions()], [files, before], "the environment changed production");
  }
}
