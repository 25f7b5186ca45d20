import { runStep, windows } from "daybook/testing";
import { expect, test } from "vitest";
import orders from "./pipeline.ts";

test("windows are Berlin's days", async () => {
  expect((await windows(orders, { count: 4 })).map(({ hours }) => hours)).toEqual([24, 24, 23, 24]);
});

test("revenue takes the customer's tier as it stood that day", async () => {
  const order = { order_id: 1, customer_id: 7, amount: 5, ordered_at: "2024-03-30 00:30", deleted: false };
  const rows = await runStep(orders, "revenue", {
    interval: "2024-03-30",
    rows: {
      orders: [{ ...order, updated_at: "2024-03-30 00:30" }],
      customers: {
        "2024-03-29": [{ customer_id: 7, tier: "basic" }],
        "2024-03-31": [{ customer_id: 7, tier: "gold" }],
      },
    },
  });
  expect(rows).toEqual([{ day: "2024-03-30", tier: "basic", revenue: 5 }]);
});
