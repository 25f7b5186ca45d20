import manifest from "../../../package.json" with { type: "json" };
import { FatalError, messageOf } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { type Note, textNote } from "../../ledger/notes.ts";
import { optional } from "../../optional.ts";
import type { Pipeline } from "../../project/step.ts";
import { keepSecret } from "../../secrets.ts";

/** Tells one warehouse from another, whatever URL each machine reaches it by. */
export const WAREHOUSE_ID: Note<string> = textNote("id");

export function withTemporal<T>(load: () => Promise<T>): Promise<T> {
  const packages = Object.entries(manifest.peerDependencies).filter(([name]) => name.startsWith("@temporalio/"));
  return optional("--temporal", packages.map((each) => each.join("@")).join(" "), load);
}

type Config = ReturnType<typeof import("@temporalio/envconfig").loadClientConnectConfig>;

/** Namespace, TLS and API key come from Temporal's own environment variables and configuration file. */
export async function configFor(
  address: string | true,
): Promise<{ connectionOptions: Config["connectionOptions"]; namespace: string }> {
  const { loadClientConnectConfig } = await withTemporal(() => import("@temporalio/envconfig"));
  const { connectionOptions, namespace = "default" } = loadClientConnectConfig();
  if (typeof connectionOptions.apiKey === "string") keepSecret(connectionOptions.apiKey);
  return {
    connectionOptions: {
      ...connectionOptions,
      address: address === true ? (connectionOptions.address ?? "localhost:7233") : address,
    },
    namespace,
  };
}

/** Everything in which two machines' copies of a pipeline must agree. */
export function fingerprintOf(pipeline: Pipeline): string {
  const steps = [...pipeline.steps.values()].map(
    ({ name, definition, options, templates, schema, grid, reads, checks }) => {
      const sources = checks.map(({ template, isWarning, scope }) => [template.source, isWarning, scope]);
      return [
        name,
        definition,
        // A definition leaves out what only says how to get the input, such as a header or a marker.
        options,
        templates.request?.source,
        schema,
        grid.timetable,
        grid.at(0),
        grid.limitMs,
        reads.map((read) => read.record),
        sources,
      ];
    },
  );
  const vars = Object.entries(pipeline.vars).sort();
  return shortHash(
    JSON.stringify([manifest.version, pipeline.delay, pipeline.allow, vars, steps], (_, value) =>
      typeof value === "bigint" ? String(value) : value,
    ),
  );
}

export function unreachable(address: string | undefined, error: unknown): Error {
  return new FatalError({
    code: "temporal_unreachable",
    message: `Cannot connect to Temporal at ${address}: ${messageOf(error)}.`,
    hint: "Check the address, and TEMPORAL_TLS and TEMPORAL_API_KEY if the server needs them.",
  });
}
