// Every line of a file is accounted for, and one that looks like data is never dropped.
import { files } from "daybook";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadFile } from "../support/one-file.ts";
import { IS_FULL_RUN, sandbox, values } from "../support/sandbox.ts";

const COLUMNS = { id: "integer", note: "text", amount: { type: "decimal(10,2)", optional: true } };

/** Each kind of line, as its fields. A row's id is its own place in the list. */
const LINES = {
  row: (at) => [at, "plain", "1.50"],
  "long row": (at) => [at, '"two\n# lines"', "2"],
  "bad row": (at) => [at, "bad", "many"],
  header: () => ["id", "note", "amount"],
  "shorter header": () => ["id", "note"],
  "turned header": () => ["amount", "note", "id"],
  title: () => ["Till log"],
  "padded title": () => ["Till log", "", ""],
  comment: () => ["# it's \"cleaned", "1", "2"],
  blank: () => [""],
  "padded blank": () => ["", "", ""],
  footer: () => ["Total", "", "99"],
};
const isRow = (kind) => kind.endsWith("row");
const some = (...kinds) => fc.array(fc.constantFrom(...kinds), { maxLength: 4 });

/** A file as a writer means it, and then any lines put in anywhere. */
const drawnFile = fc
  .record({
    above: some("title", "padded title", "comment", "blank", "padded blank"),
    body: fc.array(fc.constantFrom("row", "row", "long row", "bad row", "comment", "blank", "padded blank", "header"), {
      maxLength: 7,
    }),
    below: some("title", "comment", "blank"),
    strays: fc.array(fc.tuple(fc.nat(), fc.constantFrom(...Object.keys(LINES))), { maxLength: 2 }),
    separator: fc.constantFrom(",", ";", "\t"),
    lineEnd: fc.constantFrom("\n", "\r\n"),
  })
  .map((file) => (hasFooter) => {
    const kinds = [...file.above, "header", ...file.body, ...(hasFooter ? ["footer", ...file.below] : [])];
    for (const [at, kind] of file.strays) kinds.splice(at % (kinds.length + 1), 0, kind);
    return { ...file, kinds };
  });

test.each([
  [true, true],
  [true, false],
  [false, true],
  [false, false],
])(
  "rows, rejects and skipped lines add up to the file, or it fails by a line (footer: %s, comments: %s)",
  async (hasFooter, hasComments) => {
    const drawn = fc.sample(drawnFile, { seed: 14, numRuns: IS_FULL_RUN ? 100 : 25 }).map((make) => make(hasFooter));
    const box = await sandbox();
    const dayOf = (index) => new Date(Date.UTC(2024, 0, index + 1)).toISOString().slice(0, 10);
    for (const [index, file] of drawn.entries()) {
      file.kinds = file.kinds.filter((kind) => hasComments || kind !== "comment");
      const lines = file.kinds.map((kind, at) => LINES[kind](at).join(file.separator));
      file.lineOf = (at) => lines.slice(0, at).join("\n").split("\n").length + Math.min(at, 1);
      box.write({ [`${dayOf(index)}.csv`]: `${lines.join("\n")}\n`.replaceAll("\n", file.lineEnd) });
    }
    const options = { ...(hasFooter && { footer: "Total" }), ...(hasComments && { comment: "#" }) };
    const daybook = await box.open(
      { t: files({ path: "{{ ds }}.csv", columns: COLUMNS, badRows: "reject", ...options }) },
      { now: dayOf(drawn.length) },
    );
    const { work } = await daybook.run({ batch: 1 });
    const { attempts } = await daybook.logs({ limit: 1000 });
    const byDay = async (select) =>
      Object.fromEntries(
        await values(
          daybook,
          `select _interval_start::date::text, list(${select}) from ${select === "id" ? "t" : "t_rejects"} group by 1`,
        ),
      );
    const [loaded, rejected] = [await byDay("id"), await byDay("line")];

    let whole = 0;
    for (const [index, { kinds, strays, lineOf }] of drawn.entries()) {
      const day = dayOf(index);
      const { error } = work.find(({ start }) => start.startsWith(day));
      const about = `${day}: ${kinds.join(", ")}: ${error}`;
      if (error !== null) {
        expect([strays.length > 0, error], about).toEqual([
          true,
          expect.stringMatching(/\.csv, line \d+|begins with "Total"/),
        ]);
        continue;
      }
      whole++;
      const [ids, rejects] = [loaded[day] ?? [], rejected[day] ?? []];
      const places = [...kinds.keys()];
      expect(
        ids.toSorted((a, b) => a - b),
        about,
      ).toEqual(places.filter((at) => isRow(kinds[at]) && kinds[at] !== "bad row"));
      const bad = places.filter((at) => kinds[at] === "bad row").map(lineOf);
      expect(
        bad.filter((line) => !rejects.includes(line)),
        about,
      ).toEqual([]);
      const log = attempts.find(({ start, state }) => start.startsWith(day) && state === "done").output ?? "";
      const skipped = [...log.matchAll(/(\d+) (title|comment|repeated header|footer line)/g)].reduce(
        (total, [, count]) => total + Number(count),
        0,
      );
      expect(1 + ids.length + rejects.length + skipped, about).toBe(
        kinds.filter((kind) => !kind.endsWith("blank")).length,
      );
    }
    expect(whole).toBeGreaterThan(drawn.length / 3);
  },
);

