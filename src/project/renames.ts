import { refusal } from "../errors.ts";
import { StepId } from "../ledger/step-id.ts";
import { READ_CALLS } from "../reads/registry.ts";
import type { Step } from "./step.ts";
import { TAG } from "./template/tags.ts";

/** A step that has `was`, by its ids before and after. */
export interface Rename {
  readonly from: StepId;
  readonly to: StepId;
}

type Named = Pick<Step, "id" | "options">;

export function renameOf({ id, options: { was } }: Named): Rename | undefined {
  return was === undefined ? undefined : { from: StepId.of(id.pipeline, was), to: id };
}

export function checkRenames(steps: ReadonlyMap<string, Named>): void {
  const taken = new Set(steps.keys());
  for (const [
    name,
    {
      options: { was },
    },
  ] of steps) {
    if (was === undefined) continue;
    if (taken.has(was))
      throw refusal(
        "bad_option",
        `Step "${name}" has was: "${was}", and another step has that name, or the same \`was\`.`,
        "Only a step that has left the file can be taken over, and only by one step.",
      );
    taken.add(was);
  }
}

/** A step's name as a reader in `pipeline` may write it, after a rename. */
export function renamedName(name: string, pipeline: string, { from, to }: Rename): string {
  if (name === `${from.pipeline}.${from.name}`) return `${to.pipeline}.${to.name}`;
  return name === from.name && pipeline === from.pipeline ? to.name : name;
}

const READ_OF_LITERAL = new RegExp(String.raw`(\b(?:${[...READ_CALLS.keys()].join("|")})\(\s*)(["'])([\w.-]+)\2`, "g");

/** A template with the step's name changed where a read names it outright. The same text anywhere else may be data. */
export function renamedIn(template: string, pipeline: string, rename: Rename): string {
  return template.replace(TAG, (tag) =>
    tag.replace(
      READ_OF_LITERAL,
      (_, call: string, quote: string, name: string) => call + quote + renamedName(name, pipeline, rename) + quote,
    ),
  );
}

/** The ways back from some renames: each alone, and all at once. */
export function undoingsOf(renames: readonly Rename[]): Rename[][] {
  const back = renames.map(({ from, to }) => ({ from: to, to: from }));
  return [...back.map((rename) => [rename]), ...(back.length > 1 ? [back] : [])];
}
