// What the tables must hold after freezing, expiry and erasure, in plain TypeScript. Days are numbers, and a run on a day has those before it due.

import { pipelineFile } from "../support/projects.ts";

export const PIPELINE = `import { readFileSync } from "node:fs";
const origin = (name) => JSON.parse(readFileSync(new URL("in/" + name + ".json", import.meta.url), "utf8"));
${pipelineFile(
  `events: files({ path: "in/{{ ds }}.csv", columns: { who: "text", placed: "date", amount: "integer" }, expire: "P4D", personal: { who: "who" } }),
  sums: model({ sql: "select who, cast(sum(amount) as integer) as total from {{ interval_rows('events', by='placed') }} group by 1", freeze: "P1D", personal: { who: "who" } }),
  calls: source({ columns: { who: "text", n: "integer" }, read: ({ ds }) => origin(ds), expire: "P3D", personal: { who: "who" }, blank: ["who"] }),
  counts: model({ sql: "select count(*) as n from {{ interval_rows('calls') }}" }),
  users: mirror({ key: "id", columns: { id: "integer", who: "text", plan: "integer" }, read: () => origin("users"), expire: "P2D", personal: { who: "who" } }),
  past: table({ sql: "select id, who, plan, _valid_from as since from {{ versions('users') }}", overRetained: true })`,
  'timetable: daily(), start: "2024-01-01"',
)}`;

const dayIn = (column) => `cast(extract(day from ${column}) as integer)`;

/** Each row as one line of text. */
export const LINES = [
  `select concat('events ', ${dayIn("_interval_start")}, ' ', who, ' ', amount) as line from events`,
  `select concat('sums ', ${dayIn("_interval_start")}, ' ', who, ' ', total) from sums`,
  `select concat('calls ', ${dayIn("_interval_start")}, ' ', who, ' ', n) from calls`,
  `select concat('counts ', ${dayIn("_interval_start")}, ' ', n) from counts`,
  `select concat('past ', ${dayIn("since")}, ' ', id, ' ', who, ' ', plan) from past`,
].join(" union all ");

export class Oracle {
  today = 1;
  events = new Map();
  calls = new Map();
  /** What the origin had at each read, by the day that it was read for. */
  reads = new Map();
  sealed = new Map();
  erased = new Set();

  hasExpired(day, age) {
    return day + 1 + age <= this.today;
  }

  sumsOf(day) {
    const totals = new Map();
    for (const { who, placed, amount } of [...this.events.values()].flat())
      if (placed === day) totals.set(who, (totals.get(who) ?? 0) + amount);
    return totals;
  }

  run() {
    for (let day = 1; day + 2 <= this.today; day++) if (!this.sealed.has(day)) this.sealed.set(day, this.sumsOf(day));
  }

  /** Those of a key, less any that an interval which ended over two days ago put an end to. */
  versionsOf(id) {
    const changes = [...this.reads]
      .map(([day, users]) => ({ day, user: users.find((each) => each.id === id && !this.erased.has(each.who)) }))
      .filter(({ user }, at, all) => JSON.stringify(user) !== JSON.stringify(all[at - 1]?.user));
    return changes.filter(({ user }, at) => user && !this.hasExpired(changes[at + 1]?.day ?? Infinity, 2));
  }

  lines() {
    const isKept = ({ who }) => !this.erased.has(who);
    const lines = [...this.events].flatMap(([day, rows]) => [
      ...(this.hasExpired(day, 4) ? [] : rows.filter(isKept)).map(
        ({ who, amount }) => `events ${day} ${who} ${amount}`,
      ),
      ...[...(this.sealed.get(day) ?? this.sumsOf(day))]
        .filter(([who]) => isKept({ who }))
        .map(([who, total]) => `sums ${day} ${who} ${total}`),
      ...(this.hasExpired(day, 3) ? [] : this.calls.get(day)).map(
        (row) => `calls ${day} ${isKept(row) ? row.who : ""} ${row.n}`,
      ),
      `counts ${day} ${this.calls.get(day).length}`,
    ]);
    const past = [1, 2, 3].flatMap((id) =>
      this.versionsOf(id).map(({ day, user }) => `past ${day} ${id} ${user.who} ${user.plan}`),
    );
    return [...lines, ...past].sort();
  }
}
