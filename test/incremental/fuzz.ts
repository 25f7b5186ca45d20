// Drawn SQL and drawn changes: a result that is redone by its ties must be the engine's own result for the whole.

import { keysOf, tiesToAnchors } from "../../src/sql/ties/analysis.ts";
import { isTied } from "../../src/sql/ties/ties.ts";
import { followTies } from "../../src/tables/incremental/follow.ts";
import { Narrowing } from "../../src/tables/incremental/narrowing.ts";
import { statementOf } from "../../src/tables/incremental/tracking.ts";
import { warehouseAt } from "../../src/warehouses/connect.ts";
import { COLUMNS, drawQuery, drawRow, generator, TABLES } from "./queries.ts";

const FIRST_ROWS = 7;
const DEFINITION = Object.entries(COLUMNS)
  .map(([name, type]) => `${name} ${type}`)
  .join(", ");

const isOwnFault = (error) =>
  error instanceof TypeError || error instanceof RangeError || error.message.startsWith("Internal error");

class Fuzzer {
  counts = { queries: 0, invalid: 0, keyless: 0, refreshes: 0, changed: 0, fellBack: 0, intervals: 0, engineFaults: 0 };
  wrong = [];
  failures = [];

  constructor(connection) {
    this.connection = connection;
    this.isDuckDb = connection.dialect.grammar === "duckdb";
  }

  async setUp() {
    const { connection } = this;
    await connection.setZone("America/New_York");
    for (const table of TABLES)
      await connection.run(
        `create temp table ${table} (${DEFINITION}); create temp table changed_${table} (${DEFINITION})`,
      );
    this.columns = await connection.columnsOf("t0");
    // These are asked once: the query takes longer than a refresh.
    const unsafe = await connection.catalog.unsafeAmong(["random", "lower", "count", "date_trunc", "timezone"]);
    this.analyser = { dialect: connection.dialect, catalog: { unsafeAmong: async () => unsafe } };
    return this;
  }

  /** The SQL as Daybook has it, with a name for each place where it reads a table. */
  flatOf(drawn) {
    const sites = [];
    const sql = drawn.replace(/@(t\d)/g, (_, table) => {
      const rows = (where = "true") => `select * from ${table} where ${where}`;
      return `_daybook_site_${sites.push({ name: `_daybook_site_${sites.length}`, source: table, columns: this.columns, rows }) - 1}`;
    });
    return { sql, sites };
  }

  async textsOf(select) {
    const rows = await this.connection.rows(`select cast(q as text) as line from (${select}) q`);
    return rows
      .map(({ line }) => line)
      .sort()
      .join("\n");
  }

  async fill(random) {
    const rows = () => Array.from({ length: FIRST_ROWS }, (_, id) => drawRow(random, id));
    await this.connection.run(
      TABLES.map(
        (table) => `${this.isDuckDb ? "delete from" : "truncate"} ${table}; insert into ${table} values ${rows()}`,
      ).join(";"),
    );
    if (!this.isDuckDb) await this.connection.run(`analyze ${TABLES}`);
    this.nextId = FIRST_ROWS;
  }

  /** Inserts, updates and deletes rows of some tables, and gives those that it changed. */
  async change(random, tables) {
    const [changed, statements] = [new Set(), []];
    for (let count = random.pick([1, 1, 2, 3]); count > 0; count--) {
      const [table, how] = [random.pick(tables), random.pick(["insert", "update", "delete"])];
      const id = how === "insert" ? this.nextId++ : random.int(this.nextId);
      const row = drawRow(random, id);
      if (!changed.has(table)) statements.push(`delete from changed_${table}`);
      changed.add(table);
      statements.push(
        `insert into changed_${table} select * from ${table} where id = ${id}`,
        `delete from ${table} where id = ${id}`,
      );
      if (how !== "delete")
        statements.push(`insert into changed_${table} values ${row}`, `insert into ${table} values ${row}`);
    }
    await this.connection.run(statements.join(";"));
    return changed;
  }

  /** Drops qualifiers wherever the engine still takes the SQL, so that names must be resolved as it does. */
  async unqualified(random, given) {
    let sql = given;
    for (let tries = random.pick([0, 4]); tries > 0; tries--) {
      const place = random.pick([...sql.matchAll(/r\d+\.(?=\w)/g)]);
      const bare = place && sql.slice(0, place.index) + sql.slice(place.index + place[0].length);
      if (bare && (await this.connection.describe(bare.replaceAll("@", "")).catch(() => false))) sql = bare;
    }
    return sql;
  }

  /** Whether DuckDB's optimizer changes the whole query's result, or the narrowed one's. No rebuild can be relied on then. */
  async isEngineAtFault(...selects) {
    if (!this.isDuckDb) return false;
    const optimized = [];
    for (const select of selects) optimized.push(await this.textsOf(select));
    await this.connection.run("pragma disable_optimizer");
    const plain = [];
    for (const select of selects) plain.push(await this.textsOf(select).catch(() => optimized[plain.length]));
    await this.connection.run("pragma enable_optimizer");
    return optimized.some((text, at) => text !== plain[at]);
  }

