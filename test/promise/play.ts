import { deepStrictEqual, ok } from "node:assert";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { open, pipeline } from "daybook";
import { sql } from "../support/processes.mjs";
import { iso, lookUpTable, macrosOf, nameInFile, pathOf, pipelinesOf, putInput, stamp, twinsOf } from "./build.ts";
import { drawCommits } from "./commits.ts";
import { Developer } from "./developer.ts";
import { DAYS, draw } from "./draw.ts";
import { expectedTables } from "./oracle.ts";
import { OtherWarehouse } from "./other.ts";
import { checkPreview } from "./preview.ts";

/** The loud failures that a drawn history may meet on its way. Any other is a fault. */
const EXPECTED_FAILURES =
  /check "sane"|nothing says which to keep|--allow-loss|not there yet|--apply-changes to rebuild|was not swapped in/;
const CRASH = new Error("a drawn crash");

const sorted = (rows) => rows.map((row) => JSON.stringify(Object.entries(row).sort())).sort();
const instant = (ms) => iso(ms).replace(".000", "");

/** One drawn history, as it goes through Daybook. */
class History {
  files = new Map();
  origin = new Map();
  rate = 1;
  /** The mirrored table now, and as it was at each read. */
  live = [];
  reads = [];
  nowMs = 0;
  onCommit = () => {};

  constructor(seed, dir, warehouse, originUrl, lake) {
    this.originUrl = originUrl;
    this.seed = seed;
    this.drawn = draw(seed);
    this.during = drawCommits(seed, lake !== undefined);
    this.other = new OtherWarehouse(this);
    this.steps = this.drawn.steps.filter(({ name }) => originUrl || !name.startsWith("live"));
    this.options = {
      dir,
      warehouse,
      lake,
      now: () => new Date(this.nowMs),
      onEvent: ({ type }) => type === "work" && this.onCommit(),
    };
    mkdirSync(join(dir, "in"), { recursive: true });
  }

  /** As a new process would: nothing is remembered but what the warehouse holds. */
  async reopen(only) {
    const previous = this.daybook;
    writeFileSync(join(this.options.dir, "macros.sql"), macrosOf(this.steps));
    const pipelines = pipelinesOf(this.drawn, this.steps, this.seed, this.origin, this.originUrl);
    const chosen = pipelines.find(({ name }) => name === only + this.seed)?.name;
    this.daybook = await open(pipelines, { ...this.options, pipeline: chosen });
    await previous?.close();
  }

  async setRate(value) {
    this.rate = value;
    writeFileSync(join(this.options.dir, "rate.csv"), `v\n${value}\n`);
    if (!this.steps[0].isExternal) return;
    // This stands for the other tool.
    const name = `other${this.seed}`;
    const spec = pipeline({
      name,
      schema: name,
      timetable: "@daily",
      start: "2020-01-01",
      steps: { rate: lookUpTable() },
    });
    const other = await open(spec, { ...this.options, now: "2020-01-02" });
    ok((await other.run().finally(() => other.close())).ok);
  }

  async setLive(rows) {
    if (!this.steps.some(({ kind }) => kind === "mirror")) return;
    this.live = rows;
    const inserts = rows.map(({ k, ver, v }) => `insert into live${this.seed} values (${k}, ${ver}, ${v});`);
    const create = `drop table if exists live${this.seed}; create table live${this.seed} (k ${this.drawn.keyType}, ver integer, v integer)`;
    await sql(this.originUrl, `${create}; ${inserts.join("")}`);
  }

  /** Whether a command read the origin shows in the chain. It can only have been for the newest interval, or the opening one. */
  noteReads() {
    const step = this.steps.find(({ kind }) => kind === "mirror");
    // Until production has claimed the chain, --no-side-effects has it in a folder of its own.
    const own = this.other.foldersNow().filter((id) => !this.other.sandboxes.has(id));
    const forks = own.flatMap((id) =>
      ["first", "second"].flatMap((home) =>
        ["live", "new_live"].map((name) => `.daybook/sandboxes/${id}/${home}${this.seed}/${name}/chain`),
      ),
    );
    const linksIn = (folder) =>
      existsSync(folder) ? readdirSync(folder).filter((name) => /^\d+\.json$/.test(name)).length : 0;
    const links = Math.max(...["live/chain", ...forks].map((folder) => linksIn(join(this.options.dir, folder))));
    while (this.reads.length < links) {
      const newest = [...Array(2 * DAYS).keys()].findLast(
        (half) => half % step.span === 0 && this.drawn.at(half + step.span) <= this.nowMs,
      );
      this.reads.push([step.hasHistory && this.reads.length === 0 ? -1 : newest, this.live]);
    }
  }

