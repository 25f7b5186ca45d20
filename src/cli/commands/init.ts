import { existsSync, statSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import { refusal } from "../../errors.ts";
import { listSome, plural } from "../../text.ts";
import { beginningMs, parseMoment } from "../../time/range.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Command } from "../context.ts";
import { sampleProject } from "../init/sample.ts";
import { invocationFrom, writeNewFiles } from "../scaffold.ts";
import { printable, shellWord } from "../terminal.ts";

export const init: Command<{ from?: string }> = async ({ out }, flags, given = ".", ...more) => {
  if (more.length > 0 || statSync(given, { throwIfNoEntry: false })?.isFile())
    throw refusal(
      "bad_option",
      `init takes one folder, and got ${listSome([given, ...more], 3)}.`,
      "Put a glob in quotes, as in --from 'exports/*.csv'.",
    );
  const file = resolve(given, flags.file);
  const dir = dirname(file);
  const nowMs = flags.now === undefined ? Date.now() : beginningMs(parseMoment(flags.now), zoneNamed("UTC"));
  const own =
    flags.from === undefined
      ? undefined
      : await (await import("../init/from-files.ts")).pipelineFor(flags.from, dir, nowMs);
  const { "pipeline.ts": text = "", ...samples } =
    own === undefined ? sampleProject(nowMs) : { "pipeline.ts": own.text };
  const files = { [basename(file)]: text, ...samples };
  const taken = Object.keys(files).find((name) => existsSync(resolve(dir, name)));
  if (taken !== undefined)
    throw refusal(
      "exists",
      `${relative(".", resolve(dir, taken))} already exists, so nothing was written.`,
      "Name another folder, or another --file.",
    );
  const written = writeNewFiles(dir, { ...files, ".gitignore": "warehouse.duckdb*\n.daybook/\n.env\nnode_modules/\n" });

  if (own !== undefined)
    out.line(
      `From ${plural(own.files, "file")}, this pipeline. Check its types and its zone:\n\n${printable(own.text)}`,
    );
  for (const doubt of own?.doubts ?? []) out.line(`${out.paint("yellow", "check:")} ${printable(doubt)}`);
  out.line(`Wrote ${written.join(", ")}. Next${given === "." ? "" : `, after \`cd ${shellWord(given)}\``}:`);
  const suffix = flags.file === "pipeline.ts" ? "" : ` --file ${shellWord(flags.file)}`;
  const query = own === undefined ? "select * from revenue order by day" : `select * from ${own.step} limit 5`;
  for (const command of ["run", "audit", `query "${query}"`])
    out.line(`  ${invocationFrom(resolve(given))} ${command}${suffix}`);
  return { code: 0, json: { ok: true, written } };
};
