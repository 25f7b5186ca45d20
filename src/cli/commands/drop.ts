import { drop as dropOrphan } from "../../api/dropping.ts";
import { plural } from "../../text.ts";
import type { Command } from "../context.ts";

export const drop: Command<{ copies?: boolean }> = async (context, { copies }, step = "") => {
  const report = await dropOrphan(await context.open(), { step, copies });
  const { out } = context;
  for (const table of report.tables) out.line(`Dropped ${table}.`);
  if (report.left !== undefined) out.line(`Left ${report.left}, which is not the table that "${report.step}" wrote.`);
  out.line(`Removed ${plural(report.intervals, "interval")} of "${report.step}" from the ledger.`);
  if (report.copies !== null)
    out.line(`${report.copies.removed ? "Removed" : "Kept"} its extracts, in ${report.copies.folder}.`);
  else if (copies) out.line("It has no extracts in .daybook/extracts. Any that `saveAs` put elsewhere are kept.");
  return { code: 0, json: report };
};
