import { cached } from "../collections.ts";

/**
 * Names a step across the pipelines of a warehouse. There is one object for each name, so ids compare with `===`.
 * While a step's table is built afresh, the new table and its entries are filed under the step's `rebuild` id.
 */
export class StepId {
  private static readonly known = new Map<string, StepId>();
  readonly pipeline: string;
  readonly name: string;
  /** The id of the table that readers see. */
  readonly live: StepId;
  readonly rebuild: StepId;

  private constructor(pipeline: string, name: string, live?: StepId) {
    this.pipeline = pipeline;
    this.name = name;
    this.live = live ?? this;
    this.rebuild = live === undefined ? new StepId(pipeline, name, this) : this;
  }

  static of(pipeline: string, name: string): StepId {
    return cached(StepId.known, `${pipeline}/${name}`, () => new StepId(pipeline, name));
  }

  get isRebuild(): boolean {
    return this.live !== this;
  }
}

const REBUILD_SUFFIX = "#next";

/** An id as the ledger's `step` columns hold it. */
export function storedName(id: StepId): string {
  return id.isRebuild ? id.name + REBUILD_SUFFIX : id.name;
}

export function parseStoredName(pipeline: string, stored: string): StepId {
  return stored.endsWith(REBUILD_SUFFIX)
    ? StepId.of(pipeline, stored.slice(0, -REBUILD_SUFFIX.length)).rebuild
    : StepId.of(pipeline, stored);
}