  nameOf(name) {
    return nameInFile(this.steps.find((step) => step.name === name) ?? { name });
  }

  async land(half, file) {
    if (file !== undefined) this.files.set(half, file);
    await putInput(this.drawn, this.options.dir, this.origin, half, file);
  }

  async edit(name, change) {
    this.steps = this.steps.map((step) => (step.name === name ? { ...step, ...change } : step));
    await this.reopen();
  }

  async run({ from, to, crash, pipeline: only, ...given }) {
    if (only) await this.reopen(only);
    const control = new AbortController();
    let commits = 0;
    this.onCommit = () => commits++ === crash?.afterCommits && setTimeout(() => control.abort(CRASH), crash.delayMs);
    const options = { ...given, step: given.step && this.nameOf(given.step), signal: control.signal };
    const range = from !== undefined && { from: iso(this.drawn.at(from)), to: iso(this.drawn.at(to)) };
    const command = () => (range ? this.daybook.backfill({ ...options, ...range }) : this.daybook.run(options));
    // A refusal is a right answer to a drawn call that makes no sense.
    const report = await this.during(command, () => control.abort(CRASH)).catch((error) =>
      ok(error === CRASH || ["needs_rebuild", "empty_range", "loss_unnamed"].includes(error.code), error),
    );
    this.noteReads();
    const failures = report?.work.filter(({ state, error }) => state === "failed" && !EXPECTED_FAILURES.test(error));
    deepStrictEqual(failures ?? [], []);
    ok(report?.audit.ok ?? true, "a run counted rows as lost");
    if (only || crash) await this.reopen();
  }

  async play({ op, nowHalf, ...given }) {
    if (nowHalf !== undefined) this.nowMs = this.drawn.at(nowHalf);
    if (op === "land" || op === "remove") await this.land(given.half, given.file);
    else if (op === "rate") await this.setRate(given.value);
    else if (op === "origin") await this.setLive(given.rows);
    else if (op === "edit") await this.edit(given.step, given.change);
    else if (op === "run") await this.run(given);
    else {
      const skip = { step: this.nameOf("raw"), from: iso(this.drawn.at(0)), to: iso(this.nowMs), reason: "late" };
      await this.daybook.skip(skip).catch((error) => ok(error.code === "nothing_to_skip", error));
    }
  }

  /** It gives rows up only if a run has failed, and asked for that. */
  async catchUp(options) {
    let report = await this.during(() => this.daybook.run({ ...options, refetch: true }));
    // A second copy of a file may have arrived by itself, and been taken away before any run loaded it.
    const gone = report.work.filter(({ error }) => /\(1\)\S* arrived for it, and is gone/.test(error));
    for (const { step, start, end } of gone) await this.daybook.skip({ step, from: start, to: end, reason: "a copy" });
    if (gone.length > 0) report = await this.daybook.run({ ...options, refetch: true });
    const losing = report.work.filter(({ error }) => /--allow-loss/.test(error)).map(({ step }) => step);
    if (losing.length > 0) {
      await this.daybook.run({ ...options, refetch: true, allowLoss: true, step: losing });
      report = await this.daybook.run(options);
    }
    this.noteReads();
    deepStrictEqual([report.work.filter((item) => item.state !== "done"), report.ok], [[], true]);
  }

  /** The files by their intervals. With `byArrival` the record decides those, whenever a file was meant to come. */
  get placedFiles() {
    const { drawn, files } = this;
    if (drawn.timing !== "arrival") return files;
    const folder = join(this.options.dir, `.daybook/extracts/first${this.seed}/raw/arrivals`);
    const links = readdirSync(folder)
      .sort()
      .map((name) => JSON.parse(readFileSync(join(folder, name), "utf8")));
    const placed = new Map();
    for (const [slot, { rows }] of files) {
      const names = ["", ...(drawn.hasCopies && rows.length % 2 ? [" (1)"] : [])].map(
        (copy) => `${pathOf(drawn, slot)}${copy}.${drawn.form}`,
      );
      const { interval } = links.find((link) => link.files.some(({ name }) => names.includes(name)));
      const half = [...Array(2 * DAYS).keys()].findIndex((each) => instant(drawn.at(each)) === interval);
      placed.set(half, { rows: [...(placed.get(half)?.rows ?? []), ...rows] });
    }
    return placed;
  }

