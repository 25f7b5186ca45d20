import { existsSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { loadFile } from "../support/one-file.ts";
import { values } from "../support/sandbox.ts";
import { zipOf } from "../support/zip.ts";

const COLUMNS = { id: "integer", file: { type: "text", from: "$file" } };
const load = (members, options) =>
  loadFile(Buffer.isBuffer(members) ? members : zipOf(members), COLUMNS, { name: "f.zip", ...options });
const MIXED = {
  "b/two.jsonl.gz": gzipSync('{"id":2}'),
  "a.csv": "Title\nid\n1\nx\n",
  "__MACOSX/._a.csv": "\0\x05",
  "b/": "",
  "README.txt": "id\n3\n",
};

test("every data file in an archive loads, and a bad row is named by its member", async () => {
  const { rows, notes, daybook } = await load(MIXED, { badRows: "reject" });
  expect(rows).toEqual([
    [1, "2024-01-01/f.zip/a.csv"],
    [2, "2024-01-01/f.zip/b/two.jsonl.gz"],
  ]);
  expect(await values(daybook, "select file, line from t_rejects")).toEqual([["2024-01-01/f.zip/a.csv", 4]]);
  expect([notes, (await daybook.audit()).steps, (await daybook.run()).work]).toMatchObject([
    [],
    [{ arrived: 3, lost: 0 }],
    [],
  ]);
});

test.each([
  ["*.txt", 3],
  ["two.*", 2],
  ["b/*", 2],
])("`member: %s` takes only those", async (member, id) =>
  expect((await load(MIXED, { member })).rows.map(([own]) => own)).toEqual([id]),
);

test("a member's name is never a path to write to", async () => {
  const { rows, box } = await load({ "../../escaped-member.csv": "id\n1\n", "/tmp/escaped-member.csv": "id\n2\n" });
  expect([rows.length, ["/tmp/escaped-member.csv", box.path("../escaped-member.csv")].filter(existsSync)]).toEqual([
    2,
    [],
  ]);
});

test.each([
  ["is cut", zipOf({ "a.csv": "id\n1\n" }).subarray(0, -5), /f.zip: It is a cut or corrupt zip/],
  ["has a wrong checksum", { "a.csv": { content: "id\n1\n", checksum: 7 } }, /checksum of a.csv is wrong/],
  ["holds more than it states", { "a.csv": { content: "id\n1\n2\n", size: 5 } }, /cut or corrupt/],
  ["has a password", { "a.csv": { content: "id\n1\n", flags: 1 } }, /needs a password/],
  ["is empty", {}, /no data file. It is empty/],
  ["has no data file", { "a.txt": "id\n1\n" }, /no data file. It holds a.txt.*`member`/],
  [
    "has a file of no known ending",
    { "a.csv": "id\n1\n", "b.dat": "id\n2\n" },
    /b.dat, which may have rows too.*`member`/,
  ],
  ["holds one file twice", { "a.csv": "id\n1\n", "b.csv.gz": gzipSync("id\n1\n") }, /hold the same bytes.*copies/],
  ["holds an archive", { "a.zip": zipOf({ "a.csv": "id\n1\n" }) }, /f.zip\/a.zip: It is an archive inside an archive/],
  ["grows past the limit", { "a.csv": { content: "id\n", size: 2 ** 30 } }, /more than 500 times its size/],
  [
    "has too many members",
    Object.fromEntries(Array.from({ length: 10_001 }, (_, at) => [`${at}.csv`, ""])),
    /more than 10,000 members/,
  ],
])("an archive that %s fails", async (_, members, message) => expect((await load(members)).error).toMatch(message));

test.each([
  ["once", 1],
  ["all", 2],
])("twin members with copies: %s give %i rows", async (copies, rows) =>
  expect((await load({ "a.csv": "id\n1\n", "b.csv": "id\n1\n" }, { copies })).rows).toHaveLength(rows),
);

test("a manifest beside the data is not taken for rows", async () => {
  expect((await load({ "a.csv": "id\n1\n", "manifest.json": '{"id":7}' })).error).toMatch(/manifest.json.*`member`/s);
});
