// A mirror's origin that is an API's listing, or a function.

import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import { Duck } from "../../drivers/duckdb/duck.ts";
import { codeOf, failure, present } from "../../errors.ts";
import { stageFiles } from "../../ingest/stage.ts";
import { localStore } from "../../ingest/stores/local.ts";
import { fieldAt } from "../../ingest/typing/text-rows.ts";
import { declaredColumnsOf } from "../../plan/edits.ts";
import { raiseDoubt } from "../../project/doubts.ts";
import { Scratch } from "../../scratch.ts";
import { nameList, sameKey } from "../../sql/clauses.ts";
import { quoteName } from "../../sql/text.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { plural } from "../../text.ts";
import { DAY_MS } from "../../time/interval.ts";
import type { ListingDoubts } from "../origin.ts";
import type { Dump } from "../query.ts";
import { DIFFERING, withDifferences } from "./differences.ts";
import type { Compare, Mirrored, MirrorRequest } from "./origin.ts";

const [LISTED, EARLIER, RECENT] = ["_daybook_listed", "_daybook_listed_earlier", "_daybook_listed_recent"];
const MOST_READINGS = 3;

export interface Listed extends ListingDoubts {
  /** The request had `since` in it. */
  readonly usesSince: boolean;
}

/** Writes the records that changed since a time to a file, which `task.step` can read. */
export type List = (task: TaskContext, sinceMs: number, path: string) => Promise<Listed>;

/** One mirror's listing, as tables of one DuckDB. */
class Listing {
  private readonly duck: Duck;
  private readonly request: MirrorRequest;
  private readonly key: readonly string[];
  private readonly list: List;

  constructor(duck: Duck, request: MirrorRequest, key: readonly string[], list: List) {
    this.duck = duck;
    this.request = request;
    this.key = key;
    this.list = list;
  }

  /** GitHub answers the first hours of 1970 with an empty list, so that is not taken at its word. */
  async readInto(table: string, sinceMs: number): Promise<Listed> {
    const listed = await this.ask(table, sinceMs);
    const isDoubtful = sinceMs === 0 && listed.usesSince && (await this.count(table)) === 0;
    return isDoubtful ? this.ask(table, DAY_MS) : listed;
  }

  private async ask(table: string, sinceMs: number): Promise<Listed> {
    const { duck, key } = this;
    const { task, interval } = this.request;
    const columns = present(declaredColumnsOf(task.step), "the declared columns");
    const definitions = columns.map(({ name, type }) => `${quoteName(name)} ${type}`);
    await duck.run(`create or replace temp table ${table} (${definitions.join(", ")})`);
    const listed = await Scratch.during(async (scratch) => {
      const path = scratch.path();
      const result = await this.list(task, sinceMs, path);
      const files = [{ ...present(await localStore.stat(path), "the answer"), name: "The answer" }];
      const reader = { reader: async () => ({ duck, dialect: DUCKDB }) };
      await stageFiles(reader, task.step, [{ interval, files }], task.signal, async (staged) => {
        for (const { text } of staged.remarks) task.output.log(text);
        if (staged.columns.length > 0)
          await duck.run(`insert into ${table} select distinct ${nameList(columns)} from (${staged.rows})`);
      });
      return result;
    });
    const keyless = await this.count(`${table} where ${key.map((name) => `${quoteName(name)} is null`).join(" and ")}`);
    if (keyless === 0) return listed;
    throw failure(
      "bad_key",
      `The answer has ${plural(keyless, "row")} with no ${key.join(" or ")}, so nothing was saved.`,
      "Check `key`, and its columns' `from`.",
    );
  }

  /** Reads it whole again. A record that only the first reading has is kept. */
  async confirm(): Promise<void> {
    await this.duck.run(`create or replace temp table ${EARLIER} as from ${LISTED}`);
    await this.readInto(LISTED, 0);
    await this.duck.run(`insert into ${LISTED} from ${EARLIER} e where ${this.absentFrom(LISTED, "e")}`);
  }

