import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { refusal } from "../../errors.ts";
import { listSome, plural } from "../../text.ts";
import { beginningMs, parseMoment } from "../../time/range.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Command } from "../context.ts";
import { sampleProject } from "../init/sample.ts";
import { destinationOf, writeProject } from "../scaffold.ts";
import { printable } from "../terminal.ts";

export const init: Command<{ from?: string; fromDbt?: string }> = async ({ out }, flags, given = ".", ...more) => {
  if (more.length > 0 || statSync(given, { throwIfNoEntry: false })?.isFile())
    throw refusal(
      "bad_option",
      `init takes one folder, and got ${listSome([given, ...more], 3)}.`,
      "Put a glob in quotes, as in --from 'exports/*.csv'.",
    );
  if (flags.from !== undefined && flags.fromDbt !== undefined)
    throw refusal("bad_option", "init takes --from or --from-dbt, but not both.");
  const to = destinationOf(given, flags.file);
  const nowMs = flags.now === undefined ? Date.now() : beginningMs(parseMoment(flags.now), zoneNamed("UTC"));
  if (flags.fromDbt !== undefined)
    return (await import("../init/from-dbt.ts")).initFromDbt(out, flags.fromDbt, to, nowMs);
  const own =
    flags.from === undefined
      ? undefined
      : await (await import("../init/from-files.ts")).pipelineFor(flags.from, dirname(to.file), nowMs);
  const { "pipeline.ts": text = "", ...samples } =
    own === undefined ? sampleProject(nowMs) : { "pipeline.ts": own.text };
  const written = writeProject(to, { [basename(to.file)]: text, ...samples });

  if (own !== undefined)
    out.line(
      `From ${plural(own.files, "file")}, this pipeline. Check its types and its zone:\n\n${printable(own.text)}`,
    );
  for (const doubt of own?.doubts ?? []) out.line(`${out.paint("yellow", "check:")} ${printable(doubt)}`);
  out.line(`Wrote ${written.join(", ")}. Next${to.afterMoving}:`);
  const query = own === undefined ? "select * from revenue order by day" : `select * from ${own.step} limit 5`;
  for (const command of ["run", "audit", `query "${query}"`]) out.line(`  ${to.commandLine(command)}`);
  return { code: 0, json: { ok: true, written } };
};
