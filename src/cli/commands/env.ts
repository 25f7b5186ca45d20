import { type EnvOptions, env as listOrDrop } from "../../api/environments.ts";
import { listSome } from "../../text.ts";
import type { Command } from "../context.ts";

export const env: Command<EnvOptions> = async (context, flags) => {
  const report = await listOrDrop(await context.open(), flags);
  const { out, names } = context;
  if (report.dropped !== null) out.line(`Dropped the environment "${report.dropped}".`);
  else if (report.environments.length === 0) out.line("There is no environment. `daybook run --env <name>` makes one.");
  else
    for (const { name, steps } of report.environments) {
      const own =
        steps === null
          ? "another role's"
          : listSome(
              steps.map((each) => names.step(each)),
              12,
            );
      out.line(`${out.paint("bold", name)}: ${own || "no tables of its own"}`);
    }
  return { code: 0, json: report };
};
