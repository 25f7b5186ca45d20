import { afterEach, describe, expect, test, vi } from "vitest";
import * as inputs from "../../src/plan/inputs.ts";
import * as marks from "../../src/plan/marks.ts";
import * as windows from "../../src/plan/windows.ts";
import { onEachWarehouse, sandbox } from "../support/sandbox.ts";
import { playHistory } from "./play.ts";

const GROUP = 20;

async function play(engine, first, count) {
  const box = await sandbox(engine);
  for (let seed = first; seed < first + count; seed++) {
    await playHistory(seed, box.path(`${seed}`), engine === "duckdb" ? box.path(`${seed}.duckdb`) : box.warehouse);
  }
}

onEachWarehouse("any history ends as a clean rebuild would", (engine) => {
  const groups = Array.from({ length: engine === "duckdb" ? 10 : 3 }, (_, group) => group * GROUP);
  test.each(groups)(`${GROUP} histories from seed %i`, (first) => play(engine, first, GROUP));
});

describe("the property fails when a staleness rule is broken", () => {
  afterEach(() => vi.restoreAllMocks());
  const { marksByValue } = marks;
  const { reaches } = windows;
  const { compareFiles } = inputs;
  test.each([
    [
      "a changed file is not stale",
      () =>
        vi.spyOn(inputs, "compareFiles").mockImplementation((...args) => ({ ...compareFiles(...args), changed: [] })),
    ],
    [
      "a moved row reopens only its new place",
      () =>
        vi.spyOn(marks, "marksByValue").mockImplementation((watcher, changes) =>
          marksByValue(
            watcher,
            changes.filter(({ cause }) => cause.added > 0),
          ),
        ),
    ],
    [
      "rows_as_of follows only the overlapping interval",
      () =>
        vi
          .spyOn(windows, "reaches")
          .mockImplementation((how, ...rest) => reaches(how === "asOf" ? "overlap" : how, ...rest)),
    ],
  ])("%s", async (_, sabotage) => {
    sabotage();
    await expect(play("duckdb", 0, 200)).rejects.toThrow(/table \w+ differs/);
  });
});
