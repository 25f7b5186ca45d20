// The files and commands that made this warehouse. See ../make.mjs.
const csv = (...rows) => `id,who,amount\n${rows.join("\n")}\n`;

export default async function history({ write, onBoth }) {
  write("orders/2024-01-01.csv", csv("1,ann,10", "2,bob,20", "3,cy,30", "4,dee,5"));
  write("orders/2024-01-02.csv", csv("5,ann,40", "6,bob,1", "7,cy,2"));
  for (const day of [1, 2, 3]) write(`clicks/2024-01-0${day}.csv`, `n\n${day}\n${10 * day}\n`);
  write("plans.json", '[{ "id": 1, "plan": "free" }, { "id": 2, "plan": "free" }]');
  await onBoth("run --now 2024-01-03T00:05:00Z");

  // Here the first day's clicks expire, and the first two days of `closed` are sealed.
  write("orders/2024-01-03.csv", csv("8,ann,3", "9,bob,4"));
  write("plans.json", '[{ "id": 1, "plan": "paid" }]');
  await onBoth("run");
  await onBoth("erase customer=dee --yes");

  // A correction leaves one value of `spent` due.
  write("orders/2024-01-03.csv", csv("8,ann,3", "9,bob,14"));
  await onBoth("run --step orders --no-follow");
}
