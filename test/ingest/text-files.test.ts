// A text file gives the rows that it was made of, or fails: alone or in a batch, and by either reader.
import { files } from "daybook";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import * as count from "../../src/ingest/text/count.ts";
import { IS_FULL_RUN, longTest, sandbox, values } from "../support/sandbox.ts";

afterEach(() => vi.restoreAllMocks());

const COLUMNS = { id: "integer", note: "text", amount: "integer" };
const dayOf = (index) => new Date(Date.UTC(2024, 0, index + 1)).toISOString().slice(0, 10);
const rarely = (arbitrary, usual) => fc.oneof({ weight: 7, arbitrary: fc.constant(usual) }, { weight: 1, arbitrary });

const SPACES = [" ", "\t", "\u00a0", "\u3000", "\u2003", "\ufeff", "\v"];
const spaces = rarely(fc.constantFrom(...SPACES), "");
/** It begins and ends in a letter, so that what is trimmed round it is known. */
const note = fc
  .array(fc.constantFrom("a", "é", "東", " ", ",", ";", '"', "\n", "\r\n", "\\", "\u3000", "\ufeff"), { maxLength: 3 })
  .map((middle) => `x${middle.join("")}y`);

const drawnFile = fc.record({
  rows: fc.array(
    fc.record({
      note,
      inside: fc.tuple(spaces, spaces),
      outside: rarely(fc.tuple(spaces, fc.constantFrom("", " ", "\t")), ["", ""]),
      isQuoted: fc.boolean(),
      gap: rarely(fc.constantFrom("\n", ",,\n", " \n", '"","",""\n', "\u3000\n"), ""),
    }),
    { minLength: 1, maxLength: 5 },
  ),
  hasMark: rarely(fc.constant(true), false),
  lineEnd: fc.constantFrom("\n", "\n", "\r\n"),
  endsInLineEnd: fc.boolean(),
  damage: fc.constantFrom("none", "none", "none", "none", "stray", "cut", "wide space"),
  at: fc.nat(),
});

function csvOf({ rows, hasMark, lineEnd, endsInLineEnd, damage, at }) {
  const lines = rows.map(({ note: text, inside, outside, isQuoted, gap }, id) => {
    const padded = inside[0] + text + inside[1];
    const quoted = `${outside[0]}"${padded.replaceAll('"', '""')}"${outside[1]}`;
    const field = isQuoted || /[,\r\n]/.test(text) ? quoted : padded;
    return `${gap.replace("\n", lineEnd)}${id},${field},${id * 7}`;
  });
  if (damage === "stray") lines.splice(at % (lines.length + 1), 0, '90,"stray,1');
  if (damage === "wide space") lines.push('92,"after its quote"\u3000,1');
  if (damage === "cut") lines.push('91,"cut in the mi');
  return `${hasMark ? "\ufeff" : ""}${["id,note,amount", ...lines].join(lineEnd)}${endsInLineEnd ? lineEnd : ""}`;
}

function jsonLinesOf({ rows, hasMark, lineEnd, endsInLineEnd, damage, at }) {
  const lines = rows.map(
    ({ note: text, gap }, id) => (gap && lineEnd) + JSON.stringify({ id, note: text, amount: id * 7 }),
  );
  if (damage === "stray") lines.splice(at % (lines.length + 1), 0, '{"id":90,"note":"stray,"amount":1}');
  if (damage === "wide space") lines.push('{"id":92,"note":"after its quote"\u3000,"amount":1}');
  if (damage === "cut") lines.push('{"id":91,"note":"cut in the mi');
  return `${hasMark ? "\ufeff" : ""}${lines.join(lineEnd)}${endsInLineEnd ? lineEnd : ""}`;
}

const FORMATS = { csv: csvOf, jsonl: jsonLinesOf };
/** With each of these, no file is one for DuckDB's own reader. */
const ROW_BY_ROW = { csv: { comment: "#" }, jsonl: { columns: { ...COLUMNS, file: { type: "text", from: "$file" } } } };

