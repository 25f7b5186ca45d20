import { eventFiles } from "./events.ts";
import { RECOMMENDED } from "./pipelines.ts";

/** The demo's month as it might really come: one file late, one cut short, and one with rows that do not fit. */
export function troubledProject(): Record<string, string> {
  const { "landing/2026-09-10.csv": late = "", ...files } = eventFiles();
  const spoilt = (day: number, spoil: (text: string) => string): Record<string, string> => {
    const name = `landing/2026-09-${day}.csv`;
    return { [name]: spoil(files[name] ?? "") };
  };
  return {
    ...files,
    "late/2026-09-10.csv": late,
    ...spoilt(17, (text) => text.replace(/^(e\d*0),\d+,/gm, "$1,guest,")),
    ...spoilt(24, (text) => text.slice(0, text.indexOf(",", text.length / 2))),
    "pipeline.ts": RECOMMENDED.replace('  end: "2026-09-30",\n', "").replace(
      'time: "received_at",',
      'time: "received_at",\n      badRows: "reject",',
    ),
  };
}