  /** Asked after the whole read, so that a change which came just before that is not taken for a missed one. */
  async countMissed(sinceMs: number): Promise<number> {
    await this.readInto(RECENT, sinceMs);
    return this.count(`${DIFFERING} d where _daybook_times > 0 and ${this.absentFrom(RECENT, "d")}`);
  }

  get dump(): Dump {
    const declared = present(declaredColumnsOf(this.request.task.step), "the declared columns");
    const texts = declared.map(({ name }, at) => `${quoteName(name)}::varchar as ${fieldAt(at)}`);
    const columns = declared.map(({ name, type }, at) => ({
      name,
      field: fieldAt(at),
      sql: `${fieldAt(at)}::${type}`,
    }));
    return { key: this.key, rows: { from: `(select ${texts.join(", ")} from ${LISTED})`, columns } };
  }

  private absentFrom(table: string, alias: string): string {
    return `not exists (from ${table} o where ${sameKey(this.key, "o", alias, true)})`;
  }

  private async count(from: string): Promise<number> {
    return (await this.duck.rows<{ n: number }>(`select count(*) as n from ${from}`))[0]?.n ?? 0;
  }
}

async function compare(
  duck: Duck,
  listing: Listing,
  { task, sinceMs, isWhole }: MirrorRequest,
  ...[baseline, use]: Parameters<Compare>
): Promise<boolean> {
  const fromMs = isWhole ? 0 : (sinceMs ?? 0);
  let listed = await listing.readInto(LISTED, fromMs);
  const isPartial = listed.usesSince && fromMs > 0;
  let isConfirmed = !listed.mayHaveShifted;
  const judge = async (found: Mirrored): Promise<boolean | "unconfirmed"> => {
    if (found.deleted > 0 && !isConfirmed) return "unconfirmed";
    if (found.deleted > 0 && listed.mayBeCut && !task.allowLoss)
      raiseDoubt(
        task.step.options.silence,
        "next-page",
        `The last page was promised by the one before, and has no list of rows. It would delete ${plural(found.deleted, "key")}, so nothing was saved.`,
        "Run again. If that is how the API ends",
      );
    // Many APIs answer a token that has lost its scope with an empty list.
    if (found.deleted > 0 && found.rows === 0 && !task.allowLoss)
      throw failure(
        "would_lose_rows",
        `The answer is empty, and would delete ${plural(found.deleted, "key")}, so nothing was saved.`,
        "Check the origin. If they really are gone, pass --allow-loss.",
      );
    if (isPartial || !listed.usesSince || sinceMs === undefined) return use(found);
    return use({ ...found, missed: found.differing > found.deleted ? await listing.countMissed(sinceMs) : 0 });
  };
  for (let readings = 1; ; readings++) {
    const result = await withDifferences(duck, { ...listing.dump, isPartial }, baseline, judge).catch(
      (error: unknown) =>
        codeOf(error) === "key_repeats" && listed.mayHaveShifted && readings < MOST_READINGS
          ? "repeats"
          : Promise.reject(error),
    );
    if (typeof result === "boolean") return result;
    isConfirmed = result === "unconfirmed";
    if (isConfirmed) await listing.confirm();
    else listed = await listing.readInto(LISTED, fromMs);
  }
}

/** `request.task.step` says how the answer is read. */
export function compareListing(request: MirrorRequest, key: readonly string[], list: List): Compare {
  return (baseline, use) =>
    Duck.borrow(async (duck) => {
      duck.obey(request.task.signal);
      try {
        return await compare(duck, new Listing(duck, request, key, list), request, baseline, use);
      } finally {
        duck.obey(undefined);
        await duck.runRegardless([LISTED, EARLIER, RECENT].map((table) => `drop table if exists ${table}`).join("; "));
      }
    });
}