  /** Throws unless every table and export is as the oracle says. Gives what it expected. */
  async compare(factorOf, daybook = this.daybook, steps = this.steps) {
    const { drawn, seed } = this;
    const startOf = (half) => (half < 0 ? "0001-01-01T00:00:00Z" : instant(drawn.at(half)));
    deepStrictEqual(this.reads.at(-1)?.[1] ?? [], this.live, "the mirror did not read its origin");
    const tables = expectedTables({ ...drawn, reads: this.reads }, steps, this.placedFiles, this.rate, factorOf);
    for (const { name, kind, isExternal } of steps) {
      const isExport = kind === "export" || kind === "fixedExport";
      for (const { half, n, v } of isExport && daybook === this.daybook ? tables[name] : [])
        deepStrictEqual(
          readFileSync(
            join(this.options.dir, kind === "export" ? `out/${stamp(drawn.at(half))}.csv` : "fixed.csv"),
            "utf8",
          ),
          `n,v\n${n},${v}\n`,
          "an export differs",
        );
      // The staging view shows in all that reads it.
      if (isExport || isExternal || kind === "staging") continue;
      const expected = tables[name].map(({ half, ...row }) => ({
        ...row,
        ...(drawn.keyType === "text" && typeof row.k === "number" && { k: String(row.k) }),
        ...(row.at !== undefined && { at: instant(row.at) }),
        ...(half !== undefined && { _interval_start: startOf(half) }),
        ...(kind === "versions" && { from: startOf(row.from), to: row.to === null ? null : startOf(row.to) }),
      }));
      const found = (
        await daybook.query(`select ${kind === "mirror" ? "k, ver, v" : "*"} from s${seed}.${this.nameOf(name)}`)
      ).map(({ x, ...row }) =>
        x === undefined ? row : { ...row, isTwin: inspect(x).includes(twinsOf(this.steps).mark) },
      );
      deepStrictEqual(
        sorted(found),
        sorted(expected),
        `table ${name} differs: ${sorted(found)}\nfrom ${sorted(expected)}`,
      );
    }
    const rejects = [...this.files.values()].filter((file) => file.rejects > 0).length;
    if (drawn.input === "csv")
      deepStrictEqual(await daybook.query(`select count(*) as n from s${seed}.${this.nameOf("raw")}_rejects`), [
        { n: rejects },
      ]);
    return tables;
  }
}

/** Plays one seeded history through Daybook, catches up, and throws unless every table is as the oracle says. With no `originUrl` it has no mirror. */
export async function playHistory(seed, dir, warehouse, originUrl, hasOther = true, lake = undefined) {
  const history = new History(seed, dir, warehouse, originUrl, lake);
  const { ops, unapplied, previewed, at } = history.drawn;
  const { other } = history;
  const developer = new Developer(history);
  await history.reopen();
  try {
    await history.setRate(1);
    await history.setLive([]);
    for (const op of ops) {
      await history.play(op);
      if (hasOther && history.nowMs > 0 && other.chance(0.06)) await other.act(false);
      if (hasOther && history.nowMs > 0 && op.op === "run" && other.chance(0.25)) await developer.act(false);
    }
    history.nowMs = at(2 * DAYS);
    await history.edit("p0", { failsSome: false });
    await history.catchUp({ applyChanges: true });
    if (hasOther && other.chance(0.4)) await other.act(true);
    const before = await history.compare();
    if (hasOther) await developer.act(true);
    deepStrictEqual((await history.daybook.plan()).work, []);
    if (unapplied === undefined && previewed !== undefined) {
      await history.edit(previewed.step, previewed.change);
      await checkPreview(history, () => history.catchUp({ applyChanges: true }));
      await history.compare();
    }
    if (unapplied === undefined) return;

    const { factor } = history.steps.find(({ name }) => name === unapplied.step);
    await history.edit(unapplied.step, { factor: (factor % 3) + 1 });
    await history.land(unapplied.half, unapplied.file);
    await history.catchUp({});
    const wasBuilt = (step, half) => step.name === unapplied.step && before[step.name].some((row) => row.half === half);
    await history.compare((step, half) => (wasBuilt(step, half) ? factor : step.factor));
  } catch (error) {
    error.message = `Seed ${seed}: ${error.message}\n${JSON.stringify(history.steps)}`;
    throw error;
  } finally {
    await history.daybook.close();
  }
}