async function check(format, batch, options = {}, seed = 24) {
  const drawn = fc.sample(drawnFile, { seed, numRuns: batch === 200 || IS_FULL_RUN ? 200 : 40 });
  const box = await sandbox();
  box.write(Object.fromEntries(drawn.map((file, at) => [`${dayOf(at)}.${format}`, FORMATS[format](file)])));
  const daybook = await box.open(
    { t: files({ path: `{{ ds }}.${format}`, columns: COLUMNS, ...options }) },
    { now: dayOf(drawn.length) },
  );
  const { work, audit } = await daybook.run({ batch });
  const loaded = await values(daybook, "select _interval_start::date::text, id, note, amount from t order by 1, 2");
  const got = drawn.map((_, at) => {
    const isFailed = work.find(({ start }) => start.startsWith(dayOf(at))).state === "failed";
    const rows = loaded.filter(([day]) => day === dayOf(at)).map(([, ...row]) => row);
    return [FORMATS[format](drawn[at]), isFailed, rows];
  });
  const expected = drawn.map((file) => [
    FORMATS[format](file),
    file.damage !== "none",
    file.damage === "none" ? file.rows.map((row, id) => [id, row.note, id * 7]) : [],
  ]);
  expect(got, "the files' rows").toEqual(expected);
  expect(audit.steps).toMatchObject([{ arrived: loaded.length, lost: 0 }]);
}

const CASES = Object.keys(FORMATS).flatMap((format) => [1, 5, 200].map((batch) => [format, batch]));

longTest.each(CASES)("drawn %s files give their rows, or fail, in batches of %i", (format, batch) =>
  check(format, batch),
);

longTest.each(CASES)("the same %s files do row by row, in batches of %i", (format, batch) =>
  check(format, batch, ROW_BY_ROW[format]),
);

/** Every file is then taken for one that DuckDB can read. */
function takeAllForRegular() {
  const { finish } = count.RecordCounter.prototype;
  vi.spyOn(count.RecordCounter.prototype, "finish").mockImplementation(function () {
    return { ...finish.call(this), isRegular: true };
  });
}

async function loadWithStrayQuote() {
  const box = await sandbox();
  const day = (at) => `id,note,amount\n1,a,1\n2,b,1\n${at === 2 ? '3,"stray,1\n4,d,1\n5,e,1\n' : ""}`;
  box.write(Object.fromEntries([0, 1, 2, 3, 4, 5].map((at) => [`${dayOf(at)}.csv`, day(at)])));
  const steps = { t: files({ path: "{{ ds }}.csv", columns: COLUMNS }) };
  const daybook = await box.open(steps, { now: dayOf(6) });
  return { box, daybook, report: await daybook.run() };
}

test("the number of records alone catches a quote that swallows the rest of a file", async () => {
  takeAllForRegular();
  const { report } = await loadWithStrayQuote();
  expect(report.work.map(({ error }) => error).filter(Boolean)).toEqual([
    expect.stringMatching(/01-03.csv, line 4: A quote is never closed/),
  ]);
});

longTest("the property fails when the count is taken out", async () => {
  takeAllForRegular();
  vi.spyOn(count, "agrees").mockReturnValue(true);
  await expect(check("csv", 200)).rejects.toThrow(/the files' rows/);
});

test("audit counts the rows that were lost with no count, and a run loads them once the file is mended", async () => {
  takeAllForRegular();
  vi.spyOn(count, "agrees").mockReturnValue(true);
  const { box, daybook, report } = await loadWithStrayQuote();
  vi.restoreAllMocks();
  expect([report.ok, (await daybook.run()).work]).toEqual([true, []]);
  expect(await daybook.audit()).toMatchObject({
    ok: false,
    steps: [{ arrived: 15, loaded: 12, lost: 3, unverifiable: 0 }],
    problems: [{ message: expect.stringMatching(/line 4.*3 more rows.*`daybook run` loads them/) }],
  });
  box.write({ "2024-01-03.csv": box.read("2024-01-03.csv").replace('"', "") });
  await daybook.run();
  expect(await daybook.audit()).toMatchObject({ ok: true, steps: [{ arrived: 15, loaded: 15 }] });
});

test("the count is the same wherever a chunk ends", () => {
  const property = fc.property(drawnFile, fc.integer({ min: 3, max: 30 }), (file, size) => {
    const bytes = Buffer.from(
      csvOf({ ...file, damage: "none", rows: file.rows.map((row) => ({ ...row, outside: ["", ""] })) }),
    );
    const counter = new count.RecordCounter(",", true);
    for (let at = 0; at < bytes.length; at += size) counter.see(bytes.subarray(at, at + size));
    expect(counter.finish()).toMatchObject({ records: file.rows.length + 1, isRegular: true });
  });
  fc.assert(property, { seed: 24, numRuns: 500 });
});