  async refresh(flat, keys, changed, columns) {
    const { connection } = this;
    const changedAt = (site) =>
      changed.has(flat.sites[site].source) ? `select * from changed_${flat.sites[site].source}` : undefined;
    const due = await Narrowing.of(connection, flat, keys, changedAt);
    if (due.isEmpty) return undefined;
    const select = await due.select(columns);
    await connection.createTemp("next_rows", select);
    const deletes = due.casesOfResult(columns).map((where) => `delete from kept where ${where}`);
    await connection.run([...deletes, "insert into kept select * from next_rows"].join(";"));
    return select;
  }

  /** Plays some changes under one query. `drawn` has each table as `@t0`. */
  async play(random, drawn, rounds, label) {
    const { connection, counts } = this;
    const [whole, flat] = [drawn.replaceAll("@", ""), this.flatOf(drawn)];
    const columns = await connection.describe(whole);
    const statement = await statementOf(this.analyser, flat);
    const found = "what" in statement ? statement : keysOf(statement, columns);
    const tiedBy = (key) =>
      TABLES.filter(
        (table) =>
          flat.sites.some(({ source }) => source === table) &&
          flat.sites.every(({ source }, at) => source !== table || isTied(key, at)),
      );
    const keys = "what" in found ? [] : found.filter((key) => tiedBy(key).length > 0);
    await this.fill(random);
    if (!("what" in statement)) await this.playIntervals(random, drawn, statement, label);
    if (keys.length === 0) return void counts.keyless++;
    await connection.createTemp("kept", whole);
    let before = await this.textsOf("select * from kept");
    for (let round = 0; round < rounds; round++) {
      const chosen = [...new Set([random.pick(keys), ...(random.chance(0.25) ? [random.pick(keys)] : [])])];
      const changed = await this.change(random, tiedBy(chosen[0]));
      const expected = await this.textsOf(whole);
      const narrowed = await this.refresh(flat, chosen, changed, columns).catch((error) => {
        if (isOwnFault(error)) throw error;
        counts.fellBack++;
        this.failures.push(`${label} fell back: ${error.message.split("\n")[0]}`);
        return false;
      });
      if (narrowed === false) return;
      counts.refreshes++;
      counts.changed += Number(expected !== before);
      before = expected;
      if ((await this.textsOf("select * from kept")) === expected) continue;
      if (await this.isEngineAtFault(whole, narrowed ?? whole)) counts.engineFaults++;
      else this.wrong.push(`${label}, by ${chosen.map(({ column }) => column)}: ${whole}`);
      return;
    }
  }

  /** As a model: the first table that it reads is an interval's rows, by the parity of their ids. An interval that no tie reaches must stay as it was. */
  async playIntervals(random, drawn, statement, label) {
    const { sites } = this.flatOf(drawn);
    const anchored = sites.map((site, at) => ({ ...site, isAnchor: at === 0 }));
    const uses = tiesToAnchors({ ...statement, inputs: anchored });
    const isFollowed = (table) =>
      sites.some(({ source }) => source === table) &&
      sites.every(({ source }, at) => source !== table || (at > 0 && isTied({ uses }, at)));
    const tables = "what" in uses ? [] : TABLES.filter(isFollowed);
    if (tables.length === 0) return;
    const selects = [0, 1, 2].map((part) =>
      drawn.replace(/@(t\d)/, `(select * from $1 where id % 3 = ${part})`).replaceAll("@", ""),
    );
    const before = [];
    for (const select of selects) before.push(await this.textsOf(select));
    const [table] = await this.change(random, [random.pick(tables)]);
    const { anchors } = await followTies(this.connection, anchored, uses, (site) =>
      sites[site].source === table ? `select * from changed_${table}` : undefined,
    );
    const joined = anchors.get(0)?.join(" union all ");
    const reached =
      joined === undefined ? [] : (await this.connection.rows(`select id from (${joined}) j`)).map(({ id }) => id % 3);
    for (const [part, select] of selects.entries()) {
      if (reached.includes(part)) continue;
      this.counts.intervals++;
      if ((await this.textsOf(select)) !== before[part] && !(await this.isEngineAtFault(select)))
        this.wrong.push(`${label}, as a model: ${select}`);
    }
  }

  async playSeed(seed, rounds = 4) {
    const random = generator(seed);
    this.counts.queries++;
    try {
      await this.play(random, await this.unqualified(random, drawQuery(random, this.isDuckDb)), rounds, `seed ${seed}`);
    } catch (error) {
      if (isOwnFault(error)) throw error;
      this.counts.invalid++;
    }
  }
}

/** Gives `action` a fuzzer on an empty warehouse. */
export async function withFuzzer(location, action) {
  const warehouse = await warehouseAt(location, { lockTimeoutMs: 1000, adopt: true, onWait() {} });
  try {
    return await warehouse.use({ write: true }, async (connection) => action(await new Fuzzer(connection).setUp()));
  } finally {
    await warehouse.close();
  }
}
