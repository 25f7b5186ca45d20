import { afterEach, describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { DUCKDB } from "../../src/drivers/duckdb/dialect.ts";
import * as borrowing from "../../src/environments/borrow.ts";
import { COMPACTED_SIZE } from "../../src/ledger/compacted.ts";
import { Ledger } from "../../src/ledger/ledger.ts";
import { Transaction } from "../../src/ledger/transaction.ts";
import * as definitions from "../../src/plan/definitions.ts";
import * as inputs from "../../src/plan/inputs.ts";
import * as definition from "../../src/project/definition.ts";
import { format1DefinitionOf } from "../../src/project/former-definitions.ts";
import { asOfRead, byColumnRead, overlapRead } from "../../src/reads/all.ts";
import * as identity from "../../src/sources/owners/identity.ts";
import { nameList } from "../../src/sql/clauses.ts";
import * as follow from "../../src/tables/incremental/follow.ts";
import * as changes from "../../src/writers/changes.ts";
import { IS_FULL_RUN, longTest, onEveryWarehouse, sandbox } from "../support/sandbox.ts";
import { struck } from "./commits.ts";
import { deeds } from "./other.ts";
import { playHistory } from "./play.ts";

// A broken rule may show only after many histories.
vi.setConfig({ testTimeout: 900_000 });

const GROUP = IS_FULL_RUN ? 10 : 5;

/** A second warehouse doubles a history's time, so `hasOther` picks the seeds that have one. */
async function play(engine, first, count, hasOther = () => false) {
  const size = { ...COMPACTED_SIZE };
  onTestFinished(() => void Object.assign(COMPACTED_SIZE, size));
  const box = await sandbox(engine);
  const origin = inject("postgres") && (await sandbox("postgres")).warehouse;
  for (let seed = first; seed < first + count; seed++) {
    // These histories are short, so two in three pack their entries far sooner than a real one would.
    Object.assign(COMPACTED_SIZE, seed % 3 === 0 ? size : { least: seed % 3, most: 3 });
    await playHistory(
      seed,
      box.path(`${seed}`),
      engine === "duckdb" ? box.path(`${seed}.duckdb`) : box.warehouse,
      origin,
      hasOther(seed),
      box.lake,
    );
  }
}

onEveryWarehouse("any history ends as a clean rebuild would", (engine) => {
  const count = { duckdb: 6, postgres: 2, lake: 2 }[engine];
  const groups = Array.from({ length: IS_FULL_RUN ? count : 1 }, (_, group) => group * GROUP);
  test.each(groups)(`${GROUP} histories from seed %i`, (first) => play(engine, first, GROUP, (seed) => seed % 4 === 3));
});

longTest(
  "those histories met failures and kills in the middle of shared commits, and a second warehouse that was busy",
  async () => {
    await play("duckdb", 1000, 30, () => true);
    expect(Math.min(struck.failure, struck.kill, ...Object.values(deeds))).toBeGreaterThan(0);
  },
);

longTest("the property fails when every warehouse is the owner", async () => {
  const spy = vi.spyOn(identity, "isSameOwner").mockReturnValue(true);
  onTestFinished(() => spy.mockRestore());
  await expect(play("duckdb", 0, 200, () => true)).rejects.toThrow(/changed production/);
});

longTest("the property fails when an environment does not follow its base", async () => {
  const spy = vi.spyOn(borrowing, "isBorrowedAsItIs").mockImplementation((_, own, id) => own.records.has(id));
  onTestFinished(() => spy.mockRestore());
  await expect(play("duckdb", 10, 200, () => true)).rejects.toThrow(/^Seed \d+/);
});

longTest("the property fails when a transaction's entries outlive its rollback", async () => {
  const spy = vi.spyOn(Transaction.prototype, "writable").mockImplementation(function (id) {
    this.entries.set(id, Ledger.prototype.writable.call(this.committed, id));
    return this.entriesOf(id);
  });
  onTestFinished(() => spy.mockRestore());
  await expect(play("duckdb", 40, 200)).rejects.toThrow(/^Seed \d+/);
});

test("a rebuild that was cut short begins again when what it reads loses a column", () => play("duckdb", 394438220, 1));

test("a pipeline does not wait for a mirror that the same command has read", () => play("duckdb", 915836988, 1));

test("keys that wait in a stale step on the way to their model are not lost", () => play("duckdb", 322112535, 1));

describe("the property fails when a staleness rule is broken", () => {
  afterEach(() => vi.restoreAllMocks());
  const { compareFiles } = inputs;
  /** Replaces the rule by which a way to read reopens its readers. */
  const replaceReopening = (kind, make) => {
    const { behaviour } = kind;
    vi.spyOn(kind, "behaviour").mockImplementation((read) => ({
      ...behaviour(read),
      reopens: make(behaviour(read), read),
    }));
  };
  longTest.each([
    [
      "a changed file is not stale",
      () =>
        vi.spyOn(inputs, "compareFiles").mockImplementation((...args) => ({ ...compareFiles(...args), changed: [] })),
    ],
    [
      "a moved row reopens only its new place",
      () =>
        replaceReopening(byColumnRead, ({ reopens }) => (change, readers) => {
          const values = async (...args) => (await change.values(...args)).filter(({ cause }) => cause.added > 0);
          return reopens({ ...change, values }, readers);
        }),
    ],
    [
      "rows_as_of follows only the overlapping interval",
      () => replaceReopening(asOfRead, (_, read) => overlapRead.behaviour(read).reopens),
    ],
    [
      "the engine's hash() decides what changed",
      () => vi.spyOn(DUCKDB, "fingerprint").mockImplementation((columns) => `hash(${nameList(columns)})`),
    ],
    [
      "a definition loses where its template's tags stand",
      () => vi.spyOn(definition, "definitionOf").mockImplementation((...args) => `old ${format1DefinitionOf(...args)}`),
    ],
    [
      "a row that moves makes only its new value due",
      () => {
        const { netRows } = changes;
        vi.spyOn(changes, "netRows").mockImplementation(
          (...args) => `select * from (${netRows(...args)}) n where _daybook_net > 0`,
        );
      },
    ],
    [
      "no change is followed through a join",
      () => {
        const { followTies } = follow;
        vi.spyOn(follow, "followTies").mockImplementation((connection, sites, uses, changedAt) =>
          followTies(connection, sites, uses, (site) => (site === 0 ? changedAt(site) : undefined)),
        );
      },
    ],
    ["a redone interval takes the newest definition", () => vi.spyOn(definitions, "redoOf").mockReturnValue({})],
  ])("%s", async (_, sabotage) => {
    sabotage();
    await expect(play("duckdb", 0, 200)).rejects.toThrow(/table \w+ differs/);
  });
});
