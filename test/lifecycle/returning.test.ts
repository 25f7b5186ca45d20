// Nobody who was erased comes back by an edit, or stays unnoticed.
import { source } from "daybook";
import { expect, test } from "vitest";
import { errorsOf } from "../support/mirroring.ts";
import { daySource, days, sandbox, values } from "../support/sandbox.ts";

const ONE_DAY = { now: "2024-01-02" };
const columns = { id: "integer", email: "text", name: "text" };

async function erased(steps, people, rows = ["00041,bob@x.test,Bob", "00042,Ann@x.test,Ann"]) {
  const box = await sandbox();
  box.write(days("id,email,name", { 1: rows }));
  const daybook = await box.open(steps, ONE_DAY);
  await daybook.run();
  return { box, daybook, report: await daybook.erase({ people, yes: true }) };
}

test.each([
  ["other SQL", { personal: { email: "email" } }],
  ["a shorter `blank`", { blank: ["name"] }],
])("%s is refused after an erasure", async (_, edit) => {
  const options = { personal: { email: "lower(email)" }, blank: ["email", "name"] };
  const { box } = await erased({ o: daySource(columns, options) }, { email: "ann@x.test" });
  const edited = await box.open({ o: daySource(columns, { ...options, ...edit }) }, ONE_DAY);
  await expect(edited.run()).rejects.toMatchObject({ code: "erased" });
});

test("another type for the identifier does not load the person again", async () => {
  const options = { personal: { customer: "id" } };
  const { box } = await erased({ o: daySource(columns, options) }, { customer: 42 });
  const edited = await box.open({ o: daySource({ ...columns, id: "text" }, options) }, ONE_DAY);
  expect(errorsOf(await edited.run({ applyChanges: true }))[0]).toContain("would load again");
  expect(await values(edited, "select name from o")).toEqual([["Bob"]]);
});

test("a reject goes whose number is written in groups", async () => {
  const o = daySource({ ...columns, name: "integer" }, { personal: { customer: "id" }, badRows: "reject" });
  const { daybook } = await erased({ o }, { customer: 1002 }, ["1,bob@x.test,1", '"1,002",ann@x.test,x']);
  expect(await values(daybook, "select count(*) from o_rejects")).toEqual([[0]]);
});

test("an identifier that one step keeps on purpose is still looked for in the others", async () => {
  const { report } = await erased(
    {
      o: daySource(columns, { personal: { name: "name", email: "email" }, blank: ["email"] }),
      t: source({ columns: { name: "text" }, read: () => [{ name: "Annabel" }] }),
    },
    { name: "Annabel" },
    ["1,bob@x.test,Bob", "2,ann@x.test,Annabel"],
  );
  expect(report.left).toEqual([expect.stringContaining('of "t"')]);
});
