// The same rows in other bytes do not load twice.
import { files } from "daybook";
import { expect, test } from "vitest";
import { sandbox } from "../support/sandbox.ts";

const NAMED = { name: "text", amount: "integer" };

test.each([
  ["Exported 10:05\r\nname,amount\r\na,1\r\nb,2\r\n", undefined, expect.stringMatching(/a.csv.*B.CSV|B.CSV.*a.csv/)],
  ["Exported 10:05\r\nname,amount\r\na,1\r\nb,2\r\n", "all", 4],
  ["name,amount\na,2\nb,1\n", undefined, 4],
])("beside a file with two rows, %j with copies: %s gives %j", async (second, copies, expected) => {
  const box = await sandbox();
  box.write({ "2024-01-01/a.csv": "name,amount\na,1\nb,2\n", "2024-01-01/B.CSV": second });
  const daybook = await box.open(
    { t: files({ path: "{{ ds }}/*.csv", columns: NAMED, copies }) },
    { end: "2024-01-01" },
  );
  const [{ error, rows }] = (await daybook.run()).work;
  expect(error ?? rows).toEqual(expected);
});

test("with `byArrival`, a report that comes again in other bytes fails in its later interval", async () => {
  const box = await sandbox();
  const columns = { ...NAMED, file: { type: "text", from: "$file" } };
  const errors = [];
  for (const [day, rows] of [
    [2, "a,1\nb,2"],
    [3, "a,1\nb,3"],
    [4, "a,1\nb,2"],
  ]) {
    box.write({ [`drop/${day}.csv`]: `Run on day ${day}\nname,amount\n${rows}\n` });
    const daybook = await box.open(
      { t: files({ path: "drop/*.csv", byArrival: true, columns }) },
      { now: `2024-01-0${day}` },
    );
    errors.push((await daybook.run()).work.flatMap(({ error }) => error ?? []));
    await daybook.close();
  }
  expect(errors).toEqual([[], [], [expect.stringMatching(/2.csv, drop.4.csv hold the same rows/)]]);
});
