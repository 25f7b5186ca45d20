import type { SetClock } from "../../signals.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";

/** The warehouse for an attempt that has a timeout, whose clock stops while it waits for others to finish with it. */
export function untimedWaits(warehouse: Warehouse, setClock: SetClock): Warehouse {
  let [asked, holding] = [0, 0];
  const count = (moreAsked: number, moreHolding: number): void => {
    asked += moreAsked;
    holding += moreHolding;
    setClock(asked === 0 || holding > 0);
  };
  const use: Warehouse["use"] = (access, action) => {
    count(1, 0);
    return warehouse
      .use(access, async (connection) => {
        count(0, 1);
        try {
          return await action(connection);
        } finally {
          count(0, -1);
        }
      })
      .finally(() => count(-1, 0));
  };
  return Object.create(warehouse, { use: { value: use, enumerable: true } }) as Warehouse;
}
