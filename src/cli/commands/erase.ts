import { erase as erasePeople, ONLY_SEARCHED } from "../../api/erasing/erase.ts";
import type { EraseOptions } from "../../api/erasing/identifiers.ts";
import { refusal } from "../../errors.ts";
import { formatCount } from "../../text.ts";
import type { Command } from "../context.ts";
import { printable } from "../terminal.ts";

export const erase: Command<EraseOptions> = async (context, flags, ...pairs) => {
  if (flags.pipeline !== undefined)
    throw refusal("bad_option", "A person is erased from every pipeline of the file.", "Leave out --pipeline.");
  context.resumeHint =
    "If it had begun, the next run finishes the erasure. Run the same command again to have it checked.";
  const report = await erasePeople(await context.open(), { ...flags, signal: context.signal }, pairs);
  const { out, names, progress } = context;
  progress.flush();
  out.table(
    [
      ["step", flags.yes ? "removed" : "to remove", flags.yes ? "blanked" : "to blank"],
      ...report.steps.map((each) => [names.step(each), formatCount(each.removed), formatCount(each.blanked)]),
    ],
    (column) => column > 0,
  );
  out.line();
  if (report.steps.every(({ removed, blanked }) => removed + blanked === 0))
    out.line("No row matches. A value must be just as the step's `personal` gives it, letter case too.");
  out.line("Not Daybook's to change:");
  const searched = report.outside.filter((place) => place.startsWith(ONLY_SEARCHED));
  for (const place of report.outside.filter((each) => !searched.includes(each))) out.line(`  ${printable(place)}`);
  if (searched.length > 0)
    out.line(
      out.paint(
        "yellow",
        "Not redone, and only searched. Check that these have nothing else of theirs, such as a name:",
      ),
    );
  for (const place of searched) out.line(`  ${printable(place.slice(ONLY_SEARCHED.length))}`);
  if (report.left.length > 0) out.line(out.paint("red", "Still there:"));
  for (const place of report.left) out.line(`  ${printable(place)}`);
  if (!flags.yes)
    out.line("Nothing was changed. Pass --yes to erase them, which cannot be undone, and empties every environment.");
  else if (report.ok) out.line(out.paint("green", "Erased. Their rows are left out from now on."));
  return { code: report.ok ? 0 : 1, json: report };
};
