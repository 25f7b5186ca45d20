#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { COMMANDS, COMMON_FLAGS, type Flag } from "./commands.ts";
import type { CommonFlags } from "./context.ts";
import { execute, finish } from "./execute.ts";

function addFlag(command: Command, [syntax, description, kind]: Flag): void {
  if (kind === "required") command.requiredOption(syntax, description);
  else if (kind === "number")
    command.option(syntax, description, (text: string) => (text.trim() === "" ? Number.NaN : Number(text)));
  else if (kind === "list")
    command.option(syntax, description, (text: string, list: string[] = []) => [...list, ...text.split(",")]);
  else if (kind === "repeated")
    command.option(syntax, description, (text: string, list: string[] = []) => [...list, text]);
  else command.option(syntax, description);
}

const program = new Command("daybook")
  .description("Loads data one interval at a time: the same tables in any order, or a loud failure.")
  .version(manifest.version)
  .exitOverride()
  .showHelpAfterError("Add --help for the options, and an example.")
  .addHelpText(
    "after",
    "\nExit codes: 0 all is well; 1 work failed, input is missing or rows were lost; 2 the call or the pipeline is wrong.",
  );

for (const { usage, summary, example, flags, load } of COMMANDS) {
  const command = program.command(usage).description(summary).addHelpText("after", `\nExample:\n  ${example}`);
  for (const flag of flags) addFlag(command, flag);
  // A glob that the shell expanded arrives as many arguments, and init has better words for that.
  command.allowExcessArguments(command.name() === "init");
  command.optionsGroup("Options of every command:");
  for (const flag of COMMON_FLAGS) addFlag(command, flag);
  command.action(() => execute(load, { file: "pipeline.ts", ...command.opts<Partial<CommonFlags>>() }, command.args));
}

program.parseAsync().catch((error: unknown) => {
  if (!(error instanceof CommanderError)) throw error;
  const json = { ok: false, error: { code: "bad_option", message: error.message.replace(/^error: /, ""), hint: null } };
  return finish(error.exitCode === 0 ? { code: 0 } : { code: 2, json }, process.argv.includes("--json"));
});