const NAMED = { name: "text", amount: "integer" };
const TEXTS = { name: "text", town: "text" };

test.each([
  ["a second, fuller header", "id,note\n1,a\nid,note,amount\n2,b,3\n", COLUMNS, /line 3: This is a second header/],
  [
    "one that alone has every column",
    "Log\nid,note\n1,a\nid,note,amount\n2,b,3\n",
    { ...COLUMNS, amount: "integer" },
    /line 2: It could be a header with rows of its own/,
  ],
  ["one in another order, among text", "name,town\na,b\nTown,Name\nc,d\n", TEXTS, /line 3: This is a second header/],
  ["one far down", `name,amount\n${"a,1\n".repeat(300)}amount,name\n2,3\n`, NAMED, /line 302: This is a second header/],
  [
    "rows above the header",
    "north,1\nsouth,2\nname,amount\neast,3\n",
    NAMED,
    /line 1: It could be a row, and stands above the header on line 3/,
  ],
  [
    "a row below the footer",
    "id,note\n1,a\nTotal\n2,b\n",
    COLUMNS,
    /line 4: It could be a row, and stands below the footer on line 3/,
    { footer: "Total" },
  ],
])("%s fails, even with badRows", async (_, content, columns, message, options) => {
  expect((await loadFile(content, columns, { badRows: "reject", ...options })).error).toMatch(message);
});

test.each([
  [
    "a repeated header among text",
    "name,town\na,b\nname,town\nc,d\n",
    TEXTS,
    {},
    [
      ["a", "b"],
      ["c", "d"],
    ],
  ],
  [
    "values that are a column's name",
    "name,town\nname,b\na,town\n",
    TEXTS,
    {},
    [
      ["name", "b"],
      ["a", "town"],
    ],
  ],
  [
    "two files with footers, joined",
    "name,amount\na,1\nTotal,1\nLog\nname,amount\nb,2\nTotal,2\n",
    NAMED,
    { footer: "Total" },
    [
      ["a", 1],
      ["b", 2],
    ],
  ],
  [
    "a page whose last row begins like the footer",
    "name,amount\nTotalEnergies,2\nname,amount\nb,3\nTotal,5\n",
    NAMED,
    { footer: "Total" },
    [
      ["TotalEnergies", 2],
      ["b", 3],
    ],
  ],
  [
    "a row of nothing but some columns' names",
    "name,town,email,phone\nemail,phone,,\n",
    { ...TEXTS, email: "text", phone: "text" },
    {},
    [["email", "phone", null, null]],
  ],
  [
    "quotes as plain text",
    'name\ttown\n"a" b\t"c\nd\te"\n',
    TEXTS,
    { quote: false },
    [
      ['"a" b', '"c'],
      ["d", 'e"'],
    ],
  ],
  [
    "backslashes that escape nothing",
    'name,town\n"C:\\temp \\"x\\" \\\\",\\N\n',
    TEXTS,
    { escape: "\\", nulls: ["\\N"] },
    [['C:\\temp "x" \\', null]],
  ],
  [
    "a comment's mark inside a row",
    'name,town\na#b,#c\n"#d",e\n"",#f\n',
    TEXTS,
    { comment: "#" },
    [
      ["a#b", "#c"],
      ["#d", "e"],
      [null, "#f"],
    ],
  ],
  [
    "a named encoding",
    Buffer.from("name,amount\nT\xf8eb\xed\xe8,1\n", "latin1"),
    NAMED,
    { encoding: "windows-1250" },
    [["Třebíč", 1]],
  ],
  [
    "the file's name, with no header",
    "a,1\n",
    { file: { type: "text", from: "$file" }, ...NAMED },
    { header: false },
    [["2024-01-01/f", "a", 1]],
  ],
  [
    "keys that differ by case",
    '{"T":2}\n{"t":1,"T":3}\n',
    { trade: { type: "integer", from: "t" }, stamp: { type: "integer", from: "T" } },
    {},
    [
      [null, 2],
      [1, 3],
    ],
  ],
])("%s loads with no warning", async (_, content, columns, options, rows) => {
  expect(await loadFile(content, columns, { name: "f", ...options })).toMatchObject({ rows, notes: [] });
});

test("a dropped leading zero is told of once", async () => {
  const { notes, daybook } = await loadFile("zip,n\n60601,0\n02134,-0\n", { zip: "bigint", n: "integer" });
  expect(notes).toEqual([expect.stringMatching(/"zip".*02134.*text/)]);
  expect((await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true })).notes.slice(1)).toEqual([]);
});

test("Parquet's unmarked text is text", async () => {
  expect((await loadFile(() => "select encode('José') as name", { name: "text" }, { name: "f.parquet" })).rows).toEqual(
    [["José"]],
  );
});
